"""What a waiver excuses. Its ceiling acts as the threshold of every gated quantity of the case."""

import dataclasses
from dataclasses import dataclass

from kernelgate.judge import why
from kernelgate.judge.comparison import BLIND_SPOT, hidden_slowdown
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.judge.paired import SURE_PAIRS, Criteria, Decision
from kernelgate.judge.policy import Waiver


@dataclass(frozen=True)
class Standing:
    """Where a case's quantities lie against a ceiling."""

    is_past: bool  # the whole interval of one of them lies beyond it
    worst: float  # the largest loss that any interval allows, as a fraction


def standing_of_pairs(decision: Decision, ceiling: float) -> Standing:
    suspect = [
        finding
        for finding in decision.findings.values()
        if finding.counts and finding.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE)
    ]
    return Standing(
        any(it.verdict is Verdict.REGRESSED and it.interval.low > 1 + ceiling for it in suspect),
        max((it.interval.high - 1 for it in suspect), default=0.0),
    )


def standing_of_stored(case: CaseComparison) -> Standing:
    """Return the standing of a case that was judged with the ceiling as its threshold."""
    is_open = case.verdict is Verdict.INCONCLUSIVE
    return Standing(case.verdict is Verdict.REGRESSED, hidden_slowdown(case) if is_open else 0.0)


def apply_waiver(
    case: CaseComparison, waiver: Waiver, standing: Standing | None, *, strict: bool
) -> CaseComparison:
    """Excuse the case, unless it is past the ceiling or noise could hide that it is far past."""
    if waiver.up_to is None or standing is None:
        return dataclasses.replace(case, excuse=why.Waived(waiver.expires, waiver.reason))
    if standing.is_past:
        reason = why.PastCeiling(waiver.up_to, waiver.reason)
        return dataclasses.replace(case, reasons=(*case.reasons, reason))
    if standing.worst > waiver.up_to:
        case = dataclasses.replace(case, reasons=(*case.reasons, why.NearCeiling(waiver.up_to)))
        if strict or 1 + standing.worst >= (1 + waiver.up_to) * (1 + BLIND_SPOT):
            return dataclasses.replace(case, verdict=Verdict.INCONCLUSIVE)
    excuse = why.WaivedUpTo(waiver.up_to, waiver.expires, waiver.reason)
    return dataclasses.replace(case, excuse=excuse)


def wants_more_pairs(decision: Decision, waiver: Waiver | None, pairs: int) -> bool:
    """Tell whether to go on measuring. A waived case goes on only to settle its ceiling."""
    if waiver is None or (decision.wants_more and pairs < SURE_PAIRS):
        return decision.wants_more
    if waiver.up_to is None or pairs >= Criteria(waiver.up_to).looks()[-1]:
        return False
    standing = standing_of_pairs(decision, waiver.up_to)
    return not standing.is_past and standing.worst > waiver.up_to
