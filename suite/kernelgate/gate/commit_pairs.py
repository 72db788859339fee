"""Measures one case at two commits, side by side, for as many pairs as a search wants."""

import itertools
from collections.abc import Generator, Mapping, Sequence

from kernelgate.errors import KernelgateError
from kernelgate.judge.intervals import within_pair
from kernelgate.measure.client import Listing
from kernelgate.measure.rounds import Crew, Rounds, Task
from kernelgate.replay.sides import revision_side
from kernelgate.results.model import CaseResult, Status
from kernelgate.settings.project import Project


def log_ratios(project: Project, name: str, old: str, new: str) -> Generator[float, None, None]:
    """The case's time at `new` over its time at `old`, as a logarithm, for each fresh pair."""
    sides = [revision_side(project, old), revision_side(project, new)]
    with Rounds(project, sides) as rounds:
        tasks = _tasks(project, name, rounds.crews, rounds.discover())
        for number in itertools.count():
            tasks = list(rounds.run(tasks))
            rounds.require_all_code_replayable()
            (_, before), (task, after) = (
                _result(project, name, crew, tasks, number) for crew in rounds.crews
            )
            if before.version != after.version:
                raise KernelgateError(f"{name} was redefined between {old[:7]} and {new[:7]}")
            tasks = [task]
            yield within_pair(before.samples[0], after.samples[0])


def _tasks(
    project: Project, name: str, crews: Sequence[Crew], listed: Sequence[Mapping[str, Listing]]
) -> list[Task]:
    """The case itself, or else all that time themselves, as one of those may report it."""
    current_name = project.policy.current_name
    old, new = ({current_name(n): listing for n, listing in side.items()} for side in listed)
    wanted = current_name(name)
    if wanted in old and wanted in new:
        return [_task(old[wanted], new[wanted])]
    for crew, side in zip(crews, (old, new), strict=True):
        if wanted not in side and not any(case.self_timed for case in side.values()):
            raise _absent(name, crew)
    return [
        _task(old[key], listing)
        for key, listing in new.items()
        if listing.self_timed and key in old
    ]


def _task(old: Listing, new: Listing) -> Task:
    return Task(new.name, (old, new), old_name=old.name)


def _result(
    project: Project, name: str, crew: Crew, tasks: Sequence[Task], number: int
) -> tuple[Task, CaseResult]:
    current_name = project.policy.current_name
    for task in tasks:
        for reported, by_round in crew.seen[task.name].items():
            if current_name(reported) == current_name(name) and number in by_round:
                result = by_round[number]
                if result.status is not Status.TIMED:
                    reason = result.message or "it reports no time"
                    raise KernelgateError(f"{name} does not run at {crew.side.label}: {reason}")
                return task, result
    raise _absent(name, crew)


def _absent(name: str, crew: Crew) -> KernelgateError:
    return KernelgateError(
        f"{crew.side.label} has no case {name!r}; `kernelgate list` shows today's names"
    )
