"""Watches the memory of a case's children from the driver, since they may end at any moment."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from kernelgate.worker import memory, scheduling

_POLL_SECONDS = 0.001
# A new interpreter takes about this much by itself, which is no fault of a case that gains a pool.
_PROGRAM_BYTES = 16 << 20
_PF_FORKNOEXEC = 0x40  # from linux/sched.h


class ChildrensPeak:
    """The most that the descendants of a process, together, have added to what they began with."""

    def __init__(self, pid: int) -> None:
        self.peak_bytes = 0
        self._pid = pid
        self._began_bytes: dict[tuple[int, bool], int] = {}  # by process, and whether it is a copy

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        for pid, _, is_copy, pages in self._children():
            self._began_bytes[pid, is_copy] = pages.own
            memory.reset_high_water_mark(pid)
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_POLL_SECONDS):
                self._read()

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self._read()

    def _read(self) -> None:
        total_bytes = 0
        for pid, parent, is_copy, pages in self._children():
            if (pid, is_copy) not in self._began_bytes:
                # A fork starts with its parent's pages, and either may have grown since.
                inherited_bytes = min(pages.own, (memory.pages_of(parent) or pages).own)
                self._began_bytes[pid, is_copy] = inherited_bytes if is_copy else _PROGRAM_BYTES
            total_bytes += max(0, pages.peak - pages.files - self._began_bytes[pid, is_copy])
        self.peak_bytes = max(self.peak_bytes, total_bytes)

    def _children(self) -> Iterator[tuple[int, int, bool, memory.Pages]]:
        for pid in scheduling.descendants(self._pid):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                before, pages, after = _origin(pid), memory.pages_of(pid), _origin(pid)
                if pages and before == after:
                    yield pid, *after, pages


def _origin(pid: int) -> tuple[int, bool]:
    """Return a process's parent, and whether it still runs the program that it was forked from."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    return int(fields[1]), bool(int(fields[6]) & _PF_FORKNOEXEC)
