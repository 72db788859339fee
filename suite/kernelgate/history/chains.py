"""Joins paired ratios into one series, where a run's old side is an earlier run's new side.

Each ratio was measured on one machine at one moment, so their product holds no machine's drift.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelgate.history.series import History, Link, Pairing, Point, RunInfo
from kernelgate.judge.stored import fingerprint, pairing_key
from kernelgate.results.model import Interval, Run

_NO_CHANGE = Interval(1, 1, 1)
_WIDEST_ERROR = 1.0  # in logarithms; an interval may have no end
# A run within this share of a step from one of its ends counts as lying at that end.
_NEAR_SHARE = 0.25


class Level(NamedTuple):
    chain: int  # Levels of different chains cannot be compared.
    value: float
    error: float  # half the width of its interval against the chain's start, in logarithms


def pairing_of(run: Run) -> Pairing:
    if not (trees := run.source.trees):
        return Pairing(old_key=run.paired_with)
    keys = pairing_key(trees, {}), pairing_key(trees, run.packages)
    # A past commit was measured with the suite of a later day, which its trees then hold.
    old_key = run.paired_commit if run.commit_time else run.paired_with
    return Pairing(*keys, fingerprint(run.packages), old_key, run.paired_commit)


def links_of(entries: Sequence[RunInfo]) -> tuple[Link, ...]:
    """Find, for each run, the run that measured its old side. That may be the run itself."""
    by_key: dict[str, list[RunInfo]] = defaultdict(list)
    past: dict[str, str] = {}

    def version_of(entry: RunInfo) -> str:
        """A past commit stays one version when a later day's suite adds cases to it."""
        version = f"{entry.pairing.packages_key} {entry.commit}"
        return past.setdefault(entry.commit, version) if entry.is_backfilled else version

    links = []
    for index, entry in enumerate(entries):
        own = entry.pairing
        for key in {own.source_key, own.packages_key, entry.commit} - {""}:
            by_key[key].append(entry)
        # The same source may have been measured at other commits, or among other packages.
        old = max(
            by_key.get(own.old_key, ()) if own.source_key else (),
            key=lambda run: (run.commit == own.old_commit, run.pairing.packages == own.packages),
            default=None,
        )
        new = version_of(entry) if own.source_key else str(index)
        links.append(Link(version_of(old) if old else own.old_key, new, old is not None))
    return tuple(links)


def levels_of(history: History, points: Sequence[Point]) -> list[Level]:
    """Return each point's product of ratios, scaled to the stored values of its chain."""
    known: dict[tuple[str, str], tuple[int, float, float]] = {}  # the chain, logarithm and variance
    found, offsets = [], defaultdict(list)
    for number, point in enumerate(points):
        link, level = history.links[point.index], (number, 0.0, 0.0)
        if point.paired and link.old and point.value:
            chain, log, variance = known.setdefault((link.old, point.version), level)
            level = chain, log + math.log(point.paired.ratio), variance + _error(point.paired) ** 2
        if point.value:
            # Measuring a version again does not move it, so quiet nights add no error.
            known.setdefault((link.new, point.version), level)
        offsets[level[0]].append(point.value / math.exp(level[1]))
        found.append(level)
    scales = {chain: statistics.median(own) for chain, own in offsets.items()}
    return [
        Level(chain, scales[chain] * math.exp(log), math.sqrt(square))
        for chain, log, square in found
    ]


def linked_steps(
    history: History, points: Sequence[Point], threshold: float, least_change: float
) -> Iterator[tuple[Point, Point, float]]:
    """Yield the points before and after each step that an interval proves, and its ratio.

    Runs against one old side, such as red nights and their fix, are compared with each other.
    """
    last_of: dict[str, Point] = {}
    standing: dict[str, tuple[Interval, list[tuple[Point, float]]]] = {}
    for point in points:
        link, own = history.links[point.index], point.paired
        if own and link.is_recorded and link.old in last_of:
            level, earlier = standing.get(link.old) or (_NO_CHANGE, [(last_of[link.old], 1.0)])
            ratio = own.ratio / level.ratio
            rose = ratio > 1 + threshold and own.low > level.high * (1 + least_change)
            fell = 1 / ratio > 1 + threshold and level.low > own.high * (1 + least_change)
            earlier.append((point, own.ratio))
            # A version cannot differ from itself, but it can show that a slowdown was undone.
            if (rose or fell) and (link.old != link.new or level is not _NO_CHANGE):
                yield *_ends_of_step(earlier, level.ratio, ratio), ratio
                level, earlier = own, [(point, own.ratio)]
            standing[link.old] = level, earlier
        last_of[link.new] = point


def _ends_of_step(
    runs: Sequence[tuple[Point, float]], level: float, ratio: float
) -> tuple[Point, Point]:
    """The run that proves a step may not be the first to show it."""
    shares = [math.log(own / level) / math.log(ratio) for _, own in runs]
    start = max(place for place, share in enumerate(shares) if share < _NEAR_SHARE)
    end = next(place for place in range(start, len(runs)) if shares[place] > 1 - _NEAR_SHARE)
    return runs[start][0], runs[end][0]


def _error(interval: Interval) -> float:
    if interval.low <= 0 or interval.high < interval.low:
        return _WIDEST_ERROR
    return min(math.log(interval.high / interval.low) / 2, _WIDEST_ERROR)
