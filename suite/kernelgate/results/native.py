"""Our own format: a Run as a TestResults message with no added fields.

What TestResults has no field for is JSON, in each entry's `extras` and in the build options.
The last field, `run_mode`, holds the version. A file whose entries are ours but which lacks
that field was cut short.
"""

import binascii
import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.results import fields
from kernelgate.results.answers import answer_records, read_answers
from kernelgate.results.fields import Record
from kernelgate.results.header import read_header, utf8, write_header
from kernelgate.results.limits import require_few_values
from kernelgate.results.model import (
    BYTES_PER_SECOND,
    CaseResult,
    Interval,
    Metric,
    Run,
    Selection,
    SourceIdentity,
    Status,
)
from kernelgate.results.privacy import without_absolute_paths
from kernelgate.results.protos import TestResults
from kernelgate.results.quantities import COSTS
from kernelgate.results.validity import by_name, checked, first_invalid

FORMAT_VERSION = 1

_EXTRA = "kernelgate"
_OPTION = "kernelgate="
_VERSION_PREFIX = "kernelgate format "
_STATUSES = {status.value: status for status in Status}
_BRIEF_KEYS = ("status", "metrics", "version", "processor", "paired", "paired_quantities")
_RESTORE = "restore it, or record it again"

_to_json = json.JSONEncoder(separators=(",", ":")).encode


def to_message(run: Run) -> Any:
    message = TestResults()
    write_header(run, message)
    message.entries.SetInParent()
    for case in run.cases.values():
        _write_case(checked(case), message.entries.entry.add())
    message.build_configuration.opts.append(_OPTION + _to_json(_run_record(run)))
    message.run_mode = f"{_VERSION_PREFIX}{FORMAT_VERSION}"
    return message


def is_native(message: Any) -> bool:
    return message.run_mode.startswith(_VERSION_PREFIX) or any(
        _EXTRA in entry.extras for entry in message.entries.entry
    )


def from_message(message: Any, brief: bool = False) -> Run:
    version = re.fullmatch(_VERSION_PREFIX + r"([0-9]{1,9})", message.run_mode)
    if not version:
        raise KernelgateError(f"it is truncated: its closing record is missing; {_RESTORE}")
    if int(version[1]) > FORMAT_VERSION:
        raise KernelgateError(
            f"it is in format version {version[1]}, and this kernelgate reads up to "
            f"{FORMAT_VERSION}; upgrade kernelgate"
        )
    options = [option for option in message.build_configuration.opts if option.startswith(_OPTION)]
    if len(options) != 1:
        raise KernelgateError(f"it holds {len(options)} run records, not one; {_RESTORE}")
    record = _parse_record(options[0].removeprefix(_OPTION), "the run")
    entries = message.entries.entry
    if len(entries) != (written := fields.count(record, "cases")):
        raise KernelgateError(
            f"it is truncated or edited: it holds {len(entries)} cases, "
            f"but was written with {written}; {_RESTORE}"
        )
    return _read_run(message, record, by_name(_read_case(entry, brief) for entry in entries))


def _run_record(run: Run) -> Record:
    source, selection = run.source, run.selection
    return _without_blanks(
        cases=len(run.cases),
        tool=run.format,
        complete=run.complete,
        start_time=run.start_time,
        run_seconds=run.run_seconds,
        python=run.python,
        packages=dict(run.packages),
        trees=dict(source.trees),
        suites=source.suites,
        sources=source.sources,
        dirty=source.dirty,
        outside=dict(source.outside),
        data=dict(source.data),
        conda=source.conda,
        frameworks=dict(source.frameworks),
        pattern=selection.pattern,
        tags=selection.tags,
        shard=selection.shard,
        shard_plan=selection.shard_plan,
        controls={name: _pack(times) for name, times in run.controls.items()},
        paired_with=run.paired_with,
        paired_commit=run.paired_commit,
        commit_time=run.commit_time,
        night=run.night,
        environment=run.environment,
        notes=[without_absolute_paths(note) for note in run.notes],
    )


def _read_run(message: Any, record: Record, cases: dict[str, CaseResult]) -> Run:
    header = read_header(message, cases)
    controls = fields.text_map(record, "controls")
    return Run(
        cases=cases,
        format=fields.text(record, "tool"),
        complete=fields.flag(record, "complete"),
        start_time=_finite(record, "start_time"),
        run_seconds=_finite(record, "run_seconds"),
        machine=header.machine,
        python=fields.text(record, "python"),
        packages=fields.text_map(record, "packages"),
        source=SourceIdentity(
            trees=fields.text_map(record, "trees"),
            suites=fields.texts(record, "suites"),
            sources=fields.texts(record, "sources"),
            commit=header.source.commit,
            dirty=fields.flag(record, "dirty"),
            outside=fields.text_map(record, "outside"),
            data=fields.text_map(record, "data"),
            conda=fields.texts(record, "conda"),
            frameworks=fields.text_map(record, "frameworks"),
        ),
        selection=Selection(
            pattern=fields.text(record, "pattern"),
            tags=fields.texts(record, "tags"),
            shard=_read_shard(record),
            shard_plan=fields.text(record, "shard_plan"),
        ),
        controls={name: _control_times(times) for name, times in controls.items()},
        paired_with=fields.text(record, "paired_with"),
        paired_commit=fields.text(record, "paired_commit"),
        commit_time=_finite(record, "commit_time"),
        night=fields.text(record, "night"),
        environment=fields.text(record, "environment"),
        name=header.name,
        target=header.target,
        benchmark_type=header.benchmark_type,
        arguments=header.arguments,
        compilation_mode=header.compilation_mode,
        cc_flags=header.cc_flags,
        notes=fields.texts(record, "notes"),
    )


def _write_case(case: CaseResult, entry: Any) -> None:
    entry.name = utf8(case.name)
    entry.iters = case.iterations
    entry.wall_time = case.wall_seconds or 0.0
    entry.cpu_time = case.cpu_seconds or 0.0
    if case.label:
        entry.extras["label"].string_value = utf8(case.label)
    if BYTES_PER_SECOND in case.metrics:
        entry.throughput = case.metrics[BYTES_PER_SECOND].value / 1e6
    details = {}
    for name, metric in case.metrics.items():
        entry.metrics.add(name=utf8(name), value=metric.value)
        detail = _without_blanks(
            unit=metric.unit, better=metric.better, samples=_pack(metric.samples)
        )
        if detail:
            details[utf8(name)] = detail
    record = _without_blanks(
        format=FORMAT_VERSION,
        status=None if case.status is Status.TIMED else case.status.value,
        message=without_absolute_paths(case.message),
        cpu_is_zero=case.cpu_seconds == 0,  # proto3 cannot tell zero from absent
        metrics=details,
        first_call_seconds=case.first_call_seconds,
        cost_seconds=case.cost_seconds,
        output_digest=case.output_digest,
        answers=answer_records(case.answers),
        version=case.version,
        threads=case.threads or None,
        tags=case.tags,
        selector=case.selector,
        processor=case.processor,
        paired=case.paired and _pack_interval(case.paired),
        paired_quantities={
            name: _pack_interval(interval) for name, interval in case.paired_quantities.items()
        },
        costs={name: _pack_cost(cost) for name, cost in case.costs.items()},
        paces=_pack(case.paces),
        samples=[_pack(times) for times in case.samples],
    )
    entry.extras[_EXTRA].string_value = _to_json(record)


def _read_case(entry: Any, brief: bool) -> CaseResult:
    name, extras = entry.name, entry.extras
    record = _parse_record(extras[_EXTRA].string_value, name)
    if brief:
        record = {key: record[key] for key in _BRIEF_KEYS if key in record}
        paired = fields.child(record, "paired_quantities")
        record["paired_quantities"] = {
            value: paired[value] for value in paired if value not in COSTS
        }
    status = _STATUSES.get(fields.text(record, "status") or Status.TIMED)
    if status is None:
        raise fields.wrong_type("status", record["status"], f"one of {', '.join(_STATUSES)}")
    return CaseResult(
        name=name,
        status=status,
        wall_seconds=entry.wall_time if status is Status.TIMED else entry.wall_time or None,
        samples=tuple([_unpack(times) for times in fields.texts(record, "samples") if times]),
        cpu_seconds=entry.cpu_time or (0.0 if fields.flag(record, "cpu_is_zero") else None),
        iterations=entry.iters,
        label=extras["label"].string_value if "label" in extras else "",
        metrics=_read_metrics(entry.metrics, record) if entry.metrics else {},
        **{key: _CASE_FIELDS[key](record, key) for key in record if key in _CASE_FIELDS},
    )


def _read_metrics(metrics: Any, record: Record) -> dict[str, Metric]:
    details = fields.child(record, "metrics")
    return {
        metric.name: _read_metric(metric.value, fields.child(details, metric.name))
        for metric in metrics
    }


def _read_metric(value: float, detail: Record) -> Metric:
    better = detail.get("better")
    if better not in (None, "lower", "higher"):
        raise fields.wrong_type("better", better, "lower or higher")
    samples = fields.text(detail, "samples")
    return Metric(value, fields.text(detail, "unit"), better, _unpack(samples) if samples else ())


def _read_paired(record: Record, key: str) -> Interval:
    bounds = _unpack(fields.text(record, key))
    if len(bounds) != 3:
        raise fields.wrong_type(key, bounds, "a ratio and its two bounds")
    return Interval(*bounds)


def _pack_interval(interval: Interval) -> str:
    return _pack((interval.ratio, interval.low, interval.high))


def _read_paired_quantities(record: Record, key: str) -> dict[str, Interval]:
    packed = fields.child(record, key)
    return {name: _read_paired(packed, name) for name in packed}


def _pack_cost(cost: Metric) -> list[float | str]:
    return [cost.value, cost.unit, *([_pack(cost.samples)] if cost.samples else [])]


def _read_costs(record: Record, key: str) -> dict[str, Metric]:
    costs = {}
    for name, cost in fields.child(record, key).items():
        match cost:
            case [int(value) | float(value), str(unit)] if 0 <= value < 1e300:
                costs[name] = Metric(value, unit, "lower")
            case [int(value) | float(value), str(unit), str(samples)] if 0 <= value < 1e300:
                costs[name] = Metric(value, unit, "lower", _unpack(samples))
            case _:
                raise fields.wrong_type(name, cost, "an amount and its unit")
    return costs


def _read_paces(record: Record, key: str) -> tuple[float, ...]:
    return _control_times(fields.text(record, key))


def _control_times(packed: str) -> tuple[float, ...]:
    times = _unpack(packed)
    if first_invalid(times) is not None:
        raise KernelgateError(f"a control workload's time is not a positive number; {_RESTORE}")
    return times


def _read_shard(record: Record) -> tuple[int, int] | None:
    match fields.items(record, "shard"):
        case []:
            return None
        case [int(index), int(total)] if 1 <= index <= total:
            return index, total
        case other:
            raise fields.wrong_type("shard", other, "[I, N] with I from 1 to N")


def _finite(record: Record, key: str) -> float | None:
    value = fields.number(record, key)
    return value if value is None or math.isfinite(value) else None


def _parse_record(encoded: str, owner: str) -> Record:
    require_few_values(encoded)
    try:
        record = json.loads(encoded)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise KernelgateError(f"the record of {owner} is missing or damaged; {_RESTORE}")
    return record


def _without_blanks(**values: object) -> Record:
    return {
        key: value
        for key, value in values.items()
        if value or type(value) in (int, float)  # a zero is a value
    }


def _pack(values: Sequence[float]) -> str:
    """Encode floats as base64, which is exact and half the size of decimal digits."""
    return binascii.b2a_base64(struct.pack(f"<{len(values)}d", *values), newline=False).decode()


def _unpack(packed: str) -> tuple[float, ...]:
    try:
        data = binascii.a2b_base64(packed, strict_mode=True)
        return struct.unpack(f"<{len(data) // 8}d", data)
    except (ValueError, struct.error) as error:
        raise KernelgateError(f"its samples are damaged; {_RESTORE}") from error


# Keys of a case's record that are fields of CaseResult. Only those present cost any time.
_CASE_FIELDS: dict[str, Callable[[Record, str], Any]] = {
    "message": fields.text,
    "first_call_seconds": _finite,
    "cost_seconds": _finite,
    "output_digest": fields.text,
    "answers": read_answers,
    "version": fields.text,
    "threads": fields.count,
    "tags": fields.texts,
    "selector": fields.text,
    "processor": fields.text,
    "paired": _read_paired,
    "paired_quantities": _read_paired_quantities,
    "costs": _read_costs,
    "paces": _read_paces,
}
