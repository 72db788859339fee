"""Finds the commits that may have undone an earlier one, from their diffs."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from kernelgate.git import run_git

_Lines = set[tuple[bytes, bytes]]  # each with the header of its file
_MOST_FILES = 500  # that fit on a command line anywhere


def possible_reverts(folder: Path, before: str, commit: str, later: Sequence[str]) -> list[str]:
    """Return those of `later` that remove a line which `commit` added, or restore one.

    `later` are the commits that follow `commit`, in order. The likeliest revert comes first.
    """
    top = Path(os.fsdecode(run_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))
    names = run_git(top, "diff-tree", "-r", "--name-only", "-z", before, commit).split(b"\0")
    files = [os.fsdecode(name) for name in names[:_MOST_FILES] if name]
    if not files or not later:
        return []
    changes = _changed_lines(top, [before, commit, *later], files)
    added, removed = changes[commit]
    overlaps = {
        commit: len(changes[commit][0] & removed) + len(changes[commit][1] & added)
        for commit in later
    }
    return sorted(filter(overlaps.get, later), key=lambda commit: -overlaps[commit])


def _changed_lines(
    top: Path, line: Sequence[str], files: Sequence[str]
) -> dict[str, tuple[_Lines, _Lines]]:
    """Return the lines that each commit added and removed, against the one before it in `line`."""
    changes: dict[str, tuple[_Lines, _Lines]] = {commit: (set(), set()) for commit in line[1:]}
    feed = "".join(f"{commit} {parent}\n" for parent, commit in itertools.pairwise(line))
    patches = run_git(top, "diff-tree", "--stdin", "-r", "-U0", "--", *files, feed=feed.encode())
    (added, removed), file, in_hunk = changes[line[1]], b"", False
    for row in patches.split(b"\n"):
        if (commit := row.decode(errors="replace")) in changes:
            added, removed = changes[commit]
        elif row.startswith(b"diff "):
            file, in_hunk = row, False
        elif row.startswith(b"@@"):
            in_hunk = True
        elif row.startswith(b"Binary files "):  # Any later change may restore it.
            added.add((file, b""))
            removed.add((file, b""))
        elif in_hunk and row.startswith((b"+", b"-")) and row[1:].strip():
            (added if row.startswith(b"+") else removed).add((file, row[1:].strip()))
    return changes
