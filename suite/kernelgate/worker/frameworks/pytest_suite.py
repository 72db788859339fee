"""Has pytest collect a pytest-benchmark or pytest-codspeed suite, and lists its benchmarks."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.cases.registry import Case, RegistrationError
from kernelgate.worker.frameworks import PYTEST, SuiteFile
from kernelgate.worker.protocol import Load

if TYPE_CHECKING:
    from kernelgate.worker.frameworks.pytest_session import BenchmarkSession


def files(request: Load, suite: str, announce: Callable[[str], object]) -> Iterator[SuiteFile]:
    """pytest imports all the files at once, which counts as loading a helper of theirs."""
    if suite in request.skip or not Path(request.root, suite).exists():
        return
    sessions: list[BenchmarkSession] = []

    def start() -> list[Case]:
        try:
            import pytest
        except ModuleNotFoundError:
            raise RegistrationError(f"{suite} needs pytest, which is not installed") from None
        if getattr(pytest, "version_tuple", (0,)) < (7,):
            raise RegistrationError(
                f"{suite} needs pytest 7.0 or later, and {pytest.__version__} is installed"
            )
        from kernelgate.worker.frameworks.pytest_session import BenchmarkSession

        sessions.append(BenchmarkSession(request, suite, announce))
        return []

    yield SuiteFile(f"{PYTEST}:{suite}", start)
    for session in sessions:
        for file in session.files():
            yield SuiteFile(file, functools.partial(session.cases_in, file))
