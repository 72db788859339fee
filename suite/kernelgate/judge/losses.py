"""The gated quantities in which a case is worse, or may be."""

import math
from dataclasses import dataclass

from kernelgate.judge import why
from kernelgate.judge.intervals import turned
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Verdict
from kernelgate.judge.paired import WARNING_QUANTITIES
from kernelgate.judge.pairs import SLACK, log_ratio
from kernelgate.results.model import PEAK_MEMORY, Interval, Status
from kernelgate.results.quantities import MEMORY, TIME, TRACED_MEMORY, quantity_of


@dataclass(frozen=True)
class Loss:
    interval: Interval  # how many times worse; infinite for a rise from zero
    is_proven: bool


def losses_of(case: CaseComparison) -> dict[str, Loss]:
    """Return the losses by quantity, that of time first."""
    losses = {}
    interval, limit = case.interval, 1 + case.threshold
    if is_timed(case) and interval and interval.high > limit:
        losses[TIME] = Loss(interval, interval.low > limit)
    for metric in case.metrics:
        is_proven = metric.verdict is Verdict.REGRESSED
        if interval and stands_for_time(metric, case):
            if is_proven or metric.verdict is Verdict.INCONCLUSIVE:
                losses[quantity_of(metric.name)] = Loss(turned(interval, metric.better), is_proven)
        elif is_proven:
            losses[quantity_of(metric.name)] = Loss(_point(_times_worse(metric)), True)
        # Other tools' gated metrics are mostly rates, which only repeat the time.
        elif metric.worst_ratio and case.evidence is not Evidence.FOREIGN:
            unproven = Interval(_times_worse(metric), 0, metric.worst_ratio)
            losses[quantity_of(metric.name)] = Loss(unproven, False)
    if MEMORY in losses and losses[MEMORY].is_proven:
        losses[MEMORY] = loss_of_memory(case) or losses[MEMORY]
    return losses | _gated_costs(case)


def likely_losses(case: CaseComparison) -> dict[str, Loss]:
    """Return the losses whose best estimate lies beyond the threshold."""
    losses = losses_of(case).items()
    return {name: loss for name, loss in losses if loss.interval.ratio > 1 + case.threshold}


def loss_of_memory(case: CaseComparison) -> Loss | None:
    """Size it by the whole peak. The traced part alone may grow a hundredfold as that doubles."""
    old, new = (side and side.metrics.get(PEAK_MEMORY) for side in (case.old, case.new))
    if not (old and new):
        return None
    least_bytes = SLACK[TRACED_MEMORY]
    return Loss(_point(max(new.value, least_bytes) / max(old.value, least_bytes)), True)


def is_timed(case: CaseComparison) -> bool:
    return case.new is None or case.new.status is not Status.NOT_TIME


def stands_for_time(metric: MetricComparison, case: CaseComparison) -> bool:
    """Return whether the case's interval is this metric's."""
    return not is_timed(case) and metric is case.metrics[0] and metric.verdict is not None


def _gated_costs(case: CaseComparison) -> dict[str, Loss]:
    if not (case.old and case.new):
        return {}
    old, new = case.old.costs, case.new.costs
    ratios = {
        name: math.exp(log_ratio(old[name].value, new[name].value, SLACK[name]))
        for name in WARNING_QUANTITIES
        if name in old and name in new
    }
    gated = [reason.quantity for reason in case.reasons if isinstance(reason, why.Gated)]
    if any(isinstance(reason, why.Joined) for reason in case.reasons):  # it hides which are gated
        gated = [name for name, ratio in ratios.items() if ratio > 2]
    return {name: Loss(_point(ratios.get(name, math.inf)), True) for name in gated}


def _times_worse(metric: MetricComparison) -> float:
    old, new = (metric.new, metric.old) if metric.better == "higher" else (metric.old, metric.new)
    if min(old, new) > 0:
        return new / old
    return math.inf if new > old else 1.0


def _point(ratio: float) -> Interval:
    return Interval(ratio, ratio, ratio)
