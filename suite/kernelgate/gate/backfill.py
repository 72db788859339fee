"""Measures past commits, each in a pair with the one before it, and records them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import OLD
from kernelgate.gate.comparing.one_suite import MeasuredSuite, measure_suite
from kernelgate.gate.comparing.verdicts import comparison_of, run_with_ratios
from kernelgate.gate.recording import list_cases
from kernelgate.gate.request import Monitor, Request, Unsaved
from kernelgate.gate.selection import listed_name, without_cases
from kernelgate.history.folder import record_run, recorded_runs
from kernelgate.judge.comparison import Comparison
from kernelgate.report.sentences import sentence
from kernelgate.results.model import Run, Selection, SourceIdentity
from kernelgate.settings.project import Project
from kernelgate.sides.commits import PastCommit
from kernelgate.sides.sides import Sides, working_side
from kernelgate.sides.today import Today
from kernelgate.sides.version import Version
from kernelgate.sides.versions import revision_version


@dataclass(frozen=True)
class Filled:
    """What became of one commit. With neither field set, it was recorded already."""

    commit: PastCommit
    comparisons: tuple[Comparison, ...] = ()  # one for each commit that its cases were paired with
    obstacle: str = ""  # why it was skipped


def backfill(
    project: Project,
    commits: Sequence[PastCommit],
    folder: Path,
    request: Request,
    monitor: Monitor,
    tell: Callable[[Filled], None],
) -> None:
    """Today's suite measures every commit, so that all ratios are of the same work."""
    filler = _Filler(project, folder, request, Unsaved(monitor))
    start, old = commits[0], None
    for previous, commit in itertools.pairwise(commits):
        filled = filler.fill(old or start, commit)
        if filled.obstacle and old is None:
            # Until a pair has been measured, the fault may be the starting point's.
            if fault := filler.fault_of(start):
                tell(Filled(start, obstacle=fault))
                start = commit
                continue
        elif filled.obstacle and previous != old:
            # What parts the two may last, as when a submodule is gone. A new chain then begins.
            filler.forget_gaps()
            filled = filler.fill(previous, commit)
        old = old if filled.obstacle else commit
        tell(filled)
    if old is None:
        raise KernelgateError("no two of these commits could be measured")


class _Filler:
    def __init__(self, project: Project, folder: Path, request: Request, monitor: Monitor) -> None:
        self._project, self._folder = project, folder
        self._request, self._monitor = request, monitor
        self._today = Today(project)
        with working_side(project) as side:
            self._names = list_cases(project, side, request)
        # Whether each listed case ran on the new side, by the ids of the old and the new commit.
        self._held: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
        self._last_ran: dict[str, PastCommit] = {}
        for _, run in recorded_runs(folder):
            selection = run.selection.pattern, run.selection.tags
            if run.commit_time and selection == (request.pattern, request.tags):
                self._note(run)

    def fill(self, old: PastCommit, new: PastCommit) -> Filled:
        """Measure what the history lacks. A case that failed at `old` is paired from before it."""
        groups: dict[PastCommit, list[str]] = defaultdict(list)
        for name in self._names:
            groups[self._last_ran.get(name, old)].append(name)
        results = []
        for before, names in sorted(groups.items(), key=lambda group: -group[0].time):
            held = self._held[before.id, new.id]
            lacking = [name for name in names if name not in held]
            results += [self._measure(before, new, lacking)] if lacking else []
            results += [Filled(new)] if lacking != names else []
            at_start = self._held["", before.id]
            self._last_ran |= {name: before for name in names if at_start.get(name)}
            self._last_ran |= {name: new for name in names if held.get(name)}
        if all(filled.obstacle for filled in results):
            return results[0]
        return Filled(new, tuple(each for filled in results for each in filled.comparisons))

    def forget_gaps(self) -> None:
        self._last_ran.clear()

    def _note(self, run: Run) -> None:
        held = self._held[run.paired_commit, run.source.commit]
        held |= {listed_name(case): not case.ended_early for case in run.cases.values()}

    def _measure(self, old: PastCommit, new: PastCommit, names: list[str]) -> Filled:
        self._monitor.announce(f"Measuring {new.title} against {old.title}")
        request = self._request
        if names != self._names:
            request = replace(request, pattern=f"^(?:{'|'.join(map(re.escape, names))})$")
        try:
            measured, comparison = self._compare(old, new, request)
        except KernelgateError as error:
            return Filled(new, obstacle=str(error))
        selection = Selection(self._request.pattern, self._request.tags)
        run = replace(run_with_ratios(measured, comparison), commit_time=new.time)
        recorded = (held for (_, commit), held in self._held.items() if commit == old.id)
        start = without_cases(self._old_side(measured, old), set[str]().union(*recorded))
        for part in (start, run) if start.cases else (run,):
            record_run(replace(part, selection=selection), self._folder)
            self._note(part)
        return Filled(new, (comparison,))

    def fault_of(self, commit: PastCommit) -> str:
        """Return why a commit cannot be compared even with itself, or else ""."""
        try:
            self._compare(commit, commit, replace(self._request, budget_seconds=0))
        except KernelgateError as error:
            return str(error)
        return ""

    def _compare(
        self, old: PastCommit, new: PastCommit, request: Request
    ) -> tuple[MeasuredSuite, Comparison]:
        project, announce = self._project, self._monitor.announce
        before = replace(self._version(old), label=f"old side, {old.title}")
        with Sides(self._today, before, self._version(new), announce=announce) as sides:
            measured = measure_suite(project, sides, request, self._monitor)
            labels = old.title, new.title
            comparison = comparison_of(measured, project.policy, request, labels)
        for reason in measured.unchecked:
            raise KernelgateError(sentence(reason))
        logs = (case.log for case in measured.cases)
        self._last_ran |= {log.task.name: old for log in logs if log.has_run(OLD)}
        if not any(case.pairs for case in comparison.cases):
            results = (
                result for case in comparison.cases for result in (case.new, case.old) if result
            )
            cause = next(
                (f": {result.name}: {result.message}" for result in results if result.ended_early),
                "",
            )
            raise KernelgateError(f"no case runs on both sides{cause}")
        return measured, comparison

    def _version(self, commit: PastCommit) -> Version:
        return revision_version(self._today, commit.id).with_suite_of(self._today.version)

    def _old_side(self, measured: MeasuredSuite, commit: PastCommit) -> Run:
        """Return the start of a chain, from what its first pair measured."""
        run, old = measured.run, self._version(commit).identity
        cases = {
            name: result
            for case in measured.cases
            for name, result in case.log.results(OLD).items()
        }
        return Run(
            cases,
            start_time=run.start_time,
            machine=run.machine,
            python=run.python,
            source=SourceIdentity(old.trees, run.source.suites, old.sources, old.commit),
            commit_time=commit.time,
        )
