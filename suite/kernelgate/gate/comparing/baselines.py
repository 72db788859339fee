"""Compares the working tree with a baseline or a revision, by the best evidence to be had."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate import selection
from kernelgate.gate.comparing.causes import find_causes
from kernelgate.gate.comparing.explaining import explain, leave_unexplained
from kernelgate.gate.comparing.one_suite import measure_suite
from kernelgate.gate.comparing.stored import compare_runs
from kernelgate.gate.comparing.verdicts import comparison_of, run_with_ratios
from kernelgate.gate.recording import list_cases, record
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.scope import Scope
from kernelgate.judge import why
from kernelgate.judge.cases import match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Difference, Outcome
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.side import Side
from kernelgate.replay import environments, sides
from kernelgate.replay.variants import Sides, Version
from kernelgate.report.sentences import sentence
from kernelgate.results.model import OWN_FORMAT, Run
from kernelgate.results.store import read_run
from kernelgate.settings.project import Project


def compare_with_baseline(
    project: Project, baseline: Run, file: str, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay the baseline's source; failing that, judge by its stored numbers."""
    new = sides.working_side(project)
    sides.keep_snapshot(project, new)

    def by_numbers(obstacle: Reason) -> tuple[Comparison, Run]:
        return _compare_with_numbers(project, new, baseline, file, request, monitor, obstacle)

    if baseline.format != OWN_FORMAT or not baseline.source.trees:
        return by_numbers(why.NoSource())
    try:
        old = sides.recorded_side(project, baseline.source)
    except sides.SourceUnavailable as error:
        return by_numbers(why.Quoted(str(error)))

    if request.own_suites and set(project.suites) != set(old.identity.suites):
        old, baseline = _with_suites_of(project, old, baseline)
    changed = environments.changed_packages(project.interpreter, baseline.packages)
    rebuilt, notes = _in_recorded_environment(project, old, baseline, changed, request, monitor)
    todays = project.interpreter.name
    replayed = [Difference("Python", baseline.python, todays)] * (
        request.replay_python and baseline.python not in ("", todays)
    )
    rebuilt_in = [*replayed, *changed] if rebuilt else []
    packages = {difference.subject: difference.old for difference in rebuilt_in}
    variants = Sides(project, Version(old, packages=packages), Version(new), rebuilt_in)
    with Scope(project, new) as scope:
        if request.changed_only:
            python = ["Python"] if baseline.python not in ("", project.interpreter.name) else []
            scope.narrow(old, [*python, *(change.subject for change in changed)])
        paired = measure_suite(project, variants, request, monitor, recorded=baseline, scope=scope)

    recorded, outside = baseline.source.outside, paired.run.source.outside
    edited = tuple(name for name, code in outside.items() if recorded.get(name) != code)
    is_same_source = old.identity.trees == new.identity.trees and not paired.source_differs
    if is_same_source and not rebuilt and not edited:
        notes.append(why.SameSource())
    if baseline.python not in ("", paired.run.python):
        changed = [Difference("Python", baseline.python, paired.run.python), *changed]
    causes = find_causes(paired, project, variants, request, monitor)
    labels = f"{file} ({old.label})", new.label
    comparison = comparison_of(
        paired, project.policy, request, labels, causes=causes, differences=changed, notes=notes
    )
    if edited and comparison.outcome in (Outcome.PASS, Outcome.INCONCLUSIVE):
        return by_numbers(why.OutsideCodeChanged(edited))
    if request.explain:
        comparison = explain(comparison, paired, project, variants, monitor)
    return comparison, run_with_ratios(paired, comparison)


def compare_with_revision(
    project: Project, revision: str, fallback: Path, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay a revision. If history lacks it, use the numbers stored in `fallback`."""
    new = sides.working_side(project)
    sides.keep_snapshot(project, new)
    try:
        old = sides.revision_side(project, revision, as_declared=not request.own_suites)
    except sides.SourceUnavailable as error:
        if not fallback.is_file():
            raise
        baseline, obstacle = read_run(fallback), why.Quoted(str(error))
        return _compare_with_numbers(
            project, new, baseline, fallback.name, request, monitor, obstacle
        )
    if not old.identity.trees and not new.identity.trees:
        raise KernelgateError("no suite or source lies inside the project, so none can be replayed")
    variants = Sides(project, Version(old), Version(new))
    with Scope(project, new) as scope:
        if request.changed_only:
            scope.narrow(old)
        paired = measure_suite(project, variants, request, monitor, scope=scope)
    outside = tuple(paired.run.source.outside)
    comparison = comparison_of(
        paired,
        project.policy,
        request,
        (old.label, new.label),
        causes=find_causes(paired, project, variants, request, monitor),
        notes=[why.SameOutsideCode(outside)] if outside else [],
    )
    if request.explain:
        comparison = explain(comparison, paired, project, variants, monitor)
    return comparison, run_with_ratios(paired, comparison)


def replayed_side(project: Project, baseline: Run, monitor: Monitor) -> Side:
    """Return a baseline's source, among its own packages if they differ and can be had."""
    if baseline.format != OWN_FORMAT:
        raise KernelgateError("another tool wrote this baseline, so it names no source to run")
    old = sides.recorded_side(project, baseline.source)
    changed = environments.changed_packages(project.interpreter, baseline.packages)
    rebuilt, notes = _in_recorded_environment(project, old, baseline, changed, Request(), monitor)
    for note in notes:
        monitor.announce(sentence(note))
    return rebuilt or old


def _with_suites_of(project: Project, old: Side, baseline: Run) -> tuple[Side, Run]:
    """`--suite` chooses for both sides, so the baseline's other cases are not missing."""
    suites = [s for s in project.suites if s in old.identity.suites or (old.root / s).exists()]
    chosen = dataclasses.replace(old.identity, suites=tuple(suites), frameworks=project.frameworks)
    old = dataclasses.replace(old, identity=chosen)
    with Rounds(project, [old]) as rounds:
        return old, selection.keep_cases(baseline, rounds.discover()[0])


def _compare_with_numbers(
    project: Project,
    new: Side,
    baseline: Run,
    file: str,
    request: Request,
    monitor: Monitor,
    obstacle: Reason,
) -> tuple[Comparison, Run]:
    """Measure `new` alone. `obstacle` tells the reader what stood in the way of replay."""
    monitor.announce(f"Cannot replay: {sentence(obstacle)}")
    run = record(project, new, request, monitor)
    if request.shard:
        # Each baseline case is answered for by the shard that runs it, or else by the first.
        everywhere = set(list_cases(project, new, dataclasses.replace(request, shard=None)))
        elsewhere = everywhere - {selection.listed_name(case) for case in run.cases.values()}
        listed = [selection.listed_name(case) for case in baseline.cases.values()]
        baseline = selection.keep_cases(
            baseline,
            {
                old_name
                for name, old_name in match_names(listed, everywhere, project.policy).items()
                if name not in elsewhere and (name in everywhere or request.shard[0] == 1)
            },
        )
    labels = file, new.label
    comparison = compare_runs(baseline, run, project.policy, request, labels, not_replayed=obstacle)
    if request.explain:
        comparison = leave_unexplained(comparison, why.NoOldSource())
    return comparison, run


def _in_recorded_environment(
    project: Project,
    old: Side,
    baseline: Run,
    changed: Sequence[Difference],
    request: Request,
    monitor: Monitor,
) -> tuple[Side | None, list[Reason]]:
    """Return the old side in its own environment, if that differs and can be had; and notes."""
    notes: list[Reason] = []
    python = None if baseline.python in ("", project.interpreter.name) else baseline.python
    if python and not request.replay_python:
        notes.append(why.SamePython())
        python = None
    if not changed and not python:
        return None, notes
    subjects = (*["Python"] * bool(python), *(change.subject for change in changed))
    monitor.announce(
        f"Rebuilding the baseline's environment, which differs in {', '.join(subjects)}"
    )
    try:
        rebuilt = environments.with_environment(project, old, baseline.packages, python)
        list_cases(project, rebuilt, Request())
    except KernelgateError as error:
        return None, [*notes, why.EnvironmentUnchecked(subjects, str(error))]
    return rebuilt, [*notes, why.OwnEnvironment()]
