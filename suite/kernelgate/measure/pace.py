"""How fast the machine was while one case ran. Stored runs are compared through this.

A neighbour on the same physical core comes and goes within seconds, and makes the interpreter up
to twice as slow, so a figure for the whole run says little about a case. The driver does this
work, where no benchmark can slow it. The work must never change: old results hold its time.
"""

import statistics
import time
from collections.abc import Sequence

from kernelgate.worker import scheduling

_MOST_CORES = 4
# The first piece of work finds the caches cold, and any may be interrupted.
_PIECES = 3
# A few of the scheduler's turns.
_CONTENTION_NS = 8_000_000


class Pace:
    def __init__(self, cores: Sequence[int]) -> None:
        self._cores = cores[:_MOST_CORES]
        self._readings_ns: list[float] = []

    def read(self) -> None:
        """Time about 50 microseconds of work on each core."""
        self._readings_ns.append(statistics.geometric_mean(map(_work_ns, self._cores)))

    def conclude(self, *, contended: bool, paired: bool) -> tuple[float, ...]:
        """Return the pace in seconds, or nothing if it would take long and is not needed.

        `contended` says that the case's time includes waiting for a core.
        """
        if contended and paired:  # two sides are each other's control
            return ()
        self.read()
        contention = max(map(_contention, self._cores)) if contended else 1
        return (statistics.median(self._readings_ns) * contention / 1e9,)


def _work_ns(core: int) -> int:
    with scheduling.visiting(core):
        return max(1, min(_piece_ns() for _ in range(_PIECES)))


def _piece_ns() -> int:
    began_ns = time.perf_counter_ns()
    table: dict[int, int] = {}
    for number in range(200):  # integer keys, so that the hash seed plays no part
        table[number] = len(table) + number
    return time.perf_counter_ns() - began_ns


def _contention(core: int) -> float:
    """How many times longer work takes for sharing this core."""
    with scheduling.visiting(core):
        wall_ns, cpu_ns = time.perf_counter_ns(), time.thread_time_ns()
        while (ran_ns := time.thread_time_ns() - cpu_ns) < _CONTENTION_NS:
            pass
        return max(1.0, (time.perf_counter_ns() - wall_ns) / ran_ns)
