"""Stops a case before it takes a port, a path or a lock that the other side is using.

Left to go on, it would fail, wait for ever, or silently work on the other side's data.
"""

import hashlib
import os
import sys
from collections.abc import Sequence
from typing import Any

# A set-up that writes more files than this shows a collision among the first.
_MOST_CLAIMS = 500
_LOCK_EX = 2
_DEVICES = ("/dev/", "/proc/", "/sys/")


class Collision(BaseException):
    """It is no Exception, so that a loop which retries a lock cannot hide it."""


class Claims:
    """The sides share a folder, in which a link names the first side to use each thing."""

    def __init__(self, harmless_folders: Sequence[str]) -> None:
        self.collision = ""
        self._harmless = tuple(
            os.path.join(os.path.realpath(folder), "") for folder in harmless_folders
        )
        self._folder = self._owner = ""
        self._own: set[str] = set()
        self._is_hooked = False

    def watch(self, folder: str, side: int = 0) -> None:
        """Claim in `folder` from now on, or not at all if it is empty."""
        self._folder, self._owner = folder, str(side)
        if not folder or self._is_hooked:
            return
        self._is_hooked = True
        handlers: dict[str, Any] = {
            "open": self._on_open,
            "os.mkdir": self._on_mkdir,
            "os.rename": lambda source, target, *rest: self._claim_path(target),
            "sqlite3.connect": self._on_database,
            "fcntl.flock": self._on_lock,
            "fcntl.lockf": self._on_lock,
            "socket.bind": self._on_bind,
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and self._folder and len(self._own) < _MOST_CLAIMS:
                handlers[event](*arguments)

        sys.addaudithook(hook)

    def _on_open(self, path: Any, mode: object, flags: int) -> None:
        # Two sides may add to one log.
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_EXCL) and not flags & os.O_APPEND:
            self._claim_path(path)

    def _on_mkdir(self, path: Any, *rest: object) -> None:
        self._claim_path(path, only_check=os.path.isdir(path))

    def _on_database(self, name: Any) -> None:
        if os.fsdecode(name) not in ("", ":memory:") and not os.fsdecode(name).startswith("file:"):
            self._claim_path(name)

    def _on_lock(self, descriptor: int, operation: int, *rest: object) -> None:
        if operation & _LOCK_EX:
            self._claim_path(f"/proc/self/fd/{descriptor}")

    def _on_bind(self, socket: object, address: Any) -> None:
        if isinstance(address, tuple):
            if address[1:] and address[1]:
                self._claim(f"port {address[1]}")
            return
        name = os.fsdecode(
            bytes(address) if isinstance(address, bytearray | memoryview) else address
        )
        if name.startswith("\0"):
            self._claim(f"the socket @{name[1:]}")
        elif name:
            self._claim_path(name)

    def _claim_path(self, given: Any, *, only_check: bool = False) -> None:
        try:
            path = os.path.realpath(os.fsdecode(given))
        except (TypeError, ValueError, OSError):  # a descriptor, or no valid path
            return
        is_device = path.startswith(_DEVICES) and not path.startswith("/dev/shm/")
        is_bytecode = "__pycache__" in path
        if not (is_device or is_bytecode) and not os.path.join(path, "").startswith(self._harmless):
            self._claim(path, only_check=only_check)

    def _claim(self, thing: str, *, only_check: bool = False) -> None:
        if thing in self._own:
            return
        link = os.path.join(self._folder, hashlib.sha256(os.fsencode(thing)).hexdigest())
        try:
            if not only_check and not os.path.islink(link):
                os.symlink(self._owner, link)
        except OSError:  # the other side was quicker, or the system has no links
            pass
        if os.path.islink(link) and os.readlink(link) != self._owner:
            self.collision = thing
            raise Collision(thing)
        if not only_check:
            self._own.add(thing)
