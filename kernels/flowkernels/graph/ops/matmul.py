"""MatMul: through BLAS for floats, and in loops of our own for integers and tiny matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowkernels._compile import inlined_subroutine
from flowkernels._native import blas
from flowkernels.graph.boundary import keep_denormals
from flowkernels.graph.dtypes import NUMBERS, Array
from flowkernels.graph.ops.definition import Arg, Attr, Attrs, Kernel, Op, bits, compiled, define
from flowkernels.graph.structs import at, offset, swap_float_mode
from flowkernels.graph.values import NO_MEMORY, OK, allocate, product, release

# A call to BLAS costs as much as this many multiplications in the loops below.
_BLAS_MIN_TERMS = 128
# A block of the right matrix, at most 256 KiB, stays in the cache while every row passes over it.
_BLOCK_DEPTH, _BLOCK_WIDTH = 128, 256


@inlined_subroutine
def _add_rows(
    left: Any, right: Any, out: Any, rows: int, depth: int, columns: int, transpose_left: int
) -> None:
    """Add multiples of the right matrix's rows to each row of `out`."""
    row_stride, depth_stride = (1, rows) if transpose_left else (depth, 1)
    for first_k in range(0, depth, _BLOCK_DEPTH):
        for first_j in range(0, columns, _BLOCK_WIDTH):
            width = min(_BLOCK_WIDTH, columns - first_j)
            for i in range(rows):
                sums = offset(out, i * columns + first_j)
                for k in range(first_k, min(first_k + _BLOCK_DEPTH, depth)):
                    factor = left[i * row_stride + k * depth_stride]
                    terms = offset(right, k * columns + first_j)
                    for j in range(width):
                        sums[j] += factor * terms[j]


@inlined_subroutine
def _dot_rows(matrix: Any, vector: Any, out: Any, rows: int, depth: int) -> None:
    for i in range(rows):
        row, total = offset(matrix, i * depth), out[i]
        for k in range(depth):
            total += row[k] * vector[k]
        out[i] = total


def _matmul(number: type, with_blas: bool) -> Any:
    item_bytes = np.dtype(number).itemsize
    single = number is np.float32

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
        if not c:
            return NO_MEMORY
        c.dims[0], c.dims[1] = rows, columns
        left, right, out = at(a.data, number), at(b.data, number), at(c.data, number)
        for i in range(size):
            out[i] = 0
        terms = product(size, depth)
        if not terms:
            return OK
        call.work_left -= terms >> 5

        if with_blas and terms >= _BLAS_MIN_TERMS and max(rows, depth, columns) <= blas.MAX_SIZE:
            sizes = rows, depth, columns
            mode = keep_denormals()  # for any threads that OpenBLAS starts
            blas.enter()
            swap_float_mode(0, mode)
            blas.add_product(single, a.data, b.data, c.data, sizes, transpose_a, transpose_b)
            keep_denormals()
            blas.leave()
            swap_float_mode(0, mode)
            return OK
        if columns == 1 and not transpose_a:
            _dot_rows(left, right, out, rows, depth)
            return OK
        if columns == 1:  # the transposed product has the same layout, and long rows
            left, right, rows, columns, transpose_b = right, left, 1, rows, 0
        upright = allocate(call, 0, 0, transpose_b * b.size * item_bytes)
        if not upright:
            return NO_MEMORY
        if transpose_b:
            stored, right = right, at(upright.data, number)
            for j in range(columns):
                for k in range(depth):
                    right[k * columns + j] = stored[j * depth + k]
        _add_rows(left, right, out, rows, depth, columns, transpose_a)
        release(call, upright)
        return OK

    return compute


def _matmul_kernel(attrs: Attrs) -> Kernel:
    dtype = attrs["T"]
    variant = (bits(dtype), False) if dtype.kind == "i" else (dtype.type, blas.AVAILABLE)
    return Kernel(compiled(_matmul, *variant), (attrs["transpose_a"], attrs["transpose_b"]))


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
        {
            "T": Attr("type", allowed=NUMBERS),
            "transpose_a": Attr("bool", False),
            "transpose_b": Attr("bool", False),
        },
        kernel=_matmul_kernel,
        failures=("both inputs must be matrices", "the inner dimensions differ"),
        gradient=_matmul_gradient,
    )
)
