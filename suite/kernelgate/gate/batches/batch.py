"""A batch: some cases, and the rounds that they are to be taken through."""

import math
from collections.abc import Callable, Sequence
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

    def run(self, rounds: Rounds, on_round: Callable[[CaseLog], None]) -> None:
        """Measure, calling `on_round` after each round of a case."""
        deadline = rounds.clock() + self.budget_seconds
        by_name = {log.task.name: log for log in self.logs}
        while due := self.due():
            plans = [self.plan(log, len(due) + self.cases_elsewhere) for log in due]
            for measurement in rounds.run(plans):
                log = by_name[measurement.plan.name]
                log.add(measurement)
                on_round(log)
                if rounds.clock() >= deadline:
                    return
