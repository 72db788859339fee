"""A file or folder as git sees it, and the object id that git gives it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

REGULAR = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"
_FOLDER = "40000"


class Entry(NamedTuple):
    mode: str
    object_id: str
    link_target: str = ""


@dataclass(frozen=True)
class Tree:
    entries: Mapping[str, Entry]  # by POSIX path within it; a lone file has the path ""
    algorithm: str  # the repository's: "sha1" or "sha256"
    write: Callable[[Path], None]  # makes a copy at a path that does not exist yet

    @cached_property
    def object_id(self) -> str:
        if "" in self.entries:
            return self.entries[""].object_id
        return _folder_id(self.entries, self.algorithm)


def object_id(kind: str, content: bytes, algorithm: str) -> str:
    header = f"{kind} {len(content)}\0".encode()
    return hashlib.new(algorithm, header + content, usedforsecurity=False).hexdigest()


def entries_under(entries: Mapping[str, Entry], path: str) -> dict[str, Entry]:
    """The part of a listing that is `path` or lies within it, named from there."""
    if path == ".":
        return dict(entries)
    if path in entries:
        return {"": entries[path]}
    prefix = f"{path}/"
    return {
        name.removeprefix(prefix): entry
        for name, entry in entries.items()
        if name.startswith(prefix)
    }


def is_within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def is_plain_path(path: str) -> bool:
    """Whether `path` stays inside any folder that it is joined to, on any system."""
    parts = path.split("/")
    return not any(character in path for character in "\\:\0") and not any(
        part.lower() in ("", ".", "..", ".git", ".kernelgate") for part in parts
    )


def copy_entries(source: Path, entries: Mapping[str, Entry], destination: Path) -> None:
    for name, entry in entries.items():
        target = destination / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == SUBMODULE:
            target.mkdir()
        else:
            shutil.copy(source / name, target, follow_symlinks=False)


def _folder_id(entries: Mapping[str, Entry], algorithm: str) -> str:
    folders: dict[str, dict[str, Entry]] = {}
    children: dict[str, Entry] = {}
    for path, entry in entries.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = entry
        else:
            children[name] = entry
    # Git sorts a folder as though its name ended in a slash.
    for name, inner in folders.items():
        children[f"{name}/"] = Entry(_FOLDER, _folder_id(inner, algorithm))
    content = b"".join(
        os.fsencode(f"{children[name].mode} {name.rstrip('/')}\0")
        + bytes.fromhex(children[name].object_id)
        for name in sorted(children, key=os.fsencode)
    )
    return object_id("tree", content, algorithm)
