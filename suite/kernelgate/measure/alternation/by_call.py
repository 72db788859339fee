"""Measures a case that times itself, for which a whole call stands for a slice.

Where the case offers the loop behind a result, the sides wait there and time it in slices.
"""

import dataclasses
import itertools
import time
from collections import Counter
from collections.abc import Sequence

from kernelgate.judge.pairs import Observation
from kernelgate.measure import observations
from kernelgate.measure.alternation import Conditions, Turn, by_slice
from kernelgate.measure.pace import Pace
from kernelgate.results.model import CaseResult, Status
from kernelgate.worker.protocol import Ended, Finish, Interim, Reported

_CALLS = 4
_CASE_SECONDS = 0.25  # a slow case gets fewer calls


def measure(turns: Sequence[Turn], conditions: Conditions) -> list[list[Observation]]:
    sides = [_Caller(turn, conditions, paired=len(turns) > 1) for turn in turns]
    for turn in turns:
        turn.worker.suspend()
    order, began = list(sides), time.monotonic()
    for count in itertools.count(1):
        has_waited = _call(order, conditions)
        seconds = (time.monotonic() - began) / len(turns)
        if conditions.once or not all(side.can_repeat for side in sides):
            break
        if conditions.narrows and not any(turn.ended and turn.ended.is_parallel for turn in turns):
            for side in sides:
                side.cores = conditions.cores[:1]
        is_enough = seconds >= conditions.seconds and (count >= _CALLS or seconds > _CASE_SECONDS)
        if all(side.is_all_sliced for side in sides) or (is_enough and not has_waited):
            break
        if not all(turn.worker.renew() for turn in turns if turn.listing.fresh):
            break
        order.reverse()
    return [side.observations(seconds) for side in sides]


def _call(sides: Sequence["_Caller"], conditions: Conditions) -> bool:
    """Take the sides through one call each, in turns. Tell whether any waited for slices."""
    # Peak memory is gated, and would count as lost when a result no longer comes with a loop.
    untraced = dataclasses.replace(conditions, tracing=False, narrows=False)
    has_waited = False
    for side in sides:
        side.start()
    while waiting := [side for side in sides if side.waits_at]:
        has_waited = True
        loops = [dataclasses.replace(side.turn, ended=None) for side in waiting]
        measured = by_slice.measure(loops, untraced)
        for side, loop, [seen] in zip(waiting, loops, measured, strict=True):
            side.add_slices(seen, loop.ended)
        for side in waiting:
            side.resume()
    return has_waited


class _Caller:
    """One side's calls of the case. Only the first of them waits at its loops."""

    def __init__(self, turn: Turn, conditions: Conditions, *, paired: bool) -> None:
        self.turn = turn
        self.waits_at = ""  # the name of the result whose loop is on offer
        self.can_repeat = True
        self._conditions = conditions
        self.cores = conditions.cores[: conditions.threads]
        self._paired = paired
        self._calls: list[dict[str, CaseResult]] = []
        self._sliced: dict[str, Observation] = {}
        self._name_counts: Counter[str] = Counter()  # in the current call

    @property
    def is_all_sliced(self) -> bool:
        return self._calls[0].keys() == self._sliced.keys()

    def start(self) -> None:
        self._calls.append({})
        self._name_counts.clear()
        self.turn.worker.pin(self.cores)
        self.turn.start(self._conditions)
        self._listen()

    def add_slices(self, seen: Observation, ended: Ended | None) -> None:
        """A loop that gave up leaves the case's own time standing. An error ends the case."""
        if ended and ended.error:
            self._end(ended)
            return
        self.turn.worker.suspend()
        if seen.result.status is Status.TIMED:
            reported = self._calls[0][self.waits_at]
            result = dataclasses.replace(
                reported,
                wall_seconds=seen.result.wall_seconds,
                cpu_seconds=seen.result.cpu_seconds,
                samples=seen.result.samples,
                paces=seen.result.paces,
                iterations=seen.result.iterations,
            )
            self._sliced[self.waits_at] = dataclasses.replace(seen, result=result)

    def resume(self) -> None:
        if self.waits_at:
            self.turn.worker.pin(self.cores)
            self.turn.worker.send(Finish())
            self._listen()

    def observations(self, seconds: float) -> list[Observation]:
        seen = []
        for name in {name: None for call in self._calls for name in call}:
            results = [call[name] for call in self._calls if name in call]
            if self._sliced:  # a time from the first call may include the wait for slices
                results = results[1:] or results
            joined = observations.within_process(results)
            is_sliced = name in self._sliced and joined.status is Status.TIMED
            seen.append(self._sliced[name] if is_sliced else Observation(joined, seconds))
        return seen

    def _listen(self) -> None:
        worker, reports = self.turn.worker, []
        while isinstance(reply := worker.receive(), Interim):
            reports.append(reply.report)
            if reply.has_loop and len(self._calls) == 1:
                self._add_reports(reports)
                self.waits_at = next(reversed(self._calls[-1]))
                return
            if reply.has_loop:
                worker.send(Finish())
        assert isinstance(reply, Ended)
        self._add_reports([*reports, *(reply.reports or ())], has_error=bool(reply.error))
        self._end(reply)

    def _end(self, ended: Ended) -> None:
        self.turn.ended, self.waits_at = ended, ""
        fault = "" if self._calls[0] else "it reported no result"
        if unmeasured := observations.failure(self.turn.listing.name, ended, fault):
            self._add(unmeasured)
        self.can_repeat = bool(self._calls[-1]) and not unmeasured

    def _add_reports(self, reports: Sequence[Reported], *, has_error: bool = False) -> None:
        if not has_error:  # which may be the worker's death
            self.turn.worker.suspend()
        if not reports:
            return
        paces = Pace(self.cores).conclude(contended=self._conditions.crowded, paired=self._paired)
        for report in reports:
            self._add(observations.reported(report, paces))

    def _add(self, result: CaseResult) -> None:
        """A name that comes again in one call is numbered, a failure's as well."""
        name = result.name
        while name in self._calls[-1]:
            self._name_counts[result.name] += 1
            name = f"{result.name} ({self._name_counts[result.name] + 1})"
        self._calls[-1][name] = dataclasses.replace(result, name=name)
