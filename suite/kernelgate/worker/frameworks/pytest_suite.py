"""Has pytest collect a pytest-benchmark or pytest-codspeed suite, and lists its benchmarks."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.cases.registry import Case, RegistrationError
from kernelgate.worker.frameworks import PYTEST, SuiteFile
from kernelgate.worker.protocol import Load

if TYPE_CHECKING:
    from kernelgate.worker.frameworks.pytest_session import BenchmarkSession


def files(request: Load, suite: str) -> Iterator[SuiteFile]:
    """pytest imports all the files at once, which counts as loading a helper of theirs."""
    if suite in request.skip or not Path(request.root, suite).exists():
        return
    sessions: list[BenchmarkSession] = []

    def start() -> list[Case]:
        try:
            import pytest  # noqa: F401
        except ModuleNotFoundError:
            raise RegistrationError(f"{suite} needs pytest, which is not installed") from None
        from kernelgate.worker.frameworks.pytest_session import BenchmarkSession

        sessions.append(BenchmarkSession(request, suite))
        return []

    yield SuiteFile(f"{PYTEST}:{suite}", start)
    for session in sessions:
        for file in session.files():
            yield SuiteFile(file, functools.partial(session.cases_in, file))
