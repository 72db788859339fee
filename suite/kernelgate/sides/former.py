"""Reads an old version's own pyproject.toml, so that editing it cannot hide a case.

What cannot be read of it is left out: a change that mends the settings must be able to pass.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from kernelgate.errors import KernelgateError
from kernelgate.settings.commands import read_command
from kernelgate.settings.logged import read_benchmark
from kernelgate.settings.paths import configured_path
from kernelgate.settings.project import Commands, LoggedBenchmark, Project
from kernelgate.settings.suites import split_framework
from kernelgate.settings.table import Table, parse_settings
from kernelgate.sides.committed_tree import CommittedTree
from kernelgate.sides.trees import is_plain_path


class FormerSettings:
    def __init__(self, pyproject: bytes) -> None:
        self._table = Table({}, "")
        with contextlib.suppress(KernelgateError):
            self._table = parse_settings(pyproject, "pyproject.toml") or self._table

    def logged(self, root: Path) -> tuple[LoggedBenchmark, ...]:
        """Return the logged benchmarks of the version whose files are in `root`."""
        benchmarks = []
        with contextlib.suppress(KernelgateError):
            for entry in self._table.tables("logged"):
                with contextlib.suppress(KernelgateError):
                    benchmarks.append(read_benchmark(entry, root.resolve()))
        return tuple(benchmarks)

    def commands(self) -> Commands:
        commands = []
        with contextlib.suppress(KernelgateError):
            for entry in self._table.tables("commands"):
                with contextlib.suppress(KernelgateError):
                    commands.append(read_command(entry))
        return dict(commands)

    def paths(
        self, key: str, version: CommittedTree, project: Project, packages: Sequence[str]
    ) -> Iterator[tuple[str, str]]:
        """Yield each of `suites` or `sources` as a path or a module's name, with its framework.

        `project` is today's. A module's name is also looked for beside each of `packages`.
        """
        texts: tuple[str, ...] = ()
        with contextlib.suppress(KernelgateError):
            texts = self._table.texts(key)
        folders = [PurePosixPath(version.top_level(path)).parent for path in packages]
        for entry in texts:
            framework, text = split_framework(entry) if key == "suites" else ("", entry)
            places = [PurePosixPath(text.replace("\\", "/"))] + [
                folder / (text.replace(".", "/") + suffix)
                for folder in (PurePosixPath(), *folders)
                for suffix in ("", ".py")
            ]
            plain = (
                path for path in map(str, places) if is_plain_path(path) or path == text == "."
            )
            if path := next(filter(version.exists, plain), None):
                yield path, framework
                continue
            with contextlib.suppress(KernelgateError):
                path = configured_path(
                    project.root, text, key, python=project.python, allow_installed=key == "suites"
                )
                if version.exists(path) or not (project.root / path).exists():
                    yield path, framework
