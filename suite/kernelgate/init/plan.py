"""Decides what each file holds, and where it goes, from what the project has already."""

import json
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kernelgate.errors import KernelgateError
from kernelgate.init import survey
from kernelgate.init.origin import action_address
from kernelgate.init.requirements import InstallArguments, find_needs
from kernelgate.init.suites import Suite, find_suites
from kernelgate.init.workflows import action_workflows, nox_workflow, repository_top
from kernelgate.results.text import decode_text
from kernelgate.settings.pyproject import read_settings
from kernelgate.settings.suites import split_framework

_TEMPLATES = Path(__file__).parent
_SUITE = "benches"
_EXAMPLE = f"{_SUITE}/bench_example.py"
_NOXFILES = ("noxfile.py", "noxfile_kernelgate.py")
_LEFT_BY_NOX = "__pycache__/\n*.egg-info/\n.nox/\n"
_LINE_LENGTH = 100

_FilesAndSteps = tuple[dict[Path, str], list[str]]


@dataclass(frozen=True)
class Scaffold:
    pyproject: bytes | None  # None if it has our settings already
    files: dict[Path, str]
    steps: Sequence[str]  # what is left to do once a file is written
    findings: Sequence[str]  # what the existing settings leave out


def make_plan(root: Path, requirement: str) -> Scaffold:
    """Plan the nightly gate, and for pull requests the action or, for our own suites, nox."""
    pyproject = root / "pyproject.toml"
    settings = read_settings(pyproject) if pyproject.exists() else None
    own_files = survey.own_files(root)
    files: dict[Path, str] = {}
    if settings is None:
        suites, findings = find_suites(root, own_files), []
        _refuse_suite_of_another_project(root, suites)
        extended = _with_settings(root, suites)
        if not suites:
            files[root / _EXAMPLE] = (_TEMPLATES / "bench_example.py.template").read_text("utf-8")
    else:
        entries = map(split_framework, settings.texts("suites"))
        suites = [Suite(framework, PurePosixPath(path)) for framework, path in entries]
        extended, findings = None, _unlisted(root, own_files, suites)
        if survey.has_extensions(root) and not settings.flag("build"):
            findings.append(
                "To replay the project's extensions, add `build = true` to the settings."
            )
    has_noxfile = any(_is_ours(root / name) for name in _NOXFILES)
    needs, address = find_needs(root, own_files, suites), action_address(requirement)
    names = ["nightly"]
    if any(suite.framework for suite in suites) and not has_noxfile:
        names, steps = ["pull-request", "comment", *names], _action_steps(needs)
    else:
        added, steps = _with_nox(root, requirement)
        files |= added
    workflows = action_workflows(root, names, address, shlex.join(needs.install))
    if not address:
        steps.insert(
            0,
            f"In {', '.join(path.name for path in workflows)},\n"
            "say where kernelgate is, in place of ./path/to/kernelgate:\n"
            "OWNER/REPOSITORY@COMMIT on GitHub, or the folder of a copy in this repository.",
        )
    return Scaffold(extended, files | workflows, steps, findings)


def _action_steps(needs: InstallArguments) -> list[str]:
    steps = [
        "Check `suites` and `sources` in pyproject.toml, and `install` in the workflows.",
        "Try `kernelgate compare --against HEAD --python PATH`, with the project's interpreter.",
        "Commit these files. From then on, each pull request and each night is gated.",
    ]
    if needs.unmet:
        steps[0] += f"\nIt names no package for these imports: {', '.join(needs.unmet)}."
    return steps


def _refuse_suite_of_another_project(root: Path, suites: Sequence[Suite]) -> None:
    for suite in suites:
        if suite.measures and not survey.find_sources(
            root, [root / suite.path for suite in suites]
        ):
            entry = _quoted([f"asv:../{root.name}/{suite.path}"])
            raise KernelgateError(
                f"these benchmarks measure another repository, {suite.measures}, so there is "
                "nothing to compare here. Clone it beside this one, and add to its "
                f"pyproject.toml:\n\n[tool.kernelgate]\nsuites = {entry}\n"
                'sources = ["ITS_PACKAGE"]\n\nThen run `kernelgate init` there, and have its '
                "workflows clone this repository beside theirs"
            )


def _with_nox(root: Path, requirement: str) -> _FilesAndSteps:
    noxfile, nox_command = root / _NOXFILES[0], "nox"
    if noxfile.exists() and not _is_ours(noxfile):
        noxfile = root / _NOXFILES[1]
        nox_command = f"nox -f {noxfile.name}"
    text = (_TEMPLATES / "noxfile.py.template").read_text("utf-8")
    text = text.replace("nox -s ", f"{nox_command} -s ")
    files = {noxfile: text.replace('KERNELGATE = ""', f"KERNELGATE = {_quoted(requirement)}")}
    if not _has_ignore_file(root):
        files[root / ".gitignore"] = _LEFT_BY_NOX

    steps = []
    if not requirement or "file://" in requirement:
        problem = "is a path on this machine" if requirement else "is empty"
        steps.append(
            f"KERNELGATE in {noxfile.name} {problem}. Set it to a source that CI can reach:\n"
            '"kernelgate @ git+URL@COMMIT", or the path of a wheel that you commit.'
        )
    if advice := _setuptools_advice(root):
        steps.append(
            "Beside benches/ and baselines/, setuptools cannot guess what to install.\n"
            f"Under [tool.setuptools] in pyproject.toml, add: {advice}"
        )
    steps += [
        "Check `sources` in pyproject.toml, and write your benchmarks in its `suites`.",
        f"Run `kernelgate baseline` (or `{nox_command} -s baseline`), and commit everything.",
        "After a change, run `kernelgate compare`. The workflows do so from now on.",
    ]
    return files | nox_workflow(root, nox_command), steps


def _is_ours(noxfile: Path) -> bool:
    return "KERNELGATE = " in survey.read_text(noxfile)


def _unlisted(root: Path, files: Sequence[PurePosixPath], listed: Sequence[Suite]) -> list[str]:
    try:
        found = find_suites(root, files)
    except KernelgateError as error:  # the settings do not depend on it
        return [f"No other suites were looked for, because {error}"]
    unlisted = [
        suite
        for suite in found
        if not any(
            suite.path.is_relative_to(known.path) or known.path.is_relative_to(suite.path)
            for known in listed
            if known.framework
        )
    ]
    if not unlisted:
        return []
    entries = ", ".join(_quoted(suite.entry) for suite in unlisted)
    install = shlex.join(find_needs(root, files, unlisted).install)
    advice = f"To gate these too, add them to `suites` in pyproject.toml: {entries}"
    if install:
        advice += f"\nTheir environment needs `uv pip install {install}`."
    return [advice]


def _with_settings(root: Path, suites: Sequence[Suite]) -> bytes:
    """Return the pyproject.toml with our table added, in its own encoding and line ends."""
    # Every file in a suite is imported, and those already there may be for another tool.
    example = _EXAMPLE if any((root / _SUITE).rglob("*.py")) else _SUITE
    entries = [suite.entry for suite in suites] or [example]
    sources = [
        (member / source).as_posix()
        for member in (PurePosixPath(), *survey.workspace_members(root))
        for source in survey.find_sources(root / member, [root / suite.path for suite in suites])
    ]
    table = (
        "[tool.kernelgate]\n"
        + _list_setting("suites", entries, "files or folders that hold benchmarks")
        + _list_setting("sources", sources, "the code under test; `compare` replays it")
    )
    if survey.has_extensions(root):
        table += "build = true  # each side compiles its own extensions\n"
    path = root / "pyproject.toml"
    existing = path.read_bytes() if path.exists() else b""
    try:
        text = decode_text(existing)
        table = ("" if not text else "\n" if text.endswith("\n") else "\n\n") + table
        tomllib.loads(text + table)
    except (KernelgateError, ValueError) as error:
        raise KernelgateError(f"cannot add [tool.kernelgate] to pyproject.toml: {error}") from error
    original = existing.decode(encoding := json.detect_encoding(existing))
    line_end = "\r\n" if "\r\n" in original else "\n"
    return (original + table.replace("\n", line_end)).encode(encoding)


def _list_setting(key: str, values: list[str], comment: str) -> str:
    line = f"{key} = {_quoted(values)}  # {comment}\n"
    items = "".join(f"    {_quoted(value)},\n" for value in values)
    return line if len(line) <= _LINE_LENGTH else f"{key} = [  # {comment}\n{items}]\n"


def _setuptools_advice(root: Path) -> str:
    """What to add if setuptools guesses the packages: beside our folders it refuses to guess."""
    document = survey.read_pyproject(root)
    backend = survey.lookup(document, "build-system", "build-backend", kind=str) or "setuptools"
    declared = {"packages", "py-modules", "package-dir"} & set(
        survey.lookup(document, "tool", "setuptools")
    )
    told_elsewhere = any((root / name).exists() for name in ("setup.py", "setup.cfg", "src"))
    if "project" not in document or "setuptools" not in backend or declared or told_elsewhere:
        return ""
    sources = survey.find_sources(root)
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
