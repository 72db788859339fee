"""Compares the working tree with a baseline or a revision, by the best evidence to be had."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate import selection
from kernelgate.gate.comparing.causes import Causes, find_causes
from kernelgate.gate.comparing.explaining import explain, leave_unexplained
from kernelgate.gate.comparing.one_suite import MeasuredSuite, SuiteInterrupted, measure_suite
from kernelgate.gate.comparing.stored import compare_runs
from kernelgate.gate.comparing.verdicts import comparison_of, run_with_ratios
from kernelgate.gate.recording import list_cases, record
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge import why
from kernelgate.judge.cases import match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Difference, Outcome
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Rounds
from kernelgate.report.sentences import sentence
from kernelgate.results.model import OWN_FORMAT, Run
from kernelgate.results.store import read_run
from kernelgate.settings.project import Project
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.packages import changed_packages
from kernelgate.sides.sides import Sides, working_side
from kernelgate.sides.today import Today
from kernelgate.sides.version import PYTHON
from kernelgate.sides.versions import recorded_version, revision_version


def compare_with_baseline(
    project: Project, baseline: Run, path: Path, file: str, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay the baseline's source; failing that, judge by its stored numbers.

    The baseline was read from `path`, which reports call `file`.
    """
    today = Today(project)
    today.keep_snapshot()
    if baseline.format != OWN_FORMAT or not baseline.source.trees:
        return _compare_with_numbers(project, baseline, file, request, monitor, why.NoSource())
    obstacle: Reason
    with contextlib.ExitStack() as stack:
        try:
            sides = stack.enter_context(replayed(today, baseline, path, request, monitor))
            old = sides.check_out(sides.old.with_suite_of(sides.new))
        except SourceUnavailable as error:
            obstacle = why.Quoted(str(error))
        else:
            if request.own_suites and set(project.suites) != set(baseline.source.suites):
                # `--suite` chooses for both sides, so the baseline's other cases are not missing.
                with Rounds(project, [sides.check_out(sides.old)]) as rounds:
                    baseline = selection.keep_cases(baseline, rounds.discover()[0])
            labels = f"{file} ({old.label})", sides.new.label
            measured = _measure(sides, request, monitor, labels, baseline)
            recorded, outside = baseline.source.outside, measured.run.source.outside
            edited = tuple(name for name, code in outside.items() if recorded.get(name) != code)
            differences, notes = _since_recording(sides, baseline, request)
            if not (differences or edited or sides.old.changed_files(sides.new)):
                notes.append(why.SameSource())
            judge = _judge_of(measured, project, request, labels, differences, notes)
            if not edited or judge(None).outcome not in (Outcome.PASS, Outcome.INCONCLUSIVE):
                return _investigate(judge, measured, sides, request, monitor)
            obstacle = why.OutsideCodeChanged(edited)
    return _compare_with_numbers(project, baseline, file, request, monitor, obstacle)


def compare_with_revision(
    project: Project, revision: str, fallback: Path, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay a revision. If history lacks it, use the numbers stored in `fallback`."""
    today = Today(project)
    today.keep_snapshot()
    try:
        old = revision_version(today, revision, as_declared=not request.own_suites)
    except SourceUnavailable as error:
        if not fallback.is_file():
            raise
        baseline, obstacle = read_run(fallback), why.Quoted(str(error))
        return _compare_with_numbers(project, baseline, fallback.name, request, monitor, obstacle)
    if not old.identity.trees and not today.trees:
        raise KernelgateError("no suite or source lies inside the project, so none can be replayed")
    python, announce = request.old_python, monitor.announce
    with Sides(today, old, today.version, old_python=python, announce=announce) as sides:
        return compare_sides(sides, old.label, request, monitor)


def compare_sides(
    sides: Sides, old_label: str, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Compare two versions, each of which stands for the cases that its suite has."""
    project, labels = sides.today.project, (old_label, sides.new.label)
    measured = _measure(sides, request, monitor, labels)
    outside = tuple(measured.run.source.outside)
    notes = [why.SameOutsideCode(outside)] if outside else []
    judge = _judge_of(measured, project, request, labels, sides.differences, notes)
    return _investigate(judge, measured, sides, request, monitor)


def replayed(today: Today, baseline: Run, path: Path, request: Request, monitor: Monitor) -> Sides:
    """Return a baseline's source beside today's, among its own packages if they can be had."""
    if baseline.format != OWN_FORMAT:
        raise KernelgateError("another tool wrote this baseline, so it names no source to run")
    old, project = recorded_version(today, baseline.source, path), today.project
    if request.own_suites:
        chosen = [
            suite for suite in project.suites if suite in old.identity.suites or old.has(suite)
        ]
        identity = replace(old.identity, suites=tuple(chosen), frameworks=project.frameworks)
        old = replace(old, identity=identity)
    return Sides(
        today,
        old,
        today.version,
        recorded=baseline,
        replay_python=request.replay_python,
        old_python=request.old_python,
        announce=monitor.announce,
    )


def _since_recording(
    sides: Sides, baseline: Run, request: Request
) -> tuple[list[Difference], list[Reason]]:
    """List how the environment has changed, whether or not that could be undone, with notes."""
    if request.old_python:
        return sides.differences, []
    interpreter = sides.today.project.interpreter
    differences = [*sides.differences, *changed_packages(interpreter, baseline.packages)]
    notes: list[Reason] = []
    if baseline.python not in ("", interpreter.name):
        differences.insert(0, Difference(PYTHON, baseline.python, interpreter.name))
        notes += [] if request.replay_python else [why.SamePython()]
    if sides.differences and not sides.unmet:
        notes.append(why.OwnEnvironment())
    return list(dict.fromkeys(differences)), notes


def _measure(
    sides: Sides,
    request: Request,
    monitor: Monitor,
    labels: tuple[str, str],
    recorded: Run | None = None,
) -> MeasuredSuite:
    project = sides.today.project
    try:
        return measure_suite(project, sides, request, monitor, recorded=recorded)
    except SuiteInterrupted as stop:
        comparison = _judge_of(stop.so_far, project, request, labels, sides.differences, ())(None)
        errors = why.Interrupted(stop.unfinished), *comparison.errors
        monitor.decided(replace(comparison, errors=errors), stop.so_far.run)
        raise


def _judge_of(
    measured: MeasuredSuite,
    project: Project,
    request: Request,
    labels: tuple[str, str],
    differences: Sequence[Difference],
    notes: Sequence[Reason],
) -> Callable[[Causes | None], Comparison]:
    return lambda causes: comparison_of(
        measured,
        project.policy,
        request,
        labels,
        causes=causes,
        differences=differences,
        notes=notes,
    )


def _investigate(
    judge: Callable[[Causes | None], Comparison],
    measured: MeasuredSuite,
    sides: Sides,
    request: Request,
    monitor: Monitor,
) -> tuple[Comparison, Run]:
    """Add causes and profiles. They take long and change no verdict, so that is told first."""
    project, comparison = sides.today.project, judge(None)
    run = run_with_ratios(measured, comparison)
    monitor.decided(comparison, run)
    comparison = judge(find_causes(measured, project, sides, request, monitor))
    if request.explain:
        comparison = explain(comparison, run, measured, sides, monitor)
    return comparison, run


def _compare_with_numbers(
    project: Project,
    baseline: Run,
    file: str,
    request: Request,
    monitor: Monitor,
    obstacle: Reason,
) -> tuple[Comparison, Run]:
    """Measure the working tree alone. `obstacle` says what stood in the way of replay."""
    monitor.announce(f"Cannot replay: {sentence(obstacle)}")
    with working_side(project, private=bool(request.cluster)) as new:
        run = record(project, new, request, monitor)
        unsharded = replace(request, shard=None)
        everywhere = set(list_cases(project, new, unsharded) if request.shard else ())
    if request.shard:
        # Each baseline case is answered for by the shard that runs it, or else by the first.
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
