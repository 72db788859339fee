"""Broadcasting: the output's shape, and each operand's elements in the output's order.

The output is computed in *stretches*. An operand that only advances over a stretch is read in
place, and one that only repeats is read from one row of lanes. If that would leave the stretches
short, they are lengthened, and an operand that does both is first gathered into a buffer.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels.graph.structs import INT64, address, at, offset, struct
from flowkernels.graph.values import NO_MEMORY, OK, VALUE, allocate, overwrite, product

LANES = 16
_SHORT_RUN = 128  # from here on, finding where a run starts costs less than gathering it
_GATHERED = 512  # elements; both operands' buffers stay in the first-level cache

READER = struct(
    "Reader",
    value=VALUE,
    output=VALUE,
    step=INT64,  # between the elements that `read` gives: 1, or 0 if they are all the same
    gathers=INT64,
    buffered=INT64,  # the index of the value's element with which the buffer starts
)
# Behind the struct lie the buffer, and where in the value each of its elements comes from.
_BUFFER_OFFSET_BYTES = 64
_SOURCES_OFFSET_BYTES = _BUFFER_OFFSET_BYTES + 8 * _GATHERED
READER_BYTES = _SOURCES_OFFSET_BYTES + 2 * _GATHERED


@intrinsic
def _pointer_like(typing_context: Any, model: Any, location: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], arguments[0].type)

    return model(model, INT64), generate


@inlined_subroutine
def _size_from_end(value: Any, back: int) -> int:
    return value.dims[value.rank - back] if back <= value.rank else 1


@subroutine
def allocate_broadcast(call: Any, item_bytes: int, same_type: bool) -> int:
    """Make output 0 for two inputs, one of which it may be. Return 1 if they do not broadcast."""
    x, y = call.inputs[0], call.inputs[1]
    rank, size = max(x.rank, y.rank), 1
    for back in range(1, rank + 1):
        x_size, y_size = _size_from_end(x, back), _size_from_end(y, back)
        if x_size != y_size and x_size != 1 and y_size != 1:
            return 1
        size = product(size, y_size if x_size == 1 else x_size)
    if same_type and size:
        for index in range(2):
            each = call.inputs[index]
            if each.rank == rank and each.size == size and overwrite(call, each, item_bytes):
                return OK
    z = call.outputs[0] = allocate(call, rank, size, size * item_bytes)
    if not z:
        return NO_MEMORY
    for back in range(1, rank + 1):
        x_size = _size_from_end(x, back)
        z.dims[rank - back] = _size_from_end(y, back) if x_size == 1 else x_size
    return OK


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


@subroutine
def open_readers(x_reader: Any, y_reader: Any, x: Any, y: Any, z: Any) -> tuple[int, int]:
    """Return a span, which divides `z`, and the stretch in which to read each span."""
    (x_run, x_advances), (y_run, y_advances) = _uniform_run(x, z), _uniform_run(y, z)
    span = stretch = min(x_run, y_run)
    if span < min(_SHORT_RUN, z.size):
        span = 1
        for back in range(1, z.rank + 1):
            inner, span = span, span * z.dims[z.rank - back]
            stretch = span
            if span > _GATHERED:
                rows = _GATHERED // inner
                stretch = inner * (rows & -LANES or rows)
                break
    _open(x_reader, x, z, x_run < span, x_advances, stretch)
    _open(y_reader, y, z, y_run < span, y_advances, stretch)
    return span, stretch


@inlined_subroutine
def _open(reader: Any, value: Any, z: Any, gathers: bool, advances: bool, stretch: int) -> None:
    reader.value, reader.output, reader.buffered = value, z, -1
    reader.gathers, reader.step = gathers, gathers or advances
    if gathers:
        _list_sources(reader, stretch)


@subroutine
def _list_sources(reader: Any, stretch: int) -> None:
    """Every stretch takes the same elements, counted from its first."""
    sources, z = at(address(reader) + _SOURCES_OFFSET_BYTES, np.int16), reader.output
    sources[0] = 0
    length = stride = back = 1
    while length < stretch:
        size = _size_from_end(reader.value, back)
        total = min(length * z.dims[z.rank - back], stretch)
        for i in range(length, total):
            sources[i] = sources[i - length] + (stride if size > 1 else 0)
        length, stride, back = total, stride * size, back + 1


@inlined_subroutine
def _source_index(value: Any, z: Any, index: int) -> int:
    """Return which element of `value` lands on element `index` of `z`."""
    if value.size == z.size or not index:
        return index
    source, stride = 0, 1
    for back in range(1, value.rank + 1):
        full = z.dims[z.rank - back]
        if value.dims[value.rank - back] != 1:
            source += index % full * stride
            stride *= full
        index //= full
    return source


@subroutine
def read(reader: Any, elements: Any, start: int, count: int) -> Any:
    """Point to the operand's part of the output's stretch at `start`; `elements` is its data."""
    index = _source_index(reader.value, reader.output, start)
    first = offset(elements, index)
    if reader.step and not reader.gathers:
        return first
    buffer = _pointer_like(elements, address(reader) + _BUFFER_OFFSET_BYTES)
    if reader.buffered != index:  # stretches that start alike are alike, and the longest is first
        reader.buffered = index
        if reader.gathers:
            sources = at(address(reader) + _SOURCES_OFFSET_BYTES, np.int16)
            for i in range(count):
                buffer[i] = first[sources[i]]
        else:
            repeated = first[0]
            for i in range(LANES):
                buffer[i] = repeated
    return buffer
