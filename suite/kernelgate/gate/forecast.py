"""Estimates how long the rounds that are planned will take."""

from collections.abc import Mapping, Sequence

from kernelgate.gate.case_log import CaseLog

# A few cases say little of a suite whose costs span three orders of magnitude.
_LEAST_SHARE_KNOWN = 0.2


class Forecast:
    """Adds up what each case took last time without compiling, or else what the baseline says."""

    def __init__(self, recorded_seconds: Mapping[str, float], sides: int) -> None:
        self._recorded_seconds = {name: sides * it for name, it in recorded_seconds.items()}

    def begin_round(self, logs: Sequence[CaseLog], round_count: int) -> None:
        self._round_count = round_count
        self._entries: dict[str, tuple[float | None, int]] = {}
        self._known_seconds = 0.0
        self._known_steps = self._unknown_steps = 0
        for log in logs:
            self._enter(log)

    def seconds_left_after(self, log: CaseLog) -> float | None:
        """Take note of a case's latest round. Return None while too little is known."""
        self._count(*self._entries[log.task.name], sign=-1)
        self._enter(log)
        steps = self._known_steps + self._unknown_steps
        if self._known_steps < _LEAST_SHARE_KNOWN * steps:
            return None
        return max(0.0, self._known_seconds) * steps / max(1, self._known_steps)

    def _enter(self, log: CaseLog) -> None:
        seconds = self._recorded_seconds.get(log.task.name) if log.seconds is None else log.seconds
        self._entries[log.task.name] = seconds, (self._round_count - log.rounds) * log.can_run
        self._count(*self._entries[log.task.name], sign=1)

    def _count(self, seconds: float | None, steps: int, *, sign: int) -> None:
        if seconds is None:
            self._unknown_steps += sign * steps
        else:
            self._known_steps += sign * steps
            self._known_seconds += sign * steps * seconds
