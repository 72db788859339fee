"""The result files of airspeed velocity, formats 1 and 2.

Units are kept in another file, so a benchmark's kind is taken from the prefix of its name.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.results import fields
from kernelgate.results.fields import Record
from kernelgate.results.limits import MAX_BYTES, too_large
from kernelgate.results.model import (
    PEAK_MEMORY,
    CaseResult,
    Machine,
    Metric,
    Run,
    SourceIdentity,
    Status,
)
from kernelgate.results.readers.rows import BYTES, note_missing_samples, whole_number
from kernelgate.results.validity import by_name

_CASE_BYTES = 1024  # what a case counts for against the size limit, besides its name


def read_asv(document: Record) -> Run:
    benchmarks = dict(_benchmarks(document))
    if sum(_expanded_bytes(name, record) for name, record in benchmarks.items()) > MAX_BYTES:
        raise too_large("with every combination of parameters written out, it")
    cases = by_name(case for item in benchmarks.items() for case in _expand(*item))
    notes: list[str] = []
    note_missing_samples(cases, notes, "asv run --record-samples keeps them")
    facts = fields.child(document, "params")
    system, _, release = fields.text(facts, "os").partition(" ")
    return Run(
        cases,
        format="asv",
        # The commit's date: asv measures commits in any order, and orders its graphs by this.
        start_time=whole_number(document.get("date")) / 1000 or None,
        machine=Machine(
            cpu=fields.text(facts, "cpu"),
            cores=whole_number(facts.get("num_cpu")),
            system=system,
            release=release,
            architecture=fields.text(facts, "arch"),
        ),
        python=str(document.get("python") or ""),
        packages={
            name: version
            for name, version in fields.child(document, "requirements").items()
            if version and isinstance(version, str)
        },
        source=SourceIdentity(commit=fields.text(document, "commit_hash")),
        environment=fields.text(document, "env_name"),
        notes=tuple(notes),
    )


def _benchmarks(document: Record) -> Iterator[tuple[str, Record]]:
    """Yield each benchmark's name and columns, as format 2 names them."""
    results, version = fields.child(document, "results"), document.get("version")
    if version == 2:
        columns = fields.texts(document, "result_columns")
        if "result" not in columns:
            raise KernelgateError("'result_columns' should name a 'result' column")
        for name in results:
            yield name, dict(zip(columns, fields.items(results, name), strict=False))
    elif version == 1:
        versions = fields.child(document, "benchmark_version")
        for name, value in results.items():
            record = value if isinstance(value, dict) else {"result": value}
            yield name, {**record, "version": versions.get(name)}
    else:
        raise KernelgateError(f"asv's format version {version!r:.40} is unknown; 1 and 2 are read")


def _parameters(record: Record) -> list[list[str]]:
    return [
        list(map(str, fields.as_list(axis, "params"))) for axis in fields.items(record, "params")
    ]


def _expanded_bytes(name: str, record: Record) -> int:
    """A failed benchmark is a single null, however many cases its parameters multiply to."""
    axes = _parameters(record)
    size = _CASE_BYTES + len(name) + sum(max(map(len, axis), default=0) + 2 for axis in axes)
    for axis in axes:
        size = min(size * len(axis), MAX_BYTES + 1)
    return size


def _expand(name: str, record: Record) -> Iterator[CaseResult]:
    axes = _parameters(record)
    count = math.prod(map(len, axes)) if all(axes) else 0
    columns = [_column(name, record, key, count) for key in ("result", "samples")]
    kind = name.rpartition(".")[2].lower()
    version = str(record.get("version") or "")
    for values, result, samples in zip(itertools.product(*axes), *columns, strict=True):
        case_name = f"{name}({', '.join(values)})" if values else name
        yield _read_case(case_name, kind, result, samples, version)


def _column(name: str, record: Record, key: str, count: int) -> list[Any]:
    values = record.get(key)
    if values is None:
        return [None] * count
    if not isinstance(values, list):
        values = [values]
    elif key == "samples" and count == 1 and values and isinstance(values[0], float):
        values = [values]  # format 1, without parameters
    if len(values) != count:
        raise KernelgateError(
            f"{name} has {count} combinations of parameters, but {len(values)} of {key!r}"
        )
    return list(values)


def _read_case(name: str, kind: str, result: object, samples: object, version: str) -> CaseResult:
    if result is None:
        return CaseResult(name, Status.ERROR, "it failed", version=version)
    if isinstance(result, float) and math.isnan(result):
        return CaseResult(name, Status.SKIPPED, "it was skipped", version=version)
    if kind.startswith("time"):
        # The file does not say which round each sample came from, so they count as one process.
        times = fields.as_numbers(samples, "samples")
        return CaseResult(
            name,
            wall_seconds=fields.as_number(result, name),
            samples=(times,) if times else (),
            version=version,
        )
    metrics = {}
    if type(result) in (int, float) and math.isfinite(value := fields.as_number(result, name)):
        if kind.startswith("peakmem"):
            metrics[PEAK_MEMORY] = Metric(value, *BYTES)
        elif kind.startswith("mem"):
            metrics["size_bytes"] = Metric(value, *BYTES)
        else:
            metrics["value"] = Metric(value)
    label = "" if metrics else str(result)
    return CaseResult(name, Status.NOT_TIME, label=label, metrics=metrics, version=version)
