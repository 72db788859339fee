"""Gets the content of an old version's files: from today's files, from the blobs, or from git."""

import contextlib
import functools
import os
from pathlib import Path

from kernelgate.replay import store
from kernelgate.replay.blobs import Blobs
from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.git import Repository, repositories_around
from kernelgate.replay.hashes import hashes_for
from kernelgate.replay.trees import Entry, Listing, algorithm_of
from kernelgate.settings.project import Project

_LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"


def store_contents(project: Project, files: Listing, today: Listing) -> dict[str, Entry]:
    """Store `files` as blobs, and return the entries of those whose content could be had."""
    contents = _Contents(project)
    stored, missing = {}, {}
    for path, entry in files.items():
        if found := contents.at_hand(path, entry, today.get(path)):
            stored[path] = found
        else:
            missing[path] = entry
    root = project.root.resolve()
    parents = {path.rpartition("/")[0] for path in missing}
    folders = {folder for parent in parents for folder in repositories_around(root, parent)}
    for folder in sorted(folders, reverse=True):  # A submodule comes before the project.
        if repository := Repository.find(folder):
            stored |= contents.from_git(
                repository, {p: missing[p] for p in missing.keys() - stored.keys()}
            )
    return stored


class _Contents:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._blobs = Blobs(project)
        self._hashes = hashes_for(project.root)

    def at_hand(self, path: str, entry: Entry, todays: Entry | None) -> Entry | None:
        if todays and todays.object_id == entry.object_id and todays.content_id:
            same = (
                entry
                if entry.content_id == todays.content_id
                else entry._replace(content_id=todays.content_id)
            )
            if self._blobs.add(f"{self._project.root}/{path}", same):
                return same
        for content_id in (entry.content_id, self._hashes.get(_checkout_key(path, entry))):
            found = entry._replace(content_id=content_id)
            if self._blobs.has(found) and self._is_todays_kind(
                path, self._blobs.path_of(found), found
            ):
                return found
        return None

    def from_git(self, repository: Repository, files: Listing) -> dict[str, Entry]:
        present = repository.present({entry.object_id for entry in files.values()})
        # Inside git, each file needs the name by which its attributes are found.
        paths = {
            os.path.relpath(self._project.root.resolve() / path, repository.folder).replace(
                os.sep, "/"
            ): path
            for path, entry in files.items()
            if entry.object_id in present
        }
        names = {name: files[path] for name, path in paths.items() if not name.startswith("../")}
        stored = {}
        with store.scratch_folder(self._project) as scratch:
            # Pointers can always be had, so one file that cannot be downloaded spoils no other.
            folder = repository.check_out(names, scratch, lfs_pointers=True) if names else scratch
            for name, entry in names.items():
                file, path = str(folder / name), paths[name]
                if _is_lfs_pointer(file) and not self._wants_pointer(path):
                    with contextlib.suppress(SourceUnavailable):
                        repository.check_out({name: entry}, scratch, lfs_pointers=False)
                if os.path.isfile(file):
                    found = self._entry_of(file, entry)
                    if self._is_todays_kind(path, file, found) and self._blobs.add(file, found):
                        self._hashes.put(_checkout_key(path, entry), found.content_id)
                        stored[path] = found
        return stored

    def _entry_of(self, file: str, entry: Entry) -> Entry:
        algorithm = algorithm_of(entry.object_id)
        content_id = self._hashes.content_id(file, algorithm)
        self._hashes.vouch_for(file, algorithm, content_id)
        return entry._replace(content_id=content_id)

    def _is_todays_kind(self, path: str, file: str, entry: Entry) -> bool:
        """Tell whether `file` is a Git LFS pointer exactly if today's checkout would hold one."""
        if _is_lfs_pointer(file):
            return self._wants_pointer(path)
        # A file whose bytes git holds as they are was never in Git LFS.
        return entry.content_id == entry.object_id or not _is_lfs_pointer(self._project.root / path)

    def _wants_pointer(self, path: str) -> bool:
        todays = self._project.root / path
        return _is_lfs_pointer(todays) if todays.is_file() else self._holds_pointers

    @functools.cached_property
    def _holds_pointers(self) -> bool:
        repository = Repository.find(self._project.root)
        files = [self._project.root / name for name in repository.lfs_files()] if repository else []
        return any(map(_is_lfs_pointer, files))


def _is_lfs_pointer(file: str | Path) -> bool:
    with contextlib.suppress(OSError), open(file, "rb", buffering=0) as stream:
        return stream.read(len(_LFS_POINTER_START)) == _LFS_POINTER_START
    return False


def _checkout_key(path: str, entry: Entry) -> str:
    return f"checkout {path} {entry.object_id}"
