"""Keeps measured files in `.kernelgate/`, so that what was never committed can be replayed."""

import contextlib
import hmac
import os
import re
import secrets
import shutil
from pathlib import Path

from filelock import FileLock

from kernelgate.files import remove
from kernelgate.settings.project import Project
from kernelgate.sides.hashes import Hashes, read_record, write_record
from kernelgate.sides.trees import EXECUTABLE, Entry, Listing, Tree, algorithm_of
from kernelgate.sides.working_tree import read_folder

MAX_SNAPSHOTS = 200
MAX_BYTES = 4 << 30
_LISTING = "listing"


class Blobs:
    """Stores each file's content once, under the `content_id` of its entry."""

    def __init__(self, folder: Path, hashes: Hashes) -> None:
        self.folder, self._hashes = folder, hashes

    def path_of(self, entry: Entry) -> str:
        return f"{self.folder}/{entry.content_id}{'.x' * (entry.mode == EXECUTABLE)}"

    def has(self, entry: Entry) -> bool:
        return bool(entry.content_id) and self._holds(self.path_of(entry), entry)

    def add(self, source: str, entry: Entry) -> bool:
        """Store the file `source`. Return False if it no longer holds the entry's content."""
        if self.has(entry):
            return True
        draft = f"{self.folder}/draft-{secrets.token_hex(8)}"
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(source, draft)
        if not self._holds(source, entry):
            remove(draft)
            return False
        os.replace(draft, self.path_of(entry))
        self._hashes.vouch_for(
            self.path_of(entry), algorithm_of(entry.content_id), entry.content_id
        )
        return True

    def _holds(self, file: str, entry: Entry) -> bool:
        try:
            return self._hashes.content_id(file, algorithm_of(entry.content_id)) == entry.content_id
        except OSError:
            return False


class Snapshots:
    def __init__(self, project: Project) -> None:
        self._folder = _private(project.state_folder() / "snapshots")
        self.hashes = Hashes(self._folder / ".hashes")
        self.blobs = Blobs(_private(project.state_folder() / "blobs"), self.hashes)

    def keep(self, key: str, folder: Path, entries: Listing) -> None:
        """Store the `entries` of a file or folder, unless they have since been edited."""
        snapshot = self._folder / key
        with FileLock(self._folder.parent / "store.lock"):
            is_new = not snapshot.exists()
            if self._add_all(folder, entries):
                listing = {name: list(entry) for name, entry in entries.items()}
                if read_record(snapshot / _LISTING) != listing:
                    write_record(snapshot / _LISTING, listing)
                os.utime(snapshot)
                if is_new:
                    self._prune()

    def find(self, key: str) -> Listing | None:
        """Return the entries that were kept under `key`. Their content is checked on use."""
        snapshot = self._folder / key
        if not re.fullmatch("[0-9a-f]+", key) or not snapshot.is_dir():
            return None
        os.utime(snapshot)
        if listing := _listing_of(snapshot):
            return listing
        # The first release kept a whole copy instead.
        copy = read_folder(snapshot / "source", None, algorithm_of(key), self.hashes)
        is_intact = copy and Tree(copy).object_id == key
        return copy if is_intact and self._add_all(snapshot / "source", copy) else None

    def secret_key(self, entries: Listing) -> str:
        """Return a name for `entries` from which only this checkout can tell anything."""
        file = self._folder / ".salt"
        if not (salt := read_record(file)):
            write_record(file, salt := secrets.token_hex(16))
        ids = sorted((path, entry.object_id) for path, entry in entries.items())
        return hmac.new(salt.encode(), ascii(ids).encode(), "sha256").hexdigest()[:20]

    def _add_all(self, folder: Path, entries: Listing) -> bool:
        return all(
            self.blobs.add(f"{folder}/{name}".removesuffix("/"), entry)
            for name, entry in entries.items()
            if entry.content_id
        )

    def _prune(self) -> None:
        """Delete the least recently used snapshots beyond the limits, and then their content."""
        snapshots = sorted(
            self._folder.glob("[0-9a-f]*"), key=lambda path: -path.stat().st_mtime_ns
        )
        for snapshot in snapshots[MAX_SNAPSHOTS:]:
            remove(snapshot)
        sizes = {item.path: item.stat().st_size for item in os.scandir(self.blobs.folder)}
        if sum(sizes.values()) <= MAX_BYTES:
            return
        kept, total_bytes = set[str](), 0
        for snapshot in snapshots[:MAX_SNAPSHOTS]:
            needed = set(map(self.blobs.path_of, _listing_of(snapshot).values())) - kept
            size_bytes = sum(sizes.get(blob, 0) for blob in needed)
            if kept and total_bytes + size_bytes > MAX_BYTES:
                remove(snapshot)
            else:
                kept, total_bytes = kept | needed, total_bytes + size_bytes
        for blob in sizes.keys() - kept:
            remove(blob)


def _private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def _listing_of(snapshot: Path) -> dict[str, Entry]:
    return {
        name: Entry(*fields) for name, fields in (read_record(snapshot / _LISTING) or {}).items()
    }
