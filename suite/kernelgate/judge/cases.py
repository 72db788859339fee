"""The verdict of one case, from its two results."""

import dataclasses
import datetime
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kernelgate.judge import drift, intervals, metrics
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Verdict
from kernelgate.judge.policy import Policy
from kernelgate.results.model import CaseResult, Interval, Status

_FEW_SAMPLES = 5
_WORST_FIRST = (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.IMPROVED, Verdict.UNCHANGED)


@dataclass(frozen=True)
class Rules:
    """What is the same for every case of a comparison."""

    policy: Policy
    today: datetime.date
    evidence: Evidence  # the best that a case can have
    false_alarm_rate: float  # one case's share
    drift: intervals.Drift = intervals.NO_DRIFT
    comparable: bool = True
    already_paired: bool = False  # the new results hold their ratios against these very old ones


def match_names(old: Collection[str], new: Collection[str], policy: Policy) -> dict[str, str]:
    """The baseline's names, by what each is called today."""
    matched: dict[str, str] = {}
    for name in old:
        current = name if name in new or not policy.renames else policy.current_name(name)
        matched[name if current in old or current in matched else current] = name
    return matched


def judge_case(
    name: str,
    old: CaseResult | None,
    new: CaseResult | None,
    rules: Rules,
    log_ratios: Sequence[float] = (),
) -> CaseComparison:
    """`log_ratios` has one item for each pair of processes, where the sides ran in pairs."""
    threshold = rules.policy.threshold_for(name)
    if unmeasured := _without_measuring(old, new, rules):
        verdict, reason = unmeasured
        names = filter(None, (name, old.name, old.selector)) if old else ()
        removable = verdict in (Verdict.MISSING, Verdict.SKIPPED)
        removed = removable and any(map(rules.policy.is_removed, names))
        excuse = "declared removed" if removed else ""
        return CaseComparison(
            name, verdict, None, threshold, reason=reason, excuse=excuse, old=old, new=new
        )

    assert old is not None
    assert new is not None
    tolerance = metrics.Tolerance(threshold, rules.false_alarm_rate, rules.drift)
    if new.status is Status.TIMED:
        case = _judge_time(name, old, new, rules, tolerance, log_ratios)
    else:
        case = _judge_other_unit(name, old, new, rules, tolerance)
    if not rules.comparable:
        case = dataclasses.replace(case, verdict=Verdict.INCONCLUSIVE, reason="")
    if old.name != new.name:
        reason = "; ".join(filter(None, [case.reason, f"was {old.name}"]))
        case = dataclasses.replace(case, reason=reason)
    waivable = case.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE)
    if waivable and (waiver := rules.policy.waiver_for(name, rules.today)):
        case = dataclasses.replace(case, excuse=f"waived until {waiver.expires}: {waiver.reason}")
    return case


def _without_measuring(
    old: CaseResult | None, new: CaseResult | None, rules: Rules
) -> tuple[Verdict, str] | None:
    """The verdict and its reason, where there are no two measurements to set side by side."""
    if new is None:
        reason = "only the baseline has it; declare it under `removed` or `renames`"
        # A program that fails is one case under its own name, and the other side has no such case.
        if old is not None and old.status is Status.ERROR:
            reason = f"it failed in the baseline, and has no result today: {old.message}"
        return Verdict.MISSING, reason
    if new.status is Status.ERROR:
        return Verdict.FAILED, new.message
    if new.status is Status.SKIPPED:
        return Verdict.SKIPPED, new.message
    if old is None:
        return Verdict.NEW, ""
    if old.version and new.version and old.version != new.version:
        return Verdict.REDEFINED, f"version {old.version} became {new.version}"
    if old.status is Status.ERROR:
        return Verdict.FAILED, f"it failed in the baseline: {old.message}"
    if old.status is Status.SKIPPED:
        return Verdict.NEW, f"it was skipped in the baseline: {old.message}"
    answers_known = new.output_digest or rules.evidence is not Evidence.FOREIGN
    if old.output_digest and answers_known and old.output_digest != new.output_digest:
        change = "changed" if new.output_digest else "is no longer recorded"
        return Verdict.FAILED, f"its answer {change}; if that is meant, raise its `version`"
    if rules.evidence is not Evidence.FOREIGN and (
        lost := metrics.no_longer_gated(old.metrics, new.metrics)
    ):
        return Verdict.FAILED, (
            f"the gated counter {lost[0]} is gone, not finite or has lost its direction; "
            "if that is meant, raise the case's `version`"
        )
    if _units(old).isdisjoint(_units(new)) and (_units(old) or _units(new)):
        before, after = (", ".join(sorted(_units(side))) or "nothing" for side in (old, new))
        return Verdict.FAILED, f"cannot compare {after} with the baseline's {before}"
    return None


def _units(result: CaseResult) -> set[str]:
    if result.status is Status.TIMED:
        return {"seconds"}
    return {metric.unit or name for name, metric in result.metrics.items()}


def _judge_time(
    name: str,
    old: CaseResult,
    new: CaseResult,
    rules: Rules,
    tolerance: metrics.Tolerance,
    log_ratios: Sequence[float],
) -> CaseComparison:
    assert old.wall_seconds is not None
    assert new.wall_seconds is not None
    evidence, threshold = rules.evidence, tolerance.threshold
    pairs = len(log_ratios)
    if pairs > 1:
        estimate = intervals.across_pairs(log_ratios)
        interval = intervals.interval_of(estimate, threshold, rules.false_alarm_rate)
    elif rules.already_paired and new.paired:
        evidence, interval, pairs = Evidence.PAIRED, new.paired, len(new.samples)
    elif min(sum(map(len, side.samples)) for side in (old, new)) < 2:
        evidence, threshold = Evidence.SINGLE, max(threshold, metrics.SINGLE_NUMBER_THRESHOLD)
        interval = Interval(*[new.wall_seconds / old.wall_seconds] * 3)
    elif old.samples == new.samples:  # one measurement, given twice: nothing can have drifted
        interval = Interval(1.0, 1.0, 1.0)
    elif drift.are_paced(old, new):
        estimate, drifted = drift.at_equal_pace(old, new, rules.drift)
        interval = intervals.interval_of(estimate, threshold, rules.false_alarm_rate, drifted)
    else:
        center = math.log(new.wall_seconds) - math.log(old.wall_seconds)
        estimate = intervals.across_runs(old.samples, new.samples, center)
        drifted = drift.unmeasured(rules.drift)
        interval = intervals.interval_of(estimate, threshold, rules.false_alarm_rate, drifted)
        if interval.low <= 1 + threshold and _few_but_far_apart(old, new, threshold):
            evidence, threshold = Evidence.SINGLE, max(threshold, metrics.SINGLE_NUMBER_THRESHOLD)
            interval = Interval(*[interval.ratio] * 3)

    verdict, reason = intervals.verdict_of(interval, threshold), ""
    judged: tuple[MetricComparison, ...] = ()
    if old.metrics and new.metrics:
        tolerance = dataclasses.replace(tolerance, time=interval)
        if rules.evidence is Evidence.STORED:
            drifted = drift.of_unknown_work(old, new, rules.drift)
            tolerance = dataclasses.replace(tolerance, drift=drifted)
        judged = metrics.judge_metrics(old.metrics, new.metrics, tolerance)
    if verdict is not Verdict.REGRESSED and (worse := _describe(judged, Verdict.REGRESSED)):
        verdict, reason = Verdict.REGRESSED, worse
    # Other tools' gated metrics are mostly rates, which only repeat the time.
    unsettled = _describe(judged, Verdict.INCONCLUSIVE)
    if unsettled and verdict is not Verdict.REGRESSED and rules.evidence is not Evidence.FOREIGN:
        verdict, reason = Verdict.INCONCLUSIVE, unsettled
    return CaseComparison(
        name,
        verdict,
        interval,
        threshold,
        evidence,
        pairs,
        reason,
        metrics=judged,
        old=old,
        new=new,
    )


def _few_but_far_apart(old: CaseResult, new: CaseResult, threshold: float) -> bool:
    """A second sample must not excuse a slowdown that any one number a side would show."""
    before, after = ([sample for group in side.samples for sample in group] for side in (old, new))
    gap = 1 + max(threshold, metrics.SINGLE_NUMBER_THRESHOLD)
    return min(len(before), len(after)) < _FEW_SAMPLES and min(after) > gap * max(before)


def _judge_other_unit(
    name: str, old: CaseResult, new: CaseResult, rules: Rules, tolerance: metrics.Tolerance
) -> CaseComparison:
    """A case without a time is as good as its worst metric."""
    judged = metrics.judge_metrics(old.metrics, new.metrics, tolerance)
    case = CaseComparison(name, Verdict.INCONCLUSIVE, None, tolerance.threshold, old=old, new=new)
    directed = [metric for metric in judged if metric.verdict]
    if not directed:
        reason = "not judged: whether more or less is better is unknown"
        return dataclasses.replace(case, reason=reason, metrics=judged)
    worst = min(directed, key=lambda metric: _WORST_FIRST.index(metric.verdict))
    assert worst.verdict is not None
    before, after = old.metrics[worst.name], new.metrics[worst.name]
    if not metrics.has_samples(before, after):
        threshold = max(case.threshold, metrics.SINGLE_NUMBER_THRESHOLD)
        case = dataclasses.replace(case, threshold=threshold, evidence=Evidence.SINGLE)
    return dataclasses.replace(
        case,
        verdict=worst.verdict,
        interval=metrics.interval_of_metric(before, after, tolerance),
        evidence=case.evidence or rules.evidence,
        reason=_describe([worst], worst.verdict),
        metrics=(worst, *(metric for metric in judged if metric is not worst)),
    )


def _describe(judged: Sequence[MetricComparison], verdict: Verdict) -> str:
    return "; ".join(
        f"{metric.name} went from {metric.old:.6g} to {metric.new:.6g} {metric.unit}".rstrip()
        for metric in judged
        if metric.verdict is verdict
    )
