"""Tells the loading of code from a case's own work.

Whether a process compiles or reads a cache depends on what ran before it, so that work must not
be judged as the case's time or memory.
"""

import contextlib
import importlib._bootstrap
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from kernelgate.cases.meters import Meter
from kernelgate.worker import scheduling


class Pausable:
    """Lets the case and the loading of code both pause a meter, in any order."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._level = 0

    def start(self) -> None:
        self._level += 1
        if self._level == 1:
            self._meter.start()

    def stop(self) -> None:
        self._level -= 1
        if self._level == 0:
            self._meter.stop()


class LoadingCosts:
    """Follows the main thread's imports, and numba's compiling and reading of its cache."""

    def __init__(
        self,
        clock: Callable[[], int] = time.perf_counter_ns,
        on_compiling: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_compiling` is called once, as the main thread begins to compile."""
        self._on_compiling = on_compiling
        self.compile_ns = 0
        self.compiled_ns = 0  # the part of that which was no reading of a cache
        self._pipeline_depth = 0
        self._queued_compiling_ns = 0
        self._clock = clock
        self._meter: Pausable | None = None
        self._compiler_depth = 0

    def own_ns(self) -> int:
        """Read a clock that stands still during compilation, and while others have the core."""
        return (
            self._clock() - self.compile_ns - (scheduling.queued_ns() - self._queued_compiling_ns)
        )

    @contextlib.contextmanager
    def kept_from(self, meter: Meter) -> Iterator[Meter]:
        """Yield a stand-in for `meter`, which is paused whenever code is loaded."""
        self._meter = Pausable(meter)
        try:
            yield self._meter
        finally:
            self._meter = None

    def install(self) -> None:
        # Python has no public hook for the end of an import. It calls this for each new module.
        bootstrap: Any = importlib._bootstrap
        find_and_load = bootstrap._find_and_load

        def load(name: str, *arguments: Any) -> Any:
            if name in sys.modules:
                return find_and_load(name, *arguments)
            meter = self._meter if _is_main_thread() else None
            if meter:
                meter.stop()
            try:
                return find_and_load(name, *arguments)
            finally:
                if name == "numba.core.event" and name in sys.modules:
                    self._follow_numba(sys.modules[name])
                if meter:
                    meter.start()

        bootstrap._find_and_load = load

    def _follow_numba(self, events: Any) -> None:
        def register(kind: str, hear: Callable[[int], None]) -> None:
            methods = {"on_start": lambda *_: hear(1), "on_end": lambda *_: hear(-1)}
            events.register(kind, type("Listener", (events.Listener,), methods)())

        register("numba:compiler_lock", self._on_compiler_lock)
        register("numba:run_pass", self._on_pass)

    def _on_pass(self, depth_change: int) -> None:
        """Every kind of function goes through the compiler's passes, and no cached one does."""
        if self._compiler_depth and _is_main_thread():
            self._on_compiling()
            self._on_compiling = lambda: None
        was_compiling = self._pipeline_depth > 0
        self._pipeline_depth += depth_change
        if was_compiling != (self._pipeline_depth > 0):
            self.compiled_ns -= depth_change * self._clock()

    def _on_compiler_lock(self, depth_change: int) -> None:
        if not _is_main_thread():
            return
        was_compiling = self._compiler_depth > 0
        self._compiler_depth += depth_change
        if was_compiling == (self._compiler_depth > 0):
            return
        self.compile_ns -= depth_change * self._clock()
        self._queued_compiling_ns -= depth_change * scheduling.queued_ns()
        if self._meter:
            (self._meter.start if was_compiling else self._meter.stop)()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
