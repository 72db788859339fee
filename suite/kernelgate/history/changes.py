"""Finds the steps of one case, in its paired ratios where it has them and else in its values."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from kernelgate.history.chains import linked_steps
from kernelgate.history.conditions import machine_periods, with_comparable_values
from kernelgate.history.series import RUNS_TO_CONFIRM, Change, History, Point
from kernelgate.history.steps import Step, find_steps, level_shift
from kernelgate.judge.pairs import SLACK
from kernelgate.judge.policy import Policy
from kernelgate.results.model import Interval

# History is there to catch what slips under the gate, so it looks at half the threshold.
_SHARE_OF_THRESHOLD = 0.5
_CORROBORATING_RUNS = 5  # of stored values, on each side of a step that the ratios cannot confirm


def find_changes(history: History, name: str, policy: Policy) -> list[Change]:
    """Return the steps of one case, each once, oldest first."""
    points, threshold = history.series[name], policy.threshold_for(name)
    least_change = threshold * _SHARE_OF_THRESHOLD
    if history.quantity in SLACK and (largest := max(point.value for point in points)):
        least_change = max(least_change, SLACK[history.quantity] / largest)
    found: list[Change] = []
    for _, group in itertools.groupby(points, lambda point: (point.version, point.unit)):
        defined_alike = list(group)
        found += _in_ratios(history, name, defined_alike, least_change)
        found += _in_values(name, defined_alike, least_change)
    # One version of a benchmark runs on both sides, so a ratio also spans a new version.
    found += [
        Change(name, at.index, before.index, ratio, True, True, _is_worse(at, ratio))
        for before, at, ratio in linked_steps(history, points, threshold, least_change)
    ]
    changes: list[Change] = []
    for change in sorted(found, key=lambda change: not change.confirmed):
        # Only the newest runs can be unconfirmed; later runs settle an older jump.
        is_recent = len(points) < RUNS_TO_CONFIRM or points[-RUNS_TO_CONFIRM].index < change.index
        is_known = any(_are_one_step(change, other) for other in changes)
        if (change.confirmed or is_recent) and not is_known:
            changes.append(change)
    return sorted(changes, key=lambda change: change.index)


def _is_worse(point: Point, ratio: float) -> bool | None:
    return None if point.better is None else (ratio > 1) == (point.better == "lower")


def _are_one_step(one: Change, other: Change) -> bool:
    overlap = max(one.previous_index, other.previous_index) < min(one.index, other.index)
    return overlap and (one.ratio > 1) == (other.ratio > 1)


def _change(name: str, points: Sequence[Point], step: Step, paired: bool) -> Change:
    before, at = points[step.index - 1], points[step.index]
    ratio = math.inf if not before.value and step.ratio > 1 else step.ratio
    ratio = 0.0 if not at.value and ratio < 1 else ratio
    return Change(name, at.index, before.index, ratio, step.confirmed, paired, _is_worse(at, ratio))


def _positive_values(points: Sequence[Point]) -> list[float]:
    """Steps are found in logarithms, so a zero counts as half of the least other value."""
    floor = min((point.value for point in points if point.value), default=1.0) / 2
    return [point.value or floor for point in points]


def _in_values(name: str, points: Sequence[Point], least_change: float) -> list[Change]:
    """Find steps in stored values, among those that can be compared."""
    changes = [
        _change(name, own, step, paired=False)
        for own in with_comparable_values(points)
        if not all(point.paired for point in own)
        for step in find_steps(_positive_values(own), least_change)
        # Between two paired runs, the ratios know better.
        if not (own[step.index - 1].paired and own[step.index].paired)
    ]
    return sorted(changes, key=lambda change: (not change.confirmed, change.index))


def _in_ratios(
    history: History, name: str, points: Sequence[Point], least_change: float
) -> Iterator[Change]:
    for period in machine_periods([point for point in points if point.paired]):
        start = 0
        for _, against_one_baseline in itertools.groupby(period, lambda point: point.paired_with):
            end = start + len(list(against_one_baseline))
            # A few runs against a recorded version show no more than their own intervals do.
            is_linked = history.links[period[start].index].is_recorded
            if end - start >= 2 * RUNS_TO_CONFIRM or not is_linked:
                for step in _against_one_baseline(period, start, end, least_change):
                    yield _change(name, period, step, paired=True)
            start = end


def _against_one_baseline(
    period: Sequence[Point], start: int, end: int, least_change: float
) -> Iterator[Step]:
    """Yield the steps in `period[start:end]`, with indices into `period`.

    A baseline is often refreshed right after a step, which leaves too few ratios on one side to
    confirm it. There, and only there, the stored values must corroborate it.
    """
    intervals = [point.paired for point in period[start:end] if point.paired]
    # A new baseline is presumably the code of the runs before it, whose ratio would be 1.
    lead_in = RUNS_TO_CONFIRM if start or _soon_leaves_baseline(intervals) else 0
    ratios = [1.0] * lead_in + [interval.ratio for interval in intervals]
    for step in find_steps(ratios, least_change):
        if (index := start + step.index - lead_in) < max(start, 1):
            continue
        is_early = bool(start) and index < start + RUNS_TO_CONFIRM
        is_late = not step.confirmed and end < len(period)
        if not (is_early or is_late):
            yield dataclasses.replace(step, index=index)
        elif _is_corroborated(period, index, step.ratio):
            yield Step(index, step.ratio, confirmed=len(period) - index >= RUNS_TO_CONFIRM)


def _soon_leaves_baseline(intervals: Sequence[Interval]) -> bool:
    """Return whether a series starts level with its baseline, and leaves it within a few runs."""
    first, *others = intervals[:RUNS_TO_CONFIRM]
    return first.low <= 1 <= first.high and any(
        other.low > first.high or other.high < first.low for other in others
    )


def _is_corroborated(period: Sequence[Point], index: int, ratio: float) -> bool:
    """Return whether the run's interval shows the step, and stored values at least half of it."""
    interval = period[index].paired
    if interval is None or interval.low <= interval.ratio / ratio <= interval.high:
        return False
    before, after = (
        np.log(
            _positive_values([point for point in side if point.machine == period[index].machine])
        )
        for side in (period[:index], period[index:])
    )
    if not len(before):
        return False
    return (
        level_shift(before[-_CORROBORATING_RUNS:], after[:_CORROBORATING_RUNS]) / math.log(ratio)
        > 0.5
    )
