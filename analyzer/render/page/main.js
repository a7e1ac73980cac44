// Lays out a post-mortem, or a comparison of two.

// Flags and variables stand out, since they are what the reader came for.
function withCode(text) {
  const parts = text.split(/((?:^|(?<= ))(?:--?[a-z][\w-]+(?: [\d.]+\b)?|[A-Z_]{6,}=\S*\w))/);
  return parts.map((part, at) => (at % 2 ? el("code", part) : part));
}

function verdict(report) {
  const [first, ...rest] = report.verdict;
  const findings = report.findings.map(({ kind, id, summary, evidence }, at) =>
    el(at ? "div.minor" : "div",
      el("p", el("b", `${kind}: `), at ? summary : el("b", summary), el("span.faint", ` ${id}`)),
      list("ul", evidence)));
  const fixes = [
    report.fixes.length > 0 && [el("p", el("b", "Try")), list("ol", report.fixes.map(withCode))],
    report.futile.map((text) => el("p.minor", el("b", "Will not help: "), text)),
    report.where.length > 0 && [el("p", el("b", "Where")), ...report.where.map(frameLine)],
  ];
  return el("header", el(report.isBad ? "h1.bad" : "h1", first), rest.map((line) => el("p", line)),
    el("div.columns", [findings, fixes].map((parts) => el("div.card", parts))
      .filter((card) => card.hasChildNodes())));
}

function segmentMap(report) {
  const { count, cached, largest: segments } = report.segments;
  const widest = largest(segments.map((segment) => segment.bytes));
  const grey = report.series[report.special.cached].colour;
  const piece = (bytes) => ([offset, length, phase, node, held, tensors]) => el("div", {
    style: { left: percent(offset / bytes), width: percent(length / bytes), background: report.series[phase].colour },
  }, tipOf(() => [`${size(held)} in ${plural(tensors, "tensor")}: ${report.series[phase].title}`,
    ...framesOf(report, node).slice(0, 6).map(frameLine)]));
  return el("section", { id: "segments" }, el("h2", "Segments at the failure"),
    el("p", `${size(cached)} was cached in ${plural(count, "segment")}, shown in grey. An allocation needs one `,
      "gap of its size. A segment goes back to the driver only once it is empty.",
      segments.length < count && ` These ${segments.length} have most unused.`),
    el("table", el("tr", el("th.number", "Size"), el("th.number", "Unused"), el("th")),
      segments.map(({ bytes, unused, pieces }) => el("tr",
        el("td.number.faint", size(bytes)), el("td.number.faint", size(unused)),
        el("td", el("div.segment", { style: { width: percent(bytes / widest), background: grey } },
          pieces.map(piece(bytes))))))));
}

function setup(report) {
  const values = (title, texts) =>
    title === "Versions" ? texts.join(", ") : texts.map((text) => el("div", text));
  return el("section", el("h2", "Setup"), report.command && el("pre", `$ ${report.command}`),
    el("table.facts", report.facts.map(([title, texts]) =>
      el("tr", el("th.label", title), el("td", values(title, texts))))),
    report.notes.length > 0 && el("h2", "Notes"), list("ul", report.notes));
}

function showReport(parent, report) {
  const explorer = report.gpus.length > 0 && new Explorer(report);
  parent.replaceChildren(el("div", verdict(report), report.segments && segmentMap(report),
    explorer.node, setup(report)));
  if (explorer) explorer.start();
}

function changeTable(series, heading, changes) {
  const widest = largest(changes.flatMap((change) => change.bytes)) || 1;
  return changes.length > 0 && el("table",
    el("tr", el("th", heading), ["A", "B", "B less A"].map((name) => el("th.number", name)),
      el("th", "A above, B below")),
    changes.map(({ title, series: at, isLead, bytes, sizes }) => el(isLead ? "tr.lead" : "tr",
      el("td", swatch(series[at]), title), sizes.map((text) => el("td.number", text)),
      el("td", { style: { width: "40%", verticalAlign: "middle" } },
        bytes.map((side) => meter("div.meter.thin", series[at], side / widest))))));
}

function showComparison(parent, { summary, evidence, terms, holders, settings, sides }) {
  const { series } = sides[0], below = el("div");
  const buttons = sides.map((report, at) => el("button", el("b", `${"AB"[at]}: `), report.side, {
    onclick: () => {
      buttons.forEach((button, other) => { button.ariaPressed = other === at; });
      showReport(below, report);
    },
  }));
  parent.append(el("div", el("h1", summary), list("ul", evidence),
    el("div.card", changeTable(series, "Over all GPUs", terms)),
    settings.length > 0 && el("div.card", el("table",
      el("tr", ["Settings that differ", "A", "B"].map((name) => el("th", name))),
      settings.map((row) => el("tr", row.map((text) => el("td.code", text)))))),
    holders.length > 0 && el("div.card", changeTable(series, "Holders that differ most", holders)),
    el("div.bar", el("h2", "Each launch"), buttons), below));
  buttons[sides[0].isBad && !sides[1].isBad ? 0 : 1].click();
}

const data = JSON.parse(document.getElementById("data").textContent);
document.title = `vlmtrace: ${data.sides ? data.sides.map((side) => side.launch).join(" and ") : data.launch}`;
(data.sides ? showComparison : showReport)(document.querySelector("main"), data);
