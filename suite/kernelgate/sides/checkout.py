"""Keeps a private folder equal to a list of files, and rewrites only those that differ."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelgate.files import remove
from kernelgate.sides.errors import RECORD_AGAIN, SourceUnavailable
from kernelgate.sides.hashes import read_record, write_record
from kernelgate.sides.store import Kind, Store
from kernelgate.sides.trees import folders_of

_FICLONE = 0x40049409  # from linux/fs.h


class File(NamedTuple):
    token: str  # It changes whenever the content may have.
    source: str  # the file to copy, or "" if it must be fetched
    executable: bool
    modified_seconds: float


# Given paths and a folder to write in, yields each path that can be had, with a file that holds it.
Fetch = Callable[[Collection[str], Path], Iterable[tuple[str, str]]]


@dataclass
class Layout:
    files: dict[str, File] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # their targets
    folders: set[str] = field(default_factory=set)  # These exist even if they are empty.

    def __or__(self, other: "Layout") -> "Layout":
        return Layout(
            self.files | other.files, self.links | other.links, self.folders | other.folders
        )


class Checkout:
    """Nobody else uses it until `store` is closed. It is called `name`, as the user's is."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._entry = store.claim(Kind.CHECKOUTS)
        self.top = self._entry / "files" / (name or "project")
        # Each file's token, with its status as it was written.
        self._manifest: dict[str, str] = read_record(self._entry / "manifest") or {}

    def update(self, layout: Layout, fetch: Fetch | None = None) -> set[str]:
        """Make it hold exactly `layout`, and return the files that could not be fetched."""
        folders = _folders_in(layout)
        if clashes := folders & (layout.files.keys() | layout.links.keys()):
            raise SourceUnavailable(
                f"the recorded source has no place for the files in {min(clashes)!r}; "
                f"{RECORD_AGAIN}"
            )
        for beside in set(self._entry.glob("files/*")) - {self.top}:
            remove(beside)
        if self.top.is_symlink() or not self.top.is_dir():
            remove(self.top)
            self.top.mkdir(parents=True)
        kept = self._clear(layout, folders)
        has_shrunk = len(kept) != len(self._manifest)
        self._manifest = kept
        if not has_shrunk and len(kept) == len(layout.files):
            self._write_folders_and_links(layout, folders)
            return set()
        return self._write(layout, folders, fetch)

    def fill_gaps(self, layout: Layout) -> set[str]:
        """Add those of `layout`'s entries whose place is free, and return the files and links."""

        def is_free(path: str) -> bool:
            place = self.top / path
            holder = next(parent for parent in place.parents if os.path.lexists(parent))
            return not os.path.lexists(place) and holder.is_dir() and holder.resolve() == holder

        gaps = Layout(
            {path: file for path, file in layout.files.items() if is_free(path)},
            {path: target for path, target in layout.links.items() if is_free(path)},
            set(filter(is_free, layout.folders)),
        )
        if gaps != Layout():
            self._write(gaps, _folders_in(gaps), None)
        return gaps.files.keys() | gaps.links.keys()

    def _clear(self, layout: Layout, folders: Collection[str]) -> dict[str, str]:
        """Delete all that is unwanted or was touched, and return the rest of the manifest."""
        kept, pending = {}, [""]
        for prefix in pending:
            folder = f"{self.top}/{prefix}"
            if os.stat(folder).st_mode & 0o700 != 0o700:  # A case may have locked it.
                os.chmod(folder, 0o700)
            for item in list(os.scandir(folder)):
                path = prefix + item.name
                if item.is_symlink():
                    is_right = layout.links.get(path) == os.readlink(item)
                elif item.is_dir():
                    is_right = path in folders
                    pending += [f"{path}/"] if is_right else []
                else:
                    file = layout.files.get(path)
                    signature = _signature(file, item.stat()) if file else None
                    if is_right := signature == self._manifest.get(path, ""):
                        kept[path] = self._manifest[path]
                if not is_right:
                    remove(item.path)
        return kept

    def _write(self, layout: Layout, folders: set[str], fetch: Fetch | None) -> set[str]:
        self._write_folders_and_links(layout, folders)
        absent = {path: entry for path, entry in layout.files.items() if path not in self._manifest}
        for path, file in absent.items():
            if file.source:
                # A file that has just gone, or that the user cannot read, is missing here too.
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    self._copy(file.source, path, file)
        if (wanted := [path for path, file in absent.items() if not file.source]) and fetch:
            remove(self._entry / "scratch")  # A killed run leaves it.
            (self._entry / "scratch").mkdir()
            with tempfile.TemporaryDirectory(dir=self._entry / "scratch") as scratch:
                for path, source in fetch(wanted, Path(scratch)):
                    self._copy(source, path, absent[path])
        write_record(self._entry / "manifest", self._manifest)
        size_bytes = sum(int(signature.partition(" ")[0]) for signature in self._manifest.values())
        self._store.note_size(self._entry, size_bytes)
        return {path for path in wanted if path not in self._manifest}

    def _write_folders_and_links(self, layout: Layout, folders: set[str]) -> None:
        for folder in sorted(folders):
            if not os.path.isdir(f"{self.top}/{folder}"):
                os.mkdir(f"{self.top}/{folder}")
        for path, target in layout.links.items():
            if not os.path.islink(self.top / path):
                os.symlink(target, self.top / path)

    def _copy(self, source: str, path: str, file: File) -> None:
        target = f"{self.top}/{path}"
        try:
            with open(source, "rb", buffering=0) as reader, open(target, "wb", buffering=0) as copy:
                fcntl.ioctl(copy, _FICLONE, reader.fileno())
        except OSError:  # Few file systems can share blocks between files.
            shutil.copyfile(source, target)
        os.chmod(target, 0o700 if file.executable else 0o600)
        os.utime(target, (file.modified_seconds, file.modified_seconds))
        self._manifest[path] = _signature(file, os.stat(target))


def _folders_in(layout: Layout) -> set[str]:
    parents = {path.rpartition("/")[0] for part in (layout.files, layout.links) for path in part}
    named = (parents | layout.folders) - {""}
    return named | folders_of(named)


def _signature(file: File, status: os.stat_result) -> str:
    # No program can set the change time, so it shows every write.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {file.token}"


def link_target(path: str, target: str, original: Path, top: Path) -> str:
    """Lead a link to the same place as from `original`, or to the checkout's own copy of it."""
    place = Path(os.path.normpath((original / path).parent / target))
    if not place.is_relative_to(original):
        return str(place)
    return str(top / place.relative_to(original)) if os.path.isabs(target) else target


def files_of(sources: Mapping[str, str]) -> dict[str, File]:
    """Describe copies of files on disk, which are made again once the original is touched."""
    files = {}
    for path, source in sources.items():
        with contextlib.suppress(OSError):
            status = os.stat(source)
            token = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            files[path] = File(token, source, bool(status.st_mode & 0o100), status.st_mtime)
    return files
