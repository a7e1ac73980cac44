// A flame graph of who held what: the phases on top, and below each its stacks, outermost first.

const FLAME_ROW = 20, FLAME_MIN_SHARE = 0.001;

function flameTree(report, moment) {
  const branch = (name, where, series, parent) =>
    ({ name, where, series, parent, bytes: 0, children: new Map() });
  const root = branch("All in use", "", report.special.cached, null);
  const add = (series, frames, bytes) => {
    let at = root;
    root.bytes += bytes;
    for (const [name, where] of [[report.series[series].title, ""], ...frames]) {
      const key = `${name}\n${where}`;
      if (!at.children.has(key)) at.children.set(key, branch(name, where, series, at));
      at = at.children.get(key);
      at.bytes += bytes;
    }
  };
  for (const [node, phase, bytes] of moment.holders) add(phase, framesOf(report, node).reverse(), bytes);
  for (const { series, bytes } of moment.rows.filter((row) => row.series < report.special.cached)) {
    const rest = bytes - sum(moment.holders.filter((holder) => holder[1] === series).map((h) => h[2]));
    if (rest > 0) add(series, [["(smaller holders)", ""]], rest);
  }
  return root;
}

class Flame {
  constructor(report) {
    this.report = report;
    this.graph = el("div.flame");
    this.found = el("span.faint", { id: "found" });
    this.search = el("input", {
      type: "search", placeholder: "Search functions and files", ariaLabel: "Search the flame graph",
      size: 28, oninput: () => this.draw(),
    });
    this.isWhole = false;
    const whole = el("button", "Outer frames", { ariaPressed: "false" });
    whole.onclick = () => {
      whole.ariaPressed = this.isWhole = !this.isWhole;
      this.draw();
    };
    const hint = el("span.faint", " Click a frame to widen it.");
    this.node = el("div", el("div.bar", el("h2", "Call stacks", hint), this.found, this.search, whole),
      this.graph);
  }

  show(moment) {
    this.root = this.zoomed = flameTree(this.report, moment);
    this.draw();
  }

  matches(branch) {
    return `${branch.name} ${branch.where}`.toLowerCase().includes(this.search.value.toLowerCase());
  }

  matchingBytes(branch) {
    if (this.matches(branch)) return branch.bytes;
    return sum([...branch.children.values()].map((child) => this.matchingBytes(child)));
  }

  // Unless they are asked for, frames that neither divide the memory nor are among the last few
  // before something does are left out.
  childrenOf(branch) {
    const straight = (from) => {
      const [only] = from.children.values();
      return from.children.size === 1 && only.bytes === from.bytes ? [from, ...straight(only)] : [from];
    };
    return [...branch.children.values()].sort((a, b) => b.bytes - a.bytes).map((child) => {
      if (this.isWhole || this.search.value || branch === this.root) return child;
      return straight(child).at(-4) ?? child;
    });
  }

  box(branch, depth, start, share) {
    const { colour } = this.report.series[branch.series];
    const box = el(share < 0.012 ? "div.narrow" : "div", {
      onclick: () => { this.zoomed = branch; this.draw(); },
      style: {
        top: `${depth * FLAME_ROW}px`, left: percent(start), width: percent(share),
        background: colour, color: inkOn(colour),
      },
    }, tipOf(() => [frameLine([branch.name, branch.where]), size(branch.bytes)]));
    if (share >= 0.012) box.append(depth < 2 ? `${branch.name} ${size(branch.bytes)}` : branch.name);
    box.classList.toggle("missed", !this.matches(branch));
    return box;
  }

  draw() {
    const boxes = [], { root, zoomed } = this;
    let rows = 0;
    const place = (branch, depth, start) => {
      const share = branch.bytes / zoomed.bytes;
      if (!(share >= FLAME_MIN_SHARE)) return;
      boxes.push(this.box(branch, depth, start, share));
      rows = Math.max(rows, depth + 1);
      for (const child of this.childrenOf(branch)) {
        place(child, depth + 1, start);
        start += child.bytes / zoomed.bytes;
      }
    };
    if (zoomed !== root) boxes.push(this.box(root, 0, 0, 1));
    place(zoomed, zoomed === root ? 0 : 1, 0);
    this.graph.replaceChildren(el("section", boxes));
    this.graph.style.height = `${rows * FLAME_ROW}px`;
    this.found.textContent = this.search.value ? `${size(this.matchingBytes(root))} matches` : "";
  }
}
