"""Takes typed values from untrusted JSON. An absent or null value reads as an empty one."""

import math
from collections.abc import Mapping
from typing import Any

from kernelgate.errors import KernelgateError

Record = Mapping[str, Any]

_INT64_LIMIT = 2**63


def text(record: Record, key: str) -> str:
    value = record.get(key)
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise wrong_type(key, value, "text")


def number(record: Record, key: str) -> float | None:
    value = record.get(key)
    return None if value is None else as_number(value, key)


def count(record: Record, key: str) -> int:
    value = record.get(key)
    if value is None:
        return 0
    if type(value) in (int, float) and -_INT64_LIMIT < value < _INT64_LIMIT:
        return int(value)
    raise wrong_type(key, value, "a whole number")


def flag(record: Record, key: str) -> bool:
    value = record.get(key)
    if value is None or type(value) is bool:
        return bool(value)
    raise wrong_type(key, value, "true or false")


def child(record: Record, key: str) -> Record:
    value = record.get(key)
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise wrong_type(key, value, "an object")


def items(record: Record, key: str) -> list[Any]:
    return as_list(record.get(key), key)


def children(record: Record, key: str) -> list[Record]:
    return _list_of(dict, record, key, "a list of objects")


def texts(record: Record, key: str) -> tuple[str, ...]:
    return tuple(_list_of(str, record, key, "a list of strings"))


def text_map(record: Record, key: str) -> dict[str, str]:
    mapping = child(record, key)
    return {name: text(mapping, name) for name in mapping}


def numbers(record: Record, key: str) -> tuple[float, ...]:
    return as_numbers(record.get(key), key)


def as_number(value: object, key: str) -> float:
    if type(value) is float:
        return value
    if type(value) is not int:
        raise wrong_type(key, value, "a number")
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def as_numbers(value: object, key: str) -> tuple[float, ...]:
    values = as_list(value, key)
    if set(map(type, values)) <= {float}:
        return tuple(values)
    return tuple(as_number(item, key) for item in values)


def as_list(value: object, key: str) -> list[Any]:
    if type(value) is list:
        return value
    if value is None:
        return []
    raise wrong_type(key, value, "a list")


def wrong_type(key: str, value: object, wanted: str) -> KernelgateError:
    return KernelgateError(f"{key!r} should be {wanted}, but is {value!r:.60}")


def _list_of(kind: type, record: Record, key: str, wanted: str) -> list[Any]:
    values = items(record, key)
    if not set(map(type, values)) <= {kind}:
        raise wrong_type(key, values, wanted)
    return values
