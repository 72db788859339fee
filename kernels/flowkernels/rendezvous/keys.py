"""Keys name a queue as `source;incarnation;destination;name;frame:iteration`."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import c_function, load, load_byte
from flowkernels.errors import InvalidArgumentError
from flowkernels.rendezvous.key_reader import read_key


class ParsedKey(NamedTuple):
    """The parts of a key. Two keys name the same queue if their `text` is equal."""

    text: str
    source: str
    incarnation: int
    destination: str
    name: str
    frame: int
    iteration: int
    fingerprint: tuple[int, int]
    """The 128 bits of a hash of the text, which stand for it in compiled code."""

    def __hash__(self) -> int:
        return hash((*self,))  # as for a `Message`


py.export_constant("ParsedKey", ParsedKey)
py.export_constant("surrogatepass", b"surrogatepass")
_FIELD_COUNT = len(ParsedKey._fields)
_SEMICOLON, _COLON, _ZERO = b";:0"
_MAX_WORD_DIGITS = 18

_word = types.int64
_decode = py.c_api("PyUnicode_DecodeUTF8", _word, _word, _word, _word)
_new_unsigned = py.c_api("PyLong_FromUnsignedLongLong", _word, _word)
_as_int = py.c_api("PyNumber_Long", _word, _word)
_find_byte = c_function(
    "flowkernels_memchr", ctypes.CDLL(None).memchr, _word(_word, types.int32, _word)
)


def create_key(
    source: str, incarnation: int, destination: str, name: str, frame: int = 0, iteration: int = 0
) -> str:
    """The key of tensor `name` on its way between two devices. `parse_key` checks it."""
    if not -(1 << 63) <= incarnation < 1 << 64:
        raise InvalidArgumentError(f"the incarnation must fit in 64 bits, not be {incarnation}")
    unsigned = incarnation % (1 << 64)  # a GraphDef stores it signed
    return f"{source};{unsigned:016x};{destination};{name};{frame}:{iteration}"


def parse_key(text: str) -> ParsedKey:
    """Check a key, and return it in the form that a `Rendezvous` takes."""
    key = _reader()(text, text.encode("utf-8", "surrogatepass")) if isinstance(text, str) else None
    if key is None:
        raise InvalidArgumentError(
            f"invalid rendezvous key {text!r}: expected source;incarnation;destination;name;"
            "frame:iteration, with 16 hex digits of incarnation and devices such as "
            "/job:localhost/replica:0/task:0/device:CPU:0"
        )
    return key


@subroutine
def _new_text(start: int, end: int) -> int:
    text: int = _decode(start, end - start, py.bytes_address(py.constant("surrogatepass")))
    return text


@subroutine
def _new_decimal(start: int, end: int) -> int:
    if end - start > _MAX_WORD_DIGITS:
        digits = _new_text(start, end)
        number: int = _as_int(digits) if digits else 0
        py.decref(digits)
    else:
        value = 0
        for at in range(start, end):
            value = 10 * value + load_byte(at) - _ZERO
        number = py.new_int(value)
    return number


@inlined_subroutine
def _new_hexadecimal(start: int, end: int) -> int:
    value = 0
    for at in range(start, end):
        byte = load_byte(at)
        value = value << 4 | (byte & 15) + 9 * (byte >> 6)  # a letter of either case has bit 6
    number: int = _new_unsigned(value)
    return number


@subroutine
def _fill(items: int, index: int, item: int) -> bool:
    return item != 0 and py.set_tuple_item(items, index, item) == 0


def _read(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take a text and its bytes. Return the `ParsedKey`, or None if they are not a key."""
    start, size = py.bytes_address(load(arguments, 1)), py.bytes_size(load(arguments, 1))
    valid, fingerprint = read_key(start, size)
    if not valid:
        return py.new_reference(py.constant("None"))
    key: int = py.new_instance(py.constant("ParsedKey"), _FIELD_COUNT)
    filled, end = key != 0 and _fill(key, 0, py.new_reference(load(arguments, 0))), start + size
    for field in range(1, 7 if filled else 0):
        stop = _find_byte(start, _SEMICOLON if field < 5 else _COLON, end - start) or end
        if field == 2:
            item = _new_hexadecimal(start, stop)
        else:
            item = _new_text(start, stop) if field < 5 else _new_decimal(start, stop)
        filled, start = _fill(key, field, item) and filled, stop + 1
    pair = py.new_tuple(2) if filled else 0
    filled = _fill(key, 7, pair) and _fill(pair, 0, py.new_int(fingerprint[0]))
    if filled and _fill(pair, 1, py.new_int(fingerprint[1])):
        return key
    py.decref(key)
    return 0


@functools.cache
def _reader() -> Callable[[str, bytes], ParsedKey | None]:
    reader: Callable[..., Any] = py.builtin(py.c_entry(_read), like=_read, bound=None)
    return reader
