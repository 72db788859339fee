"""Describes files and folders as git does, and computes the object ids that git gives them."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

REGULAR = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"
FOLDER = "40000"
_UNSAFE_NAMES = frozenset(("", ".", "..", ".git", ".kernelgate"))


class Entry(NamedTuple):
    mode: str
    object_id: str
    link_target: str = ""
    # The id of the bytes on disk, if they were read. Line ends and Git LFS make the two differ.
    content_id: str = ""


Listing = Mapping[str, Entry]  # The keys are POSIX paths.


@dataclass(frozen=True)
class Tree:
    entries: Listing  # A lone file has the path "".

    @cached_property
    def object_id(self) -> str:
        return self.entries[""].object_id if "" in self.entries else _folder_id(self.entries)


def object_id(kind: str, content: bytes, algorithm: str) -> str:
    header = f"{kind} {len(content)}\0".encode()
    return hashlib.new(algorithm, header + content, usedforsecurity=False).hexdigest()


def algorithm_of(an_id: str) -> str:
    return "sha1" if len(an_id) == 40 else "sha256"


def entries_under(entries: Listing, path: str) -> dict[str, Entry]:
    """Return the part of a listing that is `path` or lies within it, named from there."""
    if path == ".":
        return dict(entries)
    if path in entries:
        return {"": entries[path]}
    prefix = f"{path}/"
    return {
        name[len(prefix) :]: entry for name, entry in entries.items() if name.startswith(prefix)
    }


def flatten(trees: Mapping[str, Tree]) -> dict[str, Entry]:
    """List the files of `trees` by their paths in the project, without the submodules' ids."""
    return {
        f"{top}/{name}" if name else top: entry
        for top, tree in trees.items()
        for name, entry in tree.entries.items()
        if entry.mode != SUBMODULE
    }


def ancestors(path: str) -> Iterator[str]:
    """Yield the folders around a relative path, from the nearest outwards."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in ancestors(path)}


def is_within(path: str, folders: Collection[str]) -> bool:
    """Tell whether `path` is one of `folders` or lies inside one. The top is the empty path."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return path in folders


def is_plain_path(path: str) -> bool:
    """Tell whether `path` stays inside any folder that it is joined to."""
    return "\0" not in path and _UNSAFE_NAMES.isdisjoint(path.lower().split("/"))


def _encoded(names: Iterable[str]) -> list[bytes]:
    return os.fsencode("\0".join(names)).split(b"\0")


def _folder_id(entries: Listing) -> str:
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
        children[f"{name}/"] = Entry(FOLDER, _folder_id(inner))
    content = b"".join(
        b"%b %b\0%b" % (child.mode.encode(), name.rstrip(b"/"), bytes.fromhex(child.object_id))
        for name, child in sorted(zip(_encoded(children), children.values(), strict=True))
    )
    return object_id("tree", content, algorithm_of(next(iter(entries.values())).object_id))
