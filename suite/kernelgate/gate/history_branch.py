"""Keeps a history folder on a branch of `origin`, where no cache or artifact expiry reaches it.

Recorded runs have unique names and never change, so joining two histories is taking their union.
Only git's plumbing is used: the checkout, the index and the local branches stay as they are.
"""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import write_atomically

BRANCH = "kernelgate-history"

_REF = f"refs/heads/{BRANCH}"
# What `--record` writes. Nothing else is ever published from a folder, or written to one.
_RUN_NAME = re.compile(r"\d{8}T\d{6}Z[\w-]*\.pb", re.ASCII)
_AUTHOR = ("-c", "user.name=kernelgate", "-c", "user.email=kernelgate@localhost")
_MOST_REFUSALS = 4
_LOCK_WAIT_SECONDS = 0.25


@dataclass(frozen=True)
class _Tip:
    commit: str  # empty if there is no branch yet
    entries: dict[str, list[str]]  # mode, type and id, by name


def fetch_runs(repository: Path, folder: Path) -> int:
    """Copy the runs that `folder` lacks from the branch, and return how many there were."""
    entries = _fetch(repository).entries
    missing = [n for n in entries if _RUN_NAME.fullmatch(n) and not (folder / n).exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for name in missing:
        write_atomically(folder / name, _git(repository, "cat-file", "blob", entries[name][-1]))
    return len(missing)


def push_runs(repository: Path, folder: Path) -> int:
    """Add the runs that the branch lacks from `folder`, and return how many there were."""
    names = sorted(path.name for path in folder.iterdir() if _RUN_NAME.fullmatch(path.name))
    tip = _fetch(repository)
    refusals = 0
    while new := [folder / name for name in names if name not in tip.entries]:
        update = f"{_commit(repository, tip, new)}:{_REF}"
        try:
            _git(repository, "push", "--no-verify", "--no-follow-tags", "origin", update)
            break
        except KernelgateError:
            # A lost race costs no try. If the branch has not moved, a writer may hold its lock.
            time.sleep(_LOCK_WAIT_SECONDS * refusals)
            before, tip = tip, _fetch(repository)
            refusals += tip.commit == before.commit
            if refusals == _MOST_REFUSALS:
                raise
    return len(new)


def _fetch(repository: Path) -> _Tip:
    refs = (line.split() for line in _text(repository, "ls-remote", "origin", _REF).splitlines())
    commit = next((commit for commit, name in refs if name == _REF), "")
    if not commit:
        return _Tip("", {})
    options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
    _git(repository, "fetch", *options, "origin", _REF)
    records = _text(repository, "ls-tree", "-z", "--full-tree", commit).split("\0")[:-1]
    entries = (record.partition("\t") for record in records)
    return _Tip(commit, {name: details.split() for details, _, name in entries})


def _commit(repository: Path, tip: _Tip, files: list[Path]) -> str:
    entries = dict(tip.entries)
    for file in files:
        blob = _text(repository, "hash-object", "-w", "--stdin", feed=file.read_bytes())
        entries[file.name] = ["100644", "blob", blob]
    listing = "".join(f"{' '.join(details)}\t{name}\0" for name, details in entries.items())
    tree = _text(repository, "mktree", "-z", feed=os.fsencode(listing))
    parent = ("-p", tip.commit) if tip.commit else ()
    message = f"Record {len(files)} benchmark run(s)"
    return _text(repository, "commit-tree", "--no-gpg-sign", *parent, "-m", message, tree)


def _text(repository: Path, *words: str, feed: bytes = b"") -> str:
    return os.fsdecode(_git(repository, *words, feed=feed)).rstrip("\n")


def _git(repository: Path, *words: str, feed: bytes = b"") -> bytes:
    try:
        done = subprocess.run(
            ["git", *_AUTHOR, *words], cwd=repository, input=feed, capture_output=True
        )
    except FileNotFoundError as error:
        raise KernelgateError("git is not installed, and the history is kept with it") from error
    if done.returncode != 0:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise KernelgateError(f"cannot sync with {BRANCH} on origin: git {words[0]}: {reason}")
    return done.stdout
