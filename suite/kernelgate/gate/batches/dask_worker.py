"""What a Dask worker does for the driver. The measuring is left to jobs, which it only watches."""

import asyncio
import contextlib
import hashlib
import importlib.metadata
import os
import pickle
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import distributed

from kernelgate.gate.batches.job import Ending, Order, Progress
from kernelgate.gate.batches.job_pool import JobPool
from kernelgate.gate.batches.nodes import Node, this_node
from kernelgate.measure.machine import describe_machine
from kernelgate.results.model import Machine
from kernelgate.settings.interpreter import interpreter_at
from kernelgate.sides import shipping

_HARNESS = Path(__file__).parents[2]
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_REPORT_SECONDS = 0.5
# Dask's nanny sets these for its own tasks. One hash seed would give every pair the same luck.
_NANNY_VARIABLES = {"PYTHONHASHSEED", *dask.config.get("distributed.nanny.pre-spawn-environ")}

# These are read once, so that they stand for the code that a long-lived worker has loaded.
CODE = hashlib.sha256(
    b"".join(file.read_bytes() for file in sorted(_HARNESS.rglob("*.py")))
).hexdigest()[:12]
_DISTRIBUTED = importlib.metadata.version("distributed")

_pool = JobPool({name: value for name, value in os.environ.items() if name not in _NANNY_VARIABLES})


class Restarted(Exception):
    """Dask has run a task again on a new process at the same address."""


@dataclass(frozen=True)
class Description:
    node: Node
    machine: Machine
    home: Path  # of the store, which outlives the worker
    container: str  # Workers that agree in this and in `home` can share their files.
    process: str


def versions() -> dict[str, str]:
    """Return plain data, which any other version can read."""
    return {"kernelgate's code": CODE, "distributed": _DISTRIBUTED}


def describe(dask_worker: distributed.Worker) -> Description:
    host = name = socket.gethostname()
    with contextlib.suppress(OSError):
        host = _BOOT_ID.read_text()  # Containers have names of their own, and share cores.
    machine = describe_machine(interpreter_at(None))
    node = this_node(dask_worker.address, host, dask_worker.state.nthreads)
    home = Path(dask_worker.local_directory).resolve().parent / f"kernelgate-{os.getuid()}"
    home.mkdir(mode=0o700, exist_ok=True)
    return Description(replace(node, machine=machine.cpu), machine, home, name, dask_worker.id)


async def call(payload: bytes) -> bytes:
    """Leave the event loop free for the worker's heartbeat."""
    function: Callable[..., Any]
    function, *arguments = pickle.loads(payload)
    return pickle.dumps(await asyncio.to_thread(function, *arguments))


def measure(process: str, queue_name: str, number: int, payload: bytes) -> None:
    """Run an order as a Dask task, and put its news on the queue."""
    worker, order = distributed.get_worker(), pickle.loads(payload)
    if worker.id != process:
        raise Restarted
    task = worker.state.tasks[worker.get_current_task()]
    with contextlib.closing(distributed.Queue(queue_name, distributed.get_client())) as queue:
        reporter = _Reporter(queue, number, order)

        def is_wanted() -> bool:
            reporter.send_if_due()  # A long case must not hold back the news of those before it.
            # Dask marks the task when the driver cancels it, or goes away without a word.
            return bool(task.state != "cancelled")

        reporter.finish(_pool.run(order, reporter.add, is_wanted))


def warm_up(jobs: int) -> None:
    _pool.start_ahead(jobs)


def clear_up(home: Path) -> None:
    _pool.close()
    shipping.release(home)


class _Reporter:
    """Gathers progress, since each message takes time from the cores that are measuring."""

    def __init__(self, queue: distributed.Queue, number: int, order: Order) -> None:
        self._queue = queue
        self._number = number
        self._pause_seconds = 0.0 if order.cautious else _REPORT_SECONDS
        self._unsent: list[Progress | Ending] = []
        self._sent_at = time.monotonic()

    def add(self, progress: Progress) -> None:
        self._unsent.append(progress)
        self.send_if_due()

    def send_if_due(self) -> None:
        if self._unsent and time.monotonic() - self._sent_at >= self._pause_seconds:
            self._send()

    def finish(self, ending: Ending) -> None:
        self._unsent.append(ending)
        self._send()

    def _send(self) -> None:
        self._queue.put(pickle.dumps([(self._number, news) for news in self._unsent]))
        self._unsent, self._sent_at = [], time.monotonic()
