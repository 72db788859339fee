// The list of cases: filtering, sorting and grouping. The address holds the view.
"use strict";

(() => {
  const ROWS_AT_A_TIME = 300;
  const TYPING_PAUSE_MS = 120;
  const SCROLLING_PAUSE_MS = 150;
  const COLUMNS = 7;

  const byId = (id) => document.getElementById(id);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const report = JSON.parse(byId("data").textContent);
  const { cases } = report;
  cases.forEach((item, rank) => {
    item.rank = rank; // they arrive worst first
    item.interval &&= item.interval.map(Number); // strict JSON spells infinity as a string
  });
  const widest = cases.reduce((most, item) => Math.max(most, item.interval ? Plots.reachOf(item) : 0), 0);
  const trackReach = Math.min(widest || 1, Math.LN2); // beyond a doubling, small changes would vanish

  const byName = new Map(cases.map((item) => [item.name, item]));
  const names = new Intl.Collator("en", { numeric: true });
  const sortKeys = {
    rank: (item) => item.rank + (item.attention ? 0 : cases.length),
    old: (item) => item.old,
    new: (item) => item.new,
    ratio: (item) => item.interval?.[0],
    width: (item) => item.interval && item.interval[2] / item.interval[1],
  };

  let view;

  // Cases are named, not numbered, so that an address also opens its case in a later report.
  // The case being read comes first, in the address and in `view.open`.
  function readAddress() {
    const given = new URLSearchParams(location.hash.slice(1));
    const sort = given.get("sort") ?? "";
    const [open, verdicts] = [given.getAll("case"), new Set(given.getAll("verdict"))];
    const unknown = open.filter((name) => !byName.has(name));
    view = {
      search: given.get("search") ?? "",
      verdicts: new Set(cases.filter((item) => verdicts.has(item.verdict) || verdicts.has(item.judged)).map((item) => item.verdict)),
      sort: ["name", ...Object.keys(sortKeys)].find((key) => key === sort.replace(/^-/, "")) ?? "rank",
      direction: sort.startsWith("-") ? -1 : 1,
      grouped: given.get("grouped") !== "no",
      limit: Math.max(ROWS_AT_A_TIME, parseInt(given.get("rows"), 10) || 0),
      open: new Set(open.map((name) => byName.get(name)).filter(Boolean)),
    };
    byId("search").value = view.search;
    byId("grouped").checked = view.grouped;
    byId("unknown").hidden = !unknown.length;
    byId("unknown").textContent = `This report has no case named ${unknown.join(", ")}.`;
  }

  function writeAddress() {
    const sort = (view.direction < 0 ? "-" : "") + view.sort;
    const parts = [
      ...[...view.open].map((item) => ["case", item.name]),
      view.search && ["search", view.search],
      ...[...view.verdicts].map((verdict) => ["verdict", verdict]),
      sort !== "rank" && ["sort", sort],
      !view.grouped && ["grouped", "no"],
      view.limit > ROWS_AT_A_TIME && ["rows", view.limit],
    ];
    const address = new URL(location);
    address.hash = new URLSearchParams(parts.filter(Boolean));
    history.replaceState(null, "", address);
  }

  function read(item) {
    view.open = new Set([item, ...view.open]);
    writeAddress();
  }

  function followScrolling() {
    const inSight = [...view.open].find((item) => {
      const [top, bottom] = [rowOf(item), rowOf(item)?.nextElementSibling].map((row) => row?.getBoundingClientRect());
      return top && top.top < innerHeight * 0.9 && bottom.bottom > innerHeight * 0.1;
    });
    if (inSight) read(inSight);
  }

  function order(one, other) {
    if (view.sort === "name") return view.direction * names.compare(one.name, other.name);
    const [a, b] = [one, other].map(sortKeys[view.sort]);
    if (a == null || b == null) return (a == null) - (b == null); // blanks last, either way
    return view.direction * (a - b);
  }

  function found() {
    const words = view.search.toLowerCase().split(" ");
    return cases.filter((item) => words.every((word) => item.name.toLowerCase().includes(word)));
  }

  const matching = () => found().filter((item) => !view.verdicts.size || view.verdicts.has(item.verdict));

  // Families come in the order of their first case. While the worst come first, they stay together.
  function families(items) {
    const familyOf = (item) => view.sort === "rank" && item.attention ? "Needs attention" : item.family;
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
    const edge = Math.log(ratio) > trackReach ? "above" : Math.log(ratio) < -trackReach ? "below" : "";
    const factor = `×${Number(ratio.toPrecision(2))}`;
    const mark = edge
      ? make("div", { className: `beyond ${edge}`, title: "Off the scale" }, edge === "above" ? `${factor} ▶` : `◀ ${factor}`)
      : part("dot", ratio);
    return make("div", { className: "track" }, band, part("span", low, high), mark);
  }

  function caseRow(item) {
    const number = (text, extra = "", subject = "") =>
      make("td", { className: `number ${extra}` }, text, subject && make("small", {}, subject));
    const button = make("button", { ariaExpanded: String(view.open.has(item)) }, item.name);
    const remark = [...item.remarks, ...item.explanation.slice(0, 1)].map((text) => text.split("\n")[0]).join("; ");
    const row = make("tr", { className: `case ${Plots.toneOf(item.verdict)}`, id: `case-${item.rank}` },
      make("td", { className: "name" }, button, remark && make("div", { className: "remark" }, remark)),
      make("td", { className: "verdict" }, make("span", { className: "badge" }, item.verdict, item.unconfirmed && "*")),
      number(item.text.old, "wide"), number(item.text.new, "wide"),
      number(item.text.change, "ratio", item.subject), number(item.text.interval, "wide"),
      make("td", { className: "scale wide" }, item.interval && track(item)));
    row.addEventListener("click", () => {
      const closing = view.open.delete(item);
      button.ariaExpanded = String(!closing);
      if (closing) {
        Detail.remove(row.nextElementSibling);
        writeAddress();
      } else {
        Detail.add(row, item, report);
        read(item);
      }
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

  function drawTable() {
    const sorted = matching().sort(order);
    // Cut before grouping, so that a large family cannot push the top of the order out of sight.
    const shown = sorted.filter((item, place) => place < view.limit || view.open.has(item));
    const whole = families(sorted);
    const rows = view.grouped
      ? [...families(shown)].flatMap(([family, members]) =>
        [familyRow(family, whole.get(family)), ...members.map(caseRow)])
      : shown.map(caseRow);
    all(".detail").forEach(Detail.remove);
    byId("rows").replaceChildren(...rows);
    for (const item of view.open) {
      if (rowOf(item)) Detail.add(rowOf(item), item, report);
    }
    for (const button of all("[data-sort]")) {
      const direction = view.direction > 0 ? "ascending" : "descending";
      button.parentElement.ariaSort = button.dataset.sort === view.sort ? direction : null;
    }
    byId("shown").textContent = `Showing ${shown.length} of ${sorted.length}`;
    byId("more").hidden = shown.length === sorted.length;
  }

  // Each count is what pressing its button would show.
  function drawCounts() {
    const verdicts = found().map((item) => item.verdict);
    for (const chip of all("[data-verdict]")) {
      chip.firstChild.textContent = verdicts.filter((verdict) => verdict === chip.dataset.verdict).length;
      chip.ariaPressed = String(view.verdicts.has(chip.dataset.verdict));
    }
  }

  async function drawOverview() {
    const items = matching();
    const compared = items.filter((item) => item.interval);
    byId("overview-card").hidden = !compared.length;
    if (!compared.length) return;
    const without = items.length - compared.length;
    byId("plotted").textContent = without ? `; ${without} of ${items.length} have no ratio` : "";
    compared.sort((a, b) => names.compare(a.family, b.family) || names.compare(a.name, b.name));
    const plot = await Plots.overview(byId("overview"), compared);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points }) => {
      const item = cases[points[0].customdata];
      read(item);
      drawTable();
      moveTo(rowOf(item));
    });
  }

  const rowOf = (item) => byId(`case-${item.rank}`);

  function moveTo(row) {
    row?.scrollIntoView({ block: "start" });
    row?.querySelector("button").focus({ preventScroll: true });
  }

  function changeTable() {
    drawTable();
    writeAddress();
  }

  async function redraw() {
    delete document.body.dataset.ready;
    drawCounts();
    drawTable();
    await drawOverview();
    document.body.dataset.ready = "";
  }

  async function followAddress() {
    readAddress();
    await redraw();
    moveTo([...view.open].map(rowOf).find(Boolean));
  }

  let scrolling;
  addEventListener("scroll", () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(followScrolling, SCROLLING_PAUSE_MS);
  });
  for (const kind of ["pointerdown", "focusin"]) {
    byId("rows").addEventListener(kind, ({ target }) => {
      const row = target.closest(".detail")?.previousElementSibling;
      if (row) read([...view.open].find((item) => rowOf(item) === row));
    });
  }
  let typing;
  byId("search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      view.search = byId("search").value;
      writeAddress();
      redraw();
    }, TYPING_PAUSE_MS);
  });
  byId("grouped").addEventListener("change", () => {
    view.grouped = byId("grouped").checked;
    changeTable();
  });
  byId("more").addEventListener("click", () => {
    const before = new Set(all(".case").map((row) => row.id));
    view.limit *= 2;
    changeTable();
    moveTo(all(".case").find((row) => !before.has(row.id)));
  });
  for (const chip of all("[data-verdict]")) {
    chip.addEventListener("click", () => {
      if (!view.verdicts.delete(chip.dataset.verdict)) view.verdicts.add(chip.dataset.verdict);
      writeAddress();
      redraw();
    });
  }
  for (const button of all("[data-sort]")) {
    button.addEventListener("click", () => {
      view.direction = view.sort === button.dataset.sort ? -view.direction : 1;
      view.sort = button.dataset.sort;
      changeTable();
    });
  }
  // Following these links would replace the view in the address.
  for (const link of all("header a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.querySelector(link.hash).focus();
    });
  }
  addEventListener("hashchange", followAddress);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  followAddress();
})();
