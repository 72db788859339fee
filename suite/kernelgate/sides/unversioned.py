"""Finds the files that belong to no version, and of which every side therefore gets today's."""

import contextlib
import itertools
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.sides import kinds
from kernelgate.sides.checkout import File, files_of
from kernelgate.sides.trees import folders_of

MAX_COPIED_BYTES = 256 << 20
MAX_COPIED_FILES = 10_000
# Of a folder that cannot be copied whole, larger files are a data set, and none is copied.
_SMALL_FILE_BYTES = 1 << 20


@dataclass
class Unversioned:
    """Paths start at the top of the repository."""

    files: dict[str, File] = field(default_factory=dict)  # Each side gets a copy.
    shared: set[str] = field(default_factory=set)  # files and folders that are too large for that
    links: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    # These of the above were made by a build or a generator, so they stand for today's source.
    made: set[str] = field(default_factory=set)
    code: set[str] = field(default_factory=set)  # those of `made` that do work when they are loaded


def find_unversioned(top: Path, versioned: Collection[str], untracked: set[str]) -> Unversioned:
    """List what lies around `versioned`. `untracked` holds what git does not ignore of that."""
    found, sources = Unversioned(), {}
    walks = {root: _walk(root, item) for root, item in _roots(top, versioned)}
    spare_count = MAX_COPIED_FILES
    for root, items in sorted(walks.items(), key=lambda walk: len(walk[1])):
        is_output = root not in untracked and kinds.is_build_folder(root.rpartition("/")[2])
        if len(items) > max(1, spare_count):
            found.shared |= set() if is_output else {root}
            continue
        spare_count -= len(items)
        for path, item in items.items():
            if item.is_symlink():
                found.links[path] = os.readlink(item)
            elif item.is_dir():
                found.folders |= set() if is_output and path != root else {path}
            elif item.is_file():
                sources[path] = item.path
            if path not in untracked and (is_output or kinds.is_object_file(path)):
                found.made.add(path)
    files = files_of(sources)
    for path, file in files.items():
        if kinds.is_code(file.source, executable=file.executable):
            found.made.add(path)
            found.code |= set() if kinds.holds_only_constants(file.source) else {path}
    spare_bytes = MAX_COPIED_BYTES
    sizes = {path: int(file.token.partition(" ")[0]) for path, file in files.items()}
    data_sets = {
        path
        for items in walks.values()
        if sum(sizes.get(path, 0) for path in items) > MAX_COPIED_BYTES
        for path in items
        if sizes.get(path, 0) > _SMALL_FILE_BYTES
    }
    for path in sorted(files, key=lambda path: (sizes[path], path)):
        if path not in data_sets and sizes[path] <= spare_bytes:
            spare_bytes -= sizes[path]
            found.files[path] = files[path]
        else:
            found.shared.add(path)
    return found


def _roots(top: Path, versioned: Collection[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the outermost files and folders that hold nothing of `versioned`."""
    parents = {path.rpartition("/")[0] for path in versioned}
    folders = {"", *parents, *folders_of(parents)}
    for folder in folders:
        prefix = f"{folder}/" if folder else ""
        with contextlib.suppress(OSError), os.scandir(top / folder) as children:
            for child in children:
                path = prefix + child.name
                if path not in versioned and path not in folders:
                    yield path, child


def _walk(root: str, first: os.DirEntry[str]) -> dict[str, os.DirEntry[str]]:
    """List `root` and what it holds, but stop once it proves too large to copy."""
    items, pending = {}, [(root, first)]
    for path, item in pending:
        is_folder = item.is_dir(follow_symlinks=False)
        if kinds.is_cache(item.name) or (is_folder and kinds.is_environment(item.path)):
            continue
        items[path] = item
        if is_folder and len(pending) <= 2 * MAX_COPIED_FILES:
            with contextlib.suppress(OSError), os.scandir(item) as children:
                listed = itertools.islice(children, 2 * MAX_COPIED_FILES)
                pending += ((f"{path}/{child.name}", child) for child in listed)
    return items
