"""Finds the bytes of a version's files: in the working tree, in a snapshot, or in git."""

import contextlib
import os
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from kernelgate.sides import kinds
from kernelgate.sides.checkout import File
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.git import Repository, repositories_around
from kernelgate.sides.today import Today
from kernelgate.sides.trees import EXECUTABLE, LINK, Entry, Listing, algorithm_of

_LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"
# Python and numba tell by a file's time whether their cache of it is stale, so each content gets a
# time of its own. C files get earlier ones than all else, or Cython would take a committed one for
# up to date. Wheels cannot hold a time before 1980.
OLDEST_SECONDS = 347_155_200  # 1981
_SPAN_SECONDS = 1 << 29  # 17 years


class Contents:
    def __init__(self, today: Today) -> None:
        self._today = today
        self._todays: dict[str, File | None] = {}

    def file(self, path: str, entry: Entry) -> File:
        """Describe a file for a checkout. It has no source if it must be fetched."""
        todays = self._today.files.get(path)
        if todays and todays[:2] == entry[:2]:
            if path not in self._todays:
                self._todays[path] = self._on_disk(path, todays)
            if found := self._todays[path]:
                return found
        kind = "pointer" if self._wants_pointer(path) else entry.content_id
        return _file(path, entry, f"{entry.mode} {entry.object_id} {kind}", "")

    def fetch(
        self, files: Listing, paths: Collection[str], scratch: Path
    ) -> Iterator[tuple[str, str]]:
        """Yield each of `paths` that can be had, with a file that holds it."""
        blobs, missing = self._today.snapshots.blobs, {}
        for path in paths:
            entry = files[path]
            if blobs.has(entry) and self._is_todays_kind(path, blobs.path_of(entry), entry):
                yield path, blobs.path_of(entry)
            else:
                missing[path] = entry
        parents = {path.rpartition("/")[0] for path in missing}
        folders = {
            repository
            for parent in parents
            for repository in repositories_around(self._today.top, parent)
        }
        for folder in sorted(folders, reverse=True):  # A submodule comes before what holds it.
            if missing and (repository := Repository.find(folder)):
                for path, file in self._from_git(repository, dict(missing), scratch):
                    del missing[path]
                    yield path, file

    def read(self, files: Listing, path: str) -> bytes:
        """Return a small file's bytes, which are empty if it does not exist or cannot be had."""
        entry, today = files.get(path), self._today
        if entry is None or entry.mode == LINK:
            return b""
        if source := self.file(path, entry).source:
            return Path(source).read_bytes()
        if today.snapshots.blobs.has(entry):
            return Path(today.snapshots.blobs.path_of(entry)).read_bytes()
        for repository in filter(None, map(Repository.find, repositories_around(today.top, path))):
            with contextlib.suppress(SourceUnavailable):
                return os.fsencode(repository.text(entry.object_id))
        return b""

    def _on_disk(self, path: str, entry: Entry) -> File | None:
        """Return today's file, unless it has gone or been edited since it was listed."""
        source = f"{self._today.top}/{path}"
        try:
            status = os.stat(source)
            if content_id := entry.content_id:
                found = self._today.hashes.content_id(source, algorithm_of(content_id), status)
                if found != content_id:
                    return None
            elif status.st_ctime_ns > self._today.read_at_ns:
                return None
        except OSError:
            return None
        # Git LFS and line ends change the bytes on disk and not the id.
        return _file(path, entry, f"{entry.object_id} {content_id or status.st_ctime_ns}", source)

    def _from_git(
        self, repository: Repository, files: Listing, scratch: Path
    ) -> Iterator[tuple[str, str]]:
        present = repository.present({entry.object_id for entry in files.values()})
        # Inside git, each file needs the name by which its attributes are found.
        paths = {
            os.path.relpath(self._today.top / path, repository.folder): path
            for path, entry in files.items()
            if entry.object_id in present
        }
        names = {name: files[path] for name, path in paths.items() if not name.startswith("../")}
        # Pointers can always be had, so one file that cannot be downloaded spoils no other.
        folder = repository.check_out(names, scratch, lfs_pointers=True) if names else scratch
        for name, entry in names.items():
            file, path = str(folder / name), paths[name]
            if _is_lfs_pointer(file) and not self._wants_pointer(path):
                with contextlib.suppress(SourceUnavailable):
                    repository.check_out({name: entry}, scratch, lfs_pointers=False)
            if os.path.isfile(file) and (self._wants_pointer(path) or not _is_lfs_pointer(file)):
                yield path, file

    def _is_todays_kind(self, path: str, file: str, entry: Entry) -> bool:
        """Tell whether `file` is a Git LFS pointer exactly if today's checkout would hold one."""
        if _is_lfs_pointer(file):
            return self._wants_pointer(path)
        # A file whose bytes git holds as they are was never in Git LFS.
        return entry.content_id == entry.object_id or not _is_lfs_pointer(self._today.top / path)

    def _wants_pointer(self, path: str) -> bool:
        todays = self._today.top / path
        return _is_lfs_pointer(todays) if todays.is_file() else self._holds_pointers

    @cached_property
    def _holds_pointers(self) -> bool:
        names = self._today.repository.lfs_files() if self._today.repository else []
        return any(_is_lfs_pointer(self._today.top / name) for name in names)


def modified_seconds(path: str, an_id: str) -> int:
    era = 0 if path.endswith(kinds.C_FAMILY) else _SPAN_SECONDS
    return OLDEST_SECONDS + 1 + era + int(an_id[:8], 16) % _SPAN_SECONDS


def _file(path: str, entry: Entry, token: str, source: str) -> File:
    is_executable = entry.mode == EXECUTABLE
    seconds = modified_seconds(path, entry.object_id)
    return File(f"{token} x" if is_executable else token, source, is_executable, seconds)


def _is_lfs_pointer(file: str | Path) -> bool:
    with contextlib.suppress(OSError), open(file, "rb", buffering=0) as stream:
        return stream.read(len(_LFS_POINTER_START)) == _LFS_POINTER_START
    return False
