// The list of cases: filtering, sorting, grouping and detail. Users' text is only ever a text node.
"use strict";

(() => {
  const ROWS_AT_A_TIME = 300;
  const TYPING_PAUSE_MS = 120;
  const COLUMNS = 7;
  const ALARMING = ["regressed", "failed", "missing"];

  const byId = (id) => document.getElementById(id);
  const { cases, runs } = JSON.parse(byId("data").textContent);
  cases.forEach((item, rank) => {
    item.rank = rank; // they arrive worst first
    item.interval &&= item.interval.map(Number); // strict JSON spells infinity as a string
  });
  const widest = cases.reduce((most, item) => Math.max(most, item.interval ? Plots.reachOf(item) : 0), 0);
  const trackReach = Math.min(widest || 1, Math.LN2); // beyond a doubling, small changes would vanish

  const view = { sort: "rank", direction: 1, verdicts: new Set(), open: new Set(), limit: ROWS_AT_A_TIME };
  const names = new Intl.Collator("en", { numeric: true });
  const sortKeys = {
    rank: (item) => item.rank,
    old: (item) => item.old,
    new: (item) => item.new,
    ratio: (item) => item.interval?.[0],
    width: (item) => item.interval && item.interval[2] / item.interval[1],
  };

  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children.filter(Boolean));
    return element;
  }

  function order(one, other) {
    if (view.sort === "name") return view.direction * names.compare(one.name, other.name);
    const [a, b] = [one, other].map(sortKeys[view.sort]);
    if (a == null || b == null) return (a == null) - (b == null); // blanks last, either way
    return view.direction * (a - b);
  }

  function matching() {
    const words = byId("search").value.toLowerCase().split(" ");
    return cases.filter((item) =>
      (!view.verdicts.size || view.verdicts.has(item.verdict)) &&
      words.every((word) => item.name.toLowerCase().includes(word)));
  }

  // Families come in the order of their first case. While the worst come first, they stay together.
  function families(items) {
    const familyOf = (item) =>
      view.sort === "rank" && ALARMING.includes(item.verdict) ? "Needs attention" : item.family;
    const groups = new Map(items.map((item) => [familyOf(item), []]));
    for (const item of items) groups.get(familyOf(item)).push(item);
    return groups;
  }

  function track({ interval: [ratio, low, high], threshold }) {
    const percent = (value) => 50 + 50 * Math.max(-1, Math.min(1, Math.log(value) / trackReach));
    const part = (className, from, to) => make("div", {
      className,
      style: `left: ${percent(from)}%;` + (to ? `right: ${100 - percent(to)}%` : ""),
    });
    const band = part("band", 1 / (1 + threshold), 1 + threshold);
    return make("div", { className: "track" }, band, part("span", low, high), part("dot", ratio));
  }

  function caseRow(item) {
    const number = (text, extra = "") => make("td", { className: `number ${extra}` }, text);
    const button = make("button", { ariaExpanded: String(view.open.has(item)) }, item.name);
    const remark = item.remarks.map((text) => text.split("\n")[0]).join("; ");
    const row = make("tr", { className: `case ${item.verdict}`, id: `case-${item.rank}` },
      make("td", {}, button, remark && make("div", { className: "remark" }, remark)),
      make("td", {}, make("span", { className: "badge" }, item.verdict, item.unconfirmed && "*")),
      number(item.text.old), number(item.text.new),
      number(item.text.ratio, "ratio"), number(item.text.interval),
      make("td", { className: "scale" }, item.interval && track(item)));
    row.addEventListener("click", () => {
      const closing = view.open.delete(item);
      button.ariaExpanded = String(!closing);
      if (closing) return removeDetail(row.nextElementSibling);
      view.open.add(item);
      addDetail(row, item);
    });
    return row;
  }

  function familyRow(family, members) {
    const counts = new Map();
    for (const { verdict } of members) counts.set(verdict, (counts.get(verdict) ?? 0) + 1);
    const tally = [...counts].map(([verdict, count]) => `${count} ${verdict}`).join(", ");
    const heading = make("th", { colSpan: COLUMNS }, family, make("small", {}, tally));
    return make("tr", { className: "family" }, heading);
  }

  function metricsTable(metrics) {
    const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
    return make("table", {},
      make("thead", {}, row("th", ["Metric", "Was", "Now", "Verdict"])),
      make("tbody", {}, ...metrics.map((cells) => row("td", cells))));
  }

  function addDetail(row, item) {
    const plots = [
      item.samples.flat().length && ["Samples", "by process", Plots.samples],
      item.trend && ["History", "by run", Plots.history],
      item.trend?.ratios.some(Boolean) && ["Paired history", "over its baseline", Plots.pairedHistory],
    ].filter(Boolean);
    const figures = plots.map(([title, caption]) =>
      make("div", {}, make("h3", {}, title, make("small", {}, caption)), make("div", { className: "plot" })));
    const sentences = [item.grounds, item.label && `label: ${item.label}`, ...item.remarks];
    row.after(make("tr", { className: "detail" }, make("td", { colSpan: COLUMNS },
      ...sentences.map((sentence) => sentence && make("p", {}, sentence)),
      item.reproduce && make("pre", {}, item.reproduce),
      make("div", { className: "plots" }, ...figures),
      item.metrics.length && metricsTable(item.metrics))));
    plots.forEach(([, , plot], place) => plot(figures[place].lastChild, item, runs));
  }

  function removeDetail(detail) {
    detail.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    detail.remove();
  }

  function drawTable() {
    const sorted = matching().sort(order);
    // Cut before grouping, so that a large family cannot push the top of the order out of sight.
    const shown = sorted.slice(0, view.limit);
    const whole = families(sorted);
    const rows = byId("grouped").checked
      ? [...families(shown)].flatMap(([family, members]) =>
        [familyRow(family, whole.get(family)), ...members.map(caseRow)])
      : shown.map(caseRow);
    document.querySelectorAll(".detail").forEach(removeDetail);
    byId("rows").replaceChildren(...rows);
    for (const item of view.open) {
      const row = byId(`case-${item.rank}`);
      if (row) addDetail(row, item);
    }
    byId("shown").textContent = `Showing ${shown.length} of ${sorted.length}`;
    byId("more").hidden = shown.length === sorted.length;
  }

  async function drawOverview() {
    const compared = matching().filter((item) => item.interval);
    byId("overview-card").hidden = !compared.length;
    if (!compared.length) return;
    compared.sort((a, b) => names.compare(a.family, b.family) || names.compare(a.name, b.name));
    const plot = await Plots.overview(byId("overview"), compared);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points }) => reveal(cases[points[0].customdata]));
  }

  function reveal(item) {
    view.open.add(item);
    if (!byId(`case-${item.rank}`)) byId("search").value = item.name;
    drawTable();
    byId(`case-${item.rank}`)?.scrollIntoView({ block: "center" });
  }

  async function redraw() {
    drawTable();
    await drawOverview();
    document.body.dataset.ready = "";
  }

  let typing;
  byId("search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(redraw, TYPING_PAUSE_MS);
  });
  byId("grouped").addEventListener("change", drawTable);
  byId("more").addEventListener("click", () => {
    view.limit *= 2;
    drawTable();
  });
  for (const chip of document.querySelectorAll("[data-verdict]")) {
    chip.addEventListener("click", () => {
      if (!view.verdicts.delete(chip.dataset.verdict)) view.verdicts.add(chip.dataset.verdict);
      chip.ariaPressed = String(view.verdicts.has(chip.dataset.verdict));
      redraw();
    });
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.addEventListener("click", () => {
      view.direction = view.sort === button.dataset.sort ? -view.direction : 1;
      view.sort = button.dataset.sort;
      document.querySelector("[aria-sort]").removeAttribute("aria-sort");
      button.parentElement.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
      drawTable();
    });
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redraw();
})();
