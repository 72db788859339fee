"""Broadcasting: the output's shape, and each operand's elements in the output's order.

The output is computed in *stretches*. An operand that only advances over a stretch is read in
place, and one that only repeats is read from one row of lanes. If that would leave the stretches
short, they are lengthened, and an operand that does both is first gathered into a buffer.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels.graph.structs import INT64, address, at, offset, struct
from flowkernels.graph.values import allocate, overwrite, product

LANES = 16
BLOCK = 4 * LANES  # the most elements that are read at once
PART_ELEMENTS = 1 << 15  # what a thread takes at a time
_SHORT_RUN = 32  # from here on, starting a run costs less than gathering it
_GATHERED = 512  # elements; the operands' buffers stay in the first-level cache

READER = struct(
    "Reader",
    step=INT64,  # between the elements that `read` gives: 1, or 0 if they are all the same
    gathers=INT64,
    repeats=INT64,  # how often in a row each element is wanted
    index=INT64,  # of the operand's element with which the next stretch starts
    stride=INT64,  # by how much that moves on with each stretch
    buffered=INT64,  # the index of the operand's element with which the buffer starts
    buffered_count=INT64,
)
# Behind the struct lie the buffer, and where in the value each of its elements comes from.
_BUFFER_OFFSET_BYTES = 64
_SOURCES_OFFSET_BYTES = _BUFFER_OFFSET_BYTES + 8 * (_GATHERED + LANES)
READER_BYTES = _SOURCES_OFFSET_BYTES + 2 * _GATHERED  # whole cache lines


@intrinsic
def _pointer_like(typing_context: Any, model: Any, location: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], arguments[0].type)

    return model(model, INT64), generate


@intrinsic
def _fill_lanes(typing_context: Any, target: Any, element: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(arguments[1].type, LANES)(None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, arguments[1], ir.IntType(32)(lane))
        builder.store(lanes, builder.bitcast(arguments[0], lanes.type.as_pointer()), align=1)

    return types.void(target, target.dtype), generate


@inlined_subroutine
def _size_from_end(value: Any, back: int) -> int:
    return value.dims[value.rank - back] if back <= value.rank else 1


@inlined_subroutine
def _highest_rank(values: Any, count: int) -> int:
    rank = 0
    for k in range(count):
        rank = max(rank, values[k].rank)
    return rank


@inlined_subroutine
def _common_size(values: Any, count: int, back: int) -> int:
    """Return the size to which the values broadcast along one axis, or -1."""
    common = 1
    for k in range(count):
        size = _size_from_end(values[k], back)
        if size != 1:
            if common not in (1, size):
                return -1
            common = size
    return common


@subroutine
def broadcast_size(values: Any, count: int) -> int:
    """Return the number of elements to which the values broadcast, or -1 if they do not."""
    total = 1
    for back in range(1, _highest_rank(values, count) + 1):
        size = _common_size(values, count, back)
        if size < 0:
            return -1
        total = product(total, size)
    return total


@inlined_subroutine
def allocate_broadcast(call: Any, values: Any, count: int, item_bytes: int, same_type: bool) -> Any:
    """Make output 0 for values that broadcast, one of which it may be. Null if memory is out."""
    rank, size = _highest_rank(values, count), broadcast_size(values, count)
    for k in range(count if same_type and size else 0):
        each = values[k]
        if each.rank == rank and each.size == size and overwrite(call, each, item_bytes):
            return each
    z = call.outputs[0] = allocate(call, rank, size, size * item_bytes)
    for back in range(1, rank + 1 if z else 0):
        z.dims[rank - back] = _common_size(values, count, back)
    return z


@inlined_subroutine
def _uniform_run(value: Any, z: Any) -> tuple[int, bool]:
    """Return the longest last part of `z` over which `value` only advances, or only repeats."""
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


@inlined_subroutine
def open_readers(readers: int, values: Any, count: int, z: Any) -> tuple[int, int]:
    """Return a span, which divides `z`, and the stretch in which to read each span.

    Within a span, each operand moves on by the same distance from one stretch to the next.
    """
    run = z.size
    for k in range(count):
        run = min(run, _uniform_run(values[k], z)[0])
    longest = run if run >= _SHORT_RUN else _GATHERED
    span = stretch = 1
    for back in range(1, z.rank + 1):
        inner, span = span, span * z.dims[z.rank - back]
        stretch = span
        if span > longest:
            rows = longest // inner
            stretch = inner * (rows & -LANES or rows)
            break
    if run > PART_ELEMENTS:
        span, stretch = run, PART_ELEMENTS
    for k in range(count):
        _open(at(readers + k * READER_BYTES, READER), values[k], z, stretch)
    return span, stretch


@inlined_subroutine
def next_stretch(index: int, span: int, stretch: int) -> int:
    """Return where the first stretch at or after this element of the output starts."""
    if not index:
        return 0
    into = index % span
    return index - into + min(-(-into // stretch) * stretch, span)


@inlined_subroutine
def _open(reader: Any, value: Any, z: Any, stretch: int) -> None:
    run, advances = _uniform_run(value, z)
    reader.stride = source_index(value, z, stretch)
    reader.gathers, reader.step = run < stretch, run < stretch or advances
    reader.repeats, reader.buffered, reader.buffered_count = 1 if advances else run, -1, 0
    if reader.gathers:
        _list_sources(reader, value, z, stretch)


@subroutine
def _list_sources(reader: Any, value: Any, z: Any, stretch: int) -> None:
    """Every stretch takes the same elements, counted from its first."""
    sources = at(address(reader) + _SOURCES_OFFSET_BYTES, np.int16)
    sources[0] = 0
    length = stride = back = 1
    while length < stretch:
        size = _size_from_end(value, back)
        total = min(length * z.dims[z.rank - back], stretch)
        for i in range(length, total):
            sources[i] = sources[i - length] + (stride if size > 1 else 0)
        length, stride, back = total, stride * size, back + 1


@inlined_subroutine
def source_index(value: Any, z: Any, index: int) -> int:
    """Return which element of `value` lands on element `index` of `z`."""
    if value.size == z.size:
        return index
    if value.size == 1 or not 0 < index < z.size:
        return 0
    source, stride = 0, 1
    for back in range(1, value.rank + 1):
        full = z.dims[z.rank - back]
        if value.dims[value.rank - back] != 1:
            source += index % full * stride
            stride *= full
        index //= full
    return source


@subroutine
def _gather(reader: Any, first: Any, buffer: Any, count: int) -> None:
    sources = at(address(reader) + _SOURCES_OFFSET_BYTES, np.int16)
    repeats = reader.repeats
    if repeats == 1:
        for i in range(count):
            buffer[i] = first[sources[i]]
        return
    i = 0
    while i < count:  # each run overwrites what the last one wrote too much
        element, lane, i = first[sources[i]], i, i + repeats
        while lane < i:
            _fill_lanes(offset(buffer, lane), element)
            lane += LANES


@inlined_subroutine
def read(reader: Any, elements: Any, count: int) -> Any:
    """Point to an operand's part of the next stretch, which has `count` elements."""
    index = reader.index
    first, reader.index = offset(elements, index), index + reader.stride
    if reader.step and not reader.gathers:
        return first
    buffer = _pointer_like(elements, address(reader) + _BUFFER_OFFSET_BYTES)
    if not reader.gathers:
        for lane in range(0, BLOCK, LANES):
            _fill_lanes(offset(buffer, lane), first[0])
    elif reader.buffered != index or reader.buffered_count < count:
        reader.buffered, reader.buffered_count = index, count
        _gather(reader, first, buffer, count)
    return buffer
