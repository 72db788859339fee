"""The compiled executor.

A *region* is the top level of a graph or function, or one loop frame within it. Its nodes fire as
their pending counts reach zero, until none is ready. Only then does the machine take the next
*task* from a stack: start a loop, end an iteration, or return from a function. So iterations never
overlap, each region needs one set of counts and input slots, and memory stays flat.

All state lives in structs, so that `_advance` can return to Python at any point and be resumed.
"""

import functools
from typing import Any

import numpy as np

from flowkernels._compile import callback, inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import copy_bytes, load
from flowkernels.graph.boundary import (
    SPEC,
    export_results,
    import_objects,
    leave_python,
    return_to_python,
)
from flowkernels.graph.firing import (
    WORK_BETWEEN_PAUSES,
    fail,
    fire_ready_nodes,
    publish,
    publish_all,
    push_task,
)
from flowkernels.graph.layout import DEAD, MACHINE, Kind, Status, Task
from flowkernels.graph.structs import INT64, address, at, invoke, offset
from flowkernels.graph.values import VALUE, clear, retain

# Giving up the GIL and taking it back costs as much as a small graph's run. A call keeps it for
# this much work, if the last one needed no more and its feeds have no more elements than this.
_BRIEF = 1 << 10


@subroutine
def _clear(machine: Any, values: Any, count: int) -> None:
    clear(machine.call, values, count)


@inlined_subroutine
def _arm(machine: Any, region: Any) -> None:
    """Make a region current, with its counts as they are before anything has fired."""
    machine.region = region
    region.fired = 0
    copy_bytes(address(region.pending) + 8 * region.first, address(region.armed), 8 * region.size)


@inlined_subroutine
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


@inlined_subroutine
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


@inlined_subroutine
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


@inlined_subroutine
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
    return Status.DONE.value


@inlined_subroutine
def _take_task(machine: Any) -> int:
    task = machine.tasks[machine.task_count - 1]
    action, region = task.action, task.region
    if machine.transfer_count or (machine.region.receiving and action >= Task.END_RUN):
        status: int = invoke(machine.serve_transfers, machine)
        return status
    if machine.call.work_left < 0:
        return Status.PAUSED.value
    if action != Task.START_RUN and action != Task.END_RUN:
        return int(invoke(machine.take_loop_task, machine))
    machine.task_count -= 1
    if action == Task.END_RUN:
        return _end_run(machine)
    _call(machine, region, machine.feeds, True)
    push_task(machine, Task.END_RUN.value, region, 0)
    return Status.RUNNING.value


def _take_loop_task(machine: Any) -> int:
    machine.task_count -= 1
    task = machine.tasks[machine.task_count]
    action, region = task.action, task.region
    if action == Task.START_FRAME:
        _begin_iteration(machine, region, True)
    elif action == Task.END_ITERATION:
        _end_iteration(machine, region)
    else:
        return _step_while(machine, action, region, task.node)
    return Status.RUNNING.value


@functools.cache
def load_loops() -> Any:
    """Return the compiled function for a machine's `take_loop_task`."""
    return callback(INT64(MACHINE))(_take_loop_task)


def _advance(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take `(machine, feeds, runs)`. Return the list of results, or the status that stopped it.

    It begins that many runs on the tuple of feeds, or with 0 goes on where it stopped.
    """
    machine, runs = at(py.int_value(load(arguments, 0)), MACHINE), py.int_value(load(arguments, 2))
    call, top = machine.call, machine.regions
    if runs < 0:  # too many for a word, and the exception is set
        return 0
    if runs:
        specs = at(machine.feed_specs, SPEC)
        if not import_objects(call, machine.feeds, load(arguments, 1), top.entry_count, specs):
            refusal: int = py.new_int(Status.UNCONVERTED_FEEDS.value)
            return refusal
        machine.region, machine.runs_left, machine.fired = top, runs, 0
        push_task(machine, Task.START_RUN.value, top, 0)
    elements = 0
    for position in range(top.entry_count):
        elements += machine.feeds[position].size
    keep_gil = runs != 0 and machine.brief != 0 and elements <= _BRIEF
    work, status = _BRIEF if keep_gil else WORK_BETWEEN_PAUSES, Status.RUNNING.value
    saved = leave_python(keep_gil)
    machine.float_mode, call.work_left = saved[1], work
    while status == Status.RUNNING:
        status = fire_ready_nodes(machine)
        if status == Status.RUNNING:
            status = _take_task(machine)
        elif status == Status.BATCH and machine.run_batch:
            status = invoke(machine.run_batch, machine)
    return_to_python(saved)
    machine.brief = runs != 0 and status == Status.DONE and work - call.work_left < _BRIEF
    if status == Status.DONE:
        return export_results(call)
    return 0 if status == Status.RAISED else py.new_int(status)


@functools.cache
def load_advance() -> Any:
    """Return `_advance` as a builtin."""
    return py.builtin(py.c_entry(_advance), like=_advance, bound=None)
