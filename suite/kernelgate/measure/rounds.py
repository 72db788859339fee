"""Runs rounds: in each, one fresh worker a side goes through the cases in a shuffled order."""

import contextlib
import dataclasses
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kernelgate.errors import KernelgateError
from kernelgate.measure import logged, observations, sampling
from kernelgate.measure.client import Listing, Worker
from kernelgate.measure.overlay import working_folder
from kernelgate.measure.pace import Pace
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.sampling import Conditions, Sampler
from kernelgate.measure.side import Side
from kernelgate.results.model import CaseResult, Status
from kernelgate.settings.project import Project
from kernelgate.worker import scheduling
from kernelgate.worker.controls import CONTROLS

ROUNDS = 6
_WEIGHED_ROUNDS = 3
_CASES_BETWEEN_CONTROLS = 40
_SELF_TIMED_CALLS = 4


@dataclass(frozen=True)
class Task:
    """One case as each side lists it; None where a side is not to run it."""

    name: str
    listings: tuple[Listing | None, ...]
    slowdown: float = 0.0  # extra work for the last side, in calibration
    old_name: str = ""  # what the first of two sides calls it


class Crew:
    """One side's current worker, and what all its workers have measured."""

    def __init__(self, side: Side, project: Project, folder: Path) -> None:
        self.side = side
        self.provenance = Provenance(side, project.root)
        self.controls: dict[str, list[float]] = defaultdict(list)
        self._project = project
        self._worker: Worker | None = None
        self._folder = folder
        # By task, then by the name that it reported, then by round.
        self.seen: dict[str, dict[str, dict[int, CaseResult]]] = defaultdict(dict)
        # By task and round: the slices' CPU times, where threads had no cores to themselves.
        self.crowded_cpu_seconds: dict[tuple[str, int], Sequence[float]] = {}

    def worker(self, seed: int) -> Worker:
        if self._worker is None or not self._worker.alive:
            self._worker = Worker(self.side, self._project, self.provenance, self._folder, seed)
        return self._worker

    def dismiss(self, *, politely: bool) -> None:
        if self._worker is not None:
            self._worker.close(politely=politely)

    def results(self, task_name: str) -> dict[str, CaseResult]:
        return {
            name: observations.combine(list(by_round.values()))
            for name, by_round in self.seen[task_name].items()
        }

    def has_given_up(self, task_name: str) -> bool:
        """Whether all that the task reported has failed or been skipped."""
        ended = (Status.ERROR, Status.SKIPPED)
        reported = self.seen[task_name].values()
        return bool(reported) and all(
            any(result.status in ended for result in by_round.values()) for by_round in reported
        )


class Rounds:
    """Measures one side, or two side by side. Leaving the `with` block ends every worker."""

    def __init__(
        self, project: Project, sides: Sequence[Side], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._folders = contextlib.ExitStack()
        self.crews = [
            Crew(side, project, self._folders.enter_context(working_folder(side, project.root)))
            for side in sides
        ]
        self.completed = 0
        self._project = project
        self._clock = clock
        self._random = random.Random()
        self._cores = scheduling.allowed_cores()
        self._seed = self._random.randrange(1, 1 << 32)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        with self._folders:
            for crew in self.crews:
                crew.dismiss(politely=error_type is None)

    def discover(self) -> list[dict[str, Listing]]:
        """Each side's cases. The workers that list them go on to run the first round."""
        return [
            _with_programs(worker.listings(), self._project, crew.side)
            for crew, worker in zip(self.crews, self._workers(), strict=True)
        ]

    def require_all_code_replayable(self) -> None:
        for crew in reversed(self.crews):
            if unlisted := sorted(crew.provenance.unlisted):
                raise KernelgateError(
                    f"the benchmarks of the {crew.side.label} import {', '.join(unlisted)}, which "
                    "would not be replayed, so a slowdown there would pass. Add it to `sources` in "
                    "[tool.kernelgate], and record the baseline again."
                )

    def run(self, tasks: Sequence[Task]) -> Iterator[Task]:
        """Run one round, yielding each task once it is measured."""
        controls = [Task(name, (Listing(name),) * len(self.crews)) for name in CONTROLS]
        repeats = 1 + len(tasks) // _CASES_BETWEEN_CONTROLS if self.completed < ROUNDS else 0
        order = [(task, False) for task in tasks] + [(task, True) for task in controls * repeats]
        self._random.shuffle(order)
        control_seconds: dict[str, list[float]] = defaultdict(list)
        for task, is_control in order:
            if not is_control:
                self._measure(task)
                yield task
                continue
            # The last side is the one whose results are stored.
            sampler = Sampler(self._workers()[-1], task.name)
            crowded = scheduling.are_crowded(self._cores[:1])
            sampling.sample([sampler], Conditions(self._cores, 1, control=True, crowded=crowded))
            control_seconds[task.name] += sampler.wall_seconds
        for name, seconds in control_seconds.items():
            self.crews[-1].controls[name] += [statistics.median(seconds)] if seconds else []
        for crew in self.crews:
            crew.dismiss(politely=True)
        self.completed += 1
        self._seed = self._random.randrange(1, 1 << 32)
        self._cores = [*self._cores[1:], self._cores[0]]  # one core may have a worse neighbour

    def _workers(self) -> list[Worker]:
        workers = [crew.worker(self._seed) for crew in self.crews]
        for worker in workers:  # all start before any is waited for
            worker.listings()
        return workers

    def _measure(self, task: Task) -> None:
        parts = [
            (crew, listing)
            for crew, listing in zip(self.crews, task.listings, strict=True)
            if listing is not None and not crew.has_given_up(task.name)
        ]
        if not parts:
            return
        # Both sides get the larger claim, so that lowering it cannot hide lost parallelism.
        cores = len(self._cores)
        threads = max(cores if it.threads == "all" else min(it.threads, cores) for _, it in parts)
        if self.completed % 2:
            parts.reverse()
        self._workers()
        began = self._clock()
        if any(listing.program for _, listing in parts):
            measured = [self._run_alone(task, crew, listing, threads) for crew, listing in parts]
        else:
            measured = self._run_case(task, parts, threads)
        cost_seconds = (self._clock() - began) / len(parts)
        for (crew, listing), results in zip(parts, measured, strict=True):
            for result in results:
                crew.seen[task.name].setdefault(result.name, {})[self.completed] = (
                    dataclasses.replace(
                        result,
                        cost_seconds=cost_seconds / len(results),
                        version=listing.version,
                        threads=threads,
                        tags=listing.tags,
                        selector="" if result.name == listing.name else listing.name,
                    )
                )

    def _run_alone(
        self, task: Task, crew: Crew, listing: Listing, threads: int
    ) -> list[CaseResult]:
        if listing.program is None:  # only the other side has it as a program
            return self._run_case(task, [(crew, listing)], threads)[0]
        limit_seconds = self._project.timeout_seconds
        logged.build_logged(listing.program, crew.side, limit_seconds)
        pace, crowded = Pace(self._cores), scheduling.are_crowded(self._cores)
        pace.read()
        results = logged.run_logged(listing.program, crew.side, limit_seconds, crew.provenance)
        pace_seconds = pace.conclude(contended=crowded)
        return [
            dataclasses.replace(result, paces=(pace_seconds,) * len(result.samples))
            for result in results
        ]

    def _run_case(
        self, task: Task, parts: Sequence[tuple[Crew, Listing]], threads: int
    ) -> list[list[CaseResult]]:
        conditions = Conditions(
            self._cores,
            threads,
            verifying=self.completed == 0,
            weighing=self.completed < _WEIGHED_ROUNDS,
            crowded=scheduling.are_crowded(self._cores[:threads]),
        )
        samplers = [
            Sampler(
                crew.worker(self._seed),
                listing.name,
                slowdown=task.slowdown if crew is self.crews[-1] else 0.0,
            )
            for crew, listing in parts
        ]
        if any(listing.self_timed for _, listing in parts):
            return self._call_in_turn(samplers, conditions)
        sampling.sample(samplers, conditions)
        for (crew, listing), sampler in zip(parts, samplers, strict=True):
            threaded = threads > 1 and not listing.manual_time
            if conditions.crowded and threaded and sampler.is_cpu_bound():
                crew.crowded_cpu_seconds[task.name, self.completed] = sampler.cpu_seconds
        return [observations.results_of(sampler) for sampler in samplers]

    def _call_in_turn(
        self, samplers: Sequence[Sampler], conditions: Conditions
    ) -> list[list[CaseResult]]:
        """For a case that times itself, a whole call stands for a slice."""
        calls: list[Mapping[str, list[CaseResult]]] = [defaultdict(list) for _ in samplers]
        turns = list(zip(samplers, calls, strict=True))
        end = self._clock() + len(samplers) * sampling.CASE_NS / 1e9
        for _ in range(_SELF_TIMED_CALLS):
            for sampler, by_name in turns:
                sampling.sample([sampler], conditions)
                for result in observations.results_of(sampler):
                    by_name[result.name].append(result)
            ended = any(s.ending is None or s.ending["kind"] != "reports" for s in samplers)
            if ended or self._clock() > end:
                break
            for sampler in samplers:
                sampler.ending = None
            turns.reverse()
        return [
            [observations.within_process(results) for results in by_name.values()]
            for by_name in calls
        ]


def _with_programs(
    cases: Mapping[str, Listing], project: Project, side: Side
) -> dict[str, Listing]:
    """A side runs its logged benchmarks as it declares them; and today's others, if it can."""
    programs = {program.name: program for program in side.logged}
    for program in project.logged:
        known = program.name in programs or program.name in cases
        if not known and logged.can_make(program, side, project.timeout_seconds):
            programs[program.name] = program
    if clash := next((name for name in programs if name in cases), None):
        raise KernelgateError(f"a case and a logged benchmark are both named {clash!r}")
    return dict(cases) | {
        name: Listing(name, program.tags, threads="all", self_timed=True, program=program)
        for name, program in programs.items()
    }
