"""Reads the working tree, once, as a version."""

import contextlib
import os
import time
from functools import cached_property
from pathlib import Path

from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Project
from kernelgate.sides import descriptions, kinds
from kernelgate.sides.committed_tree import CommittedTree
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.identity import (
    covers_whole_project,
    ids_of,
    is_baseline,
    own_paths,
    read_trees,
)
from kernelgate.sides.packages import conda_packages
from kernelgate.sides.snapshots import Snapshots
from kernelgate.sides.trees import (
    EXECUTABLE,
    LINK,
    SUBMODULE,
    Entry,
    Listing,
    Tree,
    flatten,
    folders_of,
    is_within,
)
from kernelgate.sides.unversioned import Unversioned, find_unversioned
from kernelgate.sides.version import Environment, Version
from kernelgate.sides.working_tree import WorkingTree

# An untracked file may be committed with a baseline, unless hosts would refuse it for its size.
_MAX_UNTRACKED_FILES = 1000
_MAX_UNTRACKED_BYTES = 100 << 20


class Today:
    """Paths start at `top`, but the keys of `trees` at the project."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.read_at_ns = time.time_ns()
        self.snapshots = Snapshots(project)
        self.hashes = self.snapshots.hashes
        self._inner = self.working = WorkingTree(project.root, self.hashes)
        self.top, self.prefix = project.root.resolve(), ""
        # A repository that tracks nothing of the project, as a home folder's may, is not its own.
        if (around := self._inner.repository) and around.prefix and self._inner.index.tracked:
            self.top, self.prefix = around.top, around.prefix
            self.working = WorkingTree(self.top, self.hashes)
        self.repository = self.working.repository
        self.commit = (self.repository and self.repository.commit("HEAD")) or ""
        self.is_whole = covers_whole_project(project) or "." in own_paths(project)
        self._on_disk = read_trees(project, self._inner, own_paths(project))
        self.untracked = {path.removesuffix("/") for path in self.working.index.untracked}
        # An id would confirm a guess of a file's content, and `.env` may only lack its line in
        # `.gitignore`. So untracked files other than code are left out of every recorded id.
        self.trees = {
            path: Tree(entries)
            for path, tree in self._on_disk.items()
            if (entries := self._public(path, tree))
        }

    @cached_property
    def version(self) -> Version:
        project, commit = self.project, self.commit
        committed = {}
        if commit and (repository := self._inner.repository):
            with contextlib.suppress(SourceUnavailable):
                head = CommittedTree(repository, commit)
                committed = read_trees(project, head, own_paths(project))
        data = descriptions.describe(self.working, self.prefix, commit, self.measured)
        if self._private:
            data[descriptions.UNTRACKED] = self.snapshots.secret_key(self._private)
        identity = SourceIdentity(
            ids_of(self.trees),
            project.suites,
            project.sources,
            commit,
            dirty=bool(commit) and ids_of(committed) != ids_of(self.trees),
            data=data,
            conda=conda_packages(project.interpreter),
            frameworks=project.frameworks,
        )
        label = f"working tree at {commit[:7]}" if commit else "working tree"
        return Version(
            f"{label} with edits" if identity.dirty else label,
            identity,
            self.files,
            self.prefix,
            Environment(project.python),
            outer_suites=self.outer_suites,
            logged=project.logged,
            commands=project.commands,
        )

    @cached_property
    def measured(self) -> set[str]:
        return {self.prefix + path for path in self._on_disk}

    @cached_property
    def outer_suites(self) -> tuple[str, ...]:
        suites = (Path(suite) for suite in self.project.suites if os.path.isabs(suite))
        return tuple(
            suite.relative_to(self.top).as_posix() for suite in suites if self.top in suite.parents
        )

    @cached_property
    def files(self) -> Listing:
        """List the tracked files, the measured ones, and the untracked source of any package."""
        files = descriptions.tracked_today(self.working, self.measured)
        if repository := self.repository:
            code = [
                path for path in self.untracked if kinds.is_source(path) and self._is_loose(path)
            ]
            files |= self.working.entries(repository, self.working.index, code)
        outer = {
            suite: self.working.read(suite, even_if_ignored=True) for suite in self.outer_suites
        }
        files |= flatten({path: tree for path, tree in outer.items() if tree})
        return files | flatten({self.prefix + path: entry for path, entry in self._on_disk.items()})

    @cached_property
    def unversioned(self) -> Unversioned:
        untracked = self.untracked | folders_of(self.untracked)
        return find_unversioned(self.top, self.files, untracked)

    @cached_property
    def absent(self) -> set[str]:
        """List what a sparse checkout leaves out, and the submodules that are not checked out."""
        index = self.working.index
        submodules = {
            f"{path}/.git" for path, entry in index.tracked.items() if entry.mode == SUBMODULE
        }
        paths = (path for path in index.sparse | submodules if not os.path.lexists(self.top / path))
        return {path.removesuffix("/.git") for path in paths}

    def keep_snapshot(self) -> None:
        """Keep what git may never be given, so that a result can be replayed here without it."""
        identity, files = self.version.identity, self.files
        for path, tree in self.trees.items():
            self.snapshots.keep(tree.object_id, self.project.root / path, tree.entries)
        edits = {
            path: files[full]
            for path, text in identity.data.items()
            if descriptions.text_of(files.get(full := self.version.from_top(path))) == text
            and full in files
            and files[full].content_id
        }
        if edits:
            self.snapshots.keep(descriptions.key_of_edits(identity), self.project.root, edits)
        if key := identity.data.get(descriptions.UNTRACKED):
            # Loose data is today's on both sides for as long as it stays untracked.
            private = {
                path: entry if path in files else entry._replace(content_id="")
                for path, entry in self._private.items()
            }
            self.snapshots.keep(key, self.top, private)

    @cached_property
    def _private(self) -> Listing:
        """List the untracked files that no recorded id covers."""
        if not (repository := self.repository):
            return {}
        public = flatten({self.prefix + path: tree for path, tree in self.trees.items()})
        paths = sorted(self.untracked - public.keys(), key=lambda path: (path.count("/"), path))
        loose = [path for path in paths if path not in self.files and self._is_loose(path)]
        small = [path for path in loose[:_MAX_UNTRACKED_FILES] if self._is_small_file(path)]
        entries = self.working.entries(repository, self.working.index, small)
        return entries | {path: self.files[path] for path in paths if path in self.files}

    def _public(self, path: str, tree: Tree) -> dict[str, Entry]:
        return {
            name: entry
            for name, entry in tree.entries.items()
            if (full := f"{self.prefix}{path}/{name}".removesuffix("/")) not in self.untracked
            or is_recorded_untracked(full, entry)
            or (not name and path in own_paths(self.project))
        }

    def _is_loose(self, path: str) -> bool:
        """Tell whether an untracked file lies outside the measured code and every environment."""
        if is_within(path, self.measured) or is_baseline(path, self.prefix):
            return False
        return not is_within(path, self._environments)

    @cached_property
    def _environments(self) -> set[str]:
        markers = (path.rpartition("/") for path in self.untracked | folders_of(self.untracked))
        return {folder for folder, _, name in markers if name in ("pyvenv.cfg", "conda-meta")}

    def _is_small_file(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            file = self.top / path
            return file.is_file() and file.stat().st_size <= _MAX_UNTRACKED_BYTES
        return False


def is_recorded_untracked(path: str, entry: Entry) -> bool:
    """Tell whether an untracked file in a suite or source counts towards its recorded id."""
    is_named_as_a_project = path.rpartition("/")[2] == "pyproject.toml"
    is_special = entry.mode in (EXECUTABLE, LINK, SUBMODULE)
    return kinds.is_source(path) or is_named_as_a_project or is_special
