"""Finds lasting changes of level in one series of measurements.

Flips between two speeds are taken out, and optimal partitioning proposes candidates. The least
significant is then dropped and its two sides joined, until all that remain are significant.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from kernelgate.history.flips import LEAST_MOVES, LEAST_NOISE, without_flips
from kernelgate.history.partition import partition
from kernelgate.history.series import RUNS_TO_CONFIRM
from kernelgate.judge.intervals import MAD_TO_DEVIATION, t_quantile

_Series = NDArray[np.float64]

_FALSE_STEP_RATE = 0.002  # for a series; a suite has hundreds
_NEARBY_RUNS = 30  # a step's size comes from these, so that slow drift is not counted in
_OUTLIER_DEVIATIONS = 4
_RARE_RATE = 0.05  # outliers that are commoner explain a jump in the newest runs


@dataclass(frozen=True, slots=True)
class Step:
    index: int  # of the first value at the new level
    ratio: float  # new level over old
    confirmed: bool = True  # false while too few values follow to tell it from an outlier


def find_steps(values: Sequence[float], least_change: float = 0.025) -> list[Step]:
    """Return the steps of at least `least_change` in positive `values`, oldest first."""
    if len(values) <= RUNS_TO_CONFIRM:
        return []
    least = math.log1p(least_change)
    measured = np.log(np.asarray(values, dtype=np.float64))
    if np.ptp(measured) < least:
        return []
    logs = without_flips(measured, least)
    noise = max(_robust_deviation(np.diff(logs)) / math.sqrt(2), LEAST_NOISE)
    smooth = _without_outliers(logs, noise)
    edges = _drop_insignificant(_propose(smooth, noise), logs, smooth, least)
    for place in range(1, len(edges) - 1):
        edges[place] = edges[place - 1] + _best_split(smooth[edges[place - 1] : edges[place + 1]])
    steps = [
        Step(index, math.exp(level_shift(smooth[start:index], smooth[index:end])))
        for start, index, end in _triples(edges)
    ]
    steps += _newest_jump(logs, edges[-2], least)
    steps = _with_measured_sizes(steps, measured, measured - logs, noise)
    return [step for step in steps if abs(math.log(step.ratio)) >= least]


def level_shift(before: _Series, after: _Series) -> float:
    """Return the Hodges-Lehmann shift from the end of `before` to the start of `after`."""
    return float(np.median(np.subtract.outer(after[:_NEARBY_RUNS], before[-_NEARBY_RUNS:])))


def _with_measured_sizes(
    steps: list[Step], measured: _Series, flips: _Series, noise: float
) -> list[Step]:
    """The runs next to a step overrule a size that they contradict, such as the rest of a flip.

    Only where the case keeps flipping on both sides is each speed compared with itself.
    """
    edges = [0, *(step.index for step in steps), len(measured)]
    checked = []
    for step, (start, index, end) in zip(steps, _triples(edges), strict=True):
        before, after = measured[start:index], measured[index:end]
        seen = float(np.median(after[:RUNS_TO_CONFIRM]) - np.median(before[-RUNS_TO_CONFIRM:]))
        error = abs(math.log(step.ratio) - seen)
        agrees = error <= max(abs(seen) / 4, _OUTLIER_DEVIATIONS * noise) or all(
            np.sum(np.abs(np.diff(side)) > LEAST_NOISE) >= LEAST_MOVES
            for side in (flips[start:index], flips[index:end])
        )
        checked.append(step if agrees else replace(step, ratio=math.exp(seen)))
    return checked


def _robust_deviation(values: _Series) -> float:
    return MAD_TO_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def _without_outliers(logs: _Series, noise: float) -> _Series:
    """Apply Hampel's filter, which replaces one or two outliers by their neighbours' median."""
    reach = RUNS_TO_CONFIRM - 1
    if len(logs) <= 2 * reach:
        return logs
    windows = np.lib.stride_tricks.sliding_window_view(logs, 2 * reach + 1)
    medians = np.pad(np.median(windows, axis=1), reach, mode="edge")
    return np.where(np.abs(logs - medians) > _OUTLIER_DEVIATIONS * noise, medians, logs)


def _propose(smooth: _Series, noise: float) -> list[int]:
    """Return the edges of the likely segments, from 0 to the length."""
    if len(smooth) < 2 * RUNS_TO_CONFIRM:
        return [0, len(smooth)]
    return partition(smooth / noise, RUNS_TO_CONFIRM)


def _triples(edges: list[int]) -> list[tuple[int, int, int]]:
    return list(zip(edges, edges[1:], edges[2:], strict=False))


def _drop_insignificant(
    edges: list[int], logs: _Series, smooth: _Series, least: float
) -> list[int]:
    @functools.cache
    def rejection_score(start: int, index: int, end: int) -> float:
        """Return a score that is above 1 if the step is insignificant or too small."""
        before, after = smooth[start:index], smooth[index:end]
        size = abs(level_shift(before, after))
        p_value = max(
            _p_value_of_means(before, after),
            _p_value_of_streak(logs[start:index], logs[index:end]),
        )
        return max(p_value * len(logs) / _FALSE_STEP_RATE, least / max(size, least / 2))

    while scores := [rejection_score(*triple) for triple in _triples(edges)]:
        if max(scores) <= 1:
            break
        del edges[scores.index(max(scores)) + 1]
    return edges


def _p_value_of_means(before: _Series, after: _Series) -> float:
    """Apply Student's test, corrected for the autocorrelation of consecutive runs."""
    residuals = np.concatenate([before - before.mean(), after - after.mean()])
    freedom = len(residuals) - 2
    squares = max(float(residuals @ residuals), freedom * LEAST_NOISE**2)
    autocorrelation = min(max(float(residuals[1:] @ residuals[:-1]) / squares, 0.0), 0.8)
    variance = squares / freedom * (1 + autocorrelation) / (1 - autocorrelation)
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    return 2 * float(special.stdtr(freedom, -abs(after.mean() - before.mean()) / error))


def _p_value_of_streak(before: _Series, after: _Series) -> float:
    """Apply a binomial test of whether the shorter side is a streak of the longer's outliers."""
    short, long = sorted((before, after), key=len)
    own, other = np.median(short), np.median(long)
    at_own_level = [np.abs(side - own) < np.abs(side - other) for side in (short, long)]
    count, rate = int(at_own_level[0].sum()), _outlier_rate(at_own_level[1])
    return float(special.bdtrc(count - 1, len(short), rate))


def _outlier_rate(is_outlier: NDArray[np.bool_]) -> float:
    """Return 0 for one brief visit to a level, which must not hide a later move to it."""
    places = np.flatnonzero(is_outlier)
    is_recurrent = len(places) > 0 and places[-1] - places[0] + 1 >= RUNS_TO_CONFIRM
    return float(is_outlier.mean()) if is_recurrent else 0.0


def _best_split(values: _Series) -> int:
    """Place one step by least squares. Dropping a neighbour can leave a step a little off."""
    sizes = np.arange(RUNS_TO_CONFIRM, len(values) - RUNS_TO_CONFIRM + 1)
    sums = np.cumsum(values - values.mean())[sizes - 1]
    return int(sizes[np.argmax(sums**2 / (sizes * (len(values) - sizes)))])


def _newest_jump(logs: _Series, settled: int, least: float) -> list[Step]:
    """Return a jump if the last one or two values are unlike anything since `settled`."""
    for index in range(len(logs) - RUNS_TO_CONFIRM + 1, len(logs)):
        before, after = logs[settled:index], logs[index:]
        if len(before) < RUNS_TO_CONFIRM:
            continue
        level = float(np.median(before[-_NEARBY_RUNS:]))
        size = float(after.mean()) - level
        nearest = float(np.min((after - level) * np.sign(size)))
        alike = np.abs(before - level - size) < abs(size) / 2
        noise = max(_robust_deviation(before[-_NEARBY_RUNS:]), LEAST_NOISE)
        deviations = t_quantile(min(len(before), _NEARBY_RUNS) - 1, 1e-4)
        if (
            nearest >= max(least, min(deviations, 10) * noise)
            and _outlier_rate(alike) <= _RARE_RATE
        ):
            return [Step(index, math.exp(size), confirmed=False)]
    return []
