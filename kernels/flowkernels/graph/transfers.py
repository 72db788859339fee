"""Send and Recv nodes, served through a rendezvous while the machine pauses."""

import functools
import queue
import time
from collections import defaultdict
from typing import Any

from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes
from flowkernels.graph.boundary import view_of
from flowkernels.graph.layout import DEAD
from flowkernels.graph.machine import finish_transfer
from flowkernels.graph.ops import Operation
from flowkernels.graph.run_state import RunState
from flowkernels.rendezvous import Cancellation, ParsedKey, Rendezvous, create_key, parse_key


@functools.lru_cache(maxsize=4096)
def _key(source: str, incarnation: int, destination: str, name: str) -> ParsedKey:
    return parse_key(create_key(source, incarnation, destination, name))


def _key_of(operation: Operation) -> ParsedKey:
    attrs = operation.attrs
    return _key(
        attrs["send_device"],
        attrs["send_device_incarnation"],
        attrs["recv_device"],
        attrs["tensor_name"],
    )


class Transfers:
    """Those of one run. Without a rendezvous, the graph can only talk to itself."""

    def __init__(self, state: RunState, rendezvous: Rendezvous | None) -> None:
        self._state = state
        self._private = rendezvous is None
        self._rendezvous = Rendezvous() if rendezvous is None else rendezvous
        self._cancellation = Cancellation()
        # By region, since a Recv's value may only be published while its region is current.
        self._arrivals: dict[int, queue.SimpleQueue[Any]] = defaultdict(queue.SimpleQueue)
        self._awaited: dict[int, set[int]] = defaultdict(set)

    def serve(self, deadline: float | None) -> None:
        """Start the transfers that have fired; if none has, wait for a value."""
        state = self._state
        region = state.current_region()
        arrivals, awaited = self._arrivals[region], self._awaited[region]
        fired = state.transfers[: int(state.machine["transfer_count"])].tolist()
        state.machine["transfer_count"] = 0
        for index in fired:
            self._begin(region, index)
        if not fired:
            self._deliver(region, *self._wait(region, deadline))
        while not arrivals.empty():
            self._deliver(region, *arrivals.get())
        state.regions["receiving"][region] = len(awaited)

    def cancel(self) -> None:
        """Withdraw the receives that still wait, so that they take no later run's values."""
        self._cancellation.cancel()

    def _begin(self, region: int, index: int) -> None:
        state = self._state
        unit = state.plan.regions[region]
        operation = unit.operation(index)
        try:
            key = _key_of(operation)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{unit.describe(index)}: {error}") from None
        if operation.output_dtypes:
            put = self._arrivals[region].put
            self._awaited[region].add(index)
            self._rendezvous.recv_async(key, lambda *got: put((index, *got)), self._cancellation)
            return
        dead, array = bool(state.pending[unit][index] & DEAD), None
        if not dead:
            value = int(state.slots[unit][unit.nodes["first_slot"][index]])
            array = view_of(value, operation.input_dtypes[0]).copy()
        self._rendezvous.send(key, array, dead)
        self._finish(index, (), dead)

    def _wait(self, region: int, deadline: float | None) -> Any:
        seconds = None if deadline is None else max(deadline - time.monotonic(), 0)
        try:
            return self._arrivals[region].get(timeout=0 if self._private else seconds)
        except queue.Empty:
            node = self._state.plan.regions[region].describe(min(self._awaited[region]))
        if self._private:
            raise InvalidArgumentError(f"{node} has no sender; give the run a rendezvous")
        raise DeadlineExceededError(f"{node} received nothing before the timeout")

    def _deliver(
        self, region: int, index: int, error: BaseException | None, value: Any, dead: bool
    ) -> None:
        if error is not None:
            raise error
        unit = self._state.plan.regions[region]
        self._awaited[region].remove(index)
        dead = dead or bool(self._state.pending[unit][index] & DEAD)
        (dtype,) = unit.operation(index).output_dtypes
        try:
            outputs = () if dead else (dtypes.as_array(value, dtype),)
        except InvalidArgumentError as problem:
            raise InvalidArgumentError(f"{unit.describe(index)}: {problem}") from None
        self._finish(index, outputs, dead)

    def _finish(self, index: int, outputs: tuple[dtypes.Array, ...], dead: bool) -> None:
        item_bytes = outputs[0].itemsize if outputs else 0
        if not finish_transfer(self._state.address, index, id(outputs), item_bytes, dead):
            raise MemoryError("no memory is left for a received tensor")
