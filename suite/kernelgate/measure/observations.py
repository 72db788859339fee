"""Turns what workers replied into results, and several processes' results into one."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from kernelgate.measure.sampling import Sampler
from kernelgate.results.model import (
    BYTES_PER_SECOND,
    ITEMS_PER_SECOND,
    PEAK_MEMORY,
    CaseResult,
    Metric,
    Status,
)
from kernelgate.worker.protocol import Message


def results_of(sampler: Sampler) -> list[CaseResult]:
    """What one process measured: one result, or one for each report of a self-timed case."""
    ending = sampler.ending
    assert ending is not None
    if ending["kind"] in ("failed", "skipped"):
        status = Status.ERROR if ending["kind"] == "failed" else Status.SKIPPED
        return [CaseResult(sampler.name, status, ending["message"])]
    if sampler.fault:
        return [CaseResult(sampler.name, Status.ERROR, sampler.fault)]
    if ending["kind"] == "reports":
        nothing = CaseResult(sampler.name, Status.ERROR, "it reported no result")
        return [_reported(report, sampler) for report in ending["reports"]] or [nothing]

    wall_seconds = statistics.median(sampler.wall_seconds)
    metrics = _counters(ending["counters"])
    rates = [(ITEMS_PER_SECOND, "items", "items/s"), (BYTES_PER_SECOND, "size_bytes", "B/s")]
    for name, key, unit in rates:
        if ending[key] is not None:
            metrics[name] = Metric(ending[key] / ending["iterations"] / wall_seconds, unit)
    if sampler.peak_bytes is not None:
        metrics[PEAK_MEMORY] = Metric(sampler.peak_bytes, "B", "lower")
    result = CaseResult(
        sampler.name,
        wall_seconds=wall_seconds,
        samples=(tuple(sampler.wall_seconds),),
        paces=(sampler.pace_seconds,),
        cpu_seconds=statistics.median(sampler.cpu_seconds),
        iterations=sampler.timed_iterations,
        label=ending["label"],
        metrics=metrics,
        first_call_seconds=sampler.first_call_seconds,
        output_digest=ending["output_digest"],
    )
    return [result]


def _reported(report: Message, sampler: Sampler) -> CaseResult:
    seconds = report["wall_seconds"]
    result = CaseResult(
        report["name"],
        cpu_seconds=report["cpu_seconds"],
        iterations=report["iterations"],
        label=report["label"],
        metrics=_counters(report["counters"]),
    )
    if seconds is None:
        return dataclasses.replace(result, status=Status.NOT_TIME)
    if not (math.isfinite(seconds) and seconds > 0):
        message = f"its time was {seconds:g} s; a time must be positive and finite"
        return CaseResult(report["name"], Status.ERROR, message)
    return dataclasses.replace(
        result, wall_seconds=seconds, samples=((seconds,),), paces=(sampler.pace_seconds,)
    )


def _counters(counters: Message) -> dict[str, Metric]:
    return {name: Metric(value, better=better) for name, (value, better) in counters.items()}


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
    return dataclasses.replace(
        first,
        wall_seconds=_median(seen.wall_seconds for seen in observations),
        samples=tuple(group for seen in observations for group in seen.samples),
        paces=tuple(pace for seen in observations for pace in seen.paces),
        cpu_seconds=_median(seen.cpu_seconds for seen in observations),
        iterations=sum(seen.iterations for seen in observations),
        metrics=_combine_metrics([seen.metrics for seen in observations]),
        cost_seconds=_median(seen.cost_seconds for seen in observations),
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
