"""Judges the peak memory and the counters of runs that were measured apart."""

import dataclasses
import math
from collections.abc import Mapping

from kernelgate.judge import intervals
from kernelgate.judge.model import MetricComparison, Verdict
from kernelgate.judge.pairs import SLACK
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Interval, Metric
from kernelgate.results.quantities import MEMORY, TRACED_MEMORY

# With one number a side, nothing smaller can be told from noise.
SINGLE_NUMBER_THRESHOLD = 0.25


@dataclasses.dataclass(frozen=True)
class Tolerance:
    threshold: float
    false_alarm_rate: float
    drift: intervals.Drift
    # The time's interval. A rate without samples is the time in disguise, and as uncertain.
    time: Interval | None = None


def judge_metrics(
    old: CaseResult, new: CaseResult, tolerance: Tolerance
) -> tuple[MetricComparison, ...]:
    """Compare the metrics that both sides have, and put the judged ones first."""
    compared = []
    for name, after in new.metrics.items():
        if (before := old.metrics.get(name)) is None:
            continue
        if name == PEAK_MEMORY and after.better:
            compared.append(_judge_memory(old, new, tolerance))
        else:
            judged = _verdict(before, after, tolerance)
            compared.append(comparison_of(name, before, after, *judged))
    return tuple(sorted(compared, key=lambda metric: metric.verdict is None))


def comparison_of(
    name: str, old: Metric, new: Metric, verdict: Verdict | None, worst_ratio: float | None = None
) -> MetricComparison:
    return MetricComparison(name, old.value, new.value, new.unit, new.better, verdict, worst_ratio)


def _judge_memory(old: CaseResult, new: CaseResult, tolerance: Tolerance) -> MetricComparison:
    """Runs without `costs` are from before resident memory counted, so their peak is the traced."""
    before, after = (
        result.costs.get(TRACED_MEMORY, result.metrics[PEAK_MEMORY]) for result in (old, new)
    )
    threshold, time = tolerance.threshold, tolerance.time
    is_faster = time is not None and time.high < 1 / (1 + threshold)
    verdict = _by_separation(
        before, after, threshold, SLACK[MEMORY if is_faster else TRACED_MEMORY]
    )
    if verdict is not Verdict.REGRESSED and bool(old.costs) == bool(new.costs):
        peaks = old.metrics[PEAK_MEMORY], new.metrics[PEAK_MEMORY]
        overall = _by_separation(*peaks, threshold, SLACK[MEMORY])
        if overall is not Verdict.UNCHANGED or verdict is Verdict.UNCHANGED:
            (before, after), verdict = peaks, overall
    return comparison_of(PEAK_MEMORY, before, after, verdict)


def no_longer_gated(old: Mapping[str, Metric], new: Mapping[str, Metric]) -> list[str]:
    def is_gated(metric: Metric | None) -> bool:
        return metric is not None and metric.better is not None and math.isfinite(metric.value)

    # Peak memory is ours to record, and no benchmark can drop it.
    names = [name for name in old if name != PEAK_MEMORY]
    return [name for name in names if is_gated(old[name]) and not is_gated(new.get(name))]


def interval_of_metric(old: Metric, new: Metric, tolerance: Tolerance) -> Interval | None:
    """Return new over old, if that ratio has a meaning."""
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


def _verdict(old: Metric, new: Metric, tolerance: Tolerance) -> tuple[Verdict | None, float | None]:
    """Return the verdict and, if it is inconclusive, the worst plausible ratio."""
    is_finite = math.isfinite(old.value) and math.isfinite(new.value)
    if new.better is None or old.unit != new.unit or not is_finite:
        return None, None
    threshold = tolerance.threshold
    if not has_samples(old, new):
        threshold = max(threshold, SINGLE_NUMBER_THRESHOLD)
    interval = interval_of_metric(old, new, tolerance)
    if interval is None:
        return _by_separation(old, new, threshold, 0), None
    interval = intervals.turned(interval, new.better)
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
