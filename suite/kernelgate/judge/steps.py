"""Finds lasting changes of level in one series of measurements.

Flips between two speeds are taken out, and ruptures' PELT proposes generously. Then the least
convincing proposal is dropped and its two sides joined, until all that remain are convincing.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import ruptures
from numpy.typing import NDArray
from scipy import special

from kernelgate.judge.flips import LEAST_MOVES, LEAST_NOISE, without_flips

_Series = NDArray[np.float64]

RUNS_TO_CONFIRM = 3
_FALSE_STEP_RATE = 0.002  # for a series; a suite has hundreds
_NEARBY_RUNS = 30  # a step's size comes from these, so that slow drift is not counted in
_OUTLIER_DEVIATIONS = 4
_RARE_RATE = 0.05  # outliers that are commoner explain a jump in the newest runs
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, slots=True)
class Step:
    index: int  # of the first value at the new level
    ratio: float  # new level over old
    confirmed: bool = True  # false while too few values follow to tell it from an outlier


def find_steps(values: Sequence[float], least_change: float = 0.025) -> list[Step]:
    """The steps of at least `least_change` in positive `values`, oldest first."""
    if len(values) <= RUNS_TO_CONFIRM:
        return []
    least = math.log1p(least_change)
    measured = np.log(np.asarray(values, dtype=np.float64))
    logs = without_flips(measured, least)
    noise = max(_deviation(np.diff(logs)) / math.sqrt(2), LEAST_NOISE)
    smooth = _without_outliers(logs, noise)
    edges = _drop_doubtful(_propose(smooth, noise), logs, smooth, least)
    for place in range(1, len(edges) - 1):
        edges[place] = edges[place - 1] + _best_split(smooth[edges[place - 1] : edges[place + 1]])
    steps = [
        Step(index, math.exp(level_shift(smooth[start:index], smooth[index:end])))
        for start, index, end in _triples(edges)
    ]
    steps += _newest_jump(logs, edges[-2], least)
    steps = _as_measured(steps, measured, measured - logs, noise)
    return [step for step in steps if abs(math.log(step.ratio)) >= least]


def level_shift(before: _Series, after: _Series) -> float:
    """The Hodges-Lehmann difference between the end of `before` and the start of `after`."""
    return float(np.median(np.subtract.outer(after[:_NEARBY_RUNS], before[-_NEARBY_RUNS:])))


def _as_measured(steps: list[Step], measured: _Series, flips: _Series, noise: float) -> list[Step]:
    """The runs next to a step overrule a size that they contradict, such as the rest of a flip.

    Only where the case keeps flipping on both sides is each speed compared with itself.
    """
    edges = [0, *(step.index for step in steps), len(measured)]
    checked = []
    for step, (start, index, end) in zip(steps, _triples(edges), strict=True):
        before, after = measured[start:index], measured[index:end]
        seen = float(np.median(after[:RUNS_TO_CONFIRM]) - np.median(before[-RUNS_TO_CONFIRM:]))
        error = abs(math.log(step.ratio) - seen)
        stands = error <= max(abs(seen) / 4, _OUTLIER_DEVIATIONS * noise) or all(
            np.sum(np.abs(np.diff(side)) > LEAST_NOISE) >= LEAST_MOVES
            for side in (flips[start:index], flips[index:end])
        )
        checked.append(step if stands else replace(step, ratio=math.exp(seen)))
    return checked


def _deviation(values: _Series) -> float:
    return _MAD_TO_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def _without_outliers(logs: _Series, noise: float) -> _Series:
    """Hampel's filter: one or two stray values give way to their neighbours' median."""
    reach = RUNS_TO_CONFIRM - 1
    if len(logs) <= 2 * reach:
        return logs
    windows = np.lib.stride_tricks.sliding_window_view(logs, 2 * reach + 1)
    medians = np.pad(np.median(windows, axis=1), reach, mode="edge")
    return np.where(np.abs(logs - medians) > _OUTLIER_DEVIATIONS * noise, medians, logs)


def _propose(smooth: _Series, noise: float) -> list[int]:
    """The edges of segments, from 0 to the length."""
    if len(smooth) < 2 * RUNS_TO_CONFIRM:
        return [0, len(smooth)]
    # The linear kernel is least squares, and unlike `ruptures.Pelt` it runs in C.
    search = ruptures.KernelCPD(kernel="linear", min_size=RUNS_TO_CONFIRM)
    ends = search.fit_predict((smooth - smooth.mean()) / noise, pen=2 * math.log(len(smooth)))
    return [0, *map(int, ends)]


def _triples(edges: list[int]) -> list[tuple[int, int, int]]:
    return list(zip(edges, edges[1:], edges[2:], strict=False))


def _drop_doubtful(edges: list[int], logs: _Series, smooth: _Series, least: float) -> list[int]:
    @functools.cache
    def doubt(start: int, index: int, end: int) -> float:
        """Above 1, it is no step."""
        before, after = smooth[start:index], smooth[index:end]
        size = abs(level_shift(before, after))
        chance = max(
            _chance_from_noise(before, after),
            _chance_from_strays(logs[start:index], logs[index:end]),
        )
        return max(chance * len(logs) / _FALSE_STEP_RATE, least / max(size, least / 2))

    while doubts := [doubt(*triple) for triple in _triples(edges)]:
        if max(doubts) <= 1:
            break
        del edges[doubts.index(max(doubts)) + 1]
    return edges


def _chance_from_noise(before: _Series, after: _Series) -> float:
    """Student's test, allowing for noise that lasts from one run to the next."""
    residuals = np.concatenate([before - before.mean(), after - after.mean()])
    freedom = len(residuals) - 2
    squares = max(float(residuals @ residuals), freedom * LEAST_NOISE**2)
    memory = min(max(float(residuals[1:] @ residuals[:-1]) / squares, 0.0), 0.8)
    variance = squares / freedom * (1 + memory) / (1 - memory)
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    return 2 * float(special.stdtr(freedom, -abs(after.mean() - before.mean()) / error))


def _chance_from_strays(before: _Series, after: _Series) -> float:
    """The chance that the shorter side is a streak of what the longer does now and then."""
    short, long = sorted((before, after), key=len)
    own, other = np.median(short), np.median(long)
    at_own_level = [np.abs(side - own) < np.abs(side - other) for side in (short, long)]
    count, rate = int(at_own_level[0].sum()), _stray_rate(at_own_level[1])
    return float(special.bdtrc(count - 1, len(short), rate))


def _stray_rate(is_stray: NDArray[np.bool_]) -> float:
    """One brief visit to a level is no habit, and must not hide a later move to it."""
    places = np.flatnonzero(is_stray)
    is_habit = len(places) > 0 and places[-1] - places[0] + 1 >= RUNS_TO_CONFIRM
    return float(is_stray.mean()) if is_habit else 0.0


def _best_split(values: _Series) -> int:
    """Where least squares puts one step. Dropping a neighbour can leave a step a little off."""
    sizes = np.arange(RUNS_TO_CONFIRM, len(values) - RUNS_TO_CONFIRM + 1)
    sums = np.cumsum(values - values.mean())[sizes - 1]
    return int(sizes[np.argmax(sums**2 / (sizes * (len(values) - sizes)))])


def _newest_jump(logs: _Series, settled: int, least: float) -> list[Step]:
    """The last one or two values, if they are unlike anything since `settled`."""
    for index in range(len(logs) - RUNS_TO_CONFIRM + 1, len(logs)):
        before, after = logs[settled:index], logs[index:]
        if len(before) < RUNS_TO_CONFIRM:
            continue
        level = float(np.median(before[-_NEARBY_RUNS:]))
        size = float(after.mean()) - level
        nearest = float(np.min((after - level) * np.sign(size)))
        alike = np.abs(before - level - size) < abs(size) / 2
        noise = max(_deviation(before[-_NEARBY_RUNS:]), LEAST_NOISE)
        deviations = -float(special.stdtrit(min(len(before), _NEARBY_RUNS) - 1, 1e-4))
        if nearest >= max(least, min(deviations, 10) * noise) and _stray_rate(alike) <= _RARE_RATE:
            return [Step(index, math.exp(size), confirmed=False)]
    return []
