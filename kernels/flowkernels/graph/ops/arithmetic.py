"""Elementwise arithmetic with broadcasting, and Relu."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine
from flowkernels._native.memory import stack_buffer
from flowkernels.graph.dtypes import BOOL, NUMBERS, Array
from flowkernels.graph.ops.broadcasting import (
    LANES,
    READER,
    READER_BYTES,
    allocate_broadcast,
    open_readers,
    read,
)
from flowkernels.graph.ops.definition import (
    Arg,
    Attr,
    Attrs,
    Gradient,
    Kernel,
    Op,
    bits,
    compiled,
    define,
    element,
)
from flowkernels.graph.structs import at, offset
from flowkernels.graph.values import NO_MEMORY, OK, allocate, allocate_like, overwrite

_NUMBER = {"T": Attr("type", allowed=NUMBERS)}
_SIGNS = {"add": "+", "mul": "*", "lt": "<", "le": "<="}


@intrinsic(prefer_literal=True)
def _combine(typing_context: Any, sign: Any, lanes: Any, out: Any, left: Any, right: Any) -> Any:
    """Set `out[i] = left[i] <sign> right[i]` for a constant number of lanes.

    LLVM's own vectoriser falls back to single elements if `out` is one of the operands.
    """
    if not (isinstance(sign, types.StringLiteral) and isinstance(lanes, types.IntegerLiteral)):
        return None
    real = isinstance(left.dtype, types.Float)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, *sources = (
            builder.bitcast(
                each, ir.VectorType(each.type.pointee, lanes.literal_value).as_pointer()
            )
            for each in arguments[2:]
        )
        operands = [builder.load(source, align=1) for source in sources]
        if sign.literal_value == "+":
            result = (builder.fadd if real else builder.add)(*operands)
        elif sign.literal_value == "*":
            result = (builder.fmul if real else builder.mul)(*operands)
        else:
            compare = builder.fcmp_ordered if real else builder.icmp_signed
            result = builder.zext(compare(sign.literal_value, *operands), target.type.pointee)
        builder.store(result, target, align=1)

    return types.void(sign, lanes, out, left, right), generate


def _elementwise(operation: str, operand: type, result: type) -> Any:
    sign, result_bytes, same_type = _SIGNS[operation], np.dtype(result).itemsize, operand is result

    def compute(call: Any) -> int:
        x, y = call.inputs[0], call.inputs[1]
        xs, ys = at(x.data, operand), at(y.data, operand)
        if x.rank == 0 and y.rank == 0:
            z = call.outputs[0] = allocate(call, 0, 1, result_bytes)
            if not z:
                return NO_MEMORY
            _combine(sign, 1, at(z.data, result), xs, ys)
            return OK

        failure = allocate_broadcast(call, result_bytes, same_type)
        z = call.outputs[0]
        if failure or z.size == 0:
            return failure
        x_reader = at(stack_buffer(READER_BYTES), READER)
        y_reader = at(stack_buffer(READER_BYTES), READER)
        span, stretch = open_readers(x_reader, y_reader, x, y, z)
        x_step, y_step = x_reader.step, y_reader.step
        for first in range(0, z.size, span):
            for start in range(first, first + span, stretch):
                count = min(stretch, first + span - start)
                left, right = read(x_reader, xs, start, count), read(y_reader, ys, start, count)
                out, whole = offset(at(z.data, result), start), count & -LANES
                for i in range(0, whole, LANES):
                    x_at, y_at = offset(left, i * x_step), offset(right, i * y_step)
                    _combine(sign, LANES, offset(out, i), x_at, y_at)
                for i in range(whole, count):
                    x_at, y_at = offset(left, i * x_step), offset(right, i * y_step)
                    _combine(sign, 1, offset(out, i), x_at, y_at)
        return OK

    return compute


def _sum_to(gradient: Array, model: Array) -> Array:
    """Undo broadcasting."""
    gradient = np.sum(gradient, tuple(range(gradient.ndim - model.ndim)))
    axes = tuple(axis for axis, size in enumerate(model.shape) if size == 1)
    return np.asarray(np.sum(gradient, axes, keepdims=True))


def _define_elementwise(name: str, operation: str, gradient: Gradient | None = None) -> None:
    """An op without a gradient is a comparison."""

    def kernel(attrs: Attrs) -> Kernel:
        number = element(attrs["T"])
        return Kernel(compiled(_elementwise, operation, number, number if gradient else np.uint8))

    define(
        Op(
            name,
            (Arg("x"), Arg("y")),
            (Arg("z", "T" if gradient else BOOL),),
            _NUMBER,
            kernel=kernel,
            failures=("the shapes do not broadcast together",),
            gradient=gradient,
        )
    )


def _add_gradient(attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]) -> list[Array]:
    return [_sum_to(grads[0], operand) for operand in inputs]


def _mul_gradient(attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]) -> list[Array]:
    x, y = inputs
    return [_sum_to(grads[0] * y, x), _sum_to(grads[0] * x, y)]


_define_elementwise("Add", "add", _add_gradient)
_define_elementwise("AddV2", "add", _add_gradient)
_define_elementwise("Mul", "mul", _mul_gradient)
_define_elementwise("Less", "lt")
_define_elementwise("LessEqual", "le")


@inlined_subroutine
def _clamp(source: Any, target: Any, count: int, zero: Any) -> None:
    for i in range(count):
        target[i] = zero if source[i] <= zero else source[i]


def _relu(number: type) -> Any:
    item_bytes = np.dtype(number).itemsize
    zero, word = number(0), bits(np.dtype(number))

    def compute(call: Any) -> int:
        features = call.inputs[0]
        in_place = overwrite(call, features, item_bytes)
        activations = features if in_place else allocate_like(call, features, item_bytes)
        if not activations:
            return NO_MEMORY
        source, target = at(features.data, number), at(activations.data, number)
        # TensorFlow's AVX loop turns -0.0 into 0.0, but its scalar tail keeps the bits.
        tail = features.size & -(32 // item_bytes)
        if in_place:  # LLVM vectorises this only if it sees that the two pointers are one
            _clamp(source, source, tail, zero)
        else:
            _clamp(source, target, tail, zero)
        kept, given = at(activations.data, word), at(features.data, word)
        for i in range(tail, features.size):
            kept[i] = given[i] * word(not source[i] < zero)
        return OK

    return compute


define(
    Op(
        "Relu",
        (Arg("features"),),
        (Arg("activations"),),
        _NUMBER,
        kernel=lambda attrs: Kernel(compiled(_relu, element(attrs["T"]))),
        gradient=lambda attrs, inputs, grads: [grads[0] * (inputs[0] > 0)],
    )
)
