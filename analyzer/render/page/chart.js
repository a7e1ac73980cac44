// One GPU's memory over time, on a canvas. A point is [time, stage, bytes of each layer...]; the
// first layer is what the launch did not allocate, and the last is what is cached.

const layersOf = (point) => point.slice(2);
const inUse = (point) => sum(point.slice(3, -1));
const heightOf = (point) => sum(layersOf(point));

// The place of the last point at or before `time`, or -1.
function pointAt(gpu, time) {
  let low = 0, high = gpu.points.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (gpu.points[middle][0] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

// A column shows the point with most in use among all that it covers, so no peak hides.
function columnOf(gpu, from, to) {
  let index = -1, height = 0;
  for (let at = Math.max(0, pointAt(gpu, from)); gpu.points[at]?.[0] <= to; at++) {
    if (index < 0 || inUse(gpu.points[at]) > inUse(gpu.points[index])) index = at;
    height = Math.max(height, heightOf(gpu.points[at]));
  }
  return { index, height };
}

function roundStep(rough, steps) {
  return steps.find((step) => step >= rough) ?? rough;
}

const TIME_STEPS = [-2, -1, 0, 1, 2, 3].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power))
  .concat([10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400].map((s) => s * 1000));
const SIZE_STEPS = Array.from({ length: 60 }, (_, power) => 2 ** power);
const COLUMN_WIDTH = 3;

class Chart {
  constructor(report, gpu, isLarge) {
    Object.assign(this, { report, gpu, isLarge });
    this.canvas = el(isLarge ? "canvas.large" : "canvas.small", { role: "img" });
    this.canvas.ariaLabel = `${gpu.name}: memory over time`;
    this.top = Math.max(gpu.total, largest(gpu.points.map(heightOf)), 1) * (isLarge ? 1.09 : 1.04);
  }

  x(time) { return this.left + (time - this.from) / (this.to - this.from) * this.width; }
  y(bytes) { return this.bottom - Math.min(bytes / this.top, 1) * (this.bottom - this.head); }
  timeAt(x) { return this.from + (x - this.left) / this.width * (this.to - this.from); }
  columnAt(x) { return columnOf(this.gpu, this.timeAt(x - 3), this.timeAt(x + 3)); }

  draw([from, to], picked, dragged) {
    const { canvas, isLarge } = this, { clientWidth, clientHeight } = canvas;
    const style = getComputedStyle(canvas), scale = devicePixelRatio;
    canvas.width = clientWidth * scale;
    canvas.height = clientHeight * scale;
    Object.assign(this, {
      from, to, pen: canvas.getContext("2d"), left: isLarge ? 66 : 0, head: isLarge ? 22 : 0,
      width: clientWidth - (isLarge ? 66 + 18 : 4), bottom: clientHeight - (isLarge ? 24 : 0),
      colour: (name) => style.getPropertyValue(`--${name}`),
    });
    this.pen.scale(scale, scale);
    this.pen.font = "12px system-ui, sans-serif";
    if (isLarge) this.drawAxes();
    this.drawColumns();
    if (isLarge) this.drawBands();
    this.drawLandmarks(picked);
    if (dragged) this.wash(Math.min(...dragged), Math.max(...dragged), "ink", 0.18);
  }

  text(text, x, y, colour, align) {
    Object.assign(this.pen, { fillStyle: this.colour(colour), textAlign: align });
    this.pen.fillText(text, x, y);
  }

  line(x1, y1, x2, y2, colour, dashes = [], lineWidth = 1) {
    const pen = Object.assign(this.pen, { strokeStyle: this.colour(colour), lineWidth });
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
    pen.stroke();
  }

  // Returns the part of the stretch that is in view, in pixels.
  clip(from, to) {
    return [from, to].map((time) => this.x(Math.min(Math.max(time, this.from), this.to)));
  }

  wash(x1, x2, colour, globalAlpha) {
    Object.assign(this.pen, { fillStyle: this.colour(colour), globalAlpha });
    this.pen.fillRect(x1, this.head, x2 - x1, this.bottom - this.head);
    this.pen.globalAlpha = 1;
  }

  drawAxes() {
    const sizeStep = roundStep(this.top / 7, SIZE_STEPS);
    for (let bytes = 0; bytes < this.top; bytes += sizeStep) {
      this.line(this.left, this.y(bytes), this.left + this.width, this.y(bytes), "line");
      this.text(size(bytes).replace(".0", ""), this.left - 8, this.y(bytes) + 4, "faint", "right");
    }
    const step = roundStep((this.to - this.from) * 110 / Math.max(this.width, 1), TIME_STEPS);
    for (let n = Math.ceil(this.from / step), left = 99; left-- && n * step <= this.to; n++) {
      const x = this.x(n * step);
      this.line(x, this.bottom, x, this.bottom + 4, "faint");
      if (x < this.left + this.width - 16) {
        this.text(span(n * step, step), x, this.bottom + 17, "faint", "center");
      }
    }
  }

  drawColumns() {
    const { gpu, pen } = this;
    for (let x = this.left; x < this.left + this.width; x += COLUMN_WIDTH) {
      const { index, height } = columnOf(gpu, this.timeAt(x), this.timeAt(x + COLUMN_WIDTH + 1e-6));
      if (index < 0) continue;
      let level = 0;
      layersOf(gpu.points[index]).forEach((bytes, layer, all) => {
        const next = layer === all.length - 1 ? height : level + bytes;
        pen.fillStyle = this.report.series[gpu.layers[layer]].colour;
        pen.fillRect(x, this.y(next), COLUMN_WIDTH, this.y(level) - this.y(next));
        level = next;
      });
    }
  }

  // The stages above the plot, and the stretches whose events were dropped.
  drawBands() {
    const bands = [];
    for (const [time, stage] of this.gpu.points) {
      if (stage && stage !== bands.at(-1)?.stage) bands.push({ time, stage });
    }
    bands.forEach(({ time, stage }, at) => {
      const [x1, x2] = this.clip(time, bands[at + 1]?.time ?? this.report.end);
      const name = this.report.stages[stage];
      if (x2 - x1 < 2) return;
      this.pen.fillStyle = this.colour("line");
      this.pen.fillRect(x1, 0, x2 - x1 - 1, 18);
      if (this.pen.measureText(name).width + 6 < x2 - x1) this.text(name, x1 + 3, 13, "ink", "left");
    });
    for (const gap of this.gpu.gaps) {
      const [x1, x2] = this.clip(...gap);
      this.wash(x1, x2, "paper", 0.55);
      if (x2 - x1 > 100) this.text("events dropped", (x1 + x2) / 2, this.head + 14, "ink", "center");
    }
  }

  drawLandmarks(picked) {
    const { gpu, isLarge } = this, right = this.left + this.width;
    const isInView = (time) => time >= this.from && time <= this.to;
    const upright = (time, ...look) =>
      this.line(this.x(time), this.head, this.x(time), this.bottom, ...look);
    if (gpu.total) {
      this.line(this.left, this.y(gpu.total), right, this.y(gpu.total), "ink", [6, 4]);
      const isTaken = gpu.failure && this.x(gpu.failure.time) < this.left + this.width / 2;
      const [x, align] = isTaken ? [right - 4, "right"] : [this.left + 4, "left"];
      if (isLarge) this.text(`Capacity ${size(gpu.total)}`, x, this.y(gpu.total) - 5, "ink", align);
    }
    for (const [time] of isLarge ? this.report.marks : []) {
      if (isInView(time)) upright(time, "faint", [1, 3]);
    }
    if (isInView(picked) && picked !== gpu.failure?.time) upright(picked, "ink", [], 2);
    if (!gpu.failure || !isInView(gpu.failure.time)) return;

    // The marker stays above the stack, so that it does not cover the spike that it points to.
    const x = this.x(gpu.failure.time), isOnLeft = x < this.left + 130;
    this.line(x, this.head, x, this.y(this.columnAt(x).height), "alarm", [], 3);
    const label = gpu.failure.bytes ? `${size(gpu.failure.bytes)} refused` : "failure";
    this.pen.font = "bold 12px system-ui, sans-serif";
    if (isLarge) {
      this.text(label, x + (isOnLeft ? 6 : -6), this.head + 14, "alarm", isOnLeft ? "left" : "right");
    }
  }
}
