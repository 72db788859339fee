"""Finds the cases that `--changed` may leave out.

Two versions run alike until one of them touches something that differs. So a case is unaffected
only if a traced run of each side touched no changed file, the imports of its process included.
"""

import contextlib
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelgate.gate.case_log import NEW, OLD, Task
from kernelgate.gate.request import Monitor
from kernelgate.judge import why
from kernelgate.judge.why import Reason
from kernelgate.measure.reads import DOCUMENT_SUFFIXES, Reads, WasRead
from kernelgate.measure.rounds import CaseUsage, Rounds
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.sides.trees import ancestors
from kernelgate.worker.usage import TRACE_PROBES, Usage


@dataclass(frozen=True)
class Edit:
    """How two sides that run one suite differ. Paths start at the top of the repository."""

    changed: Collection[str]
    added_or_deleted: Collection[str]
    suite_files: Collection[str] = ()  # Both sides run today's, and its cases are measured.


@dataclass
class Scope:
    unaffected: dict[str, Sequence[str]] = field(default_factory=dict)  # reported names, by case
    notes: list[Reason] = field(default_factory=list)


def find_unaffected(
    project: Project, sides: Sequence[Side], tasks: Sequence[Task], edit: Edit, monitor: Monitor
) -> Scope:
    left = {task.name: task for task in tasks if _can_be_traced(task)}
    reached = {task.name: "" for task in tasks if task.name not in left}  # each case's reason
    for task in list(left.values()):
        if (listing := task.listings[NEW]) and (
            file := sides[NEW].prefix + listing.file
        ) in edit.suite_files:
            reached[left.pop(task.name).name] = file
    names: dict[str, Sequence[str]] = {}
    probing = [replace(side, variables={**side.variables, TRACE_PROBES: "1"}) for side in sides]
    for index in (NEW, OLD):
        listed = {
            listing.name: (name, listing)
            for name, task in left.items()
            if (listing := task.listings[index])
        }
        if not listed:
            break
        monitor.begin(f"Tracing the {sides[index].label}", len(listed))
        with (
            contextlib.closing(_Touches(sides[index], edit)) as touches,
            Rounds(project, [probing[index]]) as rounds,
        ):
            rounds.discover()
            at_import = touches.opened()
            for traced in rounds.trace(0, [listing for _, listing in listed.values()]):
                if path := at_import or touches.by_python(traced.imports):
                    reached |= dict.fromkeys(left, path)
                    left.clear()
                    break
                name = listed[traced.listing.name][0]
                monitor.step(name)
                names[name] = traced.names
                if (path := touches.by_case(traced)) or not _is_complete(traced):
                    reached[left.pop(name).name] = path
    return Scope({name: names[name] for name in left}, _notes(reached))


class _Touches:
    """Tells which changed file, if any, each case of one side has touched."""

    def __init__(self, side: Side, edit: Edit) -> None:
        self._top = side.top.resolve()
        self._changed = set(edit.changed)
        entries = {place for path in edit.added_or_deleted for place in (path, *ancestors(path))}
        # A file that comes or goes changes the listing of its folder, and may bring new folders.
        self._folders = {posixpath.dirname(path): path for path in entries}
        self._entries = {path for path in entries if path not in self._changed}
        self._watched = [path for path in self._changed if (self._top / path).is_file()]
        self._reads = Reads(self._top, self._watched)
        self._read_natively = ""

    def opened(self) -> str:
        """Return a changed file that may have been opened since the last call, by anyone."""
        opened = [path for path in self._watched if self._reads.of(path) is not WasRead.NO]
        if opened:
            self._reads.close()
            self._reads = Reads(self._top, self._watched)
        return min(opened, default="")

    def by_case(self, traced: CaseUsage) -> str:
        opened, own = self.opened(), self.by_python(traced.used)
        # A native read may belong to set-up that later cases share.
        self._read_natively = self._read_natively or ("" if opened == own else opened)
        if any(usage.started_child for usage in (*traced.imports, *traced.used)):
            # A child may load cached bytecode, or only ask whether a file exists.
            unseen = (path for path in self._changed if not path.endswith(DOCUMENT_SUFFIXES))
            opened = opened or min(unseen, default="")
        return own or opened or self._read_natively

    def close(self) -> None:
        self._reads.close()

    def by_python(self, usages: Sequence[Usage]) -> str:
        modules = (
            Path(file).resolve()
            for usage in usages
            for _, file, installed in usage.modules
            if not installed
        )
        files = self._inner([*modules, *(Path(file) for usage in usages for file in usage.files)])
        probed = self._inner(Path(path) for usage in usages for path in usage.probed)
        listed = self._inner(Path(path) for usage in usages for path in usage.folders)
        found = (files | probed) & self._changed | probed & self._entries
        return min(
            found | {self._folders[folder] for folder in listed & self._folders.keys()}, default=""
        )

    def _inner(self, paths: Iterable[Path]) -> set[str]:
        inner = (path for path in paths if path.is_relative_to(self._top))
        return {"/".join(path.relative_to(self._top).parts) for path in inner}


def _is_complete(traced: CaseUsage) -> bool:
    return traced.succeeded and all(usage.audited for usage in (*traced.imports, *traced.used))


def _can_be_traced(task: Task) -> bool:
    return all(listing and not listing.error and not listing.program for listing in task.listings)


def _notes(reached: Mapping[str, str]) -> list[Reason]:
    paths = tuple(sorted(set(filter(None, reached.values()))))
    untraced = tuple(name for name, path in reached.items() if not path)
    notes: list[Reason] = [why.Reached(len(reached) - len(untraced), paths)] if paths else []
    return [*notes, why.NotTraced(untraced)] if untraced else notes
