"""The table that Google Benchmark prints, with any log lines around and within it."""

import re

from kernelgate.errors import KernelgateError
from kernelgate.results.limits import split_lines
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, Run, Status
from kernelgate.results.readers.google_benchmark import (
    SECONDS_PER_UNIT,
    Report,
    assemble,
    with_preamble,
)
from kernelgate.results.readers.rows import Row

HEADER = re.compile(r"(?m)^[ \t]*+Benchmark[ \t]++(Time)[ \t]++CPU[ \t]++Iterations(.*)")

_UNIT = f"(?:{'|'.join(SECONDS_PER_UNIT)})"
_TIME = rf"(-?(?:[0-9][0-9.,]*+(?:e[+-][0-9]++)?|nan|inf))\s++({_UNIT})"
_ROW = re.compile(rf"\s{_TIME}\s++{_TIME}\s++([0-9]{{1,18}})(?!\S)")
_TWO_TIMES = re.compile(rf"\s{_TIME}\s++\S++\s++{_UNIT}(?!\S)")
_UNFINISHED = re.compile(r"\S\s\s++[0-9][0-9.]*+(?:\s++[nmu]?s?(?:\s++[0-9.]++\s*+[nmu]?)?)?$")
_NOT_RUN = re.compile(r"\s(ERROR OCCURRED|SKIPPED): '")

_NUMBER = r"-?(?:[0-9]++(?:\.[0-9]++)?(?:e[+-]?[0-9]++)?|nan|inf)"
_VALUE = rf"(?P<number>{_NUMBER})(?P<prefix>[kKMGTPEZYmunpfazy]?)(?P<binary>i?)"
_COUNTER = re.compile(rf"\s*+(?P<name>[^=]{{1,200}}+)={_VALUE}(?:/s|s)?(?!\S)")
_CELL = re.compile(rf"\s*+{_VALUE}(?:/s|s)?(?!\S)")
_EARLY_RATE = re.compile(rf"\s*+{_VALUE}(?P<unit>B| items)/s(?!\S)")
_POWERS = {"": 0, "K": 1}
_POWERS |= {prefix: power for power, prefix in enumerate("kMGTPEZY", 1)}
_POWERS |= {prefix: -power for power, prefix in enumerate("munpfazy", 1)}


def read_console(text: str) -> Run:
    reports: list[Report] = []
    columns: list[str] = []
    process, time_column_end = 0, 0
    lines = split_lines(text)
    for number, line in enumerate(lines, 1):
        if header := HEADER.match(line):
            columns = [name for name in header[2].split() if name != "UserCounters..."]
            time_column_end = header.end(1)
        elif line.lstrip().startswith("Run on ("):
            process += 1
        elif not time_column_end:
            continue
        elif found := _NOT_RUN.search(line):
            status = Status.SKIPPED if found[1] == "SKIPPED" else Status.ERROR
            message = line[found.end() :].rstrip().removesuffix("'")
            reports.append((Row(line[: found.start()].strip(), process, status, message), ""))
        elif (found := _ROW.search(line)) and line[: found.start()].strip():
            row = Row(
                name=line[: found.start()].strip(),
                process=process,
                seconds=_seconds(found[1], found[2], number),
                cpu_seconds=_seconds(found[3], found[4], number),
                iterations=int(found[5]),
            )
            _read_tail(row, line[found.end() :], columns)
            reports.append((row, None))
        elif _is_broken_row(line, time_column_end, is_last=number == len(lines)):
            raise KernelgateError(
                f"line {number} is a truncated or damaged row ({line.strip()!r:.100}); "
                "save results with --benchmark_out=FILE"
            )
    note = "Console output is rounded, to as few as three digits; --benchmark_out=FILE keeps all."
    return with_preamble(assemble(reports, [note]), text)


def _is_broken_row(line: str, time_column_end: int, is_last: bool) -> bool:
    if _TWO_TIMES.search(line) or (is_last and _UNFINISHED.search(line)):
        return True
    # A wrapped row still has its first time under the heading.
    head = line[:time_column_end]
    return len(head) == time_column_end and bool(re.search(rf"\s\s{_TIME}$", head))


def _seconds(digits: str, unit: str, line_number: int) -> float:
    # The table shows three decimals only below 1, so "1,234" was not written by it.
    if not re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", digits):
        try:
            return float(digits.replace(",", ".")) * SECONDS_PER_UNIT[unit]
        except ValueError:
            pass
    raise KernelgateError(
        f"line {line_number}: the time {digits!r:.40} is ambiguous; "
        "write it with a decimal point and no thousands separator"
    )


def _read_tail(row: Row, tail: str, columns: list[str]) -> None:
    """Read the counters, by name or in columns, and take whatever is left as the label."""
    position = 0
    for name in columns:
        if not (cell := _CELL.match(tail, position)):
            row.metrics, position = {}, 0  # a name with a space: the columns cannot be matched
            break
        row.metrics[name], position = _value(cell, name == BYTES_PER_SECOND), cell.end()
    while True:
        if found := _EARLY_RATE.match(tail, position):
            name = BYTES_PER_SECOND if found["unit"] == "B" else ITEMS_PER_SECOND
            row.metrics[name] = _value(found, binary=True)
        elif found := _COUNTER.match(tail, position):
            row.metrics[found["name"]] = _value(found, found["name"] == BYTES_PER_SECOND)
        else:
            break
        position = found.end()
    row.label = tail[position:].strip()


def _value(found: re.Match[str], binary: bool) -> float:
    """Bytes have always counted in 1024s, though only recent versions print `Gi`."""
    power = _POWERS[found["prefix"]]
    base = 1024.0 if (binary or found["binary"]) and power > 0 else 1000.0
    return float(found["number"]) * base**power
