// What an opened case shows. Users' text is only ever a text node.
"use strict";

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const Detail = (() => {
  const COPIED_MS = 2000;

  function copyable(title, subject, text) {
    const code = make("pre", {}, text);
    const button = make("button", { className: "copy", ariaLabel: `Copy ${subject}` }, "Copy");
    const status = make("small", { role: "status" });
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(text);
        status.textContent = "Copied";
        setTimeout(() => (status.textContent = ""), COPIED_MS);
      } catch {
        // A page that is served without TLS, or in a sandbox, has no clipboard.
        getSelection().selectAllChildren(code);
        status.textContent = "Selected: copy it with the keyboard or the menu";
      }
    });
    return make("div", { className: `copyable ${subject}` },
      make("h3", {}, title, status), make("div", {}, code, button));
  }

  const list = (title, className, lines) => lines?.length &&
    make("div", { className }, make("h3", {}, title), make("ul", {}, ...lines.map((line) => make("li", {}, line))));

  function metricsTable(metrics) {
    const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
    return make("table", {},
      make("thead", {}, row("th", ["Metric", "Was", "Now", "Verdict"])),
      make("tbody", {}, ...metrics.map((cells) => row("td", cells))));
  }

  function add(row, item, report) {
    const plots = [
      item.samples.flat().length && ["Samples", "by process", Plots.samples],
      item.trend && ["History", "by run; this one is ringed", Plots.history],
      item.trend?.ratios.runs.length && ["Paired history", "over its baseline", Plots.pairedHistory],
    ].filter(Boolean);
    const figures = plots.map(([title, caption]) =>
      make("div", {}, make("h3", {}, title, make("small", {}, caption)), make("div", { className: "plot" })));
    const { ratio, interval } = item.text;
    const grounds = [ratio && `${item.subject} new/old ${ratio}${interval && ` (${interval})`}`, item.grounds];
    const sentences = [grounds.filter(Boolean).join(", ").trim(), item.label && `label: ${item.label}`, ...item.remarks];
    row.after(make("tr", { className: "detail" }, make("td", { colSpan: row.cells.length },
      ...sentences.map((sentence) => sentence && make("p", {}, sentence)),
      list("Where the time went", "explanation", item.explanation),
      item.reproduce && copyable("To reproduce:", "command", item.reproduce),
      make("div", { className: "plots" }, ...figures),
      list("In its history", "events", item.trend?.events),
      item.metrics.length && metricsTable(item.metrics),
      item.waiver && copyable(report.invitation, "waiver", `${item.waiver}\n`))));
    plots.forEach(([, , plot], place) => plot(figures[place].lastChild, item, report));
  }

  function remove(detail) {
    detail.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    detail.remove();
  }

  return { add, copyable, remove };
})();
