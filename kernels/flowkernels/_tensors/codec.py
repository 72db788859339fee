"""The TensorProto codec, behind `Tensor.from_proto` and `Tensor.to_proto`.

It works on a tensor's three parts: element type, shape, and a buffer (anything that exposes
its bytes through the buffer protocol). `wire` decodes the usual bytes more quickly.
"""

import math
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from google.protobuf.message import DecodeError, Message

from flowkernels._native.pool import MAX_BLOCK_BYTES
from flowkernels._tensors.dtypes import STRING, ElementType, for_code
from flowkernels._tensors.fields import (
    LONG_FIELD_VALUES,
    check_fits_in_proto,
    decode_varints,
    encode_varints,
    read_field,
    write_field,
)
from flowkernels._tensors.shape import MAX_RANK, TensorShape
from flowkernels._tensors.strings import (
    pack_strings,
    packed_size_bytes,
    unpack_strings,
)
from flowkernels._tensors.wire import load_string_reader
from flowkernels.allocator import cpu_allocator
from flowkernels.errors import InvalidArgumentError
from flowkernels.protos import DataType, TensorProto

Encoding = Literal["content", "field"]

# The most that a serialised message can spell out, so only a compressed one ever needs more.
DEFAULT_MAX_BYTES = 1 << 31

_BYTES_LIKE = (bytes, bytearray, memoryview)
NO_BUFFER = np.empty(0, np.uint8)
_BOOL = for_code(DataType.DT_BOOL)
# The classes that are known to pass `is_tensor_proto`.
SERIALISERS: dict[type, Any] = {TensorProto: TensorProto.SerializeToString}
LONG_MESSAGE_BYTES = 4 * LONG_FIELD_VALUES


def is_tensor_proto(value: object) -> bool:
    """Whether it is our message, TensorFlow's, or another copy of that definition."""
    return isinstance(value, Message) and "tensor_content" in value.DESCRIPTOR.fields_by_name


def as_message(source: Any) -> Any:
    """Return a message as it is, or have protobuf parse its bytes."""
    if type(source) in SERIALISERS:
        return source
    if is_tensor_proto(source):
        SERIALISERS[type(source)] = type(source).SerializeToString
        return source
    if not isinstance(source, _BYTES_LIKE):
        raise InvalidArgumentError(
            f"expected a TensorProto or its serialised bytes, not {type(source).__name__}"
        )
    try:
        return TensorProto.FromString(bytes(source))
    except (DecodeError, UnicodeDecodeError) as error:
        raise InvalidArgumentError(
            f"the bytes are not a serialised TensorProto, or are cut short: {error}"
        ) from None


def wire_of(source: Any) -> bytes | None:
    """Return a proto's bytes, unless it is a message so long that serialising it would not pay."""
    if isinstance(source, _BYTES_LIKE):
        return bytes(source)
    message = as_message(source)
    element = for_code(message.dtype)
    if stored := len(getattr(message, element.field)):
        is_short = stored < LONG_FIELD_VALUES
    else:  # reading `tensor_content` would copy it, but the shape tells its length
        count = math.prod(dim.size for dim in message.tensor_shape.dim[:MAX_RANK])
        is_short = count * element.size_bytes < LONG_MESSAGE_BYTES
    wire: bytes | None = message.SerializeToString() if is_short else None
    return wire


def read_shape(message: Any) -> TensorShape:
    # A slice is twice as fast as iterating over the field. TensorFlow ignores `unknown_rank` too.
    return TensorShape([dim.size for dim in message.tensor_shape.dim[:]])


def check_content(content: bytes, element: ElementType, shape: TensorShape) -> None:
    """Refuse `tensor_content` that is not exactly the numbers of this shape."""
    size_bytes = shape.num_elements * element.size_bytes
    if len(content) != size_bytes:
        raise InvalidArgumentError(
            f"tensor_content has {len(content):,} bytes, "
            f"but {element.name} of shape {list(shape)} needs {size_bytes:,}"
        )
    if element is _BOOL and np.frombuffer(content, np.uint8).max() > 1:
        raise InvalidArgumentError("tensor_content holds a bool byte that is neither 0 nor 1")


def _checked_limit(max_bytes: Any) -> int:
    if not (isinstance(max_bytes, int | float | np.integer) and max_bytes >= 0):
        raise InvalidArgumentError(f"max_bytes must be a number of bytes, not {max_bytes!r}")
    return int(max_bytes) if max_bytes < MAX_BLOCK_BYTES else MAX_BLOCK_BYTES


def _too_large(shape: TensorShape, size_bytes: int, max_bytes: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"a tensor of shape {list(shape)} would take {size_bytes:,} bytes, over the limit of "
        f"{max_bytes:,}; if you trust the proto, raise max_bytes"
    )


def _split_strings(content: bytes, count: int) -> list[bytes]:
    if count <= len(content):  # a length takes at least a byte
        lengths = np.empty(count, np.int64)
        start = decode_varints(content, lengths)
        offsets = list(accumulate(lengths.tolist(), initial=start))
        if lengths.min() >= 0 and offsets[-1] == len(content):
            return [content[begin:end] for begin, end in pairwise(offsets)]
    raise InvalidArgumentError(
        f"tensor_content is not the lengths of {count:,} strings and then that many bytes"
    )


def decode(message: Any, max_bytes: int) -> tuple[ElementType, TensorShape, Any]:
    """Check a parsed message, and copy its elements into a new buffer."""
    content = message.tensor_content  # protobuf copies it at each reading
    element = for_code(message.dtype)
    max_bytes = _checked_limit(max_bytes)
    shape = read_shape(message)
    count = shape.num_elements
    if not count:
        return element, shape, NO_BUFFER
    if element is STRING:
        load_string_reader()  # for the next message
        strings = _split_strings(content, count) if content else message.string_val[:count]
        size_bytes = packed_size_bytes(strings, count)
        if size_bytes > max_bytes:
            raise _too_large(shape, size_bytes, max_bytes)
        return element, shape, pack_strings(strings, count, cpu_allocator)
    size_bytes = count * element.size_bytes
    if size_bytes > max_bytes:
        raise _too_large(shape, size_bytes, max_bytes)
    if not content:
        return element, shape, read_field(message, element, count)
    check_content(content, element, shape)
    buffer = cpu_allocator._buffer(size_bytes)
    memoryview(buffer)[:] = content
    return element, shape, buffer


def encode(element: ElementType, shape: TensorShape, buffer: Any, encoding: Encoding | None) -> Any:
    """A new message with every element written out."""
    if encoding is None:
        # TensorFlow's Python reader fails on strings in tensor_content.
        encoding = "field" if element is STRING else "content"
    elif encoding not in ("content", "field"):
        raise InvalidArgumentError(f"the encoding is 'content' or 'field', not {encoding!r}")
    message = TensorProto(dtype=element.code)
    message.tensor_shape.SetInParent()
    for size in shape:
        message.tensor_shape.dim.add(size=size)
    data = np.frombuffer(buffer, np.uint8)
    if element is STRING:
        strings = unpack_strings(buffer, shape.num_elements)
        check_fits_in_proto(sum(map(len, strings)) + len(strings))
        if encoding == "field":
            message.string_val.extend(strings)
        else:
            lengths = encode_varints(np.array(list(map(len, strings)), np.int64))
            message.tensor_content = b"".join((lengths.data, *strings))
        return message
    check_fits_in_proto(data.size)
    if element is _BOOL:
        data = (data != 0).view(np.uint8)  # NumPy lets any byte stand for true
    if encoding == "field":
        write_field(message, element, data)
    else:
        message.tensor_content = data.tobytes()
    return message
