"""Reads what a project has: its files, its packages, and how it is built."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.git import GitFailed, run_git
from kernelgate.results.text import decode_text

_SOURCE_FOLDERS = ("src", ".", "python", "lib")
_NOT_SOURCES = {
    *("benches", "benchmarks", "build", "conftest", "doc", "docs", "examples", "noxfile"),
    *("noxfile_kernelgate", "scripts", "setup", "test", "tests"),
    *(
        "versioneer",
        "ez_setup",
        "manage",
        "tasks",
        "fabfile",
        "runtests",
        "hatch_build",
        "pdm_build",
    ),
}
_EXTENSION_ARGUMENT = re.compile(
    r"^[^#\n]*\b(ext_modules|cffi_modules|rust_extensions)\b(?!\s*=\s*\[\s*\]\s*[,)])", re.M
)
_COMPILERS = re.compile(
    r"cython|maturin|meson-python|nanobind|pybind11|scikit-build|setuptools-rust|hatch-cython"
)


def list_files(root: Path) -> list[PurePosixPath]:
    """Return the files that git tracks or would add, or all of them outside a repository."""
    try:
        listing = run_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = os.fsdecode(listing).split("\0")
    except GitFailed:
        names = list(_walk(root))
    return [PurePosixPath(name) for name in sorted(set(names)) if (root / name).is_file()]


def own_files(root: Path) -> list[PurePosixPath]:
    """Return the project's files, less hidden ones, environments and the projects within it."""
    files = list_files(root)
    markers = ("pyproject.toml", "setup.py", "pyvenv.cfg")
    foreign = {file.parent for file in files if file.name in markers and len(file.parts) > 1}
    foreign -= {file.parent for file in files if file.name == "__init__.py"}
    foreign -= set(workspace_members(root))
    return [
        file
        for file in files
        if foreign.isdisjoint(file.parents)
        and not any(part.startswith(".") or part == "site-packages" for part in file.parts)
    ]


def workspace_members(root: Path) -> list[PurePosixPath]:
    """Return the folders of the other projects in a uv workspace."""
    workspace = lookup(read_pyproject(root), "tool", "uv", "workspace")
    members, excluded = (
        {
            PurePosixPath(file.parent.relative_to(root))
            for pattern in map(str, lookup(workspace, key, kind=list))
            if not (os.path.isabs(pattern) or ".." in pattern)
            for file in root.glob(os.path.join(pattern, "pyproject.toml"))
        }
        for key in ("members", "exclude")
    )
    return sorted(members - excluded - {PurePosixPath()})


def read_text(path: Path) -> str:
    """Return "" for a file that is absent or no text, which then says nothing of the project."""
    try:
        return decode_text(path.read_bytes())
    except (OSError, KernelgateError):
        return ""


def read_pyproject(root: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(root / "pyproject.toml"))
    except ValueError as error:
        raise KernelgateError(f"pyproject.toml is not valid TOML: {error}") from error


def lookup(document: object, *keys: str, kind: type = dict) -> Any:
    """Return the value below `keys`, or an empty one if it is absent or of another kind."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, kind) else kind()


def find_sources(root: Path, suites: Collection[Path] = ()) -> list[str]:
    """Return the packages and modules in the first of the usual folders that has any."""
    for folder in (root / name for name in _SOURCE_FOLDERS):
        if (folder / "__init__.py").is_file() and folder != root:
            return [folder.name]
        paths = [init.parent for init in folder.glob("*/__init__.py")] + list(folder.glob("*.py"))
        sources = [
            path.relative_to(root).as_posix()
            for path in sorted(paths)
            if path.stem.isidentifier()
            and path.stem not in _NOT_SOURCES
            and not _is_only_tests(path)
            and not any(_only_holds(path, suite) for suite in suites)
        ]
        if folder.name == "src" and any(map(_is_namespace_package, folder.glob("*"))):
            return [folder.name]
        # Beside packages, a module at the top is a script unless the project is named for it.
        if folder == root and any(not source.endswith(".py") for source in sources):
            sources = [
                source
                for source in sources
                if not source.endswith(".py") or _is_shipped(root, source[:-3])
            ]
        if sources:
            return sources
    return []


def is_installable(root: Path) -> bool:
    return (root / "setup.py").is_file() or bool(
        {"project", "build-system"} & read_pyproject(root).keys()
    )


def has_extensions(root: Path) -> bool:
    """Tell whether building the project compiles anything."""
    document = read_pyproject(root)
    requires = " ".join(map(str, lookup(document, "build-system", "requires", kind=list)))
    return bool(
        _COMPILERS.search(requires.lower().replace("_", "-"))
        or _EXTENSION_ARGUMENT.search(read_text(root / "setup.py"))
        or lookup(document, "tool", "setuptools", "ext-modules", kind=list)
        or lookup(document, "tool", "poetry", "build", "script", kind=str)
        # A back-end of the project's own asks for its compiler only as it builds.
        or (
            lookup(document, "build-system", "backend-path", kind=list)
            and any(file.suffix in (".pyx", ".c", ".cpp", ".rs") for file in own_files(root))
        )
    )


def _is_shipped(root: Path, module: str) -> bool:
    document = read_pyproject(root)
    name = lookup(document, "project", "name", kind=str).lower().replace("-", "_")
    return module in (name, *lookup(document, "tool", "setuptools", "py-modules", kind=list))


def _is_namespace_package(path: Path) -> bool:
    return path.is_dir() and not (path / "__init__.py").exists() and any(path.rglob("*.py"))


def _is_only_tests(path: Path) -> bool:
    modules = {file.stem for file in path.rglob("*.py")} if path.is_dir() else {path.stem}
    modules -= {"__init__", "conftest"}
    return bool(modules) and all(name.startswith("test_") for name in modules)


def _only_holds(path: Path, suite: Path) -> bool:
    """A package that holds a suite among its own modules is still a source."""
    return path.is_relative_to(suite) or (suite.is_relative_to(path) and "bench" in path.name)


def _walk(root: Path) -> Iterator[str]:
    for folder, children, files in os.walk(root):
        children[:] = [name for name in children if name != ".git" and "pyvenv.cfg" not in files]
        yield from (Path(folder, name).relative_to(root).as_posix() for name in files)
