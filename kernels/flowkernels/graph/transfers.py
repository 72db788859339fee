"""Send and Recv nodes, which the compiled executor serves through a rendezvous's queues.

A Recv that finds no message leaves its `RECEIPT` in the queue. The sender's thread writes the
message into that, adds it to the arrivals of the node's region, and rings the machine's bell.
"""

import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from flowkernels._compile import callback, inlined_subroutine, kernel, subroutine
from flowkernels._native import bell
from flowkernels._native import cpython as py
from flowkernels._native.memory import copy_bytes, load, lock, stack_buffer, store, unlock
from flowkernels.errors import DeadlineExceededError, InvalidArgumentError
from flowkernels.graph import dtypes
from flowkernels.graph.boundary import (
    SPEC,
    data_address,
    encode_specs,
    filled,
    import_object,
    importable,
)
from flowkernels.graph.firing import fail, publish_all
from flowkernels.graph.layout import DEAD, MACHINE, REGION, Status
from flowkernels.graph.plan import Unit
from flowkernels.graph.relay import Relay
from flowkernels.graph.structs import INT64, Struct, address, at, offset, struct, swap_float_mode
from flowkernels.graph.values import NO_MEMORY, VALUE, allocate, clear
from flowkernels.rendezvous import ParsedKey, Rendezvous, compiled, create_key, messages, parse_key
from flowkernels.rendezvous.table import ABORTED, EMPTY, MATCHED, QUEUED, RAISED, Payload, withdraw

_IDLE, _AWAITED, _ARRIVED = range(3)
_LOCK = bell.BELL_WORDS
_SPIN_WORK = 1 << 12  # so that a long conversation still pauses for Ctrl-C
_ARGUMENTS_BYTES = 16

# There is one for each Send or Recv node.
RECEIPT = struct(
    "Receipt",
    key_high=INT64,
    key_low=INT64,
    spec=SPEC,
    port=Struct("Port"),
    region=REGION,
    node=INT64,
    state=INT64,
    next=INT64,
    outcome=INT64,
    identity=INT64,  # these three are the message
    held=INT64,
    is_dead=INT64,
)
# A machine's connection to a rendezvous.
PORT = struct(
    "Port",
    **dict.fromkeys((f"bell_{word}" for word in range(bell.BELL_WORDS)), INT64),
    lock=INT64,  # guards the receipts' states, and the regions' arrivals
    table=INT64,
    receipts=RECEIPT,
    count=INT64,
    on_arrival=INT64,
    convert=INT64,  # a Python function of a receipt's position and a value
)


def _on_arrival(receipt_address: int, outcome: int, identity: int, held: int, is_dead: int) -> None:
    receipt = at(receipt_address, RECEIPT)
    port = address(receipt.port)
    receipt.outcome = outcome
    receipt.identity, receipt.held, receipt.is_dead = identity, held, is_dead
    lock(port, _LOCK)
    receipt.state, receipt.next = _ARRIVED, receipt.region.arrivals
    receipt.region.arrivals = receipt_address
    bell.ring(port)  # within the lock, since the port may be freed right after it
    unlock(port, _LOCK)


@inlined_subroutine
def _status_of(machine: Any, outcome: int, index: int) -> int:
    if outcome in (MATCHED, QUEUED):
        return Status.RUNNING.value
    if outcome in (ABORTED, RAISED):
        return Status.ABORTED.value if outcome == ABORTED else Status.RAISED.value
    return _out_of_memory(machine, index)


@inlined_subroutine
def _out_of_memory(machine: Any, index: int) -> int:
    machine.failure = NO_MEMORY
    return fail(machine, Status.KERNEL_FAILED.value, index)


@inlined_subroutine
def _send(machine: Any, receipt: Any) -> int:
    region, index, spec = machine.region, receipt.node, receipt.spec
    node, dead, block = region.nodes[index], region.pending[index] & DEAD, 0
    inputs = offset(region.slots, node.first_slot)
    if not dead:
        value = inputs[0]
        size_bytes = value.size * spec.item_bytes
        block = messages.new_tensor(
            spec.dtype, value.rank, address(value.dims), value.size, value.data, size_bytes
        )
        if not block:
            return _out_of_memory(machine, index)
        machine.call.work_left -= size_bytes >> 5
    key = receipt.key_high, receipt.key_low
    outcome = compiled.send(receipt.port.table, key, (block, 0, int(dead != 0)))
    clear(machine.call, inputs, 1)
    machine.tail = publish_all(machine, node, inputs, 0, dead, machine.tail)
    return _status_of(machine, outcome, index)


@subroutine
def _import_message(call: Any, receipt: Any, message: Payload) -> tuple[Any, int]:
    """Return the value of a Python object or of another dtype's tensor, and how that went."""
    gil, value = py.ensure_gil(), at(0, VALUE)
    pair, port = messages.unpack(message), receipt.port
    live = pair != 0 and py.is_true(py.tuple_item(pair, 1)) == 0
    if live:
        value = import_object(call, py.tuple_item(pair, 0), receipt.spec, True)
    if live and not value:
        arguments = stack_buffer(_ARGUMENTS_BYTES)
        position = py.new_int(address(receipt) - address(port.receipts))
        store(arguments, 0, position)
        store(arguments, 1, py.tuple_item(pair, 0))
        array = py.call_with_keywords(port.convert, arguments, 2, 0) if position else 0
        if array:
            value = import_object(call, array, receipt.spec, True)
            if not value:
                py.no_memory()
        py.decref(array)
        py.decref(position)
    outcome = RAISED if py.error_occurred() else MATCHED
    py.decref(pair)
    py.restore_gil(gil)
    return value, outcome


@subroutine
def _receive(machine: Any, receipt: Any, outcome: int, message: Payload) -> int:
    """Publish what a Recv got."""
    call, region, index, spec = machine.call, machine.region, receipt.node, receipt.spec
    if outcome != MATCHED:
        return _status_of(machine, outcome, index)
    block, held, is_dead = message
    value, dead = at(0, VALUE), is_dead != 0 or region.pending[index] & DEAD != 0
    if dead:
        messages.drop(message)
    elif held or load(block, messages.DTYPE) != spec.dtype:
        value, outcome = _import_message(call, receipt, message)
    else:
        rank, size = load(block, messages.RANK), load(block, messages.SIZE)
        value = allocate(call, rank, size, size * spec.item_bytes)
        if value:
            copy_bytes(address(value.dims), messages.dims_of(block), 8 * rank)
            copy_bytes(value.data, load(block, messages.DATA), size * spec.item_bytes)
        messages.drop(message)
        if not value:
            return _out_of_memory(machine, index)
    call.outputs[0] = value
    node, dead_flag = region.nodes[index], 0 if value else DEAD
    machine.tail = publish_all(machine, node, call.outputs, 1, dead_flag, machine.tail)
    return _status_of(machine, outcome, index)


@inlined_subroutine
def _begin(machine: Any, port: Any, index: int) -> int:
    region = machine.region
    node = region.nodes[index]
    receipt = port.receipts[node.argument]
    receipt.region, receipt.node = region, index
    if node[1].first_slot != node.first_slot:
        return _send(machine, receipt)
    key = receipt.key_high, receipt.key_low
    outcome, message = compiled.poll(port.table, key)
    if outcome != EMPTY:
        return _receive(machine, receipt, outcome, message)
    receipt.state = _AWAITED
    region.receiving += 1
    compiled.recv_async(port.table, key, (address(receipt), 0, port.on_arrival))
    return Status.RUNNING.value


@inlined_subroutine
def _take_arrivals(port: Any, region: Any) -> Any:
    """Return the first of the region's arrivals, which link to one another oldest first."""
    lock(address(port), _LOCK)
    newest, region.arrivals = at(region.arrivals, RECEIPT), 0
    unlock(address(port), _LOCK)
    oldest = at(0, RECEIPT)
    while newest:
        earlier, newest.next = at(newest.next, RECEIPT), address(oldest)
        oldest, newest = newest, earlier
    return oldest


def _serve(machine: Any) -> int:
    """Start the transfers that have fired, and publish those that have arrived."""
    port, region, fired = at(machine.port, PORT), machine.region, machine.transfer_count
    float_mode = swap_float_mode(0, machine.float_mode)  # callbacks and conversions are Python's
    status, machine.transfer_count = Status.RUNNING.value, 0
    for position in range(fired):
        if status == Status.RUNNING:
            status = _begin(machine, port, machine.transfers[position])
    if region.receiving:
        receipt = _take_arrivals(port, region)
        if not fired and not receipt:
            machine.call.work_left -= _SPIN_WORK
            if machine.call.work_left < 0:
                status = Status.PAUSED.value
            elif not bell.spin(machine.port):
                status = Status.WAITING.value
        while receipt and status == Status.RUNNING:
            receipt.state = _IDLE
            region.receiving -= 1
            message = receipt.identity, receipt.held, receipt.is_dead
            status = _receive(machine, receipt, receipt.outcome, message)
            receipt = at(receipt.next, RECEIPT)
    swap_float_mode(0, float_mode)
    return status


@kernel
def _sleep(port: int, microseconds: int) -> bool:
    return bell.sleep(port, microseconds)


@kernel
def _disconnect(port_address: int) -> None:
    """Withdraw the receives that still wait, so that they take no later run's values."""
    port = at(port_address, PORT)
    for position in range(port.count):
        receipt = port.receipts[position]
        key = receipt.key_high, receipt.key_low
        while receipt.state != _IDLE:
            lock(port_address, _LOCK)
            arrived = receipt.state == _ARRIVED
            unlock(port_address, _LOCK)
            if arrived:
                messages.drop((receipt.identity, receipt.held, receipt.is_dead))
            if arrived or withdraw(port.table, key, address(receipt)):
                receipt.state = _IDLE
            else:  # a sender has just taken it
                bell.sleep(port_address, 1000)
    bell.silence(port_address)


@functools.cache
def _load() -> tuple[Any, Any]:
    nothing = filled(PORT, {})
    _disconnect(data_address(nothing))  # compiles now, rather than within the garbage collector
    return callback(INT64(MACHINE))(_serve), callback(compiled.CALLBACK)(_on_arrival)


class Channels:
    """The keys and dtypes of a plan's Send and Recv nodes."""

    def __init__(self, nodes: list[tuple[Unit, int]]) -> None:
        self.nodes = nodes
        operations = [unit.operation(index) for unit, index in nodes]
        # A queued message holds only its dtype's id, so that must be one which is never freed.
        self._dtypes = [
            dtypes.as_dtype((*it.input_dtypes, *it.output_dtypes)[0]) for it in operations
        ]
        self.keys = [_key_of(*node) for node in nodes]
        self.sends = [position for position, it in enumerate(operations) if it.input_dtypes]
        self._specs = encode_specs([(dtype, None) for dtype in self._dtypes])
        self.receipts = np.zeros(len(nodes), RECEIPT.dtype)
        offsets = SPEC.dtype.itemsize * np.arange(len(nodes))
        self.receipts["spec"] = data_address(self._specs) + offsets
        _set_keys(self.receipts, self.keys)

    def convert(self, offset_bytes: int, value: Any) -> dtypes.Array:
        """Return what arrived for the receipt at that offset as an array of the node's dtype."""
        position = offset_bytes // RECEIPT.dtype.itemsize
        (unit, index), dtype = self.nodes[position], self._dtypes[position]
        try:
            return importable(dtypes.as_array(value, dtype), dtype)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{unit.describe(index)}: {error}") from None


def _set_keys(receipts: dtypes.Array, keys: list[ParsedKey]) -> None:
    words = np.array([key.fingerprint for key in keys], np.int64)
    receipts["key_high"], receipts["key_low"] = words.T


def _key_of(unit: Unit, index: int) -> ParsedKey:
    attrs = unit.operation(index).attrs
    parts = ("send_device", "send_device_incarnation", "recv_device", "tensor_name")
    try:
        return parse_key(create_key(*(attrs[part] for part in parts)))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{unit.describe(index)}: {error}") from None


class Transfers:
    """The `PORT` of one machine. It keeps alive all that a sender's thread may write to."""

    _address = 0
    relay: Relay | None = None

    def __init__(self, channels: Channels, machine: dtypes.Array, regions: dtypes.Array) -> None:
        serve, on_arrival = _load()
        self._channels, self._regions, self._disconnect = channels, regions, _disconnect
        self._receipts, self._convert = channels.receipts.copy(), channels.convert
        self._port = filled(PORT, {"receipts": self._receipts})
        self._port["count"] = len(self._receipts)
        self._port["on_arrival"], self._port["convert"] = on_arrival.address, id(self._convert)
        self._address = self._receipts["port"] = machine["port"] = data_address(self._port)
        machine["serve_transfers"] = serve.address

    def connect(self, rendezvous: Rendezvous) -> None:
        """Use this rendezvous from the next run on."""
        self.rendezvous, self._port["table"] = rendezvous, rendezvous._table

    def relay_to(self, rendezvous: Rendezvous) -> Relay:
        """Use this rendezvous for the next run, through its Python methods."""
        self.relay = Relay(rendezvous, self._channels.keys, self._channels.sends)
        _set_keys(self._receipts, self.relay.inner_keys)
        self.connect(self.relay.inner)
        return self.relay

    def _awaited(self) -> Iterator[int]:
        yield from np.flatnonzero(self._receipts["state"] == _AWAITED).tolist()

    def wait(self, region_address: int, deadline: float | None, private: bool) -> None:
        """Sleep until a message or a signal arrives. A `private` rendezvous gets no messages."""
        if self.relay:
            self.relay.request(self._awaited())
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        if _sleep(self._address, 0 if private else _microseconds(left)):
            return
        if not private and (deadline is None or time.monotonic() < deadline):
            return
        receipts = self._receipts
        awaited = (receipts["state"] != _IDLE) & (receipts["region"] == region_address)
        unit, index = self._channels.nodes[np.flatnonzero(awaited)[0]]
        node = unit.describe(index)
        if private:
            raise InvalidArgumentError(f"{node} has no sender; give the run a rendezvous")
        raise DeadlineExceededError(f"{node} received nothing before the timeout")

    def close(self) -> None:
        if self._address:
            self._disconnect(self._address)

    __del__ = close


def _microseconds(seconds: float | None) -> int:
    # A signal that comes just before the sleep, or to another thread, does not end it.
    return int(1e6 * (1 if seconds is None else min(seconds, 1))) + 1
