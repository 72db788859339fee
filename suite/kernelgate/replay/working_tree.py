"""Reads the files that are on disk now, as git would commit them, with or without git."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.replay.git import Repository
from kernelgate.replay.trees import (
    EXECUTABLE,
    LINK,
    REGULAR,
    SUBMODULE,
    Entry,
    Tree,
    copy_entries,
    entries_under,
    object_id,
)
from kernelgate.worker.layout import top_level

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = Sequence[tuple[Path, "GitIgnoreSpec"]]

# Left out unless they are tracked, whether or not the project remembered to ignore them.
_NEVER_SOURCE = frozenset({".git", ".kernelgate", ".nox", "__pycache__", ".DS_Store"})


class WorkingTree:
    """The project's folder. Paths are relative to it."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def top_level(self, path: str) -> str:
        return top_level(self._root, self._root / path).relative_to(self._root).as_posix()

    def root_names(self) -> list[str]:
        return sorted(
            child.name
            for child in self._root.iterdir()
            if not _is_clutter(child) and child.resolve().is_relative_to(self._root)
        )

    def read(self, path: str, *, even_if_ignored: bool = False) -> Tree | None:
        """The file or folder that `path` leads to, or None if git would commit none of it."""
        place = (self._root / path).resolve()
        if not place.exists():
            return None
        repository = Repository.find(place if place.is_dir() else place.parent)
        algorithm = repository.algorithm if repository else "sha1"
        if repository:
            entries = _tracked_entries(repository, place)
        else:
            entries = _plain_entries(place, _rules_above(self._root, place), algorithm)
        if not entries and even_if_ignored:
            entries = _plain_entries(place, (), algorithm)
        return Tree(entries, algorithm, partial(copy_entries, place, entries)) if entries else None


def code_files(path: Path) -> Iterator[Path]:
    """Every module and extension that can be imported from `path`, ignored or linked ones too."""
    if path.is_file():
        yield path
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(
            name
            for name in folders
            if not _is_clutter(Path(folder, name))
            and os.path.realpath(Path(folder, name)) not in seen
        )
        files = (Path(folder, name) for name in sorted(names))
        yield from (f for f in files if f.suffix in (".py", ".so", ".pyd") and f.is_file())


def _tracked_entries(repository: Repository, place: Path) -> dict[str, Entry]:
    trusts_modes = repository.trusts_file_modes()
    entries, changed = {}, []
    path = "." if place.is_dir() else place.name
    for name, known in repository.visible_files(path).items():
        file = repository.folder / name
        if known is None and not _NEVER_SOURCE.isdisjoint(name.split("/")):
            continue
        if known and known.mode == SUBMODULE:
            inner = Repository.find(file) if (file / ".git").exists() else None
            if commit := (inner and inner.commit("HEAD")) or known.object_id:
                entries[name] = Entry(SUBMODULE, commit)
        elif entry := _entry(file, repository.algorithm):
            if entry.mode != LINK and not trusts_modes:
                entry = entry._replace(mode=known.mode if known else REGULAR)
            if entry.mode != LINK and (known is None or known.object_id != entry.object_id):
                changed.append(name)
            entries[name] = entry
    for name, filtered_id in zip(changed, repository.filtered_ids(changed), strict=True):
        entries[name] = entries[name]._replace(object_id=filtered_id)
    return entries_under(entries, path)


def _plain_entries(place: Path, rules: _Rules, algorithm: str) -> dict[str, Entry]:
    return {
        "" if file == place else file.relative_to(place).as_posix(): entry
        for file in _walk(place, rules)
        if (entry := _entry(file, algorithm))
    }


def _entry(file: Path, algorithm: str) -> Entry | None:
    try:
        mode = file.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):  # tracked, and since deleted
        return None
    if stat.S_ISLNK(mode):
        target = os.readlink(file)
        return Entry(LINK, object_id("blob", os.fsencode(target), algorithm), target)
    if stat.S_ISREG(mode):
        kind = EXECUTABLE if mode & stat.S_IXUSR else REGULAR
        return Entry(kind, object_id("blob", file.read_bytes(), algorithm))
    return None


def _walk(path: Path, rules: _Rules) -> Iterator[Path]:
    is_folder = path.is_dir() and not path.is_symlink()
    # The nearest .gitignore that has an opinion decides.
    for folder, patterns in reversed(rules):
        name = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
        ignored = patterns.check_file(name).include
        if ignored:
            return
        if ignored is not None:
            break
    if not is_folder:
        yield path
        return
    inner_rules = [*rules, *_rules_in(path)]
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
    return path.name in _NEVER_SOURCE or os.path.isfile(path / "pyvenv.cfg")
