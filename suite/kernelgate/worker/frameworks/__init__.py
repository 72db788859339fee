"""Turns a suite into cases. Each framework has a module with one function, `files`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelgate.cases.registry import Case


@dataclass(frozen=True)
class SuiteFile:
    """The least that a worker can load. `collect` imports it, and returns its cases."""

    name: str  # a POSIX path below the side's root, or a module's name
    collect: Callable[[], list[Case]]


def files_of(root: Path, suite: str) -> Iterator[SuiteFile]:
    """Yield the files of one entry of the `suites` setting, importing as little as possible."""
    from kernelgate.worker.frameworks import native

    return native.files(root, suite)
