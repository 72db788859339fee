"""The `@benchmark` decorator and the table of registered cases."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, overload

from kernelgate.cases.state import Counter, State

# With "auto", a case gets every core if either side uses threads or children, and else one.
Threads = int | Literal["all", "auto"]
_Body = TypeVar("_Body", bound=Callable[[State], object])


@dataclass(frozen=True, kw_only=True)
class Case:
    """What every registered case declares. `place` is the file and line that registered it."""

    name: str
    place: str
    tags: tuple[str, ...] = ()
    version: str = "1"
    threads: Threads = 1
    timeout_seconds: float | None = None  # replaces the project's
    # Set-up that several cases share, which runs before the worker forks for this case. It may
    # return a function, which then runs in a fork of its own, so that only its files remain.
    prepare: Callable[[], object] | None = None


@dataclass(frozen=True, kw_only=True)
class LoopCase(Case):
    """A function that loops over a State, which the harness times in slices."""

    body: Callable[[State], object]
    args: tuple[Any, ...] = ()
    manual_time: bool = False


@dataclass(frozen=True)
class Report:
    """One result of a case that times itself. Times are seconds per iteration."""

    name: str
    wall_seconds: float | None
    cpu_seconds: float | None = None
    iterations: int = 0
    label: str = ""
    counters: Mapping[str, float | Counter] = field(default_factory=dict)
    unit: str = ""  # of the counters
    peak_bytes: int | None = None
    warning: str = ""


@dataclass(frozen=True, kw_only=True)
class SelfTimedCase(Case):
    """A function that times itself. One call may report results under several names.

    It may raise `Skipped` or `CheckFailed` from `kernelgate.cases.state`.
    """

    body: Callable[[], Sequence[Report]]
    fresh: bool = False  # no process may call it twice


class RegistrationError(ValueError):
    """A benchmark was declared wrongly."""


class Registry:
    """Cases by name, in the order of their registration."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self._collectors: list[Callable[[], Iterable[Case]]] = []

    def add(self, case: Case) -> None:
        if not case.name.strip() or not _is_one_line_of_text(case.name):
            raise RegistrationError(
                f"{case.place}: a case name must be one line of text, not {case.name!r}"
            )
        if earlier := self.cases.get(case.name):
            if _is_same_file_imported_again(earlier, case):
                return
            raise RegistrationError(
                f"two cases are named {case.name!r}: {earlier.place} and {case.place}; rename one"
            )
        self.cases[case.name] = case

    def add_later(self, collector: Callable[[], Iterable[Case]]) -> None:
        """Have `collect` ask for cases that are known only once every suite is imported."""
        self._collectors.append(collector)

    def collect(self) -> dict[str, Case]:
        while self._collectors:
            for case in self._collectors.pop(0)():
                self.add(case)
        return self.cases

    def forget_after(self, count: int) -> None:
        """Drop all but the first `count` cases, since their file failed to import."""
        self._collectors.clear()
        while len(self.cases) > count:
            self.cases.popitem()


REGISTRY = Registry()


def _is_same_file_imported_again(first: Case, second: Case) -> bool:
    """In a folder without `__init__.py`, a file is both `benches.sorting` and `sorting`."""
    one, other = (
        getattr(getattr(case, "body", None), "__module__", "") for case in (first, second)
    )
    same_stem = one.rpartition(".")[2] == other.rpartition(".")[2]
    return first.place == second.place and one != other and same_stem


def _is_one_line_of_text(name: str) -> bool:
    # Lone surrogates cannot be stored in a proto.
    return name.splitlines() == [name] and not re.search("[\0\ud800-\udfff]", name)


@overload
def benchmark(body: _Body, /) -> _Body: ...
@overload
def benchmark(
    *,
    args: Iterable[Any] | None = None,
    name: str | None = None,
    tags: Iterable[str] = (),
    version: int | str = 1,
    threads: int | Literal["all"] = 1,
    manual_time: bool = False,
) -> Callable[[_Body], _Body]: ...
def benchmark(
    body: _Body | None = None,
    /,
    *,
    args: Iterable[Any] | None = None,
    name: str | None = None,
    tags: Iterable[str] = (),
    version: int | str = 1,
    threads: int | Literal["all"] = 1,
    manual_time: bool = False,
) -> _Body | Callable[[_Body], _Body]:
    """Register a function of one `State`, plain or `async`, and return it unchanged.

    Args:
        args: One case for each item, named `name/item`. A tuple gives several arguments.
        name: Replaces the function's name.
        tags: Words that `--tag` selects by.
        version: Raise it when the work changes; the case is then `redefined`, not compared.
        threads: How many cores the case may use, or "all". The default pins it to one.
        manual_time: The body reports each iteration's time with `state.set_iteration_time`.
    """
    caller = sys._getframe(1)
    place = f"{_shown_path(caller.f_code.co_filename)}:{caller.f_lineno}"
    if threads != "all" and (type(threads) is not int or threads < 1):
        raise RegistrationError(f'{place}: threads must be positive or "all", not {threads!r}')
    argument_lists = _argument_lists(args, place)
    tag_names = (tags,) if isinstance(tags, str) else tuple(map(str, tags))

    def register(function: _Body) -> _Body:
        if not callable(function):
            raise RegistrationError(f"{place}: give @benchmark's options by keyword, as args=[...]")
        family = getattr(function, "__name__", None) if name is None else name
        if not isinstance(family, str):
            raise RegistrationError(f"{place}: give this benchmark a name, as name='BM_...'")
        for arguments in argument_lists:
            case = LoopCase(
                name="/".join([family, *map(str, arguments)]),
                place=place,
                tags=tag_names,
                version=str(version),
                threads=threads,
                body=function,
                args=arguments,
                manual_time=manual_time,
            )
            REGISTRY.add(case)
        return function

    return register if body is None else register(body)


def _argument_lists(args: Iterable[Any] | None, place: str) -> list[tuple[Any, ...]]:
    if args is None:
        return [()]
    if isinstance(args, str | bytes) or not isinstance(args, Iterable):
        raise RegistrationError(f"{place}: args must be a list, as args=[{args!r}]")
    lists = [tuple(item) if isinstance(item, tuple | list) else (item,) for item in args]
    if not lists:
        raise RegistrationError(f"{place}: args is empty, so no case would be registered")
    for arguments in lists:
        if any(re.search(r" at 0x[0-9a-fA-F]+>", str(value)) for value in arguments):
            raise RegistrationError(
                f"{place}: {arguments!r} would name the case differently in every process; "
                "pass numbers or strings"
            )
    return lists


def _shown_path(path: str) -> str:
    inside = os.getcwd() + os.sep
    return path.removeprefix(inside)
