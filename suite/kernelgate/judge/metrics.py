"""Judges what is measured beside the time: peak memory, and counters with a direction."""

import dataclasses
import math
from collections.abc import Mapping

from kernelgate.judge import intervals
from kernelgate.judge.model import MetricComparison, Verdict
from kernelgate.results.model import PEAK_MEMORY, Interval, Metric

# With one number a side, nothing smaller can be told from noise.
SINGLE_NUMBER_THRESHOLD = 0.25
# Free lists and caches move a Python process's allocations by a few kilobytes.
_MEMORY_SLACK_BYTES = 64 << 10


@dataclasses.dataclass(frozen=True)
class Tolerance:
    threshold: float
    false_alarm_rate: float
    drift: intervals.Drift
    # The time's interval. A rate without samples is the time in disguise, and as uncertain.
    time: Interval | None = None


def judge_metrics(
    old: Mapping[str, Metric], new: Mapping[str, Metric], tolerance: Tolerance
) -> tuple[MetricComparison, ...]:
    """Those that both sides have, the judged ones first."""
    compared = [
        MetricComparison(
            name,
            old[name].value,
            metric.value,
            metric.unit,
            metric.better,
            *_verdict(name, old[name], metric, tolerance),
        )
        for name, metric in new.items()
        if name in old
    ]
    return tuple(sorted(compared, key=lambda metric: metric.verdict is None))


def no_longer_gated(old: Mapping[str, Metric], new: Mapping[str, Metric]) -> list[str]:
    def is_gated(metric: Metric | None) -> bool:
        return metric is not None and metric.better is not None and math.isfinite(metric.value)

    # Peak memory is ours to record, and no benchmark can drop it.
    names = [name for name in old if name != PEAK_MEMORY]
    return [name for name in names if is_gated(old[name]) and not is_gated(new.get(name))]


def interval_of_metric(old: Metric, new: Metric, tolerance: Tolerance) -> Interval | None:
    """New over old, if that ratio has a meaning."""
    if not all(
        0 < value < math.inf for value in (old.value, new.value, *old.samples, *new.samples)
    ):
        return None
    center = math.log(new.value) - math.log(old.value)
    if not has_samples(old, new):
        return Interval(*[intervals.ratio_of(center)] * 3)
    estimate = intervals.across_runs(
        [[sample] for sample in old.samples], [[sample] for sample in new.samples], center
    )
    drift = tolerance.drift
    if len(set(old.samples)) == len(set(new.samples)) == 1:
        drift = intervals.NO_DRIFT  # a count that never varies does not depend on the machine
    elif new.better == "higher":
        drift = intervals.Drift(-drift.most, -drift.least, drift.unseen)
    return intervals.interval_of(estimate, tolerance.threshold, tolerance.false_alarm_rate, drift)


def has_samples(old: Metric, new: Metric) -> bool:
    return min(len(old.samples), len(new.samples)) > 1


def _verdict(
    name: str, old: Metric, new: Metric, tolerance: Tolerance
) -> tuple[Verdict | None, float | None]:
    """And, if it is inconclusive, how many times worse the metric may be."""
    is_finite = math.isfinite(old.value) and math.isfinite(new.value)
    if new.better is None or old.unit != new.unit or not is_finite:
        return None, None
    if name == PEAK_MEMORY:
        return _by_separation(old, new, tolerance.threshold, _MEMORY_SLACK_BYTES), None
    threshold = tolerance.threshold
    if not has_samples(old, new):
        threshold = max(threshold, SINGLE_NUMBER_THRESHOLD)
    interval = interval_of_metric(old, new, tolerance)
    if interval is None:
        return _by_separation(old, new, threshold, 0), None
    if new.better == "higher":
        interval = Interval(1 / interval.ratio, 1 / interval.high, 1 / interval.low)
    if (time := tolerance.time) and not has_samples(old, new):
        scale = interval.ratio / time.ratio
        interval = Interval(interval.ratio, time.low * scale, time.high * scale)
    verdict = intervals.verdict_of(interval, threshold)
    return verdict, interval.high if verdict is Verdict.INCONCLUSIVE else None


def _by_separation(old: Metric, new: Metric, threshold: float, slack: float) -> Verdict:
    """A change counts only if every sample of one side lies beyond every one of the other."""
    sign = 1 if new.better == "lower" else -1
    before = [sign * value for value in old.samples or (old.value,)]
    after = [sign * value for value in new.samples or (new.value,)]
    margin = max(slack, threshold * abs(old.value))
    if min(after) > max(before) + margin:
        return Verdict.REGRESSED
    if max(after) < min(before) - margin:
        return Verdict.IMPROVED
    return Verdict.UNCHANGED
