"""Finds the Python that a project is measured in, and asks it about itself.

A `python` of None stands for the one that runs kernelgate.
"""

import functools
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from kernelgate.children import ChildFailed, run_child
from kernelgate.errors import KernelgateError
from kernelgate.worker import facts, launch
from kernelgate.worker.facts import Interpreter

OLDEST_PYTHON = (3, 10)  # The worker runs on nothing older.

_ADVICE = "give --python, or `python` in [tool.kernelgate], the project's interpreter"
# Any Python can run this, and no other program takes it for the name of a file.
_PRINT_VERSION = "import sys; sys.stdout.write('Python %d.%d' % sys.version_info[:2])"
_VERSION_SECONDS = 10.0
_FACTS_SECONDS = 60.0  # Start-up hooks run first, and may rebuild an editable install.


def chosen_python(text: str, folder: Path) -> Path:
    """Return the program for a path from `folder`, an environment's folder, or a name on PATH.

    It need not exist yet, since commands that only read results do without it.
    """
    path = folder / os.path.expanduser(text)
    if os.path.isfile(python_in(path)):
        return python_in(path)
    is_name = os.path.basename(text) == text and "\0" not in text and not os.path.isfile(path)
    on_path = shutil.which(text) if is_name else None
    return Path(on_path).absolute() if on_path else path


def python_in(environment: Path) -> Path:
    return environment / "bin" / "python"


def interpreter_at(python: Path | None) -> Interpreter:
    """Raise KernelgateError unless the worker can run on it."""
    return facts.this_interpreter() if python is None else _inspect(python)


def module_places(python: Path | None, module: str) -> list[Path]:
    """Return where `python` finds a top-level package's folders, or a module's file."""
    places = (
        facts.places_of(module) if python is None else _ask(_inspect(python).executable, module)
    )
    return list(map(Path, places))


@functools.cache
def _inspect(python: Path) -> Interpreter:
    if not os.path.isfile(python):
        raise KernelgateError(
            f"there is no Python at {python}; create its environment, or {_ADVICE}"
        )
    try:
        command = [str(python), "-E", "-S", "-c", _PRINT_VERSION]
        printed = run_child(command, timeout_seconds=_VERSION_SECONDS)
    except ChildFailed as error:
        cause = str(error).splitlines()[0]
        raise KernelgateError(f"{python} does not run as a Python ({cause}); {_ADVICE}") from error
    if not (found := re.search(rb"Python (\d+)\.(\d+)", printed)):
        raise KernelgateError(f"{python} is not a Python; {_ADVICE}")
    if (version := (int(found[1]), int(found[2]))) < OLDEST_PYTHON:
        raise KernelgateError(
            f"{python} is Python {dotted(version)}; kernelgate measures in "
            f"{dotted(OLDEST_PYTHON)} or later"
        )
    return Interpreter(**_ask(str(python)))


def dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))


@functools.cache
def _ask(python: str, *words: str) -> Any:
    try:
        command = [python, launch.__file__, facts.__name__, *words]
        printed = run_child(command, timeout_seconds=_FACTS_SECONDS)
    except ChildFailed as error:
        cause = str(error).splitlines()[-1]
        raise KernelgateError(f"{python} cannot run kernelgate's worker: {cause}") from error
    if not (answer := re.search(re.escape(facts.MARK.encode()) + rb"(.*)", printed)):
        raise KernelgateError(f"{python} cannot run kernelgate's worker: it printed no answer")
    return json.loads(answer[1])
