"""Keys name a queue as `source;incarnation;destination;name;frame:iteration`."""

import functools
from typing import Any, NamedTuple

from flowkernels._native import cpython as py
from flowkernels._native.memory import load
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


py.export_constant("ParsedKey", ParsedKey)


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
    fingerprint = isinstance(text, str) and _reader()(text.encode("utf-8", "surrogatepass"))
    if not fingerprint:
        raise InvalidArgumentError(
            f"invalid rendezvous key {text!r}: expected source;incarnation;destination;name;"
            "frame:iteration, with 16 hex digits of incarnation and devices such as "
            "/job:localhost/replica:0/task:0/device:CPU:0"
        )
    source, incarnation, destination, name, turn = text.split(";")
    frame, _, iteration = turn.partition(":")
    parts = text, source, int(incarnation, 16), destination, name, int(frame), int(iteration)
    return tuple.__new__(ParsedKey, (*parts, fingerprint))


def _read(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Return the fingerprint of a key's bytes, or None if they are not a key."""
    text = load(arguments, 0)
    valid, key = read_key(py.bytes_address(text), py.bytes_size(text))
    if not valid:
        return py.new_reference(py.constant("None"))
    pair: int = py.new_tuple(2)
    for index in range(2 if pair else 0):
        word = py.new_int(key[index])
        if not word:
            py.decref(pair)
            return 0
        py.set_tuple_item(pair, index, word)
    return pair


@functools.cache
def _reader() -> Any:
    return py.builtin(py.c_entry(_read), like=_read, bound=None)
