"""Makes what a checkout lacks: its generated code, and its built packages."""

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from kernelgate.children import ChildFailed, run_child
from kernelgate.errors import KernelgateError
from kernelgate.settings.project import Project
from kernelgate.sides.distributions import Build
from kernelgate.sides.store import Kind, Store, key_of
from kernelgate.sides.uv import UvFailed, run_uv
from kernelgate.worker.commands import PYTHON
from kernelgate.worker.facts import Interpreter

_COMPILER_VARIABLES = (
    *("CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "LDFLAGS"),
    *("CMAKE_ARGS", "RUSTFLAGS", "RUSTUP_TOOLCHAIN"),
)
# By these, `uv run` or `maturin develop` would install the side into the user's environment.
_USERS_ENVIRONMENT = ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")
_SHOWN_LINES = 20


class BuildFailed(KernelgateError):
    """One side's `prepare` command or build failed."""


def own_build_folders(top: Path) -> dict[str, str]:
    """Return the variables that keep cargo from a folder which the sides would share."""
    names = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR")
    is_shared = any(name in os.environ for name in names) or _configures_cargo()
    return dict.fromkeys(names, str(top / "target")) if is_shared else {}


def prepare(
    project: Project, label: str, root: Path, python: str, variables: Mapping[str, str]
) -> None:
    words = [word.replace(PYTHON, python) for word in project.prepare]
    environment = {**os.environ, **variables}
    environment["PATH"] = os.pathsep.join([os.path.dirname(python), *os.get_exec_path(environment)])
    for name in _USERS_ENVIRONMENT:
        environment.pop(name, None)
    try:
        run_child(
            words, folder=root, environment=environment, timeout_seconds=project.timeout_seconds
        )
    except ChildFailed as error:
        printed = "\n".join(str(error).splitlines()[-_SHOWN_LINES:]).replace(f"{root}/", "")
        command = shlex.join(project.prepare)
        raise BuildFailed(f"cannot prepare the {label} with `{command}`:\n{printed}") from error


def built(
    store: Store,
    project: Project,
    build: Build,
    label: str,
    top: Path,
    interpreter: Interpreter,
    variables: Mapping[str, str],
    before: Callable[[], None],
) -> Path:
    """Return a folder that holds the package, built from the checkout at `top` if need be."""

    def install(folder: Path) -> None:
        before()
        source = [*(["--editable"] if build.editable else []), str(top / build.own.folder)]
        options = ("--no-deps", "--no-sources", "--link-mode=copy", "--compile-bytecode")
        places = (f"--python={interpreter.executable}", f"--target={folder}")
        try:
            run_uv(
                *("pip", "install", *options, *places, *source),
                settings_from=project.root,
                variables=variables,
            )
        except UvFailed as error:
            what = f"{build.own.name} in the {label}" if build.own.name else f"the {label}"
            raise BuildFailed(f"cannot build {what}:\n{error}") from error

    compiler = (os.environ.get(name, "") for name in _COMPILER_VARIABLES)
    place = str(top) if build.editable else str(project.root)
    python = (interpreter.executable, interpreter.build)
    key = key_of([build.key, place, *python, *project.prepare, *compiler])
    return store.obtain(Kind.PACKAGES, key, install)


def _configures_cargo() -> bool:
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
    files = (file for name in ("config", "config.toml") if (file := home / name).is_file())
    return any(b"-dir" in file.read_bytes() for file in files)
