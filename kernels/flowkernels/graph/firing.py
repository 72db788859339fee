"""The executor's inner loop: firing the ready nodes of one region, and propagating readiness."""

from typing import Any

import numpy as np

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels.graph.layout import (
    CANDIDATE,
    COUNT_MASK,
    DEAD,
    UNKNOWN_COST,
    Edge,
    Kind,
    Status,
    Task,
)
from flowkernels.graph.structs import address, at, invoke, offset
from flowkernels.graph.values import NO_MEMORY, VALUE, allocate, clear, release, retain

# About 10 ms of work: Ctrl-C feels immediate, and the GIL is rarely asked for.
WORK_BETWEEN_PAUSES = 1 << 21
# Some microseconds of work, beside which setting a node aside for a batch costs little.
_COSTLY = 1 << 12


@inlined_subroutine
def _arrive(region: Any, edge: Any, value: Any, ready: Any, tail: int) -> tuple[int, bool]:
    """Bring a value down a data edge. Gives the new tail, and whether a slot took the value."""
    target, slot, mode, pending = edge.target, edge.slot, edge.mode, region.pending
    word, slots = pending[target], region.slots
    if mode != Edge.ORDINARY:
        if mode == Edge.SCHEDULED:
            slots[slot] = value
            return tail, True
        if word < CANDIDATE:  # this Merge has already chosen
            return tail, False
        if not value and mode == Edge.TO_MERGE and word >= 2 * CANDIDATE:
            pending[target] = word - CANDIDATE
            return tail, False
        word &= CANDIDATE - 1
    slots[slot] = value
    pending[target] = (word if value else word | DEAD) - 1
    if word & COUNT_MASK == 1:
        ready[tail] = target
        tail += 1
    return tail, bool(value)


@inlined_subroutine
def _signal(
    targets: Any, first: int, end: int, dead: int, pending: Any, ready: Any, tail: int
) -> int:
    # A branch-free enqueue measured slower: each load then waits for the last store's address.
    while first < end:
        target = targets[first]
        word = pending[target]
        pending[target] = (word | dead) - 1
        if word & COUNT_MASK == 1:
            ready[tail] = target
            tail += 1
        first += 1
    return tail


@inlined_subroutine
def publish(
    call: Any, region: Any, node: Any, value: Any, port: int, dead: int, ready: Any, tail: int
) -> int:
    """Hand one reference to `value` over to one of a node's outputs; any others are dead."""
    first, end = node.first_control_edge, node[1].first_control_edge
    edges, position, last = region.data_edges, node.first_data_edge, node[1].first_data_edge
    gained = -1
    while position < last:
        edge = edges[position]
        tail, held = _arrive(
            region, edge, value if edge.port == port else at(0, VALUE), ready, tail
        )
        gained += held
        position += 1
    if gained and value:  # with one consumer, the usual case, the reference just moves
        value.references += gained + 1
        release(call, value)
    return _signal(region.control_edges, first, end, dead, region.pending, ready, tail)


@subroutine
def publish_all(machine: Any, node: Any, values: Any, count: int, dead: int, tail: int) -> int:
    """Hand a value over to each of a node's outputs, and leave nulls."""
    region, ready = machine.region, machine.ready
    for position in range(node.first_data_edge, node[1].first_data_edge):
        edge = region.data_edges[position]
        tail, held = _arrive(region, edge, values[edge.port], ready, tail)
        if held:
            retain(values[edge.port])
    clear(machine.call, values, count)
    first, end = node.first_control_edge, node[1].first_control_edge
    return _signal(region.control_edges, first, end, dead, region.pending, ready, tail)


@inlined_subroutine
def _fire_no_ops(region: Any, ready: Any, head: int, tail: int) -> tuple[int, int]:
    """Fire NoOps until another kind heads the queue.

    The next node is read before this one's stores, so that the load need not wait for them.
    """
    nodes, pending, targets = region.nodes, region.pending, region.control_edges
    index = ready[head]
    while head < tail:
        node = nodes[index]
        if node.kind != Kind.NO_OP:
            break
        first, end, dead = (
            node.first_control_edge,
            node[1].first_control_edge,
            pending[index] & DEAD,
        )
        head += 1
        queued, index = head < tail, ready[head]
        tail = _signal(targets, first, end, dead, pending, ready, tail)
        if not queued:
            index = ready[head]
    return head, tail


@inlined_subroutine
def push_task(machine: Any, action: int, region: Any, index: int) -> None:
    task = machine.tasks[machine.task_count]
    task.action = action
    task.region = region
    task.node = index
    machine.task_count += 1


@inlined_subroutine
def fail(machine: Any, status: int, index: int) -> int:
    machine.failed_node = index
    return status


@inlined_subroutine
def _park(machine: Any, region: Any, index: int, inputs: Any, dead: int) -> bool:
    """Hold a node's input until its region begins or ends. False if it already holds one."""
    node = region.nodes[index]
    if dead:
        clear(machine.call, inputs, 1)
    elif region.parked[index]:
        return False
    else:
        region.parked[index], inputs[0] = inputs[0], at(0, VALUE)
    if node.kind == Kind.ENTER:
        frame = machine.regions[node.argument]
        frame.entered += 1
        if frame.entered == frame.entry_count:
            push_task(machine, Task.START_FRAME.value, frame, 0)
    return True


@subroutine
def cost_of(region: Any, index: int) -> int:
    """Return a ready kernel's work when it last ran, or at first its inputs' elements."""
    cost: int = region.costs[index]
    if cost == UNKNOWN_COST:
        node, cost = region.nodes[index], 0
        for slot in range(node.first_slot, node[1].first_slot):
            cost += region.slots[slot].size
    return cost


@subroutine
def _defer(machine: Any, index: int) -> bool:
    """Set a node aside for the next batch if it is costly, and say whether it was."""
    if cost_of(machine.region, index) < _COSTLY:
        return False
    if not machine.deferred_count:
        machine.deferred = machine.room_to_defer
    machine.deferred[machine.deferred_count] = index
    machine.deferred_count += 1
    return True


@inlined_subroutine
def fire_ready_nodes(machine: Any) -> int:
    region, call, ready = machine.region, machine.call, machine.ready
    nodes, pending, slots, outputs = region.nodes, region.pending, region.slots, call.outputs
    head, tail, null = machine.head, machine.tail, at(0, VALUE)
    while head < tail:
        index = ready[head]
        node, dead = nodes[index], pending[index] & DEAD
        kind = node.kind
        if kind == Kind.NO_OP:
            head, tail = _fire_no_ops(region, ready, head, tail)
            continue

        head += 1
        inputs = offset(slots, node.first_slot)
        input_count = node[1].first_slot - node.first_slot
        value, port = null, 0  # most nodes have at most one live output
        if kind == Kind.FORWARD and input_count == 1 and not dead:
            value, inputs[0] = inputs[0], null
        elif kind == Kind.MERGE:
            while port < input_count and not inputs[port]:
                port += 1
            dead = DEAD if port == input_count else 0
            if not dead:
                value, inputs[port] = inputs[port], null
                if node.argument:  # somebody reads the index
                    outputs[0], outputs[1] = value, allocate(call, 0, 1, 4)
                    if not outputs[1]:
                        machine.failure = NO_MEMORY
                        return fail(machine, Status.KERNEL_FAILED.value, index)
                    at(outputs[1].data, np.int32)[0] = port
                    tail = publish_all(machine, node, outputs, 2, dead, tail)
                    continue
            port = 0
        elif kind >= Kind.ENTER:
            if kind == Kind.TRANSFER:
                machine.transfers[machine.transfer_count] = index
                machine.transfer_count += 1
            elif not _park(machine, region, index, inputs, dead):
                return fail(machine, Status.EXITED_TWICE.value, index)
            continue
        elif dead:
            clear(call, inputs, input_count)
        elif kind == Kind.SWITCH:
            value, predicate = inputs[0], inputs[1]
            if predicate.rank:
                machine.failure = 1
                return fail(machine, Status.KERNEL_FAILED.value, index)
            port = 1 if at(predicate.data, np.uint8)[0] else 0
            inputs[0] = inputs[1] = null
            release(call, predicate)
        elif kind == Kind.CONSTANT and region.parked[index]:
            value = retain(region.parked[index])
        elif kind == Kind.FORWARD:
            tail = publish_all(machine, node, inputs, input_count, dead, tail)
            continue
        elif kind == Kind.WHILE:  # it keeps its variables in its input slots
            push_task(machine, Task.START_WHILE.value, region, index)
            continue
        else:
            work_left, costs = call.work_left, region.costs
            if work_left < 0:
                machine.head, machine.tail = head - 1, tail
                return Status.PAUSED.value
            suspect = address(costs) != 0 and costs[index] >= _COSTLY
            if suspect and (head < tail or machine.deferred_count) and _defer(machine, index):
                continue
            step = machine.steps[node.argument]
            call.inputs, call.input_count = inputs, input_count
            call.parameters, call.output_count = step.parameters, step.output_count
            machine.failure = invoke(step.function, call)
            if machine.failure:
                return fail(machine, Status.KERNEL_FAILED.value, index)
            if address(costs):
                costs[index] = work_left - call.work_left
            clear(call, inputs, input_count)
            if step.output_count != 1:
                tail = publish_all(machine, node, outputs, step.output_count, dead, tail)
                continue
            value, outputs[0] = outputs[0], null
            if kind == Kind.CONSTANT:
                region.parked[index] = retain(value)
        tail = publish(call, region, node, value, port, dead, ready, tail)

    if machine.deferred_count:
        machine.head = machine.tail = tail
        return Status.BATCH.value
    region.fired += tail
    machine.fired += tail
    call.work_left -= tail + 1
    machine.head = machine.tail = 0
    return Status.RUNNING.value
