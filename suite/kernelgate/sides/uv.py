"""Runs the uv that is installed with kernelgate."""

import contextlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelgate.children import ChildFailed, run_child
from kernelgate.errors import KernelgateError
from kernelgate.sides.declarations import read_pyproject

_SHOWN_LINES = 100  # A compiler's first error, which is the one that matters, may be far up.
# These describe today's environment, and would change what is installed in another.
_OVERRULING_VARIABLES = ("PYTHONPATH", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_PYTHON")
# These say where packages come from and how they are built. The project's other settings, such as
# `required-version` and `exclude-newer`, are about its own uv and today's packages.
_KEPT_SETTINGS = (
    *("index", "index-url", "extra-index-url", "find-links", "no-index", "index-strategy"),
    *("keyring-provider", "allow-insecure-host", "native-tls", "offline", "cache-dir"),
    *("config-settings", "config-settings-package", "no-build-isolation"),
    *("no-build-isolation-package", "extra-build-dependencies", "extra-build-variables"),
)
_PATH_SETTINGS = ("url", "index-url", "extra-index-url", "find-links", "cache-dir")


class UvFailed(KernelgateError):
    """The message is the end of what uv printed."""


def run_uv(
    *words: str | Path, settings_from: Path, variables: Mapping[str, str] | None = None
) -> None:
    """Run with the package index that the folder `settings_from` uses. Paths must be absolute."""
    with tempfile.TemporaryDirectory(prefix="kernelgate-") as scratch:
        Path(scratch, "uv.toml").write_text(_settings_for(settings_from), "utf-8")
        run_uv_in(Path(scratch), *words, variables=variables)


def run_uv_in(folder: Path, *words: str | Path, variables: Mapping[str, str] | None = None) -> None:
    from uv import find_uv_bin

    environment = {"UV_NO_WRAP": "1", **os.environ, **(variables or {})}
    for name in _OVERRULING_VARIABLES:
        environment.pop(name, None)
    command = [find_uv_bin(), "--quiet", "--color=never", *words]
    try:
        run_child(command, folder=folder, environment=environment)
    except ChildFailed as error:
        raise UvFailed("\n".join(str(error).splitlines()[-_SHOWN_LINES:])) from error


def _settings_for(project: Path) -> str:
    """Gather the kept settings of the project and the folders above it. The nearest wins."""
    settings: dict[str, Any] = {}
    for folder in reversed((project, *project.parents)):
        for name, keys in (("pyproject.toml", ("tool", "uv")), ("uv.toml", ())):
            with contextlib.suppress(OSError, KeyError, TypeError):
                table = read_pyproject((folder / name).read_bytes())
                for key in keys:
                    table = table[key]
                table = {**table, **table.get("pip", {})}
                settings |= {
                    k: _anchored(k, table[k], folder) for k in _KEPT_SETTINGS if k in table
                }
    return "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())


def _anchored(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(key, item, folder) for item in value]
    if isinstance(value, dict) and key == "index":
        return {name: _anchored(name, item, folder) for name, item in value.items()}
    is_path = key in _PATH_SETTINGS and isinstance(value, str) and "://" not in value
    return str(folder / value) if is_path else value


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
