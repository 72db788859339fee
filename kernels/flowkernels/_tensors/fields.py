"""Moves numbers between a TensorProto's repeated field and a buffer, by way of the wire format.

Serialising a field and reading that takes under 1 µs for short fields, where `numpy.array(field)`
takes 3 µs, and it keeps every bit of a signalling NaN, which a Python float does not.
"""

import functools
from typing import Any

import numpy as np
from google.protobuf.internal import api_implementation
from numba import typeof
from numpy.typing import NDArray

from flowkernels._compile import inlined, kernel
from flowkernels._native.memory import (
    address_of,
    as_owner,
    bit_length,
    copy_bytes,
    stamp_lines,
    store,
    store_low_bytes,
)
from flowkernels._native.pool import ALIGNMENT_BYTES, HEADER_BYTES
from flowkernels._tensors.dtypes import ElementType
from flowkernels._tensors.shape import count_or_fault
from flowkernels.allocator import allocate_raw, default_pool
from flowkernels.errors import InvalidArgumentError

_MAX_PROTO_BYTES = 1 << 31
SMALL_RANK = 6  # the length of the tuple in `_read_small_tensor`
_SHAPE_FIELD, _DIM_TAG, _SIZE_TAG = 2, 0x12, 0x08
_VARINT, _LENGTH_DELIMITED = 0, 2  # wire types

# From here on one copy through NumPy beats the three copies through the wire format.
LONG_FIELD_VALUES = 12_000
# Protobuf's pure Python fields raise on an integer too wide for the dtype, which must wrap.
_FIELDS_ARE_NATIVE = api_implementation.Type() != "python"


@inlined
def _read_varint(wire: Any, position: int) -> tuple[int, int]:
    """The value and the next position, which is past the end if the varint is cut off."""
    value = shift = 0
    while position < len(wire) and shift < 64:
        byte = np.int64(wire[np.uint64(position)])
        position += 1
        value |= (byte & 0x7F) << shift  # type: ignore[assignment]
        if byte < 0x80:
            return value, position
        shift += 7
    return 0, len(wire) + 1


@inlined
def _find_field(wire: bytes, field_number: int) -> tuple[int, int]:
    """The span of a packed or nested field, in a message that protobuf has just serialised.

    It writes known fields first, each packed in one piece, so another wire type marks their end.
    """
    position = 0
    while position < len(wire):
        tag, position = _read_varint(wire, position)
        value, position = _read_varint(wire, position)
        if tag & 7 == _LENGTH_DELIMITED:
            if not 0 <= value <= len(wire) - position:
                break
            if tag >> 3 == field_number:
                return position, position + value
            position += value
        elif tag & 7 != _VARINT:
            break
    return 0, 0


@inlined
def _repeat_last(address: int, filled_bytes: int, size_bytes: int, element_bytes: int) -> None:
    """Fill the rest of a pooled buffer with its last element, or with zeros if it has none."""
    if not filled_bytes:
        store(address, 0, 0)
        store(address, 1, 0)
        filled_bytes = 16
    # Double the run of equal elements until it covers one whole line, then stamp that line.
    # Capacities are whole lines, so the last stamp stays inside the block.
    run = filled_bytes - element_bytes
    while filled_bytes < min(size_bytes, run + 2 * ALIGNMENT_BYTES):
        copied_bytes = min(filled_bytes - run, size_bytes - filled_bytes)
        copy_bytes(address + filled_bytes, address + run, copied_bytes)
        filled_bytes += copied_bytes
    if filled_bytes < size_bytes:
        start = address + (filled_bytes & -ALIGNMENT_BYTES)
        stamp_lines(start - ALIGNMENT_BYTES, start, address + size_bytes)


@kernel
def _read_field(
    wire: bytes, field_number: int, is_varint: bool, element_bytes: int, count: int
) -> Any:
    size_bytes = count * element_bytes
    address = allocate_raw(default_pool(), size_bytes)
    position, end = _find_field(wire, field_number)
    filled_bytes = 0
    if is_varint:
        while position < end and filled_bytes < size_bytes:
            value, position = _read_varint(wire, position)
            store_low_bytes(address + filled_bytes, value, element_bytes)
            filled_bytes += element_bytes
    else:
        filled_bytes = min((end - position) & -element_bytes, size_bytes)
        copy_bytes(address, address_of(wire) + position, filled_bytes)
    if filled_bytes < size_bytes:
        _repeat_last(address, filled_bytes, size_bytes, element_bytes)
    return as_owner(address - HEADER_BYTES)


@kernel
def _read_small_tensor(
    wire: bytes, field_number: int, is_varint: bool, element_bytes: int, max_bytes: int
) -> Any:
    """The buffer, count, rank and sizes (padded in front), from a message just serialised.

    Reading the shape here takes half the time off decoding. Gives None for a rank above
    SMALL_RANK, and for a tensor that is empty, invalid or too large.
    """
    position, end = _find_field(wire, _SHAPE_FIELD)
    dims, rank = (1, 1, 1, 1, 1, 1), 0
    while position < end and wire[position] == _DIM_TAG:
        dim_bytes, position = _read_varint(wire, position + 1)
        if rank == SMALL_RANK or not 0 <= dim_bytes <= end - position:
            return None
        has_size = dim_bytes > 0 and wire[position] == _SIZE_TAG
        size = _read_varint(wire, position + 1)[0] if has_size else 0
        dims, rank = (dims[1], dims[2], dims[3], dims[4], dims[5], size), rank + 1
        position += dim_bytes
    count = count_or_fault(dims)
    if not 0 < count <= max_bytes // element_bytes:
        return None
    return _read_field(wire, field_number, is_varint, element_bytes, count), count, rank, dims


@functools.cache
def small_tensor_reader() -> Any:
    """`_read_small_tensor` without numba's choice of signature, which takes 0.3 µs a call."""
    example = (b"", 0, False, 0, 0)
    return _read_small_tensor.compile(tuple(map(typeof, example)))  # type: ignore[attr-defined]


@functools.cache
def _pooled_runner() -> Any:
    from flowkernels._tensors.numpy_pool import run_pooled

    return run_pooled


def read_field(message: Any, element: ElementType, count: int) -> Any:
    """A pooled buffer of `count` elements. Surplus values are dropped; the last one repeats."""
    field = getattr(message, element.field)
    is_long = LONG_FIELD_VALUES <= len(field) == count * element.values_per_element
    if is_long and _FIELDS_ARE_NATIVE and hasattr(field, "__array__"):  # older releases lack it
        return _pooled_runner()(field.__array__, element.value_dtype)
    wire = message.SerializeToString()
    return _read_field(wire, element.field_number, element.is_varint, element.size_bytes, count)


@kernel
def encode_varints(values: NDArray[np.int64]) -> NDArray[np.uint8]:
    """The values as varints, a negative one taking ten bytes."""
    size_bytes = 0
    for value in values:
        size_bytes += (bit_length(value | 1) + 6) // 7
    wire = np.empty(size_bytes, np.uint8)
    position = 0
    for value in values:
        rest = np.uint64(value)
        while rest >= 0x80:
            wire[np.uint64(position)] = rest | np.uint64(0x80)
            rest >>= np.uint64(7)
            position += 1
        wire[np.uint64(position)] = rest
        position += 1
    return wire


@kernel
def decode_varints(wire: bytes, values: NDArray[np.int64]) -> int:
    """Fill `values` from the start of `wire`. Gives the bytes used, or more than there are."""
    position = 0
    for index in range(values.size):
        values[index], position = _read_varint(wire, position)
    return position


def write_field(message: Any, element: ElementType, data: NDArray[np.uint8]) -> None:
    """Append the elements in `data` to the message's field for their type."""
    if not data.size:
        return
    if element.is_varint:
        data = encode_varints(data.view(element.value_dtype).astype(np.int64))
    check_fits_in_proto(data.size)
    tag = element.field_number << 3 | _LENGTH_DELIMITED
    header = encode_varints(np.array([tag, data.size], np.int64))
    message.MergeFromString(b"".join((header.data, data.data)))


def check_fits_in_proto(size_bytes: int) -> None:
    if size_bytes >= _MAX_PROTO_BYTES:
        raise InvalidArgumentError(
            f"the values take {size_bytes:,} bytes, and protobuf holds less than 2 GiB; "
            "split the tensor"
        )
