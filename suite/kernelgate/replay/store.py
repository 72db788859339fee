"""Manages the folders under .kernelgate/, which are named by their content and shared by runs.

An entry is filled elsewhere and renamed into place, so it is whole or absent. Each process claims
the entries that it uses in a folder of its own under runs/, and holds that folder's lock while it
lives. The last one to release an entry writes its manifest, with the id of every file. An entry
that later differs from its manifest is made again.
"""

import atexit
import contextlib
import enum
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from kernelgate.errors import KernelgateError
from kernelgate.replay.blobs import BLOBS_FOLDER
from kernelgate.replay.hashes import hashes_for, read_record, write_record
from kernelgate.settings.project import Project

MAX_BYTES = 4 << 30
SNAPSHOT_LISTING = "listing"


class CacheKind(enum.Enum):
    """Names a folder of entries, and says how many of the most recently used are kept."""

    SNAPSHOTS = ("snapshots", 200)  # A snapshot may be the only copy, and checks itself.
    EXPORTS = ("exports", 12)
    CACHES = ("caches", 12)
    BUILDS = ("builds", 8)
    ENVIRONMENTS = ("environments", 3)

    def __init__(self, folder_name: str, max_entries: int) -> None:
        self.folder_name = folder_name
        self.max_entries = max_entries


_KINDS = {kind.folder_name: kind for kind in CacheKind}
_WRITTEN_WHILE_IN_USE = (CacheKind.EXPORTS, CacheKind.CACHES)


@dataclass
class _Run:
    folder: Path
    lock: BaseFileLock
    has_grown: bool = False


_own_runs: dict[Path, _Run] = {}


def key_of(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:20]


def locked(project: Project) -> BaseFileLock:
    """Return the lock that keeps other runs from changing the store."""
    return FileLock(project.state_folder() / "store.lock")


def find(project: Project, kind: CacheKind, key: str) -> Path | None:
    """Return the entry if it exists undamaged. It then stays until this process releases it."""
    entry = project.state_folder() / kind.folder_name / key
    with locked(project):
        entry.parent.mkdir(exist_ok=True)
        own = _own_run(project).folder
        in_use = entry in _claims([own, *_other_runs(own)])
        with (own / "claims").open("a") as file:
            file.write(f"{kind.folder_name}/{key}\n")
        if entry.is_dir() and _check(entry, in_use=in_use):
            os.utime(entry)
            return entry
        remove(entry)
    return None


def obtain(
    project: Project, kind: CacheKind, key: str, fill: Callable[[Path], None] | None = None
) -> Path:
    """Return the entry, and make it first if need be by calling `fill` on an empty folder."""
    if entry := find(project, kind, key):
        return entry
    entry = project.state_folder() / kind.folder_name / key
    _own_run(project).has_grown = True
    with scratch_folder(project) as scratch:
        draft = scratch / "draft"
        draft.mkdir()
        if fill:
            fill(draft)
        with locked(project):
            if not entry.is_dir():  # Another run may have been quicker.
                draft.rename(entry)
                os.utime(entry)
                _write_manifest(entry)
    return entry


@contextlib.contextmanager
def scratch_folder(project: Project) -> Iterator[Path]:
    """Lend an empty folder on the store's file system. A later run clears up after a kill."""
    with locked(project):
        own = _own_run(project).folder
    with tempfile.TemporaryDirectory(dir=own) as name:
        yield Path(name)


def is_shared(project: Project) -> bool:
    """Tell whether another run is at work in this checkout."""
    with locked(project):
        return bool(_other_runs(_own_run(project).folder))


def release(project: Project) -> None:
    """Give up this process's claims, record what it wrote, and prune. This also runs at exit."""
    run = _own_runs.pop(project.root / ".kernelgate", None)
    if run is None or not run.folder.is_dir():
        return
    state = project.state_folder()
    with contextlib.suppress(OSError, KernelgateError), locked(project):
        others = _other_runs(run.folder)
        for entry in _claims([run.folder]) - _claims(others):
            if entry.is_dir():
                _write_manifest(entry, only_new=_kind_of(entry) not in _WRITTEN_WHILE_IN_USE)
        if run.has_grown:
            _prune(state, _claims([run.folder, *others]), alone=not others)
        hashes_for(project.root).save()
        run.lock.release()
        remove(run.folder)


def remove(path: str | Path) -> None:
    """Delete whatever is at `path`, without following a link."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        os.unlink(path)


def _own_run(project: Project) -> _Run:
    state = project.state_folder()
    if state not in _own_runs or not _own_runs[state].folder.is_dir():
        folder = state / "runs" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        _own_runs[state] = _Run(folder, FileLock(folder / "lock", thread_local=False))
        _own_runs[state].lock.acquire()
        atexit.register(release, project)
    return _own_runs[state]


def _other_runs(own: Path) -> list[Path]:
    """Return the folders of the other runs that are alive, and delete those of dead ones."""
    alive = []
    for folder in set(own.parent.iterdir()) - {own}:
        try:
            with (
                FileLock(folder / "lock", timeout=0)
                if folder.is_dir()
                else contextlib.nullcontext()
            ):
                remove(folder)
        except Timeout:
            alive.append(folder)
    return alive


def _claims(runs: Iterable[Path]) -> set[Path]:
    files = (run / "claims" for run in runs if (run / "claims").is_file())
    return {file.parents[2] / name for file in files for name in file.read_text().split()}


def _kind_of(entry: Path) -> CacheKind:
    return _KINDS[entry.parent.name]


def _manifest_of(entry: Path) -> Path:
    return entry.parents[1] / "manifests" / f"{entry.parent.name}-{entry.name}"


def _check(entry: Path, *, in_use: bool) -> bool:
    """Tell whether the entry matches its manifest, and delete files that no finished run wrote."""
    kind = _kind_of(entry)
    if kind is CacheKind.SNAPSHOTS or (in_use and kind in _WRITTEN_WHILE_IN_USE):
        return True
    manifest, (ids, _) = read_record(_manifest_of(entry)), _scan(entry)
    if not (manifest and manifest["ids"].items() <= ids.items()):
        return False
    for name in () if in_use else ids.keys() - manifest["ids"].keys():
        remove(entry / name)
    return True


def _write_manifest(entry: Path, *, only_new: bool = False) -> None:
    if _kind_of(entry) is not CacheKind.SNAPSHOTS:
        earlier, (ids, size_bytes) = read_record(_manifest_of(entry)), _scan(entry)
        if only_new and earlier:
            ids |= earlier["ids"]
        if not earlier or ids != earlier["ids"]:
            write_record(_manifest_of(entry), {"ids": ids, "size_bytes": size_bytes})


def _scan(entry: Path) -> tuple[dict[str, str], int]:
    """Return the id of each file in the entry, and the bytes that it does not share with blobs."""
    hashes, shares = hashes_for(entry.parents[2]), _kind_of(entry) is CacheKind.EXPORTS
    ids, size_bytes, folders, start = {}, 0, [str(entry)], len(str(entry)) + 1
    for folder in folders:
        for item in list(os.scandir(folder)):
            if item.is_symlink():
                ids[item.path[start:]] = f"-> {os.readlink(item)}"
            elif item.is_dir():
                folders.append(item.path)
            elif item.is_file():
                status = item.stat()
                ids[item.path[start:]] = hashes.content_id(item.path, "sha1", status)
                size_bytes += 0 if shares and status.st_nlink > 1 else status.st_size
    return ids, size_bytes


def _prune(state: Path, claimed: set[Path], *, alone: bool) -> None:
    """Delete the least recently used entries beyond each kind's count, and then beyond the size."""
    sizes = {}
    for kind in CacheKind:
        entries = sorted((state / kind.folder_name).glob("*"), key=_age)
        for rank, entry in enumerate(entries):
            if rank < kind.max_entries or entry in claimed:
                sizes[entry] = _size_bytes(entry)
            else:
                _evict(entry)
    folder = state / BLOBS_FOLDER
    blobs = {it.name: it.stat().st_size for it in (os.scandir(folder) if folder.is_dir() else ())}
    if sum(sizes.values()) + sum(blobs.values()) <= MAX_BYTES:
        return
    total_bytes, kept = 0, set[str]()
    for entry in sorted(sizes, key=lambda entry: (entry not in claimed, _age(entry))):
        needed = {name + end for name in _content_ids(entry) for end in ("", ".x")} - kept
        size_bytes = sizes[entry] + sum(blobs.get(name, 0) for name in needed)
        if entry in claimed or total_bytes + size_bytes <= MAX_BYTES:
            total_bytes += size_bytes
            kept |= needed
        else:
            _evict(entry)
    # Another run may have stored blobs for an entry that it has yet to write.
    for name in blobs.keys() - kept if alone else ():
        remove(folder / name)


def _age(entry: Path) -> int:
    return -entry.lstat().st_mtime_ns


def _size_bytes(entry: Path) -> int:
    if manifest := read_record(_manifest_of(entry)):
        return int(manifest["size_bytes"])
    return sum(file.lstat().st_size for file in entry.rglob("*"))


def _content_ids(entry: Path) -> list[str]:
    if _kind_of(entry) is CacheKind.SNAPSHOTS:
        return [fields[-1] for fields in (read_record(entry / SNAPSHOT_LISTING) or {}).values()]
    manifest = _kind_of(entry) is CacheKind.EXPORTS and read_record(_manifest_of(entry))
    return list(manifest["ids"].values()) if manifest else []


def _evict(entry: Path) -> None:
    remove(_manifest_of(entry))
    remove(entry)
