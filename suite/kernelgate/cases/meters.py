"""What measures one slice of a benchmark loop: its time, or its peak memory."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Protocol

Clock = Callable[[], int]


class Meter(Protocol):
    """Runs from `start` to `stop`, and is restarted around each pause."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


class Stopwatch:
    """Adds up wall and CPU time."""

    def __init__(
        self, wall_clock: Clock = time.perf_counter_ns, cpu_clock: Clock = time.process_time_ns
    ) -> None:
        self._wall_clock = wall_clock
        self._cpu_clock = cpu_clock
        self.wall_ns = 0
        self.cpu_ns = 0

    def start(self) -> None:
        # The CPU clock is a system call, so it is read outside the wall clock's span.
        self.cpu_ns -= self._cpu_clock()
        self.wall_ns -= self._wall_clock()

    def stop(self) -> None:
        self.wall_ns += self._wall_clock()
        self.cpu_ns += self._cpu_clock()


class MemoryGauge:
    """The most memory held at once, of what was allocated while it ran.

    NumPy and numba report their allocations to tracemalloc, so they count.
    """

    def __init__(self) -> None:
        self.peak_bytes = 0
        self._held_bytes = 0  # from before a pause

    def start(self) -> None:
        tracemalloc.start()
        tracemalloc.clear_traces()

    def stop(self) -> None:
        held_bytes, peak_bytes = tracemalloc.get_traced_memory()
        self.peak_bytes = max(self.peak_bytes, self._held_bytes + peak_bytes)
        self._held_bytes += held_bytes
        tracemalloc.stop()
