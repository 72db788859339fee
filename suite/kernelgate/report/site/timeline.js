// One quantity of a case by date, beside the same quantity of its other parameters.
"use strict";

const Timeline = (() => {
  const { colour, plain, timeUnit, draw } = Plots;
  // Okabe and Ito's colours, which stay apart for the colour-blind, on light and on dark.
  const PALETTE = ["#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999", "#b8a900"];
  const BYTE_UNITS = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];
  const LABEL_PIXELS = 60;
  const MOST_LABELLED_BREAKS = 4;
  const WIDEST_LINEAR_RANGE = 20;

  function unitOf({ unit, values }) {
    const last = values.at(-1);
    if (unit === "B") return BYTE_UNITS.find(([size]) => last >= size) ?? BYTE_UNITS.at(-1);
    return unit ? [1, plain(unit)] : timeUnit(last);
  }

  // Each stretch between two breaks, as places in the line.
  function stretches({ runs, breaks }) {
    const [starts, found] = [new Set(breaks.map(([run]) => run)), [[]]];
    runs.forEach((run, place) => (starts.has(run) && place ? found.push([place]) : found.at(-1).push(place)));
    return found;
  }

  // Those of `marks` whose labels fit, in the order given.
  function spaced(marks, gap) {
    const kept = [];
    for (const mark of marks) if (kept.every(({ at }) => Math.abs(at - mark.at) >= gap)) kept.push(mark);
    return kept;
  }

  function plot(element, own, others, runs) {
    const [size, suffix] = unitOf(own.line);
    const at = (run) => (runs.times ? runs.times[run] * 1000 : run);
    const joined = (line, value) => stretches(line).flatMap((places) => [...places.map(value), null]);
    const trace = ({ name, line, color }, width) => ({
      x: joined(line, (place) => at(line.runs[place])),
      y: joined(line, (place) => line.values[place] / size),
      customdata: joined(line, (place) => line.runs[place]),
      hovertext: joined(line, (place) => `${plain(name)}<br>${plain(runs.captions[line.runs[place]])}`),
      hoverinfo: "y+text", mode: "lines+markers", line: { color, width },
      marker: { size: line.runs.length > 200 ? 2.5 : 3 + 2 * width },
    });
    const { line } = own;
    const edge = (place, sign) => (line.values[place] / size) * Math.exp(sign * line.errors[place]);
    const outline = (value) => stretches(line).flatMap((places) =>
      [...places.map((place) => value(place, 1)), ...places.toReversed().map((place) => value(place, -1)), null]);
    const band = line.errors ? [{
      x: outline((place) => at(line.runs[place])), y: outline(edge), mode: "lines", line: { width: 0 },
      fill: "toself", fillcolor: colour("accent"), opacity: 0.18, hoverinfo: "skip",
    }] : [];
    const traces = [...band, ...others.map((other) => trace(other, 1)), trace({ ...own, color: colour("accent") }, 2)];

    const gap = ((at(line.runs.at(-1)) - at(line.runs[0])) * LABEL_PIXELS) / element.clientWidth;
    const tone = ({ worse }) => colour(worse ? "regressed" : worse === false ? "improved" : "muted");
    const steps = line.steps.map((step) => ({ at: at(step.run), text: step.change, color: tone(step), dash: "dot" }));
    const tags = spaced(runs.times ? runs.tags.toReversed().map(([time, name]) =>
      ({ at: time * 1000, text: plain(name), color: colour("line"), dash: "solid" })) : [], gap / 3);
    const breaks = line.breaks.length > MOST_LABELLED_BREAKS ? [] :
      line.breaks.map(([run, text]) => ({ at: at(run), text, color: colour("muted"), dash: "dash" }));
    const label = (style) => ({ at, text, color }) =>
      ({ x: at, text, yref: "paper", showarrow: false, font: { color }, ...style });
    const upright = { textangle: -90, xanchor: "right", font: { color: colour("muted") } };
    const values = [own, ...others].flatMap((each) => each.line.values);
    const [least, most] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    const isWide = least > 0 && most > WIDEST_LINEAR_RANGE * least;
    return draw(element, traces, {
      xaxis: runs.times ? { type: "date", ticks: "outside", tickcolor: colour("line") } : { title: { text: "run" } },
      yaxis: { ticksuffix: ` ${suffix} `, ...(isWide ? { type: "log", dtick: "D2", minorloglabels: "complete" } : { rangemode: "tozero" }) },
      margin: { l: 8, r: 20, t: 24, b: 8 },
      shapes: [...tags, ...breaks, ...steps].map(({ at, color, dash }) =>
        ({ type: "line", layer: "below", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { color, dash, width: 1 } })),
      annotations: [
        ...spaced(steps, gap).map(label({ y: 1, yanchor: "bottom" })),
        ...tags.map(label({ ...upright, y: 0, yanchor: "bottom" })),
        ...breaks.map(label({ ...upright, y: 0.5 })),
      ],
    });
  }

  return { PALETTE, plot };
})();
