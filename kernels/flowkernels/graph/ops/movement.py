"""Ops that supply data or only move it, and so work on every dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowkernels._arrays.tiles import copy_pieces, copy_pieces_apart, load_copier, pieces_alias
from flowkernels._compile import inlined_subroutine
from flowkernels._native.memory import WORD_BYTES, copy_bytes, stack_buffer, store
from flowkernels._native.pool import ALIGNMENT_BYTES
from flowkernels._native.streaming import (
    LINE_BYTES,
    STREAMING_MIN_BYTES,
    copy_streaming,
    finish_streaming,
    prefetch,
)
from flowkernels._native.threads import claim, share
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph.boundary import data_address
from flowkernels.graph.dtypes import BOOL, INT32, INT64, Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops.definition import (
    Arg,
    Attr,
    Attrs,
    Kernel,
    Op,
    bits,
    compiled,
    compiled_worker,
    define,
)
from flowkernels.graph.structs import INT64 as WORD
from flowkernels.graph.structs import address, at, offset, struct
from flowkernels.graph.values import (
    CALL,
    NO_MEMORY,
    OK,
    VALUE,
    allocate,
    allocate_like,
    new_value,
    release,
    retain,
    same_shape,
)


def _constant() -> Any:
    def compute(call: Any) -> int:
        parameters = call.parameters
        value = call.outputs[0] = new_value(call, parameters[0], parameters[1])
        if not value:
            return NO_MEMORY
        value.data = parameters[2]
        value.dims = offset(parameters, 3)
        return OK

    return compute


def _constant_kernel(attrs: Attrs) -> Kernel:
    array = attrs["value"]
    return Kernel(compiled(_constant), (array.ndim, array.size, data_address(array), *array.shape))


def _check_constant(attrs: Attrs) -> None:
    if attrs["value"].dtype != attrs["dtype"]:
        raise InvalidArgumentError(f"its value is {attrs['value'].dtype}, not {attrs['dtype']}")


define(
    Op(
        "Const",
        outputs=(Arg("output", "dtype"),),
        attrs={"value": Attr("tensor"), "dtype": Attr("type")},
        kind=Kind.CONSTANT,
        kernel=_constant_kernel,
        check=_check_constant,
    )
)


def _unfed() -> Any:
    return lambda call: 1


define(
    Op(
        "Placeholder",
        outputs=(Arg("output", "dtype"),),
        attrs={"dtype": Attr("type"), "shape": Attr("shape", None)},
        kernel=lambda attrs: Kernel(compiled(_unfed)),
        failures=("it needs a value; feed it",),
    )
)


@inlined_subroutine
def _rows_before(value: Any, axis: int) -> int:
    rows = 1
    for earlier in range(axis):
        rows *= value.dims[earlier]
    return rows


_PIECES_AHEAD = 16
# Pieces of this size lie in one buffer, which gets huge pages, if that leaves each aligned.
_MIN_JOINED_PIECE_BYTES = 64 << 10
_MAX_UNTILED_BYTES = 256 << 10


def _split() -> Any:
    load_copier()

    def compute(call: Any) -> int:
        whole, count = call.inputs[1], call.output_count
        if call.inputs[0].rank:
            return 1
        axis = np.int64(at(call.inputs[0].data, np.int32)[0])
        if not -whole.rank <= axis < whole.rank:
            return 2
        axis %= whole.rank
        if whole.dims[axis] % count:
            return 3
        size_bytes = whole.size * call.parameters[0]
        piece_bytes = size_bytes // count
        rows, base, data, own_bytes = _rows_before(whole, axis), at(0, VALUE), 0, 0
        if pieces_alias(count, axis, whole.dims[0], size_bytes):
            base, data = retain(whole.base if whole.base else whole), whole.data
        elif piece_bytes >= _MIN_JOINED_PIECE_BYTES and not piece_bytes % ALIGNMENT_BYTES:
            base = allocate(call, 0, 0, size_bytes)
            if not base:
                return NO_MEMORY
            data = base.data
            copy_pieces(whole.data, data, rows, count, piece_bytes // rows)
        else:
            own_bytes = piece_bytes
        rank, size, length = whole.rank, whole.size // count, whole.dims[axis] // count
        previous = address(whole)
        for index in range(count):
            piece = call.outputs[index] = allocate(call, rank, size, own_bytes)
            if not piece:
                return NO_MEMORY
            # Free values are a linked list, but mostly lie evenly spaced.
            here = address(piece)
            prefetch(here + _PIECES_AHEAD * (here - previous), 2 * LINE_BYTES)
            previous = here
            for other in range(rank):
                piece.dims[other] = length if other == axis else whole.dims[other]
            if base:
                piece.data, piece.base = data + index * piece_bytes, retain(base)
        release(call, base)
        if own_bytes and rows == 1 and size_bytes <= _MAX_UNTILED_BYTES:
            for index in range(count):
                copy_bytes(call.outputs[index].data, whole.data + index * own_bytes, own_bytes)
        elif own_bytes:
            table = allocate(call, 0, 0, count * WORD_BYTES)
            if not table:
                return NO_MEMORY
            for index in range(count):
                store(table.data, index, call.outputs[index].data)
            copy_pieces_apart(whole.data, table.data, rows, count, own_bytes // rows)
            release(call, table)
        return OK

    return compute


define(
    Op(
        "Split",
        (Arg("split_dim", INT32), Arg("value")),
        (Arg("output", repeats="num_split"),),
        {"num_split": Attr("int", minimum=1), "T": Attr("type")},
        kernel=lambda attrs: Kernel(compiled(_split), (attrs["T"].itemsize,)),
        failures=(
            "the axis must be a scalar",
            "the axis is outside [-rank, rank)",
            "num_split does not divide the size of the axis",
        ),
        gradient=lambda attrs, inputs, grads: [None, np.concatenate(grads, int(inputs[0]))],
    )
)


_MAX_LENGTH = (1 << 63) - 1
_JOIN = struct("Join", cursor=WORD, call=CALL, rows=WORD)
_JOIN_BYTES = _JOIN.dtype.itemsize
_TILE_BYTES = 256 << 10
_TILE_BYTES_PER_INPUT = 1 << 10  # every tile looks at every input
_MIN_STREAMED_RUN_BYTES = 4 << 10  # a shorter run is largely ragged ends


def _join_tiles() -> Any:
    """A tile is several whole rows of the output, or one part of a long row."""

    def work(job_address: int, seat: int) -> None:
        job = at(job_address, _JOIN)
        call, rows = job.call, job.rows
        joined, item_bytes, count = call.outputs[0], call.parameters[0], call.input_count - 1
        row_bytes = joined.size // rows * item_bytes
        streaming = 2 * rows * row_bytes >= STREAMING_MIN_BYTES
        tile_bytes = max(_TILE_BYTES, count * _TILE_BYTES_PER_INPUT)
        height, across = max(tile_bytes // row_bytes, 1), -(-row_bytes // tile_bytes)
        while True:
            down, right = divmod(claim(job_address), across)
            top, left = down * height, right * tile_bytes
            if top >= rows:
                break
            start = 0
            for index in range(count):
                part = call.inputs[index]
                run_bytes = part.size // rows * item_bytes
                first = max(start, left)
                size_bytes = min(start + run_bytes, left + tile_bytes) - first
                for row in range(top, min(top + height, rows) if size_bytes > 0 else top):
                    target = joined.data + row * row_bytes + first
                    source = part.data + row * run_bytes + first - start
                    if streaming and size_bytes >= _MIN_STREAMED_RUN_BYTES:
                        copy_streaming(target, source, size_bytes)
                    else:
                        copy_bytes(target, source, size_bytes)
                start += run_bytes
        if streaming:
            finish_streaming()

    return work


def _concatenate() -> Any:
    def compute(call: Any) -> int:
        item_bytes, count = call.parameters[0], call.input_count - 1
        first, given = call.inputs[0], call.inputs[count]
        if given.rank > 1 or given.size != 1:
            return 1
        wide = call.parameters[1] == 8
        axis = at(given.data, np.int64)[0] if wide else at(given.data, np.int32)[0]
        if not -first.rank <= axis < first.rank:
            return 2
        axis %= first.rank
        length = size = 0
        for index in range(count):
            part = call.inputs[index]
            if part.rank != first.rank:
                return 3
            for other in range(first.rank):
                if other != axis and part.dims[other] != first.dims[other]:
                    return 3
            if part.dims[axis] > _MAX_LENGTH - length:  # only empty tensors get this long
                return 4
            length += part.dims[axis]
            size += part.size
        joined = call.outputs[0] = allocate(call, first.rank, size, size * item_bytes)
        if not joined:
            return NO_MEMORY
        for other in range(first.rank):
            joined.dims[other] = length if other == axis else first.dims[other]
        if size:
            job = at(stack_buffer(_JOIN_BYTES), _JOIN)
            job.call, job.rows = call, _rows_before(first, axis)
            share(call.parameters[2], address(job), 2 * size * item_bytes)
        return OK

    return compute


def _concatenate_kernel(attrs: Attrs) -> Kernel:
    parameters = attrs["T"].itemsize, attrs["Tidx"].itemsize, compiled_worker(_join_tiles)
    return Kernel(compiled(_concatenate), parameters)


def _concatenate_gradient(
    attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]
) -> list[Array | None]:
    axis = inputs[-1].item()
    ends = np.cumsum([part.shape[axis] for part in inputs[:-2]])
    return [*np.split(grads[0], ends, axis), None]


define(
    Op(
        "ConcatV2",
        (Arg("values", repeats="N"), Arg("axis", "Tidx")),
        (Arg("output"),),
        {
            "N": Attr("int", minimum=2),
            "T": Attr("type"),
            "Tidx": Attr("type", INT32, allowed=(INT32, INT64)),
        },
        kernel=_concatenate_kernel,
        failures=(
            "the axis must be a scalar",
            "the axis is outside [-rank, rank)",
            "the shapes must agree except along the axis",
            "the joined axis does not fit in int64",
        ),
        gradient=_concatenate_gradient,
    )
)


def _select(item: type) -> Any:
    item_bytes = np.dtype(item).itemsize

    def compute(call: Any) -> int:
        condition, then, otherwise = call.inputs[0], call.inputs[1], call.inputs[2]
        flags = at(condition.data, np.uint8)
        if not same_shape(then, otherwise):
            return 1
        if condition.rank == 0:
            call.outputs[0] = retain(then if flags[0] else otherwise)
            return OK
        by_row = condition.rank == 1 and then.rank > 1 and condition.size == then.dims[0]
        if not (by_row or same_shape(condition, then)):
            return 2
        chosen = allocate_like(call, then, item_bytes)
        if not chosen:
            return NO_MEMORY
        if by_row:
            for row in range(condition.size):
                row_bytes = then.size // condition.size * item_bytes
                source = then.data if flags[row] else otherwise.data
                copy_bytes(chosen.data + row * row_bytes, source + row * row_bytes, row_bytes)
        else:
            yes, no, out = at(then.data, item), at(otherwise.data, item), at(chosen.data, item)
            for i in range(then.size):
                if_true, if_false = yes[i], no[i]
                out[i] = if_true if flags[i] else if_false
        return OK

    return compute


def _select_gradient(
    attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]
) -> list[Array | None]:
    condition, gradient = inputs[0], grads[0]
    condition = condition.reshape(condition.shape + (1,) * (gradient.ndim - condition.ndim))
    return [None, np.where(condition, gradient, 0), np.where(condition, 0, gradient)]


define(
    Op(
        "Select",
        (Arg("condition", BOOL), Arg("t"), Arg("e")),
        (Arg("output"),),
        {"T": Attr("type")},
        kernel=lambda attrs: Kernel(compiled(_select, bits(attrs["T"]))),
        failures=(
            "both choices must have the same shape",
            "the condition must be a scalar, have the choices' shape, or have one entry a row",
        ),
        gradient=_select_gradient,
    )
)
