"""Tells whether the source, the suite or the environment made a case worse."""

import dataclasses
import filecmp
import re
from collections.abc import Mapping, Sequence

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import CaseLog
from kernelgate.gate.comparing.paired import PairedRun, measure_pairs
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge import why
from kernelgate.judge.model import Factor, Verdict
from kernelgate.judge.paired import Criteria, Decision, Finding
from kernelgate.judge.why import Reason
from kernelgate.measure.side import Side
from kernelgate.replay.identity import conftests_above
from kernelgate.replay.sides import recorded_side
from kernelgate.replay.trees import is_within
from kernelgate.settings.project import Project


def find_causes(
    paired: PairedRun,
    project: Project,
    old: Side,
    new: Side,
    request: Request,
    monitor: Monitor,
    *,
    own_environment: bool,
) -> dict[tuple[str, str], Reason]:
    """Measure the worse cases again, bringing `old` up to date by one factor at a time.

    `old` is in today's environment. `own_environment` says that `paired` ran it in another.
    """
    worse, logs = worse_cases(paired)
    if not logs:
        return {}
    changed, suite_trees = changed_trees(old, new), suite_trees_of(old)
    differing = {
        Factor.ENVIRONMENT: own_environment,
        Factor.SUITE: bool(changed & suite_trees),
        Factor.SOURCE: bool(changed - suite_trees) or paired.read_changed_data,
    }
    factors = [factor for factor, differs in differing.items() if differs]
    again = request_again(logs, request)
    stages: list[Mapping[str, Decision]] = [worse]
    for factor in factors[:-1]:
        if factor is Factor.SUITE and paired.on_old_source is not None:
            stages.append(paired.on_old_source)
            continue
        monitor.announce(f"Telling the {factor}'s part in the regressions from the rest")
        try:
            side = with_todays_suites(project, old, new) if factor is Factor.SUITE else old
            stages.append(measure_pairs(project, side, new, again, Monitor()).decisions)
        except KernelgateError:  # the old source may not run on today's packages, or today's suite
            stages.append({})

    causes: dict[tuple[str, str], Reason] = {}
    for log in logs:
        # A suite inside the measured package is replayed with it, so the two cannot be parted.
        file = listing.file if (listing := log.task.listings[-1]) else ""
        is_mixed = not is_within(file, suite_trees) and _differs(file, old, new)
        if not is_mixed and set(factors) <= {Factor.SOURCE}:
            continue  # that goes without saying
        for name in worse.keys() & log.pairs:
            criteria = Criteria(project.policy.threshold_for(name))
            for quantity in worse[name].regressed:
                found = [it[name].findings.get(quantity) if name in it else None for it in stages]
                certain, possible = blame(factors, found, criteria.threshold_for(quantity))
                if is_mixed and Factor.SOURCE in (*certain, *possible):
                    certain = tuple(factor for factor in certain if factor is not Factor.SOURCE)
                    possible = (*possible, Factor.SOURCE, Factor.SUITE)
                causes[name, quantity] = why.Cause(certain, possible)
    return causes


def worse_cases(paired: PairedRun) -> tuple[dict[str, Decision], list[CaseLog]]:
    """Return the decisions that need a cause, and the logs that hold them."""
    settled = paired.redefined | paired.rejudged
    worse = {
        name: it for name, it in paired.decisions.items() if it.regressed and name not in settled
    }
    return worse, [log for log in paired.logs if not worse.keys().isdisjoint(log.pairs)]


def request_again(logs: Sequence[CaseLog], request: Request) -> Request:
    names = "|".join(re.escape(log.task.name) for log in logs)
    return Request(
        f"^(?:{names})$",
        strict=request.strict,
        budget_seconds=request.budget_seconds / 4,
        jobs=request.jobs,
        cluster=request.cluster,
    )


def blame(
    factors: Sequence[Factor], findings: Sequence[Finding | None], threshold: float
) -> tuple[tuple[Factor, ...], tuple[Factor, ...]]:
    """Return the factors that are to blame, and those of which one or more is.

    The first finding has all `factors` differ between the sides, and each next one fewer.
    """
    certain: tuple[Factor, ...] = ()
    for index, factor in enumerate(factors[:-1]):
        including, without = findings[index : index + 2]
        if including is None or without is None:
            return certain, tuple(factors[index:])
        beyond_the_rest = including.interval.low / without.interval.high
        if without.verdict is Verdict.REGRESSED:
            certain += (factor,) * (beyond_the_rest > 1 + threshold)
        elif without.interval.high > 1 + threshold and beyond_the_rest <= 1:
            return certain, tuple(factors[index:])
        else:
            return (*certain, factor), ()
    return (*certain, *factors[-1:]), ()


def changed_trees(old: Side, new: Side) -> set[str]:
    before, after = old.identity.trees, new.identity.trees
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


def suite_trees_of(side: Side) -> set[str]:
    """Return the trees that hold suites and no measured source."""
    identity = side.identity
    conftests = conftests_above(identity.frameworks, lambda path: path in identity.trees)
    return _trees_of([*identity.suites, *conftests], side) - _trees_of(identity.sources, side)


def with_todays_suites(project: Project, old: Side, new: Side) -> Side:
    after = new.identity.trees
    todays = {path: after[path] for path in suite_trees_of(old) & after.keys()}
    trees = {**old.identity.trees, **todays}
    return recorded_side(project, dataclasses.replace(old.identity, trees=trees))


def _trees_of(paths: Sequence[str], side: Side) -> set[str]:
    return {tree for tree in side.identity.trees if any(is_within(path, [tree]) for path in paths)}


def _differs(file: str, old: Side, new: Side) -> bool:
    before, after = old.root / file, new.root / file
    return before.is_file() and after.is_file() and not filecmp.cmp(before, after, shallow=False)
