"""Estimates how long the rounds that are planned will take."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

from kernelgate.gate.case_log import CaseLog

# Costs span three orders of magnitude, so one case that has not run may outlast all the others.
_LEAST_SHARE_KNOWN = 0.95


class Forecast:
    """Adds up what each case's next round should take, or else what the baseline says."""

    def __init__(
        self,
        recorded_seconds: Mapping[str, float],
        sides: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._recorded_seconds = {
            name: sides * seconds for name, seconds in recorded_seconds.items()
        }
        self._clock = clock

    def begin_round(self, logs: Sequence[CaseLog], round_count: int) -> None:
        self._round_count = round_count
        self._entries: dict[str, tuple[float | None, int]] = {}
        self._known_seconds = self._longest_seconds = 0.0
        self._known_steps = self._unknown_steps = 0
        self._longest = ""  # the case with most left to do
        # Starting workers takes time too, which no case accounts for.
        self._overhead_seconds, self._steps_with_overhead = 0.0, 0
        self._last_step = self._clock()
        for log in logs:
            self._enter(log)

    def seconds_left_after(self, log: CaseLog, width: int = 1) -> float | None:
        """Take note of a case's latest round. Return None while too little is known.

        `width` is the number of batches that run side by side.
        """
        now = self._clock()
        if log.rounds > 1 and width == 1:  # A first round compiles, and later ones do not.
            self._overhead_seconds += now - self._last_step - (log.seconds or 0)
            self._steps_with_overhead += 1
        self._last_step = now
        self._count(*self._entries[log.task.name], sign=-1)
        self._enter(log)
        steps = self._known_steps + self._unknown_steps
        if self._known_steps < _LEAST_SHARE_KNOWN * steps:
            return None
        seconds = max(0.0, self._known_seconds) * steps / max(1, self._known_steps)
        rounds = math.ceil(self._steps_with_overhead / len(self._entries))
        overhead = max(0.0, self._overhead_seconds) / max(1, rounds) * (steps // len(self._entries))
        return max(seconds / width + overhead, self._longest_seconds)

    def _enter(self, log: CaseLog) -> None:
        name = log.task.name
        seconds = self._recorded_seconds.get(name)
        if log.seconds is not None:
            seconds = max(0.0, log.seconds - log.passing_seconds)
        steps = (self._round_count - log.rounds) * log.can_run
        self._entries[name] = seconds, steps
        self._count(seconds, steps, sign=1)
        if name == self._longest or steps * (seconds or 0) > self._longest_seconds:
            self._longest, self._longest_seconds = name, steps * (seconds or 0)

    def _count(self, seconds: float | None, steps: int, *, sign: int) -> None:
        if seconds is None:
            self._unknown_steps += sign * steps
        else:
            self._known_steps += sign * steps
            self._known_seconds += sign * steps * seconds
