"""Finding comparisons, running them on the right cores, and checking that the sides agree."""

import contextlib
import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scripts.versus import rows
from scripts.versus.table import Row


class VersusError(Exception):
    """A peer is missing, does not build, or gives another answer than ours."""


@dataclass(frozen=True)
class Comparison:
    name: str
    threads: Literal[1, "all"]
    make_rows: Callable[[], Iterable[Row]]

    def run(self) -> Iterator[Row]:
        with _one_core() if self.threads == 1 else contextlib.nullcontext():
            yield from self.make_rows()


def comparison(
    *, threads: Literal[1, "all"] = 1
) -> Callable[[Callable[[], Iterable[Row]]], Comparison]:
    """Mark a generator of rows. With `threads=1`, every thread of both sides shares one core."""

    def mark(function: Callable[[], Iterable[Row]]) -> Comparison:
        module = function.__module__.rpartition(".")[2]
        return Comparison(f"{module}.{function.__name__}", threads, function)

    return mark


def discover() -> list[Comparison]:
    """All comparisons, by module name and then in the order of their definitions."""
    return [
        value
        for module in pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Comparison)
    ]


def require(condition: object, disagreement: str) -> None:
    if not condition:
        raise VersusError(disagreement)


def require_same(what: str, ours: Any, theirs: Any) -> None:
    """Insist on the same dtype, shape and bits."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    require(
        (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape),
        f"{what}: we give {ours.dtype}{list(ours.shape)}, "
        f"the peer {theirs.dtype}{list(theirs.shape)}",
    )
    if ours.dtype != object:
        ours, theirs = (side.ravel().view(np.uint8) for side in (ours, theirs))
    require(np.array_equal(ours, theirs), f"{what}: our values differ from the peer's")


_pinned_from: list[set[int]] = []


@contextlib.contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    _pinned_from.append(cores)
    _move_threads({max(cores)})
    try:
        yield
    finally:
        _move_threads(_pinned_from.pop())


@contextlib.contextmanager
def all_cores() -> Iterator[None]:
    """Lift the pinning for a while, for a library that counts the cores only once."""
    cores = os.sched_getaffinity(0)
    _move_threads(_pinned_from[0] if _pinned_from else cores)
    try:
        yield
    finally:
        _move_threads(cores)


def _move_threads(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(int(thread), cores)
