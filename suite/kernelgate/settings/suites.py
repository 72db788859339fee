"""Reads entries such as `asv:benchmarks`, which name a suite and the framework that it is for."""

import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.worker.frameworks import FRAMEWORKS


def split_framework(entry: str) -> tuple[str, str]:
    """Return an entry's framework, which is "" for our own, and the rest of it."""
    prefix, colon, rest = entry.partition(":")
    return (prefix, rest) if prefix and colon and prefix in FRAMEWORKS else ("", entry)


def read_suites(
    root: Path,
    entries: Iterable[str],
    resolve: Callable[[str], str],
    place: str,
    *,
    must_exist: bool,
) -> dict[str, str]:
    """Return each suite's framework, by the path or module that `resolve` makes of its entry."""
    suites = [(resolve(text), framework) for framework, text in map(split_framework, entries)]
    for suite, framework in suites:
        if framework and must_exist and not os.path.exists(root / suite):
            raise KernelgateError(f"{place}: give {framework}: a file or folder, not {suite!r}")
    for (inner, one), (outer, other) in itertools.permutations(suites, 2):
        if one != other and (root / inner).is_relative_to(root / outer):
            raise KernelgateError(
                f"{place}: {inner!r} is part of {outer!r}, which is a suite of another framework; "
                "name files or folders that do not overlap"
            )
    return dict(suites)
