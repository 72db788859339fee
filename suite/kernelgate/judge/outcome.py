"""From the verdicts of all cases to the one outcome of a comparison."""

import dataclasses
from collections.abc import Sequence

from kernelgate.judge.model import CaseComparison, Comparison, Evidence, Outcome, Verdict
from kernelgate.results.model import Status

# A run whose noise could hide this much is not a pass.
BLIND_SPOT = 0.25
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_JUDGED = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.UNCHANGED, Verdict.INCONCLUSIVE)
_NAMES_SHOWN = 3


def conclude(comparison: Comparison) -> Comparison:
    """Set the outcome and its reason, and put the worst cases first."""
    cases = sorted(comparison.cases, key=_worst_first)
    outcome, reason = _decide(comparison, cases)
    return dataclasses.replace(comparison, outcome=outcome, reason=reason, cases=tuple(cases))


def _worst_first(case: CaseComparison) -> tuple[int, float]:
    ratio = case.interval.ratio if case.interval else 1.0
    return _RANKS[case.verdict], ratio if case.verdict is Verdict.IMPROVED else -ratio


def _decide(comparison: Comparison, cases: Sequence[CaseComparison]) -> tuple[Outcome, str]:
    counted = [case for case in cases if not case.excuse]
    compared = [case for case in cases if case.verdict in _JUDGED and case.evidence]
    regressed = _having(Verdict.REGRESSED, counted)
    newly_skipped = [
        case
        for case in _having(Verdict.SKIPPED, counted)
        if case.old is not None and case.old.status is not Status.SKIPPED
    ]
    faults = [
        *comparison.errors,
        *_sentence(_having(Verdict.FAILED, counted), "failed"),
        *_sentence(_having(Verdict.MISSING, counted), "went missing"),
        *_sentence(newly_skipped, "became skipped"),
    ]
    # A shard may hold only new cases; `merge` asks the question of the whole.
    is_shard = comparison.selection is not None and comparison.selection.shard is not None
    if not compared and not is_shard:
        faults.append("Nothing was compared.")
    if faults:
        return Outcome.ERROR, " ".join(faults + _sentence(regressed, "regressed"))
    if regressed:
        return Outcome.REGRESSION, _sentence(regressed, "regressed")[0]
    if comparison.incomparable:
        return Outcome.INCONCLUSIVE, " ".join(comparison.incomparable)

    undecided = _having(Verdict.INCONCLUSIVE, counted)
    if blind := [case for case in undecided if _hidden_slowdown(case) >= BLIND_SPOT]:
        return (
            Outcome.INCONCLUSIVE,
            f"Noise could hide a slowdown of {BLIND_SPOT:.0%} or more in {_names(blind)}.",
        )
    if comparison.strict and undecided:
        return Outcome.INCONCLUSIVE, f"--strict accepts no inconclusive case: {_names(undecided)}."
    return Outcome.PASS, _reason_to_pass(compared)


def _reason_to_pass(compared: Sequence[CaseComparison]) -> str:
    watched = [case for case in compared if not case.excuse]
    waived = len(compared) - len(watched)
    reason = f"No regression in {_count(watched)}" + (f"; {waived} waived." if waived else ".")
    weakest = max(watched, key=_hidden_slowdown, default=None)
    if weakest is None or _hidden_slowdown(weakest) <= 0:
        return reason
    return (
        f"{reason} The largest slowdown that could have been missed is "
        f"{_hidden_slowdown(weakest):.1%}, in {weakest.name}."
    )


def _hidden_slowdown(case: CaseComparison) -> float:
    if case.evidence is Evidence.SINGLE:
        return case.threshold
    if case.interval is None:
        return 0.0
    gated = case.metrics if case.evidence is not Evidence.FOREIGN else ()
    is_rate = any(metric.better == "higher" for metric in case.metrics[:1])
    if case.new is not None and case.new.status is Status.NOT_TIME and is_rate:
        return 1 / case.interval.low - 1
    return max([case.interval.high, *(metric.worst_ratio or 0 for metric in gated)]) - 1


def _having(verdict: Verdict, cases: Sequence[CaseComparison]) -> list[CaseComparison]:
    return [case for case in cases if case.verdict is verdict]


def _sentence(cases: Sequence[CaseComparison], happening: str) -> list[str]:
    return [f"{_count(cases)} {happening}: {_names(cases)}."] if cases else []


def _count(cases: Sequence[CaseComparison]) -> str:
    return "1 case" if len(cases) == 1 else f"{len(cases)} cases"


def _names(cases: Sequence[CaseComparison]) -> str:
    names = ", ".join(case.name for case in cases[:_NAMES_SHOWN])
    return names if len(cases) <= _NAMES_SHOWN else f"{names} and {len(cases) - _NAMES_SHOWN} more"
