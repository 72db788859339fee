"""Reads the project as one commit holds it."""

import os
from pathlib import PurePosixPath

from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.git import Repository
from kernelgate.replay.trees import LINK, SUBMODULE, Tree, entries_under

_MOST_LINKS = 40  # as Linux allows in one path


class CommittedTree:
    """The project's folder at a commit. Paths are relative to it."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._entries = repository.listing(commit)

    def exists(self, path: str) -> bool:
        return self.read(path) is not None

    def top_level(self, path: str) -> str:
        top = PurePosixPath(path)
        while top.parent.name and self.exists(f"{top.parent}/__init__.py"):
            top = top.parent
        return str(top)

    def root_names(self) -> list[str]:
        return sorted({path.partition("/")[0] for path in self._entries})

    def read(self, path: str, *, even_if_ignored: bool = False) -> Tree | None:
        """The file or folder that `path` leads to, through links and into submodules."""
        for _ in range(_MOST_LINKS):
            detour = self._detour(path)
            if detour is None:
                entries = entries_under(self._entries, path)
                return self._repository.tree(entries, path) if entries else None
            entry, rest = self._entries[detour], PurePosixPath(path).relative_to(detour)
            if entry.mode == SUBMODULE:
                inner = self._submodule(detour, entry.object_id)
                return inner.read(str(rest)) if inner else None
            path = os.path.normpath(PurePosixPath(detour).parent / entry.link_target / rest)
        return None

    def pyproject(self) -> bytes:
        """The content of pyproject.toml; empty if there is none."""
        entry = self._entries.get("pyproject.toml")
        return os.fsencode(self._repository.text(entry.object_id)) if entry else b""

    def _detour(self, path: str) -> str | None:
        """The link or submodule that `path` passes through, if any."""
        for step in map(str, [PurePosixPath(path), *PurePosixPath(path).parents]):
            if step in self._entries and self._entries[step].mode in (LINK, SUBMODULE):
                return step
        return None

    def _submodule(self, path: str, commit: str) -> "CommittedTree | None":
        folder = self._repository.folder / path
        if not (folder / ".git").exists():
            if folder.is_dir() and not any(folder.iterdir()):
                return None  # not checked out, so today's side does without it too
        elif (inner := Repository.at(folder)).commit(commit):
            return CommittedTree(inner, commit)
        raise SourceUnavailable(
            f"commit {commit[:7]} of the submodule {path} is not here; run "
            "`git submodule update --init --recursive` and `git submodule foreach git fetch`"
        )
