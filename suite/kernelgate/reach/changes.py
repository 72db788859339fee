"""Finds the cases that run alike on both sides of a comparison."""

import os
from collections.abc import Iterable
from pathlib import Path

from kernelgate.git import GitFailed
from kernelgate.judge import why
from kernelgate.judge.why import Reason
from kernelgate.measure.side import Side
from kernelgate.reach.code import is_module
from kernelgate.reach.rules import Reach, reaches_everything
from kernelgate.reach.snapshots import (
    Snapshot,
    commit_snapshot,
    edit_between,
    is_indirect,
    stamp_of,
    untracked_files,
)
from kernelgate.reach.traces import Trace, variable_digests
from kernelgate.reach.tracing import Workspace
from kernelgate.replay.trees import is_within
from kernelgate.worker import layout


class Untraceable(Exception):
    """The sides differ in a way that may reach any case."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Changes:
    """What differs between `old` and the working tree. Raises Untraceable."""

    def __init__(self, workspace: Workspace, old: Side) -> None:
        self._workspace, new = workspace, workspace.side
        if new.installed or old.installed:
            raise Untraceable(why.Built())
        if old.python != new.python:
            raise Untraceable(why.Edited("the environment"))
        before, after = (
            (it.suites, it.sources, it.frameworks) for it in (old.identity, new.identity)
        )
        if before != after:
            raise Untraceable(why.Edited("the list of suites or sources"))
        self._edit = edit_between(self._snapshot_of(old), workspace.snapshot)
        if path := reaches_everything(self._edit):
            raise Untraceable(why.Edited(path))
        root = workspace.project.root
        own = [root / path for path in (*new.identity.suites, *new.identity.sources)]
        own = [path for path in own if path.is_relative_to(root) and path.exists()]
        self._measured = self._paths(layout.top_level(root, path) for path in own)
        self._roots = self._paths(f for path in own for f in layout.import_folders(root, path))
        self._suites = [workspace.path_of(suite) for suite in new.identity.suites]

    def unaffected(self, trace: Trace) -> set[str]:
        """Return the traced cases that neither the edit nor a change since the trace reaches."""
        return {name for file in self._unreached(trace) for name in trace.suites[file].cases}

    def leave_all_cases_alone(self, trace: Trace) -> bool:
        """Tell whether both sides still declare and run every case just as in the trace."""
        since = edit_between(trace.snapshot, self._workspace.snapshot)
        entries = since.added_or_deleted | self._edit.added_or_deleted
        if any(is_within(path, self._suites) for path in entries):
            return False
        return bool(trace.listings) and self._unreached(trace) == trace.suites.keys()

    def _unreached(self, trace: Trace) -> set[str]:
        workspace = self._workspace
        if trace.environment != workspace.environment:
            return set()
        if any(stamp_of(workspace.top / path) != stamp for path, stamp in trace.stamps.items()):
            return set()
        since = edit_between(trace.snapshot, workspace.snapshot)
        gone = self._edit.added_or_deleted - workspace.snapshot.keys()
        if any(is_module(p) and is_within(p, self._suites) for p in since.added_or_deleted | gone):
            return set()  # the trace cannot say what importing that file does to the others
        variables = {name for name, _ in trace.variables.items() ^ variable_digests().items()}
        modules = [p for p in workspace.snapshot if is_module(p) and is_within(p, self._measured)]
        reach = Reach(trace, workspace.top, modules, self._roots, self._measured)
        unreached = {
            file
            for file in trace.suites
            if not reach.reaches(self._edit, file)
            and not reach.reaches(since, file)
            and not (variables and reach.mentions(file, variables))
        }
        return unreached if reach.preludes() <= unreached else set()

    def _paths(self, places: Iterable[Path]) -> list[str]:
        return [
            path for place in places if (path := self._workspace.locate(str(place))) is not None
        ]

    def _snapshot_of(self, old: Side) -> Snapshot:
        workspace = self._workspace
        try:
            committed = commit_snapshot(workspace.top, old.identity.commit)
        except GitFailed:
            if workspace.path_of("."):
                raise Untraceable(why.NoCommit()) from None
            committed = {}
        if committed and not (old.identity.data or old.identity.dirty):
            return committed
        # A baseline may hold edits, and outlive its commit. Replay has found what differs from it.
        project = [workspace.path_of(".")]
        snapshot = {path: it for path, it in committed.items() if not is_within(path, project)}
        snapshot |= {
            path: it for path, it in workspace.snapshot.items() if is_within(path, project)
        }
        exported = old.root != workspace.project.root
        for name in old.changed_files:
            path = workspace.path_of(name)
            on_disk = os.path.lexists(workspace.top / path)
            was_link = (old.root / name).is_symlink() or is_indirect(committed.get(path, ""))
            if was_link or (on_disk and path not in snapshot):  # such as a file of a submodule
                raise Untraceable(why.Edited(path))
            if not on_disk or (os.path.lexists(old.root / name) if exported else path in committed):
                snapshot[path] = "older"
            else:
                del snapshot[path]
        # Replay lends both sides an untracked file outside the sources, but it is an edit too.
        replayed = [workspace.path_of(path) for path in (*old.identity.trees, *old.changed_files)]
        lent = {path for path in untracked_files(workspace.top) if not is_within(path, replayed)}
        return {path: it for path, it in snapshot.items() if path not in lent}
