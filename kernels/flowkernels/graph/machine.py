"""The compiled executor.

A *region* is the top level of a graph or function, or one loop frame within it. Its nodes fire as
their pending counts reach zero, until none is ready. Only then does the machine take the next
*task* from a stack: start a loop, end an iteration, or return from a function. So iterations never
overlap, each region needs one set of counts and input slots, and memory stays flat.

All state lives in structs, so that `advance` can return to Python at any point and be resumed.
"""

from typing import Any

import numpy as np

from flowkernels._compile import kernel
from flowkernels._memory import copy_bytes
from flowkernels.graph.boundary import import_arrays, note_shapes, with_gil
from flowkernels.graph.layout import (
    CANDIDATE,
    COUNT_MASK,
    DEAD,
    MACHINE,
    Edge,
    Kind,
    Status,
    Task,
)
from flowkernels.graph.structs import address, at, invoke, offset
from flowkernels.graph.values import (
    NO_MEMORY,
    VALUE,
    allocate,
    clear,
    flush_denormals,
    inline,
    restore_float_mode,
    retain,
    subroutine,
)

# About 10 ms of work: Ctrl-C feels immediate, and the GIL is rarely asked for.
_WORK_BETWEEN_PAUSES = 1 << 21


@inline
def _publish(region: Any, index: int, outputs: Any, dead: int, ready: Any, tail: int) -> int:
    """Send a node's outputs along its edges, and queue the nodes that this makes ready."""
    node, pending = region.nodes[index], region.pending
    for position in range(node.first_data_edge, node[1].first_data_edge):
        edge = region.data_edges[position]
        value, word = outputs[edge.port], pending[edge.target]
        if edge.mode != Edge.ORDINARY:
            if edge.mode == Edge.SCHEDULED:
                region.slots[edge.slot] = retain(value)
                continue
            if word < CANDIDATE:  # this Merge has already chosen
                continue
            if not value and edge.mode == Edge.TO_MERGE and word >= 2 * CANDIDATE:
                pending[edge.target] = word - CANDIDATE
                continue
            word &= CANDIDATE - 1
        if value:
            region.slots[edge.slot] = retain(value)
        else:
            word |= DEAD
        pending[edge.target] = word - 1
        ready[tail] = edge.target
        tail += word & COUNT_MASK == 1
    targets = region.control_edges
    for position in range(node.first_control_edge, node[1].first_control_edge):
        target = targets[position]
        word = pending[target]
        pending[target] = (word | dead) - 1
        ready[tail] = target  # kept only if the count reaches zero, which saves a branch
        tail += word & COUNT_MASK == 1
    return tail


@subroutine
def _emit(machine: Any, index: int, outputs: Any, dead: int) -> None:
    """Publish, into the current region, the outputs of a node that fired earlier."""
    machine.tail = _publish(machine.region, index, outputs, dead, machine.ready, machine.tail)


@subroutine
def _clear(machine: Any, values: Any, count: int) -> None:
    clear(machine.call, values, count)


@inline
def _push(machine: Any, action: int, region: Any, index: int) -> None:
    task = machine.tasks[machine.task_count]
    task.action = action
    task.region = region
    task.node = index
    machine.task_count += 1


@inline
def _fail(machine: Any, status: int, region: Any, index: int) -> int:
    machine.region = region
    machine.failed_node = index
    return status


@inline
def _fire_ready_nodes(machine: Any) -> int:
    region, call, ready = machine.region, machine.call, machine.ready
    nodes, pending, outputs = region.nodes, region.pending, call.outputs
    head, tail, null = machine.head, machine.tail, at(0, VALUE)
    while head < tail:
        index = np.int64(ready[head])
        head += 1
        node, dead = nodes[index], pending[index] & DEAD
        kind = node.kind
        if kind == Kind.NO_OP:
            tail = _publish(region, index, outputs, dead, ready, tail)
            continue

        inputs = offset(region.slots, node.first_slot)
        input_count, output_count = node[1].first_slot - node.first_slot, 0
        if kind == Kind.MERGE:
            dead = DEAD
            for port in range(input_count):
                if inputs[port]:
                    outputs[0], inputs[port] = inputs[port], null
                    dead, output_count = 0, 2
                    if node.argument:  # somebody reads the index
                        outputs[1] = allocate(call, 0, 1, 4)
                        if not outputs[1]:
                            machine.failure = NO_MEMORY
                            return _fail(machine, Status.KERNEL_FAILED.value, region, index)
                        at(outputs[1].data, np.int32)[0] = port
                    break
        elif kind >= Kind.ENTER:
            if kind == Kind.TRANSFER:
                machine.transfers[machine.transfer_count] = index
                machine.transfer_count += 1
                continue
            if dead:
                _clear(machine, inputs, 1)
            elif region.parked[index]:
                return _fail(machine, Status.EXITED_TWICE.value, region, index)
            else:
                region.parked[index], inputs[0] = inputs[0], null
            if kind == Kind.ENTER:
                frame = machine.regions[node.argument]
                frame.entered += 1
                if frame.entered == frame.entry_count:
                    _push(machine, Task.START_FRAME.value, frame, 0)
            continue
        elif dead:
            pass
        elif kind == Kind.FORWARD:
            tail = _publish(region, index, inputs, dead, ready, tail)
            clear(call, inputs, input_count)
            continue
        elif kind == Kind.KERNEL:
            if call.work_left < 0:
                machine.head, machine.tail = head - 1, tail
                return Status.PAUSED.value
            step = machine.steps[node.argument]
            call.inputs, call.input_count = inputs, input_count
            call.parameters = step.parameters
            output_count = call.output_count = step.output_count
            machine.failure = invoke(step.function, call)
            if machine.failure:
                return _fail(machine, Status.KERNEL_FAILED.value, region, index)
        elif kind == Kind.SWITCH:
            if inputs[1].rank:
                machine.failure = 1
                return _fail(machine, Status.KERNEL_FAILED.value, region, index)
            outputs[np.int64(at(inputs[1].data, np.uint8)[0] != 0)] = inputs[0]
            inputs[0], output_count = null, 2
        else:  # a While keeps its variables in its input slots
            _push(machine, Task.START_WHILE.value, region, index)
            continue
        clear(call, inputs, input_count)
        tail = _publish(region, index, outputs, dead, ready, tail)
        clear(call, outputs, output_count)

    region.fired += tail
    machine.fired += tail
    call.work_left -= tail + 1
    machine.head = machine.tail = 0
    return Status.RUNNING.value


@subroutine
def _arm(machine: Any, region: Any) -> None:
    """Make a region current, with its counts as they are before anything has fired."""
    machine.region = region
    region.fired = 0
    copy_bytes(address(region.pending) + 8 * region.first, address(region.armed), 8 * region.size)


@subroutine
def _call(machine: Any, region: Any, arguments: Any) -> None:
    """Begin the top level of a graph or function."""
    _arm(machine, region)
    for position in range(region.entry_count):
        slot = region.nodes[region.entries[position]].first_slot
        region.slots[slot] = retain(arguments[position])
    copy_bytes(address(machine.ready), address(region.roots), 4 * region.root_count)
    machine.tail = region.root_count


@subroutine
def _return(machine: Any, results: Any) -> int:
    """Move the results of the current region, a top level, into empty places."""
    region = machine.region
    if region.fired != region.size:
        return Status.STALLED.value
    for position in range(region.exit_count):
        index = np.int64(region.exits[position])
        if not region.parked[index]:
            return _fail(machine, Status.DEAD_RESULT.value, region, index)
        results[position], region.parked[index] = region.parked[index], at(0, VALUE)
    return Status.RUNNING.value


@subroutine
def _deliver(machine: Any, nodes: Any, count: int, with_dead: bool, keep: bool) -> None:
    """Publish what these nodes have parked."""
    region, tail = machine.region, machine.tail
    for position in range(count):
        index = np.int64(nodes[position])
        parked = offset(region.parked, index)
        if parked[0] or with_dead:
            tail = _publish(region, index, parked, 0 if parked[0] else DEAD, machine.ready, tail)
            if not keep:
                clear(machine.call, parked, 1)
    machine.tail = tail


@subroutine
def _begin_iteration(machine: Any, frame: Any, first: bool) -> None:
    _arm(machine, frame)
    _deliver(machine, frame.entries, frame.invariant_count, True, True)
    if first:
        variables = offset(frame.entries, frame.invariant_count)
        _deliver(machine, variables, frame.entry_count - frame.invariant_count, True, False)
    else:
        _deliver(machine, frame.carries, frame.carry_count, False, False)
    _push(machine, Task.END_ITERATION.value, frame, 0)


@subroutine
def _end_iteration(machine: Any, frame: Any) -> None:
    if frame.fired != frame.size:  # some nodes hold inputs that they will never use
        for index in range(frame.first, frame.first + frame.size):
            node = frame.nodes[index]
            slots = offset(frame.slots, node.first_slot)
            _clear(machine, slots, node[1].first_slot - node.first_slot)
            if node.kind == Kind.ENTER:
                _clear(machine, offset(frame.parked, index), 1)
                machine.regions[node.argument].entered = 0
    for position in range(frame.carry_count):
        if frame.parked[frame.carries[position]]:
            _begin_iteration(machine, frame, False)
            return
    for position in range(frame.invariant_count):
        _clear(machine, offset(frame.parked, frame.entries[position]), 1)
    frame.entered = 0
    machine.region = machine.regions[frame.parent]
    _deliver(machine, frame.exits, frame.exit_count, True, False)


@subroutine
def _step_while(machine: Any, action: int, owner: Any, index: int) -> int:
    """Call a While's condition or body, or finish it, according to what has just returned."""
    node = owner.nodes[index]
    step = machine.steps[node.argument]
    variables, count = offset(owner.slots, node.first_slot), step.output_count
    verdict = machine.call.outputs
    if action != Task.START_WHILE:
        status = _return(machine, variables if action == Task.END_BODY else verdict)
        if status != Status.RUNNING:
            return status
    if action != Task.END_CONDITION:
        _call(machine, machine.regions[step.parameters[0]], variables)
        _push(machine, Task.END_CONDITION.value, owner, index)
        return Status.RUNNING.value

    # As in TensorFlow, a condition that is not a scalar is true unless it is empty.
    again = verdict[0].size != 0 if verdict[0].rank else at(verdict[0].data, np.uint8)[0] != 0
    _clear(machine, verdict, 1)
    if again:
        _call(machine, machine.regions[step.parameters[1]], variables)
        _push(machine, Task.END_BODY.value, owner, index)
    else:
        machine.region = owner
        _emit(machine, index, variables, 0)
    _clear(machine, variables, count)
    return Status.RUNNING.value


@subroutine
def _end_run(machine: Any) -> int:
    top = machine.regions
    status = _return(machine, machine.results)
    if status != Status.RUNNING:
        return status
    machine.runs_left -= 1
    if machine.runs_left:
        _clear(machine, machine.results, top.exit_count)
        _push(machine, Task.START_RUN.value, top, 0)
        return status
    _clear(machine, machine.feeds, top.entry_count)
    reshaped = note_shapes(machine.results, top.exit_count, machine.shapes)
    return Status.DONE_RESHAPED.value if reshaped else Status.DONE.value


@inline
def _take_task(machine: Any) -> int:
    task = machine.tasks[machine.task_count - 1]
    action, region = task.action, task.region
    if machine.transfer_count or (machine.region.receiving and action >= Task.END_RUN):
        return Status.TRANSFERS.value
    if machine.call.work_left < 0:
        return Status.PAUSED.value
    machine.task_count -= 1
    if action == Task.START_RUN:
        _call(machine, region, machine.feeds)
        _push(machine, Task.END_RUN.value, region, 0)
    elif action == Task.END_RUN:
        return _end_run(machine)
    elif action == Task.START_FRAME:
        _begin_iteration(machine, region, True)
    elif action == Task.END_ITERATION:
        _end_iteration(machine, region)
    else:
        return _step_while(machine, action, region, task.node)
    return Status.RUNNING.value


@with_gil
def start(machine_address: int, feeds_id: int, runs: int) -> bool:
    """Prepare an idle machine for some runs on a list of arrays. False if memory is out."""
    machine = at(machine_address, MACHINE)
    top = machine.region = machine.regions
    machine.runs_left = runs
    machine.fired = 0
    _push(machine, Task.START_RUN.value, top, 0)
    return import_arrays(machine.call, machine.feeds, feeds_id, top.entry_count, False)


@kernel
def advance(machine_address: int) -> int:
    """Run until the end, a failure, a transfer or the next pause, and say which."""
    machine = at(machine_address, MACHINE)
    machine.call.work_left = _WORK_BETWEEN_PAUSES
    mode = flush_denormals()
    status = Status.RUNNING.value
    while status == Status.RUNNING:
        status = _fire_ready_nodes(machine)
        if status == Status.RUNNING:
            status = _take_task(machine)
    restore_float_mode(mode)
    return status


@with_gil
def finish_transfer(machine_address: int, index: int, list_id: int, count: int, dead: bool) -> bool:
    """Publish the outputs of a Send or Recv in the current region. False if memory is out."""
    machine = at(machine_address, MACHINE)
    outputs, node = machine.call.outputs, machine.region.nodes[index]
    inputs = offset(machine.region.slots, node.first_slot)
    _clear(machine, inputs, node[1].first_slot - node.first_slot)
    if not import_arrays(machine.call, outputs, list_id, count, True):
        return False
    _emit(machine, index, outputs, DEAD if dead else 0)
    _clear(machine, outputs, count)
    return True
