"""Folders under .kernelgate/ that are named by their content, shared by runs, and bounded.

An entry is filled elsewhere and renamed into place, so it is whole or absent. Each process
lists the entries that it uses in a folder of its own under runs/, and holds that folder's lock
while it lives. Pruning spares whatever a living process has listed.
"""

import atexit
import enum
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from kernelgate.settings.project import Project


class Shelf(enum.Enum):
    """A kind of entry: its folder, and how many of the most recently used are kept."""

    SNAPSHOTS = ("snapshots", 200)  # one for each package, and may be the only copy
    EXPORTS = ("exports", 12)
    CACHES = ("caches", 12)
    BUILDS = ("builds", 8)
    ENVIRONMENTS = ("environments", 3)

    def __init__(self, folder_name: str, kept: int) -> None:
        self.folder_name = folder_name
        self.kept = kept


_own_runs: dict[Path, tuple[Path, BaseFileLock]] = {}


def key_of(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:20]


def find(project: Project, shelf: Shelf, key: str) -> Path | None:
    """The entry if it exists. It then stays for as long as this process lives."""
    entry = _claim(project, shelf, key)
    return entry if entry.is_dir() else None


def obtain(
    project: Project, shelf: Shelf, key: str, fill: Callable[[Path], None] | None = None
) -> Path:
    """The entry, made if need be by calling `fill` on an empty folder."""
    entry = _claim(project, shelf, key)
    if entry.is_dir():
        return entry
    state = project.state_folder()
    with tempfile.TemporaryDirectory(dir=_own_runs[state][0]) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        if fill:
            fill(draft)
        with FileLock(state / "store.lock"):
            if not entry.is_dir():  # another run may have been quicker
                draft.rename(entry)
                os.utime(entry)
            _evict(state, shelf, Path(scratch))
    return entry


def _claim(project: Project, shelf: Shelf, key: str) -> Path:
    state = project.state_folder()
    entry = state / shelf.folder_name / key
    with FileLock(state / "store.lock"):
        entry.parent.mkdir(exist_ok=True)
        with (_own_run(state) / "claims").open("a") as claims:
            claims.write(f"{shelf.folder_name}/{key}\n")
        if entry.is_dir():
            os.utime(entry)
    return entry


def _own_run(state: Path) -> Path:
    if state not in _own_runs or not _own_runs[state][0].is_dir():
        folder = state / "runs" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire()
        _own_runs[state] = (folder, lock)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return _own_runs[state][0]


def _evict(state: Path, shelf: Shelf, bin_folder: Path) -> None:
    """Move what is too old to `bin_folder`, which is emptied once the store is unlocked."""
    claimed = set()
    for run in list((state / "runs").iterdir()):
        try:
            if run == _own_runs[state][0] or _is_alive(run):
                claimed.update((run / "claims").read_text().split())
            else:
                run.rename(bin_folder / f"run-{run.name}")
        except FileNotFoundError:  # it has just ended
            continue
    entries = sorted((state / shelf.folder_name).iterdir(), key=lambda e: -e.stat().st_mtime_ns)
    for entry in entries[shelf.kept :]:
        if f"{shelf.folder_name}/{entry.name}" not in claimed:
            entry.rename(bin_folder / f"old-{entry.name}")


def _is_alive(run: Path) -> bool:
    try:
        with FileLock(run / "lock", timeout=0):
            return False
    except Timeout:
        return True
