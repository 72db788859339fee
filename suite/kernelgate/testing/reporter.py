"""TensorFlow's C++ `TestReporter`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.testing.entries import PREFIX_VARIABLE, ReportEntry

if TYPE_CHECKING:
    from typing import Self


class TestReporter:
    """Writes one benchmark's result as a BenchmarkEntries file.

    The file's path is the prefix followed by `name`, with each `/` in the name as `__`. With an
    empty prefix, before `initialize` and after `close`, nothing is recorded.

    Args:
        name: The benchmark's name.
        prefix: Replaces the value of `TEST_REPORT_FILE_PREFIX`.
    """

    __test__ = False  # for pytest, which collects classes by name

    def __init__(self, name: str, *, prefix: str | os.PathLike[str] | None = None) -> None:
        self._prefix = os.environ.get(PREFIX_VARIABLE, "") if prefix is None else os.fspath(prefix)
        self._entry = ReportEntry(name)
        self._path: Path | None = None

    def __enter__(self) -> "Self":
        self.initialize()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def initialize(self) -> None:
        """Create the file. Raises FileExistsError if there is one."""
        if self._prefix:
            entry = ReportEntry(self._entry.name)
            self._path = entry.create_file(self._prefix)
            self._entry = entry

    def benchmark(
        self, iters: int, cpu_time: float, wall_time: float, throughput: float = 0.0
    ) -> None:
        """Record the seconds that all `iters` iterations took; they are stored per iteration."""
        if iters <= 0:
            raise ValueError(f"iters must be positive, not {iters}")
        self._entry.iters = iters
        self._entry.cpu_time = cpu_time / iters
        self._entry.wall_time = wall_time / iters
        self._entry.throughput = throughput
        self._save()

    def set_property(self, name: str, value: float | str) -> None:
        """Record a number or a string among the entry's extras."""
        self._entry.set_extra(name, value)
        self._save()

    def close(self) -> None:
        self._path = None

    def _save(self) -> None:
        # At every change: C++ closes in its destructor, so ported code may never call `close`.
        if self._path is not None:
            self._path.write_bytes(self._entry.to_bytes())
