"""Shrinks a TensorProto as TensorFlow's `CompressTensorProtoInPlace` does, but never lossily."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels._compile import kernel
from flowkernels._tensors.codec import check_content, is_tensor_proto, read_shape
from flowkernels._tensors.dtypes import STRING, ElementType, for_code
from flowkernels._tensors.fields import read_field, write_field
from flowkernels.errors import InvalidArgumentError

_BLOCK_BYTES = 256
_NUMBER = (int, float, np.integer, np.floating)


def compress_proto(
    message: Any, *, min_num_elements: int = 64, min_compression_ratio: float = 2.0
) -> bool:
    """Rewrite the message in place if that shrinks its values by the ratio; say whether it did.

    A final run of bit-identical elements becomes one, all zeros become none, and narrow integers
    move to `tensor_content`. Strings, and tensors of fewer elements, stay as they are.
    """
    if not is_tensor_proto(message):
        raise InvalidArgumentError(
            f"only a TensorProto can be compressed in place, not {type(message).__name__}; "
            "parse bytes with TensorProto.FromString first"
        )
    if not isinstance(min_num_elements, _NUMBER):
        raise InvalidArgumentError(f"min_num_elements must be a number, not {min_num_elements!r}")
    if not (isinstance(min_compression_ratio, _NUMBER) and min_compression_ratio >= 1):
        raise InvalidArgumentError(
            f"min_compression_ratio must be at least 1, not {min_compression_ratio!r}"
        )
    element = for_code(message.dtype)
    shape = read_shape(message)
    if element is STRING or shape.num_elements < max(min_num_elements, 1):
        return False
    content = message.tensor_content
    if not content:
        return _compress_field(message, element, shape.num_elements, min_compression_ratio)
    check_content(content, element, shape)
    return _compress_content(message, element, content, min_compression_ratio)


@kernel
def _count_before_repeats(data: NDArray[np.uint8], element_bytes: int) -> int:
    """How many elements are left when the final run of bit-identical ones becomes one."""
    earlier, later = data[:-element_bytes], data[element_bytes:]
    end = later.size
    while end >= _BLOCK_BYTES:  # whole blocks have no early exit, so they vectorise
        left, right = earlier[end - _BLOCK_BYTES : end], later[end - _BLOCK_BYTES : end]
        difference = np.uint8(0)
        for index in range(left.size):
            difference |= left[index] ^ right[index]
        if difference:
            break
        end -= _BLOCK_BYTES
    while end and earlier[end - 1] == later[end - 1]:
        end -= 1
    return (end + element_bytes - 1) // element_bytes + 1


def _count_to_keep(data: NDArray[np.uint8], element: ElementType) -> int:
    data.flags.writeable = False  # one compiled version serves bytes and buffers
    kept = _count_before_repeats(data, element.size_bytes)
    return 0 if kept == 1 and not any(data[: element.size_bytes].data) else kept


def _field_bytes(element: ElementType) -> int:
    """What TensorFlow reckons an element costs in its field: its size in protobuf's memory."""
    return 4 if element.field in ("int_val", "half_val") else element.size_bytes


def _compress_content(message: Any, element: ElementType, content: bytes, ratio: float) -> bool:
    data = np.frombuffer(content, np.uint8)
    kept = _count_to_keep(data, element)
    if kept * _field_bytes(element) > data.size / ratio:
        return False
    message.ClearField("tensor_content")
    message.ClearField(element.field)  # values that the content was hiding
    write_field(message, element, data[: kept * element.size_bytes])
    return True


def _compress_field(message: Any, element: ElementType, count: int, ratio: float) -> bool:
    field = getattr(message, element.field)
    stored = len(field) // element.values_per_element
    if not stored:
        return False
    data = np.frombuffer(read_field(message, element, stored), np.uint8)
    kept = _count_to_keep(data, element)
    if element.field == "half_val" and _ends_in_nan(data, element):
        kept = stored  # TensorFlow compares these as numbers, so no NaN repeats another
    as_field_bytes = kept * _field_bytes(element)
    as_content_bytes = count * element.size_bytes
    if min(as_field_bytes, as_content_bytes) > stored * _field_bytes(element) / ratio:
        return False
    if as_field_bytes <= as_content_bytes:
        del field[kept * element.values_per_element :]
    else:
        whole = data if stored == count else read_field(message, element, count)
        message.tensor_content = bytes(whole)
        message.ClearField(element.field)
    return True


def _ends_in_nan(data: NDArray[np.uint8], element: ElementType) -> bool:
    # By its bits, since a signalling NaN would set off NumPy's warnings.
    infinity = np.array(np.inf, element.dtype).view(np.uint16)
    return bool(data[-2:].view(np.uint16)[0] & 0x7FFF > infinity)
