"""Finds the project's pyproject.toml, and reads its settings."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.settings.asv_conf import shared_asv_conf
from kernelgate.settings.commands import files_run_by, read_commands, read_words
from kernelgate.settings.interpreter import chosen_python
from kernelgate.settings.logged import read_logged
from kernelgate.settings.paths import chosen_suite, configured_path, outside_path, project_path
from kernelgate.settings.policy import POLICY_KEYS, read_policy
from kernelgate.settings.project import DEFAULT_TIMEOUT_SECONDS, Project
from kernelgate.settings.suites import read_suites
from kernelgate.settings.table import Table, parse_settings
from kernelgate.worker.frameworks import ASV

_PREPARE_EXAMPLE = '["{python}", "generate.py"]'
_KEYS = (
    "suites",
    "sources",
    "python",
    "build",
    "prepare",
    "timeout",
    "commands",
    "logged",
    "pytest_args",
    *POLICY_KEYS,
)


def load_project(
    suites: Sequence[str] = (), *, python: Path | None = None, required: bool = True
) -> Project:
    """Read the nearest project, from the current folder upwards.

    `suites` holds `--suite` values, which replace the configured benchmarks and need no table.
    `python` replaces the configured interpreter.
    Unless `required`, a missing table gives the defaults, and configured paths need not exist.
    """
    root, table = _nearest_settings()
    if table is None:
        if required and not suites:
            raise KernelgateError(
                f"no pyproject.toml in or above {root} has a [tool.kernelgate] table; "
                "run `kernelgate init`, or pass --suite PATH"
            )
        table = Table({}, "tool.kernelgate")
    table.refuse_unknown_keys(_KEYS)
    if "python" in table.values:
        configured_python = chosen_python(table.text("python"), root)
        python = python or configured_python
    runs_configured = required and not suites
    configured = _suites(table, root, python, must_exist=runs_configured)
    choose = functools.partial(chosen_suite, root, python=python)
    frameworks = read_suites(root, suites, choose, "--suite", must_exist=True) or configured
    logged = read_logged(table, root, must_exist=runs_configured)
    commands = read_commands(table)
    sources = (*_sources(table, root, python, must_exist=required), *files_run_by(commands, root))
    if runs_configured and commands and not (sources or configured or table.flag("build")):
        raise table.error("sources", 'names no code for the commands to run; add it, as ["mylib"]')
    if runs_configured and not (configured or logged or commands):
        raise table.error("suites", 'names no benchmarks; add them, as suites = ["benches"]')
    asv_suites = [suite for suite, framework in frameworks.items() if framework == ASV]
    asv = shared_asv_conf(root, asv_suites) if required or suites else None
    timeout_seconds = max(DEFAULT_TIMEOUT_SECONDS, asv.timeout_seconds if asv else 0)
    return Project(
        root=root,
        suites=tuple(frameworks),
        sources=tuple(dict.fromkeys(sources)),
        build=table.flag("build"),
        logged=() if suites else logged,
        timeout_seconds=table.seconds("timeout", timeout_seconds),
        policy=read_policy(table),
        frameworks={suite: framework for suite, framework in frameworks.items() if framework},
        commands={} if suites else commands,
        python=python,
        prepare=read_words(table, "prepare", _PREPARE_EXAMPLE) if "prepare" in table.values else (),
        pytest_args=table.texts("pytest_args"),
        asv=asv,
    )


def read_settings(path: Path) -> Table | None:
    """The `[tool.kernelgate]` table of one pyproject.toml, if it has one."""
    name = os.path.relpath(path)
    try:
        return parse_settings(path.read_bytes(), name)
    except OSError as error:
        raise KernelgateError(f"cannot read {name}: {error.strerror}") from error


def _nearest_settings() -> tuple[Path, Table | None]:
    here = Path.cwd().resolve()
    for folder in (here, *here.parents):
        path = folder / "pyproject.toml"
        if os.path.isfile(path) and (table := read_settings(path)):
            return folder, table
    return here, None


def _suites(table: Table, root: Path, python: Path | None, *, must_exist: bool) -> dict[str, str]:
    place = table.place_of("suites")
    existing = functools.partial(configured_path, python=python, allow_installed=True)

    def resolve(text: str) -> str:
        if must_exist:
            return existing(root, text, place)
        return outside_path(root, text) or project_path(root, text, place)

    return read_suites(root, table.texts("suites"), resolve, place, must_exist=must_exist)


def _sources(table: Table, root: Path, python: Path | None, *, must_exist: bool) -> tuple[str, ...]:
    place = table.place_of("sources")
    existing = functools.partial(configured_path, python=python, allow_installed=False)
    resolve = existing if must_exist else project_path
    return tuple(dict.fromkeys(resolve(root, text, place) for text in table.texts("sources")))
