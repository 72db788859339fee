"""The rules that every case obeys, whichever reader made it."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelgate.errors import KernelgateError
from kernelgate.results.model import CaseResult, Status

# Far outside any real time, yet products and ratios of such times cannot overflow.
_SHORTEST_SECONDS = 1e-100
_LONGEST_SECONDS = 1e100


def is_time(seconds: float) -> bool:
    return _SHORTEST_SECONDS < seconds < _LONGEST_SECONDS


def first_invalid(times: Sequence[float]) -> float | None:
    """Return the first value that cannot be a time, if there is one."""
    # min() may pass over a NaN, but the sum cannot.
    if not times or (min(times) > _SHORTEST_SECONDS and sum(times) < _LONGEST_SECONDS):
        return None
    return next((seconds for seconds in times if not is_time(seconds)), None)


def checked(case: CaseResult) -> CaseResult:
    """Return the case, or an error if it claims a time that is NaN, zero or negative."""
    if case.status is not Status.TIMED:
        return case
    if case.wall_seconds is None:
        return _failed(case, "no time was recorded")
    invalid = None if is_time(case.wall_seconds) else case.wall_seconds
    for times in case.samples:
        if invalid is None:
            invalid = first_invalid(times)
    if invalid is None:
        return case
    return _failed(case, f"a time of {invalid:g} s is not a measurement")


def by_name(cases: Iterable[CaseResult]) -> dict[str, CaseResult]:
    named: dict[str, CaseResult] = {}
    for case in cases:
        if not case.name:
            raise KernelgateError(f"case number {len(named) + 1} has no name")
        if case.name in named:
            raise KernelgateError(f"two cases are named {case.name!r}; rename or remove one")
        named[case.name] = checked(case)
    return named


def minor_version(python: str) -> str:
    """Drop the patch level: "CPython 3.11.7" becomes "CPython 3.11"."""
    return re.sub(r"(?<=[0-9])(\.[0-9]+)\..*", r"\1", python)


def median(values: Sequence[float]) -> float:
    """Return the median, or NaN if any value is; `statistics.median` would return any value."""
    if len(values) == 1:
        return values[0]
    if any(map(math.isnan, values)):
        return math.nan
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else ordered[middle - 1] / 2 + ordered[middle] / 2


def _failed(case: CaseResult, message: str) -> CaseResult:
    return replace(
        case, status=Status.ERROR, message=message, wall_seconds=None, samples=(), paired=None
    )
