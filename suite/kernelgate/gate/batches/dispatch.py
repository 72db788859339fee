"""Divides a batch, and hands the parts to nodes as their cores come free."""

import dataclasses
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.dividing import divide
from kernelgate.gate.batches.job import BatchDone, Ending, Order, Progress, Setting, Stopped
from kernelgate.gate.batches.nodes import Claim, Grant, Ledger, Node
from kernelgate.gate.case_log import CaseLog
from kernelgate.judge.pairs import Observation
from kernelgate.measure.rounds import Measurement, Rounds
from kernelgate.results.model import CaseResult, Status

_USUAL_CASE_SECONDS = 0.1
_MOST_SETBACKS = 3

News = tuple[int, Progress | Ending]  # with the number of the order that it is about


class Backend(Protocol):
    """Runs orders on nodes."""

    def nodes(self) -> Sequence[Node]:
        """Return the nodes that are ready, and raise if none can be expected."""

    def start(self, number: int, grant: Grant, order: Order) -> None: ...

    def wait(self) -> Sequence[News]:
        """Return what has happened, after a short wait if nothing has."""


@dataclass
class _Part:
    names: list[str]
    claim: Claim
    machine: str | None  # on which its cases began
    setbacks: int = 0  # since a case was last found to blame for one
    cautious: bool = False


class Dispatcher:
    """Keeps each case's latest log, from which a part that was lost starts again."""

    def __init__(
        self,
        backend: Backend,
        rounds: Rounds,
        start_seconds: float,
        recorded_seconds: Mapping[str, float],
    ) -> None:
        self.machines: dict[str, str] = {}  # by listed name
        self._backend = backend
        self._rounds = rounds
        self._start_seconds = start_seconds * len(rounds.runners)
        self._recorded_seconds = recorded_seconds
        runners = rounds.runners
        self._setting = Setting(
            runners[0].project,
            [runner.side for runner in runners],
            [runner.suite_files for runner in runners],
        )
        self._ledger = Ledger()
        self._numbers = itertools.count()
        self._logs: dict[str, CaseLog] = {}
        self._waiting: list[_Part] = []
        self._running: dict[int, tuple[_Part, Grant]] = {}
        self._memory_cores: dict[str, int] = {}
        self._suspects: set[str] = set()

    @property
    def width(self) -> int:
        return max(1, len(self._running))

    def run(self, batch: Batch) -> Iterator[CaseLog]:
        """Do what `Batch.run` does. A first round by itself tells what each case costs."""
        deadline = self._rounds.clock() + batch.budget_seconds
        self._logs = {log.task.name: log for log in batch.logs}
        untimed = [log for log in batch.due() if log.seconds is None]
        if untimed and batch.round_count > 1:
            yield from self._run(Batch(untimed, 1, batch.plan), deadline)
        yield from self._run(batch.updated(self._logs.values()), deadline)

    def _run(self, batch: Batch, deadline: float) -> Iterator[CaseLog]:
        self._ledger.update(self._backend.nodes())
        logs = batch.due()
        self._waiting = self._divide(logs)
        while self._running or (self._waiting and self._rounds.clock() < deadline):
            if self._waiting and (left := deadline - self._rounds.clock()) > 0:
                self._hand_out(dataclasses.replace(batch, logs=logs, budget_seconds=left))
            for number, news in self._backend.wait():
                if number not in self._running:
                    continue  # It was given up for lost, and its cases have moved on.
                if isinstance(news, KernelgateError):
                    raise news
                part, grant = self._running[number]
                for log in () if isinstance(news, Stopped) else news.logs:
                    self._logs[log.task.name] = log
                    self.machines[log.task.name] = grant.node.machine
                    yield log
                if isinstance(news, Progress):
                    if news.is_compiling:
                        self._rounds.on_compiling()
                    continue
                del self._running[number]
                self._ledger.release(grant)
                if isinstance(news, BatchDone):
                    self._learn_from(news)
                elif failed := self._recover(part, grant, news):
                    self._logs[failed.task.name] = failed
                    yield failed

    def _divide(self, logs: Sequence[CaseLog]) -> list[_Part]:
        groups: dict[tuple[Claim, str | None], list[CaseLog]] = defaultdict(list)
        for log in logs:
            groups[self._claim_of(log), self.machines.get(log.task.name)].append(log)
        parts = []
        for (claim, machine), group in groups.items():
            known = list(map(self._round_seconds, group))
            usual = statistics.median(list(filter(None, known)) or [_USUAL_CASE_SECONDS])
            files = [new.file if (new := log.task.listings[-1]) else "" for log in group]
            jobs = max(1, self._ledger.capacity(self._nodes_for(claim, machine), claim))
            cuts = divide([cost or usual for cost in known], files, jobs, self._start_seconds)
            names = [log.task.name for log in group]
            parts += [_Part([names[index] for index in cut], claim, machine) for cut in cuts]
        # A wide part goes first, since it cannot start while a narrow one holds any of its cores.
        return sorted(parts, key=lambda part: -max(part.claim.threads, part.claim.memory_cores))

    def _round_seconds(self, log: CaseLog) -> float | None:
        """A first round also checks and traces, so a recorded cost says more about the next."""
        recorded = self._recorded_seconds.get(log.task.name, 0) * len(log.task.listings)
        return (recorded or log.seconds) if log.rounds < 2 else log.seconds

    def _claim_of(self, log: CaseLog) -> Claim:
        claims = [log.habits.threads_for(listing) for listing in log.task.listings if listing]
        threads = max(math.inf if claim == "all" else claim for claim in claims)
        # Cases that fill the largest node can share workers, however they ask for it.
        sizes = [sum(map(len, node.cores.values())) for node in self._ledger.nodes]
        if threads > 1 and threads >= max(sizes, default=math.inf):
            threads = math.inf
        return Claim(threads, self._memory_cores.get(log.task.name, 1))

    def _nodes_for(self, claim: Claim, machine: str | None) -> Sequence[Node]:
        """Keep a case to one kind of machine while any is left, so that its times compare."""
        nodes = [
            node for node in self._ledger.nodes if node.machine == machine
        ] or self._ledger.nodes
        return [node for node in nodes if len(node.cores) >= claim.threads] or nodes

    def _hand_out(self, whole: Batch) -> None:
        self._ledger.update(self._backend.nodes())
        rivals = len(self._waiting) + len(self._running)
        free: dict[tuple[Claim, str | None], list[Node]] = {}
        waiting, self._waiting = self._waiting, []
        for part in waiting:
            if (key := (part.claim, part.machine)) not in free:
                free[key] = list(reversed(self._nodes_for(*key)))
            nodes, grant = free[key], None
            while nodes and not (grant := self._ledger.grant(nodes[-1], part.claim, rivals)):
                nodes.pop()
            if grant is None:
                self._waiting.append(part)
                continue
            elsewhere = len(whole.logs) - len(part.names)
            logs = [self._logs[name] for name in part.names]
            batch = dataclasses.replace(whole, logs=logs, cases_elsewhere=elsewhere)
            cautious = part.cautious or part.claim.threads > 1
            order = Order(self._setting, batch, grant.cores, grant.memory_bytes, cautious)
            number = next(self._numbers)
            self._running[number] = part, grant
            self._backend.start(number, grant, order)

    def _learn_from(self, finished: BatchDone) -> None:
        runners = self._rounds.runners
        self._rounds.control_seconds += finished.control_seconds
        for runner, provenance in zip(runners, finished.provenances, strict=True):
            runner.provenance.absorb(provenance)

    def _recover(self, part: _Part, grant: Grant, stopped: Stopped) -> CaseLog | None:
        """Queue what is left of a part, and apart from it the case that may have stopped it.

        Return that case's log as a failure, if it has now stopped a part of its own too.
        """
        blamed = [name for name in part.names if name == stopped.case]
        setbacks = part.setbacks + 1
        if stopped.out_of_memory:
            # If it happens again and again, the imports leave no room for any case.
            blamed = blamed if blamed and setbacks < _MOST_SETBACKS else part.names
            for name in blamed:
                self._memory_cores[name] = 2 * len(grant.held)
        elif stopped.case in self._suspects and part.names == blamed:
            message = f"the process that measured it {stopped.fate}, twice"
            return _failed(self._logs[stopped.case], message)
        elif blamed:
            self._suspects.add(stopped.case)
            setbacks = 0
        elif setbacks >= _MOST_SETBACKS:
            raise KernelgateError(
                f"a batch was lost {setbacks} times with no case to blame; "
                f"the last time, its process {stopped.fate}"
            )
        cautious = part.cautious or not stopped.out_of_memory
        machine = self.machines.get(part.names[0], part.machine)
        if rest := [name for name in part.names if name not in blamed]:
            self._waiting.insert(0, _Part(rest, part.claim, machine, setbacks, cautious))
        if blamed:
            claim = self._claim_of(self._logs[blamed[0]])
            self._waiting.append(_Part(blamed, claim, machine, 0, cautious))
        return None


def _failed(log: CaseLog, message: str) -> CaseLog:
    fresh = CaseLog(log.task, log.policy)
    others: list[list[Observation]] = [[] for _ in log.task.listings[1:]]
    failure = Observation(CaseResult(log.task.name, Status.ERROR, message))
    return fresh.after(Measurement(fresh.plan(), [*others, [failure]]))
