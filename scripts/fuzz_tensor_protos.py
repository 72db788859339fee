"""Checks `Tensor.from_proto(bytes)` against protobuf's own parser, on odd and damaged messages.

    python scripts/fuzz_tensor_protos.py [--seconds 180] [--seed 0]

The right answer is protobuf's parse, read by the plain Python below, which shares no decoding with
the kernels. Either both refuse the bytes, or both give the same tensor. The exit status is 1, with
the bytes in hex, at the first disagreement or leaked buffer.
"""

import argparse
import collections
import itertools
import random
import time
from typing import Any
from unittest import mock

import numpy as np
from google.protobuf.message import DecodeError

from flowkernels import InvalidArgumentError, Tensor, TensorProto
from flowkernels._tensors import codec
from flowkernels._tensors.dtypes import ELEMENT_TYPES, STRING, ElementType
from flowkernels.allocator import cpu_allocator

MAX_BYTES = 1 << 14
_BY_CODE = {element.code: element for element in ELEMENT_TYPES}
_EDGES = (0, 1, 2, 127, 128, 255, 256, 1 << 31, 1 << 32, 1 << 62, 1 << 63, (1 << 64) - 1)
_RARELY = 0.02

Answer = tuple[int, tuple[int, ...], object] | None  # the dtype's code, the shape, the elements


def _varint(rng: random.Random, value: int) -> bytes:
    """Spell a number, now and then with more bytes than it needs or than protobuf allows."""
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    if rng.random() < _RARELY / 4:
        groups += [0] * rng.randrange(10) + [rng.choice([0, 0, 1, 2, 0x7F])]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _number(rng: random.Random, field: int, value: int) -> bytes:
    return _varint(rng, field << 3) + _varint(rng, value)


def _nested(rng: random.Random, field: int, body: bytes) -> bytes:
    return _varint(rng, field << 3 | 2) + _varint(rng, len(body)) + body


def _stray(rng: random.Random) -> bytes:
    """Make a field of any number and wire type."""
    field, kind = rng.randrange(20), rng.randrange(8)
    if kind == 0:
        return _number(rng, field, rng.choice(_EDGES))
    if kind == 2:
        return _nested(rng, field, rng.randbytes(rng.choice([0, 1, 4, 8])))
    body = {1: rng.randbytes(8), 3: _varint(rng, field << 3 | 4), 5: rng.randbytes(4)}
    return _varint(rng, field << 3 | kind) + body.get(kind, b"")


def _joined(rng: random.Random, fields: list[bytes]) -> bytes:
    while rng.random() < _RARELY:
        extra = rng.choice(fields) if fields and rng.random() < 0.5 else _stray(rng)
        fields.insert(rng.randint(0, len(fields)), extra)
    return b"".join(fields)


def _data(rng: random.Random, element: ElementType, count: int) -> list[bytes]:
    """Make content or values for about `count` elements."""
    as_content = rng.random() < 0.3
    if rng.random() < (0.1 if as_content else 0.6):
        count = rng.randint(0, count + 2)
    if element is STRING:
        strings = [rng.randbytes(rng.choice([0, 1, 3, 130])) for _ in range(count)]
        if not as_content:
            return [_nested(rng, element.field_number, string) for string in strings]
        return [_nested(rng, 4, b"".join([*(_varint(rng, len(s)) for s in strings), *strings]))]
    if element.is_varint and not as_content:
        values = (rng.choice([*_EDGES, rng.getrandbits(64)]) for _ in range(count))
        body = b"".join(_varint(rng, value) for value in values)
    elif element.name == "DT_BOOL":
        body = bytes(rng.choices([0, 1, 2], [50, 50, 1], k=count))
    else:
        spare_bytes = rng.choice([1, 4, 8]) if rng.random() < 0.1 else 0
        body = rng.randbytes(count * element.size_bytes + spare_bytes)
    return [_nested(rng, 4 if as_content else element.field_number, body)]


def generate(rng: random.Random) -> bytes:
    """Make the bytes of a message that is usually valid, and often not quite."""
    element = rng.choice(ELEMENT_TYPES)
    dims = [rng.choice([0, *[1, 2, 3, 5, 17] * 4]) for _ in range(rng.randrange(4))]
    if rng.random() < 0.05:
        dims += rng.choice([[1] * rng.randint(249, 255), rng.choices(_EDGES, k=2), [1024]])
    shape = [
        _nested(rng, 2, _joined(rng, [_number(rng, 1, size)] if size else [])) for size in dims
    ]
    code = rng.choice([*_EDGES, 20, 24]) if rng.random() < _RARELY else element.code
    fields = [_number(rng, 1, code), _nested(rng, 2, _joined(rng, shape))]
    if rng.random() < 0.1:
        fields.append(_number(rng, 3, rng.choice(_EDGES)))
    if rng.random() < 0.9:
        fields += _data(rng, element, min(int(np.prod(dims, dtype=object)), 100))
    if rng.random() < _RARELY:
        fields += _data(rng, rng.choice([element, rng.choice(ELEMENT_TYPES)]), 2)
    if rng.random() < 0.2:
        rng.shuffle(fields)
    wire = bytearray(_joined(rng, fields))
    while rng.random() < 0.25:
        start = rng.randint(0, rng.choice([len(wire), min(len(wire), 16)]))
        wire[start : start + rng.choice([0, 1, 1, len(wire)])] = rng.randbytes(rng.randrange(2))
    return bytes(wire)


def _strings_in(content: bytes, count: int) -> list[bytes] | None:
    lengths, position = [], 0
    for _ in range(min(count, len(content) + 1)):
        spelled = content[position : position + 10]
        last = next((index for index, byte in enumerate(spelled) if byte < 0x80), None)
        if last is None:
            return None
        groups = enumerate(spelled[: last + 1])
        lengths.append(sum((byte & 0x7F) << 7 * index for index, byte in groups) % (1 << 64))
        position += last + 1
    offsets = list(itertools.accumulate(lengths, initial=position))
    if offsets[-1] != len(content):
        return None
    return [content[start:end] for start, end in itertools.pairwise(offsets)]


def _numbers_in(message: Any, element: ElementType) -> list[bytes]:
    field, size_bytes = getattr(message, element.field), element.size_bytes
    if element.is_varint:
        return [(value % (1 << 8 * size_bytes)).to_bytes(size_bytes, "little") for value in field]
    # Python's floats would quiet a signalling NaN, so take the bytes as protobuf writes them back.
    for other, _ in message.ListFields():
        if other.name != element.field:
            message.ClearField(other.name)
    message.DiscardUnknownFields()
    packed = message.SerializeToString()
    first = len(packed) - len(field) * element.value_dtype.itemsize
    return [
        packed[at : at + size_bytes]
        for at in range(first, len(packed) - size_bytes + 1, size_bytes)
    ]


def _elements_in(message: Any, element: ElementType, count: int) -> object:
    content = message.tensor_content
    if count * element.size_bytes > MAX_BYTES:
        return None
    if element is not STRING and content:
        is_valid = element.name != "DT_BOOL" or max(content) <= 1
        return content if is_valid and len(content) == count * element.size_bytes else None
    if element is not STRING:
        numbers = _numbers_in(message, element) or [bytes(element.size_bytes)]
        return b"".join((numbers + numbers[-1:] * count)[:count])
    strings = _strings_in(content, count) if content else list(message.string_val) or [b""]
    if strings is None:
        return None
    strings = (strings + strings[-1:] * count)[:count]
    return strings if sum(map(len, strings)) + 8 * (count + 1) <= MAX_BYTES else None


def expected(wire: bytes) -> Answer:
    """Return the tensor that protobuf finds in the bytes, or None if they must be refused."""
    try:
        message = TensorProto.FromString(wire)
    except (DecodeError, UnicodeDecodeError):
        return None
    dims = tuple(dim.size for dim in message.tensor_shape.dim)
    counts = list(itertools.accumulate(dims, int.__mul__, initial=1))
    element = _BY_CODE.get(message.dtype)
    if element is None or len(dims) > 254 or min(dims, default=0) < 0 or max(counts) >> 63:
        return None
    if not counts[-1]:
        return element.code, dims, [] if element is STRING else b""
    elements = _elements_in(message, element, counts[-1])
    return None if elements is None else (element.code, dims, elements)


def decoded(wire: bytes) -> Answer:
    """Return the tensor that `Tensor.from_proto` finds in the bytes, or None if it refuses."""
    try:
        tensor = Tensor.from_proto(wire, max_bytes=MAX_BYTES)
    except InvalidArgumentError:
        return None
    # By way of the buffer, since NumPy stops at rank 64.
    element, count, data = tensor._element, tensor.shape.num_elements, tensor._bytes().tobytes()
    if element is not STRING:
        return element.code, tensor.shape.dims, data
    offsets = np.frombuffer(data, np.int64, count + 1 if count else 0).tolist()
    return element.code, tensor.shape.dims, [data[a:b] for a, b in itertools.pairwise(offsets)]


def check(wire: bytes) -> str:
    """Return who dealt with the bytes. Raise AssertionError if the answer is wrong."""
    with mock.patch("flowkernels._tensors.tensor.decode", wraps=codec.decode) as in_python:
        ours, theirs = decoded(wire), expected(wire)
    if ours != theirs:
        raise AssertionError(f"{wire.hex()}\ngives {ours}\nnot {theirs}")
    if ours is None:
        return "refused"
    return "parsed by protobuf" if in_python.called else "parsed by compiled code"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, outcomes = random.Random(options.seed), collections.Counter[str]()
    cpu_allocator.collects_statistics = True
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        wire = generate(rng)
        try:
            outcomes[check(wire)] += 1
        except AssertionError as error:
            raise SystemExit(str(error)) from None
        if cpu_allocator.statistics().bytes_in_use:
            raise SystemExit(f"{wire.hex()}\nleaks a buffer")
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
