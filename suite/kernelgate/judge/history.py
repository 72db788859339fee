"""Turns a sequence of runs into one series a case, and finds the steps in each."""

import bisect
import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernelgate.judge.policy import Policy
from kernelgate.judge.steps import RUNS_TO_CONFIRM, Step, find_steps, level_shift
from kernelgate.results.model import CaseResult, Interval, Run, Status

# History is there to catch what slips under the gate, so it looks at half the threshold.
_SHARE_OF_THRESHOLD = 0.5
_WITNESS_RUNS = 5  # of stored times, on each side of a step that the ratios cannot confirm
_CLOCK_SPEED_GAP = 1.05
_RUNS_PER_SWITCH_OF_MACHINE = 8  # a clock speed that changes more often is no new machine


@dataclass(frozen=True, slots=True)
class Entry:
    """One run of the history."""

    file: str
    start_time: float | None
    commit: str


@dataclass(frozen=True, slots=True)
class Point:
    """One case in one run."""

    index: int  # of the run, from 0
    value: float
    unit: str  # empty for seconds
    version: str
    machine: str
    paired: Interval | None
    paired_with: str
    mhz: float  # 0 where the processor has a name


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    index: int  # the first run at the new level
    previous_index: int  # the last run known to be at the old level
    ratio: float
    confirmed: bool
    paired: bool  # found in paired ratios, and not in stored times


@dataclass(frozen=True)
class History:
    entries: tuple[Entry, ...]  # oldest first
    series: Mapping[str, Sequence[Point]]  # by today's name
    notes: tuple[str, ...] = ()


def points_of(run: Run) -> dict[str, Point]:
    """What history needs of a run, at index 0. Failed and skipped cases leave a gap."""
    machine, mhz = _machine_of(run), 0.0 if run.machine.cpu else run.machine.mhz
    points = {}
    for name, case in run.cases.items():
        value, unit = _measurement(case)
        if 0 < value < math.inf:
            usable = case.paired is not None and 0 < case.paired.ratio < math.inf
            paired = case.paired if usable else None
            points[name] = Point(
                0, value, unit, case.version, machine, paired, run.paired_with, mhz
            )
    return points


def assemble(runs: Sequence[tuple[Entry, Mapping[str, Point]]], policy: Policy) -> History:
    """Order the runs by their recorded time. One without a time keeps its place."""
    dated = [run for run in runs if run[0].start_time is not None]
    in_order = iter(sorted(dated, key=lambda run: run[0].start_time or 0.0))
    runs = [run if run[0].start_time is None else next(in_order) for run in runs]
    names = {name for _, points in runs for name in points}
    current_names = {name: policy.current_name(name) for name in names}
    series = defaultdict(list)
    for index, (_, points) in enumerate(runs):
        for name, point in points.items():
            # Where a run has both names, the one in use today wins.
            if (current := current_names[name]) == name or current not in points:
                series[current].append(dataclasses.replace(point, index=index))
    undated = len(runs) - len(dated)
    note = f"{undated} of {len(runs)} runs record no time, and stay in the order given."
    return History(tuple(entry for entry, _ in runs), dict(series), (note,) if undated else ())


def find_changes(name: str, points: Sequence[Point], policy: Policy) -> list[Change]:
    """The steps of one case, each once, oldest first."""
    least = policy.threshold_for(name) * _SHARE_OF_THRESHOLD
    changes: list[Change] = []
    for _, group in itertools.groupby(points, lambda point: (point.version, point.unit)):
        defined_alike = list(group)
        found = [*_in_ratios(name, defined_alike, least), *_in_times(name, defined_alike, least)]
        for change in found:
            # Only the newest runs can be unconfirmed; later runs settle an older jump.
            is_recent = sum(point.index >= change.index for point in points) < RUNS_TO_CONFIRM
            is_known = any(_are_one_step(change, other) for other in changes)
            if (change.confirmed or is_recent) and not is_known:
                changes.append(change)
    return sorted(changes, key=lambda change: change.index)


def _machine_of(run: Run) -> str:
    """Google Benchmark does not name the processor, so there its caches stand for it."""
    facts = run.machine
    processor = facts.cpu or sorted(facts.cache_bytes.items())
    python = re.sub(r"(?<=[0-9])(\.[0-9]+)\..*", r"\1", run.python)  # less the patch level
    cores = facts.cores_allowed or facts.cores
    return f"{processor}|{cores}|{facts.system}|{facts.architecture}|{python}"


def _by_clock_speed(points: list[Point]) -> list[list[Point]]:
    """A steady speed tells machines apart. One that wobbles is frequency scaling."""
    speeds = sorted({point.mhz for point in points if point.mhz})
    bounds = [high for low, high in itertools.pairwise(speeds) if high > low * _CLOCK_SPEED_GAP]
    groups = [bisect.bisect(bounds, point.mhz) for point in points]
    switches = sum(one != other for one, other in itertools.pairwise(groups))
    if switches > max(1, len(points) / _RUNS_PER_SWITCH_OF_MACHINE):
        return [points]
    return [
        [point for point, own in zip(points, groups, strict=True) if own == group]
        for group in range(len(bounds) + 1)
    ]


def _measurement(case: CaseResult) -> tuple[float, str]:
    if case.status is Status.TIMED:
        return case.wall_seconds or 0.0, ""
    if case.status is Status.NOT_TIME and case.metrics:
        name, metric = next(iter(case.metrics.items()))
        return metric.value, metric.unit or name
    return 0.0, ""


def _are_one_step(one: Change, other: Change) -> bool:
    overlap = max(one.previous_index, other.previous_index) < min(one.index, other.index)
    return overlap and (one.ratio > 1) == (other.ratio > 1)


def _change(name: str, points: Sequence[Point], step: Step, paired: bool) -> Change:
    before, at = points[step.index - 1], points[step.index]
    return Change(name, at.index, before.index, step.ratio, step.confirmed, paired)


def _in_times(name: str, points: Sequence[Point], least: float) -> list[Change]:
    """Each machine has a series of its own, even if the runs alternate between machines.

    So do times taken in pairs, which are longer than those taken alone.
    """
    if all(point.paired for point in points):
        return []
    by_machine = defaultdict(list)
    for point in points:
        by_machine[point.machine, bool(point.paired_with)].append(point)
    changes = [
        _change(name, own, step, paired=False)
        for alike in by_machine.values()
        for own in _by_clock_speed(alike)
        for step in find_steps([point.value for point in own], least)
        # Between two paired runs, the ratios know better.
        if not (own[step.index - 1].paired and own[step.index].paired)
    ]
    return sorted(changes, key=lambda change: (not change.confirmed, change.index))


def _in_ratios(name: str, points: Sequence[Point], least: float) -> Iterator[Change]:
    for era in _machine_eras([point for point in points if point.paired]):
        start = 0
        for _, against_one_baseline in itertools.groupby(era, lambda point: point.paired_with):
            end = start + len(list(against_one_baseline))
            for step in _against_one_baseline(era, start, end, least):
                yield _change(name, era, step, paired=True)
            start = end


def _machine_eras(points: Sequence[Point]) -> Iterator[Sequence[Point]]:
    """Cut where the machines change for good. A pool that takes turns shares one series."""
    machines = [point.machine for point in points]
    last_seen = {machine: place for place, machine in enumerate(machines, start=1)}
    start = in_use_until = 0
    for end, machine in enumerate(machines, start=1):
        in_use_until = max(in_use_until, last_seen[machine])
        if end == in_use_until and not _are_one_pool(machines[start:end], machines[end:]):
            yield points[start:end]
            start = end


def _are_one_pool(before: Sequence[str], after: Sequence[str]) -> bool:
    """Shards drawn from a pool seldom repeat an arrangement, but they do repeat its members."""
    if any(len(side) >= RUNS_TO_CONFIRM and len(set(side)) == 1 for side in (before, after)):
        return False  # each shard has a machine of its own
    return not _members(before).isdisjoint(_members(after))


def _members(machines: Sequence[str]) -> set[tuple[str, str]]:
    """A merged run names the processor of each shard, as in `Xeon + EPYC`."""
    parts = (machine.partition("|") for machine in set(machines))
    return {(one, rest) for processors, _, rest in parts for one in processors.split(" + ")}


def _against_one_baseline(
    era: Sequence[Point], start: int, end: int, least: float
) -> Iterator[Step]:
    """Steps in `era[start:end]`, with indices into `era`.

    A baseline is often refreshed right after a step, which leaves too few ratios on one side to
    confirm it. There, and only there, the stored times are asked to bear it out.
    """
    intervals = [point.paired for point in era[start:end] if point.paired]
    # A new baseline is presumably the code of the runs before it, whose ratio would be 1.
    lead_in = RUNS_TO_CONFIRM if start or _soon_leaves_baseline(intervals) else 0
    ratios = [1.0] * lead_in + [interval.ratio for interval in intervals]
    for step in find_steps(ratios, least):
        if (index := start + step.index - lead_in) < max(start, 1):
            continue
        is_early = bool(start) and index < start + RUNS_TO_CONFIRM
        is_late = not step.confirmed and end < len(era)
        if not (is_early or is_late):
            yield dataclasses.replace(step, index=index)
        elif _is_borne_out(era, index, step.ratio):
            yield Step(index, step.ratio, confirmed=len(era) - index >= RUNS_TO_CONFIRM)


def _soon_leaves_baseline(intervals: Sequence[Interval]) -> bool:
    """Whether a series starts level with its baseline, which then vouches for those few runs."""
    first, *others = intervals[:RUNS_TO_CONFIRM]
    return first.low <= 1 <= first.high and any(
        other.low > first.high or other.high < first.low for other in others
    )


def _is_borne_out(era: Sequence[Point], index: int, ratio: float) -> bool:
    """Whether the run's own interval shows the step, and the stored times half of it or more."""
    interval = era[index].paired
    if interval is None or interval.low <= interval.ratio / ratio <= interval.high:
        return False
    before, after = (
        np.log([point.value for point in side if point.machine == era[index].machine])
        for side in (era[:index], era[index:])
    )
    if not len(before):
        return False
    return level_shift(before[-_WITNESS_RUNS:], after[:_WITNESS_RUNS]) / math.log(ratio) > 0.5
