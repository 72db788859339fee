"""What it takes to make a case of a plain function, whichever framework declared it."""

import contextlib
import functools
import gc
import hashlib
import inspect
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NoReturn

from kernelgate.cases.registry import Case, LoopCase
from kernelgate.cases.state import State

Timer = Callable[[], float]  # in seconds


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def once(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def timed(self, count: int, timer: Timer) -> float:
        """Return the seconds that `count` calls take."""
        function, args, kwargs = self.function, self.args, self.kwargs
        repeats = itertools.repeat(None, count)
        began = timer()
        if args or kwargs:
            for _ in repeats:
                function(*args, **kwargs)
        else:
            for _ in repeats:
                function()
        return timer() - began


def time_calls(
    state: State,
    call: Call | Iterator[Call],
    *,
    timer: Timer | None,
    collecting: bool,
) -> list[float]:
    """Run the state's loop, and return each slice's seconds for one call.

    Args:
        call: An iterator is asked for each call in turn, and its own work is not timed.
        timer: The benchmark's own clock. The case must have been declared with `manual_time`.
        collecting: Whether the garbage collector may run during a call.
    """
    clock, samples = timer or time.perf_counter, []
    for count in state.batches():
        seconds = 0.0
        for repeats in [count] if isinstance(call, Call) else itertools.repeat(1, count):
            state.pause_timing()
            current = call if isinstance(call, Call) else next(call)
            with collector(enabled=collecting):
                state.resume_timing()
                seconds += current.timed(repeats, clock)
                state.pause_timing()
            state.resume_timing()
        if timer:
            state.set_iteration_time(seconds)
        samples.append(seconds / count)
    return samples


@contextlib.contextmanager
def collector(*, enabled: bool) -> Iterator[None]:
    """Unless `enabled`, put off garbage collection until the block has ended."""
    if enabled or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
    if gc.get_count()[0] > gc.get_threshold()[0]:
        gc.collect(0)  # it is due, and would otherwise fall into the next timed stretch


def unrunnable(name: str, place: str, reason: BaseException) -> Case:
    """Return a case that only raises `reason`, so that it is listed as skipped or failed."""

    def body(state: State) -> NoReturn:
        raise reason

    return LoopCase(name=name, place=place, version="", body=body)


def one_line(name: str) -> str:
    """Make a name fit for a result file, and the same in every process."""
    name = re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", " ".join(name.splitlines()))
    return name.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def code_digest(functions: Iterable[Any]) -> str:
    """Identify what the functions do, whatever their comments, layout and place in the file."""
    codes = (getattr(inspect.unwrap(function), "__code__", None) for function in functions)
    parts = [_code_digest(code) for code in codes if code is not None]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _code_digest(code: CodeType) -> str:
    constants = [
        _code_digest(constant) if isinstance(constant, CodeType) else constant
        for constant in code.co_consts
    ]
    # The order of a set follows the hash seed.
    constants = [sorted(map(repr, it)) if isinstance(it, frozenset) else it for it in constants]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()
