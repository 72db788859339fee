"""Reads `asv.conf.json` for the variables that asv gives its benchmarks."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.results.text import decode_text

_FILE_NAMES = ("asv.conf.json", "asv.conf.jsonc")
_LONGEST_SECONDS = 1e6  # poll() counts milliseconds in 32 bits


@dataclass(frozen=True)
class AsvConf:
    """Without a file, these are asv's defaults."""

    folder: str = "."  # relative to the project, unless it lies outside
    project: str = "project"
    variables: Mapping[str, str] = field(default_factory=dict)
    unmeasured: tuple[str, ...] = ()  # the matrix's other values, each as NAME=value
    timeout_seconds: float = 60.0


def shared_asv_conf(root: Path, suites: Sequence[str]) -> AsvConf | None:
    """The suites share their workers, and so one set of variables."""
    confs = [_nearest_conf(root, suite) for suite in suites]
    for suite, conf in zip(suites, confs, strict=True):
        if conf.variables != confs[0].variables:
            raise KernelgateError(
                f"asv's settings give {suites[0]} and {suite} different variables; "
                "measure them one at a time, with --suite"
            )
    return confs[0] if confs else None


def _nearest_conf(root: Path, suite: str) -> AsvConf:
    """Read the nearest file in or above `suite`, within its project or repository."""
    path = Path(os.path.normpath(root / suite))
    for folder in (path, *path.parents):
        for file in (folder / name for name in _FILE_NAMES):
            if os.path.isfile(file):
                shown = file.relative_to(root) if file.is_relative_to(root) else file
                return _conf_of(_parse(file, str(shown)), shown)
        if folder == root or os.path.exists(folder / ".git"):
            break
    return AsvConf()


def _parse(file: Path, name: str) -> dict[str, Any]:
    import json5  # asv reads it as JSON5 too; most projects need not pay for the import

    try:
        settings = json5.loads(decode_text(file.read_bytes()))
    except OSError as error:
        raise KernelgateError(f"cannot read {name}: {error.strerror}") from error
    except (ValueError, RecursionError, KernelgateError) as error:
        raise KernelgateError(f"{name} is not valid JSON: {error}") from error
    return {key: value for key, value in _object(settings, name).items() if value is not None}


def _conf_of(settings: Mapping[str, Any], file: Path) -> AsvConf:
    variables, unmeasured = {}, []
    for name, values in _matrix_variables(settings, file):
        # One run measures one environment. The user's own variable may choose it.
        chosen = os.environ[name] if os.environ.get(name, 0) in values else values[0]
        if chosen is not None:
            variables[name] = chosen
        others = (value for value in values if value != chosen)
        unmeasured += [f"{name} unset" if value is None else f"{name}={value}" for value in others]
    timeout = settings.get("default_benchmark_timeout", AsvConf.timeout_seconds)
    if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
        raise KernelgateError(f"{file}: default_benchmark_timeout should be a number of seconds")
    seconds = float(min(timeout, _LONGEST_SECONDS))
    project = _text(settings.get("project", AsvConf.project), f"{file}: project")
    return AsvConf(file.parent.as_posix(), project, variables, tuple(unmeasured), seconds)


def _matrix_variables(
    settings: Mapping[str, Any], file: Path
) -> Iterator[tuple[str, list[str | None]]]:
    """As in asv, `null` leaves a variable alone, and an empty list stands for an empty value."""
    matrix = _object(settings.get("matrix", {}), f"{file}: matrix")
    for kind in ("env", "env_nobuild"):
        place = f"{file}: matrix.{kind}"
        for name, given in _object(matrix.get(kind, {}), place).items():
            if not (name := _text(name, place)) or "=" in name:
                raise KernelgateError(f"{place}: {name!r} cannot be the name of a variable")
            values = (given or [""]) if isinstance(given, list) else [given]
            yield (
                name,
                [None if value is None else _text(value, f"{place}.{name}") for value in values],
            )


def _object(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise KernelgateError(f"{place} should be an object, in braces, not {value!r:.60}")
    return value


def _text(value: object, place: str) -> str:
    if isinstance(value, str) and "\0" not in value:
        with contextlib.suppress(UnicodeError):  # json5 leaves escaped surrogate pairs apart
            return value.encode("utf-16", "surrogatepass").decode("utf-16")
    raise KernelgateError(f"{place}: expected text in quotes, not {value!r:.60}")
