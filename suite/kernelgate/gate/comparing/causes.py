"""Tells whether the source or the environment made a case worse, and which package it was."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.one_suite import Basis, MeasuredCase, MeasuredSuite, same_cases
from kernelgate.gate.experiment import Question, measure_pairs
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge import why
from kernelgate.judge.model import Difference, Factor, Verdict
from kernelgate.judge.paired import Criteria, Decision, Finding
from kernelgate.settings.project import Project
from kernelgate.sides.sides import Sides
from kernelgate.sides.version import Version

_Loss = tuple[str, str]  # a reported name, and a quantity that got worse


@dataclass(frozen=True)
class Causes:
    factors: Mapping[_Loss, why.Cause] = dataclasses.field(default_factory=dict)
    # By reported name. Of several, one or more is to blame.
    packages: Mapping[str, tuple[Difference, ...]] = dataclasses.field(default_factory=dict)


def find_causes(
    measured: MeasuredSuite, project: Project, sides: Sides, request: Request, monitor: Monitor
) -> Causes:
    """Measure the worse cases again in one environment, if the sides had two."""
    worse = [case for case in measured.cases if _losses(case)]
    factors: dict[_Loss, why.Cause] = {}
    packages: dict[str, tuple[Difference, ...]] = {}
    for variants in dict.fromkeys(case.variants for case in worse):
        cases = [case for case in worse if case.variants == variants]
        finder = _Finder(project, sides, request, monitor, cases)
        factors |= finder.factors(source_differs=measured.source_differs)
        blamed = [
            (name, decision.culprit)
            for case in cases
            for name, decision in case.decisions.items()
            if (cause := factors.get((name, decision.culprit)))
            and Factor.ENVIRONMENT in cause.certain
        ]
        packages |= finder.packages(blamed, imported={"Python", *measured.run.packages})
    return Causes(factors, packages)


def blame(both: Finding, source_alone: Finding | None, threshold: float) -> why.Cause:
    """Divide a loss between the source and the environment, given the loss in one environment."""
    if source_alone is None:
        return why.Cause((), (Factor.SOURCE, Factor.ENVIRONMENT))
    beyond_the_source = both.interval.low / source_alone.interval.high
    if source_alone.verdict is Verdict.REGRESSED:
        is_both = beyond_the_source > 1 + threshold
        return why.Cause((Factor.SOURCE, Factor.ENVIRONMENT) if is_both else (Factor.SOURCE,))
    if source_alone.interval.high > 1 + threshold and beyond_the_source <= 1:
        return why.Cause((), (Factor.SOURCE, Factor.ENVIRONMENT))
    return why.Cause((Factor.ENVIRONMENT,))


class _Finder:
    """Runs the experiments for cases that were measured on the same two variants."""

    def __init__(
        self,
        project: Project,
        sides: Sides,
        request: Request,
        monitor: Monitor,
        cases: Sequence[MeasuredCase],
    ) -> None:
        self._project = project
        self._sides = sides
        self._request = dataclasses.replace(
            request, budget_seconds=request.budget_for(len(cases)) / 4
        )
        self._monitor = monitor
        self._cases = cases
        self._old, self._new = cases[0].variants

    def factors(self, *, source_differs: bool) -> dict[_Loss, why.Cause]:
        """Where only the source differs, that goes without saying and no cause is given."""
        has_own = any(case.basis is Basis.OWN_VERSIONS for case in self._cases)
        alone: Mapping[str, Decision] = {}
        if self._sides.differences and (source_differs or has_own):
            self._monitor.announce(
                "Telling the environment's part in the regressions from the rest"
            )
            alone = self._measure(self._old.with_packages_of(self._new), self._new, self._cases)
        causes, is_edited = {}, self._sides.old.suite_differs(self._sides.new)
        for case in self._cases:
            is_own = case.basis is Basis.OWN_VERSIONS
            for name, quantity in _losses(case):
                if not self._sides.differences:
                    cause = why.Cause((Factor.SOURCE,))
                elif not (source_differs or is_own):
                    cause = why.Cause((Factor.ENVIRONMENT,))
                else:
                    threshold = Criteria(self._project.policy.threshold_for(name)).threshold_for
                    rest = alone[name].findings.get(quantity) if name in alone else None
                    both = case.decisions[name].findings[quantity]
                    cause = blame(both, rest, threshold(quantity))
                if is_own or is_edited or self._sides.differences:
                    causes[name, quantity] = _or_suite(cause) if is_own else cause
        return causes

    def packages(
        self, losses: Collection[_Loss], imported: Collection[str]
    ) -> dict[str, tuple[Difference, ...]]:
        """Halve the packages that differ. Those that the cases imported are tried first."""
        likely = tuple(
            difference for difference in self._sides.differences if difference.subject in imported
        )
        others = tuple(
            difference for difference in self._sides.differences if difference not in likely
        )
        if likely and others:
            return self._among(losses, likely, others)
        return self._narrow(losses, likely or others)

    def _narrow(
        self, losses: Collection[_Loss], suspects: tuple[Difference, ...]
    ) -> dict[str, tuple[Difference, ...]]:
        if len(suspects) < 2:
            return {name: suspects for name, _ in losses}
        return self._among(losses, suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :])

    def _among(
        self, losses: Collection[_Loss], *parts: tuple[Difference, ...]
    ) -> dict[str, tuple[Difference, ...]]:
        """A loss that neither part shows alone is laid to the two together."""
        found: dict[str, tuple[Difference, ...]] = {}
        for part in parts:
            if not (left := {name: quantity for name, quantity in losses if name not in found}):
                break
            subjects = tuple(difference.subject for difference in part)
            self._monitor.announce(f"Measuring the change of {', '.join(subjects)} alone")
            cases = [case for case in self._cases if not left.keys().isdisjoint(case.decisions)]
            changed = self._old.with_packages_of(self._new, subjects)
            # Both sides have the old source, and so its names.
            again = self._measure(self._old, changed, cases, only_old=True)
            shown = [
                item
                for item in left.items()
                if item[0] in again and item[1] in again[item[0]].regressed
            ]
            found |= self._narrow(shown, part)
        whole = tuple(difference for part in parts for difference in part)
        return {name: found.get(name, whole) for name, _ in losses}

    def _measure(
        self, old: Version, new: Version, cases: Sequence[MeasuredCase], *, only_old: bool = False
    ) -> Mapping[str, Decision]:
        tasks = [case.log.task for case in cases]
        if only_old:
            tasks = [dataclasses.replace(task, listings=task.listings[:1] * 2) for task in tasks]
        question = Question(same_cases(tasks, len(tasks)), pursues=lambda log: log.is_paired)
        try:
            sides = self._sides.check_out(old), self._sides.check_out(new)
            return measure_pairs(self._project, sides, question, self._request, Monitor()).decisions
        except KernelgateError:  # The old source may not run on these packages.
            return {}


def _losses(case: MeasuredCase) -> list[_Loss]:
    return [
        (name, quantity)
        for name, decision in case.decisions.items()
        for quantity in decision.regressed
    ]


def _or_suite(cause: why.Cause) -> why.Cause:
    """Where each side ran its own benchmark, the source cannot be told from the suite."""
    if Factor.SOURCE not in (*cause.certain, *cause.possible):
        return cause
    certain = tuple(factor for factor in cause.certain if factor is not Factor.SOURCE)
    return why.Cause(certain, (*cause.possible, Factor.SOURCE, Factor.SUITE))
