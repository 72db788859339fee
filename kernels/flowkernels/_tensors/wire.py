"""Parses and decodes a serialised TensorProto in one compiled step.

`parse_wire` takes what serialisers write: fields in any order, each at most once, numbers packed.
It declines everything else, valid or not, such as unknown fields and named dimensions. The caller
then asks protobuf to parse the bytes, so protobuf alone decides what is malformed, and `codec`
words every error. `scripts/fuzz_tensor_protos.py` checks that the two ways agree.

Positions are addresses. A read that fails returns a position past `end`.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from flowkernels._compile import callback, inlined_subroutine, subroutine
from flowkernels._native.cpython import keep_forever
from flowkernels._native.memory import (
    WORD_BYTES,
    copy_bytes,
    export,
    exported_address,
    load,
    load_byte,
    stamp_lines,
    store,
    store_low_bytes,
)
from flowkernels._native.pool import ALIGNMENT_BYTES, HEADER_BYTES, give_back, take
from flowkernels._tensors.dtypes import (
    BOOL_CODE,
    FIELDS,
    IS_VARINT,
    SIZES_BYTES,
    STRING_CODE,
    VALUE_BYTES,
)
from flowkernels._tensors.shape import MAX_RANK, multiply_checked
from flowkernels.allocator import default_pool

# The words of a layout, which `parse_wire` fills. The data is the content, or the values.
CODE, RANK, COUNT, SIZE_BYTES, _FIELD, _DATA, _DATA_END, DIMS = range(8)
LAYOUT_BYTES = (DIMS + MAX_RANK) * WORD_BYTES

VARINT, LENGTH_DELIMITED = 0, 2  # wire types
_DTYPE_TAG, _SHAPE_TAG, _VERSION_TAG, _STRING_TAG = 0x08, 0x12, 0x18, 0x42
_DIM_TAG, _SIZE_TAG = 0x12, 0x08
_CONTENT_FIELD = 4
_MAX_WIRE_BYTES = (1 << 31) - 1

# The address of `_read_strings`. Few messages hold strings, so they are declined until one has.
_string_reader = ctypes.c_int64(0)
keep_forever(_string_reader)
export("flowkernels_string_reader", ctypes.addressof(_string_reader))


@intrinsic
def _call(typing_context: Any, function: Any, layout: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(arguments[0].type, [arguments[0].type] * 2)
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


@inlined_subroutine
def read_varint(position: int, end: int) -> tuple[int, int]:
    """Return the value, wrapped to 64 bits, and the next position."""
    if position < end and load_byte(position) < 0x80:
        return load_byte(position), position + 1
    value = shift = 0
    while position < end and shift < 64:
        byte = load_byte(position)
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    return 0, end + 1


@inlined_subroutine
def _read_span(position: int, end: int) -> tuple[int, int]:
    """Read a length, and return where that many bytes start and end."""
    length, start = read_varint(position, end)
    if start - position > 5 or length > end - start:  # protobuf refuses a longer spelling
        return end + 1, end + 1
    return start, start + length


@inlined_subroutine
def _parse_shape(position: int, end: int, layout: int) -> bool:
    rank, count = 0, 1
    while position < end:
        if load_byte(position) != _DIM_TAG or rank == MAX_RANK:
            return False
        position, dim_end = _read_span(position + 1, end)
        size = 0
        if position < dim_end and load_byte(position) == _SIZE_TAG:
            size, position = read_varint(position + 1, dim_end)
        count, overflows = multiply_checked(count, size)
        if position != dim_end or size < 0 or overflows:
            return False
        store(layout, DIMS + rank, size)
        rank += 1
    store(layout, RANK, rank)
    store(layout, COUNT, count)
    return position == end


@inlined_subroutine
def _parse_fields(position: int, end: int, layout: int) -> bool:
    code = field = data = data_end = 0
    has_shape = False
    store(layout, RANK, 0)
    store(layout, COUNT, 1)
    while position < end:
        tag_start = position
        tag, position = read_varint(position, min(position + 2, end))
        if tag == _DTYPE_TAG:
            code, position = read_varint(position, end)
        elif tag == _VERSION_TAG:
            position = read_varint(position, end)[1]
        elif tag & 7 != LENGTH_DELIMITED or tag < _SHAPE_TAG:
            return False
        else:
            start, position = _read_span(position, end)
            if tag == _SHAPE_TAG:
                if has_shape or not _parse_shape(start, position, layout):
                    return False
                has_shape = True
            elif tag == _STRING_TAG and tag_start == data_end and field == tag >> 3:
                data_end = position
            elif field:
                return False
            else:
                field, data, data_end = (
                    tag >> 3,
                    tag_start if tag == _STRING_TAG else start,
                    position,
                )
    store(layout, CODE, code)
    store(layout, _FIELD, field)
    store(layout, _DATA, data)
    store(layout, _DATA_END, data_end)
    return position == end and 0 < code < len(FIELDS) and FIELDS[code] != 0


@inlined_subroutine
def _next_string(position: int, end: int) -> tuple[int, int]:
    return _read_span(read_varint(position, end)[1], end)


@subroutine
def _measure_strings(layout: int) -> int:
    """Return the size of the buffer that `strings` describes, or -1."""
    count, position, end = load(layout, COUNT), load(layout, _DATA), load(layout, _DATA_END)
    body_bytes = length = 0
    if load(layout, _FIELD) == _CONTENT_FIELD:
        for _ in range(count):
            length, position = read_varint(position, end)
            if not 0 <= length <= end - position:
                return -1
            body_bytes += length
        if body_bytes != end - position:
            return -1
        count_left = length = 0
    else:
        count_left = count
        while position < end and count_left:
            start, position = _next_string(position, end)
            length, count_left = position - start, count_left - 1
            body_bytes += length
    # A string that is not spelled out takes an offset and the last body.
    rest_bytes, overflows = multiply_checked(count_left, length + WORD_BYTES)
    if overflows or rest_bytes >> 62:
        return -1
    size_bytes: int = rest_bytes + body_bytes + WORD_BYTES * (count - count_left + 1)
    return size_bytes


@inlined_subroutine
def parse_wire(start: int, size_bytes: int, max_bytes: int, layout: int) -> bool:
    """Fill the layout, and return whether `decode_wire` may follow. This allocates nothing."""
    if size_bytes > _MAX_WIRE_BYTES or not _parse_fields(start, start + size_bytes, layout):
        return False
    code, count, field = load(layout, CODE), load(layout, COUNT), load(layout, _FIELD)
    data_bytes = load(layout, _DATA_END) - load(layout, _DATA)
    if not count:
        store(layout, SIZE_BYTES, 0)
        return not field
    if field and field != _CONTENT_FIELD and field != FIELDS[code]:
        return False
    if code == STRING_CODE:
        reader = load(exported_address("flowkernels_string_reader"), 0)
        size_bytes, is_wrong = _call(reader, layout, 0) if reader else -1, False
    else:
        size_bytes, is_wrong = multiply_checked(count, SIZES_BYTES[code])
        if field == _CONTENT_FIELD:
            is_wrong |= data_bytes != size_bytes
        elif not IS_VARINT[code]:
            is_wrong |= data_bytes & (VALUE_BYTES[code] - 1) != 0
    store(layout, SIZE_BYTES, size_bytes)
    return not is_wrong and 0 < size_bytes <= max_bytes


@inlined_subroutine
def _repeat_last(address: int, filled_bytes: int, size_bytes: int, element_bytes: int) -> None:
    """Fill the rest of a pooled buffer with its last element, or with zeros if it has none."""
    low = high = 0
    if filled_bytes and element_bytes == 16:
        low, high = load(address + filled_bytes, -2), load(address + filled_bytes, -1)
    elif filled_bytes:
        bits = 8 * element_bytes
        for index in range(element_bytes):  # a wider load would stall on the store just made
            low |= load_byte(address + filled_bytes - element_bytes + index) << 8 * index
        while bits < 64:
            low, bits = low | low << bits, 2 * bits
        high = low
    # Capacities are whole lines, so the last store stays inside the block.
    position, end = address + filled_bytes, address + size_bytes
    while position & 15 and position < end:
        store_low_bytes(position, low, element_bytes)
        position += element_bytes
    while position & (ALIGNMENT_BYTES - 1) and position < end:
        store(position, 0, low)
        store(position, 1, high)
        position += 16
    stamp_lines(low, high, position, end)


@inlined_subroutine
def decode_values(position: int, end: int, code: int, address: int, size_bytes: int) -> bool:
    """Fill a pooled buffer from packed numbers. Surplus ones are dropped; the last one repeats."""
    element_bytes, filled_bytes = SIZES_BYTES[code], 0
    if IS_VARINT[code]:
        while position < end:
            value, position = read_varint(position, end)
            if filled_bytes < size_bytes:
                stored: Any = np.int64(value != 0) if code == BOOL_CODE else value
                store_low_bytes(address + filled_bytes, stored, element_bytes)
                filled_bytes += element_bytes
        if position != end:
            return False
    else:
        filled_bytes = min((end - position) & -element_bytes, size_bytes)
        copy_bytes(address, position, filled_bytes)
    if filled_bytes < size_bytes:
        _repeat_last(address, filled_bytes, size_bytes, element_bytes)
    return True


@subroutine
def _decode_strings(layout: int, address: int) -> None:
    count, position, end = load(layout, COUNT), load(layout, _DATA), load(layout, _DATA_END)
    first = offset = WORD_BYTES * (count + 1)
    is_content = load(layout, _FIELD) == _CONTENT_FIELD
    start = length = 0
    for index in range(count):
        store(address, index, offset)
        if is_content:
            length, position = read_varint(position, end)
        else:
            if position < end:
                start, position = _next_string(position, end)
                length = position - start
            copy_bytes(address + offset, start, length)
        offset += length
    store(address, count, offset)
    if is_content:
        copy_bytes(address + first, position, end - position)


def _read_strings(layout: int, address: int) -> int:
    """Decode them into the buffer at this address, or without one return the size that it needs."""
    if not address:
        return _measure_strings(layout)
    _decode_strings(layout, address)
    return 0


@functools.cache
def load_string_reader() -> None:
    reader = callback("int64(int64, int64)")(_read_strings)
    keep_forever(reader)
    _string_reader.value = reader.address


@subroutine
def _are_bools(position: int, end: int) -> bool:
    seen = 0
    for address in range(position, end):
        seen |= load_byte(address)
    return seen <= 1


@inlined_subroutine
def decode_wire(layout: int) -> int:
    """Return a pool block with a parsed tensor's elements, if it has any. 0 means declined."""
    code, size_bytes = load(layout, CODE), load(layout, SIZE_BYTES)
    data, data_end = load(layout, _DATA), load(layout, _DATA_END)
    is_content = load(layout, _FIELD) == _CONTENT_FIELD
    if is_content and code == BOOL_CODE and not _are_bools(data, data_end):
        return 0
    block = take(default_pool(), size_bytes)
    if not block:
        return 0
    if code == STRING_CODE:
        _call(load(exported_address("flowkernels_string_reader"), 0), layout, block + HEADER_BYTES)
    elif is_content:
        copy_bytes(block + HEADER_BYTES, data, size_bytes)
    elif not decode_values(data, data_end, code, block + HEADER_BYTES, size_bytes):
        give_back(default_pool(), block)
        return 0
    return block
