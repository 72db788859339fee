// The plots. Colours come from the style sheet, so that they follow light and dark.
"use strict";

const Plots = (() => {
  const MOST_LARGE_MARKERS = 400;
  const MOST_MARKERS = 1000;
  const LARGEST_RATIO = 1000;
  const RUN_LABEL_PIXELS = 95;
  const TIME_UNITS = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
  const RATIO_TICKS = [
    0.001, 0.01, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 0.9, 0.95,
    1, 1.05, 1.1, 1.25, 1.5, 2, 3, 5, 10, 100, 1000,
  ];

  const colour = (name) =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const toneOf = (verdict) => verdict.replaceAll(" ", "-");
  // Plotly reads its labels as a dialect of HTML.
  const plain = (text) => text.replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const timeUnit = (seconds) => TIME_UNITS.find(([size]) => seconds >= size) ?? TIME_UNITS.at(-1);

  function draw(element, traces, { xaxis, yaxis, ...rest }) {
    // A drag zooms, but under a finger it has to scroll the page.
    const fixedrange = matchMedia("(any-pointer: coarse), (max-width: 760px)").matches;
    const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange };
    const layout = {
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { color: colour("muted"), family: getComputedStyle(element).fontFamily, size: 12 },
      margin: { l: 8, r: 8, t: 8, b: 8 },
      showlegend: false,
      hovermode: "closest",
      dragmode: fixedrange ? false : "zoom",
      xaxis: { ...axis, showgrid: false, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...rest,
    };
    return Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
  }

  // The logarithm of the widest ratio worth showing. An unbounded interval runs off the edge.
  function reachOf(item) {
    const [ratio, low, high] = item.interval.map((value) => Math.abs(Math.log(value)));
    const reach = Math.min(Math.max(low, high), ratio + Math.LN2);
    return Math.min(Math.max(reach, 2 * Math.log1p(item.threshold)), Math.log(LARGEST_RATIO));
  }

  function ratioAxis(cases) {
    let [bottom, top] = [0, 0];
    for (const item of cases) {
      const [reach, band] = [reachOf(item), 2 * Math.log1p(item.threshold)];
      bottom = Math.min(bottom, -band, Math.max(Math.log(item.interval[1]), -reach));
      top = Math.max(top, band, Math.min(Math.log(item.interval[2]), reach));
    }
    const room = (top - bottom) / 14;
    const tickvals = [1];
    for (const tick of RATIO_TICKS.toSorted((a, b) => Math.abs(Math.log(a)) - Math.abs(Math.log(b)))) {
      if (tickvals.every((kept) => Math.abs(Math.log(tick / kept)) > room)) tickvals.push(tick);
    }
    const range = [(bottom - room) / Math.LN10, (top + room) / Math.LN10];
    return { type: "log", range, tickvals, ticktext: tickvals.map((tick) => `×${tick} `) };
  }

  // A tick for each family wide enough to carry its name.
  function familyAxis(cases, widthPixels) {
    const axis = { range: [-1, cases.length], tickvals: [], ticktext: [], tickangle: 0 };
    const pixels = widthPixels / cases.length;
    let [start, usedPixels] = [0, 0];
    cases.forEach((item, end) => {
      if (cases[end + 1]?.family === item.family) return;
      const [middle, half] = [(start + end) / 2, item.family.length * 3.6 + 8];
      const [left, right] = [(middle + 0.5) * pixels - half, (middle + 0.5) * pixels + half];
      if (left >= usedPixels && right <= widthPixels && (end - start + 1) * pixels > half / 2) {
        axis.tickvals.push(middle);
        axis.ticktext.push(plain(item.family));
        usedPixels = right;
      }
      start = end + 1;
    });
    return { ...axis, ticks: "outside", tickcolor: colour("line") };
  }

  const onScale = (ratio) => Math.min(Math.max(ratio, 1 / LARGEST_RATIO), LARGEST_RATIO);
  const symbolOf = ({ item: { interval: [ratio] } }) =>
    ratio === onScale(ratio) ? "circle" : ratio > 1 ? "triangle-up" : "triangle-down";

  // Each case's ratio: a point, or a dash of some width. Dashes share one element, so they draw fast.
  function centres(places, dashWidth = 0) {
    const each = (value) => places.flatMap((place) => dashWidth
      ? [value(place, -dashWidth / 2), value(place, dashWidth / 2), null]
      : [value(place, 0)]);
    return {
      x: each(({ x }, offset) => x + offset),
      y: each(({ item }) => onScale(item.interval[0])),
      customdata: each(({ item }) => item.rank),
      hovertext: each(({ item: { name, verdict, subject, text } }) =>
        `${plain(name)}<br>${verdict}: ${subject && `${plain(subject)} `}${text.ratio}  ${text.interval}`),
      hoverinfo: "text",
    };
  }

  function overview(element, cases) {
    const edge = (bound) => ({
      x: cases.flatMap((_, x) => [x - 0.5, x + 0.5]),
      y: cases.flatMap((item) => [bound(item), bound(item)]),
      mode: "lines", line: { width: 0 }, hoverinfo: "skip",
    });
    const traces = [
      edge((item) => 1 / (1 + item.threshold)),
      { ...edge((item) => 1 + item.threshold), fill: "tonexty", fillcolor: colour("band") },
    ];
    const few = cases.length <= MOST_LARGE_MARKERS;
    const places = cases.map((item, x) => ({ item, x }));
    const verdicts = new Set(cases.toSorted((a, b) => b.rank - a.rank).map((item) => item.verdict));
    for (const verdict of verdicts) {
      const own = places.filter(({ item }) => item.verdict === verdict);
      const color = colour(toneOf(verdict)) || colour("accent");
      const size = (few ? 5 : 3) + (["unchanged", "looks fine"].includes(verdict) ? 0 : 2);
      traces.push(
        // One broken line, where error bars would be an element for each case.
        {
          x: own.flatMap(({ x }) => [x, x, null]),
          y: own.flatMap(({ item: { interval } }) =>
            [Math.max(interval[1], 1e-6), Math.min(interval[2], 1e6), null]),
          mode: "lines", line: { color, width: few ? 1.5 : 0.5 }, opacity: 0.7, hoverinfo: "skip",
        },
        own.length <= MOST_MARKERS
          ? { ...centres(own), mode: "markers", marker: { color, size, symbol: own.map(symbolOf) } }
          : { ...centres(own, cases.length / 1000), mode: "lines", line: { color, width: 2 } },
      );
    }
    const xaxis = familyAxis(cases, element.clientWidth - 60);
    return draw(element, traces, { xaxis, yaxis: ratioAxis(cases) });
  }

  function samples(element, item) {
    const [size, unit] = timeUnit(item.new ?? item.old);
    const sides = [["baseline", "unchanged", -0.17], ["current", "accent", 0.17]];
    const traces = sides.map(([name, tone, offset], side) => ({
      name,
      x: item.samples[side].flatMap((group, process) =>
        group.map((_, n) => process + 1 + offset + 0.24 * ((n + 0.5) / group.length - 0.5))),
      y: item.samples[side].flat().map((seconds) => seconds / size),
      mode: "markers", marker: { color: colour(tone), size: 5, opacity: 0.75 }, hoverinfo: "y+name",
    }));
    const processes = Math.max(...item.samples.map((side) => side.length));
    return draw(element, traces, {
      xaxis: { range: [0.4, processes + 0.6], tick0: 1, dtick: Math.ceil(processes / 10) },
      yaxis: { ticksuffix: ` ${unit} ` },
      showlegend: true,
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    });
  }

  // Runs are evenly spaced, and as many as fit are named, counting back from the latest.
  function runAxis(runs, labels, widthPixels) {
    const gap = (runs.at(-1) - runs[0]) / Math.max(1, Math.floor(widthPixels / RUN_LABEL_PIXELS) - 1);
    const tickvals = [];
    for (const run of runs.toReversed()) {
      if (!tickvals.length || tickvals[0] - run >= gap) tickvals.unshift(run);
    }
    const ticktext = tickvals.map((run) => labels[run].map(plain).join("<br>"));
    return { tickvals, ticktext, tickangle: 0, ticks: "outside", tickcolor: colour("line") };
  }

  function trend(element, { runs, values, breaks }, steps, ticks, report) {
    // A null between two points keeps the line from joining them.
    const starts = new Set(breaks.map(([run]) => run));
    const broken = (items) => items.flatMap((item, place) => starts.has(runs[place]) ? [null, item] : [item]);
    const traces = [{
      x: broken(runs), y: broken(values), hovertext: broken(runs.map((run) => plain(report.runs[run]))),
      hoverinfo: "y+text", mode: "lines+markers", line: { color: colour("accent"), width: 1 }, marker: { size: 4 },
    }];
    const own = runs.indexOf(report.judged);
    if (own >= 0) {
      traces.push({
        name: "this run", x: [runs[own]], y: [values[own]], mode: "markers", hoverinfo: "skip", cliponaxis: false,
        marker: { symbol: "circle-open", size: 11, color: colour("text"), line: { width: 1.5 } },
      });
    }
    const marks = [
      ...steps.filter(([run]) => runs[0] < run && run <= runs.at(-1))
        .map(([run, text]) => ({ run, text, dash: "dot", y: 1, yanchor: "bottom", xanchor: "right" })),
      ...breaks.filter(([, text]) => text)
        .map(([run, text]) => ({ run, text, dash: "solid", y: 0.5, textangle: -90, bgcolor: colour("inset") })),
    ];
    return draw(element, traces, {
      xaxis: runAxis(runs, report.ticks, element.clientWidth - 60),
      yaxis: ticks,
      margin: { l: 8, r: 8, t: 24, b: 8 },
      shapes: marks.map(({ run, dash }) => ({
        type: "line", x0: run - 0.5, x1: run - 0.5, yref: "paper", y0: 0, y1: 1,
        line: { color: colour("muted"), width: 1, dash },
      })),
      annotations: marks.map(({ run, dash, ...label }) => ({ x: run - 0.5, yref: "paper", showarrow: false, ...label })),
    });
  }

  function history(element, { trend: { values: line, unit, steps } }, report) {
    const [size, suffix] = unit ? [1, plain(unit)] : timeUnit(line.values.at(-1));
    const scaled = { ...line, values: line.values.map((value) => value / size) };
    return trend(element, scaled, steps, { ticksuffix: ` ${suffix} ` }, report);
  }

  const pairedHistory = (element, { trend: { ratios, steps } }, report) =>
    trend(element, ratios, steps, { tickprefix: "×", ticksuffix: " " }, report);

  return { colour, plain, timeUnit, draw, toneOf, reachOf, overview, samples, history, pairedHistory };
})();
