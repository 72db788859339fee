"""The real worker loop in a thread, on a clock that only the cases advance."""

import queue
import threading

import pytest

from kernelgate.cases.meters import Stopwatch
from kernelgate.cases.registry import LoopCase
from kernelgate.cases.state import Skipped
from kernelgate.measure import pace
from kernelgate.measure.alternation import Conditions, Turn, by_slice
from kernelgate.measure.children_memory import ChildrensPeak
from kernelgate.measure.runner import Listing
from kernelgate.worker import running, scheduling, serving
from kernelgate.worker.loading_costs import LoadingCosts
from kernelgate.worker.protocol import Ended


class Machine:
    def __init__(self):
        self.wall_ns = self.cpu_ns = self.queued_ns = 0
        self.pace_ns = 10_000
        self.children = []
        self.workers = []

    def work(self, ns):
        self.wall_ns += ns
        self.cpu_ns += ns
        for worker in self.workers:
            worker.helpers_ns += ns * (worker.has_busy_thread and not worker.suspended)

    def sleep(self, ns):
        self.wall_ns += ns

    def preempt(self, ns):
        self.wall_ns += ns
        self.queued_ns += ns

    def stopwatch(self):
        return Stopwatch(lambda: self.wall_ns, lambda: self.cpu_ns)


class End:
    """One end of a channel. The sides take turns, as on one core, so they can share a clock."""

    def __init__(self, incoming, outgoing):
        self.send = outgoing.put
        self.receive = lambda: incoming.get(timeout=60)


class ThreadWorker(threading.Thread):
    """A case finds its own with `threading.current_thread()`."""

    def __init__(self, case, machine):
        super().__init__(daemon=True)
        self.case, self.machine = case, machine
        self.suspended = self.has_busy_thread = False
        self.helpers_ns = 0
        self.reply = None
        requests, replies = queue.Queue(), queue.Queue()
        self.driver, self.own = End(replies, requests), End(requests, replies)
        self.start()

    def run(self):
        loading = LoadingCosts(lambda: self.machine.wall_ns)
        runner = running.CaseRunner(self.own.receive(), self.own, loading, self.machine.stopwatch)
        try:
            ended = runner.run(self.case)
        except Skipped as skip:
            ended = Ended(skip_reason=str(skip))
        except BaseException as error:
            ended = Ended(error=serving.describe_error(error))
        self.has_busy_thread = False
        self.own.send(ended)

    def pin(self, cores):
        self.cores = cores

    def suspend(self):
        self.suspended = True

    def send(self, request):
        self.suspended = False
        self.driver.send(request)
        self.reply = self.driver.receive()

    def receive(self):
        return self.reply

    def childrens_peak(self):
        return ChildrensPeak(0)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(scheduling, "queued_ns", lambda: machine.queued_ns)
    monkeypatch.setattr(scheduling, "descendants", lambda pid: machine.children)
    monkeypatch.setattr(scheduling.HelperWork, "is_seen", lambda self: False)
    monkeypatch.setattr(scheduling, "cpu_ns", lambda pids: 0)
    monkeypatch.setattr(
        scheduling, "others_keep_running", lambda pids: threading.current_thread().has_busy_thread
    )
    monkeypatch.setattr(running, "_other_threads_ns", lambda: threading.current_thread().helpers_ns)
    monkeypatch.setattr("kernelgate.cases.meters._page_faults", lambda: 0)
    monkeypatch.setattr(running, "_keep_busy", machine.work)
    monkeypatch.setattr(pace, "_work_ns", lambda core: machine.pace_ns)
    monkeypatch.setattr(pace, "_contention", lambda core: 3.0)
    return machine


@pytest.fixture
def observe(machine):
    """Alternate one side for each body, and return their observations."""

    def observe(*bodies, slowdown=0.0, manual_time=False, threads=1, **conditions):
        cases = [LoopCase(name="c", place="", body=b, manual_time=manual_time) for b in bodies]
        machine.workers = [ThreadWorker(case, machine) for case in cases]
        turns = [Turn(None, it, Listing("c", manual_time=manual_time)) for it in machine.workers]
        turns[-1].slowdown = slowdown
        sides = by_slice.measure(turns, Conditions([0, 1], threads, **conditions))
        return [seen for [seen] in sides]

    return observe


@pytest.fixture
def measure(observe):
    def measure(*bodies, **options):
        results = [seen.result for seen in observe(*bodies, **options)]
        return results if len(results) > 1 else results[0]

    return measure
