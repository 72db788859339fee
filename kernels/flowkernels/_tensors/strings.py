"""The buffer of a string tensor: n + 1 int64 offsets into the buffer itself, then every body."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from flowkernels.allocator import Allocator
from flowkernels.errors import InvalidArgumentError

OFFSET_BYTES = 8


def packed_size_bytes(strings: Sequence[bytes], count: int) -> int:
    """The bytes that `pack_strings` would allocate."""
    repeated_bytes = (count - len(strings)) * len(strings[-1]) if strings else 0
    return OFFSET_BYTES * (count + 1) + sum(map(len, strings)) + repeated_bytes


def pack_strings(strings: Sequence[bytes], count: int, allocator: Allocator) -> Any:
    """A buffer of `count` strings. The last one given, or the empty string, fills the rest."""
    last = strings[-1] if strings else b""
    buffer = allocator.empty(packed_size_bytes(strings, count), np.uint8)
    start = OFFSET_BYTES * (count + 1)
    offsets = buffer[:start].view(np.int64)
    offsets[0] = start
    offsets[1 : len(strings) + 1] = list(map(len, strings))
    offsets[len(strings) + 1 :] = len(last)
    np.cumsum(offsets, out=offsets)
    given_end = offsets[len(strings)]
    buffer[start:given_end] = np.frombuffer(b"".join(strings), np.uint8)
    if last:
        buffer[given_end:].reshape(-1, len(last))[:] = np.frombuffer(last, np.uint8)
    return buffer


def unpack_strings(buffer: Any, count: int) -> list[bytes]:
    """Copies of the strings in a buffer."""
    if not count:
        return []
    offsets = np.frombuffer(buffer, np.int64, count + 1).tolist()
    whole = memoryview(buffer)
    return [bytes(whole[start:end]) for start, end in pairwise(offsets)]


def encode_string(item: object) -> bytes:
    """One element of an array of text, with `str` encoded as UTF-8."""
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if not isinstance(item, str):
        raise InvalidArgumentError(
            f"a string tensor holds bytes or str, not {type(item).__name__}; "
            "give numbers as an array of a numeric dtype"
        )
    try:
        return item.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"a string is not valid Unicode: {error}") from None
