"""Every Linux-only call, each with a plain fallback."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Collection, Iterator
from pathlib import Path

_PROBE_NS = 1_000_000
_PR_SET_PTRACER = 0x59616D61  # from linux/prctl.h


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


def are_crowded(cores: Collection[int]) -> bool:
    """Whether another program takes any of `cores` as soon as this thread offers it."""
    for core in cores:
        with visiting(core) as arrived:
            wall_ns, cpu_ns = time.perf_counter_ns(), time.thread_time_ns()
            while arrived and time.thread_time_ns() - cpu_ns < _PROBE_NS:
                os.sched_yield()
                if time.perf_counter_ns() - wall_ns > 2 * _PROBE_NS:
                    return True
    return False


def descendants(pid: int) -> list[int]:
    """Also those that left the process group; none, where the system cannot tell."""
    children: list[int] = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, listing.read_text().split())
    return children + [member for child in children for member in descendants(child)]


def start_time(pid: int) -> str:
    """Tells a process from a later one with the same id; empty if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[19].decode()
    except (OSError, IndexError):
        return ""


def queued_ns() -> int:
    """How long the main thread has been ready to run while its core ran something else."""
    descriptor = _scheduler_statistics()
    return 0 if descriptor is None else int(os.pread(descriptor, 128, 0).split()[1])


@functools.cache
def _scheduler_statistics() -> int | None:
    try:
        return os.open("/proc/self/schedstat", os.O_RDONLY)
    except OSError:
        return None


def let_children_trace() -> None:
    """Many Linux systems let a process be read only by its ancestors, or by whom it names."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)
