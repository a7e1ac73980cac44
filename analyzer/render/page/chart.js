// One GPU's memory over time, on a canvas. A point is [time, stage, free bytes, bytes of each layer...];
// the first layer is what the launch did not allocate, and the last is what is cached.

const layersOf = (point) => point.slice(3);
const inUse = (point) => sum(point.slice(4, -1));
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

// The stretch of time that led up to a GPU's failure, or else to the report's moment.
function closeUpOf(report, gpu) {
  const { points, failure } = gpu, { time } = failure ?? gpu.shown, last = pointAt(gpu, time);
  const start = Math.min(failure?.start ?? time, time), before = pointAt(gpu, start - 1e-6);
  const base = before < 0 ? 0 : inUse(points[before]), work = points.slice(before + 1, last + 1);
  const rise = largest(work.map(inUse)) - base;
  let width;
  if (start < time && rise > 0) {
    // A long, flat beginning would squeeze the rise.
    const [risen] = work.find((point) => inUse(point) - base > rise / 10);
    width = Math.min(time - start, 4 * (time - risen));
  } else {
    let first = Math.max(last, 0);
    while (first > 0 && last - first < 60 && time - points[first - 1][0] < report.end / 8) first--;
    width = Math.max(time - (points[first]?.[0] ?? 0), failure ? 0 : report.end / 500);
  }
  width = Math.max(width, 1);
  return [Math.max(time - 1.2 * width, 0), time + 0.3 * width];
}

function roundStep(rough, steps) {
  return steps.find((step) => step >= rough) ?? rough;
}

const TIME_STEPS = [-2, -1, 0, 1, 2, 3].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power))
  .concat([10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400].map((s) => s * 1000));
const SIZE_STEPS = Array.from({ length: 60 }, (_, power) => 2 ** power);
const COLUMN_WIDTH = 3, REFUSED_WIDTH = 36;

class Chart {
  constructor(report, gpu, isLarge) {
    Object.assign(this, { report, gpu, isLarge });
    this.canvas = el(isLarge ? "canvas.large" : "canvas.small", { role: "img" });
    this.canvas.ariaLabel = `${gpu.name}: memory over time`;
    this.most = Math.max(gpu.total, largest(gpu.points.map(heightOf)), 1);
  }

  // The bytes at the bottom and at the top. A zoomed chart leaves out what lies still below.
  range() {
    const { gpu, failure } = this;
    if (!this.isZoomed) return [0, this.most * (this.isLarge ? 1.09 : 1.04)];
    // What a process gives back as it dies would flatten what killed it.
    const seen = gpu.points.slice(Math.max(pointAt(gpu, this.from), 0), pointAt(gpu, failure?.time ?? this.to) + 1);
    let high = largest(seen.map(heightOf));
    const leastOver = (layer) =>
      seen.reduce((least, point) => Math.min(least, sum(layersOf(point).slice(0, layer + 1))), high);
    const changes = gpu.layers.slice(0, -1).map((_, layer) => {
      const sizes = seen.map((point) => layersOf(point)[layer]);
      return largest(sizes) - sizes.reduce((a, b) => Math.min(a, b), Infinity);
    });
    // A layer that grows lifts all above it, so it must be in sight itself.
    const moving = changes.findIndex((bytes) => bytes > largest(changes) / 3);
    const low = pointAt(gpu, this.from) < 0 ? 0 : leastOver(moving < 0 ? changes.length - 1 : moving);
    const refused = this.refused();
    if (gpu.total - low < 3 * (Math.max(high, refused?.[1] ?? 0) - low)) high = Math.max(high, gpu.total);
    if (refused) high = Math.max(high, Math.min(refused[1], high + (high - low) / 2));
    const room = Math.max(high - low, 4 * MIB);
    return [low < room / 2 ? 0 : low - room / 6, low + room * 1.14];
  }

  // The bytes between which the failed allocation would have lain, if it is in view.
  refused() {
    const { gpu, failure } = this, point = failure && gpu.points[pointAt(gpu, failure.time)];
    if (!failure?.bytes || failure.isOnHost) return null;
    const held = point ? heightOf(point) : 0;
    return [held, held + failure.bytes];
  }

  x(time) { return this.left + (time - this.from) / (this.to - this.from) * this.width; }
  y(bytes) {
    const share = Math.min(Math.max((bytes - this.floor) / (this.top - this.floor), 0), 1);
    return this.bottom - share * (this.bottom - this.head);
  }
  timeAt(x) { return this.from + (x - this.left) / this.width * (this.to - this.from); }
  columnAt(x) { return columnOf(this.gpu, this.timeAt(x - 3), this.timeAt(x + 3)); }

  // `marked` is a stretch of time to shade.
  draw([from, to], { picked, marked, isZoomed }) {
    const { canvas, isLarge, gpu: { failure } } = this, { clientWidth, clientHeight } = canvas;
    const style = getComputedStyle(canvas), scale = devicePixelRatio;
    canvas.width = clientWidth * scale;
    canvas.height = clientHeight * scale;
    Object.assign(this, {
      failure: failure?.time >= from && failure.time <= to ? failure : null, isZoomed,
      from, to, pen: canvas.getContext("2d"), left: isLarge ? 80 : 0, head: isLarge ? 22 : 0,
      width: clientWidth - (isLarge ? 80 + 18 : 4), bottom: clientHeight - (isLarge ? 24 : 0),
      colour: (name) => style.getPropertyValue(`--${name}`),
    });
    [this.floor, this.top] = this.range();
    this.pen.scale(scale, scale);
    this.pen.font = "12px system-ui, sans-serif";
    if (isLarge) this.drawAxes();
    this.drawColumns();
    if (isLarge) this.drawBands();
    this.drawLandmarks(picked);
    if (this.failure) this.drawFailure();
    if (marked) {
      const [x1, x2] = this.clip(...marked);
      this.wash(x1 - 2, x2 + 2, "ink", 0.25);
    }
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
    const sizeStep = roundStep((this.top - this.floor) / 7, SIZE_STEPS);
    const [unit, name] = this.top > 1024 * MIB && sizeStep >= 16 * MIB ? [1024 * MIB, "GiB"] : [MIB, "MiB"];
    for (let n = Math.ceil(this.floor / sizeStep), left = 9; left-- && n * sizeStep < this.top; n++) {
      const bytes = n * sizeStep, label = sizeStep < MIB / 4 ? size(bytes) : `${Number((bytes / unit).toFixed(2))} ${name}`;
      this.line(this.left, this.y(bytes), this.left + this.width, this.y(bytes), "line");
      this.text(label, this.left - 8, this.y(bytes) + 4, "faint", "right");
    }
    const step = roundStep((this.to - this.from) * 110 / Math.max(this.width, 1), TIME_STEPS);
    // Close to a failure, times count from it.
    const isRelative = this.isZoomed && this.failure, zero = isRelative ? this.failure.time : 0;
    const relative = (ms) => (step < 1000 ? `${Number(ms.toFixed(2))} ms` : span(ms, step));
    for (let n = Math.ceil((this.from - zero) / step), left = 99; left-- && zero + n * step <= this.to; n++) {
      const x = this.x(zero + n * step);
      const label = !isRelative ? span(n * step, step)
        : n ? `${n < 0 ? "−" : "+"}${relative(Math.abs(n) * step)}` : "failure";
      this.line(x, this.bottom, x, this.bottom + 4, "faint");
      if (x < this.left + this.width - 16) {
        this.text(label, x, this.bottom + 17, "faint", "center");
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
    if (gpu.total && gpu.total <= this.top) {
      this.line(this.left, this.y(gpu.total), right, this.y(gpu.total), "ink", [6, 4]);
      const isTaken = this.failure && this.x(this.failure.time) < this.left + this.width / 2;
      const [x, align] = isTaken ? [right - 4, "right"] : [this.left + 4, "left"];
      if (isLarge) this.text(`Capacity ${size(gpu.total)}`, x, this.y(gpu.total) - 5, "ink", align);
    }
    for (const [time] of isLarge ? this.report.marks : []) {
      if (isInView(time)) upright(time, "faint", [1, 3]);
    }
    if (isInView(picked) && picked !== gpu.failure?.time) upright(picked, "ink", [], 2);
  }

  // The marker stays above the stack, so that it does not cover the spike that it points to.
  drawFailure() {
    const { failure, pen } = this, x = this.x(failure.time), isOnLeft = x < this.left + 130;
    const refused = this.isZoomed && this.refused();
    if (refused) {
      const [low, high] = refused.map((bytes) => this.y(bytes));
      pen.fillStyle = this.colour("alarm");
      pen.fillRect(x, high, REFUSED_WIDTH, Math.max(low - high, 2));
      for (let y = high + 4; y < low; y += 6) this.line(x, y, x + REFUSED_WIDTH, y, "paper");
    }
    this.line(x, this.head, x, this.y(this.columnAt(x).height), "alarm", [], 3);
    if (!this.isLarge) return;
    pen.font = "bold 12px system-ui, sans-serif";
    this.text(failure.bytes ? `${size(failure.bytes)} refused` : "failure",
      isOnLeft ? x + 6 + (refused ? REFUSED_WIDTH : 0) : x - 6, this.head + 12, "alarm", isOnLeft ? "left" : "right");
  }
}
