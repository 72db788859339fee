"""Fits the GitHub workflows to one project of a repository, which may hold several."""

import hashlib
import json
import os
import platform
import re
from pathlib import Path

from kernelgate.git import GitFailed, run_git

_NAMES = ("nightly", "pull-request")
_MEASURING_CHECKOUT = "persist-credentials: false\n"
_LFS_RULE = re.compile(rb"^[^#\n]*\sfilter=lfs\b", re.MULTILINE)
_PLAIN_FOLDER = re.compile(r"[a-z0-9_-]+(/[a-z0-9_-]+)*")


def repository_top(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def workflow_files(root: Path, nox_command: str) -> dict[Path, str]:
    # GitHub reads workflows only at the top of the repository.
    top = repository_top(root)
    folder = root.relative_to(top).as_posix()
    suffix = "" if top == root else f"-{_label(folder)}"
    python = ".".join(platform.python_version_tuple()[:2])
    checkout = "".join(f"          {line}\n" for line in _checkout_inputs(top))
    files = {}
    for name in _NAMES:
        text = Path(__file__).with_name(f"{name}.yml").read_text(encoding="utf-8")
        text = text.replace("nox -s ", f"{nox_command} -s ")
        text = text.replace(_MEASURING_CHECKOUT, _MEASURING_CHECKOUT + checkout)
        # The project may need this Python, and its baseline is about to be recorded on it.
        text = re.sub(r'python-version: ".*"', f'python-version: "{python}"', text)
        path = top / ".github" / "workflows" / f"kernelgate-{name}{suffix}.yml"
        files[path] = text if top == root else _for_subfolder(text, folder)
    return files


def _checkout_inputs(top: Path) -> list[str]:
    """Ask for what actions/checkout leaves out by default, if the repository has any."""
    try:
        listing = run_git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitFailed:  # not a repository yet
        listing = b".gitattributes"
    files = (top / name for name in os.fsdecode(listing).split("\0"))
    attributes = (file for file in files if file.name == ".gitattributes" and file.is_file())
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


def _for_subfolder(workflow: str, folder: str) -> str:
    label = _label(folder)
    workflow = re.sub(r"^name: .*", rf"\g<0> ({label})", workflow)  # and concurrency group
    workflow = re.sub(r" name: (reports|shard-.*)", rf"\g<0>-{label}", workflow)
    # Branch protection knows a check by its job's name alone.
    workflow = workflow.replace("\n  compare:\n", f"\n  compare:\n    name: compare ({label})\n")
    # Actions take no notice of the working directory.
    workflow = re.sub(
        r"(?<= path: )\.\S+",
        lambda path: json.dumps(f"./{folder}/{path[0]}", ensure_ascii=False),
        workflow,
    )
    quoted = json.dumps(folder, ensure_ascii=False)
    defaults = f"defaults:\n  run:\n    working-directory: {quoted}\n"
    return workflow.replace("\njobs:\n", f"\n{defaults}\njobs:\n")
