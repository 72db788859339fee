"""Moves numbers between a TensorProto's repeated field and a buffer, by way of the wire format.

Serialising a field and reading that takes under 1 µs for short fields, where `numpy.array(field)`
takes 3 µs, and it keeps every bit of a signalling NaN, which a Python float does not.
"""

import functools
from typing import Any

import numpy as np
from google.protobuf.internal import api_implementation
from numpy.typing import NDArray

from flowkernels._compile import inlined, kernel
from flowkernels._native.memory import address_of, as_owner, bit_length
from flowkernels._native.pool import HEADER_BYTES
from flowkernels._tensors.dtypes import FIELDS, ElementType
from flowkernels._tensors.wire import LENGTH_DELIMITED, VARINT, decode_values, read_varint
from flowkernels.allocator import allocate_raw, default_pool
from flowkernels.errors import InvalidArgumentError

_MAX_PROTO_BYTES = 1 << 31

# From here on one copy through NumPy beats the three copies through the wire format.
LONG_FIELD_VALUES = 12_000
# Protobuf's pure Python fields raise on an integer too wide for the dtype, which must wrap.
_FIELDS_ARE_NATIVE = api_implementation.Type() != "python"


@inlined
def _find_field(position: int, end: int, field_number: int) -> tuple[int, int]:
    """The span of a packed field, in a message that protobuf has just serialised.

    It writes known fields first, each packed in one piece, so another wire type marks their end.
    """
    while position < end:
        tag, position = read_varint(position, end)
        value, position = read_varint(position, end)
        if tag & 7 == LENGTH_DELIMITED:
            if not 0 <= value <= end - position:
                break
            if tag >> 3 == field_number:
                return position, position + value
            position += value
        elif tag & 7 != VARINT:
            break
    return 0, 0


@kernel
def _read_field(wire: bytes, code: int, size_bytes: int) -> Any:
    address = allocate_raw(default_pool(), size_bytes)
    start, end = _find_field(address_of(wire), address_of(wire) + len(wire), FIELDS[code])
    decode_values(start, end, code, address, size_bytes)
    return as_owner(address - HEADER_BYTES)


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
    return _read_field(message.SerializeToString(), element.code, count * element.size_bytes)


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
    start: int = address_of(wire)
    position = start
    for index in range(values.size):
        values[index], position = read_varint(position, start + len(wire))
    return position - start


def write_field(message: Any, element: ElementType, data: NDArray[np.uint8]) -> None:
    """Append the elements in `data` to the message's field for their type."""
    if not data.size:
        return
    if element.is_varint:
        data = encode_varints(data.view(element.value_dtype).astype(np.int64))
    check_fits_in_proto(data.size)
    tag = element.field_number << 3 | LENGTH_DELIMITED
    header = encode_varints(np.array([tag, data.size], np.int64))
    message.MergeFromString(b"".join((header.data, data.data)))


def check_fits_in_proto(size_bytes: int) -> None:
    if size_bytes >= _MAX_PROTO_BYTES:
        raise InvalidArgumentError(
            f"the values take {size_bytes:,} bytes, and protobuf holds less than 2 GiB; "
            "split the tensor"
        )
