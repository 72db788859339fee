"""What it takes to make a case of a plain function, whichever framework declared it."""

import contextlib
import gc
import itertools
import math
import random
import re
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import AsyncGeneratorType, GeneratorType
from typing import Any, NoReturn

from kernelgate.cases.registry import Case, LoopCase
from kernelgate.cases.state import State, replace_time, warn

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

    def timed_keeping(self, results: list[Any], timer: Timer) -> float:
        """Return the seconds that one call takes, and add its result to `results`."""
        function, args, kwargs = self.function, self.args, self.kwargs
        began = timer()
        result = function(*args, **kwargs)
        seconds = timer() - began
        results.append(result)
        return seconds


class CallQuota:
    """Shares out the calls, so that no more of them meet one set-up than the suite allows.

    Args:
        set_ups: Sets up anew each time that it is asked for a call.
        number: The most calls in one sample.
        seconds: A sample also ends once its calls have taken this long.
    """

    def __init__(
        self, set_ups: Iterator[Call], number: int = sys.maxsize, seconds: float = math.inf
    ) -> None:
        self._set_ups, self._number, self._seconds = set_ups, number, seconds
        self._call: Call | None = None
        self._count, self._spent_seconds = 0, 0.0

    def take(self, wanted: int) -> tuple[Call, int]:
        """Return the call, and how many times to make it before asking again."""
        if not self._call or self._count >= self._number or self._spent_seconds >= self._seconds:
            self._call, self._count, self._spent_seconds = next(self._set_ups), 0, 0.0
        count = min(wanted, self._number - self._count)
        if self._seconds < math.inf and not self._count:
            count = 1  # nothing is known yet of how long a call takes
        elif self._spent_seconds:
            fitting = (self._seconds / self._spent_seconds - 1) * self._count
            count = max(1, math.ceil(min(count, fitting)))
        return self._call, count

    def spend(self, count: int, seconds: float) -> None:
        self._count += count
        self._spent_seconds += seconds


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)  # for one call, in each slice that was timed
    results: list[Any] = field(default_factory=list)  # holds the first call's, unless it was let go


def time_calls(
    state: State,
    calls: Call | CallQuota,
    *,
    timer: Timer | None,
    collecting: bool,
    keeping_result: bool = False,
) -> Timings:
    """Run the state's loop.

    Args:
        timer: The benchmark's own clock.
        collecting: Whether the garbage collector may run during a call.
        keeping_result: Keep the first call's result even if other calls follow.
    """
    samples = calls if isinstance(calls, CallQuota) else CallQuota(iter([calls]))
    clock, timings, first_seconds = timer or time.perf_counter, Timings(), None
    for iterations in state.batches():
        is_traced = tracemalloc.is_tracing()
        state.pause_timing()
        left, total_seconds = iterations, 0.0
        while left:
            if not keeping_result:
                timings.results.clear()
            call, count = samples.take(1 if first_seconds is None else left)
            with collector(enabled=collecting):
                state.resume_timing()
                if first_seconds is None:
                    first_seconds = seconds = call.timed_keeping(timings.results, clock)
                    warn(state, unconsumed_generator(timings.results[0]))
                else:
                    seconds = call.timed(count, clock)
                state.pause_timing()
            samples.spend(count, seconds)
            left, total_seconds = left - count, total_seconds + seconds
        # The harness's clock also holds the pausing, which would swamp a single short call.
        replace_time(state, total_seconds)
        if state.iterations > 1 and not is_traced:
            timings.seconds.append(total_seconds / iterations)
    timings.seconds = timings.seconds or [first_seconds or 0.0]
    return timings


def unconsumed_generator(result: object) -> str:
    """Return a warning if a timed call returned a generator, whose body has then not run."""
    if type(result) not in (GeneratorType, AsyncGeneratorType):
        return ""
    return (
        f"the timed call returns the generator {getattr(result, '__qualname__', '')}, and nothing "
        "consumes it, so its work is not timed: consume it inside the call, as with list()"
    )


def seed_random() -> None:
    """Give both sides the same work, where a suite draws its inputs without a seed."""
    random.seed(0)
    if legacy := sys.modules.get("numpy.random"):
        legacy.seed(0)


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
