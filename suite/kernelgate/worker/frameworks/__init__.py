"""Turns a suite into cases. Each framework has a module with one function, `files`."""

import functools
import importlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelgate.cases.registry import Case, SelfTimedCase
from kernelgate.worker.protocol import Load

ASV = "asv"
PYTEST = "pytest"
TF = "tf"
# The modules by the prefix of a suite. Each is imported only by a worker that needs it.
FRAMEWORKS = {"": "native", ASV: "asv_suite", PYTEST: "pytest_suite", TF: "tf_suite"}


@dataclass(frozen=True)
class SuiteFile:
    """The least that a worker can load. `collect` imports it, and returns its cases."""

    name: str  # a POSIX path below the side's root, or a module's name
    collect: Callable[[], list[Case]]


def files_of(request: Load, suite: str, announce: Callable[[str], object]) -> Iterator[SuiteFile]:
    """Yield the files of one of the request's suites, importing as little as possible.

    pytest imports them all in one step. It calls `announce` with each, so that a crash is blamed
    on that file alone.
    """
    framework = request.frameworks.get(suite, "")
    files = importlib.import_module(f"{__name__}.{FRAMEWORKS[framework]}").files
    for file in files(request, suite, announce) if framework == PYTEST else files(request, suite):
        if is_excluded(request, file.name):
            file = SuiteFile(file.name, functools.partial(_placeholder, file.name))
        yield file


def is_excluded(request: Load, file: str) -> bool:
    """pytest's start-up is listed like a file, but is none."""
    is_file = not file.startswith(f"{PYTEST}:")
    return is_file and any(re.search(pattern, file) for pattern in request.exclude)


def _placeholder(file: str) -> list[Case]:
    """An excluded file is not imported. The driver counts this in its place, and never runs it."""
    return [SelfTimedCase(name=file, place=file, body=list)]
