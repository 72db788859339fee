"""Keeps what a run learns of its suite files, and leaves out the cases that no edit reaches."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import CaseLog, Task
from kernelgate.git import GitFailed
from kernelgate.judge import why
from kernelgate.judge.why import Reason
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.reach.changes import Changes, Untraceable
from kernelgate.reach.traces import Trace, load_traces, store_trace
from kernelgate.reach.tracing import Tracer, Workspace
from kernelgate.results.model import CaseResult
from kernelgate.settings.project import Project
from kernelgate.worker.usage import Usage


class Scope:
    """Traces the working side while it is open, and leaves out no case until it is narrowed."""

    def __init__(self, project: Project | None = None, side: Side | None = None) -> None:
        """Without arguments it does nothing, as suits a side that is not the working tree."""
        self.notes: list[Reason] = []
        # The cases that both sides declare, if that is known without importing anything.
        self.listings: Mapping[str, Listing] = {}
        self._unaffected: dict[str, Sequence[str]] = {}
        self._workspace: Workspace | None = None
        self._tracer: Tracer | None = None
        self._changes: Changes | None = None
        if project and side and not side.installed:
            with contextlib.suppress(GitFailed):
                self._workspace = Workspace(project, side)

    def __enter__(self) -> Self:
        self._tracer = Tracer(self._workspace) if self._workspace else None
        return self

    def __exit__(self, *details: object) -> None:
        self.stop_tracing()

    def stop_tracing(self) -> None:
        """Go by the stored traces alone, as a run must whose cases open files elsewhere."""
        if self._tracer:
            self._tracer.close()
        self._tracer = None

    @property
    def is_tracing(self) -> bool:
        return self._tracer is not None

    @property
    def is_narrowed(self) -> bool:
        return self._changes is not None

    def narrow(self, old: Side, changed_packages: Sequence[str] = ()) -> None:
        """From now on, leave out what runs alike in `old`, or note why that cannot be told."""
        try:
            if changed_packages:
                raise Untraceable(why.Edited(changed_packages[0]))
            if self._workspace is None:
                raise Untraceable(why.Built() if old.installed else why.NoRepository())
            self._changes = Changes(self._workspace, old)
        except Untraceable as error:
            self.notes.append(why.AllMeasured(error.reason))
            return
        for trace in reversed(load_traces(self._workspace.traces_file)):
            self._learn_from(trace)
            if not old.logged and self._changes.leave_all_cases_alone(trace):
                self.listings = trace.listings

    def unaffected_names(self, task: Task, stored: Sequence[CaseResult]) -> Sequence[str]:
        """Return the names that a case reports, if it can be left out; else none.

        `stored` holds its results in the baseline file, whose faults must still be reported.
        """
        names = self._unaffected.get(task.name, ())
        old, new = task.listings
        is_sound = all(it.name in names and not it.ended_early for it in stored)
        return names if old and old == new and is_sound else ()

    def on_usage(self, usage: Usage, file: str, case: str | None) -> None:
        if self._tracer and file:  # a control has no file
            self._tracer.add(file, usage, case)

    def keep(self, listings: Mapping[str, Listing], logs: Sequence[CaseLog]) -> None:
        """Store what the working side has used so far, and judge by it too."""
        if not (self._workspace and self._tracer):
            return
        sound = {log.task.name: list(log.results()) for log in logs if _ran_well(log)}
        is_plain = not any(listing.error or listing.program for listing in listings.values())
        files = {listing.file for listing in listings.values()}
        trace = self._tracer.trace()
        trace = dataclasses.replace(
            trace,
            suites={
                file: dataclasses.replace(use, cases=use.cases & sound.keys())
                for file, use in trace.suites.items()
            },
            helpers=trace.suites.keys() - set(map(self._workspace.suite_key, files)),
            listings=dict(listings) if is_plain else {},
            reported={name: names for name, names in sound.items() if names != [name]},
        )
        self._learn_from(trace)
        with contextlib.suppress(KernelgateError):  # a full disk only costs a later run its speed
            store_trace(self._workspace.traces_file, trace)

    def _learn_from(self, trace: Trace) -> None:
        """A later trace overrules an earlier, as it may have met a rarer branch."""
        if self._changes is None:
            return
        for name in trace.cases():
            self._unaffected.pop(name, None)
        for name in self._changes.unaffected(trace):
            self._unaffected[name] = trace.reported.get(name, [name])


def _ran_well(log: CaseLog) -> bool:
    results = (it for side in range(len(log.task.listings)) for it in log.history(side))
    return not any(result.ended_early for result in results)
