"""The kernel of the elementwise ops. It runs a chain of them in one pass over memory.

A chain starts from input 0, and each *step* adds or multiplies by the next input, or is a Relu. A
single op is a chain of one step, and so is a comparison. A block of elements stays in registers
from the first step to the last. Each step rounds as the op alone would, so the bytes are the same.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine
from flowkernels._native.memory import WORD_BYTES, stack_buffer
from flowkernels._native.threads import claim, share, worth_sharing
from flowkernels.graph.dtypes import DType
from flowkernels.graph.ops.broadcasting import (
    BLOCK,
    LANES,
    PART_ELEMENTS,
    READER,
    READER_BYTES,
    allocate_broadcast,
    broadcast_size,
    next_stretch,
    open_readers,
    read,
    source_index,
)
from flowkernels.graph.ops.definition import Kernel, compiled, compiled_worker, element
from flowkernels.graph.structs import (
    INT64,
    address,
    at,
    offset,
    pointer_to,
    struct,
    swap_float_mode,
)
from flowkernels.graph.values import NO_MEMORY, OK, VALUE, VALUES, allocate, release

ADD, MULTIPLY, RELU, LESS, LESS_EQUAL = range(5)
MAX_STEPS = 16  # each operand takes 5 KiB of the stack
NO_BROADCAST = 1  # the kernel's one failure

_JOB = struct(
    "ChainJob",
    cursor=INT64,
    steps=pointer_to(INT64),
    step_count=INT64,
    operands=VALUES,
    operand_count=INT64,
    output=VALUE,
    backwards=INT64,
    float_mode=INT64,
)
# Where an operand's part of a stretch lies. Its elements are `stride_bytes` apart, which may be 0.
_SOURCE = struct("ChainSource", start=INT64, stride_bytes=INT64)
_JOB_BYTES = _JOB.dtype.itemsize
_OPERANDS_BYTES = (MAX_STEPS + 1) * WORD_BYTES
_SOURCES_BYTES = (MAX_STEPS + 1) * _SOURCE.dtype.itemsize
_READERS_BYTES = (MAX_STEPS + 1) * READER_BYTES


def chain_kernel(steps: Sequence[int], operand: DType, result: DType) -> Kernel:
    """Return the kernel of these steps. One compiled function serves all chains of a dtype."""
    variant = element(operand), element(result)
    parameters = compiled_worker(_chain_parts, *variant), len(steps), *steps
    return Kernel(compiled(_chain, *variant), parameters)


@intrinsic(prefer_literal=True)
def _evaluate(
    typing_context: Any,
    lanes: Any,
    number: Any,
    out: Any,
    steps: Any,
    step_count: Any,
    sources: Any,
    index: Any,
    in_tail: Any,
) -> Any:
    """Run the steps on a constant number of elements of the sources, from `index` on.

    TensorFlow's vector loop for Relu turns -0.0 into 0.0, but its scalar tail keeps the bits.
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    real, compares = isinstance(number.instance_type, types.Float), out.dtype == types.uint8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, _, out, steps, step_count, sources, index, in_tail = arguments
        word, count = index.type, lanes.literal_value
        vector = ir.VectorType(context.get_value_type(number.instance_type), count)
        words = builder.bitcast(sources, word.as_pointer())
        cursor = cgutils.alloca_once_value(builder, words)
        compare = builder.fcmp_ordered if real else builder.icmp_signed

        def next_operand() -> Any:
            source = builder.load(cursor)
            builder.store(builder.gep(source, [word(2)]), cursor)
            distance = builder.mul(index, builder.load(builder.gep(source, [word(1)])))
            location = builder.add(builder.load(source), distance)
            return builder.load(builder.inttoptr(location, vector.as_pointer()), align=1)

        def relu(x: Any) -> Any:
            zeros = vector(None)
            negative = builder.select(in_tail, compare("<", x, zeros), compare("<=", x, zeros))
            return builder.select(negative, zeros, x)

        if compares:
            x, y = next_operand(), next_operand()
            strict = builder.icmp_signed("==", builder.load(steps), word(LESS))
            truths = builder.select(strict, compare("<", x, y), compare("<=", x, y))
            result = builder.zext(truths, ir.VectorType(out.type.pointee, count))
        else:
            actions = {
                ADD: lambda x: (builder.fadd if real else builder.add)(x, next_operand()),
                MULTIPLY: lambda x: (builder.fmul if real else builder.mul)(x, next_operand()),
                RELU: relu,
            }
            held = cgutils.alloca_once_value(builder, next_operand())
            with cgutils.for_range(builder, step_count) as loop:
                done = builder.append_basic_block()
                switch = builder.switch(builder.load(builder.gep(steps, [loop.index])), done)
                for step, action in actions.items():
                    branch = builder.append_basic_block()
                    switch.add_case(word(step), branch)
                    builder.position_at_end(branch)
                    builder.store(action(builder.load(held)), held)
                    builder.branch(done)
                builder.position_at_end(done)
            result = builder.load(held)
        target = builder.bitcast(builder.gep(out, [index]), result.type.as_pointer())
        builder.store(result, target, align=1)

    kinds = lanes, number, out, steps, INT64, sources, INT64, types.boolean
    return types.void(*kinds), generate


@inlined_subroutine
def _tail_of(size: int, item_bytes: int) -> int:
    """Return the first element that TensorFlow's AVX loop leaves to its scalar one."""
    return size & -(32 // item_bytes)


def _chain(number: type, result: type) -> Any:
    item_bytes, result_bytes = np.dtype(number).itemsize, np.dtype(result).itemsize
    same_type = number is result

    def compute(call: Any) -> int:
        inputs, count = call.inputs, call.input_count
        steps, steps_left = offset(call.parameters, 2), call.parameters[1]
        sources, ranks = at(stack_buffer(_SOURCES_BYTES), _SOURCE), 0
        for k in range(count):
            sources[k].start, sources[k].stride_bytes = inputs[k].data, 0
            ranks |= inputs[k].rank
        if not ranks:
            z = call.outputs[0] = allocate(call, 0, 1, result_bytes)
            if not z:
                return NO_MEMORY
            _evaluate(1, number, at(z.data, result), steps, steps_left, sources, 0, True)
            return OK

        final_size = broadcast_size(inputs, count)
        if final_size < 0:
            return NO_BROADCAST
        operands = at(stack_buffer(_OPERANDS_BYTES), VALUES)
        for k in range(count):
            operands[k] = inputs[k]
        earlier = at(0, VALUE)  # the result of the steps that are done
        while True:
            # A step whose result a later one broadcasts runs alone, on its own fewer elements.
            step_count, taken = steps_left, count
            if steps_left > 1:
                needed = 1 + (steps[0] != RELU)
                if broadcast_size(operands, needed) != final_size:
                    step_count, taken = 1, needed
            z = allocate_broadcast(call, operands, taken, result_bytes, same_type)
            if not z:
                return NO_MEMORY
            if z.size < LANES:
                for i in range(z.size):
                    for k in range(taken):
                        place = source_index(operands[k], z, i)
                        sources[k].start = operands[k].data + place * item_bytes
                    in_tail = i >= _tail_of(z.size, item_bytes)
                    _evaluate(1, number, at(z.data, result), steps, step_count, sources, i, in_tail)
            else:
                job, moved_bytes = at(stack_buffer(_JOB_BYTES), _JOB), z.size * result_bytes
                for k in range(taken):
                    moved_bytes += operands[k].size * item_bytes
                job.steps, job.step_count, job.output = steps, step_count, z
                job.operands, job.operand_count = operands, taken
                # Every other op starts from the end, where the last one left the cache warm.
                call.sweeps += 1
                job.backwards = call.sweeps & 1
                job.float_mode = swap_float_mode(-1, 0) if worth_sharing(moved_bytes) else 0
                share(call.parameters[0], address(job), moved_bytes)
                call.work_left -= (step_count - 1) * z.size * item_bytes >> 7
            release(call, earlier)
            steps, steps_left = offset(steps, step_count), steps_left - step_count
            if not steps_left:
                return OK
            operands, count = offset(operands, taken - 1), count - taken + 1
            operands[0] = earlier = z
            call.outputs[0] = at(0, VALUE)

    return compute


@inlined_subroutine
def _claim_part(job: Any, size: int) -> int:
    """Return the first element of a part that no other thread gets, or `size` if none is left."""
    turn, parts = claim(address(job)), -(-size // PART_ELEMENTS)
    part: int = parts - 1 - turn if job.backwards else turn
    return part * PART_ELEMENTS if turn < parts else size


def _chain_parts(number: type, result: type) -> Any:
    item_bytes = np.dtype(number).itemsize

    def work(job_address: int, seat: int) -> None:
        job = at(job_address, _JOB)
        own_mode = swap_float_mode(0, job.float_mode) if seat else 0  # denormals, as the caller
        operands, operand_count, z = job.operands, job.operand_count, job.output
        steps, step_count, tail = job.steps, job.step_count, _tail_of(z.size, item_bytes)
        readers, sources = stack_buffer(_READERS_BYTES), at(stack_buffer(_SOURCES_BYTES), _SOURCE)
        span, stretch = open_readers(readers, operands, operand_count, z)
        start = stop = 0
        while True:
            if start >= stop:  # a part is the stretches that start in it
                first = _claim_part(job, z.size)
                if first == z.size:
                    break
                start, stop = next_stretch(first, span, stretch), min(first + PART_ELEMENTS, z.size)
                continue
            span_end = start - start % span + span
            for k in range(operand_count):
                reader = at(readers + k * READER_BYTES, READER)
                reader.index = source_index(operands[k], z, start)
                sources[k].stride_bytes = reader.step * item_bytes
            while start < min(stop, span_end):
                count, out, i = min(stretch, span_end - start), offset(at(z.data, result), start), 0
                for k in range(operand_count):
                    reader = at(readers + k * READER_BYTES, READER)
                    sources[k].start = address(read(reader, at(operands[k].data, number), count))
                whole = min(count, tail - start)
                while i + BLOCK <= whole:
                    _evaluate(BLOCK, number, out, steps, step_count, sources, i, False)
                    i += BLOCK
                while i + LANES <= whole:
                    _evaluate(LANES, number, out, steps, step_count, sources, i, False)
                    i += LANES
                while i + 4 <= whole:
                    _evaluate(4, number, out, steps, step_count, sources, i, False)
                    i += 4
                while i < count:
                    _evaluate(1, number, out, steps, step_count, sources, i, i >= whole)
                    i += 1
                start += count
        if seat:
            swap_float_mode(0, own_mode)

    return work
