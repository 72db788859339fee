"""What the rounds have measured of one listed case."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from kernelgate.judge.cases import match_names
from kernelgate.judge.paired import MEMORY_QUANTITIES, Criteria, needs_long_pair, needs_memory
from kernelgate.judge.pairs import Observation, Pair, pair_of
from kernelgate.judge.policy import Policy
from kernelgate.measure.alternation.by_slice import USUAL_WATCH_SECONDS
from kernelgate.measure.observations import combine
from kernelgate.measure.rounds import Habits, Measurement, Plan
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult
from kernelgate.results.quantities import LEAK, TIME

# A long pair meets a cost that comes every 100 ms about three times.
LONG_SECONDS = 0.3
OLD, NEW = 0, -1  # the indices of the sides; a run with one side has only the new one

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Task:
    """One case as each side lists it; None where a side does not."""

    name: str
    listings: tuple[Listing | None, ...]
    old_name: str = ""  # what the baseline calls it
    slowdown: float = 0.0  # extra work for the new side, in calibration


@dataclass(frozen=True, eq=False)
class CaseLog:
    """A case that times itself may report under several names, so all is kept by name."""

    task: Task
    policy: Policy
    rounds: int = 0
    habits: Habits = field(default_factory=Habits)
    rounds_short_of_cores: int = 0
    seconds: float | None = None  # that its next round should take
    passing_seconds: float = 0.0  # the part of those for work that seldom goes on, like tracing
    watching_seconds: float = 0.0  # and the part for a longer watch than usual
    pairs: Mapping[str, tuple[Pair, ...]] = field(default_factory=dict)
    # Each process's results, by side and name.
    seen: tuple[Mapping[str, tuple[CaseResult, ...]], ...] = ({}, {})

    @property
    def can_run(self) -> bool:
        return self._listings()[NEW] is not None

    @property
    def is_paired(self) -> bool:
        return None not in self._listings()

    @property
    def usual_seconds(self) -> float:
        """Return what a round costs, less any watching that the gate or the user has added."""
        return (self.seconds or 0) - self.watching_seconds

    def results(self, side: int = NEW) -> dict[str, CaseResult]:
        return {name: combine(results) for name, results in self.seen[side].items()}

    def history(self, side: int = NEW) -> list[CaseResult]:
        """Return each process's own results."""
        return [result for results in self.seen[side].values() for result in results]

    def has_run(self, side: int) -> bool:
        """Return whether any process of the side got to the end of the case."""
        return any(not result.ended_early for result in self.history(side))

    def plan(self, *, seconds: float = 0.0, verifying: bool = False, tracing: bool = False) -> Plan:
        least_seconds = self.policy.min_time_for(self.task.name) or 0.0
        return Plan(
            self.task.name,
            self._listings(),
            max(seconds, least_seconds),
            verifying,
            tracing,
            self.habits,
            self.task.slowdown,
        )

    def plan_pair(
        self, criteria: Criteria, first_seconds: float, seconds: float = 0.0, following: str = TIME
    ) -> Plan:
        """Plan what the rule asks of the next pair, and what the quantity `following` needs."""
        series = list(self.pairs.values())
        is_long = not self.rounds or any(
            needs_long_pair(observation, criteria) for observation in series
        )
        is_long |= following == LEAK
        if is_long:
            seconds = LONG_SECONDS if self.rounds else first_seconds
        # One pair has to show a difference before a slow case is traced again.
        enough = 1 if (self.seconds or 0) > 2 * LONG_SECONDS else 2
        tracing = self.rounds < enough or any(
            needs_memory(observation, criteria) for observation in series
        )
        tracing |= is_long or following in MEMORY_QUANTITIES
        plan = self.plan(seconds=seconds, verifying=not self.rounds, tracing=tracing)
        return dataclasses.replace(plan, long=is_long)

    @property
    def short_of_cores(self) -> bool:
        """Lost parallelism shows if most pairs had the cores."""
        return 2 * self.rounds_short_of_cores >= max(1, self.rounds)

    def after(self, measurement: Measurement) -> "CaseLog":
        """Return this log with one more round in it."""
        plan, count = measurement.plan, len(measurement.sides)
        sides = [*measurement.sides[:NEW], list(map(self._as_today, measurement.sides[NEW]))]
        watched = sum(seen.watched_seconds for side in sides for seen in side)
        extra = max(0, min(watched, plan.seconds * count) - USUAL_WATCH_SECONDS * count)
        is_long = plan.long or plan.seconds >= LONG_SECONDS
        return dataclasses.replace(
            self,
            rounds=self.rounds + 1,
            habits=measurement.habits,
            rounds_short_of_cores=self.rounds_short_of_cores + measurement.short_of_cores,
            # A long pair is seldom repeated, while a case in doubt is watched again.
            seconds=max(0.0, measurement.seconds - 0.9 * extra * plan.long),
            watching_seconds=0.0 if plan.long else extra,
            passing_seconds=max(
                (observation.passing_seconds for side in sides for observation in side), default=0
            ),
            pairs=_extended(self.pairs, self._pairs_in(sides, long=is_long)),
            seen=tuple(
                _extended(results, ((seen.result.name, seen.result) for seen in side))
                for results, side in zip(self.seen, sides, strict=False)
            ),
        )

    def _as_today(self, seen: Observation) -> Observation:
        """The old version of a renamed benchmark still reports its old name."""
        listing = self.task.listings[NEW]
        if listing is None or seen.result.name != listing.name or listing.name == self.task.name:
            return seen
        result = dataclasses.replace(seen.result, name=self.task.name)
        return dataclasses.replace(seen, result=result)

    def _pairs_in(
        self, sides: Sequence[Sequence[Observation]], *, long: bool
    ) -> list[tuple[str, Pair]]:
        if len(sides) < 2:
            return []
        old, new = ({seen.result.name: seen for seen in side} for side in sides)
        pairs = (
            (name, pair_of(old[old_name], new[name], long=long))
            for name, old_name in match_names(old, new, self.policy).items()
            if name in new
        )
        return [(name, pair) for name, pair in pairs if pair.log_ratios]

    def _listings(self) -> tuple[Listing | None, ...]:
        """Leave out a side that has given up."""
        return tuple(
            None if _has_given_up(list(seen.values())) else listing
            for listing, seen in zip(self.task.listings, self.seen, strict=False)
        )


def _extended(
    series: Mapping[str, tuple[_Item, ...]], items: Iterable[tuple[str, _Item]]
) -> dict[str, tuple[_Item, ...]]:
    extended = dict(series)
    for name, item in items:
        extended[name] = (*extended.get(name, ()), item)
    return extended


def _has_given_up(reported: Sequence[Sequence[CaseResult]]) -> bool:
    return bool(reported) and all(
        any(observation.ended_early for observation in seen) for seen in reported
    )
