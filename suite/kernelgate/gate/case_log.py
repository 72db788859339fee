"""What the rounds have measured of one listed case."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kernelgate.judge.cases import match_names
from kernelgate.judge.paired import MEMORY_QUANTITIES, Criteria, needs_long_pair, needs_memory
from kernelgate.judge.pairs import Pair, pair_of
from kernelgate.judge.policy import Policy
from kernelgate.measure.alternation.by_slice import USUAL_WATCH_SECONDS
from kernelgate.measure.observations import combine
from kernelgate.measure.rounds import Habits, Measurement, Plan
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult
from kernelgate.results.quantities import LEAK, TIME

# A long pair meets a cost that comes every 100 ms about three times.
LONG_SECONDS = 0.3


@dataclass(frozen=True)
class Task:
    """One case as each side lists it; None where a side does not."""

    name: str
    listings: tuple[Listing | None, ...]
    old_name: str = ""  # what the first of two sides calls it
    slowdown: float = 0.0  # extra work for the last side, in calibration


class CaseLog:
    """A case that times itself may report under several names, so all is kept by name."""

    def __init__(self, task: Task, policy: Policy) -> None:
        self.task = task
        self.habits = Habits()
        self.short_of_cores = False
        self.seconds: float | None = None  # that its next round should take
        self._policy = policy
        self.restart()

    def restart(self) -> None:
        self.rounds = 0
        self.pairs: dict[str, list[Pair]] = defaultdict(list)
        self._seen: list[dict[str, list[CaseResult]]] = [
            defaultdict(list) for _ in self.task.listings
        ]

    @property
    def can_run(self) -> bool:
        return self._listings()[-1] is not None

    @property
    def is_paired(self) -> bool:
        return None not in self._listings()

    def results(self, side: int = -1) -> dict[str, CaseResult]:
        return {name: combine(results) for name, results in self._seen[side].items()}

    def history(self, side: int = -1) -> list[CaseResult]:
        """Return each process's own results."""
        return [result for results in self._seen[side].values() for result in results]

    def plan(self, *, seconds: float = 0.0, verifying: bool = False, tracing: bool = False) -> Plan:
        least_seconds = self._policy.min_time_for(self.task.name) or 0.0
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
        is_long = not self.rounds or any(needs_long_pair(it, criteria) for it in series)
        is_long |= following == LEAK
        if is_long:
            seconds = LONG_SECONDS if self.rounds else first_seconds
        # One pair has to show a difference before a slow case is traced again.
        enough = 1 if (self.seconds or 0) > 2 * LONG_SECONDS else 2
        tracing = self.rounds < enough or any(needs_memory(it, criteria) for it in series)
        tracing |= is_long or following in MEMORY_QUANTITIES
        plan = self.plan(seconds=seconds, verifying=not self.rounds, tracing=tracing)
        return dataclasses.replace(plan, long=is_long)

    def add(self, measurement: Measurement) -> None:
        self.habits = measurement.habits
        self.rounds += 1
        watched = sum(seen.watched_seconds for side in measurement.sides for seen in side)
        plan = measurement.plan
        sides = len(measurement.sides)
        extra = max(0, min(watched, plan.seconds * sides) - USUAL_WATCH_SECONDS * sides) * plan.long
        self.seconds = max(0.0, measurement.seconds - 0.9 * extra)
        self.short_of_cores |= measurement.short_of_cores
        for results, observations in zip(self._seen, measurement.sides, strict=True):
            for seen in observations:
                results[seen.result.name].append(seen.result)
        is_long = plan.long or plan.seconds >= LONG_SECONDS
        for name, pair in self._pairs_in(measurement, long=is_long).items():
            self.pairs[name].append(pair)

    def _pairs_in(self, measurement: Measurement, *, long: bool) -> dict[str, Pair]:
        if len(measurement.sides) < 2:
            return {}
        old, new = ({seen.result.name: seen for seen in side} for side in measurement.sides)
        pairs = {
            name: pair_of(old[old_name], new[name], long=long)
            for name, old_name in match_names(old, new, self._policy).items()
            if name in new
        }
        return {name: pair for name, pair in pairs.items() if pair.log_ratios}

    def _listings(self) -> tuple[Listing | None, ...]:
        """Leave out a side that has given up, and the old one of a case that was redefined."""
        listings = [
            None if _has_given_up(list(seen.values())) else listing
            for listing, seen in zip(self.task.listings, self._seen, strict=True)
        ]
        old, new = self.task.listings[0], self.task.listings[-1]
        if old and new and old.version != new.version:
            listings[0] = None
        return tuple(listings)


def _has_given_up(reported: Sequence[Sequence[CaseResult]]) -> bool:
    return bool(reported) and all(any(it.ended_early for it in seen) for seen in reported)
