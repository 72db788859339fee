"""Keys name a queue as `source;incarnation;destination;name;frame:iteration`."""

import hashlib
import re
import struct
from typing import NamedTuple

from flowkernels.errors import InvalidArgumentError

_DEVICE = (
    r"(?:/job:(?:[A-Za-z]\w*|\*)|/(?:replica|task|[cg]pu|[CG]PU):(?:\d+|\*)"
    r"|/device:(?:[A-Za-z]\w*|\*)(?::(?:\d+|\*))?)+"
)
_KEY = re.compile(
    rf"({_DEVICE});([0-9a-fA-F]{{16}});({_DEVICE});([^;]+);(\d{{1,20}}):(\d{{1,20}})", re.ASCII
)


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
    """128 bits of a cryptographic hash of the text, which stand for it in compiled code."""


def create_key(
    source: str, incarnation: int, destination: str, name: str, frame: int = 0, iteration: int = 0
) -> str:
    """The key of tensor `name` on its way between two devices. `parse_key` checks it."""
    if not -(1 << 63) <= incarnation < 1 << 64:
        raise InvalidArgumentError(f"the incarnation must fit in 64 bits, not be {incarnation}")
    unsigned = incarnation % (1 << 64)  # a GraphDef stores it signed
    return f"{source};{unsigned:016x};{destination};{name};{frame}:{iteration}"


def parse_key(text: str) -> ParsedKey:
    parts = _KEY.fullmatch(text) if isinstance(text, str) else None
    if parts is None:
        raise InvalidArgumentError(
            f"invalid rendezvous key {text!r}: expected source;incarnation;destination;name;"
            "frame:iteration, with 16 hex digits of incarnation and devices such as "
            "/job:localhost/replica:0/task:0/device:CPU:0"
        )
    source, incarnation, destination, name, frame, iteration = parts.groups()
    digest = hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=16).digest()
    return ParsedKey(
        text,
        source,
        int(incarnation, 16),
        destination,
        name,
        int(frame),
        int(iteration),
        struct.unpack("<qq", digest),
    )
