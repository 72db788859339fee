"""Undoes what spreadsheets do to cells, and refuses where that would be a guess."""

import re
from collections.abc import Iterable

from kernelgate.errors import KernelgateError

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SPACED_GROUPS = re.compile(r"[+-]?[0-9]{1,3}(?:[ '’\xa0\u202f\u2009][0-9]{3})+(?:[.,][0-9]*)?")
_NOT_FINITE = re.compile(r"(?i)([+-]?(?:nan|inf))(?:inity|\([a-z]*\))?")
_GROUP_MARKS = {".": ",", ",": "."}
_NUMBERS = {
    decimal: re.compile(
        rf"[+-]?(?:[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})++(?:[{decimal}][0-9]*+)?"
        rf"|(?:[0-9]++(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++)(?:[eE][+-]?[0-9]++)?)"
    )
    for decimal, group in _GROUP_MARKS.items()
}


def escape_formula(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the cell's number, or None if it is not one when written with that mark."""
    if _NUMBERS[decimal_mark].fullmatch(cell):
        return float(cell.replace(_GROUP_MARKS[decimal_mark], "").replace(",", "."))
    if _SPACED_GROUPS.fullmatch(cell):
        return parse_number(re.sub(r"[^0-9.,+-]", "", cell), decimal_mark)
    found = _NOT_FINITE.fullmatch(cell)
    return float(found[1]) if found else None


def read_number(cell: str, decimal_mark: str) -> float | None:
    """Return the cell's number. The mark settles only cells that could be read both ways."""
    value = parse_number(cell, decimal_mark)
    return parse_number(cell, _GROUP_MARKS[decimal_mark]) if value is None else value


def is_number(cell: str) -> bool:
    return read_number(cell, ".") is not None


def find_decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """Infer how to read cells like 1,234 from the others. Each cell has its line number."""
    proven: set[str] = set()
    ambiguous: dict[str, tuple[int, str]] = {}  # the first such cell with each separator
    has_thousands = False
    for line_number, cell in cells:
        separators = cell.count(".") + cell.count(",")
        # Spreadsheets often leave scientific notation as text, so it proves nothing.
        if not separators or "e" in cell:
            continue
        marks = [mark for mark in _NUMBERS if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            proven.add(marks[0])
            has_thousands = has_thousands or separators > 1
        elif marks:
            ambiguous.setdefault("," if "," in cell else ".", (line_number, cell))
    if not proven and delimiter != ";":
        proven.add(".")
    for separator, (line_number, cell) in ambiguous.items():
        if len(proven) != 1 or not (separator in proven or has_thousands):
            raise KernelgateError(
                f"line {line_number}: {cell!r} is ambiguous, as its separator may mark decimals or "
                "thousands; save the file with commas between cells, decimal points, and no "
                "thousands separators"
            )
    return "," if proven == {","} else "."
