"""Meters of memory, and readings of what the process holds."""

import contextlib
import ctypes
import gc
import mmap
import re
import resource
import sys
import tracemalloc
from typing import NamedTuple

_STATUS_FIELDS = re.compile(rb"^(?:VmHWM|VmRSS|RssFile):\s*(\d+) kB", re.MULTILINE)
# Python counts its small objects but not their sizes. This is that of an int, or of a short str.
_SMALL_OBJECT_BYTES = 48
# A copy takes one or two microseconds, so rarer faults than these add under 2%.
_FEW_FAULTS, _NS_BETWEEN_FAULTS = 4, 100_000
_SLOW_NS = 20_000_000  # An iteration this long gets through what it inherited in its first calls.
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


class TracedPeak:
    """The most memory held at once, of what Python, NumPy and numba allocated while it ran."""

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


class OwnTracing:
    """Notices a case that keeps tracemalloc running, whose traces `TracedPeak` would destroy."""

    def __init__(self) -> None:
        self.is_seen = False

    def start(self) -> None:
        self.is_seen |= tracemalloc.is_tracing()

    stop = start


class ResidentPeak:
    """How far the process's pages rose while it ran, whoever asked for them.

    Pages of mapped files are left out, since they are mostly code that runs for the first time.
    Where the high-water mark cannot be reset, only a rise above the earlier mark shows.
    """

    def __init__(self) -> None:
        self.peak_bytes = 0
        self._held_bytes = 0  # from before a pause
        self._start: Pages | None = None
        self._earlier_mark_bytes = 0

    def start(self) -> None:
        self._start = pages_of() if reset_high_water_mark() else None
        self._earlier_mark_bytes = 0 if self._start else lifetime_peak_bytes()

    def stop(self) -> None:
        if not self._start:
            self.peak_bytes += lifetime_peak_bytes() - self._earlier_mark_bytes
        elif now := pages_of():
            rise_bytes = now.peak - self._start.resident - max(0, now.files - self._start.files)
            self.peak_bytes = max(self.peak_bytes, self._held_bytes + rise_bytes)
            self._held_bytes = max(0, self._held_bytes + now.own - self._start.own)


def lifetime_peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10


def can_reset_peak() -> bool:
    """gVisor and macOS cannot."""
    return bool(pages_of()) and reset_high_water_mark()


def release_free_pages() -> None:
    """Pages that malloc keeps after a `free` would hide the next allocation from `ResidentPeak`."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


def allocated_bytes(*, collect: bool) -> int:
    """Estimate what has been allocated and not freed, by Python or through glibc's malloc."""
    # A full collection would spare the timed slices the one that is due.
    gc.collect(2 if collect else 1)
    total = sys.getallocatedblocks() * _SMALL_OBJECT_BYTES
    if report := getattr(_LIBC, "mallinfo2", None):
        report.restype = _MallocInfo
        info = report()
        total += info.uordblks + info.hblkhd
    return total


def resident_bytes() -> int:
    pages = pages_of()
    return pages.own if pages else 0


class InheritedPages:
    """Tells a fork's page faults for copying what it inherited from those of its own work.

    Reading an object changes its reference count. A case that picks at random from a large table
    therefore pays for a copy at most picks, until it has been all over the table.
    """

    def __init__(self) -> None:
        self._shared_bytes: int | None = None

    def slow_down(self, page_faults: int, cpu_ns: int) -> bool:
        """Tell whether copying may have taken a part of a slice that matters."""
        if page_faults < max(_FEW_FAULTS, cpu_ns / _NS_BETWEEN_FAULTS) or cpu_ns > _SLOW_NS:
            return False
        before, self._shared_bytes = self._shared_bytes, _shared_bytes()
        return before is None or before - self._shared_bytes > page_faults * mmap.PAGESIZE / 4


def _shared_bytes() -> int:
    with contextlib.suppress(OSError), open("/proc/self/smaps_rollup", "rb", 0) as file:
        return sum(int(size) << 10 for size in re.findall(rb"Shared_Dirty:\s*(\d+)", file.read()))
    return 0


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    )


class Pages(NamedTuple):
    """In bytes, and in the order in which Linux lists them."""

    peak: int
    resident: int
    files: int

    @property
    def own(self) -> int:
        return self.resident - self.files


def pages_of(pid: int | str = "self") -> Pages | None:
    with contextlib.suppress(OSError, TypeError), open(f"/proc/{pid}/status", "rb", 0) as file:
        return Pages(*(int(size) << 10 for size in _STATUS_FIELDS.findall(file.read())))
    return None


def reset_high_water_mark(pid: int | str = "self") -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/clear_refs", "wb", 0) as file:
        return bool(file.write(b"5"))
    return False
