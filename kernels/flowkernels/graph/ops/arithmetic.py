"""Elementwise arithmetic with broadcasting, Relu and MatMul."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels.graph.dtypes import BOOL, NUMBERS, Array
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
from flowkernels.graph.values import NO_MEMORY, OK, allocate, allocate_like, product, release

_NUMBER = {"T": Attr("type", allowed=NUMBERS)}


@inlined_subroutine
def _size_from_end(value: Any, back: int) -> int:
    return value.dims[value.rank - back] if back <= value.rank else 1


@subroutine
def _allocate_broadcast(call: Any, item_bytes: int) -> int:
    x, y = call.inputs[0], call.inputs[1]
    rank, size = max(x.rank, y.rank), 1
    for back in range(1, rank + 1):
        x_size, y_size = _size_from_end(x, back), _size_from_end(y, back)
        if x_size != y_size and x_size != 1 and y_size != 1:
            return 1
        size = product(size, y_size if x_size == 1 else x_size)
    z = call.outputs[0] = allocate(call, rank, size, size * item_bytes)
    if not z:
        return NO_MEMORY
    for back in range(1, rank + 1):
        x_size = _size_from_end(x, back)
        z.dims[rank - back] = _size_from_end(y, back) if x_size == 1 else x_size
    return OK


@subroutine
def _uniform_run(value: Any, z: Any) -> tuple[int, bool]:
    """The longest last stretch of `z` over which `value` only advances, or only repeats."""
    advancing = repeating = True
    length, advances = 1, False
    for back in range(1, z.rank + 1):
        size, full = _size_from_end(value, back), z.dims[z.rank - back]
        advancing &= size == full
        repeating &= size == 1
        if not (advancing or repeating):
            break
        length, advances = length * full, advancing
    return length, advances


@subroutine
def _source_index(value: Any, z: Any, index: int) -> int:
    """Which element of `value` lands on element `index` of `z`."""
    if value.size == z.size:
        return index
    source, stride = 0, 1
    for back in range(1, value.rank + 1):
        full = z.dims[z.rank - back]
        if value.dims[value.rank - back] != 1:
            source += index % full * stride
            stride *= full
        index //= full
    return source


def _elementwise(function: Callable[[Any, Any], Any], operand: type, result: type) -> Any:
    result_bytes = np.dtype(result).itemsize

    def compute(call: Any) -> int:
        x, y = call.inputs[0], call.inputs[1]
        xs, ys = at(x.data, operand), at(y.data, operand)
        if x.rank == 0 and y.rank == 0:
            z = call.outputs[0] = allocate(call, 0, 1, result_bytes)
            if not z:
                return NO_MEMORY
            at(z.data, result)[0] = function(xs[0], ys[0])
            return OK

        failure = _allocate_broadcast(call, result_bytes)
        z = call.outputs[0]
        if failure or z.size == 0:
            return failure
        (x_run, x_advances), (y_run, y_advances) = _uniform_run(x, z), _uniform_run(y, z)
        run = min(x_run, y_run)
        for start in range(0, z.size, run):
            left = offset(xs, _source_index(x, z, start))
            right = offset(ys, _source_index(y, z, start))
            out = offset(at(z.data, result), start)
            first_left, first_right = left[0], right[0]
            if x_advances and y_advances:
                for i in range(run):
                    out[i] = function(left[i], right[i])
            elif x_advances:
                for i in range(run):
                    out[i] = function(left[i], first_right)
            else:
                for i in range(run):
                    out[i] = function(first_left, right[i])
        return OK

    return compute


def _sum_to(gradient: Array, model: Array) -> Array:
    """Undo broadcasting."""
    gradient = np.sum(gradient, tuple(range(gradient.ndim - model.ndim)))
    axes = tuple(axis for axis, size in enumerate(model.shape) if size == 1)
    return np.asarray(np.sum(gradient, axes, keepdims=True))


def _define_elementwise(
    name: str, function: Callable[[Any, Any], Any], gradient: Gradient | None = None
) -> None:
    """An op without a gradient is a comparison."""

    def kernel(attrs: Attrs) -> Kernel:
        dtype = attrs["T"]
        if gradient is None:
            return Kernel(compiled(_elementwise, function, element(dtype), element(BOOL)))
        number = bits(dtype) if dtype.kind == "i" else element(dtype)
        return Kernel(compiled(_elementwise, function, number, number))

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


_define_elementwise("Add", operator.add, _add_gradient)
_define_elementwise("AddV2", operator.add, _add_gradient)
_define_elementwise("Mul", operator.mul, _mul_gradient)
_define_elementwise("Less", operator.lt)
_define_elementwise("LessEqual", operator.le)


def _relu(number: type) -> Any:
    item_bytes = np.dtype(number).itemsize
    zero, word = number(0), bits(np.dtype(number))

    def compute(call: Any) -> int:
        features = call.inputs[0]
        activations = allocate_like(call, features, item_bytes)
        if not activations:
            return NO_MEMORY
        source, target = at(features.data, number), at(activations.data, number)
        # TensorFlow's AVX loop turns -0.0 into 0.0, but its scalar tail keeps the bits.
        tail = features.size & -(32 // item_bytes)
        for i in range(tail):
            target[i] = zero if source[i] <= zero else source[i]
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

# A block of the right matrix, at most 256 KiB, stays in the cache while every row passes over it.
_BLOCK_DEPTH, _BLOCK_WIDTH = 128, 256


def _matmul(number: type) -> Any:
    item_bytes = np.dtype(number).itemsize

    def compute(call: Any) -> int:
        a, b = call.inputs[0], call.inputs[1]
        transpose_a, transpose_b = call.parameters[0], call.parameters[1]
        if a.rank != 2 or b.rank != 2:
            return 1
        rows, depth, columns = a.dims[transpose_a], a.dims[1 - transpose_a], b.dims[1 - transpose_b]
        if b.dims[transpose_b] != depth:
            return 2
        size = product(rows, columns)
        c = call.outputs[0] = allocate(call, 2, size, size * item_bytes)
        upright = allocate(call, 0, 0, transpose_b * b.size * item_bytes)
        if not c or not upright:
            return NO_MEMORY
        c.dims[0], c.dims[1] = rows, columns
        left, right, out = at(a.data, number), at(b.data, number), at(c.data, number)
        if transpose_b and b.size:
            stored, right = right, at(upright.data, number)
            for j in range(columns):
                for k in range(depth):
                    right[k * columns + j] = stored[j * depth + k]
        for i in range(size):
            out[i] = 0
        row_stride, depth_stride = (1, rows) if transpose_a else (depth, 1)
        for first_k in range(0, depth if size else 0, _BLOCK_DEPTH):
            for first_j in range(0, columns, _BLOCK_WIDTH):
                width = min(_BLOCK_WIDTH, columns - first_j)
                for i in range(rows):
                    sums = offset(out, i * columns + first_j)
                    for k in range(first_k, min(first_k + _BLOCK_DEPTH, depth)):
                        factor = left[i * row_stride + k * depth_stride]
                        terms = offset(right, k * columns + first_j)
                        for j in range(width):
                            sums[j] += factor * terms[j]
        call.work_left -= size * depth >> 5
        release(call, upright)
        return OK

    return compute


def _matmul_kernel(attrs: Attrs) -> Kernel:
    dtype = attrs["T"]
    address = compiled(_matmul, bits(dtype) if dtype.kind == "i" else element(dtype))
    return Kernel(address, (attrs["transpose_a"], attrs["transpose_b"]))


def _matmul_gradient(attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]) -> list[Array]:
    def turned(matrix: Array, side: str) -> Array:
        return matrix.T if attrs[f"transpose_{side}"] else matrix

    a, b = turned(inputs[0], "a"), turned(inputs[1], "b")
    return [turned(grads[0] @ b.T, "a"), turned(a.T @ grads[0], "b")]


define(
    Op(
        "MatMul",
        (Arg("a"), Arg("b")),
        (Arg("product"),),
        {**_NUMBER, "transpose_a": Attr("bool", False), "transpose_b": Attr("bool", False)},
        kernel=_matmul_kernel,
        failures=("both inputs must be matrices", "the inner dimensions differ"),
        gradient=_matmul_gradient,
    )
)
