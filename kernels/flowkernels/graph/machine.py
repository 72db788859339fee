"""The compiled executor.

A *region* is the top level of a graph or function, or one loop frame within it. Its nodes fire as
their pending counts reach zero, until none is ready. Only then does the machine take the next
*task* from a stack: start a loop, end an iteration, or return from a function. So iterations never
overlap, each region needs one set of counts and input slots, and memory stays flat.

All state lives in structs, so that `advance` can return to Python at any point and be resumed.
"""

from typing import Any

import numpy as np

from flowkernels._compile import inlined_subroutine, kernel_with_gil, subroutine
from flowkernels._native.memory import copy_bytes
from flowkernels.graph.boundary import (
    conform,
    export_arrays,
    import_arrays,
    leave_python,
    note_shapes,
    return_to_python,
)
from flowkernels.graph.firing import fail, fire_ready_nodes, publish, publish_all, push_task
from flowkernels.graph.layout import DEAD, MACHINE, Kind, Status, Task
from flowkernels.graph.structs import address, at, offset
from flowkernels.graph.values import VALUE, clear, retain

# About 10 ms of work: Ctrl-C feels immediate, and the GIL is rarely asked for.
_WORK_BETWEEN_PAUSES = 1 << 21


@subroutine
def _clear(machine: Any, values: Any, count: int) -> None:
    clear(machine.call, values, count)


@inlined_subroutine
def _arm(machine: Any, region: Any) -> None:
    """Make a region current, with its counts as they are before anything has fired."""
    machine.region = region
    region.fired = 0
    copy_bytes(address(region.pending) + 8 * region.first, address(region.armed), 8 * region.size)


@subroutine
def _call(machine: Any, region: Any, arguments: Any, keep: bool) -> None:
    """Begin the top level of a graph or function."""
    _arm(machine, region)
    machine.tail = region.root_count
    copy_bytes(address(machine.ready), address(region.roots), 4 * region.root_count)
    count = region.entry_count
    if count:  # the arguments' nodes, and so their slots, are consecutive
        slots = offset(region.slots, region.nodes[region.entries[0]].first_slot)
        for position in range(count):
            slots[position] = arguments[position]
            if keep:
                retain(arguments[position])
            else:
                arguments[position] = at(0, VALUE)


@subroutine
def _return(machine: Any, results: Any) -> int:
    """Move the results of the current region, a top level, into empty places."""
    region = machine.region
    if region.fired != region.size:
        return Status.STALLED.value
    for position in range(region.exit_count):
        index = region.exits[position]
        if not region.parked[index]:
            return fail(machine, Status.DEAD_RESULT.value, index)
        results[position], region.parked[index] = region.parked[index], at(0, VALUE)
    return Status.RUNNING.value


@subroutine
def _deliver(machine: Any, nodes: Any, count: int, with_dead: bool, keep: bool) -> None:
    """Publish what these nodes have parked."""
    call, region, ready, tail = machine.call, machine.region, machine.ready, machine.tail
    for position in range(count):
        index = nodes[position]
        value = region.parked[index]
        if not keep:
            region.parked[index] = at(0, VALUE)
        elif value:
            retain(value)
        if value or with_dead:
            dead = 0 if value else DEAD
            tail = publish(call, region, region.nodes[index], value, 0, dead, ready, tail)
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
    push_task(machine, Task.END_ITERATION.value, frame, 0)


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
    variables = offset(owner.slots, node.first_slot)
    verdict = machine.call.outputs
    if action != Task.START_WHILE:
        status = _return(machine, variables if action == Task.END_BODY else verdict)
        if status != Status.RUNNING:
            return status
    if action != Task.END_CONDITION:
        _call(machine, machine.regions[step.parameters[0]], variables, True)
        push_task(machine, Task.END_CONDITION.value, owner, index)
        return Status.RUNNING.value

    # As in TensorFlow, a condition that is not a scalar is true unless it is empty.
    again = verdict[0].size != 0 if verdict[0].rank else at(verdict[0].data, np.uint8)[0] != 0
    _clear(machine, verdict, 1)
    if again:
        _call(machine, machine.regions[step.parameters[1]], variables, False)
        push_task(machine, Task.END_BODY.value, owner, index)
    else:
        machine.region = owner
        machine.tail = publish_all(machine, node, variables, step.output_count, 0, machine.tail)
    return Status.RUNNING.value


@subroutine
def _end_run(machine: Any) -> int:
    top = machine.regions
    status = _return(machine, machine.call.results)
    if status != Status.RUNNING:
        return status
    machine.runs_left -= 1
    if machine.runs_left:
        _clear(machine, machine.call.results, top.exit_count)
        push_task(machine, Task.START_RUN.value, top, 0)
        return status
    _clear(machine, machine.feeds, top.entry_count)
    reshaped = note_shapes(machine.call)
    return Status.DONE_RESHAPED.value if reshaped else Status.DONE.value


@inlined_subroutine
def _take_task(machine: Any) -> int:
    task = machine.tasks[machine.task_count - 1]
    action, region = task.action, task.region
    if machine.transfer_count or (machine.region.receiving and action >= Task.END_RUN):
        return Status.TRANSFERS.value
    if machine.call.work_left < 0:
        return Status.PAUSED.value
    machine.task_count -= 1
    if action == Task.START_RUN:
        _call(machine, region, machine.feeds, True)
        push_task(machine, Task.END_RUN.value, region, 0)
    elif action == Task.END_RUN:
        return _end_run(machine)
    elif action == Task.START_FRAME:
        _begin_iteration(machine, region, True)
    elif action == Task.END_ITERATION:
        _end_iteration(machine, region)
    else:
        return _step_while(machine, action, region, task.node)
    return Status.RUNNING.value


@kernel_with_gil
def advance(machine_address: int, feeds_id: int, results_id: int, runs: int) -> int:
    """Run until the end, a failure, a transfer or the next pause, and say which.

    It begins that many `runs` on a tuple of feeds, or with 0 goes on where it stopped. If it
    returns DONE, it has filled in the list of results.
    """
    machine = at(machine_address, MACHINE)
    call, top = machine.call, machine.regions
    if runs:
        if not conform(feeds_id, top.entry_count, machine.feed_expectations):
            return Status.UNCONVERTED_FEEDS.value
        if not import_arrays(call, machine.feeds, feeds_id, top.entry_count, 0):
            return Status.NO_MEMORY_FOR_FEEDS.value
        machine.region, machine.runs_left, machine.fired = top, runs, 0
        push_task(machine, Task.START_RUN.value, top, 0)
    call.work_left = _WORK_BETWEEN_PAUSES
    saved = leave_python()
    status = Status.RUNNING.value
    while status == Status.RUNNING:
        status = fire_ready_nodes(machine)
        if status == Status.RUNNING:
            status = _take_task(machine)
    return_to_python(saved)
    if status == Status.DONE:
        export_arrays(call, results_id)
    return status


@kernel_with_gil
def finish_transfer(
    machine_address: int, index: int, outputs_id: int, item_bytes: int, dead: bool
) -> bool:
    """Publish a Send or Recv of the current region. With `item_bytes`, it has one live output."""
    machine = at(machine_address, MACHINE)
    outputs, node, count = machine.call.outputs, machine.region.nodes[index], min(item_bytes, 1)
    inputs = offset(machine.region.slots, node.first_slot)
    _clear(machine, inputs, node[1].first_slot - node.first_slot)
    if not import_arrays(machine.call, outputs, outputs_id, count, item_bytes):
        return False
    machine.tail = publish_all(machine, node, outputs, count, DEAD if dead else 0, machine.tail)
    return True
