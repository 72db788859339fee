"""TestResults and BenchmarkEntries, ours or TensorFlow's: binary, text, JSON, or a folder."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from kernelgate.errors import KernelgateError
from kernelgate.results import native
from kernelgate.results.fields import Record
from kernelgate.results.header import read_header
from kernelgate.results.limits import (
    MAX_BYTES,
    MAX_OBJECTS,
    load,
    require_few_lines,
    require_few_values,
    split_lines,
    too_deep,
    too_large,
    too_many,
)
from kernelgate.results.model import Run, Status
from kernelgate.results.protos import POOL, BenchmarkEntries, TestResults
from kernelgate.results.readers.rows import RATES, MetricKind, Row, listing, pool

_MAX_BACKSLASHES = 256
# Throughput is in MB/s or in millions of items a second, depending on the writer.
_KINDS: dict[str, MetricKind] = {**RATES, "throughput": ("", "higher"), "cpu_time": ("s", "lower")}

_FIELDS = "|".join(field.name for field in TestResults.DESCRIPTOR.fields)
_TOP_LEVEL = {
    TestResults: re.compile(rf"^(?:{_FIELDS})(?: \{{|: (?:\".*\"|[\w.+-]+))$"),
    BenchmarkEntries: re.compile(r"\bentry \{$"),  # Python's reporter logs it after a prefix
}
_BROKEN_FIELD = re.compile(rf'\bentry\b:?\s*+[{{<]|^(?:{_FIELDS})(?::? ?$|: ")')


def read_binary(data: bytes, brief: bool = False) -> Run | None:
    """Read either of the two messages, or return None if the data is neither."""
    message = _parse_binary(TestResults, data)
    if message is None or not message.HasField("entries"):
        message = _parse_binary(BenchmarkEntries, data)
    return None if message is None else _read_message(message, brief)


def read_json(document: Record) -> Run:
    from google.protobuf import json_format

    message = BenchmarkEntries() if "entry" in document else TestResults()
    try:
        _refuse_booleans(document, "")
        json_format.ParseDict(dict(document), message, descriptor_pool=POOL)
    except Exception as error:  # it leaks built-in errors for values of the wrong type
        raise _invalid(message, error) from error
    return _read_message(message)


def read_text(text: str, has_header: bool) -> Run:
    kind = TestResults if has_header else BenchmarkEntries
    try:
        message = _parse_text(kind, text)
    except KernelgateError:
        if (printed := _without_log_lines(kind, text)) is None:
            raise
        message = _parse_text(kind, printed)
    return _read_message(message)


def read_folder(folder: Path) -> Run:
    """Join the files that reporters wrote under TEST_REPORT_FILE_PREFIX."""
    joined, others, size_bytes = BenchmarkEntries(), [], 0
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_file():
            continue
        try:
            data = load(path)
        except KernelgateError as error:
            raise KernelgateError(f"{path.name}: {error}") from error
        if (size_bytes := size_bytes + len(data)) > MAX_BYTES:
            raise too_large("its content")
        if not data:
            raise KernelgateError(f"{path.name} is empty: its benchmark did not finish")
        if (message := _parse_binary(BenchmarkEntries, data)) is not None:
            joined.MergeFrom(message)
        elif re.match(rb"(?s)\n[\x80-\xff]{0,4}.(?:\n|\Z)|\n\Z", data):
            raise KernelgateError(f"{path.name} is truncated or damaged")
        else:
            others.append(path.name)
    if not joined.entry:
        raise KernelgateError("it is a folder with no TensorFlow reporter files; name a file")
    run = _read_message(joined)
    if others:
        note = f"Files that no reporter wrote were ignored: {listing(others)}."
        run = replace(run, notes=(*run.notes, note))
    return run


def _refuse_booleans(value: object, key: str) -> None:
    """Refuse booleans: no field holds one, and protobuf would read `true` as one second."""
    if isinstance(value, bool):
        raise ValueError(f"{key!r} cannot be true or false")
    if isinstance(value, dict):
        for name, member in value.items():
            _refuse_booleans(member, name)
    elif isinstance(value, list):
        for member in value:
            _refuse_booleans(member, key)


def _parse_binary(kind: Any, data: bytes) -> Any:
    if data.count(b"\x0a") > MAX_OBJECTS:  # the tag of every entry, and of each metric's name
        raise too_many(MAX_OBJECTS, "records")
    try:
        message = kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    entries = (message.entries if kind is TestResults else message).entry
    if kind is BenchmarkEntries and not (entries and entries[0].name):
        return None
    # Other messages parse too, but leave fields of the wrong type behind as unknown ones.
    for part in (message, *entries[:1]):
        last = max((TestResults if part is message else part).DESCRIPTOR.fields_by_number)
        unknown: Any = UnknownFieldSet(part)
        if any(field.field_number <= last for field in unknown):
            return None
    return message


def _parse_text(kind: Any, text: str) -> Any:
    from google.protobuf import text_format

    message = kind()
    require_few_lines(text)
    require_few_values(text)
    if "\\" * _MAX_BACKSLASHES in text:  # protobuf takes quadratic time to unescape such a run
        raise KernelgateError(f"it holds {_MAX_BACKSLASHES} backslashes in a row, so it is damaged")
    try:
        return text_format.Parse(text, message, descriptor_pool=POOL)
    except RecursionError as error:
        raise too_deep() from error
    except Exception as error:  # it leaks built-in errors for some malformed values
        raise _invalid(message, error) from error


def _without_log_lines(kind: Any, text: str) -> str | None:
    """Blank the lines between top-level fields, or return None if that could hide a field."""
    kept, is_inside = [], False
    for line in split_lines(text):
        if is_inside:
            kept.append(line)
            is_inside = line.rstrip() != "}"
        elif start := _TOP_LEVEL[kind].search(line.rstrip()):
            kept.append(start[0])
            is_inside = start[0].endswith("{")
        elif line.rstrip() == "}" or _BROKEN_FIELD.search(line):
            return None
        else:
            kept.append("")
    return "\n".join(kept) if any(kept) else None


def _invalid(message: Any, error: Exception) -> KernelgateError:
    reason = str(error).partition("\n")[0]
    return KernelgateError(
        f"it is truncated, or is not a valid {message.DESCRIPTOR.name} message ({reason:.200})"
    )


def _read_message(message: Any, brief: bool = False) -> Run:
    if isinstance(message, BenchmarkEntries):
        message = TestResults(entries=message)
    if native.is_native(message):
        return native.from_message(message, brief)
    notes: list[str] = []
    dropped: dict[str, None] = {}
    cases = pool((_read_entry(entry, dropped) for entry in message.entries.entry), notes, _KINDS)
    if dropped:
        notes.append(f"These text extras and bounds were dropped: {listing(dropped)}.")
    return replace(
        read_header(message, cases),
        format="TensorFlow",
        packages={"tensorflow": message.tf_version} if message.tf_version else {},
        notes=tuple(notes),
    )


def _read_entry(entry: Any, dropped: dict[str, None]) -> Row:
    """Every known writer stores times per iteration, although the schema says totals."""
    row = Row(entry.name, seconds=entry.wall_time, iterations=entry.iters)
    row.cpu_seconds = entry.cpu_time or None
    for key, extra in sorted(entry.extras.items()):
        if extra.WhichOneof("kind") == "double_value":
            row.metrics[key] = extra.double_value
        elif key == "label":
            row.label = extra.string_value
        else:
            dropped[key] = None
    for metric in entry.metrics:
        row.metrics[metric.name] = metric.value
        if metric.HasField("min_value") or metric.HasField("max_value"):
            dropped[f"the bounds of {metric.name}"] = None
    if entry.throughput > 0:  # the C++ runner writes a small negative one for "none"
        row.metrics["throughput"] = entry.throughput
    if entry.wall_time == 0:
        # Zero is also "absent". It is a fault only if iterations ran and nothing else is reported.
        if entry.cpu_time > 0:
            row.metrics["cpu_time"] = entry.cpu_time
        if row.metrics or not entry.iters:
            row.status, row.message = Status.NOT_TIME, "it reported no wall time"
    return row
