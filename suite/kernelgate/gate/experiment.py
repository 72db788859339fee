"""An experiment: cases measured on two variants, in pairs of processes, until each is decided.

Every flow that compares two versions chooses its variants and cases, and calls `measure_pairs`.
"""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.places import place_for
from kernelgate.gate.case_log import LONG_SECONDS, NEW, OLD, CaseLog, Task
from kernelgate.gate.recording import Recorder
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.stray_reads import StrayReads
from kernelgate.gate.unaffected import Scope
from kernelgate.judge import why
from kernelgate.judge.paired import LOOKS, SURE_PAIRS, Criteria, Decision, decide, is_in_doubt
from kernelgate.judge.policy import Policy
from kernelgate.judge.waivers import wants_more_pairs
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.results.model import Run, Selection
from kernelgate.results.quantities import TIME
from kernelgate.settings.project import Project

# The first pairs share this much time a side, which lets 20 cases show a cost every 100 ms.
_SCREENING_SECONDS = 3.0
# Most of a pair's noise comes from having few slices, and most of its cost from its processes.
# So a case in doubt is watched for longer: for its share of a round, within these bounds.
_DOUBT_ROUND_SECONDS = 0.5
_DOUBT_LEAST_SECONDS, _DOUBT_MOST_SECONDS = 0.05, 0.1
_COSTLY_ROUND_SECONDS = 8.0
_QUICK_PAIR_SECONDS = 0.3

Listings = Mapping[str, Listing]


@dataclass(frozen=True)
class Choice:
    """The cases to measure."""

    tasks: Sequence[Task]
    # The false-alarm rate is shared among this many, so that it holds over all shards.
    case_count: int = 1
    selection: Selection = field(default_factory=Selection)


@dataclass(frozen=True)
class Question:
    """What a flow wants to know. By default that is the gate's verdict on every case."""

    choose: Callable[[Listings, Listings], Choice]  # is given the old and the new side's cases
    # A case for which this is false after its first round is measured no further.
    pursues: Callable[[CaseLog], bool] | None = None
    # Replaces the gate's rule for stopping. It is given a reported name and the count of rounds.
    wants_more: Callable[[str, Decision, int], bool] | None = None
    following: str = TIME  # a quantity that every pair must measure
    narrow: Callable[[Sequence[Task]], Scope] | None = None  # finds the chosen cases to leave out


@dataclass(frozen=True)
class PairedRun:
    choice: Choice
    logs: Mapping[str, CaseLog]  # by listed name
    decisions: Mapping[str, Decision]  # by reported name
    run: Run  # the new side's results
    notes: tuple[Reason, ...]
    unaffected: Sequence[str] = ()  # the reported names of the cases that were left out
    unchecked: tuple[Reason, ...] = ()  # While there are any, no comparison may pass.


class PairsInterrupted(KeyboardInterrupt):
    """Holds the cases that had reached their first look, and the count of the others."""

    def __init__(self, so_far: PairedRun, unfinished: int) -> None:
        self.so_far, self.unfinished = so_far, unfinished


def measure_pairs(
    project: Project,
    sides: tuple[Side, Side],
    question: Question,
    request: Request,
    monitor: Monitor,
    *,
    clock: Callable[[], float] = time.monotonic,
) -> PairedRun:
    with (
        contextlib.ExitStack() as watches,
        Rounds(project, sides, clock) as rounds,
        place_for(rounds, request, monitor) as place,
    ):
        # Only from here, since packing the sides for a cluster reads the user's files.
        old_reads, new_reads = (
            watches.enter_context(
                contextlib.closing(StrayReads(project, side, runs_here=not request.cluster))
            )
            for side in sides
        )
        choice, scope = question.choose(*place.discover()), Scope()
        if question.narrow:
            rounds.end_workers()  # They may hold a port that the traced ones need.
            scope = question.narrow(choice.tasks)
        tasks = [task for task in choice.tasks if task.name not in scope.unaffected]
        logs = [CaseLog(task, project.policy) for task in tasks]
        recorder = Recorder(project, place, logs, choice.selection, request, monitor)
        looks = _Looks(recorder, question, choice.case_count, project.policy, request, clock)
        try:
            notes = looks.take()
        except KeyboardInterrupt:
            done = {name: log for name, log in recorder.logs.items() if _has_had_a_look(log)}
            decisions = {
                n: decision for log in done.values() for n, decision in looks.decisions(log).items()
            }
            so_far = PairedRun(choice, done, decisions, recorder.so_far(), ())
            raise PairsInterrupted(so_far, len(logs) - len(done)) from None
    logs, unchecked = list(recorder.logs.values()), []
    for index, reads in ((OLD, old_reads), (NEW, new_reads)):
        ran = [listing for log in logs if log.pairs and (listing := log.task.listings[index])]
        unchecked += reads.check(rounds.runners[index].provenance, ran)
    return PairedRun(
        choice,
        recorder.logs,
        {name: decision for log in logs for name, decision in looks.decisions(log).items()},
        recorder.finish(),
        (*scope.notes, *new_reads.notes(), *notes, *place.notes(), *rounds.runners[NEW].left_out()),
        [name for names in scope.unaffected.values() for name in names],
        tuple(dict.fromkeys(unchecked)),
    )


def _has_had_a_look(log: CaseLog) -> bool:
    return not log.can_run or log.rounds >= LOOKS[0]


@dataclass(frozen=True)
class _Planner:
    """Holds what any part of the suite must know of the whole, and travels with each batch."""

    policy: Policy
    strict: bool
    following: str
    case_count: int  # of every shard and batch
    measured_count: int  # of the cases that share the time for screening

    def criteria(self, name: str, costly: bool = False, quick: bool = False) -> Criteria:
        threshold = self.policy.threshold_for(name)
        return Criteria(threshold, self.case_count, self.policy.gated, self.strict, costly, quick)

    def plan(self, log: CaseLog, cases_in_round: int) -> Plan:
        first_seconds = min(LONG_SECONDS, _SCREENING_SECONDS / self.measured_count)
        criteria, seconds = self.criteria(log.task.name), 0.0
        if any(is_in_doubt(pairs, criteria) for pairs in log.pairs.values()):
            share = _DOUBT_ROUND_SECONDS / cases_in_round
            seconds = min(_DOUBT_MOST_SECONDS, max(_DOUBT_LEAST_SECONDS, share))
        return log.plan_pair(criteria, first_seconds, seconds, self.following)


class _Looks:
    """Takes the undecided cases from one look to the next, while the budget lasts.

    Batches only measure. Every look is taken here, once, however the work was divided.
    """

    def __init__(
        self,
        recorder: Recorder,
        question: Question,
        case_count: int,
        policy: Policy,
        request: Request,
        clock: Callable[[], float],
    ) -> None:
        self._recorder = recorder
        self._question = question
        self._listed_count = self._case_count = case_count
        self._policy = policy
        self._request = request
        self._clock = clock
        self._deadline = math.inf

    @property
    def _planner(self) -> _Planner:
        counts = self._case_count, len(self._recorder.logs)
        return _Planner(self._policy, self._request.strict, self._question.following, *counts)

    def take_first_pair(self, title: str) -> None:
        logs = list(self._recorder.logs.values())
        self._recorder.measure(title, Batch(logs, 1, self._planner.plan))

    def take(self) -> tuple[Reason, ...]:
        """Measure, and return notes on what was left unchecked."""
        logs, pursues = self._recorder.logs, self._question.pursues
        budget_seconds = self._request.budget_for(len(logs))
        if pursues:
            self.take_first_pair("Trying each case")
        undecided = list(filter(pursues, logs.values()))
        for pairs in LOOKS:
            if not undecided:
                break
            if (seconds_left := self._deadline - self._clock()) <= 0:
                return (why.OutOfBudget(budget_seconds, len(undecided)),)
            title = f"Up to {pairs} pairs for {len(undecided)} undecided"
            batch = Batch(undecided, pairs, self._planner.plan, seconds_left)
            self._recorder.measure("Measuring in pairs" if pairs == LOOKS[0] else title, batch)
            if pairs == SURE_PAIRS:
                self._deadline = self._clock() + budget_seconds
            # A case that times itself may report several names, each of which is judged.
            further = sum(max(0, len(log.pairs) - 1) for log in logs.values())
            self._case_count = self._listed_count + further
            undecided = list(filter(self._wants_more, (logs[log.task.name] for log in undecided)))
        return ()

    def decisions(self, log: CaseLog) -> dict[str, Decision]:
        # Only a suite that takes long as a whole has anything to gain by haste.
        costly = log.usual_seconds * len(self._recorder.logs) > _COSTLY_ROUND_SECONDS
        quick, criteria = log.usual_seconds < _QUICK_PAIR_SECONDS, self._planner.criteria
        return {
            name: decide(pairs, criteria(name, costly, quick)) for name, pairs in log.pairs.items()
        }

    def _wants_more(self, log: CaseLog) -> bool:
        if not log.can_run or log.rounds < LOOKS[0]:
            return log.can_run
        rule = self._question.wants_more or self._is_undecided
        decisions = self.decisions(log) if log.is_paired else {}
        return any(rule(name, decision, log.rounds) for name, decision in decisions.items())

    def _is_undecided(self, name: str, decision: Decision, rounds: int) -> bool:
        return wants_more_pairs(decision, self._policy.waivers_for(name, date.today()), rounds)
