"""Builds the argument lists of a benchmark family."""

import itertools
from collections.abc import Iterable
from typing import Any


def arg_range(start: int, end: int, multiplier: int = 8) -> list[int]:
    """Both end points and the powers of `multiplier` between them: 1, 8, 64, 100."""
    if not 0 <= start <= end:
        raise ValueError(f"arg_range needs 0 <= start <= end, not {start} and {end}")
    if multiplier < 2:
        raise ValueError(f"arg_range needs a multiplier of at least 2, not {multiplier}")
    values = [start]
    power = 1
    while power < end:
        if power > start:
            values.append(power)
        power *= multiplier
    return values if start == end else [*values, end]


def arg_product(*axes: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Every combination of one value from each axis, the last axis varying fastest."""
    return list(itertools.product(*axes))
