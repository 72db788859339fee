"""Runs orders in jobs on this machine, with a thread to wait on each."""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from kernelgate.gate.batches.dispatch import News
from kernelgate.gate.batches.job import Ending, Order, Progress
from kernelgate.gate.batches.job_pool import JobPool
from kernelgate.gate.batches.nodes import Grant, Node, this_node

_MOST_PATIENCE_SECONDS = 1.0  # A driver that was interrupted deals with nothing more.

_Report = tuple[int, Progress | Future[Ending], threading.Event]


class LocalJobs:
    def __init__(self, count: int) -> None:
        self._node = this_node("", "", count)
        self._pool = JobPool()
        self._threads = ThreadPoolExecutor(count)
        self._news: queue.SimpleQueue[_Report] = queue.SimpleQueue()
        self._dealt_with = threading.Event()  # of the latest news
        self._closed = threading.Event()
        self._pool.start_ahead(count)

    def nodes(self) -> Sequence[Node]:
        return [self._node]

    def start(self, number: int, grant: Grant, order: Order) -> None:
        def report(news: Progress | Future[Ending]) -> None:
            dealt_with = threading.Event()
            self._news.put((number, news, dealt_with))
            if order.cautious and isinstance(news, Progress):
                dealt_with.wait(_MOST_PATIENCE_SECONDS)

        running = self._threads.submit(
            self._pool.run, order, report, lambda: not self._closed.is_set()
        )
        running.add_done_callback(report)

    def wait(self) -> Sequence[News]:
        self._dealt_with.set()
        number, news, self._dealt_with = self._news.get()
        return [(number, news.result() if isinstance(news, Future) else news)]

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown()
        self._pool.close()
