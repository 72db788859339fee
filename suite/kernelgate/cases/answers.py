"""Keeps enough of an answer to compare it within a tolerance, and to show how it changed."""

import binascii
import cmath
import contextlib
import dataclasses
import enum
import hashlib
import math
import numbers
import reprlib
from array import array
from collections.abc import Mapping, Sequence, ValuesView
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from kernelgate.cases.digest import digest_of
from kernelgate.cases.paths import portable

MAX_NUMBERS = 1 << 21
BLOCKS = 128

# An exact answer is decided by its digest. The rest only explains, so it must stay cheap.
_EXACT_PARTS = 20_000
_EXACT_NUMBERS = 1 << 16
_LIVE_PARTS, _LIVE_CHARACTERS = 4096, 1 << 18
_STORED_PARTS, _STORED_CHARACTERS = 64, 2048
_STORED_NUMBERS, _STORED_TOLERANT_NUMBERS = 512, 4096
_LEAST_CHARACTERS = 60
_LARGEST_EXACT_INTEGER = 1 << 53


@dataclass(frozen=True)
class Part:
    """One value of an answer, or one array or list of numbers."""

    path: str  # such as "['rows'][2]"
    text: str
    digest: str = ""  # of a value that is no number
    shape: tuple[int, ...] = ()
    start: int = 0  # the index of its first number in the answer


@dataclass(frozen=True)
class Answer:
    """What one call of `state.output` was given."""

    digest: str
    outline: str = ""  # digests all but the numbers' values; empty if it was too large to read
    parts: tuple[Part, ...] = ()  # the first of `part_count`
    part_count: int = 0
    count: int = 0  # of numbers
    real: str = ""  # base64 of 64-bit floats
    imaginary: str = ""
    # If set, each block of numbers is reduced to its first, its mean and its mean magnitude.
    summarised: bool = False
    rtol: float = 0.0
    atol: float = 0.0

    @property
    def is_tolerant(self) -> bool:
        return bool(self.rtol or self.atol)

    @property
    def block_size(self) -> int:
        return math.ceil(self.count / BLOCKS)

    def values(self) -> Sequence[complex]:
        real = _unpack(self.real)
        return list(map(complex, real, _unpack(self.imaginary))) if self.imaginary else real


class TooLarge(ValueError):
    """The answer is past a limit."""


def answer_of(value: Any, digest: str, rtol: float, atol: float) -> Answer:
    is_tolerant = bool(rtol or atol)
    reader = _Reader(math.inf if is_tolerant else _EXACT_PARTS)
    try:
        reader.read(value, "")
    except TooLarge:
        if is_tolerant:
            raise
        return Answer(digest, parts=_clipped(reader.parts, _LIVE_CHARACTERS))
    answer = Answer(
        digest,
        reader.outline.hexdigest()[:16],
        _clipped(reader.parts, _LIVE_CHARACTERS),
        reader.part_count,
        len(reader.real),
        _pack(reader.real),
        _pack(reader.padded_imaginary()) if reader.imaginary else "",
        rtol=rtol,
        atol=atol,
    )
    return answer if is_tolerant or answer.count <= _EXACT_NUMBERS else summarised(answer)


def abridged(answer: Answer) -> Answer:
    """Return as much of the answer as a result file keeps."""
    if answer.count > (_STORED_TOLERANT_NUMBERS if answer.is_tolerant else _STORED_NUMBERS):
        answer = summarised(answer)
    parts = _clipped(answer.parts[:_STORED_PARTS], _STORED_CHARACTERS)
    return dataclasses.replace(answer, parts=parts)


def summarised(answer: Answer) -> Answer:
    if answer.summarised or not answer.count:
        return answer
    values, size = answer.values(), answer.block_size
    summary: list[complex] = []
    for start in range(0, answer.count, size):
        block = values[start : start + size]
        # One NaN must not hide the rest of its block. Dividing first rules out an overflow.
        shares = [value / len(block) for value in block if cmath.isfinite(value)]
        mean = complex(
            math.fsum(share.real for share in shares), math.fsum(share.imag for share in shares)
        )
        summary += block[0], mean, math.fsum(map(abs, shares))
    return dataclasses.replace(
        answer,
        real=_pack([value.real for value in summary]),
        imaginary=_pack([value.imag for value in summary]) if answer.imaginary else "",
        summarised=True,
    )


class _Reader:
    """Walks an answer in an order that is the same in every process."""

    def __init__(self, most_parts: float) -> None:
        self.parts: list[Part] = []
        self.part_count = 0
        self.outline = hashlib.sha256()
        self.real = array("d")
        self.imaginary = array("d")
        self._most_parts = most_parts

    def read(self, value: Any, path: str) -> None:
        if value is None or isinstance(value, bool | enum.Enum | str | bytes | bytearray):
            self._add_value(value, path)
        elif isinstance(value, memoryview):
            self._add_value(bytes(value), path)
        elif isinstance(value, numbers.Number):
            self._read_number(value, path)
        elif hasattr(value, "__array__"):
            self._read_array(value, path)
        elif isinstance(value, Mapping) and value:
            self.outline.update(b"{%d " % len(value))
            for digest, key in sorted(
                ((digest_of(item), item) for item in value), key=lambda pair: pair[0]
            ):
                self.outline.update(digest)
                self.read(value[key], f"{path}[{_text_of(key)[:_LEAST_CHARACTERS]}]")
        elif isinstance(value, Sequence | ValuesView) and len(value):
            self._read_sequence(value, path)
        elif dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                self.outline.update(field.name.encode())
                self.read(getattr(value, field.name), f"{path}.{field.name}")
        else:
            self._add_value(value, path)

    def padded_imaginary(self) -> "array[float]":
        self.imaginary.frombytes(bytes(8 * (len(self.real) - len(self.imaginary))))
        return self.imaginary

    def _read_number(self, value: Any, path: str) -> None:
        number = None
        if _fits_a_float(value):
            with contextlib.suppress(TypeError, ValueError):
                number = complex(value)
        if number is None:  # no float stands for it
            self._add_value(value, path)
            return
        self._begin_numbers(path, _text_of(value), ())
        if number.imag:
            self.padded_imaginary().append(number.imag)
        self.real.append(number.real)

    def _read_sequence(self, values: Any, path: str) -> None:
        kinds = set(map(type, values))
        if all(map(_is_real, kinds)) and (kinds == {float} or all(map(_fits_a_float, values))):
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            self._begin_numbers(path, f"{len(values)} of {names}", (len(values),))
            self.real.fromlist(list(values))
            return
        self.outline.update(b"[%d " % len(values))
        for index, value in enumerate(values):
            self.read(value, f"{path}[{index}]")

    def _read_array(self, value: Any, path: str) -> None:
        import numpy as np  # present, or there would be no array

        data = np.asarray(value)
        if data.dtype.kind not in "fc" and not np.can_cast(data.dtype, np.float64):
            self.read(data.tolist(), path)
            return
        self._begin_numbers(path, f"{data.dtype} array of shape {data.shape}", data.shape)
        with np.errstate(all="ignore"):  # widening a signalling NaN warns
            if data.dtype.kind == "c":
                self.padded_imaginary().frombytes(data.imag.astype(np.float64).tobytes())
                data = data.real
            self.real.frombytes(data.astype(np.float64).tobytes())

    def _begin_numbers(self, path: str, text: str, shape: tuple[int, ...]) -> None:
        if len(self.real) + math.prod(shape) > MAX_NUMBERS:
            raise TooLarge(
                f"an answer with a tolerance holds at most {MAX_NUMBERS:,} numbers; "
                "pass a slice or a summary of it"
            )
        self._add(Part(path, text, "", shape, len(self.real)))

    def _add_value(self, value: Any, path: str) -> None:
        self._add(Part(path, _text_of(value), digest_of(value).hex()[:16]))

    def _add(self, part: Part) -> None:
        self.part_count += 1
        if self.part_count > self._most_parts:
            raise TooLarge
        self.outline.update(repr((part.digest, part.shape)).encode())
        if len(self.parts) < _LIVE_PARTS:
            self.parts.append(part)


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Real) and not issubclass(kind, bool | enum.Enum)


def _fits_a_float(value: Any) -> bool:
    """Beyond this size, a float loses an integer's last digits."""
    is_rational = isinstance(value, numbers.Rational)
    return not is_rational or -_LARGEST_EXACT_INTEGER <= value <= _LARGEST_EXACT_INTEGER


class _Abbreviator(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to write thousands of decimal digits.
        return repr(x) if x.bit_length() < 256 else f"an integer of {x.bit_length()} bits"


_ABBREVIATOR = _Abbreviator()
_ABBREVIATOR.maxother = 200
_ABBREVIATOR.maxset = _ABBREVIATOR.maxfrozenset = 100


def _text_of(value: Any) -> str:
    if isinstance(value, str | bytes | bytearray):
        return portable(repr(value[:_LIVE_CHARACTERS]))
    return portable(repr(value) if isinstance(value, PurePath) else _ABBREVIATOR.repr(value))


def _clipped(parts: Sequence[Part], characters: int) -> tuple[Part, ...]:
    """Share `characters` among the parts' texts. A text that was cut ends in an ellipsis."""
    room = max(_LEAST_CHARACTERS, characters // max(1, len(parts)))
    return tuple(
        dataclasses.replace(part, text=part.text[: room - 1] + "…")
        if len(part.text) > room
        else part
        for part in parts
    )


def _pack(values: Sequence[float]) -> str:
    return binascii.b2a_base64(array("d", values).tobytes(), newline=False).decode()


def _unpack(packed: str) -> Sequence[float]:
    return array("d", binascii.a2b_base64(packed))
