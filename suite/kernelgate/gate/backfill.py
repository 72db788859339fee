"""Measures past commits, each in a pair with the one before it, and records them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import OLD
from kernelgate.gate.comparing.one_suite import MeasuredSuite, measure_suite
from kernelgate.gate.comparing.verdicts import comparison_of, run_with_ratios
from kernelgate.gate.request import Monitor, Request, Unsaved
from kernelgate.history.folder import record_run, recorded_runs
from kernelgate.judge.comparison import Comparison
from kernelgate.report.sentences import sentence
from kernelgate.results.model import Run, SourceIdentity
from kernelgate.settings.project import Project
from kernelgate.sides.commits import PastCommit
from kernelgate.sides.sides import Sides
from kernelgate.sides.today import Today
from kernelgate.sides.version import Version
from kernelgate.sides.versions import revision_version


@dataclass(frozen=True)
class Filled:
    """What became of one commit. With neither field set, it was recorded already."""

    commit: PastCommit
    comparison: Comparison | None = None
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
    for commit in commits[1:]:
        if filler.has_pair(old or start, commit):
            filled = Filled(commit)
        else:
            filled = filler.measure(old or start, commit)
            # Until a pair has been measured, the fault may be the starting point's.
            if filled.obstacle and old is None and (fault := filler.fault_of(start)):
                tell(Filled(start, obstacle=fault))
                start = commit
                continue
        old = old if filled.obstacle else commit
        tell(filled)
    if old is None:
        raise KernelgateError("no two of these commits could be measured")


class _Filler:
    def __init__(self, project: Project, folder: Path, request: Request, monitor: Monitor) -> None:
        self._project, self._folder = project, folder
        self._request, self._monitor = request, monitor
        self._today = Today(project)
        self._pairs = {
            (run.paired_commit, run.source.commit)
            for _, run in recorded_runs(folder)
            if (run.selection.pattern, run.selection.tags) == (request.pattern, request.tags)
            and run.commit_time
        }

    def has_pair(self, old: PastCommit, new: PastCommit) -> bool:
        return (old.id, new.id) in self._pairs

    def measure(self, old: PastCommit, new: PastCommit) -> Filled:
        self._monitor.announce(f"Measuring {new.title} against {old.title}")
        try:
            measured, comparison = self._compare(old, new, self._request)
        except KernelgateError as error:
            return Filled(new, obstacle=str(error))
        run = run_with_ratios(measured, comparison)
        if all(old.id != commit for _, commit in self._pairs):
            start = self._old_side(measured, old)
            record_run(start, self._folder)
            self._pairs.add(("", old.id))
        record_run(replace(run, commit_time=new.time), self._folder)
        self._pairs.add((old.id, new.id))
        return Filled(new, comparison)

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
            selection=run.selection,
            commit_time=commit.time,
        )
