// What the rest of the page is built from. Strings only ever become text nodes.

// el("td.number", {onclick}, children...)
function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(2)) {
    if (child instanceof Node || typeof child === "string") {
      node.append(child);
    } else if (child) {
      const { style, ...properties } = child;
      Object.assign(node, properties);
      Object.assign(node.style, style);
    }
  }
  return node;
}

const MIB = 2 ** 20;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const percent = (share) => `${100 * share}%`;
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// As the text report has them.
function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.5 && unit < units.length - 1; unit++) bytes /= 1024;
  const tenths = Math.round(bytes * 10), hasTenths = unit > 2 || (bytes < 100 && tenths % 10);
  return `${hasTenths ? (tenths / 10).toFixed(1) : Math.round(bytes)} ${units[unit]}`;
}

// With as many digits as it takes to tell times `step` apart.
function span(ms, step = 100) {
  const digits = Math.min(6, Math.max(0, Math.ceil(-Math.log10(step / 1000) - 1e-9)));
  const total = Number((ms / 1000).toFixed(digits));
  const hours = Math.floor(total / 3600), minutes = Math.floor(total / 60) % 60;
  const seconds = (total % 60).toFixed(digits);
  if (total < 60) return `${seconds} s`;
  return `${hours ? `${hours}h ` : ""}${minutes}m${step < 60000 ? ` ${seconds}s` : ""}`;
}

const swatch = (series) => el("span.swatch", { style: { background: series.colour } });
const list = (kind, texts) => texts.length > 0 && el(kind, texts.map((text) => el("li", text)));

function meter(kind, series, share) {
  return el(kind, { style: { background: series.colour, width: percent(Math.min(share, 1)) } });
}

function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 112 ? "#000" : "#fff";
}

// With no children, hides it.
function showTip(event, ...children) {
  const tip = document.getElementById("tip");
  tip.hidden = !children.length;
  if (tip.hidden) return;
  tip.replaceChildren(el("div", children));
  tip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tip, { clientX: x, clientY: y } = event;
  tip.style.left = `${Math.max(0, x + width + 30 > innerWidth ? x - width - 14 : x + 14)}px`;
  tip.style.top = `${Math.max(0, Math.min(y + 14, innerHeight - height - 4))}px`;
}

function tipOf(make) {
  return { onmousemove: (event) => showTip(event, make()), onmouseleave: (event) => showTip(event) };
}

// The [name, where] of each frame of a stack, innermost first.
function framesOf(report, node) {
  const frames = [];
  for (; node >= 0; node = report.nodes[node][0]) frames.push(report.names[report.nodes[node][1]]);
  return frames;
}

const frameLine = ([name, where]) => el("div.code", name, " ", el("span.faint", where));
