"""Compares the working tree with a baseline or a revision, by the best evidence to be had."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate import selection
from kernelgate.gate.comparing.causes import attribute_causes
from kernelgate.gate.comparing.paired import compare_sides
from kernelgate.gate.comparing.stored import compare_runs
from kernelgate.gate.recording import list_cases, record
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.cases import match_names
from kernelgate.judge.model import Comparison, Difference, Outcome
from kernelgate.measure.machine import describe_python
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.side import Side
from kernelgate.replay import environments, sides
from kernelgate.results.model import OWN_FORMAT, Run
from kernelgate.results.store import read_run
from kernelgate.settings.project import Project


def compare_with_baseline(
    project: Project, new: Side, baseline: Run, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay the baseline's source beside `new`; failing that, judge by its stored numbers."""
    if baseline.format != OWN_FORMAT or not baseline.source.trees:
        why = "the baseline records no source inside the project to replay"
        return _compare_with_numbers(project, new, baseline, request, monitor, why)
    try:
        old = sides.recorded_side(project, baseline.source)
    except sides.SourceUnavailable as error:
        return _compare_with_numbers(project, new, baseline, request, monitor, str(error))

    if request.own_suites and set(project.suites) != set(old.identity.suites):
        old, baseline = _with_suites_of(project, old, baseline)
    changed = environments.changed_packages(baseline.packages)
    rebuilt, notes = _in_recorded_environment(project, old, baseline, changed, request, monitor)
    paired = compare_sides(project, rebuilt or old, new, request, monitor, recorded=baseline)
    comparison = paired.comparison
    recorded = baseline.source.outside
    edited = [
        name for name, code in paired.run.source.outside.items() if recorded.get(name) != code
    ]
    if edited and comparison.outcome in (Outcome.PASS, Outcome.INCONCLUSIVE):
        why = f"{', '.join(edited)} changed outside the project, where nothing can be replayed"
        return _compare_with_numbers(project, new, baseline, request, monitor, why)
    if rebuilt:
        comparison = attribute_causes(comparison, project, old, new, request, monitor)
    elif old.identity.trees == new.identity.trees and not edited:
        notes.append("The measured source is the same as the baseline's.")
    if baseline.python not in ("", paired.run.python):
        changed = [Difference("Python", baseline.python, paired.run.python), *changed]
    comparison = dataclasses.replace(
        comparison, differences=tuple(changed), notes=(*notes, *comparison.notes)
    )
    return comparison, paired.run


def compare_with_revision(
    project: Project, new: Side, revision: str, fallback: Path, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay a revision beside `new`. If history lacks it, use the numbers stored in `fallback`."""
    try:
        old = sides.revision_side(project, revision, as_declared=not request.own_suites)
    except sides.SourceUnavailable as error:
        if not fallback.is_file():
            raise
        comparison, run = _compare_with_numbers(
            project, new, read_run(fallback), request, monitor, str(error)
        )
        return dataclasses.replace(comparison, baseline=fallback.name), run
    if not old.identity.trees and not new.identity.trees:
        raise KernelgateError("no suite or source lies inside the project, so none can be replayed")
    paired = compare_sides(project, old, new, request, monitor)
    comparison = paired.comparison
    if outside := paired.run.source.outside:
        note = f"Both sides ran today's {', '.join(outside)}, from outside the project."
        comparison = dataclasses.replace(comparison, notes=(note, *comparison.notes))
    return comparison, paired.run


def _with_suites_of(project: Project, old: Side, baseline: Run) -> tuple[Side, Run]:
    """`--suite` chooses for both sides, so the baseline's other cases are not missing."""
    suites = [s for s in project.suites if s in old.identity.suites or (old.root / s).exists()]
    old = dataclasses.replace(old, identity=dataclasses.replace(old.identity, suites=tuple(suites)))
    with Rounds(project, [old]) as rounds:
        return old, selection.keep_cases(baseline, rounds.discover()[0])


def _compare_with_numbers(
    project: Project, new: Side, baseline: Run, request: Request, monitor: Monitor, why: str
) -> tuple[Comparison, Run]:
    """Measure `new` alone. `why` tells the reader what stood in the way of replay."""
    monitor.announce(f"Cannot replay: {why}")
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
    comparison = compare_runs(baseline, run, project.policy, request)
    notes = (f"Stored numbers were compared, because {why.rstrip('.')}.", *comparison.notes)
    return dataclasses.replace(comparison, current=new.label, notes=notes), run


def _in_recorded_environment(
    project: Project,
    old: Side,
    baseline: Run,
    changed: Sequence[Difference],
    request: Request,
    monitor: Monitor,
) -> tuple[Side | None, list[str]]:
    """The old side in the environment of its day, if that differs and can be had; and notes."""
    notes = []
    python = None if baseline.python in ("", describe_python()) else baseline.python
    if python and not request.replay_python:
        notes.append("Both sides ran today's Python; --replay-python gives the baseline its own.")
        python = None
    if not changed and not python:
        return None, notes
    subjects = ", ".join(["Python"] * bool(python) + [change.subject for change in changed])
    monitor.announce(f"Rebuilding the baseline's environment, which differs in {subjects}")
    try:
        rebuilt = environments.with_environment(project, old, baseline.packages, python)
        list_cases(project, rebuilt, Request())
    except KernelgateError as error:
        notes.append(
            f"Only the source was compared; the change of {subjects} was not checked, because "
            f"the baseline's environment could not be rebuilt: {error}"
        )
        return None, notes
    return rebuilt, [*notes, "The baseline ran in its recorded environment."]
