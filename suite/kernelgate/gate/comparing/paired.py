"""Measures two sides in pairs of processes until each case is decided."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.places import place_for
from kernelgate.gate.case_log import LONG_SECONDS, CaseLog, Task
from kernelgate.gate.comparing.stray_reads import LentReads, StrayReads
from kernelgate.gate.recording import Recorder
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.scope import Scope
from kernelgate.gate.selection import listed_name, select, take_shard
from kernelgate.judge import why
from kernelgate.judge.cases import match_names
from kernelgate.judge.paired import LOOKS, SURE_PAIRS, Criteria, Decision, decide
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import fingerprint, pairing_key
from kernelgate.judge.waivers import wants_more_pairs
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.results.model import CaseResult, Run, Selection
from kernelgate.settings.project import Project

# The first pairs share this much time a side, which lets 20 cases show a cost every 100 ms.
_SCREENING_SECONDS = 3.0
# Late rounds hold few cases, and starting their workers costs more than watching them for longer.
_LATE_ROUND_SECONDS = 0.5
_LATE_CASE_SECONDS = 0.1
_COSTLY_ROUND_SECONDS = 8.0


@dataclass(frozen=True)
class PairedRun:
    logs: Sequence[CaseLog]
    decisions: Mapping[str, Decision]  # by reported name
    stored: Mapping[str, Sequence[CaseResult]]  # the baseline file's results, by listed name
    run: Run  # the new side's results
    known_names: frozenset[str]  # of either side or the baseline file, selected or not
    notes: tuple[Reason, ...]
    unaffected: Sequence[str] = ()  # the reported names of the cases that were left out
    read_changed_data: bool = False  # a changed file outside the source was opened
    # These are edited benchmarks, of which today's version shows no slowdown, or may show one.
    redefined: frozenset[str] = frozenset()
    rejudged: frozenset[str] = frozenset()
    on_old_source: Mapping[str, Decision] | None = None  # by today's suite, once that has run


@dataclass(frozen=True)
class _Choice:
    tasks: Sequence[Task]  # of this shard
    selection: Selection
    count: int  # of the selected cases, in all shards
    known_names: Collection[str]


def measure_pairs(
    project: Project,
    old: Side,
    new: Side,
    request: Request,
    monitor: Monitor,
    *,
    recorded: Run | None = None,
    scope: Scope | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> PairedRun:
    """`recorded` is the baseline file, if any: a case that it holds must still be accounted for."""
    stored: dict[str, list[CaseResult]] = {}
    for result in recorded.cases.values() if recorded else ():
        stored.setdefault(listed_name(result), []).append(result)
    scope = scope or Scope()

    def unaffected(task: Task) -> Sequence[str]:
        return scope.unaffected_names(task, stored.get(task.old_name, ()))

    with (
        Rounds(project, [old, new], clock) as rounds,
        place_for(rounds, request, monitor, scope) as place,
        contextlib.closing(LentReads(project, old, new)) as lent_reads,
        contextlib.closing(StrayReads(project, old)) as stray_reads,
    ):
        listings: Sequence[Mapping[str, Listing]] = [scope.listings] * 2
        chosen = _choose(project.policy, listings, stored, request) if scope.listings else None
        if chosen is None or not all(map(unaffected, chosen.tasks)):
            listings = place.discover()
            rounds.require_all_code_replayable()
            chosen = _choose(project.policy, listings, stored, request)
        selection = chosen.selection
        if selection.shard:  # `merge` refuses unequal plans, and so shards of different code
            plan = fingerprint(selection.shard_plan, old.identity.trees, new.identity.trees)
            selection = dataclasses.replace(selection, shard_plan=plan)
        logs = [CaseLog(task, project.policy) for task in chosen.tasks if not unaffected(task)]
        recorder = Recorder(project, place, logs, selection, request, monitor)
        looks = _Looks(recorder, logs, chosen.count, project.policy, request, clock)
        if logs and scope.is_narrowed and scope.is_tracing:
            looks.take_first_pair()  # which is traced
            lent_reads.close()
            scope.keep(listings[-1], logs)
            logs[:] = [log for log in logs if not unaffected(log.task)]
        measured = {log.task.name for log in logs}
        left_out = [
            n for task in chosen.tasks if task.name not in measured for n in unaffected(task)
        ]
        notes = looks.take() if logs else ()
        rounds.require_all_code_replayable()
        stray_reads.close()  # Keeping the trace opens the edited files.
        lent_reads.close()
        if not scope.is_narrowed:
            scope.keep(listings[-1], logs)
    ran = [log.task.listings[0] for log in logs if log.pairs and log.task.listings[0]]
    stray_reads.require_none(ran, started_child=rounds.runners[0].started_child)

    # In today's environment, the baseline's recorded packages are no part of what it stands for.
    old_packages = recorded.packages if recorded and old.python != new.python else {}
    run = dataclasses.replace(
        recorder.finish(), paired_with=pairing_key(old.identity.trees, old_packages)
    )
    decisions = {name: it for log in logs for name, it in looks.decisions(log).items()}
    known_names = frozenset({*listings[0], *chosen.known_names, *stored, *run.cases})
    notes = (*scope.notes, *lent_reads.notes, *notes, *place.notes())
    # Nothing here sees which files a cluster opens.
    has_data = bool(stray_reads.changed_data(opened_only=not request.cluster))
    return PairedRun(logs, decisions, stored, run, known_names, notes, left_out, has_data)


@dataclass(frozen=True)
class _Planner:
    """Holds what any part of the suite must know of the whole, and travels with each batch."""

    policy: Policy
    strict: bool
    # Counting the cases of every shard and batch keeps the false-alarm rate for the whole.
    case_count: int
    measured_count: int  # of the cases that share the time for screening

    def criteria(self, name: str, costly: bool = False) -> Criteria:
        threshold = self.policy.threshold_for(name)
        return Criteria(threshold, self.case_count, self.policy.gated, self.strict, costly)

    def plan(self, log: CaseLog, cases_in_round: int) -> Plan:
        first_seconds = min(LONG_SECONDS, _SCREENING_SECONDS / self.measured_count)
        late_seconds = min(_LATE_CASE_SECONDS, _LATE_ROUND_SECONDS / cases_in_round)
        seconds = late_seconds if log.rounds >= SURE_PAIRS else 0.0
        return log.plan_pair(self.criteria(log.task.name), first_seconds, seconds)


class _Looks:
    """Takes the undecided cases from one look to the next, while the budget lasts.

    Batches only measure. Every look is taken here, once, however the work was divided.
    """

    def __init__(
        self,
        recorder: Recorder,
        logs: Sequence[CaseLog],
        case_count: int,
        policy: Policy,
        request: Request,
        clock: Callable[[], float],
    ) -> None:
        self._recorder = recorder
        self._logs = logs
        self._listed_count = self._case_count = case_count
        self._policy = policy
        self._request = request
        self._clock = clock
        self._deadline = math.inf

    @property
    def _planner(self) -> _Planner:
        return _Planner(self._policy, self._request.strict, self._case_count, len(self._logs))

    def take_first_pair(self) -> None:
        batch = Batch(self._logs, 1, self._planner.plan)
        self._recorder.measure("Finding what the edit reaches", batch)

    def take(self) -> tuple[Reason, ...]:
        """Measure, and return notes on what was left unchecked."""
        batch = Batch(self._logs, LOOKS[0], self._planner.plan)
        self._recorder.measure("Measuring in pairs", batch)
        undecided = list(self._logs)
        for pairs in LOOKS[1:]:
            self._count_names()
            undecided = list(filter(self._wants_more, undecided))
            if not undecided or self._seconds_left() <= 0:
                break
            batch = Batch(undecided, pairs, self._planner.plan, self._seconds_left())
            self._recorder.measure(f"Up to {pairs} pairs for {len(undecided)} undecided", batch)
            if pairs == SURE_PAIRS:
                self._deadline = self._clock() + self._request.budget_seconds
        self._count_names()
        notes: list[Reason] = []
        if self._seconds_left() <= 0 and undecided:
            notes.append(why.OutOfBudget(self._request.budget_seconds, len(undecided)))
        return tuple(notes)

    def decisions(self, log: CaseLog) -> dict[str, Decision]:
        # Only a suite that takes long as a whole has anything to gain by haste.
        costly = (log.seconds or 0) * len(self._logs) > _COSTLY_ROUND_SECONDS
        criteria = self._planner.criteria
        return {name: decide(it, criteria(name, costly)) for name, it in log.pairs.items()}

    def _count_names(self) -> None:
        """A case that times itself may report several names, each of which is judged."""
        further = sum(max(0, len(log.pairs) - 1) for log in self._logs)
        self._case_count = self._listed_count + further

    def _wants_more(self, log: CaseLog) -> bool:
        if not log.can_run or log.rounds < LOOKS[0]:
            return log.can_run
        return log.is_paired and any(
            wants_more_pairs(decision, self._policy.waiver_for(name, date.today()), log.rounds)
            for name, decision in self.decisions(log).items()
        )

    def _seconds_left(self) -> float:
        return self._deadline - self._clock()


def _choose(
    policy: Policy,
    listings: Sequence[Mapping[str, Listing]],
    stored: Mapping[str, Sequence[CaseResult]],
    request: Request,
) -> _Choice:
    tasks, tags = _match(policy, listings[0], listings[1], stored, request)
    broken = [name for name, task in tasks.items() if any(it and it.error for it in task.listings)]
    selected = select(tags, request, always=broken)
    names, selection = take_shard(selected, request)
    return _Choice([tasks[name] for name in names], selection, len(selected), tags.keys())


def _match(
    policy: Policy,
    old: Mapping[str, Listing],
    new: Mapping[str, Listing],
    stored: Mapping[str, Sequence[CaseResult]],
    request: Request,
) -> tuple[dict[str, Task], dict[str, tuple[str, ...]]]:
    """Make a task, with its tags, of every name that either side or the baseline file knows."""
    old_names = match_names({**stored, **old}, new, policy)
    tasks, tags = {}, {}
    for name in {**new, **old_names}:
        old_name = old_names.get(name, name)
        before, after = old.get(old_name), new.get(name)
        if before and not after and (file := new.get(before.file)) and file.error:
            after = dataclasses.replace(before, error=f"{file.name} cannot be imported")
        tasks[name] = Task(name, (before, after), old_name, request.slowdown)
        # Either side's tags select it, so that dropping a tag cannot hide a case.
        tagged: list[Listing | CaseResult] = [
            *filter(None, (before, after)),
            *stored.get(old_name, ()),
        ]
        tags[name] = tuple({tag for holder in tagged for tag in holder.tags})
    return tasks, tags
