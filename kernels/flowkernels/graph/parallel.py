"""The inter-op pool: costly nodes that are ready together run on the helper threads.

`firing` sets such nodes aside until nothing cheap is ready. They then run as one batch, in which
the caller's thread takes part, and only that thread publishes their outputs afterwards.

Reference counts are not atomic, so no two jobs may touch one value. A job whose input is shared
gets a stand-in with the same elements, and each thread has a `CALL` of its own.
"""

import functools
from typing import Any

from flowkernels._compile import callback, inlined_subroutine, subroutine
from flowkernels._native import helpers
from flowkernels._native.memory import copy_bytes
from flowkernels._native.threads import claim
from flowkernels.graph.boundary import flush_denormals
from flowkernels.graph.firing import WORK_BETWEEN_PAUSES, cost_of, fail, publish_all
from flowkernels.graph.layout import MACHINE, Status
from flowkernels.graph.structs import INT64, address, at, invoke, offset, struct, swap_float_mode
from flowkernels.graph.values import (
    CALL,
    NO_MEMORY,
    VALUE,
    VALUES,
    allocate,
    give_back_buffer,
    release,
    retain,
    take_buffer,
)

# About the work that one thread does while a helper wakes.
_WORK_PER_HELPER = 1 << 15
# A batch ends with some threads idle, so it may go on for longer than the caller alone would.
_WORK_PER_THREAD = 8 * WORK_BETWEEN_PAUSES
_MAX_JOBS = 256

_JOB = struct(
    "Job",
    node=INT64,
    inputs=VALUES,  # the node's slots
    input_count=INT64,
    shared=VALUES,  # for each stand-in among the inputs, the value that it replaces
    outputs=VALUES,
    failure=INT64,
)
_BATCH = struct("Batch", claimed=INT64, count=INT64, jobs=_JOB, calls=CALL, machine=MACHINE)
_BATCH_BYTES, _JOB_BYTES, _CALL_BYTES = (each.dtype.itemsize for each in (_BATCH, _JOB, CALL))


@subroutine
def _release(call: Any, value: Any) -> None:
    release(call, value)


def _work(batch_address: int, seat: int) -> None:
    batch, float_mode = at(batch_address, _BATCH), flush_denormals()
    machine, call = batch.machine, batch.calls[seat]
    while call.work_left >= 0:
        position = claim(batch_address)
        if position >= batch.count:
            break
        job, work_left = batch.jobs[position], call.work_left
        step = machine.steps[machine.region.nodes[job.node].argument]
        call.inputs, call.input_count, call.outputs = job.inputs, job.input_count, job.outputs
        call.parameters, call.output_count = step.parameters, step.output_count
        job.failure = invoke(step.function, call)
        if job.failure:
            break
        machine.region.costs[job.node] = work_left - call.work_left
        for index in range(job.input_count):
            if not job.shared[index]:  # the next job can reuse its memory
                _release(call, job.inputs[index])
                job.inputs[index] = at(0, VALUE)
    swap_float_mode(0, float_mode)


@inlined_subroutine
def _isolate(call: Any, job: Any) -> bool:
    for index in range(job.input_count):
        value = job.inputs[index]
        if value.references > 1 or value.base:
            stand_in = allocate(call, value.rank, value.size, 0)
            if not stand_in:
                return False
            copy_bytes(address(stand_in.dims), address(value.dims), 8 * value.rank)
            stand_in.data, stand_in.references = value.data, 2  # so no kernel overwrites it
            job.shared[index], job.inputs[index] = value, stand_in
    return True


@inlined_subroutine
def _rejoin(call: Any, job: Any, ran: bool) -> None:
    """Drop the stand-ins. One that an output is, or is a view of, keeps the elements alive."""
    for index in range(job.input_count):
        owner = value = job.shared[index]
        if value:
            while owner.base:
                owner = owner.base
            job.inputs[index].base = retain(owner)
            job.inputs[index].references -= 1
            _release(call, job.inputs[index])
            job.inputs[index] = at(0, VALUE) if ran else value
            if ran:
                _release(call, value)


@inlined_subroutine
def _new_batch(machine: Any, count: int, threads: int) -> Any:
    """Return one buffer that holds the batch and all that it points to, or null."""
    region, words = machine.region, 0
    for position in range(count):
        node = region.nodes[machine.deferred[position]]
        words += node[1].first_slot - node.first_slot + machine.steps[node.argument].output_count
    head_bytes = _BATCH_BYTES + count * _JOB_BYTES + threads * _CALL_BYTES
    start = take_buffer(head_bytes + 8 * words)
    batch = at(start, _BATCH)
    if not start:
        return batch
    for word in range(head_bytes // 8 + words):
        at(start, INT64)[word] = 0
    batch.count, batch.machine, batch.jobs = count, machine, at(start + _BATCH_BYTES, _JOB)
    batch.calls = at(address(batch.jobs[count]), CALL)
    for seat in range(threads):
        batch.calls[seat].lender, batch.calls[seat].work_left = machine.call, _WORK_PER_THREAD
    spare = at(start + head_bytes, VALUES)
    for position in range(count):
        job = batch.jobs[position]
        job.node = machine.deferred[position]
        node = region.nodes[job.node]
        job.inputs = offset(region.slots, node.first_slot)
        job.input_count = node[1].first_slot - node.first_slot
        job.shared, job.outputs = spare, offset(spare, job.input_count)
        spare = offset(job.outputs, machine.steps[node.argument].output_count)
    return batch


@inlined_subroutine
def _run(machine: Any, batch: Any, threads: int) -> int:
    call, region = machine.call, machine.region
    for position in range(batch.count):
        if not _isolate(call, batch.jobs[position]):
            machine.failure = NO_MEMORY
            return fail(machine, Status.KERNEL_FAILED.value, batch.jobs[position].node)

    helpers.run_together(machine.work, address(batch), threads)

    for seat in range(threads):
        borrower = batch.calls[seat]
        call.work_left -= _WORK_PER_THREAD - borrower.work_left
        while borrower.free:
            value = borrower.free
            borrower.free, value.next_free, call.free = value.next_free, call.free, value
    done = min(batch.claimed, batch.count)
    for position in range(batch.count):
        job = batch.jobs[position]
        if job.failure:
            machine.failure = job.failure
            return fail(machine, Status.KERNEL_FAILED.value, job.node)
        _rejoin(call, job, position < done)
        if position < done:
            node = region.nodes[job.node]
            count = machine.steps[node.argument].output_count
            machine.tail = publish_all(machine, node, job.outputs, count, 0, machine.tail)
    machine.deferred = offset(machine.deferred, done)
    machine.deferred_count -= done
    return Status.RUNNING.value


def _run_batch(machine: Any) -> int:
    """Run the first of the nodes that were set aside, or all of them."""
    if machine.call.work_left < 0:
        return Status.PAUSED.value
    count, total, largest = min(machine.deferred_count, _MAX_JOBS), 0, 0
    for position in range(count):
        cost = cost_of(machine.region, machine.deferred[position])
        total, largest = total + cost, max(largest, cost)
    threads = min(count, machine.threads, 1 + (total - largest) // _WORK_PER_HELPER)
    batch = _new_batch(machine, count, threads)
    if not batch:
        machine.failure = NO_MEMORY
        return fail(machine, Status.KERNEL_FAILED.value, machine.deferred[0])
    status = _run(machine, batch, threads)
    give_back_buffer(address(batch))
    return status


@functools.cache
def load() -> tuple[Any, Any]:
    """Return the compiled functions for a machine's `run_batch` and `work`."""
    helpers.enable()
    return callback(INT64(MACHINE))(_run_batch), callback("void(int64, int64)")(_work)
