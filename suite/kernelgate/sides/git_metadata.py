"""Gives a checkout a `.git` of its own, since builds and cases ask git for versions and files.

It borrows the user's objects, which git only reads. It has no remote, and shares no refs or index.
"""

from pathlib import Path

from kernelgate.git import run_git
from kernelgate.sides.git import Repository
from kernelgate.sides.trees import Listing

_COPIED_SETTINGS = ("core.autocrlf", "core.eol", "core.filemode")


def write_metadata(top: Path, original: Repository, commit: str, files: Listing) -> None:
    """Make `top` a checkout of `commit`, in which `files` are staged."""
    folder, common = top / ".git", original.common_folder
    (folder / "objects/info").mkdir(parents=True)
    (folder / "refs").mkdir()
    settings = [
        f"{key[5:]} = {original.settings[key]}"
        for key in _COPIED_SETTINGS
        if key in original.settings
    ]
    config = [
        "[core]",
        f"repositoryformatversion = {int(original.algorithm != 'sha1')}",
        *settings,
        "[gc]",
        "auto = 0",
    ]
    if original.algorithm != "sha1":
        config += ["[extensions]", f"objectformat = {original.algorithm}"]
    texts = {
        "config": "\n".join(config),
        "HEAD": commit if commit and original.commit(commit) else "ref: refs/heads/unborn",
        "objects/info/alternates": str(common / "objects"),
        "packed-refs": original.refs.removesuffix("\n"),
        "shallow": (common / "shallow").read_text().strip() if original.shallow else "",
    }
    for name, text in texts.items():
        if text:
            (folder / name).write_text(f"{text}\n", errors="surrogateescape")
    records = "".join(
        f"{entry.mode} {entry.object_id}\t{path}\0" for path, entry in sorted(files.items())
    )
    feed = records.encode(errors="surrogateescape")
    run_git(top, "update-index", "-z", "--index-info", feed=feed)
