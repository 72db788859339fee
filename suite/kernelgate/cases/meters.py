"""What measures one slice of a benchmark loop."""

import contextlib
import time
from collections.abc import Callable
from typing import Protocol

with contextlib.suppress(ImportError):  # Windows imports this package, only to read results.
    import resource

Clock = Callable[[], int]


class Meter(Protocol):
    """Runs from `start` to `stop`, and is restarted around each pause."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


class Stopwatch:
    """Adds up wall time, CPU time and page faults."""

    def __init__(
        self, wall_clock: Clock = time.perf_counter_ns, cpu_clock: Clock = time.process_time_ns
    ) -> None:
        self._wall_clock = wall_clock
        self._cpu_clock = cpu_clock
        self.wall_ns = 0
        self.cpu_ns = 0
        self.page_faults = 0

    def start(self) -> None:
        # These two are system calls, so they are made outside the wall clock's span.
        self.page_faults -= _page_faults()
        self.cpu_ns -= self._cpu_clock()
        self.wall_ns -= self._wall_clock()

    def stop(self) -> None:
        self.wall_ns += self._wall_clock()
        self.cpu_ns += self._cpu_clock()
        self.page_faults += _page_faults()


class Meters:
    """Several meters as one. The last is the innermost, so the others cost it nothing."""

    def __init__(self, *meters: Meter) -> None:
        self._meters = meters

    def start(self) -> None:
        for meter in self._meters:
            meter.start()

    def stop(self) -> None:
        for meter in reversed(self._meters):
            meter.stop()
