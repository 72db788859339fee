"""Identifies the tracked files outside the measured source in a few ids, and finds them again.

A description's paths start at the project, and those of the rest of the repository with "../".
"""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from kernelgate.results.model import SourceIdentity
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.git import Index, Repository
from kernelgate.sides.identity import is_baseline
from kernelgate.sides.store import key_of
from kernelgate.sides.trees import (
    FOLDER,
    LINK,
    SUBMODULE,
    Entry,
    Listing,
    folders_of,
    is_plain_path,
    is_within,
)
from kernelgate.sides.working_tree import WorkingTree

UNTRACKED = ":untracked"  # It names the snapshot of the untracked files.
_DESCRIPTION = re.compile(r"(100644|100755|120000|160000|40000) ([0-9a-f]{40}|[0-9a-f]{64})")
_DELETED = "deleted"


@dataclass(frozen=True)
class Files:
    entries: dict[str, Entry]
    unknown: set[str] = field(default_factory=set)  # What these paths held cannot be found out.
    lost_submodules: set[str] = field(default_factory=set)


def tracked_today(working: WorkingTree, measured: Collection[str]) -> dict[str, Entry]:
    """List the tracked files outside `measured` as they are on disk, those of submodules too."""
    if working.repository is None:
        return {}
    return _tracked(working, working.repository, working.index, "", measured)


def describe(
    working: WorkingTree, prefix: str, commit: str, measured: Collection[str]
) -> dict[str, str]:
    """Give the mode and id of the commit's outermost files and folders, and of each edited file.

    Such ids outlive a rebase or a squash.
    """
    repository, index = working.repository, working.index
    if repository is None:
        return {}
    edited = set(index.tracked)
    if commit:
        differing = repository.records("diff-index", "--name-only", "--relative", commit, "--")
        edited = index.unwatched.union(differing)
    edited = {path for path in edited if _is_described(path, prefix, measured)}
    on_disk = working.entries(repository, index, edited)
    before = repository.entries_at(commit, edited) if commit else {}
    described = describe_commit(repository, prefix, commit, measured) if commit else {}
    for path in edited:
        if (text := text_of(on_disk.get(path))) != text_of(before.get(path)):
            described[_from_project(path, prefix)] = text
    return dict(sorted(described.items()))


def describe_commit(
    repository: Repository, prefix: str, commit: str, measured: Collection[str]
) -> dict[str, str]:
    around = folders_of([*measured, f"{prefix}pyproject.toml"])
    outermost = repository.listing(commit, "--", "./", *(f"{folder}/" for folder in around))
    return {
        _from_project(path, prefix): text_of(entry)
        for path, entry in outermost.items()
        if _is_described(path, prefix, measured)
    }


def recorded(
    repository: Repository, prefix: str, identity: SourceIdentity, today: Listing, kept: Listing
) -> Files:
    """List the files that a result file describes. `kept` is the snapshot of its edits."""
    measured = {prefix + path for path in identity.trees}
    at_commit = None
    if identity.commit and repository.commit(identity.commit):
        at_commit = identity.commit
    described = _from_top(identity.data, prefix)
    for path in today.keys() - described.keys() if _names_untracked(identity) else ():
        if text := identity.data.get(":" + key_of([_from_project(path, prefix)])):
            described[path] = text
    found = _expanded(repository, prefix, described, kept, measured)
    # The first release described nothing, and the second nothing outside the project.
    if not identity.data:
        gap = {path: entry for path, entry in today.items() if not is_within(path, measured)}
        then = of_commit(repository, at_commit, measured).entries if at_commit else {}
        return Files(
            gap, {path for path in then if text_of(then[path]) != text_of(today.get(path))}
        )
    if prefix and not any(path.startswith("../") for path in identity.data):
        whole = of_commit(repository, at_commit, measured) if at_commit else Files({}, set(today))
        found.entries.update(
            (p, entry) for p, entry in whole.entries.items() if not p.startswith(prefix)
        )
        found.unknown.update(path for path in whole.unknown if not path.startswith(prefix))
    return found


def of_commit(repository: Repository, commit: str, measured: Collection[str]) -> Files:
    return with_submodules(repository, repository.listing("-r", commit), measured)


def with_submodules(repository: Repository, listing: Listing, measured: Collection[str]) -> Files:
    """List the files of `listing` that lie outside `measured`, those of submodules too."""
    found = Files({})
    pending = [(repository, "", listing)]
    for owner, prefix, inner_listing in pending:
        for name, entry in inner_listing.items():
            if _is_outside(path := prefix + name, measured):
                if entry.mode != SUBMODULE:
                    found.entries[path] = entry
                elif inner := Repository.rooted_at(owner.folder / name):
                    try:
                        pending.append((inner, f"{path}/", inner.listing("-r", entry.object_id)))
                    except SourceUnavailable:
                        found.unknown.add(path)
                elif not owner.run("ls-files", "--stage", "--", name).startswith(SUBMODULE):
                    try:  # It has been moved or removed since.
                        pending.append((owner, f"{path}/", owner.listing("-r", entry.object_id)))
                    except SourceUnavailable:
                        found.lost_submodules.add(path)
    return found


def ids_in(identity: SourceIdentity) -> list[str]:
    """Return the ids of the files and folders that `identity` describes by name."""
    named = (text for path, text in identity.data.items() if not path.startswith(":"))
    return [
        match[2] for match in map(_DESCRIPTION.fullmatch, named) if match and match[1] != SUBMODULE
    ]


def key_of_edits(identity: SourceIdentity) -> str:
    return key_of(map(str, sorted(identity.data.items())))


def text_of(entry: Entry | None) -> str:
    return f"{entry.mode} {entry.object_id}" if entry else _DELETED


def _expanded(
    repository: Repository,
    prefix: str,
    described: Mapping[str, str],
    kept: Listing,
    measured: Collection[str],
) -> Files:
    entries: dict[str, Entry] = {}
    unknown = set()
    for path, text in sorted(described.items()):  # A folder comes before the edits within it.
        entries.pop(path, None)
        if not (match := _DESCRIPTION.fullmatch(text)):
            continue
        entry, edit = Entry(*match.groups()), kept.get(_from_project(path, prefix))
        if entry.mode != FOLDER:
            entries[path] = edit if edit and text_of(edit) == text else entry
        elif tree := repository.stored_tree(entry.object_id):
            entries |= {f"{path}/{name}": inner for name, inner in tree.entries.items()}
        else:
            unknown.add(path)
    links = {
        path: entry
        for path, entry in entries.items()
        if entry.mode == LINK and not entry.link_target
    }
    if links:
        present = repository.present([entry.object_id for entry in links.values()])
        unknown |= {path for path, entry in links.items() if entry.object_id not in present}
        entries |= repository.with_link_targets({p: links[p] for p in links.keys() - unknown})
    found = with_submodules(repository, entries, measured)
    return Files(found.entries, found.unknown | unknown, found.lost_submodules)


def _tracked(
    working: WorkingTree,
    repository: Repository,
    index: Index,
    prefix: str,
    measured: Collection[str],
) -> dict[str, Entry]:
    entries = {n: entry for n, entry in index.tracked.items() if _is_outside(prefix + n, measured)}
    submodules = {name for name, entry in entries.items() if entry.mode == SUBMODULE}
    # git knows which files are untouched, so only the others are hashed.
    touched = index.unwatched.union(repository.records("diff-files", "--name-only", "--relative"))
    touched = (touched & entries.keys()) | {n for n, entry in entries.items() if entry.mode == LINK}
    for name in touched | submodules:
        del entries[name]
    entries |= working.entries(repository, index, touched - submodules)
    found = {prefix + name: entry for name, entry in entries.items() if entry.mode != SUBMODULE}
    for name in submodules:
        if inner := Repository.rooted_at(repository.folder / name):
            found |= _tracked(working, inner, inner.index(), f"{prefix}{name}/", measured)
    return found


def _is_outside(path: str, measured: Collection[str]) -> bool:
    return not is_within(path, measured) and is_plain_path(path)


def _is_described(path: str, prefix: str, measured: Collection[str]) -> bool:
    return _is_outside(path, measured) and not is_baseline(path, prefix)


def _from_project(path: str, prefix: str) -> str:
    return path[len(prefix) :] if path.startswith(prefix) else "../" * prefix.count("/") + path


def _from_top(data: Mapping[str, str], prefix: str) -> dict[str, str]:
    paths = {
        posixpath.normpath(prefix + path): data[path] for path in data if not path.startswith(":")
    }
    return {path: text for path, text in paths.items() if is_plain_path(path)}


def _names_untracked(identity: SourceIdentity) -> bool:
    """Files of the second release hold the ids of untracked files, under digests of their names."""
    return any(path.startswith(":") and path != UNTRACKED for path in identity.data)
