"""Finds where other threads wait while the case does not run, so that no profile blames that."""

import sys
import threading
import time
from collections import Counter

from kernelgate.worker import scheduling

_LOOKS = 3
_LOOK_SECONDS = 0.01  # longer than the scheduler's tick, by which a running thread's time moves
_BUSY_NS = 1_000_000


def idle_lines() -> list[tuple[str, int]]:
    """Return each file and line at which a thread stood in most looks, using next to no CPU."""
    sightings: Counter[tuple[int, str, int]] = Counter()
    for _ in range(_LOOKS if len(sys._current_frames()) > 1 else 0):
        before = _cpu_ns()
        time.sleep(_LOOK_SECONDS)
        after = _cpu_ns()
        for thread, frame in sys._current_frames().items():
            is_busy = after.get(thread, 0) - before.get(thread, 0) > _BUSY_NS
            if thread != threading.get_ident() and not is_busy:
                sightings[thread, frame.f_code.co_filename, frame.f_lineno] += 1
    return [(file, line) for (_, file, line), count in sightings.items() if count > _LOOKS / 2]


def _cpu_ns() -> dict[int | None, int]:
    return {
        thread.ident: scheduling.thread_cpu_ns(thread.native_id or 0)
        for thread in threading.enumerate()
    }
