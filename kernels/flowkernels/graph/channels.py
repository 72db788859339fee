"""A plan's Send and Recv nodes as Python sees them, and each machine's link to a rendezvous."""

import time
from typing import Any

import numpy as np

from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes, transfers
from flowkernels.graph.boundary import SPEC, data_address, encode_specs, filled, importable
from flowkernels.graph.dtypes import Array
from flowkernels.graph.plan import Subgraph, Unit
from flowkernels.graph.transfers import ARRIVED, AWAITED, DELIVERED, PORT, RECEIPT, TAKEN
from flowkernels.rendezvous import ParsedKey, Rendezvous, create_key, parse_key

Place = tuple[Unit, int]
"""A node's unit, and its index there."""


def refuse_overrides(rendezvous: Rendezvous) -> None:
    """Compiled code goes straight to the queues, and would silently pass such a method by."""
    classes = type(rendezvous).__mro__
    for name in ("send", "recv_async"):
        if any(name in vars(each) for each in (rendezvous, *classes[: classes.index(Rendezvous)])):
            raise InvalidArgumentError(
                f"this {type(rendezvous).__name__} overrides {name}, which Send and Recv nodes "
                "never call; give the graph a plain Rendezvous, and pass its messages on with "
                "recv_async and send"
            )


class Channels:
    """The keys and dtypes of a plan's Send and Recv nodes."""

    def __init__(self, nodes: list[Place]) -> None:
        self.nodes = nodes
        operations = [unit.operation(index) for unit, index in nodes]
        # A queued message holds only its dtype's id, so that must be one which is never freed.
        self._dtypes = [
            dtypes.as_dtype((*each.input_dtypes, *each.output_dtypes)[0]) for each in operations
        ]
        self.is_send = np.array([bool(each.input_dtypes) for each in operations])
        self._specs = encode_specs([(dtype, None) for dtype in self._dtypes])
        self.receipts = np.zeros(len(nodes), RECEIPT.dtype)
        offsets = SPEC.dtype.itemsize * np.arange(len(nodes))
        self.receipts["spec"] = data_address(self._specs) + offsets
        words = np.array([_key_of(*node).fingerprint for node in nodes], np.int64)
        self.receipts["key_high"], self.receipts["key_low"] = words.T

    def convert(self, offset_bytes: int, value: Any) -> Array:
        """Return what arrived for the receipt at that offset as an array of the node's dtype."""
        position = offset_bytes // RECEIPT.dtype.itemsize
        (unit, index), dtype = self.nodes[position], self._dtypes[position]
        try:
            return importable(dtypes.as_array(value, dtype), dtype)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{unit.describe(index)}: {error}") from None


def _key_of(unit: Unit, index: int) -> ParsedKey:
    attrs = unit.operation(index).attrs
    parts = ("send_device", "send_device_incarnation", "recv_device", "tensor_name")
    try:
        return parse_key(create_key(*(attrs[part] for part in parts)))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{unit.describe(index)}: {error}") from None


def _lead_to(sources: list[Place], targets: list[Place]) -> list[bool]:
    """Return whether a target may depend on each source. Any may on a node in a function."""
    unit = targets[0][0]
    wanted = [int(owner.originals[index]) for owner, index in targets]
    if unit.function or max(wanted) >= unit.table_size or any(u is not unit for u, _ in targets):
        return [True] * len(sources)
    needed = Subgraph(unit.table, (), (), wanted).needed
    return [owner is not unit or bool(needed[unit.originals[index]]) for owner, index in sources]


class Transfers:
    """The `PORT` of one machine. It keeps alive all that a sender's thread may write to."""

    address = 0
    failed_node: Place | None = None

    def __init__(
        self, channels: Channels, machine: Array, regions: Array, rendezvous: Rendezvous | None
    ) -> None:
        """Without a rendezvous it makes one, through which a run can only talk to itself."""
        code = transfers.load_code()
        self.is_private = rendezvous is None
        self.rendezvous = Rendezvous() if rendezvous is None else rendezvous
        self.settle, self._disconnect = code.settle, code.disconnect
        self._channels, self._regions = channels, regions
        self._receipts, self._convert = channels.receipts.copy(), channels.convert
        self._port = filled(PORT, {"receipts": self._receipts})
        self._port["table"], self._port["count"] = self.rendezvous._table, len(self._receipts)
        self._port["on_arrival"] = code.on_arrival.address
        self._port["convert"], self._port["settle"] = id(self._convert), id(self.settle)
        self.address = self._receipts["port"] = machine["port"] = data_address(self._port)
        machine["serve_transfers"] = code.serve.address

    def wait(self, region_address: int, deadline: float | None) -> None:
        """Sleep until a message or a signal arrives."""
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        if transfers.sleep(self.address, 0 if self.is_private else _microseconds(left)):
            return
        if not self.is_private and (deadline is None or time.monotonic() < deadline):
            return
        states, regions = self._receipts["state"], self._receipts["region"]
        awaited = ((states == AWAITED) | (states == ARRIVED)) & (regions == region_address)
        unit, index = self._channels.nodes[np.flatnonzero(awaited)[0]]
        node = unit.describe(index)
        if self.is_private:
            raise InvalidArgumentError(f"{node} has no sender; give the run a rendezvous")
        raise DeadlineExceededError(f"{node} received nothing before the timeout")

    def close(self) -> None:
        """End a run that failed. Its messages return to their queues, unless they had an effect."""
        if self.address:
            self._mark_delivered()
            self._disconnect(self.address, self._receipts["turn"].argsort().tolist())
            self.address = 0

    __del__ = close  # in case Ctrl-C struck as that call began

    def _mark_delivered(self) -> None:
        """Mark the messages that a later Send depends on, and those that the failed node does.

        The first would otherwise be passed on twice, and the second fail every later run.
        """
        receipts, nodes = self._receipts, self._channels.nodes
        (taken,) = (receipts["state"] == TAKEN).nonzero()
        if not taken.size:
            return
        taken_at = receipts["taken_at"][taken]
        (sends,) = (self._channels.is_send & (receipts["turn"] > taken_at.min())).nonzero()
        sources = [nodes[position] for position in taken]
        if sends.size:
            passed_on = taken_at < receipts["turn"][sends].max()
            passed_on &= _lead_to(sources, [nodes[position] for position in sends])
            receipts["state"][taken[passed_on]] = DELIVERED
        if self.failed_node:
            receipts["state"][taken[_lead_to(sources, [self.failed_node])]] = DELIVERED


def _microseconds(seconds: float | None) -> int:
    # A signal that comes just before the sleep, or to another thread, does not end it.
    return int(1e6 * (1 if seconds is None else min(seconds, 1))) + 1
