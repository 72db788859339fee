"""Keeps a history folder on a branch of `origin`, where no cache or artifact expiry reaches it.

Recorded runs have unique names and never change, so joining two histories is taking their union.
No other file is ever published from a folder, or written to one.
A project's runs lie in the same folder on the branch as the project does in the repository.
Only git's plumbing is used: the checkout, the index and the local branches stay as they are.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import make_folder, write_atomically
from kernelgate.git import GitFailed, run_git
from kernelgate.history.folder import RECORDED_NAME

BRANCH = "kernelgate-history"

_REF = f"refs/heads/{BRANCH}"
_AUTHOR = ("user.name=kernelgate", "user.email=kernelgate@localhost")
_MAX_REFUSALS = 4
_LOCK_WAIT_SECONDS = 0.25

_Entries = dict[str, list[str]]  # mode, type and id, by name


@dataclass(frozen=True)
class _Tip:
    commit: str  # empty if there is no branch yet
    entries: _Entries  # of the project's folder


def fetch_runs(root: Path, folder: Path) -> int:
    """Copy the runs that `folder` lacks from the branch, and return how many there were."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise KernelgateError(f"cannot keep the history in {folder}: it is a file; name a folder")
    entries = _fetch(root).entries
    missing = [n for n in entries if RECORDED_NAME.fullmatch(n) and not (folder / n).exists()]
    make_folder(folder)
    for name in missing:
        write_atomically(folder / name, _git(root, "cat-file", "blob", entries[name][-1]))
    return len(missing)


def push_runs(root: Path, folder: Path) -> int:
    """Add the runs that the branch lacks from `folder`, and return how many there were."""
    names = sorted(path.name for path in folder.iterdir() if RECORDED_NAME.fullmatch(path.name))
    tip = _fetch(root)
    refusals = 0
    while new := [folder / name for name in names if name not in tip.entries]:
        update = f"{_commit(root, tip, new)}:{_REF}"
        try:
            _git(root, "push", "--no-verify", "--no-follow-tags", "origin", update)
            break
        except KernelgateError:
            # A lost race costs no try. If the branch has not moved, a writer may hold its lock.
            time.sleep(_LOCK_WAIT_SECONDS * refusals)
            before, tip = tip, _fetch(root)
            refusals += tip.commit == before.commit
            if refusals == _MAX_REFUSALS:
                raise
    return len(new)


def unrecorded_files(folder: Path) -> list[str]:
    """Return the names of what `push_runs` leaves in `folder`, other than hidden files."""
    names = sorted(path.name for path in folder.iterdir())
    return [name for name in names if not (name.startswith(".") or RECORDED_NAME.fullmatch(name))]


def _fetch(root: Path) -> _Tip:
    refs = (line.split() for line in _text(root, "ls-remote", "origin", _REF).splitlines())
    commit = next((commit for commit, name in refs if name == _REF), "")
    if not commit:
        return _Tip("", {})
    options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
    _git(root, "fetch", *options, "origin", _REF)
    return _Tip(commit, _list_tree(root, commit))


def _list_tree(root: Path, *words: str) -> _Entries:
    records = _text(root, "ls-tree", "-z", *words).split("\0")[:-1]
    entries = (record.partition("\t") for record in records)
    return {name: details.split() for details, _, name in entries}


def _tree_with(root: Path, tree: str, subfolders: list[str], added: _Entries) -> str:
    """Return `tree`, or an empty one, with entries added where `subfolders` lead."""
    entries = _list_tree(root, "--full-tree", tree) if tree else {}
    if subfolders:
        name, *deeper = subfolders
        inner = entries[name][-1] if name in entries else ""
        added = {name: ["040000", "tree", _tree_with(root, inner, deeper, added)]}
    listing = "".join(
        f"{' '.join(details)}\t{name}\0" for name, details in (entries | added).items()
    )
    return _text(root, "mktree", "-z", feed=os.fsencode(listing))


def _commit(root: Path, tip: _Tip, files: list[Path]) -> str:
    added = {}
    for file in files:
        blob = _text(root, "hash-object", "-w", "--stdin", feed=file.read_bytes())
        added[file.name] = ["100644", "blob", blob]
    subfolders = _text(root, "rev-parse", "--show-prefix").split("/")[:-1]
    tree = _tree_with(root, tip.commit, subfolders, added)
    parent = ("-p", tip.commit) if tip.commit else ()
    message = f"Record {len(files)} benchmark run(s)"
    return _text(root, "commit-tree", "--no-gpg-sign", *parent, "-m", message, tree)


def _text(root: Path, *words: str, feed: bytes = b"") -> str:
    return os.fsdecode(_git(root, *words, feed=feed)).rstrip("\n")


def _git(root: Path, *words: str, feed: bytes = b"") -> bytes:
    try:
        return run_git(root, *words, feed=feed, settings=_AUTHOR)
    except GitFailed as error:
        raise KernelgateError(f"cannot sync with {BRANCH} on origin: {error}") from error
