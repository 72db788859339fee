"""`Executor`: a graph, its feeds and its fetches, planned once and called many times."""

import math
import numbers
import operator
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from flowkernels._native.helpers import MAX_THREADS
from flowkernels._native.owners import HoldsAddresses
from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes, shortcuts
from flowkernels.graph.boundary import encode_specs, importable
from flowkernels.graph.builder import Graph, Nodes, listed
from flowkernels.graph.channels import Channels, Transfers, refuse_overrides
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Status
from flowkernels.graph.machine import load_advance
from flowkernels.graph.plan import Plan, Subgraph
from flowkernels.graph.run_state import RunState
from flowkernels.graph.values import NO_MEMORY
from flowkernels.rendezvous import Rendezvous
from flowkernels.rendezvous.table import ABORTED


class Executor(HoldsAddresses):
    """Call it with a value for each feed, and get a list with an array for each fetch.

    With `prune=False` every node runs, needed or not. With `fixed_order=True` the nodes run in one
    precomputed order instead of as they become ready, which rules out control flow. Otherwise
    costly nodes that are ready together share up to `inter_op_threads` threads, by default one for
    each core that the caller may use. Any number of threads may call one executor at once.
    """

    def __init__(
        self,
        graph: Graph,
        fetches: Nodes = (),
        feeds: Nodes = (),
        targets: Nodes = (),
        *,
        prune: bool = True,
        fixed_order: bool = False,
        rendezvous: Rendezvous | None = None,
        inter_op_threads: int | None = None,
    ) -> None:
        threads = thread_limit(inter_op_threads)
        self._threads = 1 if fixed_order else threads
        table = graph.table
        fed = [graph.endpoint(feed) for feed in listed(feeds)]
        fetched = [graph.endpoint(fetch) for fetch in listed(fetches)]
        wanted = [graph.index(target) for target in listed(targets)]
        self._feed_names = [f"{table.name(index)}:{port}" for index, port in fed]
        if len(set(fed)) != len(fed):
            ((twice, _),) = Counter(self._feed_names).most_common(1)
            raise InvalidArgumentError(f"{twice!r} is fed twice")
        self._feeds = [
            (table.dtype(endpoint), table.operation(endpoint[0]).attrs.get("shape"))
            for endpoint in fed
        ]
        self._feed_specs = encode_specs(self._feeds)
        self._result_dtypes = [table.dtype(endpoint) for endpoint in fetched]
        self._plan = Plan(Subgraph(table, fed, fetched, wanted if prune else None), fixed_order)
        self._channels = Channels(self._plan.transfers) if self._plan.transfers else None
        if not isinstance(rendezvous, Rendezvous | None):
            raise InvalidArgumentError(f"rendezvous must be a Rendezvous, not {rendezvous!r}")
        if self._channels and rendezvous is not None:
            refuse_overrides(rendezvous)
        self._rendezvous = rendezvous
        self._idle: list[RunState] = []
        # A shortcut may take these states as they are. A private rendezvous must be cleared first.
        self._reusable = [] if self._channels and rendezvous is None else self._idle

    def __call__(self, *values: Any, timeout: float | None = None) -> list[Array]:
        """Run once. After `timeout` seconds, stop and raise `DeadlineExceededError`."""
        if self._reusable and timeout is None:  # it has run before
            shortcuts.serve_calls(Executor)
        results: list[Array] = self._run(values, 1, timeout, None)
        return results

    _in_python = __call__

    def repeat(self, count: int, *values: Any, timeout: float | None = None) -> int:
        """Run `count` times without returning to Python, and say how many nodes fired in all.

        A dead node counts as fired, and so does each feed, fetch, argument and function result.
        """
        if count < 1:
            return 0
        fired: int = self._run(values, operator.index(count), timeout, _count_fired)
        return fired

    def firing_order(self, *values: Any) -> Array:
        """Run a graph without loops or transfers, and give its nodes' indices as they fired."""
        unit = self._plan.top
        if unit.loop_count > 1 or unit.transfer_count:
            raise InvalidArgumentError("the order is kept only without loops, Sends and Recvs")
        order: Array = self._run(
            values, 1, None, lambda state: unit.originals[state.ready[: _count_fired(state)]]
        )
        return order[order < unit.table_size]

    def _run(
        self,
        values: tuple[Any, ...],
        count: int,
        timeout: float | None,
        report: Callable[[RunState], Any] | None,
        gaps: Sequence[int] = (),
    ) -> Any:
        """Return the last run's results, with None at `gaps`, or else what `report` reads."""
        if len(values) != len(self._feeds):
            raise InvalidArgumentError(
                f"expected a value for each of {self._feed_names}, but got {len(values)} values"
            )
        seconds = None if timeout is None else _seconds(timeout)
        try:
            state = self._idle.pop()
        except IndexError:
            state = self._new_state()
        deadline = None if seconds is None else time.monotonic() + seconds
        transfers = state.transfers
        try:
            if transfers and transfers.is_private:
                transfers.rendezvous._clear()
            results = self._advance(state.address, values, count)
            if type(results) is int:
                results = self._finish(state, results, values, count, deadline)
            if report is not None:
                results = report(state)
            for position in gaps:
                results.insert(position, None)
            if transfers:
                # No call may follow, or Ctrl-C could lose the results with their messages.
                transfers.settle[transfers.address]
        except BaseException:
            state.abandon()
            raise
        self._idle += (state,)
        return results

    def _new_state(self) -> RunState:
        self._advance = load_advance()
        state = RunState(self._plan, self._feed_specs, self._result_dtypes, self._threads)
        if self._channels:
            state.transfers = Transfers(
                self._channels, state.machine, state.regions, self._rendezvous
            )
        return state

    def _convert(self, position: int, value: Any) -> Array:
        dtype, shape = self._feeds[position]
        try:
            array = dtypes.as_array(value, dtype)
            if shape is not None and not _fits(array.shape, shape):
                raise InvalidArgumentError(
                    f"its shape must be {list(shape)}, not {list(array.shape)}"
                )
        except InvalidArgumentError as error:
            name = self._feed_names[position]
            raise InvalidArgumentError(f"cannot feed {name!r}: {error}") from None
        return importable(array, dtype)

    def _resume(self, state: RunState, status: int, values: tuple[Any, ...]) -> Any:
        """Finish a run that a shortcut began."""
        return self._finish(state, status, values, 1, None)

    def _finish(
        self,
        state: RunState,
        status: Any,
        values: tuple[Any, ...],
        count: int,
        deadline: float | None,
    ) -> Any:
        """Do for the machine what only Python can, until it returns its results."""
        if status == Status.UNCONVERTED_FEEDS:
            values = tuple(map(self._convert, range(len(values)), values))
            status = self._advance(state.address, values, count)
        # Between two calls of the machine, the interpreter handles signals such as Ctrl-C.
        while type(status) is int:
            if status == Status.BATCH:
                started = time.monotonic()
                state.load_pool()
                if deadline is not None:  # compiling is not part of the run
                    deadline += time.monotonic() - started
            elif status == Status.WAITING and state.transfers:
                state.transfers.wait(int(state.machine["region"]), deadline)
            elif status == Status.ABORTED and state.transfers:
                raise state.transfers.rendezvous._error_of(ABORTED)
            elif status != Status.PAUSED:
                if state.transfers and state.machine["failure"] != NO_MEMORY:
                    unit = self._plan.regions[state.current_region()]
                    state.transfers.failed_node = unit, int(state.machine["failed_node"])
                raise state.error(status)
            if deadline is not None and time.monotonic() > deadline:
                raise DeadlineExceededError("the run did not finish before its timeout")
            status = self._advance(state.address, values, 0)
        return status


def thread_limit(inter_op_threads: int | None) -> int:
    """Check the argument of that name, and return the most threads that a run may use."""
    if inter_op_threads is None:
        return MAX_THREADS
    if not isinstance(inter_op_threads, numbers.Integral) or inter_op_threads < 1:
        raise InvalidArgumentError(
            f"inter_op_threads must be None or at least 1, not {inter_op_threads!r}"
        )
    return min(int(inter_op_threads), MAX_THREADS)


def _count_fired(state: RunState) -> int:
    return int(state.machine["fired"])


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    if shape == declared:
        return True
    return len(shape) == len(declared) and all(
        wanted in (None, size) for size, wanted in zip(shape, declared, strict=True)
    )


def _seconds(timeout: float) -> float:
    if math.isnan(timeout) or timeout <= 0:
        raise InvalidArgumentError(f"timeout must be None or more than 0 seconds, not {timeout}")
    return min(timeout, 1e9)  # the longest that a thread can be asked to wait
