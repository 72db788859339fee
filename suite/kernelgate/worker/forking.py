"""Gives a case a copy of the worker, so that nothing which it does reaches the next case."""

import atexit
import contextlib
import os
import random
import signal
import stat
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from kernelgate.worker import scheduling

# Its library needs no such thread in a copy. pandas starts it, by importing pyarrow.
_DISPENSABLE_THREADS = (b"jemalloc_bg_thd\n",)
# A copy would share the state of these with every other copy: a connection, or an event loop.
_CONNECTIONS = ("socket:", "pipe:", "anon_inode:")
# multiprocessing's resource tracker needs a moment to remove what a case left in /dev/shm.
_LEFTOVER_SECONDS = 0.5


class Forker:
    """`is_forking` lets an at-fork handler tell our forks from a case's own."""

    def __init__(self) -> None:
        self.is_forking = False
        self._own_connections = _connections()

    def is_safe(self) -> bool:
        """A copy has no other threads, and cannot wait for this process's children."""
        if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
            return False
        # numba ends a copy in which OpenMP runs, once that has been loaded here.
        if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False):
            return False
        if scheduling.descendants(os.getpid()) or _connections() - self._own_connections:
            return False
        if _thread_count() > 1 and threading.active_count() == 1:
            # OpenBLAS stops its pool at a fork, and starts it again when it is next needed.
            if not (pid := self._fork()):
                os._exit(0)
            os.waitpid(pid, 0)
        return _thread_count() == 1

    def run(self, work: Callable[[], object]) -> int:
        """Run `work` in a copy, end all that it leaves running, and return its exit status."""
        _flush_streams()
        generator = random.getstate()
        with _keeping_file_positions():
            if not (pid := self._fork()):
                random.setstate(generator)  # Python seeds it anew, and a suite may have seeded it.
                _live_for(work)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            _end_descendants()
        return status

    def _fork(self) -> int:
        self.is_forking = True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # about threads
                return os.fork()
        finally:
            self.is_forking = False


def _live_for(work: Callable[[], object]) -> NoReturn:
    """Exit handlers run in the process that registered them."""
    status = 1
    try:
        scheduling.adopt_orphans()
        atexit._clear()
        finalize: Any = weakref.finalize
        for finalizer in finalize._registry.values():
            finalizer.atexit = False
        finalize._registered_with_atexit = False
        try:
            work()
            status = 0
        finally:
            atexit._run_exitfuncs()
            _flush_streams()
    finally:
        os._exit(status)


def _end_descendants() -> None:
    deadline = time.monotonic() + _LEFTOVER_SECONDS
    while members := scheduling.descendants(os.getpid()):
        is_late = time.monotonic() > deadline
        if time.monotonic() > deadline + _LEFTOVER_SECONDS:
            return  # It is another user's. `is_safe` will see it.
        for pid in members:
            with contextlib.suppress(OSError):  # It has ended, or is not yet our own child.
                os.kill(pid, signal.SIGKILL if is_late else signal.SIGTERM)
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.001)


@contextlib.contextmanager
def _keeping_file_positions() -> Iterator[None]:
    """A file that is open at a fork has one position for both processes."""
    import fcntl

    positions = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            is_readable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            if is_readable and stat.S_ISREG(os.fstat(descriptor).st_mode):
                positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    yield
    for descriptor, position in positions.items():
        os.lseek(descriptor, position, os.SEEK_SET)


def _connections() -> set[str]:
    targets = set()
    with contextlib.suppress(OSError):
        for descriptor in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # the listing's own is closed by now
                targets.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {target for target in targets if target.startswith(_CONNECTIONS)}


def _thread_count() -> int:
    names = scheduling.of_each_thread(os.getpid(), "comm")
    return sum(name not in _DISPENSABLE_THREADS for name in names)


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a case may have closed or replaced it
            stream.flush()
