"""Installs the project as its own settings and lock file ask."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.init.survey import lookup
from kernelgate.init.workflows import repository_top
from kernelgate.settings.interpreter import python_in
from kernelgate.sides.declarations import read_pyproject, read_sections
from kernelgate.sides.uv import UvFailed, run_uv_in


def install_project(folder: Path, base_python: str, requirements: Sequence[str]) -> None:
    """Make an environment within `folder`, and put its programs first on the path."""
    here, environment = Path.cwd(), folder / "environment"
    top, python = repository_top(here), python_in(environment)
    places = [place for place in (here, *here.parents) if place.is_relative_to(top)]
    try:
        run_uv_in(folder, "venv", "--no-project", f"--python={base_python}", environment)
        if requirements:
            words = [
                "pip",
                "install",
                f"--python={python}",
                *_locked(places, folder),
                *requirements,
            ]
            run_uv_in(here, *_projects_uv(places, base_python), *words)
    except UvFailed as error:
        raise KernelgateError(f"cannot install the project; check `install`:\n{error}") from error
    os.environ["PATH"] = os.pathsep.join([str(python.parent), os.environ["PATH"]])


def _locked(places: Sequence[Path], folder: Path) -> list[str]:
    """`uv pip install` ignores uv.lock, so its versions become constraints."""
    if not (
        lock := next((place / "uv.lock" for place in places if (place / "uv.lock").is_file()), None)
    ):
        return []
    if not (section := read_sections(lock.name, lock.read_bytes()).get("")):
        raise KernelgateError("cannot read uv.lock, so its versions could not be measured")
    file = folder / "locked.txt"
    file.write_text("".join(f"{line}\n" for line in section.requirements), "utf-8")
    return [f"--constraint={file.as_uri()}"]  # uv splits a path at its spaces


def _projects_uv(places: Sequence[Path], python: str) -> list[str]:
    """Return the words that hand a command to the uv that the project requires, if any."""
    for place in places:
        for name, keys in (("uv.toml", ()), ("pyproject.toml", ("tool", "uv"))):
            with contextlib.suppress(FileNotFoundError):
                settings = read_pyproject((place / name).read_bytes())
                if wanted := lookup(settings, *keys, "required-version", kind=str).strip():
                    uv = f"uv=={wanted}" if wanted[0].isdigit() else f"uv{wanted}"
                    return ["--no-config", "tool", "run", f"--python={python}", "--from", uv, "uv"]
    return []
