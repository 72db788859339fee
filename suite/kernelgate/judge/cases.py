"""The verdict on one case: from its pairs where it has any, else from its two results."""

import dataclasses
import datetime
import math
from collections.abc import Collection
from dataclasses import dataclass

from kernelgate.judge import answers, drift, intervals, metrics, waivers, why
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Verdict
from kernelgate.judge.paired import MEMORY_QUANTITIES, WARNING_QUANTITIES, Decision, View
from kernelgate.judge.policy import Policy
from kernelgate.judge.why import Reason
from kernelgate.results.model import PEAK_MEMORY, VARYING_ANSWER, CaseResult, Interval, Status
from kernelgate.results.quantities import PAGE_FAULTS, TIME, quantities_of, quantity_of

_FEW_SAMPLES = 5
# A page fault takes at least this long. Faults are named if they make up this much of a slowdown.
_PAGE_FAULT_SECONDS, _PAGE_FAULT_SHARE = 0.25e-6, 0.05
_WORST_FIRST = (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.IMPROVED, Verdict.UNCHANGED, None)
_VIEWS = {View.TYPICAL: (), View.TOTAL: (why.ByTotalTime(),), View.CPU: (why.ByCpuTime(),)}


@dataclass(frozen=True)
class Rules:
    """What is the same for every case of a comparison."""

    policy: Policy
    today: datetime.date
    evidence: Evidence  # the best that a case can have
    # The rest is for cases without pairs.
    false_alarm_rate: float  # one case's share
    drift: intervals.Drift = intervals.NO_DRIFT
    comparable: bool = True
    already_paired: bool = False  # the new results hold their ratios against these very old ones
    strict: bool = False


def match_names(old: Collection[str], new: Collection[str], policy: Policy) -> dict[str, str]:
    """Return the baseline's names, by what each is called today."""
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
    decision: Decision | None = None,
) -> CaseComparison:
    """`decision` is what the case's pairs showed, where the sides ran in pairs."""
    threshold = rules.policy.threshold_for(name)
    if unmeasured := _without_measuring(old, new, rules, is_paired=decision is not None):
        verdict, reasons = unmeasured
        names = filter(None, (name, old.name, old.selector)) if old else ()
        removable = verdict in (Verdict.MISSING, Verdict.SKIPPED)
        excuse = why.Removed() if removable and any(map(rules.policy.is_removed, names)) else None
        case = CaseComparison(name, verdict, None, threshold, reasons=reasons, excuse=excuse)
        return _with_results(case, old, new)

    assert old is not None
    assert new is not None
    if decision and not any(finding.counts for finding in decision.findings.values()):
        decision = None
    if decision:
        case = _judge_pairs(name, old, new, threshold, decision)
    else:
        case = _judge_results(name, old, new, rules, threshold)
    verdict, reasons = (
        (case.verdict, case.reasons) if rules.comparable else (Verdict.INCONCLUSIVE, ())
    )
    if _is_redefined(old, new, rules):
        reasons = (*reasons, _change_of_version(old, new))
    elif answers.is_partly_checked(old.answers, new.answers):
        reasons = (*reasons, why.AnswerPartlyChecked())
    if old.name != new.name:
        reasons = (*reasons, why.Renamed(old.name))
    case = _with_results(dataclasses.replace(case, verdict=verdict, reasons=reasons), old, new)
    in_force = rules.policy.waivers_for(name, rules.today)
    if verdict not in (Verdict.REGRESSED, Verdict.INCONCLUSIVE):
        return case
    if rules.comparable and any(waiver.quantity for waiver in in_force):
        return waivers.apply_by_quantity(case, in_force, decision, strict=rules.strict)
    if (waiver := waivers.highest(in_force)) is None:
        return case
    if waiver.up_to is None or not rules.comparable:
        standing = None
    elif decision:
        standing = waivers.standing_of_pairs(decision, waiver.up_to)
    else:
        at_ceiling = _judge_results(name, old, new, rules, max(threshold, waiver.up_to))
        standing = waivers.standing_of_stored(dataclasses.replace(at_ceiling, new=new))
    return waivers.apply_waiver(case, waiver, standing, strict=rules.strict)


def _with_results(
    case: CaseComparison, old: CaseResult | None, new: CaseResult | None
) -> CaseComparison:
    """The answers have been judged, and would add megabytes to a shard's report."""
    old, new = (
        dataclasses.replace(result, answers=()) if result and result.answers else result
        for result in (old, new)
    )
    return dataclasses.replace(case, old=old, new=new)


def _judge_results(
    name: str, old: CaseResult, new: CaseResult, rules: Rules, threshold: float
) -> CaseComparison:
    tolerance = metrics.Tolerance(threshold, rules.false_alarm_rate, rules.drift)
    judge = _judge_time if new.status is Status.TIMED else _judge_other_unit
    return judge(name, old, new, rules, tolerance)


def _without_measuring(
    old: CaseResult | None, new: CaseResult | None, rules: Rules, *, is_paired: bool
) -> tuple[Verdict, tuple[Reason, ...]] | None:
    """Return the verdict and its reasons, if there are no two measurements to set side by side."""
    if new is None:
        # A program that fails is one case under its own name, and the other side has no such case.
        if old is not None and old.status is Status.ERROR:
            return Verdict.MISSING, (why.FailedAndGone(old.message),)
        return Verdict.MISSING, (why.OnlyInBaseline(),)
    if new.ended_early:
        verdict = Verdict.FAILED if new.status is Status.ERROR else Verdict.SKIPPED
        return verdict, (why.Quoted(new.message),) if new.message else ()
    if old is None:
        return Verdict.NEW, ()
    # A raised version accepts a changed answer. Only pairs can still tell of the time.
    is_redefined = _is_redefined(old, new, rules)
    is_replayed_failure = old.status is Status.ERROR and rules.evidence is Evidence.PAIRED
    if is_redefined and not is_paired and not is_replayed_failure:
        return Verdict.REDEFINED, (_change_of_version(old, new),)
    if old.status is Status.ERROR:
        return Verdict.FAILED, (why.FailedInBaseline(old.message),)
    if old.status is Status.SKIPPED:
        return Verdict.NEW, (why.SkippedInBaseline(old.message),)
    if is_redefined:
        return None
    ours = rules.evidence is not Evidence.FOREIGN
    digests = {old.output_digest, new.output_digest}
    has_answers = old.output_digest and (new.output_digest or ours)
    if has_answers and len(digests) > 1 and VARYING_ANSWER not in digests:
        if not new.output_digest:
            return Verdict.FAILED, (why.AnswerDropped(), why.RaiseVersion())
        if mismatch := answers.find_mismatch(old.answers, new.answers):
            how = [why.AnswerDiffers(mismatch)] if mismatch.changes else []
            return Verdict.FAILED, (why.AnswerChanged(), *how, why.RaiseVersion())
    if ours and (lost := metrics.no_longer_gated(old.metrics, new.metrics)):
        return Verdict.FAILED, (why.CounterDropped(lost[0]), why.RaiseVersion())
    if _units(old).isdisjoint(_units(new)) and (_units(old) or _units(new)):
        return Verdict.FAILED, (
            why.UnitsDiffer(*(tuple(sorted(_units(result))) for result in (old, new))),
        )
    return None


def _is_redefined(old: CaseResult, new: CaseResult, rules: Rules) -> bool:
    """A stored result may have lost its version. A replayed case that has none never had one."""
    is_known = rules.evidence is Evidence.PAIRED or bool(old.version and new.version)
    return is_known and old.version != new.version


def _change_of_version(old: CaseResult, new: CaseResult) -> Reason:
    return why.VersionChanged(old.version or "none", new.version or "none")


def _units(result: CaseResult) -> set[str]:
    if result.status is Status.TIMED:
        return {"seconds"}
    return {metric.unit or name for name, metric in result.metrics.items()}


def _judge_pairs(
    name: str, old: CaseResult, new: CaseResult, threshold: float, decision: Decision
) -> CaseComparison:
    compared = [
        _paired_metric(metric, old, new, decision)
        for metric in new.metrics
        if metric in old.metrics
    ]
    compared.sort(key=lambda metric: metric.verdict is None)
    if TIME in decision.findings:
        finding, better = decision.findings[TIME], None
    else:  # the worst metric speaks for a case without a time, or else a cost that is gated
        compared.sort(key=lambda metric: _WORST_FIRST.index(metric.verdict))
        judged = [
            (quantity_of(metric.name), metric.better) for metric in compared if metric.verdict
        ]
        counted = (
            (quantity, None) for quantity, finding in decision.findings.items() if finding.counts
        )
        quantity, better = judged[0] if judged else next(counted)
        finding = decision.findings[quantity]
    gated = [
        why.Gated(quantity)
        for quantity in WARNING_QUANTITIES
        if (found := decision.findings.get(quantity))
        and found.counts
        and found.verdict is Verdict.REGRESSED
    ]
    return CaseComparison(
        name,
        decision.verdict,
        intervals.turned(finding.interval, better),
        threshold,
        Evidence.PAIRED,
        finding.pairs,
        (*gated, *_VIEWS[decision.view], *_page_faults(old, new, decision)),
        metrics=tuple(compared),
    )


def _page_faults(old: CaseResult, new: CaseResult, decision: Decision) -> list[Reason]:
    if TIME not in decision.regressed or PAGE_FAULTS not in old.costs.keys() & new.costs.keys():
        return []
    before, after = (result.costs[PAGE_FAULTS].value for result in (old, new))
    lost_seconds = (new.wall_seconds or 0) - (old.wall_seconds or 0)
    matter = (after - before) * _PAGE_FAULT_SECONDS > _PAGE_FAULT_SHARE * lost_seconds
    return [why.PageFaults(before, after)] if matter and after > max(1, 2 * before) else []


def _paired_metric(
    name: str, old: CaseResult, new: CaseResult, decision: Decision
) -> MetricComparison:
    """Peak memory is judged twice: in all, and more finely in the part that can be traced."""
    views = MEMORY_QUANTITIES if name == PEAK_MEMORY else (quantity_of(name),)
    findings = {view: decision.findings[view] for view in views if view in decision.findings}
    if not findings:
        return metrics.comparison_of(name, old.metrics[name], new.metrics[name], None)
    view = min(
        findings,
        key=lambda name: (not findings[name].counts, _WORST_FIRST.index(findings[name].verdict)),
    )
    finding, (before, after) = (
        findings[view],
        (quantities_of(result)[view] for result in (old, new)),
    )
    is_open = finding.counts and finding.verdict is Verdict.INCONCLUSIVE
    worst_ratio = finding.interval.high if is_open else None
    return metrics.comparison_of(name, before, after, finding.verdict, worst_ratio)


def _judge_time(
    name: str, old: CaseResult, new: CaseResult, rules: Rules, tolerance: metrics.Tolerance
) -> CaseComparison:
    assert old.wall_seconds is not None
    assert new.wall_seconds is not None
    evidence, threshold, pairs = rules.evidence, tolerance.threshold, 0
    if rules.already_paired and new.paired:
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

    verdict = intervals.verdict_of(interval, threshold)
    judged: tuple[MetricComparison, ...] = ()
    if old.metrics and new.metrics:
        tolerance = dataclasses.replace(tolerance, time=interval)
        if rules.evidence is Evidence.STORED:
            drifted = drift.of_unknown_work(old, new, rules.drift)
            tolerance = dataclasses.replace(tolerance, drift=drifted)
        judged = metrics.judge_metrics(old, new, tolerance)
    verdicts = {verdict, *(metric.verdict for metric in judged)}
    if Verdict.REGRESSED in verdicts:
        verdict = Verdict.REGRESSED
    # Other tools' gated metrics are mostly rates, which only repeat the time.
    elif Verdict.INCONCLUSIVE in verdicts and rules.evidence is not Evidence.FOREIGN:
        verdict = Verdict.INCONCLUSIVE
    return CaseComparison(name, verdict, interval, threshold, evidence, pairs, metrics=judged)


def _few_but_far_apart(old: CaseResult, new: CaseResult, threshold: float) -> bool:
    """A second sample must not excuse a slowdown that any one number a side would show."""
    before, after = ([sample for group in side.samples for sample in group] for side in (old, new))
    gap = 1 + max(threshold, metrics.SINGLE_NUMBER_THRESHOLD)
    return min(len(before), len(after)) < _FEW_SAMPLES and min(after) > gap * max(before)


def _judge_other_unit(
    name: str, old: CaseResult, new: CaseResult, rules: Rules, tolerance: metrics.Tolerance
) -> CaseComparison:
    """A case without a time is as good as its worst metric."""
    judged = metrics.judge_metrics(old, new, tolerance)
    case = CaseComparison(name, Verdict.INCONCLUSIVE, None, tolerance.threshold)
    directed = [metric for metric in judged if metric.verdict]
    if not directed:
        return dataclasses.replace(case, reasons=(why.NoDirection(),), metrics=judged)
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
        metrics=(worst, *(metric for metric in judged if metric is not worst)),
    )
