"""Each case's history, in the shape that the page plots and writes out."""

import itertools
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from kernelgate.history.chains import levels_of
from kernelgate.history.conditions import machine_periods, with_comparable_values
from kernelgate.history.series import History, Point, machine_differences
from kernelgate.report.text import printable
from kernelgate.report.trends import Trends, describe_change, name_run
from kernelgate.report.units import format_change, format_date

# More breaks than this mean machines that take turns, and their labels would hide the plot.
_MOST_LABELLED_BREAKS = 4

_Break = tuple[int, str, str]  # the run after it, a label for the plot, and a sentence


class Line(NamedTuple):
    points: Sequence[Point]
    values: Sequence[float]  # chained where the points are paired, and else as stored
    errors: Sequence[float]
    breaks: list[_Break]


def line_of(history: History, name: str) -> Line:
    series = history.series[name]
    points = [point for point in series if point.unit == series[-1].unit]
    levels = levels_of(history, points)
    pairs = zip(points[1:], itertools.pairwise(levels), strict=True)
    chained = {point.index for point, (before, own) in pairs if before.chain == own.chain}
    # A run that is known only by its shards' comparisons does not say how it was measured.
    is_vague = history.judged is not None and history.entries[history.judged].start_time is None
    breaks = _breaks_in_values(points, chained, history.judged if is_vague else None)
    return Line(
        points, [level.value for level in levels], [level.error for level in levels], breaks
    )


def run_captions(trends: Trends) -> list[str]:
    return [
        printable(f"{format_date(entry.start_time)} {entry.commit[:12]}".strip() or entry.file)
        for entry in trends.history.entries
    ]


def run_ticks(trends: Trends) -> list[list[str]]:
    """Return the lines that name each run on an axis: its day and commit, or else its file."""
    ticks = []
    for index, entry in enumerate(trends.history.entries):
        lines = [format_date(entry.start_time).partition(" ")[0], entry.commit[:7]]
        name = "this run" if index == trends.history.judged else PurePath(entry.file).name
        ticks.append([printable(line) for line in lines if line] or [printable(name)])
    return ticks


def timeline_of(trends: Trends, name: str) -> dict[str, Any] | None:
    if name not in trends.changes:
        return None
    history, changes = trends.history, trends.changes[name]
    points, values, _, in_values = line_of(history, name)
    paired = [point for point in points if point.paired]
    in_ratios = _breaks_in_ratios(paired)
    events = [(change.index, describe_change(history, change)) for change in changes]
    notes = []
    if len(in_values) > _MOST_LABELLED_BREAKS:
        notes = [f"The line breaks {len(in_values)} times, as the machine or the case changes."]
    else:
        events += [(index, text) for index, _, text in in_values]
    return {
        "unit": printable(points[-1].unit),
        "values": _line(points, [float(f"{value:.4g}") for value in values], in_values),
        "ratios": _line(
            paired,
            [round(interval.paired.ratio, 4) for interval in paired if interval.paired],
            in_ratios,
        ),
        "steps": [
            (change.index, format_change(change.ratio) + ("" if change.confirmed else "?"))
            for change in changes
        ],
        "events": [printable(f"{name_run(history, run)}: {text}") for run, text in sorted(events)]
        + notes,
    }


def _line(points: Sequence[Point], values: list[float], breaks: list[_Break]) -> dict[str, Any]:
    is_labelled = len(breaks) <= _MOST_LABELLED_BREAKS
    return {
        "runs": [point.index for point in points],
        "values": values,
        "breaks": [(index, label * is_labelled) for index, label, _ in breaks],
    }


def _breaks_in_values(
    points: Sequence[Point], chained: set[int], vague: int | None
) -> list[_Break]:
    """Break the line wherever the search for steps does not compare one run with the next."""
    groups = enumerate(with_comparable_values(points))
    group_of = {point.index: number for number, group in groups for point in group}
    breaks = []
    for before, after in itertools.pairwise(points):
        is_alike = group_of[before.index] == group_of[after.index]
        if before.version == after.version and (is_alike or after.index in chained):
            continue
        facts = [f"{fact} {old} → {new}" for fact, old, new in machine_differences(before, after)]
        if before.version != after.version:
            label, what = "new version", "the case has a new version"
        elif facts:
            label, what = "new machine", f"the machine changed ({'; '.join(facts)})"
        elif before.mhz != after.mhz:
            label = "new machine"
            what = f"the machine changed ({before.mhz:.0f} → {after.mhz:.0f} MHz)"
        elif after.index == vague:
            continue
        elif bool(before.paired_with) != bool(after.paired_with):
            label = "timed in pairs" if after.paired_with else "timed alone"
            what = f"from here it was {label}"
        else:
            label, what = "unknown machine", "the runs do not record the same facts of the machine"
        breaks.append((after.index, label, f"{what}, so earlier values are not comparable"))
    return breaks


def _breaks_in_ratios(points: Sequence[Point]) -> list[_Break]:
    starts = {period[0].index for period in machine_periods(points)}
    breaks = []
    for before, after in itertools.pairwise(points):
        if before.paired_with != after.paired_with != "":
            breaks.append((after.index, "new baseline", ""))
        elif after.index in starts and machine_differences(before, after):
            breaks.append((after.index, "new machine", ""))
    return breaks
