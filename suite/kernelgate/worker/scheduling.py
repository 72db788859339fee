"""What Linux tells of cores, threads and children. Each call has a plain fallback."""

import contextlib
import ctypes
import functools
import os
import signal
import sys
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

_PROBE_NS = 1_000_000
_SETTLING_CHECKS = 8
# A thread that only wakes now and then, as for a heartbeat, stays below these.
_LEAST_HELP_NS = 200_000
_LEAST_HELP_SHARE = 0.02
# These are from linux/prctl.h.
_PR_SET_PTRACER = 0x59616D61
_PR_SET_CHILD_SUBREAPER = 36


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def pin(pid: int, cores: Collection[int]) -> None:
    """Confine every thread of a process to `cores`, where the system can."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):  # it may just have ended
                os.sched_setaffinity(int(thread), cores)


@contextlib.contextmanager
def visiting(core: int) -> Iterator[bool]:
    """Move this thread to `core` for a while; yields whether the system let it."""
    try:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [core])
    except (AttributeError, OSError):  # not Linux, or a sandbox that forbids pinning
        allowed = set()
    try:
        yield bool(allowed)
    finally:
        if allowed:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, allowed)


def current_core() -> int:
    return int(ctypes.CDLL(None).sched_getcpu()) if sys.platform == "linux" else 0


def move_to_next_core() -> None:
    """Leave this thread's affinity as it was, but the thread on another of its cores."""
    cores, current = allowed_cores(), current_core()
    with visiting(next((core for core in cores if core > current), cores[0])):
        pass


def are_crowded(cores: Collection[int]) -> bool:
    """Tell whether another program takes any of `cores` as soon as this thread offers it."""
    for core in cores:
        with visiting(core) as arrived:
            wall_ns, ran_ns = time.perf_counter_ns(), time.thread_time_ns()
            while arrived and time.thread_time_ns() - ran_ns < _PROBE_NS:
                os.sched_yield()
                if time.perf_counter_ns() - wall_ns > 2 * _PROBE_NS:
                    return True
    return False


def descendants(pid: int) -> list[int]:
    """List them all, also those that left the process group; none, if the system cannot tell."""
    children: list[int] = []
    for listing in of_each_thread(pid, "children"):
        children += map(int, listing.split())
    return children + [member for child in children for member in descendants(child)]


def of_each_thread(pid: int, name: str) -> Iterator[bytes]:
    """Read a file of every thread that is still there. pathlib would take several times as long."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            path = f"/proc/{pid}/task/{thread}/{name}"
            with contextlib.suppress(OSError), open(path, "rb", 0) as file:
                yield file.read()


class ChildUsage(NamedTuple):
    cpu_seconds: float = 0.0
    page_faults: int = 0  # every process has some, however short its life


def ended_children() -> ChildUsage:
    """Add up what the children that have ended, and been waited for, used."""
    import resource  # Windows lacks it, and imports this module to read results.

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ChildUsage(usage.ru_utime + usage.ru_stime, usage.ru_minflt)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


class HelperWork:
    """Tells whether other threads or children have done a part of the work since it was made."""

    def __init__(self) -> None:
        self._began = self._read()

    def is_seen(self) -> bool:
        own_ns, others_ns = (
            now - then for now, then in zip(self._read(), self._began, strict=True)
        )
        return others_ns > max(_LEAST_HELP_NS, _LEAST_HELP_SHARE * own_ns)

    def _read(self) -> tuple[int, int]:
        children_ns = round(ended_children().cpu_seconds * 1e9) + cpu_ns(descendants(os.getpid()))
        # In this order, an interruption between the two clocks counts for no other thread.
        all_ns, own_ns = time.process_time_ns(), time.thread_time_ns()
        return own_ns, max(0, all_ns - own_ns) + children_ns


def cpu_ns(pids: Collection[int]) -> int:
    """Add up the CPU time of the threads that these processes now have."""
    return sum(int(line.split()[0]) for pid in pids for line in of_each_thread(pid, "schedstat"))


def thread_cpu_ns(native_id: int) -> int:
    with contextlib.suppress(OSError), open(f"/proc/self/task/{native_id}/schedstat", "rb") as file:
        return int(file.read().split()[0])
    return 0


def others_keep_running(pids: Collection[int]) -> bool:
    """Tell whether threads of these processes, this one aside, run on while this one sleeps."""
    for _ in range(_SETTLING_CHECKS):
        lines = [line for pid in pids for line in of_each_thread(pid, "stat")]
        states = [line.rpartition(b") ")[2][:1] for line in lines]
        if states.count(b"R") < 2:
            return False
        time.sleep(_PROBE_NS / 1e9)
    return True


def queued_ns() -> int:
    """Return how long the main thread has been ready to run while its core ran something else."""
    descriptor = _scheduler_statistics(os.getpid())
    return 0 if descriptor is None else int(os.pread(descriptor, 128, 0).split()[1])


@functools.cache
def _scheduler_statistics(pid: int) -> int | None:
    try:
        return os.open(f"/proc/{pid}/schedstat", os.O_RDONLY)
    except OSError:
        return None


def allow_tracing_by(pid: int) -> None:
    """Many Linux systems let a process be read only by its ancestors, or by whom it names."""
    _prctl(_PR_SET_PTRACER, pid)


def adopt_orphans() -> None:
    """Keep a daemon among this process's descendants, so that it is pinned and stopped with it."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
