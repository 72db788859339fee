"""Has Linux report which files are read, which it knows of native code and children too."""

import contextlib
import ctypes
import enum
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

# From sys/inotify.h. A watch that fires once adds nothing to the time of a loop that opens a file.
_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")  # for a file, no name follows
_OVERFLOW = -1
DOCUMENT_SUFFIXES = (".md", ".rst")


class WasRead(enum.Enum):
    YES = enum.auto()
    NO = enum.auto()
    UNKNOWN = enum.auto()  # The file could not be watched.


class Reads:
    """Says whether any process has opened each of some files since it was made."""

    def __init__(self, top: Path, paths: Iterable[str], limit: int | None = None) -> None:
        """Watch at most `limit` of `paths`, or as many as the system allows."""
        self._answers: dict[str, WasRead] = {}
        self._watches: dict[int, list[str]] = {}  # Hard links share a watch.
        self._descriptor = -1
        # If not all fit, documents come first, as they are edited most and read least.
        ordered = sorted(paths, key=lambda path: not path.endswith(DOCUMENT_SUFFIXES))[:limit]
        if sys.platform != "linux" or not ordered:
            return
        libc, mask = ctypes.CDLL(None), ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for path in ordered:
            watch = libc.inotify_add_watch(self._descriptor, os.fsencode(top / path), mask)
            if watch >= 0:
                self._answers[path] = WasRead.NO
                self._watches.setdefault(watch, []).append(path)

    def of(self, path: str) -> WasRead:
        with contextlib.suppress(BlockingIOError):
            while self._watches and self._answers.get(path) is WasRead.NO:
                for watch, *_ in _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16)):
                    answer = WasRead.UNKNOWN if watch == _OVERFLOW else WasRead.YES
                    for fired in list(self._watches) if watch == _OVERFLOW else [watch]:
                        self._answers |= dict.fromkeys(self._watches.pop(fired, ()), answer)
        return self._answers.get(path, WasRead.UNKNOWN)

    def close(self) -> None:
        """Stop watching. The answers so far remain."""
        if self._descriptor >= 0:
            for path in list(self._answers):
                self.of(path)
            self._watches.clear()
            os.close(self._descriptor)
            self._descriptor = -1
