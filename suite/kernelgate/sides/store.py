"""Manages the user's cache folder, whose entries are shared by runs and can all be made again.

A run holds a lock on each entry that it uses, which the system lifts however the run ends. An
entry counts only once it has a manifest, with the id of every file. One that later differs from
its manifest is made again.
"""

import contextlib
import enum
import fcntl
import hashlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from kernelgate.errors import KernelgateError
from kernelgate.files import remove
from kernelgate.sides.hashes import Hashes, read_record, write_record

MAX_BYTES = 4 << 30
_MAX_SHARED_BYTES = 256 << 20
_MAX_IDLE_SECONDS = 30 * 24 * 3600
_CONTENT = "files"


class Kind(enum.StrEnum):
    CHECKOUTS = "checkouts"
    COMPILED = "compiled"
    PACKAGES = "packages"
    ENVIRONMENTS = "environments"


def key_of(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:20]


class Store:
    """Lends entries until it is closed. `owner` is the project, whose entries go when it does."""

    def __init__(self, folder: Path, owner: Path) -> None:
        self._folder, self._owner = folder, owner
        self._locks: dict[Path, int] = {}
        self._has_grown = False
        self._shared: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def obtain(self, kind: Kind, key: str, fill: Callable[[Path], None] | None = None) -> Path:
        """Return an entry's folder, and make it first if need be by calling `fill` on it."""
        entry = self._folder / kind / key
        while entry not in self._locks:
            if self._lock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
                try:
                    if not _mend(entry):
                        self._fill(entry, fill)
                finally:
                    os.close(self._locks.pop(entry))
            # This waits for another run that is making it, and which may fail.
            if self._lock(entry, fcntl.LOCK_SH) and not (entry / "manifest").exists():
                os.close(self._locks.pop(entry))
        os.utime(entry)
        return entry / _CONTENT

    def shared_folder(self, key: str) -> Path:
        """Return the folder that the project's sides fill themselves. Its oldest files go first."""
        self._shared = self.obtain(Kind.COMPILED, f"shared-{key_of([str(self._owner), key])}")
        return self._shared

    def keys(self, kind: Kind, start: str) -> list[str]:
        return sorted(entry.name for entry in (self._folder / kind).glob(f"{start}*"))

    def claim(self, kind: Kind) -> Path:
        """Return the first of the project's folders of this kind that nobody else is using."""
        name = key_of([str(self._owner)])[:10]
        for number in itertools.count():
            entry = self._folder / kind / f"{name}-{number}"
            if entry not in self._locks and self._lock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
                os.utime(entry)
                return entry
        raise AssertionError

    def note_size(self, entry: Path, size_bytes: int) -> None:
        about = {"size_bytes": size_bytes, "owner": str(self._owner)}
        if read_record(entry / "about") != about:
            write_record(entry / "about", about)
            self._has_grown = True

    def close(self) -> None:
        """Record what was compiled, make room, and give up the entries."""
        try:
            with contextlib.suppress(OSError, KernelgateError):  # It costs a later run only time.
                if self._shared:
                    _keep_newest(self._shared, _MAX_SHARED_BYTES)
                for entry in self._locks:
                    if entry.parent.name == Kind.COMPILED:
                        self._write_manifest(entry)
                if self._has_grown:
                    self._prune()
        finally:
            while self._locks:
                os.close(self._locks.popitem()[1])

    def _lock(self, entry: Path, operation: int) -> bool:
        entry.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(entry, os.O_RDONLY)
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(descriptor, operation)
                if os.path.samestat(os.fstat(descriptor), entry.stat()):  # It may just have gone.
                    self._locks[entry] = descriptor
                    return True
            os.close(descriptor)
        return False

    def _fill(self, entry: Path, fill: Callable[[Path], None] | None) -> None:
        for part in list(entry.iterdir()):
            remove(part)
        (entry / _CONTENT).mkdir()
        if fill:
            fill(entry / _CONTENT)
        self._write_manifest(entry)

    def _write_manifest(self, entry: Path) -> None:
        ids, size_bytes = _scan(entry)
        if ids != read_record(entry / "manifest"):
            write_record(entry / "manifest", ids)
        self.note_size(entry, size_bytes)

    def _prune(self) -> None:
        """Delete idle entries: those of no project, old ones, and the oldest beyond the limit."""
        entries = [entry for kind in Kind for entry in (self._folder / kind).glob("*")]
        used = {entry: entry.stat().st_mtime for entry in entries}
        total_bytes = 0
        for entry in sorted(entries, key=lambda entry: (entry not in self._locks, -used[entry])):
            about = read_record(entry / "about")
            size_bytes = about["size_bytes"] if about else 0
            is_kept = (
                about
                and os.path.isdir(about["owner"])
                and time.time() - used[entry] < _MAX_IDLE_SECONDS
                and total_bytes + size_bytes <= MAX_BYTES
            )
            is_busy = is_kept or entry in self._locks
            if is_busy or not self._lock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
                total_bytes += size_bytes
            else:
                remove(entry / "manifest")
                remove(entry)
                os.close(self._locks.pop(entry))


def _keep_newest(folder: Path, room_bytes: int) -> None:
    files = {item.path: item.stat(follow_symlinks=False) for item in _files_in(str(folder))}
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        room_bytes -= files[path].st_size
        if room_bytes < 0:
            remove(path)


def _mend(entry: Path) -> bool:
    """Delete the files that no finished run wrote, and return whether the others are intact."""
    manifest = read_record(entry / "manifest")
    if manifest is None or not (entry / _CONTENT).is_dir():
        return False
    ids = _scan(entry)[0]
    for name in ids.keys() - manifest.keys():
        remove(entry / _CONTENT / name)
    return bool(manifest.items() <= ids.items())


def _scan(entry: Path) -> tuple[dict[str, str], int]:
    """Return the id of each file in the entry, and their size."""
    hashes, top = Hashes(entry / "hashes"), os.path.join(entry, _CONTENT, "")
    ids, size_bytes = {}, 0
    for item in _files_in(top):
        if item.is_symlink():
            ids[item.path[len(top) :]] = f"-> {os.readlink(item)}"
        elif item.is_file():
            ids[item.path[len(top) :]] = hashes.content_id(item.path, "sha1", item.stat())
            size_bytes += item.stat().st_size
    hashes.save()
    return ids, size_bytes


def _files_in(top: str) -> Iterator[os.DirEntry[str]]:
    folders = [top]
    for folder in folders:
        for item in list(os.scandir(folder)):
            if item.is_dir(follow_symlinks=False):
                folders.append(item.path)
            else:
                yield item
