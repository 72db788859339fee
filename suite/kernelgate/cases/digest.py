"""Digests a case's answer, alike in every process. Stored baselines depend on this encoding."""

import dataclasses
import enum
import hashlib
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from typing import Any

from kernelgate.cases.paths import portable

_SPELLED_OUT = ("datetime", "ipaddress", "pathlib", "pathlib._local", "uuid")


def digest_of(value: Any) -> bytes:
    """Equal answers give equal digests, whatever their hash order or memory layout."""
    if value is None or isinstance(value, bool | enum.Enum):
        return _hash("constant", [repr(value).encode()])
    if isinstance(value, str):
        return _hash("text", [portable(value).encode("utf-8", "surrogatepass")])
    if isinstance(value, bytes | bytearray | memoryview):
        return _hash("bytes", [bytes(value)])
    if isinstance(value, numbers.Integral):
        return _hash("integer", [hex(int(value)).encode()])
    if isinstance(value, float):
        return _hash("float", [float(value).hex().encode()])
    if hasattr(value, "__array__"):
        return _array_digest(value)
    if isinstance(value, Mapping):
        return _hash("mapping", sorted(map(digest_of, value.items())))
    if isinstance(value, Set):
        return _hash("set", sorted(map(digest_of, value)))
    if isinstance(value, Sequence | ValuesView):
        return _hash("sequence", map(digest_of, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return digest_of({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    # Any other repr may be a summary, which would stay the same when the answer changes.
    if type(value).__module__ not in _SPELLED_OUT and not isinstance(value, numbers.Number):
        raise TypeError(
            f"state.output cannot digest a {type(value).__name__}; "
            "pass numbers, strings, bytes, arrays, or lists and dicts of them"
        )
    return _hash("repr", [portable(repr(value)).encode("utf-8", "surrogatepass")])


def _array_digest(value: Any) -> bytes:
    import numpy as np  # present, or there would be no array

    array = np.asarray(value)
    if array.dtype.hasobject or array.dtype.names:  # pointers and padding are not the answer
        return digest_of([array.shape, array.tolist()])
    flat = np.ascontiguousarray(array).reshape(-1)
    return _hash(f"array {array.dtype} {array.shape}", [flat.view(np.uint8).data])


def _hash(kind: str, parts: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256(kind.encode() + b"\0")
    for part in parts:
        digest.update(part)
    return digest.digest()
