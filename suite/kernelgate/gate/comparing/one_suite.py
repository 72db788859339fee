"""Chooses the version of each benchmark that runs on both sources, and measures it.

Today's version comes first. Where that cannot run on the old source, the old version is tried on
both, and only then each side's own.
"""

import contextlib
import dataclasses
import enum
import filecmp
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import NEW, OLD, CaseLog, Task
from kernelgate.gate.comparing.matching import Matches, Stored, match, stored_results
from kernelgate.gate.experiment import (
    Choice,
    Listings,
    PairedRun,
    PairsInterrupted,
    Question,
    measure_pairs,
)
from kernelgate.gate.request import Monitor, Request, Unsaved
from kernelgate.gate.unaffected import Edit, Scope, find_unaffected
from kernelgate.judge import why
from kernelgate.judge.model import Verdict
from kernelgate.judge.paired import Decision
from kernelgate.judge.stored import fingerprint, pairing_key
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.runner import CannotImport, Listing
from kernelgate.measure.side import Side
from kernelgate.results.model import Run, Status
from kernelgate.settings.project import Project
from kernelgate.sides.packages import all_package_versions
from kernelgate.sides.sides import Sides
from kernelgate.sides.version import Version
from kernelgate.worker.commands import COMMANDS_FILE

_Result = TypeVar("_Result")


class Basis(enum.Enum):
    """What a case's verdict rests on."""

    TODAYS_VERSION = enum.auto()  # on both sources
    OLD_VERSION = enum.auto()  # on both sources
    OWN_VERSIONS = enum.auto()
    ADDED = enum.auto()  # the old suite lacks it, and it does not run on the old source
    REMOVED = enum.auto()  # by an edit to the suite


@dataclass(frozen=True)
class MeasuredCase:
    basis: Basis
    log: CaseLog
    decisions: Mapping[str, Decision]  # by reported name
    variants: tuple[Version, Version]  # that `log` is of
    former: Listing | None  # the case in the old suite
    todays: Listing | None
    may_be_repaired: bool  # a failure on the old side alone is then no fault of the new side


@dataclass(frozen=True)
class MeasuredSuite:
    cases: Sequence[MeasuredCase]
    stored: Stored
    run: Run  # of today's suite on the new source
    known_names: frozenset[str]  # of either side or the baseline file, selected or not
    notes: tuple[Reason, ...]
    unaffected: Sequence[str]
    source_differs: bool
    unchecked: tuple[Reason, ...]  # While there are any, the comparison may not pass.


class SuiteInterrupted(KeyboardInterrupt):
    """Holds the cases that can be judged, and the count of the others."""

    def __init__(self, so_far: MeasuredSuite, unfinished: int) -> None:
        self.so_far, self.unfinished = so_far, unfinished


def measure_suite(
    project: Project,
    sides: Sides,
    request: Request,
    monitor: Monitor,
    *,
    recorded: Run | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> MeasuredSuite:
    """`recorded` is the baseline file, if any: a case that it holds must still be accounted for."""
    return _Comparer(project, sides, request, monitor, recorded, clock).measure()


def with_one_suite(
    attempt: Callable[[Version, Version], _Result],
    old: Version,
    new: Version,
    *,
    preferred: Version | None = None,
) -> _Result:
    """For a flow about one case: try each suite on both sources, and then each side's own.

    `attempt` raises KernelgateError where the case does not run. The last such error is passed on.
    """
    suites = [preferred, new, old] if preferred else [new, old]
    shared = ((old.with_suite_of(suite), new.with_suite_of(suite)) for suite in suites)
    *earlier, last = dict.fromkeys([*shared, (old, new)])
    for variants in earlier:
        with contextlib.suppress(KernelgateError):
            return attempt(*variants)
    return attempt(*last)


def same_cases(tasks: Sequence[Task], case_count: int) -> Callable[[Listings, Listings], Choice]:
    """Return a choice of these cases on other variants, by the names that their listings have."""

    def choose(*sides: Listings) -> Choice:
        again = []
        for task in tasks:
            pairs = zip(task.listings, sides, strict=True)
            listings = tuple(listing and listed.get(listing.name) for listing, listed in pairs)
            again.append(dataclasses.replace(task, listings=listings))
        return Choice(again, case_count)

    return choose


class _Comparer:
    def __init__(
        self,
        project: Project,
        sides: Sides,
        request: Request,
        monitor: Monitor,
        recorded: Run | None,
        clock: Callable[[], float],
    ) -> None:
        self._project = project
        self._sides = sides
        self._request = request
        self._monitor = monitor
        self._recorded = recorded
        self._stored = stored_results(recorded, project.policy)
        self._clock = clock
        self._is_edited = sides.old.suite_differs(sides.new)
        self._notes: list[Reason] = [why.SuiteEdited()] if self._is_edited else []
        self._unchecked: list[Reason] = []
        self._matches = Matches({}, {}, {})  # known once the sides have listed their cases

    def measure(self) -> MeasuredSuite:
        old, new = self._sides.old, self._sides.new
        variants = old.with_suite_of(new), new
        try:
            first = self._measure_todays_version(variants)
        except PairsInterrupted as stop:
            raise self._interruption(stop.so_far, variants, stop.unfinished) from None
        cases = self._first_findings(first, variants)
        try:
            cases |= self._fall_back(cases, first.choice.case_count) if self._is_edited else {}
        except KeyboardInterrupt:
            raise self._interruption(first, variants, 0) from None
        return self._suite(first, cases)

    def _first_findings(
        self, first: PairedRun, variants: tuple[Version, Version]
    ) -> dict[str, MeasuredCase]:
        sides = self._sides
        differs = sides.old.source_differs(sides.new) or self._is_edited or bool(sides.differences)
        return {
            name: self._first_finding(log, first, variants, differs=differs)
            for name, log in first.logs.items()
        }

    def _interruption(
        self, first: PairedRun, variants: tuple[Version, Version], unfinished: int
    ) -> SuiteInterrupted:
        cases = self._first_findings(first, variants)
        if self._is_edited:  # Another version of the benchmark might have compared the rest.
            cases = {
                name: case for name, case in cases.items() if case.log.pairs or not case.log.can_run
            }
        run = dataclasses.replace(first.run, complete=False)
        so_far = self._suite(dataclasses.replace(first, run=run), cases)
        return SuiteInterrupted(so_far, unfinished + len(first.logs) - len(cases))

    def _suite(self, first: PairedRun, cases: Mapping[str, MeasuredCase]) -> MeasuredSuite:
        old, new = self._sides.old, self._sides.new
        # In today's environment, the baseline's packages are no part of what it stands for.
        packages = self._recorded.packages if self._recorded and self._sides.differences else {}
        key = pairing_key(old.identity.trees, packages)
        known = {*self._matches.tasks, *(task.old_name for task in self._matches.tasks.values())}
        return MeasuredSuite(
            list(cases.values()),
            self._stored,
            dataclasses.replace(first.run, paired_with=key, paired_commit=old.identity.commit),
            frozenset({*known, *first.run.cases}),
            tuple(dict.fromkeys((*first.notes, *self._notes))),
            first.unaffected,
            old.source_differs(new),
            tuple(dict.fromkeys((*first.unchecked, *self._unchecked, *self._unmet(first.run)))),
        )

    def _unmet(self, run: Run) -> list[Reason]:
        """An installed package that no case uses may be of any version."""
        installed = all_package_versions(self._project.interpreter) if self._sides.unmet else {}
        is_known = not (self._project.logged or self._project.commands)
        return [
            why.EnvironmentUnchecked(unmet.subjects, unmet.error)
            for unmet in self._sides.unmet
            if self._recorded
            or not is_known
            or any(
                subject in run.packages or subject not in installed for subject in unmet.subjects
            )
        ]

    def _measure_todays_version(self, variants: tuple[Version, Version]) -> PairedRun:
        former = self._list_old_suite() if self._is_edited else None
        trees = self._sides.old.identity.trees, self._sides.new.identity.trees

        def choose(old: Listings, new: Listings) -> Choice:
            before = old if former is None else former(new)
            policy, slowdown = self._project.policy, self._request.slowdown
            self._matches = match(old, new, before, self._stored, policy, slowdown)
            choice = self._matches.choose(self._request)
            if not choice.selection.shard:
                return choice
            # `merge` refuses unequal plans, and so shards of different code.
            plan = fingerprint(choice.selection.shard_plan, *trees)
            selection = dataclasses.replace(choice.selection, shard_plan=plan)
            return dataclasses.replace(choice, selection=selection)

        old, new = map(self._sides.check_out, variants)

        def measure(old: Side) -> PairedRun:
            def narrow(tasks: Sequence[Task]) -> Scope:
                return self._find_unaffected(variants, (old, new), tasks)

            return measure_pairs(
                self._project,
                (old, new),
                Question(choose, narrow=narrow if self._request.changed_only else None),
                self._request,
                self._monitor,
                clock=self._clock,
            )

        try:
            return measure(old)
        except CannotImport as error:
            if not self._is_edited or error.side.root != old.root:
                raise
            self._notes.append(why.SuiteNeedsNewSource(error.cause))
        # Today's suite must still be run on the new source, and the programs on both.
        no_suites = dataclasses.replace(old.identity, suites=(), frameworks={})
        return measure(dataclasses.replace(old, identity=no_suites))

    def _find_unaffected(
        self, variants: tuple[Version, Version], sides: tuple[Side, Side], tasks: Sequence[Task]
    ) -> Scope:
        (old, new), differences = variants, self._sides.differences
        if differences or sides[OLD].builds != sides[NEW].builds:
            because = why.Edited(differences[0].subject) if differences else why.Built()
            return Scope(notes=[why.AllMeasured(because)])
        changed = old.changed_files(new)
        edit = Edit(
            changed | old.unknown,
            changed - (old.files.keys() & new.files.keys()),
            self._sides.old.changed_files(old),
        )
        # A fault that the baseline file holds must still be reported.
        sound = [
            task
            for task in tasks
            if not any(result.ended_early for result in self._stored.get(task.old_name, ()))
        ]
        return find_unaffected(self._project, sides, sound, edit, self._monitor)

    def _list_old_suite(self) -> Callable[[Listings], Listings]:
        """Return a function of today's cases, which stand for a suite that cannot be imported."""
        try:
            with Rounds(self._project, [self._sides.check_out(self._sides.old)]) as rounds:
                [listings] = rounds.discover()
        except CannotImport as error:
            cause = error.cause
            return lambda todays: {
                name: dataclasses.replace(listing, error=cause) for name, listing in todays.items()
            }
        return lambda todays: listings

    def _first_finding(
        self, log: CaseLog, first: PairedRun, variants: tuple[Version, Version], *, differs: bool
    ) -> MeasuredCase:
        task = log.task
        (before, todays), former = task.listings, self._matches.former.get(task.name)
        stored = self._stored.get(task.old_name, ())
        old, new = map(self._sides.check_out, variants)
        basis = Basis.TODAYS_VERSION
        if before and todays and _are_own_versions(before, todays, old, new):
            basis = Basis.OWN_VERSIONS
        elif todays and not (former or stored or log.has_run(OLD)):
            basis = Basis.ADDED
        elif former and not (before or todays or self._recorded):
            basis = Basis.REMOVED if self._was_edited_away(former) else basis
        # What ran when the baseline was recorded was not broken, and only its replay is.
        may_be_repaired = (
            differs
            and (not stored or any(result.ended_early for result in stored))
            and not (before and _lacks_its_program(before, old))
        )
        decisions = {name: first.decisions[name] for name in log.pairs}
        return MeasuredCase(basis, log, decisions, variants, former, todays, may_be_repaired)

    def _was_edited_away(self, former: Listing) -> bool:
        """Return False for a case that only the settings dropped, which must be declared."""
        if not _is_of_a_suite(former):
            return False
        listed = (task.listings[NEW] for task in self._matches.tasks.values())
        if any(listing and listing.file == former.file for listing in listed):
            return True
        versions = self._sides.old, self._sides.new
        before, after = (self._sides.check_out(version).root / former.file for version in versions)
        return before.is_file() and not (after.is_file() and filecmp.cmp(before, after, False))

    def _fall_back(
        self, cases: Mapping[str, MeasuredCase], case_count: int
    ) -> dict[str, MeasuredCase]:
        """Return better findings on the cases that today's version could not compare."""
        old, new = self._sides.old, self._sides.new
        sound = {
            name: case
            for name, case in cases.items()
            if case.former and _is_of_a_suite(case.former) and not case.former.error
        }
        unpaired = {name: case for name, case in sound.items() if not case.log.has_run(OLD)}
        pending = [name for name, case in unpaired.items() if case.log.can_run]
        # A benchmark that was renamed and rewritten shows as one removed and one not compared.
        compared = {name for name, case in cases.items() if case.log.pairs}
        removed = [
            name
            for name, case in sound.items()
            if case.basis is Basis.REMOVED and not self._project.policy.is_removed(name)
        ]
        if self._matches.added <= compared:
            removed = []

        variants = old, new.with_suite_of(old)
        again = self._again(Basis.OLD_VERSION, variants, cases, pending + removed, case_count)
        found = {name: again[name] for name in removed if name in again and _regressed(again[name])}
        found |= {name: again[name] for name in pending if name in again and again[name].log.pairs}
        # What does not run on its own source has nothing to be compared with.
        broken = {n for n, case in again.items() if case.log.rounds and not case.log.has_run(OLD)}

        # A skip that the edit added applies to both sources, so only the old version can show it.
        skipped = [name for name, case in unpaired.items() if _is_skipped(case.log)]
        pending = [name for name in pending if name not in found and name not in broken]
        again = self._again(Basis.OWN_VERSIONS, (old, new), cases, pending + skipped, case_count)
        return found | {
            name: case for name, case in again.items() if not _fails_on_old_side(case.log)
        }

    def _again(
        self,
        basis: Basis,
        variants: tuple[Version, Version],
        cases: Mapping[str, MeasuredCase],
        names: Collection[str],
        case_count: int,
    ) -> dict[str, MeasuredCase]:
        """Measure cases on other variants. Return nothing if the old suite needs the old source."""
        if not names:
            return {}
        is_old = basis is Basis.OLD_VERSION
        what = "old version on both sources" if is_old else "own version on each side"
        self._monitor.announce(f"Running the benchmark's {what}, for {len(names)} case(s)")
        tasks = []
        for case in (cases[name] for name in names):
            listings = case.former, case.former if is_old else case.todays
            tasks.append(dataclasses.replace(case.log.task, listings=listings))
        question = Question(same_cases(tasks, case_count), pursues=lambda log: log.is_paired)
        old, new = map(self._sides.check_out, variants)
        monitor = Unsaved(self._monitor)
        try:
            paired = measure_pairs(
                self._project, (old, new), question, self._request, monitor, clock=self._clock
            )
        except CannotImport:
            if not is_old:
                raise
            return {}
        self._notes += paired.notes
        self._unchecked += paired.unchecked
        return {
            name: dataclasses.replace(
                cases[name],
                basis=basis,
                log=log,
                decisions={reported: paired.decisions[reported] for reported in log.pairs},
                variants=variants,
            )
            for name, log in paired.logs.items()
        }


def _is_of_a_suite(listing: Listing) -> bool:
    """Logged benchmarks and whole commands are declared in the settings."""
    return listing.program is None and listing.file != COMMANDS_FILE


def _are_own_versions(before: Listing, after: Listing, old: Side, new: Side) -> bool:
    """A benchmark that is part of the measured source differs between the sides after all."""
    if before.version != after.version:
        return True
    files = old.root / before.file, new.root / after.file
    return all(file.is_file() for file in files) and not filecmp.cmp(*files, shallow=False)


def _lacks_its_program(listing: Listing, side: Side) -> bool:
    program = listing.program
    return bool(program and not program.build and not (side.root / program.target).exists())


def _fails_on_old_side(log: CaseLog) -> bool:
    return not log.has_run(OLD) and any(
        result.status is Status.ERROR for result in log.history(OLD)
    )


def _is_skipped(log: CaseLog) -> bool:
    return {result.status for result in log.history(NEW)} == {Status.SKIPPED}


def _regressed(case: MeasuredCase) -> bool:
    return any(decision.verdict is Verdict.REGRESSED for decision in case.decisions.values())
