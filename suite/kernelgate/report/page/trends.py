"""Each case's history, in the shape that the page plots."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernelgate.history.series import Change, History
from kernelgate.report.units import format_date, format_ratio


@dataclass(frozen=True, slots=True)
class Trend:
    runs: Sequence[int]
    values: Sequence[float]
    unit: str
    ratios: Sequence[float | None]  # paired, where the run had one
    steps: Sequence[tuple[int, str]]  # the run, and a caption


@dataclass(frozen=True)
class Trends:
    runs: Sequence[str]  # a caption for each
    by_case: Mapping[str, Trend]
    notes: Sequence[str]


def trends_of(history: History, changes: Mapping[str, Iterable[Change]]) -> Trends:
    """Return the trend of each case that `changes` names."""
    by_case = {}
    for name, found in changes.items():
        series = history.series[name]
        points = [point for point in series if point.unit == series[-1].unit]
        by_case[name] = Trend(
            runs=[point.index for point in points],
            values=[float(f"{point.value:.4g}") for point in points],
            unit=points[-1].unit,
            ratios=[round(point.paired.ratio, 4) if point.paired else None for point in points],
            steps=[(change.index, _caption(change)) for change in found],
        )
    runs = [
        f"{format_date(entry.start_time)} {entry.commit[:12]}".strip() or entry.file
        for entry in history.entries
    ]
    return Trends(runs, by_case, history.notes)


def _caption(change: Change) -> str:
    return f"×{format_ratio(change.ratio)}" + ("" if change.confirmed else " unconfirmed")
