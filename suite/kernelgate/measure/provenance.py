"""Proves which code a worker ran. A comparison of the new code with itself always passes."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.worker import layout


class Provenance:
    """Checks each module that the workers and logged benchmarks of one side import."""

    def __init__(self, side: Side, project_root: Path) -> None:
        self._side = side
        self._project_root = project_root.resolve()
        self._root = side.root.resolve()
        self._homes = [self._root / path for path in side.identity.trees]
        self._homes += [side.installed.resolve()] if side.installed else []
        self._measured_names = _top_level_names(side)
        self._checked: set[str] = set()
        self._modified_ns: dict[str, int] = {}
        self.libraries: set[str] = set()
        # Files of the project that `suites` and `sources` leave out, so replay cannot cover them.
        self.unlisted: set[str] = set()
        # Packages and modules from elsewhere on the machine, which have no version to go by.
        self.outside: set[Path] = set()

    def check(self, modules: Iterable[Sequence[Any]]) -> None:
        for name, file, installed in modules:
            if file not in self._checked:
                self._check(name.partition(".")[0], file, installed)
                self._checked.add(file)
            elif file in self._modified_ns and self._modified_ns[file] != _modified_ns(file):
                raise KernelgateError(f"{file} changed while it was being measured; run again")

    def _check(self, package: str, file: str, installed: bool) -> None:
        # A link inside the measured code is covered only if its target is.
        path = Path(file) if installed else Path(os.path.realpath(file))
        if any(path.is_relative_to(home) for home in self._homes):
            self._modified_ns[file] = _modified_ns(file)
            return
        if self._root != self._project_root and path.is_relative_to(self._root):
            return  # a build or the benchmark made it, from the export's own sources
        if package in self._measured_names and not Path(file).is_relative_to(self._side.root):
            raise KernelgateError(
                f"{self._side.label}: {package} was imported from {file}, not from "
                f"{self._side.root}, so the wrong code would be measured. Remove what imports it "
                "first or changes sys.path: a .pth file, sitecustomize, or the suite itself."
            )
        if not installed:
            if path.is_relative_to(root := self._project_root):
                if ".kernelgate" not in path.relative_to(root).parts:
                    self.unlisted.add(layout.top_level(root, path).relative_to(root).as_posix())
                return
            # Generated as it ran, under a new name each time, as for every `tf.function`.
            if path.parent == Path(tempfile.gettempdir()).resolve():
                return
            self.outside.add(layout.top_level(Path(path.anchor), path))
        self.libraries.add(package)


def _top_level_names(side: Side) -> set[str]:
    """The importable names that must come from the side's own sources."""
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
