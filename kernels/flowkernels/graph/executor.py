"""`Executor`: a graph, its feeds and its fetches, planned once and called many times."""

import math
import time
from collections import Counter
from typing import Any

from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes
from flowkernels.graph.boundary import encode_expectations
from flowkernels.graph.builder import Graph, Nodes, listed
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Status
from flowkernels.graph.machine import advance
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
        fetches: Nodes = (),
        feeds: Nodes = (),
        targets: Nodes = (),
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
            ((twice, _),) = Counter(self._feed_names).most_common(1)
            raise InvalidArgumentError(f"{twice!r} is fed twice")
        self._feeds = [
            (table.dtype(endpoint), table.operation(endpoint[0]).attrs.get("shape"))
            for endpoint in fed
        ]
        self._expectations = encode_expectations(self._feeds)
        self._result_dtypes = [table.dtype(endpoint) for endpoint in fetched]
        self._plan = Plan(Subgraph(table, fed, fetched, wanted if prune else None), fixed_order)
        self._rendezvous = rendezvous
        self._idle: list[RunState] = []

    def __call__(self, *values: Any, timeout: float | None = None) -> list[Array]:
        """Run once. After `timeout` seconds, stop and raise `DeadlineExceededError`."""
        state, results = self._run(values, 1, timeout)
        self._idle.append(state)
        return results

    def repeat(self, count: int, *values: Any, timeout: float | None = None) -> int:
        """Run `count` times without returning to Python, and say how many nodes fired in all.

        A dead node counts as fired, and so does each feed, fetch, argument and function result.
        """
        if count < 1:
            return 0
        state, _ = self._run(values, count, timeout)
        fired = int(state.machine["fired"])
        self._idle.append(state)
        return fired

    def firing_order(self, *values: Any) -> Array:
        """Run a graph without loops or transfers, and give its nodes' indices as they fired."""
        unit = self._plan.top
        if unit.loop_count > 1 or unit.transfer_count:
            raise InvalidArgumentError("the order is kept only without loops, Sends and Recvs")
        state, _ = self._run(values, 1, None)
        order: Array = unit.originals[state.ready[: int(state.machine["fired"])]]
        state.close()
        return order[order < unit.table_size]

    def _run(
        self, values: tuple[Any, ...], count: int, timeout: float | None
    ) -> tuple[RunState, list[Array]]:
        if len(values) != len(self._feeds):
            raise InvalidArgumentError(
                f"expected a value for each of {self._feed_names}, but got {len(values)} values"
            )
        deadline = None if timeout is None else time.monotonic() + _seconds(timeout)
        try:
            state = self._idle.pop()
        except IndexError:
            state = RunState(self._plan, self._expectations, self._result_dtypes)
        try:
            results = state.new_results()
            status = advance(state.address, id(values), id(results), count)
            if status:
                if status == Status.UNCONVERTED_FEEDS:
                    values = tuple(map(self._convert, range(len(values)), values))
                    status = advance(state.address, id(values), id(results), count)
                results = self._finish(state, status, results, deadline)
        except BaseException:
            state.close()
            raise
        return state, results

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
        return array.view(dtype) if array.flags.aligned else array.astype(dtype).view(dtype)

    def _finish(
        self, state: RunState, status: int, results: list[Array], deadline: float | None
    ) -> list[Array]:
        # Between two calls of `advance`, the interpreter handles signals such as Ctrl-C.
        transfers = None
        try:
            while status > Status.DONE_RESHAPED:
                if status not in (Status.PAUSED, Status.TRANSFERS):
                    raise state.error(status)
                if deadline is not None and time.monotonic() > deadline:
                    raise DeadlineExceededError("the run did not finish before its timeout")
                if status == Status.TRANSFERS:
                    transfers = transfers or Transfers(state, self._rendezvous)
                    transfers.serve(deadline)
                status = advance(state.address, 0, id(results), 0)
        except BaseException:
            if transfers:
                transfers.cancel()
            raise
        return state.take_reshaped_results() if status == Status.DONE_RESHAPED else results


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
