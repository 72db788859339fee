"""Keeps the end of what a worker prints, and drops the rest."""

import contextlib
import os
import sys
import threading
import time

_TAIL_BYTES = 600
_PIPE_BYTES = 1 << 20
_BUSY_BYTES = 1 << 14
# A reader that waited in the pipe would have to be woken by every line, at the case's expense.
_REST_SECONDS = 0.02
_MARK = b"\0\0end\0\0"


class Printed:
    """`descriptor` is a pipe's end for the worker's output."""

    def __init__(self) -> None:
        reading, self.descriptor = os.pipe()
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # the system's limit is lower
                fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._tail = b""
        self._caught_up = threading.Event()
        threading.Thread(target=self._drain, args=[reading], daemon=True).start()

    def take_tail(self) -> str:
        """Return the end of what has been printed since the last call."""
        self._caught_up.clear()
        with contextlib.suppress(BlockingIOError):
            os.write(self.descriptor, _MARK)
            self._caught_up.wait(1)
        tail, self._tail = self._tail, b""
        return tail.replace(_MARK, b"").decode(errors="replace")

    def close(self) -> None:
        os.close(self.descriptor)

    def _drain(self, reading: int) -> None:
        while data := os.read(reading, _PIPE_BYTES):
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            if _MARK in data:
                self._caught_up.set()
            if len(data) < _BUSY_BYTES:
                time.sleep(_REST_SECONDS)
        os.close(reading)
