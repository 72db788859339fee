"""Tells whether two answers agree within their tolerance, and where they do not."""

import cmath
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelgate.cases.answers import Answer, Part, summarised

_CHANGES_SHOWN = 3
_ROUNDING = 2.0**-48  # what taking a block's mean may add to a relative error


@dataclass(frozen=True)
class AnswerChange:
    """A text is a value's `repr`, and None stands for a value that one side lacks."""

    place: str
    old: complex | str | None
    new: complex | str | None


@dataclass(frozen=True)
class Mismatch:
    """How one call's answer differs. `changes` is empty if what was kept does not show it."""

    changes: tuple[AnswerChange, ...] = ()  # the first or the largest of `count`
    count: int = 0
    rtol: float = 0.0
    atol: float = 0.0


def find_mismatch(old: Sequence[Answer], new: Sequence[Answer]) -> Mismatch | None:
    """Compare answers whose digests differ, by today's tolerance. Return None if they agree."""
    if not old or not new:
        return Mismatch()
    if len(old) != len(new):
        return Mismatch((AnswerChange("the number of outputs", str(len(old)), str(len(new))),), 1)
    for index, (before, after) in enumerate(zip(old, new, strict=True)):
        name = "answer" if len(new) == 1 else f"outputs[{index}]"
        if before.digest != after.digest and (mismatch := _mismatch(before, after, name)):
            return mismatch
    return None


def is_partly_checked(old: Sequence[Answer], new: Sequence[Answer]) -> bool:
    """Tell whether an agreement rests on a summary, which can hide a change of a few numbers."""
    return any(
        before.digest != after.digest and (before.summarised or after.summarised)
        for before, after in zip(old, new, strict=False)
    )


def _mismatch(old: Answer, new: Answer, name: str) -> Mismatch | None:
    if not old.outline or (old.outline, old.count) != (new.outline, new.count):
        changes = list(_changed_parts(old, new, name))
        return Mismatch(tuple(changes[:_CHANGES_SHOWN]), len(changes))
    if mismatch := _changed_numbers(old, new, name):
        return mismatch
    if new.is_tolerant:
        return None
    retyped = [  # such as float32 for float64, or 1.0 for 1
        AnswerChange(name + before.path, before.text, after.text)
        for before, after in zip(old.parts, new.parts, strict=False)
        if not before.digest and before.text != after.text
    ]
    return Mismatch(tuple(retyped[:_CHANGES_SHOWN]), len(retyped))


def _changed_parts(old: Answer, new: Answer, name: str) -> Iterator[AnswerChange]:
    before, after = ({part.path: part for part in answer.parts} for answer in (old, new))
    for path in {**before, **after}:
        one, other = before.get(path), after.get(path)
        if one and other:
            if (one.digest, one.shape) != (other.digest, other.shape):
                yield AnswerChange(name + path, one.text, other.text)
        elif len((lacking := new if one else old).parts) == lacking.part_count > 0:
            yield AnswerChange(
                name + path, one.text if one else None, other.text if other else None
            )


def _changed_numbers(old: Answer, new: Answer, name: str) -> Mismatch | None:
    if old.summarised or new.summarised:
        old, new = summarised(old), summarised(new)
    before, after = old.values(), new.values()
    far = [
        index
        for index, (one, other) in enumerate(zip(before, after, strict=True))
        if one != other and not _is_close(one, other, _allowance(before, index, new))
    ]
    if not far:
        return None

    def distance(index: int) -> float:
        gap = _magnitude(after[index] - before[index])
        return math.inf if math.isnan(gap) else gap

    if new.summarised:  # a block's first number says more than its mean, which it also moves
        far = [next(group) for _, group in itertools.groupby(far, lambda index: index // 3)]
    parts = max(old.parts, new.parts, key=len)
    changes = [
        AnswerChange(_place(new, parts, index, name), before[index], after[index])
        for index in heapq.nlargest(_CHANGES_SHOWN, far, key=distance)
    ]
    return Mismatch(tuple(changes), len(far), new.rtol, new.atol)


def _allowance(old: Sequence[complex], index: int, new: Answer) -> float:
    """Numbers that are each within the tolerance move their mean by at most its mean."""
    if new.summarised and index % 3:
        magnitude = old[index - index % 3 + 2].real
        return new.atol + (new.rtol + _ROUNDING * new.is_tolerant) * magnitude
    return new.atol + new.rtol * _magnitude(old[index])


def _is_close(old: complex, new: complex, allowance: float) -> bool:
    if cmath.isfinite(old) and cmath.isfinite(new):
        return _magnitude(new - old) <= allowance
    return cmath.isnan(old) and cmath.isnan(new)


def _magnitude(value: complex) -> float:
    return math.hypot(value.real, value.imag)  # `abs` raises on an overflow


def _place(answer: Answer, parts: Sequence[Part], index: int, name: str) -> str:
    if not answer.summarised:
        return _element(parts, index, name)
    block, statistic = divmod(index, 3)
    first = block * answer.block_size
    if not statistic:
        return _element(parts, first, name)
    last = min(first + answer.block_size, answer.count) - 1
    subject = "mean" if statistic == 1 else "mean magnitude"
    return f"the {subject} of {_element(parts, first, name)} to {_element(parts, last, name)}"


def _element(parts: Sequence[Part], index: int, name: str) -> str:
    for part in parts:
        if not part.digest and 0 <= (rest := index - part.start) < math.prod(part.shape):
            indices: list[str] = []
            for length in reversed(part.shape):
                rest, position = divmod(rest, length)
                indices.insert(0, str(position))
            return name + part.path + (f"[{', '.join(indices)}]" if indices else "")
    return f"number {index + 1} of {name}"
