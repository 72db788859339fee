"""A batch: some cases, and the rounds that they are to be taken through."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kernelgate.gate.case_log import CaseLog
from kernelgate.measure.rounds import Plan, Rounds


@dataclass(frozen=True)
class Batch:
    """It may travel to another process, so its functions must be ones that can be pickled."""

    logs: Sequence[CaseLog]
    round_count: int  # that each case is brought to
    plan: Callable[[CaseLog, int], Plan]  # is told how many cases a round has
    budget_seconds: float = math.inf
    cases_elsewhere: int = 0  # in the other parts of the batch that this one was cut from

    def due(self) -> list[CaseLog]:
        return [log for log in self.logs if log.can_run and log.rounds < self.round_count]

    def updated(self, logs: Iterable[CaseLog]) -> "Batch":
        """Return the batch with these later logs of its cases."""
        later = {log.task.name: log for log in logs}
        return dataclasses.replace(self, logs=[later.get(log.task.name, log) for log in self.logs])

    def run(self, rounds: Rounds) -> Iterator[CaseLog]:
        """Measure, and yield a case's log after each of its rounds."""
        deadline = rounds.clock() + self.budget_seconds
        logs = {log.task.name: log for log in self.logs}
        while due := self.updated(logs.values()).due():
            plans = [self.plan(log, len(due) + self.cases_elsewhere) for log in due]
            another_follows = any(log.rounds + 1 < self.round_count for log in due)
            for measurement in rounds.run(plans, another_follows=another_follows):
                name = measurement.plan.name
                logs[name] = logs[name].after(measurement)
                yield logs[name]
                if rounds.clock() >= deadline:
                    return
