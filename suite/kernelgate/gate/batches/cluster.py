"""Runs orders on the workers of an existing Dask cluster."""

import contextlib
import dataclasses
import functools
import logging
import os
import pickle
import re
import secrets
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

import distributed
from distributed.comm.core import CommClosedError
from distributed.versions import VersionMismatchWarning

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches import dask_worker
from kernelgate.gate.batches.dispatch import News
from kernelgate.gate.batches.job import Order, Progress, Setting, Stopped
from kernelgate.gate.batches.nodes import Grant, Node
from kernelgate.gate.request import Monitor
from kernelgate.sides import shipping

_CONNECT_SECONDS = 5.0
_WAIT_VARIABLE = "KERNELGATE_CLUSTER_WAIT"
_FIRST_WORKER_SECONDS = 300.0  # A batch system or Kubernetes may first have to find a machine.
# An adaptive cluster gives a thread to every ten waiting tasks of unknown length.
_DEMAND_TASKS = 40
# A nanny brings its worker back in a few seconds, and a pause for memory should end as soon.
_RETURN_SECONDS = 30.0
_POLL_SECONDS = 0.05
_CENSUS_SECONDS = 0.5
_MACHINES_AT_ONCE = 32
_SAME_VERSIONS = "the scheduler and every worker need the driver's versions of kernelgate[cluster]"

T = TypeVar("T")


@dataclass(frozen=True)
class Member:
    """A worker that has both sides ready."""

    description: dask_worker.Description
    arrival: shipping.Arrival


@dataclass
class _Task:
    address: str
    future: "distributed.Future[None]"
    cautious: bool
    case: str = ""  # known only if it is cautious, since other progress comes late
    has_begun: bool = False


class _Gone(Exception):
    """The worker went away during a call."""


@contextlib.contextmanager
def connect(
    address: str, pack: Callable[[], shipping.Shipment], monitor: Monitor
) -> Iterator["Cluster"]:
    """Leaving the `with` block stops whatever still runs on the workers."""
    # Dask logs, with a traceback, each fault that it also raises.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except Exception as error:  # Its kind depends on the protocol, and on the stage reached.
        cause = _plainly(error.__cause__ or error)
        raise KernelgateError(f"cannot reach a Dask scheduler at {address}: {cause}") from error
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_quietly, client.close)
        # Two drivers would not know of each other's cores. Dask frees a dead driver's lock.
        lock = distributed.Lock("kernelgate")
        if not lock.acquire(blocking=False):
            monitor.announce("Waiting for another run to leave the cluster")
            # A wait on the scheduler would outlive Ctrl-C, and take the lock for nobody.
            while not lock.acquire(blocking=False):
                time.sleep(_CENSUS_SECONDS)
        cleanup.callback(_quietly, lock.release)
        cluster = Cluster(client, pack())
        cleanup.callback(_quietly, cluster.close)
        seconds = _patience_seconds(_FIRST_WORKER_SECONDS)
        if not client.nthreads():
            monitor.announce(f"Waiting up to {seconds:g} s for the cluster to start a worker")
        problem = f"has no workers after {seconds:g} s; {_WAIT_VARIABLE} sets that time"
        cluster.require_workers(seconds, f"the cluster at {address} {problem}")
        monitor.announce("Sending the source to the cluster")
        yield cluster


class Cluster:
    """Workers may join and leave at any time. Each is made ready in the background."""

    def __init__(self, client: distributed.Client, shipment: shipping.Shipment) -> None:
        self.members: list[Member] = []  # all that there have been
        self._client = client
        self._shipment = shipment
        self._queue = distributed.Queue(f"kernelgate-{secrets.token_hex(8)}", client)
        self._workers: dict[str, Future[Member]] = {}
        self._ready: dict[str, Member] = {}
        self._tasks: dict[int, _Task] = {}
        self._threads = ThreadPoolExecutor(_MACHINES_AT_ONCE)
        self._stores: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._census_at = 0.0
        self._paused_since: dict[str, float] = {}
        # No worker can run these, so an adaptive cluster starts workers and keeps them.
        self._demand = client.map(
            abs, range(_DEMAND_TASKS), key=f"{self._queue.name}-demand", resources={"nothing": 1}
        )
        self._task_ended = threading.Event()

    def require_workers(self, patience_seconds: float, problem: str) -> None:
        deadline = time.monotonic() + patience_seconds
        while not self._take_census():
            if time.monotonic() > deadline:
                raise KernelgateError(problem)
            time.sleep(_POLL_SECONDS)

    def nodes(self) -> Sequence[Node]:
        self._take_census()
        while self._ready.keys() <= self._paused_since.keys():
            self._require_resumed(self._ready)
            time.sleep(_POLL_SECONDS)
            self.require_workers(_RETURN_SECONDS, "every worker has left the cluster")
            wait(self._workers.values())
            self._take_census()
        running = (member for name, member in self._ready.items() if name not in self._paused_since)
        return [member.description.node for member in running]

    def start(self, number: int, grant: Grant, order: Order) -> None:
        member = self._ready[grant.node.name]
        arrival = member.arrival
        setting = Setting(arrival.project, arrival.sides, order.setting.files)
        payload = pickle.dumps(dataclasses.replace(order, setting=setting))
        with self._reaching_scheduler():
            future = self._client.submit(
                dask_worker.measure,
                *(member.description.process, self._queue.name, number, payload),
                key=f"{self._queue.name}-{number}",
                workers=[grant.node.name],
            )
        future.add_done_callback(lambda _: self._task_ended.set())
        self._tasks[number] = _Task(grant.node.name, future, order.cautious)

    def wait(self) -> Sequence[News]:
        # Each question takes time from the cores that measure, if they share a host with it.
        self._task_ended.wait(_CENSUS_SECONDS)
        self._task_ended.clear()
        # Losses are noted before the queue is read, so that a task's last words come first.
        for task in self._tasks.values():
            if task.future.status in ("error", "cancelled"):
                self._note_failure(task)
        self._take_census()
        self._require_resumed(task.address for task in self._tasks.values() if not task.has_begun)
        lost = [number for number, task in self._tasks.items() if task.address not in self._ready]
        with self._reaching_scheduler():
            news = [item for sent in self._queue.get(batch=True) for item in pickle.loads(sent)]
        for number, item in news:
            if not isinstance(item, Progress):
                self._tasks.pop(number, None)
            elif running := self._tasks.get(number):
                running.has_begun = True
                running.case = item.next_case if running.cautious else ""
        for number in lost:
            if dead := self._tasks.pop(number, None):
                news.append((number, Stopped(dead.case, "took its Dask worker down")))
        return news

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.cancel([*self._demand, *(task.future for task in self._tasks.values())])
        self._queue.close()
        homes = defaultdict(list)
        for address, member in self._ready.items():
            homes[member.description.home].append(address)
        for home, addresses in homes.items():
            payload = pickle.dumps((dask_worker.clear_up, home))
            self._client.run(dask_worker.call, payload, workers=addresses, on_error="ignore")

    def _take_census(self) -> int:
        """Bring the workers up to date, and count them."""
        if time.monotonic() > self._census_at or not self._workers:
            with self._reaching_scheduler():
                present = self._client.nthreads()
                assert self._client.scheduler is not None
                running = self._client.sync(self._client.scheduler.ncores_running)
            self._paused_since = {
                address: self._paused_since.get(address, time.monotonic())
                for address in present.keys() - running.keys()
            }
            self._census_at = time.monotonic() + _CENSUS_SECONDS
            for address in self._workers.keys() - present.keys():
                self._forget(address)
            for address in present.keys() - self._workers.keys():
                self._workers[address] = self._threads.submit(self._make_ready, address)
        for address in self._workers.keys() - self._ready.keys():
            if self._workers[address].done():
                try:
                    self._ready[address] = self._workers[address].result()
                    self.members.append(self._ready[address])
                except _Gone:
                    self._forget(address)
        return len(self._workers)

    def _require_resumed(self, addresses: Iterable[str]) -> None:
        seconds, now = _patience_seconds(_RETURN_SECONDS), time.monotonic()
        for address in addresses:
            if now - self._paused_since.get(address, now) > seconds:
                raise KernelgateError(
                    f"Dask has kept worker {address} paused for {seconds:g} s, as it does when a "
                    "worker is short of memory; restart it, or raise its --memory-limit"
                )

    def _forget(self, address: str) -> None:
        self._workers.pop(address, None)
        self._ready.pop(address, None)

    def _note_failure(self, task: _Task) -> None:
        try:
            with self._reaching_scheduler():
                task.future.result()
        except (dask_worker.Restarted, distributed.KilledWorker):
            self._forget(task.address)
        except KernelgateError:
            raise
        except Exception as error:
            raise KernelgateError(
                f"Dask could not run a batch ({error!r}); {_SAME_VERSIONS}"
            ) from error

    def _make_ready(self, address: str) -> Member:
        ours = dask_worker.versions()
        try:
            theirs = self._run(address, dask_worker.versions)
        except (ImportError, AttributeError) as error:
            raise KernelgateError(f"on worker {address}: {error}; {_SAME_VERSIONS}") from error
        if subject := next((worker for worker in ours if ours[worker] != theirs.get(worker)), None):
            raise KernelgateError(
                f"{subject} is {theirs.get(subject)} on worker {address}, and {ours[subject]} "
                f"here; {_SAME_VERSIONS}"
            )
        call = functools.partial(self._call, address)
        try:
            found: dask_worker.Description = self._run(address, dask_worker.describe)
            call(dask_worker.warm_up, min(found.node.jobs, len(found.node.cores)))
            with self._stores[found.node.host, found.container, found.home]:
                lacking = call(shipping.lacking, found.home, self._shipment)
                for parcel in shipping.parcels(self._shipment, lacking):
                    call(shipping.receive, found.home, parcel)
                return Member(found, call(shipping.unpack, found.home, self._shipment))
        except (KernelgateError, OSError) as error:
            raise KernelgateError(f"on worker {address}: {error}") from error

    def _call(self, address: str, function: Callable[..., T], *arguments: object) -> T:
        answer = self._run(address, dask_worker.call, pickle.dumps((function, *arguments)))
        result: T = pickle.loads(answer)
        return result

    def _run(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return self._client.run(function, *arguments, workers=[address])[address]
        except OSError as error:
            # The scheduler may hear of a death a moment after the call has failed.
            time.sleep(_CENSUS_SECONDS)
            with self._reaching_scheduler():
                if isinstance(error, CommClosedError) or (address not in self._client.nthreads()):
                    raise _Gone from error
            raise

    @contextlib.contextmanager
    def _reaching_scheduler(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection was closed")
            yield
        except (OSError, distributed.client.ClosedClientError) as error:
            raise KernelgateError(f"lost the Dask scheduler: {_plainly(error)}") from error


def _patience_seconds(default: float) -> float:
    text = os.environ.get(_WAIT_VARIABLE, "")
    if text and not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise KernelgateError(f"{_WAIT_VARIABLE} is {text!r}, which is not a number of seconds")
    return float(text or default)


def _plainly(error: BaseException) -> str:
    """Dask starts its messages with the `repr` of a connection."""
    return re.sub(r"^in <.*?>: ", "", str(error))


def _quietly(step: Callable[[], object]) -> None:
    """Clearing up must not hide the fault that ended the run, which may be the cluster's own."""
    with contextlib.suppress(Exception):
        step()
