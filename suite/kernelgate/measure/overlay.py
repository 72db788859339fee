"""A working folder in which relative paths lead to a side's own version of what is replayed."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from kernelgate.measure.side import Side


@contextlib.contextmanager
def working_folder(side: Side, project_root: Path) -> Iterator[Path]:
    """The project's folder; for an export, links to it with the replayed paths swapped in.

    Otherwise a script or data file named by a relative path would be today's on both sides.
    """
    if side.root == project_root or os.name == "nt":  # Windows may forbid links
        yield project_root
        return
    with tempfile.TemporaryDirectory(dir=side.cache_folder, ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, project_root.name or "project")
        replayed = [Path(path).parts for path in side.identity.trees]
        _link(folder, project_root, side.root, replayed)
        yield folder


def _link(folder: Path, today: Path, export: Path, replayed: Collection[tuple[str, ...]]) -> None:
    if () in replayed or not replayed:
        folder.symlink_to(export if replayed else today)
        return
    folder.mkdir()
    names = {parts[0] for parts in replayed}.union(os.listdir(today) if today.is_dir() else ())
    for name in names:
        below = [parts[1:] for parts in replayed if parts[0] == name]
        _link(folder / name, today / name, export / name, below)
