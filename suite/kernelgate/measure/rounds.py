"""Runs rounds: in each, fresh workers for every side go through the cases in a shuffled order."""

import contextlib
import dataclasses
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from kernelgate.judge.pairs import Observation
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.measure.alternation.choice import labelled, take_turns
from kernelgate.measure.cores import usable_cores
from kernelgate.measure.overlay import working_folder
from kernelgate.measure.pool import Needs, WorkerPool
from kernelgate.measure.runner import Listing, SideRunner
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import scheduling
from kernelgate.worker.controls import MEMORY_CONTROL

_CONTROLLED_ROUNDS = 6
_CASES_BETWEEN_CONTROLS = 40


@dataclass(frozen=True)
class Habits:
    """What a case's earlier rounds have shown, which decides how the next one is run."""

    background: bool = False  # its threads or children work between its slices too
    parallel: bool | None = None  # a side uses threads or children; None until it has run
    collides: bool = False  # its sides need one port or path, so they take turns at the whole case

    def threads_for(self, listing: Listing) -> int | Literal["all"]:
        if listing.threads == "auto":
            return 1 if self.parallel is False else "all"
        return listing.threads


@dataclass(frozen=True)
class Plan:
    """How to measure one case once. A side whose listing is None does not run it."""

    name: str
    listings: tuple[Listing | None, ...]
    seconds: float = 0.0  # the least time for which each side is watched
    verifying: bool = False
    tracing: bool = False
    habits: Habits = Habits()
    slowdown: float = 0.0  # extra work for the last side, in calibration
    long: bool = False  # `seconds` is meant to meet rare costs, and later pairs may be shorter


@dataclass(frozen=True)
class Measurement:
    plan: Plan
    sides: Sequence[Sequence[Observation]]  # one for each name that the case reported
    seconds: float = 0.0  # that it took, without compilation
    short_of_cores: bool = False  # its threads had no cores to themselves
    habits: Habits = Habits()

    @property
    def failure(self) -> str | None:
        """Return the message of a side that failed or was skipped."""
        results = (seen.result for side in self.sides for seen in side)
        return next((result.message for result in results if result.ended_early), None)


class Rounds:
    """Measures one side, or two side by side. Leaving the `with` block ends every worker."""

    def __init__(
        self, project: Project, sides: Sequence[Side], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._folders = contextlib.ExitStack()
        self.runners = [
            SideRunner(
                side, project, self._folders.enter_context(working_folder(side, project.root))
            )
            for side in sides
        ]
        self.completed = 0
        self.control_seconds: list[float] = []  # of the last side, one for each early round
        self.clock = clock
        self.on_case: Callable[[str], None] = lambda name: None  # hears of each before it runs
        self._random = random.Random()
        self._cores = usable_cores()
        self._pool = WorkerPool(self.runners, self._random)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        with self._folders:
            self._pool.close(graceful=error_type is None)

    def discover(self) -> list[dict[str, Listing]]:
        """List each side's cases. The workers that list them go on to run the first round."""
        return self._pool.discover()

    def require_all_code_replayable(self) -> None:
        for runner in reversed(self.runners):
            runner.require_all_replayable()

    def run(self, plans: Sequence[Plan]) -> Iterator[Measurement]:
        """Run one round. Cases with equal numbers of threads share workers, whose pools fit."""
        batches: dict[int, list[Plan]] = defaultdict(list)
        for plan in plans:
            batches[self._threads(plan)].append(plan)
        for index, (threads, batch) in enumerate(sorted(batches.items())):
            yield from self._run_batch(batch, threads, with_controls=index == 0)
        self.completed += 1
        # One core may have a worse neighbour, or hand out worse pages. The sides swap places in
        # each round, and if the cores did too, a side would always set up on the same one.
        if self.completed % 2 == 0:
            self._cores = [*self._cores[1:], self._cores[0]]

    def end_workers(self) -> None:
        self._pool.retire()

    def _run_batch(
        self, plans: Sequence[Plan], threads: int, *, with_controls: bool
    ) -> Iterator[Measurement]:
        listings = [listing for plan in plans for listing in plan.listings if listing]
        needs = Needs(threads, frozenset(it.file for it in listings), audit=not self.completed)
        control = Listing(MEMORY_CONTROL.name, control=True)
        control_plan = Plan("", (*[None] * (len(self.runners) - 1), control))
        order = list(plans)
        if with_controls and self.completed < _CONTROLLED_ROUNDS:
            order += [control_plan] * (1 + len(plans) // _CASES_BETWEEN_CONTROLS)
        self._random.shuffle(order)
        self._pool.workers(needs)
        # Workers for threaded cases cannot start on spare cores, or their pools would be too small.
        if len(self.runners) > 1 and threads == 1 and len(self._cores) > 1:
            self._pool.start_ahead(dataclasses.replace(needs, audit=False), self._cores[1:])
        control_seconds: list[float] = []
        for plan in order:
            if plan is not control_plan:
                yield self._measure(plan, needs)
            else:
                [seen] = self._measure(plan, needs).sides[-1]
                control_seconds += seen.result.samples[0] if seen.result.samples else ()
        self.control_seconds += [statistics.median(control_seconds)] if control_seconds else []
        self._pool.retire()

    def _threads(self, plan: Plan) -> int:
        """Both sides get the larger claim, so that lowering it cannot hide lost parallelism."""
        cores = len(self._cores)
        claims = [plan.habits.threads_for(listing) for listing in plan.listings if listing]
        return max(cores if claim == "all" else min(claim, cores) for claim in claims)

    def _measure(self, plan: Plan, needs: Needs) -> Measurement:
        self.on_case(plan.name)
        turns, threads = self._turns(plan, needs), self._threads(plan)
        crowded = scheduling.are_crowded(self._cores[:threads])
        conditions = Conditions(
            self._cores,
            threads,
            plan.seconds,
            plan.verifying,
            plan.tracing,
            plan.habits.background,
            needs.for_probes,
            crowded,
        )
        began = self.clock()
        seen = take_turns(turns, conditions)
        endings = [turn.ended for turn in turns.values() if turn.ended]
        compile_seconds = max((ended.compile_ns for ended in endings), default=0) / 1e9
        seconds = max(0, self.clock() - began - compile_seconds)
        self._pool.note_use(
            endings, background=any(it.background for s in seen.values() for it in s)
        )
        sides: list[Sequence[Observation]] = [()] * len(self.runners)
        for index, turn in turns.items():
            sides[index] = labelled(seen[index], turn.listing, threads, seconds / len(turns))
        habits = Habits(plan.habits.background or any(it.background for s in sides for it in s))
        lacked_cores = self._lacked_cores(plan, crowded_before=crowded)
        return Measurement(plan, sides, seconds, lacked_cores, habits)

    def _turns(self, plan: Plan, needs: Needs) -> dict[int, Turn]:
        """Return the turns by side. The side that goes first changes with every round or probe."""
        workers, last = self._pool.workers(needs), len(self.runners) - 1
        count = self.completed
        sides = sorted(range(last + 1), reverse=bool(count % 2))
        return {
            side: Turn(self.runners[side], workers[side], listing, plan.slowdown * (side == last))
            for side in sides
            if (listing := plan.listings[side])
        }

    def _lacked_cores(self, plan: Plan, *, crowded_before: bool) -> bool:
        if not any(it and it.threads != 1 and not it.self_timed for it in plan.listings):
            return False
        threads = self._threads(plan)
        return crowded_before or threads == 1 or scheduling.are_crowded(self._cores[:threads])
