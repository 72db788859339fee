"""A pair of processes, reduced to one log-ratio for each quantity: the unit of paired evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kernelgate.judge import intervals
from kernelgate.results import quantities
from kernelgate.results.model import CaseResult

# Differences up to these sizes count as none. Free lists move Python's allocations by a few
# kilobytes. Resident memory moves by a huge page, and counts only beyond one.
SLACK = {
    quantities.TRACED_MEMORY: 64 << 10,
    quantities.MEMORY: 3 << 20,
    quantities.LEAK: 8,
    quantities.IMPORT: 0.01,
    quantities.IMPORT_MEMORY: 3 << 20,
    quantities.SUITE_IMPORT: 0.01,
    quantities.COMPILE: 0.01,
    quantities.SETUP: 0.001,
    quantities.FIRST_CALL: 0.001,
}


@dataclass(frozen=True, slots=True)
class Observation:
    """What one process measured of one case."""

    result: CaseResult
    watched_seconds: float = 0.0
    # The slices' CPU times, where other programs make their wall times scatter.
    cpu_samples: tuple[float, ...] = ()
    background: bool = False  # its threads or children worked between its slices too
    passing_seconds: float = (
        0.0  # of its round, for tracing and calls that the next should not need
    )


@dataclass(frozen=True, slots=True)
class Pair:
    """Log-ratios are of new to old, with the sign turned so that more is worse."""

    log_ratios: Mapping[str, float]  # by quantity; that of time is of a typical slice
    total: float = 0.0  # of time, with every slice counted
    crowded_cpu: float | None = None  # of `cpu_samples`
    watched_seconds: float = 0.0
    long: bool = False  # it was watched for longer than usual, to meet rare costs


def pair_of(old: Observation, new: Observation, *, long: bool) -> Pair:
    before = quantities.quantities_of(old.result)
    log_ratios = {}
    for name, metric in quantities.quantities_of(new.result).items():
        if name == quantities.PAGE_FAULTS:  # They explain a time, and are no fault in themselves.
            continue
        if metric.better and name in before and before[name].unit == metric.unit:
            values = before[name].value, metric.value
            if all(map(math.isfinite, values)):
                sign = 1 if metric.better == "lower" else -1
                log_ratios[name] = sign * log_ratio(*values, SLACK.get(name, 0))
    total, cpu = 0.0, None
    if quantities.TIME in log_ratios:
        slices = old.result.samples[0], new.result.samples[0]
        log_ratios[quantities.TIME] = intervals.within_pair(*slices)
        total = intervals.of_totals(*slices)
    if old.cpu_samples and new.cpu_samples:
        cpu = intervals.within_pair(old.cpu_samples, new.cpu_samples)
    return Pair(log_ratios, total, cpu, min(old.watched_seconds, new.watched_seconds), long)


def log_ratio(old: float, new: float, slack: float) -> float:
    if abs(new - old) <= slack:
        return 0.0
    if slack or min(old, new) > 0:
        return math.log(max(new, slack)) - math.log(max(old, slack))
    # A count may be zero or negative. A small relative change is close to a log-ratio.
    return (new - old) / max(abs(old), abs(new))
