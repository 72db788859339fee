"""Lays out a version of the project in a folder of its own."""

import os
import posixpath
from collections.abc import Collection, Iterable
from pathlib import Path

from kernelgate.replay import store
from kernelgate.replay.blobs import Blobs
from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.trees import LINK, Entry, Listing, ancestors, is_within
from kernelgate.replay.working_tree import NEVER_SOURCE
from kernelgate.settings.project import Project


def export(project: Project, key: str, files: Listing) -> Path:
    """Return the folder for `key`, made to hold `files`. Their content must be among the blobs.

    Whatever is wrong in it is mended, and what builds and benchmarks have added is left alone.
    """
    folders = {folder for path in files for folder in ancestors(path)}
    if clashes := folders & files.keys():
        raise SourceUnavailable(
            f"the recorded source has no place for the files in {min(clashes)!r}; "
            "run `kernelgate baseline` again"
        )
    # Links that leave the export name the project's folder, which may since have moved.
    root = store.obtain(project, store.CacheKind.EXPORTS, store.key_of([str(project.root), key]))
    blobs, linked = Blobs(project), set()
    with store.locked(project):
        for folder in sorted(folders):
            if os.path.islink(root / folder) or not os.path.isdir(root / folder):
                store.remove(root / folder)
                os.mkdir(root / folder)
        for path in _links_to_today(project, root, ["", *folders]):
            if path not in files:
                os.unlink(root / path)
        for path, entry in files.items():
            target = f"{root}/{path}"
            if entry.mode == LINK:
                destination = _destination(project, path, entry, files, folders)
                if not os.path.islink(target) or os.readlink(target) != destination:
                    store.remove(target)
                    os.symlink(destination, target)
            elif not blobs.is_copy(target, entry):
                store.remove(target)
                # If equal files were one, a case that wrote to either would change both.
                blobs.place(entry, target, link=entry.content_id not in linked)
            linked.add(entry.content_id)
    return root


def link_to_today(project: Project, path: str) -> Entry:
    return Entry(LINK, "", str(project.root / path))


def shared_with_today(
    project: Project, files: Listing, measured: Collection[str], withheld: Collection[str]
) -> dict[str, Entry]:
    """Return the fewest links that add today's other files around `files`, but for `withheld`."""
    folders = {"", *(folder for path in (*files, *withheld) for folder in ancestors(path))}
    links = {}
    for folder in folders:
        place = project.root.resolve() / folder
        is_closed = (
            is_within(folder, measured) or is_within(folder, files) or is_within(folder, withheld)
        )
        if not is_closed and place.is_dir() and place.resolve() == place:
            paths = {posixpath.join(folder, name) for name in set(os.listdir(place)) - NEVER_SOURCE}
            for path in paths.difference(folders, files, withheld, measured):
                links[path] = link_to_today(project, path)
    return links


def _links_to_today(project: Project, root: Path, folders: Iterable[str]) -> list[str]:
    return [
        posixpath.join(folder, item.name)
        for folder in folders
        for item in list(os.scandir(root / folder))
        if item.is_symlink() and os.readlink(item) == str(project.root / folder / item.name)
    ]


def _destination(
    project: Project, path: str, link: Entry, files: Listing, folders: Collection[str]
) -> str:
    """Point a link to something that is not exported at today's, which both sides then share."""
    leads_to = posixpath.normpath(posixpath.join(posixpath.dirname(path), link.link_target))
    if leads_to == "." or leads_to in folders or is_within(leads_to, files):
        return link.link_target
    return os.path.normpath(project.root / leads_to)
