"""Records what a process uses: modules, files, folders and child processes."""

import contextlib
import functools
import json
import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from kernelgate.worker import scheduling
from kernelgate.worker.startup import write_guard

_HARNESS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
# Both list every folder on `sys.path`, for the sake of its modules or packages alone.
_IMPORT_SYSTEM = (
    "<frozen importlib",
    os.path.join(sysconfig.get_path("stdlib"), "importlib", "metadata"),
)
_CHILD_EVENTS = (
    "os.exec",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.spawn",
    "os.system",
    "subprocess.Popen",
)
_SOCKET_EVENTS = ("socket.bind", "socket.connect", "socket.sendto")
_WRITE_EVENTS = ("os.remove", "os.rename", "os.rmdir", "sqlite3.connect")
_IGNORES_CONTENT = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
# A loop that opens a new file each time must not make the log grow without end.
_MAX_PATHS = 20_000
# A process that is traced and not timed has this variable.
TRACE_PROBES = "KERNELGATE_TRACE_PROBES"

# The code that this process's children have run, until a `UsageLog` takes it.
_childrens_modules: list[tuple[str, str, bool]] = []


@dataclass(frozen=True)
class Usage:
    """What a process used during one stretch of its life. Paths are real ones."""

    # The name, the file, and whether it is installed, for each module that is new to the process.
    modules: list[tuple[str, str, bool]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that Python code tried to read
    # A suite's tool lists and probes files of its own accord, so these two hold only what the
    # project's code asked for, directly or through a library.
    folders: list[str] = field(default_factory=list)  # that it listed
    probed: list[str] = field(default_factory=list)  # whose status or code, under TRACE_PROBES
    started_child: bool = False
    audited: bool = False  # whether the four fields above are complete
    has_effects: bool = False  # It used a socket, or wrote a file that another case could see.


class UsageLog:
    """Tells the driver which code ran and, with `audit`, what else it depended on.

    An audit hook cannot be removed, and is called for events as small as `id()`.
    """

    def __init__(self, audit: bool, private_folders: Sequence[str] = ()) -> None:
        self._audit = audit
        self._harmless = (*private_folders, os.devnull, "/proc/")
        self._libraries = library_folders()
        self._not_ours = (*self._libraries, _HARNESS, "/proc/", "/sys/", "<")
        self._modules: set[str] = set()
        self._found: dict[str, set[str]] = {"files": set(), "folders": set(), "probed": set()}
        self._started_child = self._overflowed = self._has_effects = False
        self._children = scheduling.ended_children()
        if audit:
            handlers = dict.fromkeys(_CHILD_EVENTS, self._on_child)
            handlers |= dict.fromkeys(("os.listdir", "os.scandir"), self._on_listing)
            handlers |= dict.fromkeys(_SOCKET_EVENTS, self._on_socket)
            handlers |= dict.fromkeys(_WRITE_EVENTS, self._on_write)
            handlers["open"] = self._on_open
            if os.environ.get(TRACE_PROBES):
                handlers["exec"] = self._on_exec

            def hook(event: str, arguments: tuple[Any, ...]) -> None:
                if event in handlers:
                    handlers[event](arguments)

            sys.addaudithook(hook)
            write_guard.install()
            for name in ("stat", "lstat", "access") if os.environ.get(TRACE_PROBES) else ():
                self._follow(name)

    def take(self) -> Usage:
        """Return what has been used since the last call."""
        modules = [*self._newly_imported(), *_childrens_modules]
        _childrens_modules.clear()
        if not self._audit:
            return Usage(modules)
        # Native code and multiprocessing start children without an audit event.
        children, self._children = self._children, scheduling.ended_children()
        has_child = children != self._children or bool(scheduling.descendants(os.getpid()))
        found, self._found = self._found, {kind: set() for kind in self._found}
        started_child, overflowed = self._started_child or has_child, self._overflowed
        self._started_child = self._overflowed = False
        files, folders, probed = map(_resolved, found.values())
        return Usage(
            modules, files, folders, probed, started_child, not overflowed, self._has_effects
        )

    def _follow(self, name: str) -> None:
        """Python raises no event when code asks whether a file exists, or how large it is."""
        plain = getattr(os, name)

        @functools.wraps(plain)
        def followed(path: Any, *words: Any, **named: Any) -> Any:
            if self._is_for_the_project(sys._getframe(1)):
                self._add("probed", path)
            return plain(path, *words, **named)

        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            able.update([followed] if plain in able else [])
        setattr(os, name, followed)

    def _on_child(self, arguments: tuple[Any, ...]) -> None:
        self._started_child = True

    def _on_socket(self, arguments: tuple[Any, ...]) -> None:
        self._has_effects = True

    def _on_write(self, arguments: tuple[Any, ...]) -> None:
        with contextlib.suppress(TypeError):  # A number is an open file.
            path = os.fsdecode(arguments[0])
            self._has_effects |= not (path.startswith(self._harmless) or "__pycache__" in path)

    def _on_exec(self, arguments: tuple[Any, ...]) -> None:
        # A module that is loaded by its path, from cached bytecode, shows nowhere else.
        self._add("probed", getattr(arguments[0], "co_filename", None))

    def _on_open(self, arguments: tuple[Any, ...]) -> None:
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._on_write(arguments)
        # `pkgutil.get_data` reads through the import system too, and a module may be its data.
        if not arguments[2] & _IGNORES_CONTENT and not _loads_code(sys._getframe(1).f_back):
            self._add("files", arguments[0])

    def _on_listing(self, arguments: tuple[Any, ...]) -> None:
        frame = sys._getframe(1).f_back  # past the hook
        is_importing = frame and frame.f_code.co_filename.startswith(_IMPORT_SYSTEM)
        if not is_importing and self._is_for_the_project(frame):
            self._add("folders", "." if arguments[0] is None else arguments[0])

    def _add(self, kind: str, given: Any) -> None:
        # Without a working folder nothing in it can be read, and a number is an open file.
        with contextlib.suppress(OSError, TypeError):
            path, found = os.fsdecode(given), self._found[kind]
            if len(found) >= _MAX_PATHS:
                self._overflowed = True
            elif not path.startswith(self._not_ours):
                found.add(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))

    def _is_for_the_project(self, frame: FrameType | None) -> bool:
        while frame is not None and frame.f_code.co_filename.startswith(self._not_ours):
            frame = frame.f_back
        return frame is not None

    def _newly_imported(self) -> list[tuple[str, str, bool]]:
        fresh = sys.modules.keys() - self._modules
        self._modules |= fresh
        modules = []
        for name in fresh:
            try:  # past `__getattr__` and `__getattribute__`, which would wake a lazy module
                file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
            except (AttributeError, KeyError):
                continue
            if not isinstance(file, str) or not os.path.isabs(file):
                continue
            if not file.startswith(self._libraries):
                if not file.startswith(_HARNESS):
                    modules.append((name, file, False))
            elif "." not in name or file.endswith("__init__.py"):  # as in `google.protobuf`
                modules.append((name, file, True))
        return modules


def write_modules(folder: str) -> None:
    """In a child, list what it has imported, for its worker's `add_modules`."""
    # The script that was run is the worker's to vouch for.
    modules = [
        module
        for module in UsageLog(audit=False).take().modules
        if not module[0].endswith("_main__")
    ]
    with contextlib.suppress(FileNotFoundError):  # A daemon outlives the folder.
        partial = Path(folder, str(os.getpid()))
        partial.write_text(json.dumps(modules))
        partial.replace(partial.with_suffix(".json"))


def add_modules(folder: str) -> None:
    for file in Path(folder).glob("*.json"):
        _childrens_modules.extend(map(tuple, json.loads(file.read_text())))


def add_program(file: str) -> None:
    """Count a program that a child runs as a module with no name."""
    _childrens_modules.append(("", file, False))


def library_folders() -> tuple[str, ...]:
    """Return the folders of the standard library and of installed packages."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _loads_code(frame: FrameType | None) -> bool:
    """Tell whether the import system opened a file in order to run it."""
    caller = frame and frame.f_back
    is_importing = frame is not None and frame.f_code.co_filename.startswith(_IMPORT_SYSTEM)
    return is_importing and caller is not None and caller.f_code.co_name == "get_code"


def _resolved(paths: set[str]) -> list[str]:
    # A case's thread may still be adding to the set.
    return sorted({os.path.realpath(path) for path in list(paths) if "\0" not in path})
