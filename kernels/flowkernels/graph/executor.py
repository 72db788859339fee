"""`Executor`: a graph, its feeds and its fetches, planned once and called many times."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

from numpy import asarray, ndarray

from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes
from flowkernels.graph.builder import Graph, Node
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Status
from flowkernels.graph.machine import advance, start
from flowkernels.graph.plan import Plan, Subgraph
from flowkernels.graph.run_state import RunState
from flowkernels.graph.transfers import Transfers
from flowkernels.rendezvous import Rendezvous


class Executor:
    """Call it with a value for each feed, and get a list with an array for each fetch.

    With `prune=False` every node runs, needed or not. With `fixed_order=True` the nodes run in one
    precomputed order instead of as they become ready, which rules out control flow. Any number of
    threads may call one executor at once.
    """

    def __init__(
        self,
        graph: Graph,
        fetches: Iterable[Node | str] = (),
        feeds: Iterable[Node | str] = (),
        targets: Iterable[Node | str] = (),
        *,
        prune: bool = True,
        fixed_order: bool = False,
        rendezvous: Rendezvous | None = None,
    ) -> None:
        table = graph.table
        fed = [graph.endpoint(feed) for feed in listed(feeds)]
        fetched = [graph.endpoint(fetch) for fetch in listed(fetches)]
        wanted = [graph.index(target) for target in listed(targets)]
        self._feed_names = [f"{table.name(index)}:{port}" for index, port in fed]
        if len(set(fed)) != len(fed):
            twice = max(self._feed_names, key=self._feed_names.count)
            raise InvalidArgumentError(f"{twice!r} is fed twice")
        self._feeds = [
            (table.dtype(endpoint), table.operation(endpoint[0]).attrs.get("shape"))
            for endpoint in fed
        ]
        self._result_dtypes = [table.dtype(endpoint) for endpoint in fetched]
        self._plan = Plan(Subgraph(table, fed, fetched, wanted if prune else None), fixed_order)
        self._rendezvous = rendezvous
        self._idle: list[RunState] = []

    def __call__(self, *values: Any, timeout: float | None = None) -> list[Array]:
        """Run once. After `timeout` seconds, stop and raise `DeadlineExceededError`."""
        state = self._run(values, 1, timeout)
        results = state.take_results(state.results_address)
        self._idle.append(state)
        return results

    def repeat(self, count: int, *values: Any, timeout: float | None = None) -> int:
        """Run `count` times without returning to Python, and say how many nodes fired in all.

        A dead node counts as fired, and so does each feed, fetch, argument and function result.
        """
        if count < 1:
            return 0
        state = self._run(values, count, timeout)
        fired = int(state.machine["fired"])
        state.take_results(state.results_address)
        self._idle.append(state)
        return fired

    def firing_order(self, *values: Any) -> Array:
        """Run a graph without loops or transfers, and give its nodes' indices as they fired."""
        unit = self._plan.top
        if unit.loop_count > 1 or unit.transfer_count:
            raise InvalidArgumentError("the order is kept only without loops, Sends and Recvs")
        state = self._run(values, 1, None)
        order: Array = unit.originals[state.ready[: int(state.machine["fired"])]]
        state.close()
        return order[order < unit.table_size]

    def _run(self, values: Sequence[Any], count: int, timeout: float | None) -> RunState:
        """The state after the runs, with their results still in it."""
        if len(values) != len(self._feeds):
            raise InvalidArgumentError(
                f"expected a value for each of {self._feed_names}, but got {len(values)} values"
            )
        arrays = []
        for value, (dtype, shape) in zip(values, self._feeds):  # noqa: B905 (strict costs 150 ns)
            if (
                type(value) is not ndarray
                or value.dtype is not dtype
                or (shape is not None and value.shape != shape)
            ):
                value = self._convert(len(arrays), value)
            arrays.append(asarray(value, None, "C"))
        deadline = None if timeout is None else time.monotonic() + _seconds(timeout)
        try:
            state = self._idle.pop()
        except IndexError:
            state = RunState(self._plan, self._result_dtypes)
        state.borrowed = arrays
        try:
            if not start(state.address, id(arrays), count):
                raise MemoryError("no memory is left for the feeds")
            status = advance(state.address)
            if status:
                self._finish(state, status, deadline)
        except BaseException:
            state.close()
            raise
        return state

    def _convert(self, position: int, value: Any) -> Array:
        dtype, shape = self._feeds[position]
        try:
            array = dtypes.as_array(value, dtype)
            if not _fits(array.shape, shape):
                raise InvalidArgumentError(
                    f"its shape must be {list(shape)}, not {list(array.shape)}"
                )
        except InvalidArgumentError as error:
            name = self._feed_names[position]
            raise InvalidArgumentError(f"cannot feed {name!r}: {error}") from None
        return array

    def _finish(self, state: RunState, status: int, deadline: float | None) -> None:
        # Between two calls of `advance`, the interpreter handles signals such as Ctrl-C.
        transfers = None
        try:
            while status > Status.DONE_RESHAPED:
                if status > Status.TRANSFERS:
                    raise state.error(status)
                if deadline is not None and time.monotonic() > deadline:
                    raise DeadlineExceededError("the run did not finish before its timeout")
                if status == Status.TRANSFERS:
                    transfers = transfers or Transfers(state, self._rendezvous)
                    transfers.serve(deadline)
                status = advance(state.address)
        except BaseException:
            if transfers:
                transfers.cancel()
            raise
        if status == Status.DONE_RESHAPED:
            state.reread_shapes()


def listed(nodes: Iterable[Node | str] | Node | str) -> tuple[Node | str, ...]:
    """One node or name counts as a list of one."""
    return (nodes,) if isinstance(nodes, str | Node) else tuple(nodes)


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...] | None) -> bool:
    if declared is None or shape == declared:
        return True
    return len(shape) == len(declared) and all(
        wanted in (None, size) for size, wanted in zip(shape, declared, strict=True)
    )


def _seconds(timeout: float) -> float:
    if math.isnan(timeout) or timeout <= 0:
        raise InvalidArgumentError(f"timeout must be None or more than 0 seconds, not {timeout}")
    return min(timeout, 1e9)  # the longest that a thread can be asked to wait
