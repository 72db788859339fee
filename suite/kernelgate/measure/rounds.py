"""Runs rounds: in each, fresh workers for every side go through the cases, and fork for each."""

import contextlib
import dataclasses
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from kernelgate.judge.pairs import Observation
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.measure.alternation.by_slice import is_slow
from kernelgate.measure.alternation.choice import labelled
from kernelgate.measure.client import Worker
from kernelgate.measure.cores import apart_from, usable_cores
from kernelgate.measure.entering import Visit, visit
from kernelgate.measure.pool import WorkerNeeds, WorkerPool
from kernelgate.measure.runner import Listing, SideRunner
from kernelgate.measure.scratch import with_scratch
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import scheduling
from kernelgate.worker.controls import MEMORY_CONTROL
from kernelgate.worker.frameworks import ASV, PYTEST
from kernelgate.worker.usage import Usage

_CONTROLLED_ROUNDS = 6
_CASES_BETWEEN_CONTROLS = 40
_UNKNOWN_THING = "something that only one can have"


@dataclass(frozen=True)
class Habits:
    """What a case's earlier rounds have shown, which decides how the next one is run."""

    background: bool = False  # its threads or children work between its slices too
    parallel: bool | None = None  # a side uses threads or children; None until it has run
    collision: str = ""  # a port or path that both sides need, so they take turns at the whole case
    slow: bool = False  # every timed call of each side was slow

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
    once: bool = False  # only set-up, the first call and the checks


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


@dataclass(frozen=True)
class CaseUsage:
    listing: Listing
    names: Sequence[str]  # under which it reports
    succeeded: bool
    imports: Sequence[Usage]  # what its process used before any case
    used: Sequence[Usage]  # by the case, and by the set-up that it shares with earlier ones


class Rounds:
    """Measures one side, or two side by side. Leaving the `with` block ends every worker."""

    def __init__(
        self, project: Project, sides: Sequence[Side], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._folders = contextlib.ExitStack()
        self.runners = [
            SideRunner(
                self._folders.enter_context(with_scratch(side)),
                project,
                lambda: self.on_compiling(),
            )
            for side in sides
        ]
        self.completed = 0
        self.control_seconds: list[float] = []  # of the last side, one for each early round
        self.clock = clock
        self.on_case: Callable[[str], None] = lambda name: None  # hears of each before it runs
        self.on_compiling: Callable[[], None] = lambda: None
        self._random = random.Random()
        self._cores = usable_cores()
        self._pool = WorkerPool(self.runners, self._random)
        self._claims = self._folders.enter_context(
            tempfile.TemporaryDirectory(prefix="kernelgate-")
        )
        self._own_failures: set[str | None] = set()  # which importing every file does not cure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        with self._folders:
            self._pool.close(graceful=error_type is None)

    def discover(self) -> list[dict[str, Listing]]:
        """List each side's cases. The workers that list them go on to run the first round."""
        frameworks = self.runners[-1].side.identity.frameworks.values()
        return self._pool.discover(len(self._cores) if {ASV, PYTEST} & {*frameworks} else 1)

    def run(self, plans: Sequence[Plan], *, another_follows: bool = False) -> Iterator[Measurement]:
        """Run one round. Cases with equal numbers of threads share workers, whose pools fit."""
        batches: dict[int, list[Plan]] = defaultdict(list)
        for plan in plans:
            if not _takes_turns(plan):
                batches[self._threads(plan)].append(plan)
        # The workers that listed the cases are used first.
        order = sorted(batches, key=lambda threads: (threads != self._pool.threads, threads))
        for index, threads in enumerate(order):
            yield from self._run_batch(
                batches[threads], threads, with_controls=index == 0, starts_ahead=another_follows
            )
        for plan in filter(_takes_turns, plans):
            self.on_case(plan.name)
            yield self._measure(plan, self._in_turns)[0]
        self.completed += 1
        # One core may have a worse neighbour, or hand out worse pages. The sides swap places in
        # each round, and if the cores did too, a side would always set up on the same one.
        if self.completed % 2 == 0:
            self._cores = [*self._cores[1:], self._cores[0]]

    def trace(self, side: int, listings: Sequence[Listing]) -> Iterator[CaseUsage]:
        """Run each case once on one side, in a process that has imported every suite file."""
        runner, waiting = self.runners[side], list(reversed(listings))
        conditions = Conditions(self._cores, len(self._cores), verifying=True, once=True)
        needs = WorkerNeeds(conditions.threads, audit=True)
        while waiting:
            with self._pool.alone(runner, needs, self._pool.new_seed()) as worker:
                runner.require_same_files(worker)
                imports = [file.usage for file in worker.files.values()]
                shared: list[Usage] = []
                while waiting and worker.alive and not worker.is_spent:
                    self.on_case((listing := waiting.pop()).name)
                    turns = {side: Turn(runner, worker, listing)}
                    done = visit(turns, {side: worker}, conditions, claims="")[side]
                    used = [ended.usage for ended in done.endings]
                    names = [seen.result.name for seen in done.observations]
                    yield CaseUsage(listing, names, done.failure is None, imports, [*shared, *used])
                    shared += used[:-1]  # later cases may rely on what this one's `prepare` made

    def end_workers(self) -> None:
        self._pool.retire()

    def _run_batch(
        self, plans: Sequence[Plan], threads: int, *, with_controls: bool, starts_ahead: bool
    ) -> Iterator[Measurement]:
        needs = self._needs(plans, threads)
        control = Listing(MEMORY_CONTROL.name, control=True)
        control_plan = Plan("", (*[None] * (len(self.runners) - 1), control))
        # A file's cases stay together and in their order, for the fixtures that they share.
        by_file: dict[frozenset[str], list[Plan]] = defaultdict(list)
        for plan in plans:
            by_file[_files_of([plan])].append(plan)
        groups = list(by_file.values())
        self._random.shuffle(groups)
        order = [plan for group in groups for plan in group]
        if with_controls and self.completed < _CONTROLLED_ROUNDS:
            for _ in range(1 + len(plans) // _CASES_BETWEEN_CONTROLS):
                order.insert(self._random.randint(0, len(order)), control_plan)
        workers = self._pool.workers(needs)
        # Workers for threaded cases cannot start on spare cores, or their pools would be too small.
        spare = apart_from(self._cores[0], self._cores)
        if starts_ahead and len(self.runners) > 1 and threads == 1 and spare:
            self._pool.start_ahead(dataclasses.replace(needs, audit=False), spare)
        control_seconds: list[float] = []
        forks = True
        for plan in order:
            self.on_case(plan.name)
            # Where every case needs a fresh process, that imports only the case's own file.
            forks &= not any(worker.is_spent for worker in workers)
            wanted = needs if forks else self._needs([plan], threads)
            workers = self._pool.workers(wanted)
            if plan is not control_plan:
                yield self._measure_or_remedy(plan, wanted)
            else:
                [seen] = self._together(plan, wanted)[0].sides[-1]
                control_seconds += seen.result.samples[0] if seen.result.samples else ()
        self.control_seconds += [statistics.median(control_seconds)] if control_seconds else []
        self._pool.retire()

    def _measure_or_remedy(self, plan: Plan, needs: WorkerNeeds) -> Measurement:
        """A case may fail only for a port that the other side holds, or for a file left out."""
        workers, is_partial = self._pool.workers(needs), self._pool.is_partial
        measurement, visits = self._together(plan, needs)
        if thing := next(
            (ending.collision for v in visits.values() for ending in v.endings if ending.collision),
            "",
        ):
            return self._measure(_colliding(plan, thing), self._in_turns)[0]
        failed = [
            side for side, visit in visits.items() if visit.failure is not None and visit.endings
        ]
        if not failed or plan.once or any(worker.timed_out for worker in workers):
            return measurement
        if len(failed) < len(visits) and self._runs_by_itself(plan, needs, failed[0], visits):
            if self._fails_again(plan, needs):
                return self._measure(_colliding(plan, _UNKNOWN_THING), self._in_turns)[0]
        elif is_partial and measurement.failure not in self._own_failures:
            whole = self._together(plan, dataclasses.replace(needs, files=None))[0]
            if whole.failure is not None:
                self._own_failures |= {measurement.failure, whole.failure}
                return measurement
            self._pool.close(graceful=True)
            if self._fails_again(plan, needs):
                self._pool.loads_all = True
                return whole
        return measurement

    def _runs_by_itself(
        self, plan: Plan, needs: WorkerNeeds, side: int, visits: Mapping[int, Visit]
    ) -> bool:
        """Try a side once while the other is not in the case."""
        listings = tuple(
            listing if index == side else None for index, listing in enumerate(plan.listings)
        )
        lone = dataclasses.replace(plan, listings=listings, once=True)
        if visits[side].entered:
            return self._together(lone, needs)[0].failure is None
        # What the other side set up before its fork lasts as long as its worker.
        return self._measure(lone, self._in_turns)[0].failure is None

    def _fails_again(self, plan: Plan, needs: WorkerNeeds) -> bool:
        """A failure that comes at random must stand, whatever a second try shows."""
        return self._together(plan, needs)[0].failure is not None

    def _together(self, plan: Plan, needs: WorkerNeeds) -> tuple[Measurement, dict[int, Visit]]:
        workers = dict(enumerate(self._pool.workers(needs)))
        # Claims cost an audit hook, so only a case's first pair makes them.
        is_first_pair = plan.habits.parallel is None and len(self._sides(plan)) > 1
        claims = self._claims if is_first_pair else ""

        def run(plan: Plan, conditions: Conditions) -> dict[int, Visit]:
            turns = {side: self._turn(plan, side, workers[side]) for side in self._sides(plan)}
            return visit(turns, workers, conditions, claims)

        return self._measure(plan, run)

    def _in_turns(self, plan: Plan, conditions: Conditions) -> dict[int, Visit]:
        """Take each side through the whole case, while no process of the other exists."""
        needs, seed = self._needs([plan], conditions.threads), self._pool.new_seed()
        visits: dict[int, Visit] = {}
        # Neither side could know whether the other needs the cores.
        conditions = dataclasses.replace(conditions, narrows=False)
        for side in self._sides(plan):
            with self._pool.alone(self.runners[side], needs, seed) as worker:
                self.runners[side].require_same_files(worker)
                turns = {side: self._turn(plan, side, worker)}
                visits |= visit(turns, {side: worker}, conditions, claims="")
        return visits

    def _measure(
        self, plan: Plan, run: Callable[[Plan, Conditions], dict[int, Visit]]
    ) -> tuple[Measurement, dict[int, Visit]]:
        threads, known = self._threads(plan), plan.habits
        is_auto = all(listing.threads == "auto" for listing in plan.listings if listing)
        cores = self._cores[:threads]
        crowded = scheduling.are_crowded(cores)
        conditions = Conditions(
            self._cores,
            threads,
            plan.seconds,
            plan.verifying,
            plan.tracing,
            known.background,
            crowded,
            narrows=is_auto and known.parallel is None,
            once=plan.once,
            slow=known.slow,
        )
        began = self.clock()
        visits = run(plan, conditions)
        loading_ns = max(sum(ending.loading_ns for ending in v.endings) for v in visits.values())
        seconds = max(0, self.clock() - began - loading_ns / 1e9)
        habits = Habits(
            known.background
            or any(
                observation.background for v in visits.values() for observation in v.observations
            ),
            known.parallel
            or any(ending.is_parallel for v in visits.values() for ending in v.endings),
            known.collision,
            all(
                is_slow(observation.result)
                for v in visits.values()
                for observation in v.observations
            ),
        )
        used = self._threads(dataclasses.replace(plan, habits=habits))
        sides: list[Sequence[Observation]] = [()] * len(self.runners)
        for side, listing in enumerate(plan.listings):
            if listing:
                seen = visits[side].observations
                sides[side] = labelled(seen, listing, used, seconds / len(visits))
        is_threaded = any(
            listing and habits.threads_for(listing) != 1 and (is_auto or not listing.self_timed)
            for listing in plan.listings
        )
        # The system's own threads take a core for a moment, as after a large `free`.
        lacked_cores = is_threaded and (threads == 1 or (crowded and scheduling.are_crowded(cores)))
        return Measurement(plan, sides, seconds, lacked_cores, habits), visits

    def _needs(self, plans: Sequence[Plan], threads: int) -> WorkerNeeds:
        return WorkerNeeds(threads, _files_of(plans), audit=not self.completed)

    def _threads(self, plan: Plan) -> int:
        """Both sides get the larger claim, so that lowering it cannot hide lost parallelism."""
        cores = len(self._cores)
        claims = [plan.habits.threads_for(listing) for listing in plan.listings if listing]
        return max(cores if claim == "all" else min(claim, cores) for claim in claims)

    def _sides(self, plan: Plan) -> list[int]:
        """List the sides that run a case. The one that goes first changes with every round."""
        sides = [side for side, listing in enumerate(plan.listings) if listing]
        return sorted(sides, reverse=bool(self.completed % 2))

    def _turn(self, plan: Plan, side: int, worker: Worker) -> Turn:
        listing, is_last = plan.listings[side], side == len(self.runners) - 1
        assert listing is not None
        return Turn(self.runners[side], worker, listing, plan.slowdown * is_last)


def _files_of(plans: Sequence[Plan]) -> frozenset[str]:
    return frozenset(listing.file for plan in plans for listing in plan.listings if listing)


def _takes_turns(plan: Plan) -> bool:
    return bool(plan.habits.collision) or any(
        listing and listing.collides for listing in plan.listings
    )


def _colliding(plan: Plan, thing: str) -> Plan:
    return dataclasses.replace(plan, habits=dataclasses.replace(plan.habits, collision=thing))
