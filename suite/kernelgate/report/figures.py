"""The figures in a case's row: those of the quantity that gave it its verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kernelgate.judge import why
from kernelgate.judge.losses import Loss, is_timed, likely_losses, losses_of, stands_for_time
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Verdict
from kernelgate.report.text import printable
from kernelgate.report.units import (
    format_bytes,
    format_change,
    format_metric,
    format_range,
    format_ratio,
    format_seconds,
)
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Interval
from kernelgate.results.quantities import TIME, quantity_of

# Rounding two figures to three digits moves their ratio by up to this much.
_ROUNDING = 1.01


@dataclass(frozen=True)
class Figures:
    subject: str  # empty for time
    old: str
    new: str
    interval: Interval | None  # new over old

    @property
    def ratio(self) -> str:
        return format_ratio(self.interval.ratio) if self.interval else ""

    @property
    def range(self) -> str:
        return format_range(self.interval) if self.interval else ""

    @property
    def change(self) -> str:
        return format_change(self.interval.ratio) if self.interval else ""


def figures_of(case: CaseComparison) -> Figures:
    quantity = _deciding_quantity(case)
    for metric in case.metrics:
        if quantity_of(metric.name) == quantity:
            return _of_metric(metric, case)
    if case.old and case.new and quantity in case.old.costs.keys() & case.new.costs.keys():
        old, new = case.old.costs[quantity], case.new.costs[quantity]
        show = format_bytes if new.unit else format_seconds
        return Figures(quantity, show(old.value), show(new.value), _point(old.value, new.value))
    old_seconds, new_seconds = shown_seconds(case)
    return Figures("", format_seconds(old_seconds), format_seconds(new_seconds), case.interval)


def shown_seconds(case: CaseComparison) -> tuple[float | None, float | None]:
    """Return two times whose ratio is the judged one, which that of the medians need not be."""
    old, new = (side.wall_seconds if side else None for side in (case.old, case.new))
    if not (old and new and case.old and case.new):
        return old, new
    if why.ByTotalTime() in case.reasons:
        old, new = _mean_seconds(case.old) or old, _mean_seconds(case.new) or new
    return _agreeing(old, new, case)


def uncovered_losses(case: CaseComparison) -> dict[str, Loss]:
    """Return the proven losses, less those that a waiver is known to accept."""
    losses = {quantity: loss for quantity, loss in losses_of(case).items() if loss.is_proven}
    unwaived = {reason.quantity for reason in case.reasons if isinstance(reason, why.Unwaived)}
    return {quantity: losses[quantity] for quantity in losses if quantity in unwaived} or losses


def metric_title(name: str) -> str:
    return "peak memory" if name == PEAK_MEMORY else name


def _deciding_quantity(case: CaseComparison) -> str:
    if case.verdict is Verdict.REGRESSED and (losses := uncovered_losses(case)):
        return next(iter(losses))
    if case.verdict is Verdict.INCONCLUSIVE and (losses := likely_losses(case) or losses_of(case)):
        return max(losses, key=lambda quantity: losses[quantity].interval.high)
    return quantity_of(case.metrics[0].name) if case.metrics and not is_timed(case) else TIME


def _of_metric(metric: MetricComparison, case: CaseComparison) -> Figures:
    values: Sequence[float] = metric.old, metric.new
    interval = _point(*values) if metric.verdict else None
    if interval and case.interval and stands_for_time(metric, case):
        values, interval = _agreeing(metric.old, metric.new, case), case.interval
    old, new = (printable(format_metric(metric.name, value, metric.unit)) for value in values)
    return Figures(printable(metric_title(metric.name)), old, new, interval)


def _agreeing(old: float, new: float, case: CaseComparison) -> tuple[float, float]:
    ratio = case.interval.ratio if case.interval else 0
    if not 0 < ratio < math.inf or 1 / _ROUNDING <= new / old / ratio <= _ROUNDING:
        return old, new
    if case.evidence is not Evidence.PAIRED:  # the baseline, at the machine's later speed
        return new / ratio, new
    # The pairs give the ratio, and both sides together the level.
    level = math.sqrt(old * new)
    return level / math.sqrt(ratio), level * math.sqrt(ratio)


def _mean_seconds(result: CaseResult) -> float | None:
    samples = [sample for group in result.samples for sample in group]
    return statistics.fmean(samples) if samples else None


def _point(old: float, new: float) -> Interval | None:
    return Interval(*[new / old] * 3) if 0 < old < math.inf and 0 < new < math.inf else None
