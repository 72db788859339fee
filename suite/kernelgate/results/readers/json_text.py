"""Finds JSON objects in text that may have log lines around them."""

import gc
import json
import re
from collections.abc import Iterator

import msgspec

from kernelgate.errors import KernelgateError
from kernelgate.results.fields import Record
from kernelgate.results.limits import MAX_NESTING, require_few_values, too_deep

_START = re.compile(r"\s*+(?=\{)")
_RESULT_KEY = re.compile(
    r'"(?:benchmarks|context|machine_info|results|commit_hash|entries|entry|buildConfiguration)"'
    r'|"Action": ?"output"'
)
_MAX_FALSE_STARTS = 100  # each costs a pass over the text before it

# Google Benchmark has written non-finite numbers as C prints them, and Windows paths unescaped.
_NOT_JSON = re.compile(
    r'(?P<path>"executable": "[^"\n]*+"(?=,\n))|"(?:[^"\\\n]++|\\.)*+"?'
    r"|(?<![\w.])(?P<sign>-?)(?:(?P<nan>(?i:nan)(?:\(\w*+\))?|1\.#(?:IND|QNAN)\w*+)"
    r"|(?P<infinity>inf|1\.#INF\w*+))(?!\w)"
)


def find_objects(text: str) -> Iterator[Record]:
    """Yield each object that begins a line. Raise if a broken one looks like results."""
    if _next_start(text, 0) >= 0:
        require_few_values(text)
    for document in _whole(text) or _among_other_text(text):
        if _is_too_deep(document):
            raise too_deep()
        yield document


def _whole(text: str) -> list[Record]:
    """Parse the usual, flawless file with msgspec, in half the time that `json` takes."""
    try:
        document = msgspec.json.decode(text) if text.startswith("{") else None
    except (msgspec.DecodeError, ValueError, RecursionError):
        return []
    return [document] if document else []


def _among_other_text(text: str) -> Iterator[Record]:
    decoder = json.JSONDecoder()
    position, false_starts, is_repaired = 0, 0, False
    while (start := _next_start(text, position)) >= 0 and false_starts < _MAX_FALSE_STARTS:
        try:
            document, position = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise too_deep() from error
        except json.JSONDecodeError as error:
            if not _RESULT_KEY.search(text, start, error.pos):
                position, false_starts = max(error.pos, start + 1), false_starts + 1
            elif is_repaired:
                raise _broken(text, error) from error
            else:
                text, is_repaired = text[:start] + _NOT_JSON.sub(_repair, text[start:]), True
        except ValueError as error:
            raise KernelgateError("it holds a number with thousands of digits") from error
        else:
            yield document


def _next_start(text: str, position: int) -> int:
    if found := _START.match(text, position):
        return found.end()
    newline = text.find("\n{", position)
    return newline + 1 if newline >= 0 else -1


def _repair(found: re.Match[str]) -> str:
    if found["path"]:
        return '"executable": ""'
    if found["nan"]:
        return "NaN"
    return f"{found['sign']}Infinity" if found["infinity"] else found[0]


def _broken(text: str, error: json.JSONDecodeError) -> KernelgateError:
    if "\n" not in text[error.pos :].rstrip() and not text.rstrip().endswith("}"):
        return KernelgateError(
            f"it is truncated: its JSON stops on line {error.lineno}; restore it, or run again"
        )
    if not text[error.pos :].strip():
        return KernelgateError("it is truncated: its JSON is not closed; restore it, or run again")
    return KernelgateError(
        f"it is not valid JSON at line {error.lineno}, column {error.colno} "
        f"({text[error.pos : error.pos + 30]!r}: {error.msg}); "
        "if a program's output got mixed in, have the tool write the file itself"
    )


def _is_too_deep(document: Record) -> bool:
    level: list[object] = [document]
    for _ in range(MAX_NESTING):
        # The members of every list and object, in C: a walk in Python costs more than parsing.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(value, dict | list) for value in level)
