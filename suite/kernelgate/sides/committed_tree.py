"""Reads the project as one commit holds it."""

import os
from pathlib import PurePosixPath

from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.git import Repository
from kernelgate.sides.trees import LINK, SUBMODULE, Tree, entries_under

_MAX_LINKS = 40  # Linux follows this many in one path.


class CommittedTree:
    """Reads the project's folder at a commit. Paths are relative to it."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self.entries = repository.listing("-r", commit)

    def exists(self, path: str) -> bool:
        return self.read(path) is not None

    def top_level(self, path: str) -> str:
        top = PurePosixPath(path)
        while top.parent.name and self.exists(f"{top.parent}/__init__.py"):
            top = top.parent
        return str(top)

    def root_names(self) -> list[str]:
        return sorted({path.partition("/")[0] for path in self.entries})

    def read(self, path: str, *, even_if_ignored: bool = False) -> Tree | None:
        """Return the file or folder that `path` leads to, through links and into submodules."""
        for _ in range(_MAX_LINKS):
            step = self._indirection(path)
            if step is None:
                entries = entries_under(self.entries, path)
                return Tree(entries) if entries else None
            entry, rest = self.entries[step], PurePosixPath(path).relative_to(step)
            if entry.mode == SUBMODULE:
                inner = self._submodule(step, entry.object_id)
                return inner.read(str(rest)) if inner else None
            path = os.path.normpath(PurePosixPath(step).parent / entry.link_target / rest)
        return None

    def pyproject(self) -> bytes:
        """Return the content of pyproject.toml, which is empty if there is none."""
        entry = self.entries.get("pyproject.toml")
        return os.fsencode(self._repository.text(entry.object_id)) if entry else b""

    def _indirection(self, path: str) -> str | None:
        """Return the link or submodule that `path` passes through, if any."""
        for step in map(str, [PurePosixPath(path), *PurePosixPath(path).parents]):
            if step in self.entries and self.entries[step].mode in (LINK, SUBMODULE):
                return step
        return None

    def _submodule(self, path: str, commit: str) -> "CommittedTree | None":
        folder = self._repository.folder / path
        if folder.is_dir() and not any(folder.iterdir()):
            return None  # It is not checked out, so the new side does without it too.
        if (inner := Repository.rooted_at(folder)) and inner.commit(commit):
            return CommittedTree(inner, commit)
        raise SourceUnavailable(
            f"commit {commit[:7]} of the submodule {path} is not here; run "
            "`git submodule update --init --recursive` and `git submodule foreach git fetch`"
        )
