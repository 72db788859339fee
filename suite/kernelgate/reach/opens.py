"""Has Linux report which files are opened, which it knows of native code and children too."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# From sys/inotify.h. A watch that fires once adds nothing to the time of a loop that opens a file.
_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")  # for a file, no name follows
_OVERFLOW = -1
# Half of the least that a system allows a user, whose editor needs watches too.
_MAX_WATCHES = 4096
DOCUMENT_SUFFIXES = (".md", ".rst")


class OpenWatch:
    """Errs one way only: a file that cannot be watched, or that anyone opens, counts as opened."""

    def __init__(self, files: Mapping[str, Sequence[Path]]) -> None:
        """Watch `files`, which holds the copies of each file under its name."""
        self._opened = set(files)
        self._watches: dict[int, list[str]] = {}  # hard links share a watch
        self._descriptor = -1
        if sys.platform != "linux":
            return
        libc, mask = ctypes.CDLL(None), ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        # If not all fit, documents come first, as edits to them are the ones most worth skipping.
        for name in sorted(files, key=lambda n: not n.endswith(DOCUMENT_SUFFIXES))[:_MAX_WATCHES]:
            watches = [
                libc.inotify_add_watch(self._descriptor, bytes(f), mask) for f in files[name]
            ]
            if min(watches) >= 0:
                self._opened.remove(name)
                for watch in watches:
                    self._watches.setdefault(watch, []).append(name)

    def opened(self) -> set[str]:
        """Return the names of the files that may have been opened so far."""
        with contextlib.suppress(BlockingIOError):
            while self._watches:
                for watch, *_ in _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16)):
                    for fired in list(self._watches) if watch == _OVERFLOW else [watch]:
                        self._opened.update(self._watches.pop(fired, ()))
        return set(self._opened)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
