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


def protect(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """None unless the cell is a number when written with that mark."""
    if _NUMBERS[decimal_mark].fullmatch(cell):
        return float(cell.replace(_GROUP_MARKS[decimal_mark], "").replace(",", "."))
    if _SPACED_GROUPS.fullmatch(cell):
        return parse_number(re.sub(r"[^0-9.,+-]", "", cell), decimal_mark)
    found = _NOT_FINITE.fullmatch(cell)
    return float(found[1]) if found else None


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in _NUMBERS)


def find_decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """The one mark that fits all these cells, each given with its line number."""
    proof: dict[str, tuple[int, str]] = {}
    doubt = None
    for line_number, cell in cells:
        if "," not in cell and ("." not in cell or "." in proof) and cell.count(".") < 2:
            continue
        marks = [mark for mark in _NUMBERS if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            proof.setdefault(marks[0], (line_number, cell))
        elif marks and ("," in cell or delimiter == ";"):
            doubt = doubt or (line_number, cell)
    remedy = "save it with decimal points, commas between cells, and no thousands separators"
    if len(proof) > 1:
        first, second = (f"{cell!r:.40} on line {line}" for line, cell in proof.values())
        raise KernelgateError(f"it mixes decimal points and commas: {first}, {second}; {remedy}")
    if doubt and not proof:
        raise KernelgateError(
            f"line {doubt[0]}: {doubt[1]!r} is ambiguous, as its separator may mark decimals "
            f"or thousands; {remedy}"
        )
    return next(iter(proof), ".")
