"""The JSON of pyperf. Each run is a process; values are per loop, and warm-ups are left out."""

import math
import re
from collections import ChainMap
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.results import fields
from kernelgate.results.fields import Record
from kernelgate.results.model import (
    PEAK_MEMORY,
    CaseResult,
    Machine,
    Metric,
    Run,
    SourceIdentity,
    Status,
)
from kernelgate.results.readers.rows import BYTES, unix_seconds, whole_number
from kernelgate.results.validity import by_name, median

_VERSIONS = ("1.0", 6, 5)
_IMPLEMENTATIONS = {"cpython": "CPython", "pypy": "PyPy"}
_PLATFORM = re.compile(r"(\w++)-(.{1,200}?)-(x86_64|aarch64|arm64|i[36]86|ppc64le|s390x|armv7l)\b")


def read_pyperf(document: Record) -> Run:
    if document.get("version") not in _VERSIONS:
        raise KernelgateError(
            f"pyperf's format version {document.get('version')!r:.40} is unknown; 1.0 is read"
        )
    benchmarks = fields.children(document, "benchmarks")
    cases = by_name(_read_case(document, benchmark) for benchmark in benchmarks)
    facts = _metadata(document, benchmarks[0])
    implementation = fields.text(facts, "python_implementation")
    version = fields.text(facts, "python_version").partition(" ")[0]
    notes = ["Warm-ups and calibration runs were dropped."]
    start_time = unix_seconds(facts.get("date"), notes)
    return Run(
        cases,
        format="pyperf",
        start_time=start_time,
        machine=_read_machine(facts),
        python=f"{_IMPLEMENTATIONS.get(implementation, implementation)} {version}".strip(),
        source=SourceIdentity(commit=str(facts.get("commit_id") or "")),
        notes=tuple(notes),
    )


def _metadata(document: Record, benchmark: Record) -> Record:
    """pyperf moves what runs have in common up to the benchmark, and from there to the file."""
    levels = [*fields.children(benchmark, "runs")[-1:], benchmark, document]
    maps: list[Any] = [
        fields.child(level, key) for level in levels for key in ("metadata", "common_metadata")
    ]
    return ChainMap(*filter(None, maps))


def _read_case(document: Record, benchmark: Record) -> CaseResult:
    metadata = _metadata(document, benchmark)
    name, unit = fields.text(metadata, "name"), fields.text(metadata, "unit") or "second"
    processes = tuple(
        values
        for run in fields.children(benchmark, "runs")
        if (values := fields.numbers(run, "values") or fields.numbers(run, "samples"))
    )
    every = [value for values in processes for value in values]
    if not every:
        return CaseResult(name, Status.ERROR, "it has only calibration runs")
    if unit == "second":
        loops = whole_number(metadata.get("loops")) * (
            whole_number(metadata.get("inner_loops")) or 1
        )
        iterations = min(loops * len(every), 2**63 - 1)
        return CaseResult(
            name, wall_seconds=median(every), samples=processes, iterations=iterations
        )
    if not all(map(math.isfinite, every)):
        return CaseResult(name, Status.ERROR, "a value is NaN or infinite")
    key, kind = (PEAK_MEMORY, BYTES) if unit == "byte" else ("value", (unit, None))
    metric = Metric(median(every), *kind, samples=tuple(map(median, processes)))
    return CaseResult(name, Status.NOT_TIME, metrics={key: metric})


def _read_machine(facts: Record) -> Machine:
    platform = fields.text(facts, "platform")
    parts = _PLATFORM.match(platform)
    governor = re.search(r"governor:(\w+)", fields.text(facts, "cpu_config"))
    return Machine(
        cpu=fields.text(facts, "cpu_model_name"),
        cores=whole_number(facts.get("cpu_count")),
        governor=governor[1] if governor else "",
        system=platform.partition("-")[0],
        release=parts[2] if parts else "",
        architecture=parts[3] if parts else "",
    )
