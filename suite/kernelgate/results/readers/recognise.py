"""Chooses a reader by content. Readers are imported on use, so that commands start quickly."""

import re
from collections.abc import Callable
from dataclasses import replace

from kernelgate.errors import KernelgateError
from kernelgate.results.fields import Record
from kernelgate.results.model import OWN_FORMAT, Run
from kernelgate.results.readers.json_text import find_objects
from kernelgate.results.text import decode_text, undecodable

_KNOWN = (
    "kernelgate, TensorFlow, Google Benchmark, pytest-benchmark, pytest-codspeed, pyperf, asv "
    "and Go"
)
_OTHER_KINDS = {
    b"PK\x03\x04": "a ZIP archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"BZh9": "compressed with bzip2; unpack it",
    b"\x1f\x8b": "gzipped twice; unpack it once",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}
_PROTO_TAGS = (b"\x0a", b"\x12")  # both messages begin with field 1 or 2
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a]")
_REPLACEMENT = "\ufffd"
_COLOUR = re.compile(r"\x1b(?:\[[0-9;:?]*+[A-Za-z]|\(B)")
_LOG_TIMESTAMP = re.compile(r"(?m)^[0-9]{4}-[0-9-]{5}T[0-9:]{8}\.[0-9]{1,9}Z ")
_RESULTS_TEXT = re.compile(r"entries\s*+:?\s*+[{<]\s*+(?:entry\b|\})")
_ENTRIES_TEXT = re.compile(r"entry\s*+:?\s*+[{<]\s*+(?:name|iters|wall_time|cpu_time)\s*+:")


def read_bytes(data: bytes, brief: bool = False) -> Run:
    """Read the unpacked content of a file. Errors do not name the file."""
    run = _read_any(data, brief)
    if not run.cases and run.format != OWN_FORMAT:
        raise KernelgateError(f"it is {run.format} output, but holds no results")
    return run


def _read_any(data: bytes, brief: bool) -> Run:
    for magic, kind in _OTHER_KINDS.items():
        if data.startswith(magic):
            raise KernelgateError(f"it is {kind}")
    is_like_proto = data.startswith(_PROTO_TAGS)
    if is_like_proto:
        from kernelgate.results.readers.tensorflow import read_binary

        if run := read_binary(data, brief):
            return run
    text = decode_text(data, errors="replace")
    if is_like_proto and _CONTROL.search(text, 0, 4096):
        raise KernelgateError(
            "it is binary, but not a whole TestResults or BenchmarkEntries message: it is "
            "truncated, damaged or of another kind; restore it, or record it again"
        )
    run = _read_text(text)
    if _REPLACEMENT not in text or _REPLACEMENT.encode() in data:
        return run
    # A stray byte in a log line or a label is harmless. One in a name is not.
    error = undecodable(text[: text.index(_REPLACEMENT)])
    if run.format == OWN_FORMAT or any(_REPLACEMENT in name for name in run.cases):
        raise error
    return replace(run, notes=(*run.notes, f"Some text was unreadable: {error}."))


def _read_text(text: str) -> Run:
    if not text or text.isspace():
        raise KernelgateError("it is empty")
    if text.startswith("<<<<<<< ") or "\n<<<<<<< " in text:
        raise KernelgateError("it holds an unresolved merge conflict; keep one side")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if _LOG_TIMESTAMP.search(text, 0, 4096):  # a log downloaded from a CI service
        text = _LOG_TIMESTAMP.sub("", text)

    found, go_events = [], []
    for item in find_objects(text):
        if reader := _json_reader(item):
            found.append((reader, item))
        elif "Action" in item and ("Package" in item or "Output" in item):
            go_events.append(item)
    if len(found) > 1:
        raise KernelgateError(f"it holds {len(found)} JSON results in a row; keep one to a file")
    if found:
        reader, document = found[0]
        return reader(document)
    if any(event["Action"] == "output" for event in go_events):
        from kernelgate.results.readers.go import read_events

        return read_events(go_events)
    if text.lstrip().startswith(("{", "[")) and not re.search(r'(?m)^[^\s{}\[\]"]', text):
        raise KernelgateError(f"it is truncated JSON, or JSON of no known format ({_KNOWN})")
    return _read_lines(text)


def _read_lines(text: str) -> Run:
    from kernelgate.results.readers import go, google_benchmark_console, google_benchmark_csv

    if delimiter := google_benchmark_csv.find_delimiter(text):
        return google_benchmark_csv.read_csv(text, delimiter)
    if google_benchmark_console.HEADER.search(text):
        return google_benchmark_console.read_console(text)
    if (has_header := bool(_RESULTS_TEXT.search(text))) or _ENTRIES_TEXT.search(text):
        from kernelgate.results.readers.tensorflow import read_text

        return read_text(text, has_header)
    if go.SIGNATURE.search(text):
        return go.read_go(text)
    if "\xa0" in text:  # a table copied from a web page; elsewhere, names stay exact
        return _read_lines(text.replace("\xa0", " "))
    raise KernelgateError(f"it is truncated, or is not a result file of a known format ({_KNOWN})")


def _json_reader(document: Record) -> Callable[[Record], Run] | None:
    if "entries" in document or "entry" in document:
        from kernelgate.results.readers import tensorflow

        return tensorflow.read_json
    if "results" in document and ("commit_hash" in document or "result_columns" in document):
        from kernelgate.results.readers.asv import read_asv

        return read_asv
    if "creator" in document and "instrument" in document:
        from kernelgate.results.readers.pytest_codspeed import read_pytest_codspeed

        return read_pytest_codspeed
    benchmarks = document.get("benchmarks")
    if not isinstance(benchmarks, list):
        return None
    first = benchmarks[0] if benchmarks and isinstance(benchmarks[0], dict) else {}
    stats = first["stats"] if isinstance(first.get("stats"), dict) else {}
    if stats.keys() & {"median", "data"} or "machine_info" in document:
        from kernelgate.results.readers.pytest_benchmark import read_pytest_benchmark

        return read_pytest_benchmark
    if isinstance(first.get("runs"), list):
        from kernelgate.results.readers.pyperf import read_pyperf

        return read_pyperf
    if "context" in document or not first or first.keys() & {"real_time", "error_occurred"}:
        from kernelgate.results.readers import google_benchmark

        return google_benchmark.read_json
    return None
