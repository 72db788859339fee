"""Finds a project's asv and pytest benchmarks by reading them. None of their code is run."""

import ast
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kernelgate.errors import KernelgateError
from kernelgate.init.survey import lookup, read_text

_ASV_CONFIGURATIONS = ("asv.conf.json", "asv.conf.jsonc")
_CONDA_ENVIRONMENTS = ("conda", "mamba", "rattler")
_FIXTURES = {"benchmark", "codspeed_benchmark"}  # which are also the markers


@dataclass(frozen=True)
class Suite:
    framework: str  # "" for our own
    path: PurePosixPath
    packages: tuple[str, ...] = ()  # what asv has pip install for it
    measures: str = ""  # asv's `repo`, if that lies outside the project

    @property
    def entry(self) -> str:
        return f"{self.framework}:{self.path}"


def find_suites(root: Path, files: Sequence[PurePosixPath]) -> list[Suite]:
    found = (_asv_suite(root, file) for file in files if file.name in _ASV_CONFIGURATIONS)
    asv = {suite.path: suite for suite in found if suite}
    modules = [
        file for file in files if file.suffix == ".py" and asv.keys().isdisjoint(file.parents)
    ]
    tests = {file for file in modules if _has_benchmarks(root / file)}
    # In a folder named for benchmarks, a test may get the fixture from a decorator.
    named = {file.parent for file in tests if "bench" in file.parent.name}
    tests |= {file for file in modules if file.parent in named and _is_test(file)}
    # A folder stands for its files, so that new ones are gated too, if pytest finds just those.
    mixed = {
        folder for file in modules if _is_test(file) != (file in tests) for folder in file.parents
    }
    mixed |= {PurePosixPath(), *(folder for path in asv for folder in path.parents)}
    paths = {file if file.parent in mixed else file.parent for file in tests}
    outermost = (path for path in paths if paths.isdisjoint(path.parents))
    return [*asv.values(), *(Suite("pytest", path) for path in sorted(outermost))]


def imports_of(root: Path, files: Sequence[PurePosixPath], suites: Sequence[Suite]) -> set[str]:
    """Return the top-level modules that the suites and their conftest.py files import."""
    paths = {suite.path for suite in suites}
    conftests = {
        folder / "conftest.py"
        for suite in suites
        if suite.framework == "pytest"
        for folder in suite.path.parents
    }
    return {
        name.partition(".")[0]
        for file in files
        if file.suffix == ".py" and (file in conftests or paths & {file, *file.parents})
        for name in _imported(root / file)
    }


def _asv_suite(root: Path, file: PurePosixPath) -> Suite | None:
    import json5  # which is how asv reads it; only `init` has a use for it

    try:
        settings = json5.loads(read_text(root / file))
    except (ValueError, RecursionError) as error:
        raise KernelgateError(f"{file} is not valid JSON: {error}") from error
    folder = lookup(settings, "benchmark_dir", kind=str) or "benchmarks"
    path = PurePosixPath(os.path.normpath(file.parent / folder.replace("\\", "/")))
    if path.is_absolute() or ".." in path.parts or not (root / path).is_dir():
        return None
    matrix = lookup(settings, "matrix")
    if matrix.keys() & {"req", "env", "env_nobuild"}:
        matrix = lookup(matrix, "req")
    # A conda package's name may be somebody else's on PyPI.
    uses_conda = lookup(settings, "environment_type", kind=str) in _CONDA_ENVIRONMENTS
    uses_conda |= bool(lookup(settings, "conda_channels", kind=list))
    packages = [
        name.removeprefix("pip+")
        for name, versions in matrix.items()
        if versions not in (None, [None]) and (name.startswith("pip+") or not uses_conda)
    ]
    repo = lookup(settings, "repo", kind=str)
    is_here = ":" not in repo and root.resolve().is_relative_to(
        (root / file.parent / repo).resolve()
    )
    return Suite("asv", path, tuple(packages), "" if is_here else repo)


def _is_test(file: PurePosixPath) -> bool:
    return file.name.startswith("test_") or file.stem.endswith("_test")


def _has_benchmarks(path: Path) -> bool:
    if path.name == "conftest.py" or "benchmark" not in read_text(path):
        return False
    nodes = list(ast.walk(_parsed(path)))
    tests = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")
    ]
    arguments = {
        argument.arg for test in tests for argument in (*test.args.args, *test.args.kwonlyargs)
    }
    markers = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("pytest.mark", "mark")
    }
    return bool(tests and _FIXTURES & (arguments | markers))


def _imported(path: Path) -> Iterator[str]:
    for node in ast.walk(_parsed(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _parsed(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
