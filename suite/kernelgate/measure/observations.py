"""Turns what workers replied into results, and several processes' results into one."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from kernelgate.judge.answers import find_mismatch
from kernelgate.results.model import PEAK_MEMORY, VARYING_ANSWER, CaseResult, Metric, Status
from kernelgate.worker.protocol import Counters, Ended, Reported


def failure(name: str, ended: Ended, fault: str = "") -> CaseResult | None:
    """Return the result of a case that failed or was skipped. `fault` is the driver's finding."""
    if ended.skip_reason is not None:
        return CaseResult(name, Status.SKIPPED, ended.skip_reason)
    message = ended.error or fault
    return CaseResult(name, Status.ERROR, message) if message else None


def impossible_time(seconds: float) -> str:
    return f"its time was {seconds:g} s; a time must be positive and finite"


def reported(report: Reported, paces: tuple[float, ...]) -> CaseResult:
    seconds = report.wall_seconds
    if seconds is not None and not (math.isfinite(seconds) and seconds > 0):
        return CaseResult(report.name, Status.ERROR, impossible_time(seconds))
    metrics = metrics_of(report.counters, report.unit)
    if report.peak_bytes is not None:
        metrics[PEAK_MEMORY] = Metric(report.peak_bytes, "B", "lower")
    return CaseResult(
        report.name,
        Status.NOT_TIME if seconds is None else Status.TIMED,
        report.warning,
        wall_seconds=seconds,
        samples=((seconds,),) if seconds else (),
        paces=paces if seconds else (),
        cpu_seconds=report.cpu_seconds,
        iterations=report.iterations,
        label=report.label,
        metrics=metrics,
    )


def metrics_of(counters: Counters, unit: str = "") -> dict[str, Metric]:
    return {name: Metric(value, unit, better) for name, (value, better) in counters.items()}


def within_process(calls: Sequence[CaseResult]) -> CaseResult:
    """Join repeated calls in one process, which remain one observation."""
    joined = combine(calls)
    samples = tuple(sample for group in joined.samples for sample in group)
    paces = (statistics.median(joined.paces),) if joined.paces else ()
    return dataclasses.replace(joined, samples=(samples,) if samples else (), paces=paces)


def combine(observations: Sequence[CaseResult]) -> CaseResult:
    """Join one case's results from several processes. A failure in any is the result."""
    for status in (Status.ERROR, Status.SKIPPED):
        if ended := next((seen for seen in observations if seen.status is status), None):
            return ended
    first = observations[0]
    answered = next((seen for seen in observations if seen.output_digest), first)
    varies = any(
        find_mismatch(answered.answers, seen.answers)
        for seen in observations
        if seen.output_digest not in ("", answered.output_digest)
    )
    return dataclasses.replace(
        first,
        wall_seconds=_median(seen.wall_seconds for seen in observations),
        samples=tuple(group for seen in observations for group in seen.samples),
        paces=tuple(pace for seen in observations for pace in seen.paces),
        cpu_seconds=_median(seen.cpu_seconds for seen in observations),
        iterations=sum(seen.iterations for seen in observations),
        metrics=_combine_metrics([seen.metrics for seen in observations]),
        cost_seconds=_median(seen.cost_seconds for seen in observations),
        output_digest=VARYING_ANSWER if varies else answered.output_digest,
        answers=() if varies else answered.answers,
        costs=_combine_metrics([seen.costs for seen in observations]),
    )


def _combine_metrics(tables: Sequence[Mapping[str, Metric]]) -> dict[str, Metric]:
    combined = {}
    for name, metric in {
        name: metric for table in tables for name, metric in table.items()
    }.items():
        values = tuple(table[name].value for table in tables if name in table)
        samples = values if metric.better else ()  # only judging needs them
        combined[name] = Metric(statistics.median(values), metric.unit, metric.better, samples)
    return combined


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
