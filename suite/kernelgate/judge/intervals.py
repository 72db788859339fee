"""Estimates of a log-ratio, the intervals around them, and the verdict of an interval."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelgate.judge.model import Verdict
from kernelgate.results.model import Direction, Interval

# Each look's interval is 99%, so that the one at which measuring stops still covers 95%.
_ALPHA = 0.01
_ONE_SIDED_ALPHA = 0.05
# One process's samples share its luck, so they count as no more than this many runs.
_RUNS_IN_ONE_PROCESS = 5
# Two views of the same pairs disagree if they lie more standard errors apart than this.
_AGREEMENT_ERRORS = 2.5
MAD_TO_DEVIATION = 1.4826
_LARGEST_LOG = 700.0  # exp() overflows a little above


@dataclass(frozen=True, slots=True)
class Estimate:
    """The logarithm of new over old."""

    center: float
    error: float
    degrees_of_freedom: int


@dataclass(frozen=True, slots=True)
class Drift:
    """The least and the most that the machine may have added to a log-ratio."""

    least: float = 0.0
    most: float = 0.0
    unseen: float = 0.0  # a further margin, rarely needed, so only a claim of change must clear it

    def including(self, *shifts: float) -> "Drift":
        return Drift(min(self.least, *shifts), max(self.most, *shifts), self.unseen)


NO_DRIFT = Drift()


def within_pair(old_slices: Sequence[float], new_slices: Sequence[float]) -> float:
    """Reduce a pair of processes to one log-ratio, from slices that ran next to each other.

    This is the Hodges-Lehmann estimate: as deaf to a few disturbed slices as the median, but
    steady when going first and going second give two clusters.
    """
    logs = [math.log(new) - math.log(old) for old, new in zip(old_slices, new_slices, strict=False)]
    return statistics.median(
        (one + other) / 2 for one, other in itertools.combinations_with_replacement(logs, 2)
    )


def of_totals(old_slices: Sequence[float], new_slices: Sequence[float]) -> float:
    """Return a pair's log-ratio with every slice counted. It is noisier, but misses nothing."""
    return math.log(statistics.fmean(new_slices)) - math.log(statistics.fmean(old_slices))


def agree_within_noise(log_ratios: Sequence[float], others: Sequence[float]) -> bool:
    """Tell whether the noise in `log_ratios` can explain their distance from `others`."""
    estimate = across_pairs(log_ratios)
    return abs(estimate.center - across_pairs(others).center) <= _AGREEMENT_ERRORS * estimate.error


def reveals_rare_costs(totals: Sequence[float], typical: Sequence[float], threshold: float) -> bool:
    """Tell whether the new side, pair after pair, has slow slices that add up to a slowdown."""
    least = max(math.log1p(threshold), across_pairs(typical).center)
    return across_pairs(totals).center > least and not agree_within_noise(totals, typical)


def across_pairs(log_ratios: Sequence[float]) -> Estimate:
    """Take Tukey and McLaughlin's trimmed mean, dropping up to a fifth at each end.

    It needs two pairs, and drops none of the first six: too few would be left for an interval.
    """
    return _trimmed(log_ratios, (len(log_ratios) - 2) // 5)


def across_runs(
    old_groups: Sequence[Sequence[float]],
    new_groups: Sequence[Sequence[float]],
    center: float | None = None,
) -> Estimate:
    """Compare sides measured apart, each with two or more samples, grouped by process."""
    estimate = _difference(_of_one_side(old_groups), _of_one_side(new_groups))
    return estimate if center is None else replace(estimate, center=center)


def between_means(old_logs: Sequence[float], new_logs: Sequence[float]) -> Estimate:
    """Compare sides measured apart, with one logarithm for each process and none dropped."""
    return _difference(_trimmed(old_logs, 0), _trimmed(new_logs, 0))


def interval_of(
    estimate: Estimate, threshold: float, false_alarm_rate: float, drift: Drift = NO_DRIFT
) -> Interval:
    """Return a 99% interval, held back from claiming a change that chance or drift could explain.

    It lies beyond the threshold only if the estimate also differs from no change at
    `false_alarm_rate`, this case's share of the whole suite's.
    """
    center, error, degrees = estimate.center, estimate.error, estimate.degrees_of_freedom
    least, most = center - drift.most, center - drift.least
    reach = error * t_quantile(degrees, _ALPHA / 2)
    low, high = least - reach, most + reach
    limit = math.log1p(threshold)
    if low > limit or high < -limit:
        chance = error * t_quantile(degrees, false_alarm_rate) + drift.unseen
        if low > limit and least <= chance:
            low = least - chance + limit
        if high < -limit and most >= -chance:
            high = most + chance - limit
    return Interval(ratio_of(center), ratio_of(low), ratio_of(high))


def verdict_of(interval: Interval, threshold: float) -> Verdict:
    limit = 1 + threshold
    if interval.low > limit:
        return Verdict.REGRESSED
    if interval.high < 1 / limit:
        return Verdict.IMPROVED
    return Verdict.UNCHANGED if interval.high <= limit else Verdict.INCONCLUSIVE


def upper_bound(estimate: Estimate) -> float:
    """Return the ratio that the truth exceeds with a chance of 5%."""
    reach = estimate.error * t_quantile(estimate.degrees_of_freedom, _ONE_SIDED_ALPHA)
    return ratio_of(estimate.center + reach)


def turned(interval: Interval, better: Direction | None) -> Interval:
    """Convert between new over old, and a ratio in which more is worse."""
    if better != "higher":
        return interval
    low = 1 / interval.high
    return Interval(1 / interval.ratio, low, 1 / interval.low if interval.low else math.inf)


def ratio_of(log_ratio: float) -> float:
    return math.exp(max(-_LARGEST_LOG, min(_LARGEST_LOG, log_ratio)))


def _difference(old: Estimate, new: Estimate) -> Estimate:
    degrees_of_freedom = old.degrees_of_freedom + new.degrees_of_freedom
    return Estimate(new.center - old.center, math.hypot(old.error, new.error), degrees_of_freedom)


def _of_one_side(groups: Sequence[Sequence[float]]) -> Estimate:
    if len(groups) > 1:
        logs = [math.log(statistics.median(group)) for group in groups]
        return _trimmed(logs, len(logs) // 5)
    logs = [math.log(sample) for sample in groups[0]]
    if len(logs) < _RUNS_IN_ONE_PROCESS:
        return _trimmed(logs, 0)
    middle = statistics.median(logs)
    deviation = MAD_TO_DEVIATION * statistics.median([abs(log - middle) for log in logs])
    return Estimate(middle, deviation / math.sqrt(_RUNS_IN_ONE_PROCESS), len(logs) - 1)


def _trimmed(values: Sequence[float], dropped_each_end: int) -> Estimate:
    ordered = sorted(values)
    kept = ordered[dropped_each_end : len(ordered) - dropped_each_end]
    winsorised = kept + [kept[0], kept[-1]] * dropped_each_end
    mean = math.fsum(winsorised) / len(winsorised)
    squares = math.fsum([(value - mean) ** 2 for value in winsorised])
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(math.fsum(kept) / len(kept), error, len(kept) - 1)


@functools.cache
def t_quantile(degrees_of_freedom: int, upper_tail: float) -> float:
    from scipy.special import stdtrit  # Commands that judge nothing need not wait for it.

    return -float(stdtrit(degrees_of_freedom, upper_tail))
