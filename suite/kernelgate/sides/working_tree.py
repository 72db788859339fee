"""Reads the files that are on disk now, as git would commit them, with or without git."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.sides.git import Index, Repository
from kernelgate.sides.hashes import Hashes
from kernelgate.sides.trees import (
    EXECUTABLE,
    LINK,
    REGULAR,
    SUBMODULE,
    Entry,
    Listing,
    Tree,
    entries_under,
    object_id,
)
from kernelgate.worker.layout import top_level

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = Sequence[tuple[Path, "GitIgnoreSpec"]]

# These are left out unless they are tracked, even if the project forgot to ignore them.
NEVER_SOURCE = frozenset({".git", ".kernelgate", ".nox", "__pycache__", ".DS_Store"})


class WorkingTree:
    """Reads the project's folder. Paths are relative to it."""

    def __init__(self, root: Path, hashes: Hashes) -> None:
        self._root = root.resolve()
        self._hashes = hashes

    @cached_property
    def repository(self) -> Repository | None:
        return Repository.find(self._root)

    @cached_property
    def index(self) -> Index:
        return self.repository.index() if self.repository else Index()

    def top_level(self, path: str) -> str:
        return top_level(self._root, self._root / path).relative_to(self._root).as_posix()

    def root_names(self) -> list[str]:
        on_disk = {
            child.name
            for child in self._root.iterdir()
            if not _is_clutter(child) and child.resolve().is_relative_to(self._root)
        }
        return sorted(on_disk.union(path.partition("/")[0] for path in self.index.sparse))

    def read(self, path: str, *, even_if_ignored: bool = False) -> Tree | None:
        """Return what `path` leads to, or None if git would commit none of it."""
        place = (self._root / path).resolve()
        folder = next(parent for parent in (place, *place.parents) if parent.is_dir())
        owner = next(
            (
                parent
                for parent in (folder, *folder.parents)
                if parent == self._root or (parent / ".git").exists()
            ),
            folder,
        )
        repository = self.repository if owner == self._root else Repository.find(owner)
        if repository:
            index = self.index if repository is self.repository else repository.index()
            inner = place.relative_to(owner).as_posix()
            names = [
                name
                for name in (*index.tracked, *index.untracked)
                if inner in (".", name) or name.startswith(f"{inner}/")
            ]
            entries = entries_under(self.entries(repository, index, names), inner)
        else:
            entries = read_folder(place, _rules_above(self._root, place), "sha1", self._hashes)
        if not entries and even_if_ignored:
            algorithm = repository.algorithm if repository else "sha1"
            entries = read_folder(place, (), algorithm, self._hashes)
        # The folder of a submodule that is not checked out holds nothing.
        is_empty = not entries or ("" in entries and entries[""].mode == SUBMODULE)
        return None if is_empty else Tree(entries)

    def entries(
        self, repository: Repository, index: Index, names: Iterable[str]
    ) -> dict[str, Entry]:
        """Return the entries that `git add` would give those of `names` that exist."""
        entries, edited, absent, folder = {}, [], {}, str(repository.folder)
        for listed in names:
            name = listed.removesuffix("/")  # git ends an untracked repository's name with one.
            known = index.tracked.get(name)
            if known is None and not NEVER_SOURCE.isdisjoint(name.split("/")):
                continue
            if name != listed or (known and known.mode == SUBMODULE):
                inner = Repository.rooted_at(repository.folder / name)
                if commit := (inner and inner.commit("HEAD")) or (known and known.object_id):
                    entries[name] = Entry(SUBMODULE, commit)
            elif entry := _entry(f"{folder}/{name}", repository.algorithm, self._hashes):
                if entry.mode != LINK and not repository.trusts_file_modes:
                    entry = entry._replace(mode=known.mode if known else REGULAR)
                if entry.mode != LINK and (known is None or known.object_id != entry.object_id):
                    edited.append(name)
                entries[name] = entry
            elif name in index.sparse:
                absent[name] = index.tracked[name]
        for name, added_id in self._converted_ids(repository, index, edited, entries).items():
            entries[name] = entries[name]._replace(object_id=added_id)
        return entries | repository.with_link_targets(absent)

    def _converted_ids(
        self, repository: Repository, index: Index, names: list[str], entries: Listing
    ) -> dict[str, str]:
        """Return the ids of those of `names` that git would convert, asking it once for each."""
        keys = {}
        for name, conversion in (repository.conversions(names) if names else {}).items():
            facts = (name, index.tracked.get(name), entries[name].content_id, conversion)
            keys[name] = hashlib.sha256(ascii(facts).encode()).hexdigest()
        if unknown := [name for name, key in keys.items() if not self._hashes.get(key)]:
            for name, added_id in repository.ids_once_added(unknown, index.tracked).items():
                self._hashes.put(keys[name], added_id)
        return {name: self._hashes.get(key) for name, key in keys.items()}


def code_files(path: Path) -> Iterator[Path]:
    """Yield every module and extension in `path`, ignored and linked ones included."""
    return map(Path, code_paths(str(path)))


def code_paths(path: str) -> Iterator[str]:
    """Do as `code_files` does without making `Path` objects, which cost more than the walk."""
    if os.path.isfile(path):
        yield path
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(
            name
            for name in folders
            if not _is_clutter(Path(folder, name))
            and os.path.realpath(f"{folder}/{name}") not in seen
        )
        files = (f"{folder}/{name}" for name in names if name.endswith((".py", ".so", ".pyd")))
        yield from sorted(filter(os.path.isfile, files))


def read_folder(
    place: Path, rules: _Rules | None, algorithm: str, hashes: Hashes
) -> dict[str, Entry]:
    """List a file or folder without git.

    `rules` are those of the `.gitignore` files above it. With None, those inside it do not count.
    """
    return {
        "" if file == place else file.relative_to(place).as_posix(): entry
        for file in _walk(place, rules)
        if (entry := _entry(str(file), algorithm, hashes))
    }


def _entry(file: str, algorithm: str, hashes: Hashes) -> Entry | None:
    try:
        status = os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):  # It is tracked, and has since been deleted.
        return None
    if stat.S_ISLNK(status.st_mode):
        target = os.readlink(file)
        return Entry(LINK, object_id("blob", os.fsencode(target), algorithm), target)
    if stat.S_ISREG(status.st_mode):
        content_id = hashes.content_id(file, algorithm, status)
        mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else REGULAR
        return Entry(mode, content_id, "", content_id)
    return None


def _walk(path: Path, rules: _Rules | None) -> Iterator[Path]:
    is_folder = path.is_dir() and not path.is_symlink()
    # The nearest .gitignore that has an opinion decides.
    for folder, patterns in reversed(rules or ()):
        name = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
        ignored = patterns.check_file(name).include
        if ignored:
            return
        if ignored is not None:
            break
    if not is_folder:
        yield path
        return
    inner_rules = None if rules is None else [*rules, *_rules_in(path)]
    for child in path.iterdir():
        if not _is_clutter(child):
            yield from _walk(child, inner_rules)


def _rules_above(root: Path, place: Path) -> _Rules:
    folders = [folder for folder in reversed(place.parents) if folder.is_relative_to(root)]
    return [rule for folder in folders for rule in _rules_in(folder)]


def _rules_in(folder: Path) -> _Rules:
    if not (folder / ".gitignore").is_file():
        return []
    from pathspec import GitIgnoreSpec

    lines = (folder / ".gitignore").read_text("utf-8-sig", "surrogateescape").splitlines()
    return [(folder, GitIgnoreSpec.from_lines(lines))]


def _is_clutter(path: Path) -> bool:
    return path.name in NEVER_SOURCE or os.path.isfile(path / "pyvenv.cfg")
