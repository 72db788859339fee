"""Puts the difference between two answers into words."""

import cmath
import itertools
import operator

from kernelgate.judge.answers import AnswerChange, Mismatch
from kernelgate.report.text import printable

_WIDTH = 40
_LEAD = 10  # the characters shown before the first that differs


def describe_mismatch(mismatch: Mismatch) -> str:
    text = ", ".join(map(_describe, mismatch.changes))
    if more := mismatch.count - len(mismatch.changes):
        text += f", and {more:,} more"
    if mismatch.rtol or mismatch.atol:
        text += f", beyond rtol={mismatch.rtol:g} and atol={mismatch.atol:g}"
    return printable(text)


def _describe(change: AnswerChange) -> str:
    place, old, new = change.place, change.old, change.new
    if old is None:
        return f"{place} is new: {_excerpt(str(new))}"
    if new is None:
        return f"{place} is gone: {_excerpt(str(old))}"
    if isinstance(old, str) or isinstance(new, str):
        return _describe_texts(place, str(old), str(new))
    # Show as many digits as it takes to tell them apart.
    digits = next((n for n in range(9, 17) if _number(old, n) != _number(new, n)), 17)
    text = f"{place} went from {_number(old, digits)} to {_number(new, digits)}"
    if not cmath.isfinite(gap := new - old):
        return text
    share = f", or {100 * abs(gap / old):.3g}%" if old else ""
    return f"{text} (off by {_number(gap, 3)}{share})"


def _describe_texts(place: str, old: str, new: str) -> str:
    alike = sum(itertools.takewhile(bool, map(operator.eq, old, new)))
    if old == new or "…" in (old[alike:], new[alike:]):
        return f"{place} differs past the part that was kept, {_excerpt(old)}"
    start = alike - _LEAD if alike > _WIDTH - _LEAD else 0
    return f"{place} went from {_excerpt(old, start)} to {_excerpt(new, start)}"


def _excerpt(text: str, start: int = 0) -> str:
    before, after = "…" if start else "", "…" if len(text) > start + _WIDTH else ""
    return before + text[start : start + _WIDTH] + after


def _number(value: complex, digits: int) -> str:
    return format(value if value.imag else value.real, f".{digits}g")
