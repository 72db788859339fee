"""Checks and hashes the bytes of a key, in compiled code.

The bytes must be followed by a zero, as those of a `bytes` object are. Each `_skip` function
returns the address after what it read, or 0 if that was not there or it was given 0.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels.rendezvous.table import Key

_SEMICOLON, _COLON, _SLASH, _STAR, _UNDERSCORE, _ZERO, _LOWER_A = b";:/*_0a"
_LOWER_CASE_BIT = 0x20
# Each of these fits in a word, so it is compared as one.
_JOB, _DEVICE, _REPLICA, _TASK, _CPU, _GPU, _UPPER_CPU, _UPPER_GPU = (
    int.from_bytes(label, "little")
    for label in (b"job", b"device", b"replica", b"task", b"cpu", b"gpu", b"CPU", b"GPU")
)
_LONGEST_LABEL, _INCARNATION_DIGITS, _MAX_TURN_DIGITS = 7, 16, 20
# SipHash's initial state, in the 128-bit variant and with a key of zeros.
_V0, _V1, _V2, _V3 = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)


def _loader(kind: Any) -> Any:
    @intrinsic
    def load(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_value_type(kind).as_pointer())
            return builder.zext(builder.load(pointer, align=1), arguments[0].type)

        return types.int64(types.int64), generate

    return load


_byte, _word = _loader(types.uint8), _loader(types.uint64)


@inlined_subroutine
def _is_digit(byte: int) -> bool:
    return 0 <= byte - _ZERO < 10


@inlined_subroutine
def _is_letter(byte: int, letters: int) -> bool:
    return 0 <= (byte | _LOWER_CASE_BIT) - _LOWER_A < letters


@inlined_subroutine
def _skip(at: int, byte: int) -> int:
    return at + 1 if at and _byte(at) == byte else 0


@inlined_subroutine
def _skip_digits(at: int, most: int) -> int:
    end = at
    while at and _is_digit(_byte(end)):
        end += 1
    return end if 0 < end - at <= most else 0


@inlined_subroutine
def _skip_number(at: int) -> int:
    return at + 1 if _byte(at) == _STAR else _skip_digits(at, 1 << 62)


@inlined_subroutine
def _skip_name(at: int) -> int:
    if not _is_letter(_byte(at), 26):
        return _skip(at, _STAR)
    while _is_letter(_byte(at), 26) or _is_digit(_byte(at)) or _byte(at) == _UNDERSCORE:
        at += 1
    return at


@subroutine
def _skip_device(at: int) -> int:
    """Read one or more parts such as "/job:a" or "/device:CPU:0", and then a semicolon."""
    at = _skip(at, _SLASH)
    while at:
        label = length = 0
        while length < _LONGEST_LABEL and _is_letter(_byte(at + length), 26):
            label |= _byte(at + length) << 8 * length
            length += 1
        at = _skip(at + length, _COLON)
        if at and label in (_JOB, _DEVICE):
            at = _skip_name(at)
            if label == _DEVICE and _skip(at, _COLON):
                at = _skip_number(at + 1)
        elif at and label in (_REPLICA, _TASK, _CPU, _GPU, _UPPER_CPU, _UPPER_GPU):
            at = _skip_number(at)
        else:
            return 0
        if _skip(at, _SEMICOLON):
            return at + 1
        at = _skip(at, _SLASH)
    return 0


@inlined_subroutine
def _skip_incarnation(at: int) -> int:
    for _ in range(_INCARNATION_DIGITS):
        at = at + 1 if at and (_is_digit(_byte(at)) or _is_letter(_byte(at), 6)) else 0
    return _skip(at, _SEMICOLON)


@inlined_subroutine
def _rotated(word: Any, bits: int) -> Any:
    return word << np.uint64(bits) | word >> np.uint64(64 - bits)


@inlined_subroutine
def _mix(v0: Any, v1: Any, v2: Any, v3: Any) -> tuple[Any, Any, Any, Any]:
    v0, v2 = v0 + v1, v2 + v3
    v1, v3 = _rotated(v1, 13) ^ v0, _rotated(v3, 16) ^ v2
    v2, v0 = v2 + v1, _rotated(v0, 32) + v3
    return v0, _rotated(v1, 17) ^ v2, _rotated(v2, 32), _rotated(v3, 21) ^ v0


@inlined_subroutine
def _fingerprint(start: int, size: int) -> Key:
    """Return a 128-bit hash, made with SipHash's rounds: one a word, and three for each half."""
    last = size << 56
    for index in range(size & 7):
        last |= _byte(start + (size & -8) + index) << 8 * index
    v0, v1, v2, v3 = _V0, _V1 ^ np.uint64(0xEE), _V2, _V3
    for offset in range(0, size + 1, 8):
        word = np.uint64(_word(start + offset) if offset + 8 <= size else last)
        v0, v1, v2, v3 = _mix(v0, v1, v2, v3 ^ word)
        v0 ^= word
    v2 ^= np.uint64(0xEE)
    for _ in range(3):
        v0, v1, v2, v3 = _mix(v0, v1, v2, v3)
    high = v0 ^ v1 ^ v2 ^ v3
    v1 ^= np.uint64(0xDD)
    for _ in range(3):
        v0, v1, v2, v3 = _mix(v0, v1, v2, v3)
    halves: Any = np.int64(high), np.int64(v0 ^ v1 ^ v2 ^ v3)
    key: Key = halves
    return key


@subroutine
def read_key(start: int, size: int) -> tuple[bool, Key]:
    """Return whether the bytes are a key, and if so its fingerprint."""
    end = start + size
    name = at = _skip_device(_skip_incarnation(_skip_device(start)))
    while at and at < end and _byte(at) != _SEMICOLON:
        at += 1
    at = _skip_digits(_skip(at if at > name else 0, _SEMICOLON), _MAX_TURN_DIGITS)
    if _skip_digits(_skip(at, _COLON), _MAX_TURN_DIGITS) != end:
        return False, (0, 0)
    return True, _fingerprint(start, size)
