"""Proves which code and data a worker used, since new code compared with itself always passes."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.worker import layout
from kernelgate.worker.startup import write_guard
from kernelgate.worker.usage import Usage

# This file in a side's cache folder lists the files and folders that workers used. Those of the
# repository are named from its top, and others by their absolute paths.
READ_FILES = "read-files"
USE_A_RELATIVE_PATH = (
    "That file differs between the sides, so a slowdown could pass. "
    "Reach it by a relative path or through `__file__`, not by an absolute path"
)
_TOO_LARGE = "That code is not in git, and lies in a folder that is too large to copy"


class Provenance:
    """Checks what the workers and logged benchmarks of one side import, read and write."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._top = side.top.resolve()
        self._measured = [(side.root / path).resolve() for path in side.identity.trees]
        self._measured_names = _top_level_names(side)
        self._scratch = Path(side.variables.get("TMPDIR") or tempfile.gettempdir()).resolve()
        self._checked: set[str] = set()
        self._checked_files: set[str] = set()
        self._modified_ns: dict[str, int] = {}
        self.libraries: set[str] = set()
        # Packages and modules from elsewhere on the machine, which have no version to go by.
        self.outside: set[Path] = set()
        self.read: set[str] = set()  # the repository's files that Python imported or opened
        self._noted: set[str] = set()
        self.started_child = False
        self.has_effects = False  # Cases that ran at the same time could have met.

    def take_in(self, usage: Usage) -> None:
        self.started_child |= usage.started_child
        self.has_effects |= usage.has_effects or usage.started_child
        self._require_no_refused_write()
        self.check(usage.modules)
        self.check_files(usage.files)
        self._note(Path(path) for path in usage.probed)
        self._note((Path(path) for path in usage.folders), "/")

    def check(self, modules: Iterable[Sequence[Any]]) -> None:
        for name, file, installed in modules:
            if file not in self._checked:
                self._check(name.partition(".")[0], file, installed)
                self._checked.add(file)
            elif file in self._modified_ns and self._modified_ns[file] != _modified_ns(file):
                # The edit may have been compiled into a cache that is named for the earlier code.
                shutil.rmtree(self._side.cache_folder / "numba", ignore_errors=True)
                raise KernelgateError(f"{file} changed while it was being measured; run again")

    def absorb(self, other: "Provenance") -> None:
        """Take in what another process found of this side, and notice an edit made before that."""
        self.libraries |= other.libraries
        self.outside |= other.outside
        self.started_child |= other.started_child
        self.has_effects |= other.has_effects
        self.check(("", file, False) for file in self._modified_ns.keys() & other._modified_ns)
        # Another machine may mount this project's folder, and a case may name it.
        self.check_files(other._checked_files)

    def check_files(self, paths: Iterable[str]) -> None:
        """Raise if one of these absolute paths leads to a file that is not this side's version."""
        side, fresh = self._side, set(paths) - self._checked_files
        real = [Path(os.path.realpath(path)) for path in sorted(fresh)]
        for path in real:
            if side.is_foreign(name := _below(self._top, path)):
                raise self.stray_read(name, side.foreign_files[name].advice)
            if side.original and (name := _below(side.original, path)) in side.changed_files:
                raise self.stray_read(name, USE_A_RELATIVE_PATH)
        self.read |= {
            _below(top, resolved)
            for resolved in real
            for top in (self._top, side.original or self._top)
        }
        self._note(real)
        self._checked_files |= fresh

    def stray_read(self, name: str, advice: str) -> KernelgateError:
        return KernelgateError(
            f"the benchmarks of the {self._side.label} use today's {name}. {advice}."
        )

    def _require_no_refused_write(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            name = (self._scratch / write_guard.REFUSED).read_text(errors="replace")
            raise KernelgateError(
                f"the benchmarks of the {self._side.label} tried to {write_guard.explain(name)}"
            )

    def _is_scratch(self, path: Path) -> bool:
        is_own = "TMPDIR" in self._side.variables
        return path.is_relative_to(self._scratch) if is_own else path.parent == self._scratch

    def _is_generated(self, path: Path) -> bool:
        caches = filter(None, (self._side.cache_folder, self._side.shared_folder))
        return self._is_scratch(path) or any(map(path.is_relative_to, caches))

    def _note(self, paths: Iterable[Path], suffix: str = "") -> None:
        names = (
            path.relative_to(self._top) if path.is_relative_to(self._top) else path
            for path in paths
            if not any(map(path.is_relative_to, self._measured))
            and (path.is_relative_to(self._top) or not self._is_generated(path))
        )
        if fresh := {f"{name}{suffix}" for name in names} - self._noted:
            self._noted |= fresh
            with (self._side.cache_folder / READ_FILES).open("ab") as file:
                file.write(b"".join(os.fsencode(name) + b"\0" for name in fresh))

    def _check(self, package: str, file: str, installed: bool) -> None:
        side = self._side
        path = Path(file) if installed else Path(os.path.realpath(file))
        if side.installed and Path(os.path.realpath(file)).is_relative_to(side.installed):
            return
        if not installed and path.is_relative_to(self._top):
            self.check_files([file])
            if side.original is None:  # Nobody edits a private checkout.
                self._modified_ns[file] = _modified_ns(file)
            return
        is_program = not package and path.parent in (side.scripts_folder, side.python.parent)
        is_users = side.original and path.is_relative_to(side.original)
        if not installed and is_users and Path(file).is_relative_to(side.top):
            raise self.stray_read(_below(side.top, Path(file)), _TOO_LARGE)
        if (package in self._measured_names and not Path(file).is_relative_to(side.root)) or (
            is_users and not (installed or is_program or self._is_scratch(path))
        ):
            raise KernelgateError(
                f"{side.label}: {package or 'a program'} was taken from {file}, not from the "
                "side's own files, so the wrong code would be measured. Remove what imports it "
                "first or changes sys.path: a .pth file, sitecustomize, or the suite itself."
            )
        if not (installed or is_program):
            # Code that a case generates, as for every `tf.function`, has a new name each time.
            if self._is_generated(path):
                return
            self._note([path])
            self.outside.add(layout.top_level(Path(path.anchor), path))
        self.libraries.add(package)


def _below(top: Path, path: Path) -> str:
    """Return the path from `top`, which is "" for `top` itself and for what lies outside it."""
    return "/".join(path.relative_to(top).parts) if path.is_relative_to(top) else ""


def _top_level_names(side: Side) -> set[str]:
    """Return the importable names that must come from the side's own sources."""
    names = set()
    for source in side.identity.sources:
        top = layout.top_level(side.root, side.root / source)
        plain_folder = top.is_dir() and not layout.is_package(top)
        for path in top.iterdir() if plain_folder else [top]:
            # In a plain folder, a file may share its name with a library by chance.
            if layout.is_package(path) or (path.suffix == ".py" and not plain_folder):
                names.add(path.stem)
    return names


def _modified_ns(file: str) -> int:
    try:
        return os.stat(file).st_mtime_ns
    except OSError:
        return 0
