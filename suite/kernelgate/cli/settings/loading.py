"""Finds the project's pyproject.toml, and reads its settings."""

import os
from collections.abc import Sequence
from pathlib import Path

from kernelgate.cli.settings.rules import POLICY_KEYS, read_policy
from kernelgate.declarations.logged import read_logged
from kernelgate.declarations.paths import chosen_suite, configured_path, project_path
from kernelgate.declarations.table import Table, parse_settings
from kernelgate.errors import KernelgateError
from kernelgate.project import DEFAULT_TIMEOUT_SECONDS, Project

_KEYS = ("suites", "sources", "build", "timeout", "logged", *POLICY_KEYS)
_LONGEST_TIMEOUT_SECONDS = 2e6  # poll() counts milliseconds in 32 bits


def load_project(suites: Sequence[str] = (), *, required: bool = True) -> Project:
    """The nearest project, from the current folder upwards.

    Args:
        suites: `--suite` values. They replace the configured suites and logged benchmarks, and
            need no configuration.
        required: False for commands that measure nothing. A missing table then gives the
            default settings, and configured paths need not exist.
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
    runs_configured = required and not suites
    configured = _paths(table, "suites", root, must_exist=runs_configured)
    logged = read_logged(table, root, must_exist=runs_configured)
    if runs_configured and not configured and not logged:
        raise table.error("suites", 'names no benchmarks; add them, as suites = ["benches"]')
    return Project(
        root=root,
        suites=tuple(dict.fromkeys(chosen_suite(root, suite) for suite in suites)) or configured,
        sources=_paths(table, "sources", root, must_exist=required),
        build=table.flag("build"),
        logged=() if suites else logged,
        timeout_seconds=_timeout_seconds(table),
        policy=read_policy(table),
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


def _paths(table: Table, key: str, root: Path, *, must_exist: bool) -> tuple[str, ...]:
    place = table.place_of(key)
    paths = (
        configured_path(root, text, place, allow_installed=key == "suites")
        if must_exist
        else project_path(root, text, place)
        for text in table.texts(key)
    )
    return tuple(dict.fromkeys(paths))


def _timeout_seconds(table: Table) -> float:
    value = table.values.get("timeout", DEFAULT_TIMEOUT_SECONDS)
    if type(value) not in (int, float) or not 0 < value < _LONGEST_TIMEOUT_SECONDS:
        raise table.error(
            "timeout", f"expected a positive number of seconds, without quotes, not {value!r}"
        )
    return float(value)
