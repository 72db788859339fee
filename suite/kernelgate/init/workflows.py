"""Fits the GitHub workflows to one project of a repository, which may hold several."""

import contextlib
import hashlib
import json
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from kernelgate.init.survey import list_files, lookup, read_pyproject, read_text

_MINOR_VERSIONS = range(10, 15)  # of the Pythons that can be measured in
_MEASURING_CHECKOUT = "fetch-depth: 0\n"
_LFS_RULE = re.compile(rb"^[^#\n]*\sfilter=lfs\b", re.MULTILINE)
_PLAIN_FOLDER = re.compile(r"[a-z0-9_-]+(/[a-z0-9_-]+)*")


def repository_top(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def nox_workflow(root: Path, nox_command: str) -> dict[Path, str]:
    # The project may need this Python, and its baseline is about to be recorded on it.
    python = ".".join(platform.python_version_tuple()[:2])
    text = _template(root, "nox-pull-request.yml", python).replace("nox -s ", f"{nox_command} -s ")
    folder = _folder(root)
    return {_path(root, "pull-request"): _in_folder(text, folder) if folder else text}


def action_workflows(
    root: Path, names: Sequence[str], address: str, install: str
) -> dict[Path, str]:
    """Without an address, `uses` names a folder, since any repository's name may be taken."""
    files = {}
    for name in names:
        text = _template(root, f"{name}.yml", _project_python(root))
        text = re.sub(r"\./path/to/kernelgate.*", address, text) if address else text
        if "python-version" in text:
            text += f"          install: {_quoted(install)}\n"
            if folder := _folder(root):
                text += f"          working-directory: {_quoted(folder)}\n"
        files[_path(root, name)] = text
    return files


def _folder(root: Path) -> str:
    """Return the project's folder in its repository, which is "" at the top."""
    return "/".join(root.relative_to(repository_top(root)).parts)


def _path(root: Path, name: str) -> Path:
    # GitHub reads workflows only at the top of the repository.
    suffix = f"-{_label(folder)}" if (folder := _folder(root)) else ""
    return repository_top(root) / ".github" / "workflows" / f"kernelgate-{name}{suffix}.yml"


def _template(root: Path, name: str, python: str) -> str:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    checkout = "".join(f"          {line}\n" for line in _checkout_inputs(repository_top(root)))
    text = text.replace(_MEASURING_CHECKOUT, _MEASURING_CHECKOUT + checkout)
    text = re.sub(r'python-version: ".*"', f'python-version: "{python}"', text)
    return _labelled(text, _label(folder)) if (folder := _folder(root)) else text


def _project_python(root: Path) -> str:
    """kernelgate may be a tool with a Python of its own, which the project does not support."""
    if pinned := re.match(r"\s*(3\.\d+)", read_text(root / ".python-version")):
        return pinned[1]
    ours = int(platform.python_version_tuple()[1])
    nearest = sorted(_MINOR_VERSIONS, key=lambda minor: abs(minor - ours))
    with contextlib.suppress(InvalidSpecifier):
        allowed = SpecifierSet(lookup(read_pyproject(root), "project", "requires-python", kind=str))
        ours = next((minor for minor in nearest if f"3.{minor}.99" in allowed), ours)
    return f"3.{ours}"


def _checkout_inputs(top: Path) -> list[str]:
    """Ask for what actions/checkout leaves out by default, if the repository has any."""
    attributes = (top / file for file in list_files(top) if file.name == ".gitattributes")
    inputs = []
    if any(_LFS_RULE.search(file.read_bytes()) for file in attributes):
        inputs.append("lfs: true")
    if (top / ".gitmodules").is_file() and b"[submodule" in (top / ".gitmodules").read_bytes():
        inputs.append("submodules: recursive")
    return inputs


def _label(folder: str) -> str:
    """Differs for each folder, even where case is ignored, and needs no quoting anywhere."""
    if _PLAIN_FOLDER.fullmatch(folder):
        return folder.replace("/", ".")
    words = re.findall(r"[A-Za-z0-9]+", folder)
    return "-".join([*words, hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]])


def _labelled(workflow: str, label: str) -> str:
    workflow = re.sub(r"^name: .*", rf"\g<0> ({label})", workflow)  # and concurrency group
    workflow = re.sub(r" name: reports", rf"\g<0>-{label}", workflow)
    workflow = workflow.replace("[Benchmarks]", f"[Benchmarks ({label})]")
    # Branch protection knows a check by its job's name alone.
    return workflow.replace("\n  compare:\n", f"\n  compare:\n    name: compare ({label})\n")


def _in_folder(workflow: str, folder: str) -> str:
    # Actions take no notice of the working directory.
    workflow = re.sub(r"(?<= path: )\.\S+", lambda path: _quoted(f"./{folder}/{path[0]}"), workflow)
    defaults = f"defaults:\n  run:\n    working-directory: {_quoted(folder)}\n"
    return workflow.replace("\njobs:\n", f"\n{defaults}\njobs:\n")


def _quoted(text: str) -> str:
    """Return a YAML string in which GitHub finds no expression of the text's own."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
