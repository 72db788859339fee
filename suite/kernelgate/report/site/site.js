// The front page and a case's page. The address says which is shown. Users' text is only ever a text node.
"use strict";

const Site = (() => {
  const SVG = "http://www.w3.org/2000/svg";
  const FIRST_STEPS = 12;
  const LEAST_SPARK_RANGE = 0.2;
  const NOTABLE_MOVE = Math.log(1.05);

  const find = (selector) => document.querySelector(selector);
  const front = JSON.parse(find("#data").textContent);
  const cases = front.families.flatMap((family) => family.cases.map(([name, id]) => ({ name, id, family })));
  const byId = new Map(cases.map((item) => [item.id, item]));
  const title = document.title;
  const [received, loading] = [new Map(), new Map()];

  const addressOf = (id, quantity) =>
    `#${new URLSearchParams({ case: byId.get(id).name, ...(quantity && quantity !== "time" && { quantity }) })}`;

  function load(id) {
    if (!loading.has(id)) {
      loading.set(id, new Promise((resolve, reject) => document.head.append(make("script", {
        src: `kernelgate/${id}.js`,
        onload: () => resolve(received.get(id)),
        onerror: () => {
          loading.delete(id);
          reject(new Error(`The file kernelgate/${id}.js could not be loaded.`));
        },
      }))));
    }
    return loading.get(id);
  }

  function stepRow(step, subject) {
    const isQuiet = step.worse === null || step.state === "undone";
    const tone = step.state === "unconfirmed" ? "inconclusive" : isQuiet ? "unchanged" : step.worse ? "regressed" : "improved";
    return make("li", { className: tone },
      make("b", {}, step.change), subject, make("span", { className: "badge" }, step.state), make("span", {}, step.date),
      step.address ? make("a", { href: step.address, rel: "noreferrer" }, step.commits) : make("span", {}, step.commits),
      step.command && Detail.copyable("To find the commit:", "command", step.command));
  }

  function showSteps(section, [count, steps], matches, most = FIRST_STEPS) {
    const shown = steps.filter((step) => matches(byId.get(step.id).name));
    const rows = shown.slice(0, most).map((step) => stepRow(step, make("span", {},
      make("a", { className: "name", href: addressOf(step.id, step.quantity) }, byId.get(step.id).name),
      step.quantity !== "time" && make("small", {}, step.quantity))));
    const more = make("button", { className: "chip" }, `Show all ${shown.length}`);
    more.addEventListener("click", () => {
      showSteps(section, [count, steps], matches, Infinity);
      section.querySelectorAll("a.name")[most].focus();
    });
    const rest = count - steps.length;
    section.hidden = !shown.length;
    section.lastElementChild.replaceChildren(make("ul", { className: "steps" }, ...rows), make("p", { className: "quiet" },
      shown.length > most ? more : rest && `${rest} smaller steps are on their cases' pages.`));
  }

  function tile(family, matches) {
    const { name, spark, change } = family;
    const [low, high] = [Math.min(...spark), Math.max(...spark)];
    const range = Math.max(high - low, LEAST_SPARK_RANGE);
    const [picture, line] = ["svg", "polyline"].map((tag) => document.createElementNS(SVG, tag));
    picture.setAttribute("viewBox", `0 0 ${Math.max(1, spark.length - 1)} 1`);
    picture.setAttribute("preserveAspectRatio", "none");
    picture.setAttribute("aria-hidden", "true");
    line.setAttribute("points", spark.map((value, x) => `${x},${0.5 - (value - (low + high) / 2) / range}`).join(" "));
    picture.append(line);
    const last = spark.at(-1) ?? 0;
    const tone = last > NOTABLE_MOVE ? "regressed" : last < -NOTABLE_MOVE ? "improved" : "unchanged";
    const [, id] = family.cases.find(([own]) => matches(own));
    return make("a", { className: `tile ${tone}`, href: addressOf(id) },
      make("span", {}, name, family.cases.length > 1 && make("small", {}, `${family.cases.length} cases`)),
      picture, make("b", {}, change));
  }

  function showFront(query) {
    const matches = (name) => name.toLowerCase().includes(query.toLowerCase());
    const count = front.standing;
    find("#search").value = query;
    find("#front header").className = `card ${count ? "regressed" : "improved"}`;
    find("#front h1").textContent = count ? `${count} ${count > 1 ? "cases have" : "case has"} got worse` : "No slowdown stands";
    showSteps(find("#worse"), front.worse, matches);
    showSteps(find("#others"), front.others, matches);
    const families = front.families.filter((family) => family.cases.some(([name]) => matches(name)));
    find("#families > div").replaceChildren(...families.map((family) => tile(family, matches)),
      families.length ? "" : make("p", { className: "quiet" }, "No case matches."));
    find("#notes").hidden = !front.notes.length;
    find("#notes ul").replaceChildren(...front.notes.map((note) => make("li", {}, note)));
  }

  const chip = (href, isCurrent, ...content) =>
    make("a", { className: "chip", href, ariaCurrent: isCurrent ? "page" : null }, ...content);

  async function showCase(item, quantity) {
    const address = location.hash;
    // A plot has room for a few lines, so it takes the parameters that are listed next to this one.
    const all = item.family.cases.map(([, id]) => byId.get(id));
    const room = Timeline.PALETTE.length;
    const start = Math.max(0, Math.min(all.indexOf(item) - (room >> 1), all.length - room - 1));
    const near = all.slice(start, start + room + 1).filter((other) => other !== item);
    const [runs, own, , ...theirs] = await Promise.all(["runs", item.id, "plotly", ...near.map(({ id }) => id)].map(load));
    if (address !== location.hash) return;
    const line = own.lines.find((each) => each.quantity === quantity) ?? own.lines[0];
    const others = near.map((other, place) => ({
      ...other, color: Timeline.PALETTE[place],
      line: theirs[place].lines.find((each) => each.quantity === line.quantity && each.unit === line.unit),
    })).filter((other) => other.line);
    const swatch = (other) => {
      const color = other === item ? "var(--accent)" : others.find(({ id }) => id === other.id)?.color;
      return color && make("i", { style: `background: ${color}` });
    };
    const plot = make("div", { id: "timeline", role: "img", ariaLabel: `${line.quantity} of ${item.name}; its steps are listed below` });
    const caption = line.errors ? "chained from paired ratios; the band is the uncertainty since the chain began" : "as stored";
    const card = (heading, ...content) => make("section", { className: "card" }, make("h2", {}, ...heading), ...content);
    document.querySelectorAll("#timeline").forEach((old) => Plotly.purge(old));
    find("#case").replaceChildren(...[
      make("header", { className: "card" },
        make("p", { className: "eyebrow" }, make("a", { href: "#" }, "← All cases")), make("h1", { tabIndex: -1 }, item.name)),
      make("nav", { ariaLabel: "Quantities" },
        ...own.lines.map((each) => chip(addressOf(item.id, each.quantity), each === line, each.quantity))),
      card([line.quantity, make("small", {}, caption)], plot, all.length > 1 && make("nav", { ariaLabel: "Parameters" },
        ...all.map((other) => chip(addressOf(other.id, line.quantity), other === item,
          swatch(other), other.name.slice(item.family.name.length) || other.name)))),
      card(["Steps"], line.steps.length
        ? make("ul", { className: "steps" }, ...line.steps.toReversed().map((step) => stepRow(step, make("span", {}, step.quantity))))
        : make("p", { className: "quiet" }, "None was found.")),
      line.breaks.length && card(["Breaks"],
        make("ul", {}, ...line.breaks.slice(-FIRST_STEPS).map(([run, , text]) => make("li", {}, `${runs.captions[run]}: ${text}`)))),
    ].filter(Boolean));
    reveal(find("#case"), `${item.name} · ${title}`);
    await Timeline.plot(plot, { name: item.name, line }, others, runs);
    plot.on("plotly_click", ({ points: [{ customdata }] }) =>
      runs.commits[customdata] && open(runs.commits[customdata], "_blank", "noreferrer"));
  }

  function reveal(page, pageTitle) {
    document.title = pageTitle;
    for (const main of document.querySelectorAll("main")) main.hidden = main !== page;
    page.querySelector("h1").focus();
  }

  async function route() {
    const asked = new URLSearchParams(location.hash.slice(1));
    const item = cases.find(({ name }) => name === asked.get("case"));
    let problem = asked.has("case") && !item ? `This history has no case named ${asked.get("case")}.` : "";
    if (item) await showCase(item, asked.get("quantity")).catch((error) => (problem = error.message));
    if (item && !problem) return;
    Object.assign(find("#unknown"), { hidden: !problem, textContent: problem });
    showFront(asked.get("search") ?? "");
    reveal(find("#front"), title);
  }

  find("#search").addEventListener("input", ({ target: { value } }) => {
    history.replaceState(null, "", `#${value ? new URLSearchParams({ search: value }) : ""}`);
    showFront(value);
  });
  addEventListener("hashchange", route);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", route);
  addEventListener("DOMContentLoaded", () => route().then(() => (document.body.dataset.ready = "")));

  return { receive: (data) => received.set(data.id, data) };
})();
