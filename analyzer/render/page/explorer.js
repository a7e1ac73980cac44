// The part that moves: pick a GPU, zoom into a time, and see who held what then.

const LISTED_HOLDERS = 6;

function rowsAt(report, gpu, point) {
  const rows = layersOf(point).map((bytes, layer) => ({ series: gpu.layers[layer], bytes }));
  const [beyond, cached] = [rows.shift(), rows.pop()];
  const free = { series: report.special.free, bytes: point[2] };
  return [...rows.sort((a, b) => b.bytes - a.bytes), cached, beyond, free].filter((row) => row.bytes >= MIB);
}

function breakdown(report, gpu, rows, hasBars) {
  return el("table", rows.map(({ series, title, bytes, hasFailed }) => {
    const kind = report.series[series], share = gpu.total ? bytes / gpu.total : 0;
    const shown = bytes && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
    const isFree = series === report.special.free;
    return el("tr",
      el("td.label", swatch(isFree ? { colour: "none" } : kind), title ?? kind.title),
      el("td.number", size(bytes)),
      hasBars && el("td.number.faint", gpu.total ? shown : ""),
      hasBars && el("td", !isFree && meter("span.meter", kind, 0.55 * share),
        hasFailed && el("b.failed", " ← failed here")));
  }));
}

function holderTable(report, holders) {
  const listed = holders.filter(([, , bytes]) => bytes >= MIB).slice(0, LISTED_HOLDERS);
  return el("table", listed.map(([node, phase, bytes, count]) => {
    const frames = framesOf(report, node), kind = report.series[phase];
    const own = frames.filter(([, , isHelper]) => !isHelper);
    return el("tr", tipOf(() => frames.slice(0, 16).map(frameLine)),
      el("td.number", size(bytes)),
      el("td", swatch(kind), kind.title, el("span.faint", ` ${plural(count, "allocation")}`),
        (own.length ? own.slice(0, 2) : frames.slice(0, 1).map(([, where]) => ["library code", where]))
          .map(frameLine)));
  }));
}

class Explorer {
  constructor(report) {
    this.report = report;
    this.whole = this.view = [0, Math.max(report.end, 0.01) * 1.01];
    this.flame = new Flame(report);
    this.ranks = report.gpus.map((gpu) => {
      const chart = new Chart(report, gpu, false);
      const used = sum(gpu.shown.rows.filter((row) => row.series < report.special.cached)
        .map((row) => row.bytes));
      const button = el("button", { onclick: () => (gpu === this.gpu ? this.look(this.whole) : this.select(gpu)) },
        el("div", el("b", gpu.name), ` ${size(used)} in use`, gpu.failure && el("b.failed", " failed"),
          el("span.faint", ` ${gpu.process}`)), chart.canvas);
      return { gpu, chart, button };
    });
    const button = (id, text, onclick) => el("button", text, { id, onclick });
    this.title = el("h2");
    this.caption = el("div.faint", { id: "caption" });
    this.plot = el("div");
    this.detail = el("div.columns", { id: "moment" });
    this.reset = button("reset", "Show the whole launch", () => this.look(this.whole));
    this.home = button("home", "", () => this.goHome());
    const missing = report.gpuCount - report.gpus.length;
    this.overview = el("div",
      el("h2", "The whole launch", report.gpuCount > 1 && `, on ${plural(report.gpuCount, "GPU")}`,
        missing > 0 && el("span.faint", ` ${missing} are not drawn`)),
      el("div.ranks", this.ranks.map((rank) => rank.button)));
    this.node = el("section", el("div.bar", this.title, this.home, this.reset),
      this.caption, this.plot, this.overview, this.detail, this.flame.node);
  }

  // Once it is in the document.
  start() {
    const gpu = this.report.gpus.find(({ isFocus }) => isFocus);
    if (gpu.failure?.isShown && !gpu.failure.isOnHost) this.view = closeUpOf(this.report, gpu);
    this.select(gpu);
    new ResizeObserver(() => this.draw()).observe(this.plot);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  select(gpu) {
    const { series } = this.report;
    this.gpu = gpu;
    this.chart = new Chart(this.report, gpu, true);
    this.title.textContent = gpu.title;
    this.home.textContent = gpu.failure ? "Zoom to the failure" : "Zoom to the report's moment";
    for (const rank of this.ranks) rank.button.ariaPressed = rank.gpu === gpu;
    const drawn = gpu.layers.filter((_, layer) => gpu.points.some((point) => layersOf(point)[layer] >= MIB));
    this.plot.replaceChildren(this.chart.canvas,
      el("div.legend", drawn.map((at) => el("span", swatch(series[at]), series[at].title))));
    this.listen(this.chart);
    this.show(gpu.shown);
  }

  show(moment) {
    this.moment = moment;
    this.detail.replaceChildren(
      el("div", el("h2", `${this.gpu.name} ${moment.title}`),
        breakdown(this.report, this.gpu, moment.rows, true)),
      el("div", el("h2", "Largest holders"), holderTable(this.report, moment.holders)));
    this.flame.show(moment);
    this.draw();
  }

  // Holders are known only at some points, so this goes to the nearest of those.
  pick(index, direction = 0) {
    const { gpu } = this;
    const known = Object.keys(gpu.holders).map(Number)
      .filter((at) => !direction || (at - index) * direction > 0)
      .sort((a, b) => Math.abs(a - index) - Math.abs(b - index));
    if (!known.length) return;
    const point = gpu.points[known[0]];
    this.show({
      index: known[0], time: point[0], title: `at ${span(point[0], 1)}`,
      rows: rowsAt(this.report, gpu, point), holders: gpu.holders[known[0]],
    });
  }

  look(view) {
    this.view = view;
    this.draw();
  }

  zoom(from, to) {
    const [, end] = this.whole, width = Math.max(to - from, 0.05);
    from = Math.min(Math.max(from, 0), end - width);
    this.look(width < end ? [from, from + width] : this.whole);
  }

  goHome() {
    this.view = closeUpOf(this.report, this.gpu);
    this.show(this.gpu.shown);
  }

  // `dragged` is the stretch of time that the pointer has covered.
  draw(dragged) {
    const { view, chart } = this, isZoomed = view !== this.whole;
    chart.draw(view, { picked: this.moment.time, marked: dragged, isZoomed });
    if (dragged) return;
    this.overview.hidden = !isZoomed && this.ranks.length < 2;
    for (const rank of this.ranks) rank.chart.draw(this.whole, { marked: isZoomed && view });
    this.reset.disabled = !isZoomed;
    const length = view[1] - view[0];
    this.caption.textContent = [
      isZoomed && `A close-up of ${length < 1000 ? `${Number(length.toPrecision(2))} ms` : span(length)}.`,
      chart.floor > 0 && `The lowest ${size(chart.floor)} is not drawn.`,
      "Drag to zoom. Click, or use ← →, to pick a moment.",
    ].filter(Boolean).join(" ");
    this.plot.dataset.view = view.join(" ");
  }

  hover(event, chart) {
    const { report, gpu } = this, point = gpu.points[chart.columnAt(event.offsetX).index];
    if (!point || event.offsetX < chart.left) return showTip(event);
    const marks = report.marks.filter(([time]) => Math.abs(chart.x(time) - event.offsetX) < 5);
    showTip(event, el("b", span(Math.max(chart.timeAt(event.offsetX), 0), 1)), ` ${report.stages[point[1]]}`,
      marks.map(([, name]) => el("div", `Mark: ${name}`)),
      breakdown(report, gpu, rowsAt(report, gpu, point), false));
  }

  listen(chart) {
    let start = null;
    const stretchTo = (x) => [start, x].sort((a, b) => a - b).map((at) => chart.timeAt(at));
    Object.assign(chart.canvas, {
      tabIndex: 0,
      onpointerdown: (event) => {
        start = event.offsetX;
        chart.canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) =>
        start === null ? this.hover(event, chart) : this.draw(stretchTo(event.offsetX)),
      onpointerup: ({ offsetX: x }) => {
        if (start === null) return;
        const isAtReport = Math.abs(chart.x(this.gpu.shown.time) - x) < 5;
        if (Math.abs(x - start) > 4) this.zoom(...stretchTo(x));
        else if (isAtReport) this.show(this.gpu.shown);
        else this.pick(chart.columnAt(x).index);
        start = null;
      },
      onpointercancel: () => { start = null; },
      onpointerleave: (event) => showTip(event),
      ondblclick: () => this.look(this.whole),
      onkeydown: (event) => {
        const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (direction) this.pick(this.moment.index ?? pointAt(this.gpu, this.moment.time), direction);
      },
    });
  }
}
