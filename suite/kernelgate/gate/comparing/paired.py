"""Measures two sides in pairs of processes until each case is decided, and judges them."""

import dataclasses
import datetime
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kernelgate.gate.comparing.referee import Referee
from kernelgate.gate.recording import Recorder
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.selection import listed_name, select, take_shard
from kernelgate.judge import stopping
from kernelgate.judge.cases import Rules, match_names
from kernelgate.judge.model import CaseComparison, Comparison, Evidence, Outcome
from kernelgate.judge.outcome import conclude
from kernelgate.judge.stored import fingerprint, pairing_key
from kernelgate.measure.client import Listing
from kernelgate.measure.rounds import Rounds, Task
from kernelgate.measure.side import Side
from kernelgate.results.model import CaseResult, Run
from kernelgate.settings.project import Project


@dataclass(frozen=True)
class PairedRun:
    comparison: Comparison
    run: Run  # the new side's results
    log_ratios: Mapping[str, Sequence[float]]  # by case, one for each pair


def compare_sides(
    project: Project,
    old: Side,
    new: Side,
    request: Request,
    monitor: Monitor,
    *,
    recorded: Run | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> PairedRun:
    """`recorded` is the baseline file, if any: a case that it holds must still be accounted for."""
    today = datetime.date.today()
    with Rounds(project, [old, new], clock) as rounds:
        old_listings, new_listings = rounds.discover()
        rounds.require_all_code_replayable()
        stored = _stored_by_listed_name(recorded)
        tasks, tags = _match(project, old_listings, new_listings, stored, request)
        selected = select(tags, request)
        names, selection = take_shard(selected, request)
        if selection.shard:  # `merge` refuses unequal plans, and so shards of different code
            plan = fingerprint(selection.shard_plan, old.identity.trees, new.identity.trees)
            selection = dataclasses.replace(selection, shard_plan=plan)
        chosen = [tasks[name] for name in names]
        # Counting every shard's cases keeps the false-alarm rate for the merged whole.
        others = len(selected) - len(names)
        recorder = Recorder(project, rounds, chosen, selection, monitor)
        recorder.measure("Measuring in pairs", _runnable(chosen), stopping.LOOKS[0])

        reported = sum(max(1, len(rounds.crews[-1].seen[name])) for name in names)
        rate = stopping.false_alarm_rate(others + reported)
        referee = Referee(rounds.crews, stored, Rules(project.policy, today, Evidence.PAIRED, rate))
        deadline = clock() + request.budget_seconds
        undecided = referee.undecided(chosen, strict=request.strict)
        for pairs in stopping.LOOKS[1:]:
            if not undecided or clock() >= deadline:
                break
            title = f"Up to {pairs} pairs for {len(undecided)} undecided"
            recorder.measure(
                title, undecided, pairs - rounds.completed, lambda: clock() >= deadline
            )
            undecided = referee.undecided(undecided, strict=request.strict)
        rounds.require_all_code_replayable()

    cases = [
        dataclasses.replace(case, reproduce=request.command_for(task.name))
        for task in chosen
        for case in referee.cases_of(task)
    ]
    run = recorder.finish()
    known_names = {*tags, *old_listings, *stored, *(case.name for case in cases)}
    notes = project.policy.expired(today) + project.policy.unused(known_names)
    if by_cpu := sorted(referee.judged_by_cpu):
        notes.append(
            f"Other programs kept the cores busy, so CPU time stood in for the wall time of "
            f"{len(by_cpu)} threaded case(s), and lost parallelism could have been missed there: "
            f"{', '.join(by_cpu)}."
        )
    if undecided and clock() >= deadline:
        notes.append(
            f"The {request.budget_seconds:g} s for extra pairs ran out with {len(undecided)} "
            "case(s) undecided; --budget SECONDS allows more."
        )
    comparison = Comparison(
        Outcome.ERROR,
        "",
        tuple(cases),
        baseline=old.label,
        current=new.label,
        notes=tuple(notes),
        machine=run.machine,
        selection=selection,
        strict=request.strict,
        errors=tuple(
            f"Two benchmarks report the name {name}."
            for name, count in Counter(case.name for case in cases if case.new).items()
            if count > 1
        ),
    )
    # In today's environment, the baseline's recorded packages are no part of what it stands for.
    old_packages = recorded.packages if recorded and old.python != new.python else {}
    run = dataclasses.replace(run, paired_with=pairing_key(old.identity.trees, old_packages))
    return PairedRun(conclude(comparison), _with_ratios(run, cases), referee.log_ratios)


def _stored_by_listed_name(recorded: Run | None) -> dict[str, list[CaseResult]]:
    stored: dict[str, list[CaseResult]] = {}
    for result in recorded.cases.values() if recorded else ():
        stored.setdefault(listed_name(result), []).append(result)
    return stored


def _match(
    project: Project,
    old: Mapping[str, Listing],
    new: Mapping[str, Listing],
    stored: Mapping[str, Sequence[CaseResult]],
    request: Request,
) -> tuple[dict[str, Task], dict[str, tuple[str, ...]]]:
    """A task and its tags for every name that either side or the baseline file knows."""
    old_names = match_names({**stored, **old}, new, project.policy)
    tasks, tags = {}, {}
    for name in {**new, **old_names}:
        old_name = old_names.get(name, name)
        before, after = old.get(old_name), new.get(name)
        tasks[name] = Task(name, (before, after), request.slowdown, old_name)
        # Either side's tags select it, so that dropping a tag cannot hide a case.
        tagged: list[Listing | CaseResult] = [
            *filter(None, (before, after)),
            *stored.get(old_name, ()),
        ]
        tags[name] = tuple({tag for holder in tagged for tag in holder.tags})
    return tasks, tags


def _runnable(tasks: Sequence[Task]) -> list[Task]:
    """Without the old side of a case that is gone or redefined."""
    runnable = []
    for task in tasks:
        before, after = task.listings
        if after is not None:
            same = before is not None and before.version == after.version
            runnable.append(task if same else dataclasses.replace(task, listings=(None, after)))
    return runnable


def _with_ratios(run: Run, cases: Sequence[CaseComparison]) -> Run:
    """History follows paired ratios, which mean the same on any machine."""
    results = dict(run.cases)
    for case in cases:
        if case.evidence is Evidence.PAIRED and case.pairs:
            results[case.name] = dataclasses.replace(results[case.name], paired=case.interval)
    return dataclasses.replace(run, cases=results)
