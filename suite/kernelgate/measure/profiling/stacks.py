"""Turns py-spy's frames into stacks of the case's own functions."""

import bisect
import dataclasses
import functools
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from kernelgate.judge.profiles import Function, Stack
from kernelgate.measure.profiling.sources import Sources
from kernelgate.measure.profiling.spy import Frame, Thread
from kernelgate.worker import launch
from kernelgate.worker.protocol import Symbol

_HARNESS = os.path.join(Path(launch.__file__).parent.parent, "")
_ADDRESS = re.compile(r"0x[0-9a-f]+")
# numba does not tell how long a function is. An address further from its start is another's.
_LONGEST_FUNCTION_BYTES = 1 << 20
# A thread whose innermost Python frame is in one of these is waiting for work, or for a thread.
_WAITING = re.compile(
    r"/(threading|selectors|concurrent/futures/thread|multiprocessing/(connection|pool))\.py$"
)
# Other frameworks' benchmarks are timed inside this function, and nowhere else.
_ADAPTED_CALL = ("worker/frameworks/adapting.py", "timed")
_CLOCK_READERS = ("batches", "pause_timing", "resume_timing")


class Samples(NamedTuple):
    ticks: int  # how often the worker was sampled at work
    stacks: Counter[Stack]
    has_pauses: bool  # whether the ticks include the time for which the case's clock is stopped


class StackReader:
    """Reads the samples of one process, whose compiled code lies at `symbols`."""

    def __init__(
        self, sources: Sources, symbols: Sequence[Symbol], *, native: bool, by_line: bool
    ) -> None:
        self._sources = sources
        self._symbols = sorted(symbols, key=lambda symbol: symbol.address)
        self._native = native
        self._by_line = by_line
        self._function = functools.cache(self._look_up)
        self._compiled_function = functools.cache(sources.compiled_function)
        self._is_paused = functools.cache(self._lies_in_a_pause)
        # These count how often each symbol was innermost.
        self.symbols_of: dict[Function, Counter[str]] = defaultdict(Counter)

    def read(
        self, threads: Sequence[Thread], *, in_slices: bool, idle: Collection[tuple[str, int]] = ()
    ) -> Samples:
        """`idle` holds the files and lines at which other threads wait for no sake of the case."""
        main = [thread for thread in threads if any(map(_is_workers_own, thread))]
        stacks: Counter[Stack] = Counter()
        for thread in threads:
            for frames, count in thread.items() if thread not in main else ():
                lines = [(frame.file, frame.line) for frame in frames if self._is_python(frame)]
                if not self._is_waiting(frames) and lines[-1] not in idle:
                    self._add(stacks, frames, count)
        own = [item for thread in main for item in thread.items()]
        is_adapted = in_slices and any(_find(frames, *_ADAPTED_CALL) for frames, _ in own)
        has_helpers, ticks = bool(stacks), 0
        for frames, count in own:
            if is_adapted and not _find(frames, *_ADAPTED_CALL):
                continue
            # Reading the CPU clock invites the scheduler in, so samples pile up where that is done.
            if in_slices and any(
                _find(frames, "cases/state.py", reader) for reader in _CLOCK_READERS
            ):
                continue
            ticks += count
            if not (
                any(map(self._is_paused, frames)) or (has_helpers and self._is_waiting(frames))
            ):
                self._add(stacks, self._timed_part(frames), count)
        return Samples(ticks, stacks, has_pauses=not is_adapted)

    def refined(self, samples: Samples, addresses: Counter[int]) -> Mapping[Stack, float]:
        """Give each of numba's functions its share of the addresses, and the others the rest."""
        finer: Counter[Function] = Counter()
        for address, count in addresses.items():
            if symbol := self._symbol_at(address):
                function = self._compiled_function(symbol.name, symbol.file)
                finer[function] += count
                self.symbols_of[function][symbol.mangled] += count
        stacks, each = samples.stacks, samples.ticks / addresses.total()
        [(usual, _)] = stacks.most_common(1)
        entry = tuple(itertools.takewhile(lambda frame: not frame.compiled, usual))
        others = {stack: n for stack, n in stacks.items() if not stack[-1].compiled}
        others = others or ({entry: 1} if entry else {})
        divided = _scaled(others, each * (addresses.total() - finer.total()))
        for function, count in finer.items():
            ways = {stack: n for stack, n in stacks.items() if stack[-1] == function}
            divided |= _scaled(ways or {(*entry, function): 1}, each * count)
        return divided

    def _add(self, stacks: Counter[Stack], frames: Sequence[Frame], count: int) -> None:
        functions = list(filter(None, map(self._function, frames)))
        # A wrapper, or a comprehension, has the name of its neighbour.
        stack = tuple(
            function
            for index, function in enumerate(functions)
            if functions[index - 1 : index] != [function]
        )
        if stack:
            stacks[stack] += count
        if frames and (symbol := self._symbol_of(frames[-1])):
            self.symbols_of[stack[-1]][symbol.mangled] += count

    def _timed_part(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        """Cut off what leads to the case. Nothing is left of what is known not to be timed."""
        calling = _find(frames, *_ADAPTED_CALL)
        running = _find(frames, "worker/running.py", "run")
        if running is None:
            return ()
        frames = frames[calling or running :]
        innermost = next(frame for frame in reversed(frames) if self._is_python(frame))
        if calling and innermost == frames[0]:
            return frames  # the case is a builtin or compiled, so its caller stands for it
        if _is_plumbing(innermost):
            return ()
        first = next(
            n
            for n, frame in enumerate(frames)
            if self._is_python(frame) and not _is_plumbing(frame)
        )
        return [frame for frame in frames[first:] if not _is_plumbing(frame)]

    def _is_waiting(self, frames: Sequence[Frame]) -> bool:
        files = [frame.file for frame in frames if self._is_python(frame)]
        return not files or bool(_WAITING.search(PurePath(files[-1]).as_posix()))

    def _lies_in_a_pause(self, frame: Frame) -> bool:
        return self._is_python(frame) and self._sources.is_paused(frame.file, frame.line)

    def _is_python(self, frame: Frame) -> bool:
        return not self._native or frame.file.endswith(".py") or frame.file.startswith("<")

    def _look_up(self, frame: Frame) -> Function | None:
        if self._is_python(frame):
            function = self._sources.python_function(frame.bare_name, frame.file, frame.line)
            return dataclasses.replace(function, line=frame.line) if self._by_line else function
        if symbol := self._symbol_of(frame):
            return self._compiled_function(symbol.name, symbol.file)
        if frame.file == "?":
            return None
        # An address differs from one process to the next, so its binary stands for it.
        name = f"[{PurePath(frame.file).name}]" if _ADDRESS.fullmatch(frame.name) else frame.name
        return self._sources.native_function(name, frame.file, frame.line)

    def _symbol_of(self, frame: Frame) -> Symbol | None:
        is_address = frame.file == "?" and _ADDRESS.fullmatch(frame.name)
        return self._symbol_at(int(frame.name, 16)) if is_address else None

    def _symbol_at(self, address: int) -> Symbol | None:
        index = bisect.bisect_right(self._symbols, address, key=lambda symbol: symbol.address) - 1
        is_near = index >= 0 and address - self._symbols[index].address < _LONGEST_FUNCTION_BYTES
        # numba's constants have symbols too, which only mark where code ends.
        is_code = is_near and not self._symbols[index].mangled.startswith(".")
        return self._symbols[index] if is_code else None


def _scaled(stacks: Mapping[Stack, int], total: float) -> dict[Stack, float]:
    seen = sum(stacks.values())
    return {stack: total * count / seen for stack, count in stacks.items()}


def _is_workers_own(frames: Sequence[Frame]) -> bool:
    return _find(frames, "worker/serving.py", "serve") is not None


def _find(frames: Sequence[Frame], file: str, name: str) -> int | None:
    """Return the index of a function of the harness."""
    found = (
        n
        for n, frame in enumerate(frames)
        if frame.bare_name == name and _harness_file(frame) == file
    )
    return next(found, None)


def _is_plumbing(frame: Frame) -> bool:
    return _harness_file(frame).startswith(("worker/", "cases/state.py", "cases/meters.py"))


def _harness_file(frame: Frame) -> str:
    is_ours = frame.file.startswith(_HARNESS)
    return frame.file.removeprefix(_HARNESS).replace(os.sep, "/") if is_ours else ""
