"""What a waiver excuses. Its ceiling acts as the threshold of its quantity, or else of all."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelgate.judge import why
from kernelgate.judge.comparison import BLIND_SPOT, hidden_slowdown
from kernelgate.judge.losses import Loss, loss_of_memory, losses_of
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.judge.paired import MEMORY_QUANTITIES, SURE_PAIRS, Criteria, Decision
from kernelgate.judge.policy import DEFAULT_THRESHOLD, Waiver
from kernelgate.results.quantities import MEMORY


@dataclass(frozen=True)
class Standing:
    """Where a case's quantities lie against a ceiling."""

    is_past: bool  # the whole interval of one of them lies beyond it
    worst: float  # the largest loss that any interval allows, as a fraction


def highest(waivers: Sequence[Waiver], quantity: str = "") -> Waiver | None:
    """Return the waiver that accepts most of a quantity, so that adding one always works."""
    covering = (waiver for waiver in waivers if waiver.quantity in ("", quantity))
    return max(covering, key=lambda waiver: waiver.up_to or math.inf, default=None)


def standing_of_pairs(decision: Decision, ceiling: float) -> Standing:
    suspect = [
        finding
        for finding in decision.findings.values()
        if finding.counts and finding.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE)
    ]
    return Standing(
        any(
            waiver.verdict is Verdict.REGRESSED and waiver.interval.low > 1 + ceiling
            for waiver in suspect
        ),
        max((waiver.interval.high - 1 for waiver in suspect), default=0.0),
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


def apply_by_quantity(
    case: CaseComparison, waivers: Sequence[Waiver], decision: Decision | None, *, strict: bool
) -> CaseComparison:
    """Excuse the case only if each of its losses is accepted, or is unproven and small."""
    losses = _losses_in_pairs(decision) if decision else losses_of(case)
    if decision and MEMORY in losses and losses[MEMORY].is_proven:
        losses[MEMORY] = loss_of_memory(case) or losses[MEMORY]
    reasons: list[why.Reason] = []
    excuses: list[why.Reason] = []
    is_red = is_open = False
    for quantity, loss in losses.items():
        worst = loss.interval.high - 1
        if (waiver := highest(waivers, quantity)) is None:
            is_red |= loss.is_proven
            is_open |= strict or worst >= BLIND_SPOT
            reasons += [why.Unwaived(quantity)] if loss.is_proven else []
            continue
        is_past = loss.is_proven and loss.interval.low > 1 + (waiver.up_to or math.inf)
        alone = dataclasses.replace(case, reasons=())
        alone = apply_waiver(alone, waiver, Standing(is_past, worst), strict=strict)
        reasons += [why.Unwaived(quantity), *alone.reasons] if is_past else alone.reasons
        excuses += [alone.excuse] if alone.excuse else []
        is_red |= is_past
        is_open |= not alone.excuse
    case = dataclasses.replace(case, reasons=(*case.reasons, *reasons))
    if is_red:
        return case
    if is_open:
        return dataclasses.replace(case, verdict=Verdict.INCONCLUSIVE)
    return dataclasses.replace(case, excuse=excuses[0] if excuses else None)


def _losses_in_pairs(decision: Decision) -> dict[str, Loss]:
    losses: dict[str, Loss] = {}
    for name, finding in decision.findings.items():
        quantity = MEMORY if name in MEMORY_QUANTITIES else name
        is_proven = finding.verdict is Verdict.REGRESSED
        is_open = finding.verdict is Verdict.INCONCLUSIVE and quantity not in losses
        if finding.counts and (is_proven or is_open):
            losses[quantity] = Loss(finding.interval, is_proven)
    return losses


def wants_more_pairs(decision: Decision, waivers: Sequence[Waiver], pairs: int) -> bool:
    """Tell whether to go on measuring. A waived loss goes on only to settle its ceiling."""
    if any(waiver.quantity for waiver in waivers):
        return _wants_more_by_quantity(decision, waivers, pairs)
    waiver = highest(waivers)
    if waiver is None or (decision.wants_more and pairs < SURE_PAIRS):
        return decision.wants_more
    if waiver.up_to is None or pairs >= Criteria(waiver.up_to).looks()[-1]:
        return False
    standing = standing_of_pairs(decision, waiver.up_to)
    return not standing.is_past and standing.worst > waiver.up_to


def _wants_more_by_quantity(decision: Decision, waivers: Sequence[Waiver], pairs: int) -> bool:
    # `decide` stops at the first proven loss, but here the others may still turn the gate red.
    is_open = any(finding.wants_more for finding in decision.findings.values())
    for quantity, loss in _losses_in_pairs(decision).items():
        if not loss.is_proven:
            continue
        if (waiver := highest(waivers, quantity)) is None:
            return decision.wants_more
        if waiver.up_to and quantity != MEMORY:  # which is sized without an interval
            if loss.interval.low > 1 + waiver.up_to:
                return decision.wants_more
            is_open |= loss.interval.high > 1 + waiver.up_to
    return decision.wants_more or (is_open and pairs < Criteria(DEFAULT_THRESHOLD).looks()[-1])
