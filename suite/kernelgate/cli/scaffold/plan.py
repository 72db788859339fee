"""Decides what each file holds, and where it goes, from what the project has already."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

from kernelgate.cli.scaffold.workflows import repository_top, workflow_files
from kernelgate.errors import KernelgateError
from kernelgate.results.text import decode_text

_TEMPLATES = Path(__file__).parent
_SUITE = "benches"
_EXAMPLE = f"{_SUITE}/bench_example.py"
_LEFT_BY_NOX = "__pycache__/\n*.egg-info/\n.nox/\n"
_NOT_SOURCES = {
    *(_SUITE, "benchmarks", "build", "conftest", "doc", "docs", "examples", "noxfile"),
    *("noxfile_kernelgate", "scripts", "setup", "test", "tests"),
}


@dataclass(frozen=True)
class Plan:
    files: dict[Path, str]
    nox_command: str
    noxfile: Path


def plan_files(root: Path, requirement: str, *, with_example: bool) -> Plan:
    noxfile, nox_command = root / "noxfile.py", "nox"
    if noxfile.exists() and b"KERNELGATE = " not in noxfile.read_bytes():  # the project's own
        noxfile = root / "noxfile_kernelgate.py"
        nox_command = f"nox -f {noxfile.name}"

    def template(name: str) -> str:
        text = (_TEMPLATES / name).read_text(encoding="utf-8")
        return text.replace("nox -s ", f"{nox_command} -s ")

    files = {root / _EXAMPLE: template("bench_example.py.template")} if with_example else {}
    files[noxfile] = template("noxfile.py.template").replace(
        'KERNELGATE = ""', f"KERNELGATE = {_quoted(requirement)}"
    )
    if not _has_ignore_file(root):
        files[root / ".gitignore"] = _LEFT_BY_NOX
    return Plan(files | workflow_files(root, nox_command), nox_command, noxfile)


def with_settings(root: Path, existing: bytes) -> bytes:
    """Return a pyproject.toml with our table added, in its own encoding and line ends."""
    # Every file in a suite is imported, and those already there may be for another tool.
    suite = _EXAMPLE if any((root / _SUITE).rglob("*.py")) else _SUITE
    table = (
        "[tool.kernelgate]\n"
        f"suites = {_quoted([suite])}  # files or folders that register benchmarks\n"
        f"sources = {_quoted(find_sources(root))}  # the code under test; `compare` replays it\n"
    )
    try:
        text = decode_text(existing)
        table = ("" if not text else "\n" if text.endswith("\n") else "\n\n") + table
        tomllib.loads(text + table)
    except (KernelgateError, ValueError) as error:
        raise KernelgateError(f"cannot add [tool.kernelgate] to pyproject.toml: {error}") from error
    original = existing.decode(encoding := json.detect_encoding(existing))
    line_end = "\r\n" if "\r\n" in original else "\n"
    return (original + table.replace("\n", line_end)).encode(encoding)


def find_sources(root: Path) -> list[str]:
    """The project's packages and modules: those in `src/`, or else those at the top."""
    for folder in (root / "src", root):
        if (folder / "__init__.py").is_file() and folder != root:
            return [folder.name]
        paths = [init.parent for init in folder.glob("*/__init__.py")] + list(folder.glob("*.py"))
        sources = [
            path.relative_to(root).as_posix()
            for path in sorted(paths)
            if path.stem.isidentifier()
            and path.stem not in _NOT_SOURCES
            and not path.stem.startswith("test_")
        ]
        if sources:
            return sources
    return []


def setuptools_advice(root: Path) -> str:
    """What to add if setuptools guesses the packages: beside our folders it refuses to guess."""
    document = tomllib.loads(decode_text((root / "pyproject.toml").read_bytes()))
    backend = document.get("build-system", {}).get("build-backend", "setuptools")
    declared = {"packages", "py-modules", "package-dir"} & set(
        document["tool"].get("setuptools", ())
    )
    told_elsewhere = any((root / name).exists() for name in ("setup.py", "setup.cfg", "src"))
    if "project" not in document or "setuptools" not in backend or declared or told_elsewhere:
        return ""
    sources = find_sources(root)
    if packages := [f"{name}*" for name in sources if not name.endswith(".py")]:
        return f"packages.find.include = {_quoted(packages)}"
    return f"py-modules = {_quoted([name.removesuffix('.py') for name in sources])}"


def _has_ignore_file(root: Path) -> bool:
    top = repository_top(root)
    folders = [folder for folder in (root, *root.parents) if folder.is_relative_to(top)]
    return any((folder / ".gitignore").exists() for folder in folders)


def _quoted(value: str | list[str]) -> str:
    """JSON's strings and lists are also Python's and TOML's."""
    return json.dumps(value, ensure_ascii=False)
