"""Batches are divided, placed and repeated on a backend that only pretends to measure."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.dispatch import Dispatcher
from kernelgate.gate.batches.dividing import divide
from kernelgate.gate.batches.job import BatchDone, Progress, Stopped
from kernelgate.gate.batches.nodes import Claim, Ledger, Node
from kernelgate.gate.case_log import CaseLog, Task
from kernelgate.judge.pairs import Observation
from kernelgate.judge.policy import Policy
from kernelgate.measure.rounds import Measurement
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult, Status

GIB = 1 << 30
ROUNDS = 4


def node(name="a", host="host", jobs=2, cores=2, **more):
    """Each core has two hardware threads, numbered as Linux does."""
    return Node(name, host, jobs, {core: [core, core + cores] for core in range(cores)}, **more)


def ledger_of(*nodes):
    ledger = Ledger()
    ledger.update(nodes)
    return ledger


@given(st.lists(st.floats(1e-4, 100), min_size=1), st.integers(1, 40), st.floats(0, 2))
def test_every_case_is_in_one_part(seconds, jobs, start_seconds):
    files = [f"file {index // 3}" for index in range(len(seconds))]

    parts = divide(seconds, files, jobs, start_seconds + 1e-3)

    assert sorted(index for part in parts for index in part) == list(range(len(seconds)))
    assert all(parts)


def test_little_work_starts_one_part_a_job_and_much_work_ends_in_small_parts():
    assert list(map(len, divide([0.01] * 200, ["file"] * 200, 2, 0.5))) == [104, 96]

    sizes = list(map(len, divide([1.0] * 1600, ["file"] * 1600, 2, 2.0)))
    assert sizes[0] == pytest.approx(400, abs=5)
    assert sizes[-1] == pytest.approx(25, abs=5)


def test_two_workers_of_one_host_never_share_a_core_or_its_threads():
    first, second, third = (node(name, jobs=1) for name in "abc")
    ledger = ledger_of(first, second, third)

    grants = [ledger.grant(it, Claim(), rivals=3) for it in (first, second, third)]

    assert [it and it.cores for it in grants] == [(0,), (1,), None]
    ledger.release(grants[0])
    assert ledger.grant(third, Claim(), rivals=2).cores == (0,)


@pytest.mark.parametrize(("threads", "cores"), [(2, (0, 1)), (math.inf, (0, 2, 1, 3))])
def test_a_threaded_case_waits_for_all_of_its_cores(threads, cores):
    ledger = ledger_of(only := node())
    narrow = ledger.grant(only, Claim(), rivals=2)

    assert ledger.grant(only, Claim(threads), rivals=2) is None
    ledger.release(narrow)
    assert ledger.grant(only, Claim(threads), rivals=2).cores == cores


def test_the_memory_of_parts_side_by_side_fits_the_host():
    ledger = ledger_of(only := node(jobs=4, cores=4, host_memory_bytes=8 * GIB))

    grants = [ledger.grant(only, Claim(memory_cores=it), rivals=4) for it in (2, 1, 1)]

    assert grants[0].memory_bytes == 2 * grants[1].memory_bytes
    assert sum(it.memory_bytes for it in grants) < 8 * GIB
    assert ledger.grant(only, Claim(), rivals=4) is None


class PretendedBackend:
    """Each `wait` takes one of the running orders a round of one case further."""

    def __init__(self, nodes, fault=lambda name, order: None, seed=0):
        self._nodes, self._fault, self._random = nodes, fault, random.Random(seed)
        self._running = {}
        self.orders = []
        self.hosts = {}  # those that measured each case

    def nodes(self):
        return self._nodes

    def start(self, number, grant, order):
        held = {(it.node.host, core) for it, _ in self._running.values() for core in it.held}
        assert not held & {(grant.node.host, core) for core in grant.held}
        self.orders.append(order)
        self._running[number] = grant, self._news(grant, order.batch, order)

    def wait(self):
        number = self._random.choice(sorted(self._running))
        news = next(self._running[number][1])
        if not isinstance(news, Progress):
            del self._running[number]
        return [(number, news)]

    def _news(self, grant, batch, order):
        while due := batch.due():
            for log in due:
                name = log.task.name
                if stopped := self._fault(name, order):
                    yield stopped
                self.hosts.setdefault(name, set()).add(grant.node.host)
                seen = Observation(CaseResult(name, samples=(1.0,)))
                later = log.after(Measurement(log.plan(), [[seen]], seconds=0.1))
                batch = batch.updated([later])
                yield Progress([later], "")
        yield BatchDone(provenances=[None])


def dispatch(backend, threads=("auto",) * 12):
    """Return each case's log, and how many rounds of it the driver heard of."""
    provenance = SimpleNamespace(absorb=lambda other: None)
    runner = SimpleNamespace(
        project=None, side=None, suite_files={}, provenance=provenance, started_child=False
    )
    runner.on_audit = None
    rounds = SimpleNamespace(runners=[runner], clock=lambda: 0.0, control_seconds=[])
    listings = [Listing(f"case {n}", file="file", threads=it) for n, it in enumerate(threads)]
    logs = [CaseLog(Task(listing.name, (listing,)), Policy()) for listing in listings]
    heard = list(Dispatcher(backend, rounds, 0.01, {}).run(Batch(logs, ROUNDS, CaseLog.plan)))
    assert {log.rounds for log in logs} == {0}
    return {log.task.name: log for log in heard}, Counter(log.task.name for log in heard)


@pytest.mark.parametrize("seed", range(10))
def test_no_round_counts_twice_however_often_parts_are_lost(seed):
    chooser, losses = random.Random(seed), []

    def fault(name, order):
        if len(losses) < 2 and chooser.random() < 0.2:
            losses.append(name)
            return Stopped("", "vanished")
        return None

    nodes = [node("a", jobs=1), node("b", jobs=1), node("c", "other")]
    logs, heard = dispatch(PretendedBackend(nodes, fault, seed))

    assert losses
    assert {len(log.history()) for log in logs.values()} == set(heard.values()) == {ROUNDS}


def test_a_case_stays_on_one_kind_of_machine():
    backend = PretendedBackend([node("a", "a", machine="fast"), node("b", "b", machine="slow")])

    dispatch(backend)

    assert set(map(frozenset, backend.hosts.values())) == {frozenset("a"), frozenset("b")}


def test_a_case_that_outgrows_its_share_of_memory_gets_more_and_loses_no_round():
    def fault(name, order):
        is_over = name == "case 3" and order.memory_bytes < 3 * GIB
        return Stopped(name, out_of_memory=True) if is_over else None

    nodes = [node(jobs=4, cores=4, host_memory_bytes=8 * GIB)]
    logs, _ = dispatch(PretendedBackend(nodes, fault))

    assert {len(log.history()) for log in logs.values()} == {ROUNDS}


def test_cases_that_fill_a_node_share_workers_and_wait_for_the_driver():
    backend = PretendedBackend([Node("a", "host", 2, {0: [0], 1: [1]})])

    dispatch(backend, threads=[2, "all", 1])

    parts = {(len(order.batch.logs), order.cautious) for order in backend.orders}
    assert parts == {(2, True), (1, False)}


@pytest.mark.parametrize(("crowded_rounds", "is_short"), [(0, False), (1, False), (2, True)])
def test_parallelism_is_unchecked_once_half_of_the_pairs_lacked_cores(crowded_rounds, is_short):
    log = CaseLog(Task("case", (Listing("case"),)), Policy())
    for index in range(ROUNDS):
        log = log.after(Measurement(log.plan(), [[]], short_of_cores=index < crowded_rounds))

    assert log.short_of_cores is is_short


def test_a_fatal_case_fails_alone():
    def fault(name, order):
        return Stopped(name * order.cautious, "died") if name == "case 3" else None

    logs, _ = dispatch(PretendedBackend([node()], fault))

    [failure] = logs.pop("case 3").history()
    assert failure.status is Status.ERROR
    assert failure.message == "the process that measured it died, twice"
    assert {len(log.history()) for log in logs.values()} == {ROUNDS}


def test_losses_without_end_are_an_error():
    with pytest.raises(KernelgateError, match="lost 3 times with no case to blame"):
        dispatch(PretendedBackend([node()], lambda name, order: Stopped("", "vanished")))
