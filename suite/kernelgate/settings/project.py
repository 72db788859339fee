"""A project's settings, as `[tool.kernelgate]` and the command line give them."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import STATE_FOLDER, cache_home, make_folder
from kernelgate.judge.policy import Policy
from kernelgate.settings.asv_conf import AsvConf
from kernelgate.settings.interpreter import interpreter_at
from kernelgate.worker.facts import Interpreter

DEFAULT_TIMEOUT_SECONDS = 300.0

Commands = Mapping[str, tuple[str, ...]]  # each whole command's words, by name


@dataclass(frozen=True)
class LoggedBenchmark:
    """A program that times itself, and is run whole."""

    name: str
    target: str  # a POSIX path relative to the project
    type: str  # "python_benchmark" or "cpp_microbenchmark"
    filter: str = ".."
    tags: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    build: tuple[str, ...] = ()  # a command's words, run in the project's folder
    requires_gpu: bool = False


@dataclass(frozen=True)
class Project:
    root: Path  # absolute; the folder of pyproject.toml
    # Each is a POSIX path relative to the root. A suite that lies outside the project is an
    # absolute path or the name of an installed module, and is not replayed.
    suites: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    build: bool = False  # build and install each side, for compiled extensions
    logged: tuple[LoggedBenchmark, ...] = ()
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    policy: Policy = field(default_factory=Policy)
    frameworks: Mapping[str, str] = field(default_factory=dict)  # by suite, unless it is our own
    commands: Commands = field(default_factory=dict)
    python: Path | None = None  # absolute; None stands for the one that runs kernelgate
    prepare: tuple[str, ...] = ()  # the words of the command that makes a side's ignored code
    pytest_args: tuple[str, ...] = ()
    asv: AsvConf | None = None  # if it has an asv suite

    @property
    def interpreter(self) -> Interpreter:
        """Describe the Python that measures. Raises KernelgateError if it is unusable."""
        return interpreter_at(self.python)

    def state_folder(self) -> Path:
        """Return `.kernelgate/`, or for a read-only checkout a folder in the user's cache."""
        folder = self.root / STATE_FOLDER
        if not os.access(folder if folder.exists() else self.root, os.W_OK):
            name = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:20]
            folder = cache_home(self.root) / "state" / name
        try:
            make_folder(folder)
        except OSError as error:
            raise KernelgateError(f"cannot write to {folder}: {error.strerror}") from error
        return folder
