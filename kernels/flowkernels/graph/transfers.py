"""Send and Recv nodes, which the compiled executor serves through a rendezvous's queues.

A Recv that finds no message leaves its `RECEIPT` in the queue. The sender's thread writes the
message into that, adds it to the arrivals of the node's region, and rings the machine's bell.

A receipt keeps its message until the run has succeeded, so that a failed run can put it back.
"""

import functools
from typing import Any, NamedTuple

from flowkernels._compile import callback, inlined_subroutine, kernel, subroutine
from flowkernels._native import bell
from flowkernels._native import cpython as py
from flowkernels._native.memory import copy_bytes, load, lock, stack_buffer, store, unlock
from flowkernels.graph.boundary import SPEC, import_object
from flowkernels.graph.firing import fail, publish_all
from flowkernels.graph.layout import DEAD, MACHINE, REGION, Status
from flowkernels.graph.structs import INT64, Struct, address, at, offset, struct, swap_float_mode
from flowkernels.graph.values import NO_MEMORY, VALUE, allocate, clear
from flowkernels.rendezvous import compiled, messages
from flowkernels.rendezvous.table import (
    ABORTED,
    CALLED_BACK,
    EMPTY,
    MATCHED,
    MESSAGE,
    QUEUED,
    RAISED,
    Payload,
    withdraw,
)

# The states of a receipt. A TAKEN message has gone into the run, and a DELIVERED one for good.
IDLE, AWAITED, ARRIVED, TAKEN, DELIVERED = range(5)
_LOCK = bell.BELL_WORDS
_SPIN_WORK = 1 << 12  # so that a long conversation still pauses for Ctrl-C
_NS_BETWEEN_PAUSES = 10_000_000
_ARGUMENTS_BYTES = 16
_HAD_GIL = 0  # PyGILState_LOCKED

py.export_constant("Exception", Exception)
py.export_constant("MemoryError", MemoryError)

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
    turn=INT64,  # the port's count of transfers when this one last began
    taken_at=INT64,  # and when it took its message
    next=INT64,
    outcome=INT64,
    identity=INT64,  # these three are the message
    held=INT64,
    is_dead=INT64,
    spent=INT64,  # the ticket of an earlier iteration's object, which waits for the GIL to go
)
# A machine's connection to a rendezvous.
PORT = struct(
    "Port",
    **dict.fromkeys((f"bell_{word}" for word in range(bell.BELL_WORDS)), INT64),
    lock=INT64,  # guards the receipts' states, and the regions' arrivals
    table=INT64,
    receipts=RECEIPT,
    count=INT64,
    turns=INT64,
    next_pause_ns=INT64,
    on_arrival=INT64,
    convert=INT64,  # a Python function of a receipt's position and a value
    settle=INT64,  # `Code.settle`
)


def _on_arrival(receipt_address: int, outcome: int, identity: int, held: int, is_dead: int) -> None:
    receipt = at(receipt_address, RECEIPT)
    port = address(receipt.port)
    receipt.outcome = outcome
    receipt.identity, receipt.held, receipt.is_dead = identity, held, is_dead
    lock(port, _LOCK)
    receipt.state, receipt.next = ARRIVED, receipt.region.arrivals
    receipt.region.arrivals = receipt_address
    bell.ring(port)  # within the lock, since the port may be freed right after it
    unlock(port, _LOCK)


@inlined_subroutine
def _status_of(machine: Any, outcome: int, index: int) -> int:
    if outcome <= QUEUED:
        return Status.RUNNING.value
    if outcome in (ABORTED, RAISED):
        return Status.ABORTED.value if outcome == ABORTED else Status.RAISED.value
    return _out_of_memory(machine, index)


@inlined_subroutine
def _out_of_memory(machine: Any, index: int) -> int:
    machine.failure = NO_MEMORY
    return fail(machine, Status.KERNEL_FAILED.value, index)


@subroutine
def _count_time_in_python(call: Any, port: Any) -> None:
    """Python code, and the wait for its GIL, can take any time, so only the clock can tell."""
    now_ns = bell.now_ns()
    if now_ns > port.next_pause_ns:
        call.work_left, port.next_pause_ns = -1, now_ns + _NS_BETWEEN_PAUSES


@subroutine
def _drop(message: Payload) -> None:
    messages.drop(message)


@inlined_subroutine
def _message_in(receipt: Any) -> Payload:
    return receipt.identity, receipt.held, receipt.is_dead


@inlined_subroutine
def _drop_spent(receipt: Any) -> None:
    if receipt.spent:
        ticket, receipt.spent = receipt.spent, 0
        _drop((ticket, messages.held_by(receipt.port.table), 0))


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
    outcome = compiled.send(receipt.port.table, key, int(MESSAGE), (block, 0, int(dead != 0)))
    if outcome == CALLED_BACK:
        _count_time_in_python(machine.call, receipt.port)
    clear(machine.call, inputs, 1)
    machine.tail = publish_all(machine, node, inputs, 0, dead, machine.tail)
    return _status_of(machine, outcome, index)


@subroutine
def _import_message(call: Any, receipt: Any, message: Payload) -> tuple[Any, int]:
    """Return the value of a Python object or of another dtype's tensor, and how that went."""
    gil, value = py.ensure_gil(), at(0, VALUE)
    _drop_spent(receipt)
    pair, port = messages.peek(message), receipt.port
    live = pair != 0 and py.is_true(py.tuple_item(pair, 1)) == 0
    if live:
        value = import_object(call, py.tuple_item(pair, 0), receipt.spec, True)
    converted = live and not value
    if converted:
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
    if outcome == RAISED and py.error_matches(py.constant("Exception")):
        # The fault is the message's own, and would stop the next run too.
        receipt.state = TAKEN if py.error_matches(py.constant("MemoryError")) else DELIVERED
    py.decref(pair)
    py.restore_gil(gil)
    if gil != _HAD_GIL or converted:
        _count_time_in_python(call, port)
    return value, outcome


@subroutine
def _receive(machine: Any, receipt: Any, outcome: int, message: Payload) -> int:
    """Publish what a Recv got."""
    call, region, index, spec = machine.call, machine.region, receipt.node, receipt.spec
    if outcome != MATCHED:
        return _status_of(machine, outcome, index)
    block, held, is_dead = receipt.identity, receipt.held, receipt.is_dead = message
    receipt.state, receipt.taken_at = TAKEN, receipt.port.turns
    value, dead = at(0, VALUE), is_dead != 0 or region.pending[index] & DEAD != 0
    if not dead and (held or load(block, messages.DTYPE) != spec.dtype):
        value, outcome = _import_message(call, receipt, message)
    elif not dead:
        rank, size = load(block, messages.RANK), load(block, messages.SIZE)
        value = allocate(call, rank, size, size * spec.item_bytes)
        if value:
            copy_bytes(address(value.dims), messages.dims_of(block), 8 * rank)
            copy_bytes(value.data, load(block, messages.DATA), size * spec.item_bytes)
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
    port.turns += 1
    receipt.region, receipt.node, receipt.turn = region, index, port.turns
    if node[1].first_slot != node.first_slot:
        return _send(machine, receipt)
    if receipt.state == TAKEN:  # by an earlier iteration
        receipt.state = IDLE
        if receipt.held and not receipt.spent:
            receipt.spent = receipt.identity
        else:
            _drop(_message_in(receipt))
    key = receipt.key_high, receipt.key_low
    outcome, message = compiled.poll(port.table, key)
    if outcome != EMPTY:
        return _receive(machine, receipt, outcome, message)
    receipt.state = AWAITED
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
        if status == Status.RUNNING and machine.call.work_left < 0:
            status = Status.PAUSED.value
        if status == Status.RUNNING:
            status = _begin(machine, port, machine.transfers[position])
        else:
            machine.transfers[machine.transfer_count] = machine.transfers[position]
            machine.transfer_count += 1
    if region.receiving and status == Status.RUNNING:
        receipt = _take_arrivals(port, region)
        if not fired and not receipt:
            machine.call.work_left -= _SPIN_WORK
            if machine.call.work_left < 0:
                status = Status.PAUSED.value
            elif not bell.spin(machine.port):
                status = Status.WAITING.value
        while receipt and status == Status.RUNNING:
            receipt.state = IDLE
            region.receiving -= 1
            status = _receive(machine, receipt, receipt.outcome, _message_in(receipt))
            receipt = at(receipt.next, RECEIPT)
    swap_float_mode(0, float_mode)
    return status


@kernel
def sleep(port: int, microseconds: int) -> bool:
    return bell.sleep(port, microseconds)


def _settle(unused: int, port_address: int) -> int:
    """Let go of the messages of a run that has succeeded, unless Ctrl-C is about to end it."""
    port = at(py.int_value(port_address), PORT)
    if py.check_signals():
        return 0
    for position in range(port.count):
        receipt = port.receipts[position]
        _drop_spent(receipt)
        if receipt.state == TAKEN:
            receipt.state = IDLE
            _drop(_message_in(receipt))
    return py.new_reference(py.constant("None"))


def _disconnect(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take a port, and a list of its receipts' positions in the order of their turns.

    Withdraw the receives that still wait, and put back the messages that were not delivered.
    """
    port_address, order = py.int_value(load(arguments, 0)), load(arguments, 1)
    port = at(port_address, PORT)
    for position in range(port.count):
        receipt = port.receipts[position]
        while True:
            lock(port_address, _LOCK)
            awaited = receipt.state == AWAITED
            unlock(port_address, _LOCK)
            if not awaited:
                break
            if withdraw(port.table, (receipt.key_high, receipt.key_low), address(receipt)):
                receipt.state = IDLE
            else:  # a sender has just taken it, and needs no GIL to finish
                bell.sleep(port_address, 1000)
    for place in range(port.count - 1, -1, -1):  # each goes in front of the last
        receipt = port.receipts[py.int_value(py.list_item(order, place))]
        state, receipt.state = receipt.state, IDLE
        _drop_spent(receipt)
        if state == DELIVERED:
            _drop(_message_in(receipt))
        elif state == TAKEN or (state == ARRIVED and receipt.outcome == MATCHED):
            compiled.put_back(port.table, (receipt.key_high, receipt.key_low), _message_in(receipt))
    bell.silence(port_address)
    return py.new_reference(py.constant("None"))


class Code(NamedTuple):
    serve: Any
    on_arrival: Any
    settle: Any  # subscript it with a port's address
    disconnect: Any


@functools.cache
def load_code() -> Code:
    return Code(
        callback(INT64(MACHINE))(_serve),
        callback(compiled.CALLBACK)(_on_arrival),
        py.subscripted(_settle),
        py.builtin(py.c_entry(_disconnect), like=_disconnect, bound=None),
    )
