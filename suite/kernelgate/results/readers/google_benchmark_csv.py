"""Google Benchmark's CSV, as it wrote it or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kernelgate.errors import KernelgateError
from kernelgate.results.limits import split_lines
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, Run, Status
from kernelgate.results.readers import spreadsheet
from kernelgate.results.readers.google_benchmark import (
    COMPLEXITY_SUFFIXES,
    SECONDS_PER_UNIT,
    Report,
    assemble,
    with_preamble,
)
from kernelgate.results.readers.rows import Row

COLUMNS = (
    *("name", "iterations", "real_time", "cpu_time", "time_unit"),
    *(BYTES_PER_SECOND, ITEMS_PER_SECOND, "label", "error_occurred", "error_message"),
)
# The heading `real_time`, and the delimiter on one side of it.
HEADER = re.compile(r'(?im)([,;\t|]) *+"?real[_ ]time\b|^"?real[_ ]time"? *+([,;\t|])')

_TEXT_COLUMNS = frozenset({"name", "time_unit", "label", "error_occurred", "error_message"})
# Spreadsheets translate truth values. Any other word counts as an error, the safe side.
_FALSE = frozenset({"false", "falsch", "faux", "falso", "onwaar", "ложь", "0", "no"})


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    process: int
    cells: dict[str, str]  # only those that are not empty


def find_delimiter(text: str) -> str | None:
    """Return the delimiter of the first header line, or None if there is no header."""
    searched_to = 0
    for found in HEADER.finditer(text):
        if found.start() < searched_to:
            continue
        start = text.rfind("\n", 0, found.start()) + 1
        end = text.find("\n", found.start())
        searched_to = len(text) if end < 0 else end
        delimiter = found[1] or found[2]
        if _is_header(text[start:searched_to].split(delimiter)):
            return delimiter
    return None


def read_csv(text: str, delimiter: str) -> Run:
    lines = list(_table_lines(text, delimiter))
    decimal_mark = spreadsheet.find_decimal_mark(
        (
            (line.number, cell)
            for line in lines
            for column, cell in line.cells.items()
            if column not in _TEXT_COLUMNS and column != "iterations"
        ),
        delimiter,
    )
    reports: list[Report] = []
    summarised = None  # the name whose statistics are being listed, with its underscore
    for line in lines:
        name = spreadsheet.unescape_formula(line.cells.get("name", ""))
        if name.endswith("_stddev"):
            summarised = name.removesuffix("stddev")
        is_statistic = name.endswith("_cv") or (summarised and name.startswith(summarised))
        if is_statistic and not line.cells.keys() & {"error_occurred", "time_unit"}:
            continue  # a percentage
        if name.endswith(COMPLEXITY_SUFFIXES) and line.cells.get("iterations", "0") == "0":
            continue
        try:
            reports.append(_read_row(name, line, decimal_mark))
        except KernelgateError as error:
            raise KernelgateError(f"line {line.number}: {error}") from error
    return with_preamble(assemble(reports, []), text)


def _column(heading: str) -> str:
    standard = heading.strip(' "').lower().replace(" ", "_")
    return standard if standard in COLUMNS else spreadsheet.unescape_formula(heading.strip())


def _is_header(cells: list[str]) -> bool:
    return {"name", "real_time"} <= set(map(_column, cells))


def _table_lines(text: str, delimiter: str) -> Iterator[_Line]:
    """Yield the rows under each header. Every header starts the output of another process."""
    lines = split_lines(text)
    skipped = next(index for index, line in enumerate(lines) if _is_header(line.split(delimiter)))
    reader = csv.reader(
        (f"{line}\n" for line in lines[skipped:]),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    columns: list[str] = []
    process = 0
    try:
        for cells in reader:
            number = skipped + reader.line_num
            if _is_header(cells[: len(COLUMNS) * 2]) or (not columns and _is_header(cells)):
                columns, process = _read_header(cells, number), process + 1
                continue
            filled = {
                column: cell if column == "name" else cell.strip()
                for column, cell in zip(columns, cells, strict=False)
                if column and cell.strip()
            }
            is_row = _is_row(filled)
            is_short = number == len(lines) and len(cells) < min(len(columns), len(COLUMNS))
            if is_short and (is_row or lines[-1].startswith('"')):
                raise KernelgateError(f"it is truncated: line {number} stops within a row")
            if is_row and any(map(str.strip, cells[len(columns) :])):
                raise KernelgateError(
                    f"line {number} has more cells than the header; quote those that hold "
                    f"{delimiter!r}"
                )
            if is_row:
                yield _Line(number, process, filled)
            elif any("\n" in cell for cell in cells) or SECONDS_PER_UNIT.keys() & cells[3:]:
                raise KernelgateError(f"line {number} does not fit the columns of the header")
    except csv.Error as error:
        raise KernelgateError(
            f"line {skipped + reader.line_num} is truncated or is not valid CSV ({error})"
        ) from error


def _read_header(cells: list[str], line_number: int) -> list[str]:
    columns = list(map(_column, cells))
    for column in ("name", "real_time", "time_unit"):
        if columns.count(column) != 1:
            raise KernelgateError(f"the header on line {line_number} needs one {column!r} column")
    return columns


def _is_row(cells: dict[str, str]) -> bool:
    """Return whether the cells are a result, and not a log line, a title or an empty row."""
    return (
        cells.get("time_unit") in SECONDS_PER_UNIT
        or ("error_occurred" in cells and "name" in cells)
        or spreadsheet.is_number(cells.get("iterations", ""))
        or spreadsheet.is_number(cells.get("real_time", ""))
    )


def _read_row(name: str, line: _Line, decimal_mark: str) -> Report:
    cells = line.cells
    if not name:
        raise KernelgateError("the row has no name")
    if "error_occurred" in cells:
        message = spreadsheet.unescape_formula(cells.get("error_message", ""))
        if cells["error_occurred"].lower() not in _FALSE:
            return Row(name, line.process, Status.ERROR, message), ""
        if "real_time" not in cells:
            return Row(name, line.process, Status.SKIPPED, message), ""
    scale = SECONDS_PER_UNIT.get(cells.get("time_unit", ""))
    if scale is None:
        raise KernelgateError(
            f"time_unit should be ns, us, ms or s, but is {cells.get('time_unit', '')!r:.40}"
        )
    numbers = {}
    for column, cell in cells.items():
        if column in _TEXT_COLUMNS or column == "iterations":
            continue
        if (value := spreadsheet.read_number(cell, decimal_mark)) is not None:
            numbers[column] = value
        elif column in COLUMNS:
            raise KernelgateError(f"{column} should be a number, but is {cell!r:.40}")
    wall, cpu = numbers.pop("real_time", None), numbers.pop("cpu_time", None)
    row = Row(
        name,
        line.process,
        seconds=None if wall is None else wall * scale,
        cpu_seconds=None if cpu is None else cpu * scale,
        iterations=_iterations(cells.get("iterations", "0")),
        label=spreadsheet.unescape_formula(cells.get("label", "")),
        metrics=numbers,
    )
    return row, None


def _iterations(cell: str) -> int:
    """Read a whole number. Of two readings the larger is right: 1.234 means 1234."""
    readings = [spreadsheet.parse_number(cell, mark) for mark in ".,"]
    counts = [int(value) for value in readings if value is not None and 0 <= value < 2**63]
    if not counts:
        raise KernelgateError(f"iterations should be a whole number, but is {cell!r:.40}")
    return max(counts)
