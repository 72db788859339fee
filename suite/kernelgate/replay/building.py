"""Builds and installs a side, for projects with compiled extensions."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.replay import store
from kernelgate.replay.uv import UvFailed, run_uv
from kernelgate.settings.project import Project

_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS")
# An export has no history from which these build back-ends could read a version.
_VERSION_VARIABLES = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0", "PDM_BUILD_SCM_VERSION": "0"}


class BuildFailed(KernelgateError):
    """One side of a project with `build = true` does not build."""


def built(project: Project, side: Side) -> Side:
    """Return `side` with its export installed for its Python, if the project asks for that."""
    if not project.build:
        return side
    compiler = [os.environ.get(name, "") for name in _COMPILER_VARIABLES]
    key = store.key_of([side.root.name, str(side.python.resolve()), *compiler])
    folder = store.obtain(project, store.CacheKind.BUILDS, key, partial(_install, project, side))
    return replace(side, installed=folder)


def _install(project: Project, side: Side, folder: Path) -> None:
    # Builds litter their source, and a later one would reuse what an earlier one compiled.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        source = Path(scratch, project.root.name or "project")
        shutil.copytree(side.root, source, symlinks=True)
        options = ("--no-deps", f"--python={side.python}", f"--target={folder}")
        try:
            run_uv(
                *("pip", "install", "--link-mode=copy", *options, source),
                folder=project.root,
                defaults=_VERSION_VARIABLES,
            )
        except UvFailed as error:
            raise BuildFailed(f"cannot build {side.label}:\n{error}") from error
