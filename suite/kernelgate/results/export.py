"""Writes a run as Google Benchmark's JSON or CSV, one row for each sample."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from kernelgate.results import google_versions
from kernelgate.results.model import OWN_FORMAT, CaseResult, Run, Status
from kernelgate.results.readers.google_benchmark import ROW_KEYS
from kernelgate.results.readers.google_benchmark_csv import COLUMNS
from kernelgate.results.readers.rows import RATES, listing
from kernelgate.results.readers.spreadsheet import escape_formula

_NANOSECONDS = 1e9
_CACHE_TYPES = {"d": "Data", "i": "Instruction", "": "Unified"}
_RESERVED = ROW_KEYS | {"big_o", "rms"}
_LAST_DATE_SECONDS = 2**37  # before the year 9999


def to_google_benchmark_json(run: Run) -> str:
    rows = []
    for index, case in enumerate(run.cases.values()):
        repetitions = list(_rows(case))
        common = {
            "name": case.name,
            "family_index": index,
            "per_family_instance_index": 0,
            "run_name": case.name,
            "run_type": "iteration",
            "repetitions": len(repetitions),
            "threads": 1,
        }
        rows += [common | {"repetition_index": i} | row for i, row in enumerate(repetitions)]
        if len(repetitions) > 1 and case.wall_seconds is not None:
            median = {
                "name": f"{case.name}_median",
                "run_type": "aggregate",
                "aggregate_name": "median",
                "aggregate_unit": "time",
                "iterations": len(repetitions),
                "real_time": case.wall_seconds * _NANOSECONDS,
            }
            rows.append(common | repetitions[0] | median)
    document = {"context": _context(run), "benchmarks": rows}
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def to_csv(run: Run) -> str:
    counters = {name: None for case in run.cases.values() for name in _counters(case)}
    columns = [*COLUMNS, *(name for name in counters if name not in COLUMNS)]
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(map(escape_formula, columns))
    for case in run.cases.values():
        for row in _rows(case):
            if case.status is not Status.TIMED:
                row = _counters(case) | {
                    "error_occurred": "true" if case.status is Status.ERROR else "false",
                    "error_message": _reason(case),
                }
            cells = (case.name, *(row.get(column) for column in columns[1:]))
            writer.writerow(
                escape_formula(cell) if isinstance(cell, str) else cell for cell in cells
            )
    return output.getvalue()


def losses(run: Run, keeps_context: bool) -> list[str]:
    """List what these formats cannot hold of this run. CSV has no context either."""
    cases, machine = run.cases.values(), run.machine
    metrics = [item for case in cases for item in case.metrics.items()]
    unwritten = {name: None for case in cases for name in case.metrics.keys() - _counters(case)}
    not_times = [case.name for case in cases if case.status is Status.NOT_TIME]
    summaries = [case.name for case in cases if case.status is Status.TIMED and not case.samples]
    has_context = machine.cores or machine.mhz or machine.cache_bytes or run.start_time
    possible = {
        "the mark that the run is incomplete": not run.complete,
        "which process each sample came from": any(len(case.samples) > 1 for case in cases),
        f"that these are not times, as they are written as skipped: {listing(not_times)}": (
            not_times
        ),
        f"that these have only a statistic, and are written as one repetition: "
        f"{listing(summaries)}": summaries,
        f"counters that are not finite or have a reserved name: {listing(sorted(unwritten))}": (
            unwritten
        ),
        "the units, directions and samples of counters": any(
            metric.samples or (name not in RATES and (metric.unit or metric.better))
            for name, metric in metrics
        ),
        "the date, and the processor's count, speed and caches": has_context and not keeps_context,
        "the processor's model and the operating system": machine.cpu or machine.system,
        "the versions of Python and of packages": run.python
        or run.packages.keys() - ({google_versions.PACKAGE} if keeps_context else set()),
        "the identity of the source, so it cannot be replayed": run.source.trees,
        "the commit": run.source.commit,
        "the control workloads and paired ratios": run.format == OWN_FORMAT
        and (run.controls or run.paired_with),
        "each case's version, tags and digest of its answer": any(
            case.version or case.tags or case.output_digest for case in cases
        ),
    }
    return [loss for loss, applies in possible.items() if applies]


def _rows(case: CaseResult) -> Iterator[dict[str, Any]]:
    if case.status is not Status.TIMED or case.wall_seconds is None:
        flag, key = (
            ("error_occurred", "error_message")
            if case.status is Status.ERROR
            else ("skipped", "skip_message")
        )
        times = {"iterations": 0, "real_time": 0.0, "cpu_time": 0.0, "time_unit": "ns"}
        yield {flag: True, key: _reason(case)} | times | _counters(case)
        return
    samples = [seconds for process in case.samples for seconds in process] or [case.wall_seconds]
    cpu_time = (case.cpu_seconds or 0.0) * _NANOSECONDS
    rest = {"label": case.label} if case.label else {}
    for seconds in samples:
        yield {
            "iterations": max(case.iterations // len(samples), 1),
            "real_time": seconds * _NANOSECONDS,
            "cpu_time": cpu_time if math.isfinite(cpu_time) else 0.0,
            "time_unit": "ns",
            **_counters(case),
            **rest,
        }


def _reason(case: CaseResult) -> str:
    return "not a time" if case.status is Status.NOT_TIME else case.message


def _counters(case: CaseResult) -> dict[str, Any]:
    return {
        name: metric.value
        for name, metric in case.metrics.items()
        if name not in _RESERVED and math.isfinite(metric.value)
    }


def _context(run: Run) -> dict[str, Any]:
    context: dict[str, Any] = {}
    if run.start_time is not None and 0 <= run.start_time < _LAST_DATE_SECONDS:
        context["date"] = datetime.fromtimestamp(int(run.start_time), UTC).isoformat()
    if version := run.packages.get(google_versions.PACKAGE):
        context["library_version"] = version
    return context | {
        "num_cpus": run.machine.cores,
        "mhz_per_cpu": round(run.machine.mhz),
        "caches": [
            {"type": _CACHE_TYPES[found[2]], "level": int(found[1]), "size": size_bytes}
            for name, size_bytes in run.machine.cache_bytes.items()
            if (found := re.fullmatch(r"L([0-9])([di]?)", name))
        ],
        "json_schema_version": 1,
    }
