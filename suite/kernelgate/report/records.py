"""Dataclasses to strict JSON and back, checked against their annotations."""

import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

_Record = TypeVar("_Record")

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def to_fields(record: Any) -> dict[str, Any]:
    """One level of a dataclass, less the fields that have their default."""
    if not hasattr(record, "__dataclass_fields__"):
        return dict(record)  # a mapping that is no dict
    return {
        name: value
        for name, default in _defaults(record.__class__)
        if (value := getattr(record, name)) is not default and (default is None or value != default)
    }


_strict = json.JSONEncoder(default=to_fields, allow_nan=False, check_circular=False)


def dumps(value: object) -> str:
    """Strict JSON on one line. A number that is not finite becomes its name, as a string."""
    try:
        return _strict.encode(value)
    except ValueError:
        return _strict.encode(json.loads(json.dumps(value, default=to_fields), parse_constant=str))


def dump_document(head: Mapping[str, object], key: str, rows: list[Any]) -> str:
    """An object that ends in a long list. Each of its keys and rows has a line."""
    keys = "".join(f" {dumps(name)}: {dumps(value)},\n" for name, value in head.items())
    lines = ",".join(f"\n  {dumps(row)}" for row in rows)
    return f"{{\n{keys} {dumps(key)}: [{lines}\n ]\n}}\n"


def from_fields(kind: type[_Record], data: object, where: str) -> _Record:
    """Raises ValueError, naming the field, if `data` is no `kind`. Unknown keys are ignored."""
    if not isinstance(data, dict):
        raise ValueError(f"{where} is not an object")
    cached: Any = kind  # mypy does not count a class as hashable
    fields = {
        name: _checked(annotation, data[name], f"{where}.{name}")
        for name, annotation in _annotations(cached)
        if name in data
    }
    for name, default in _defaults(cached):
        if default is dataclasses.MISSING and name not in fields:
            raise ValueError(f"{where} has no {name!r}")
    return kind(**fields)


def _checked(annotation: Any, value: Any, where: str) -> Any:
    if type(value) is annotation:
        return value
    if annotation is float and (type(value) is int or value in _NOT_FINITE):
        return float(value)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        return None if value is None else _checked(parts[0], value, where)
    if origin is Literal and value in parts:
        return value
    if origin is Mapping and isinstance(value, dict):
        return {key: _checked(parts[1], item, f"{where}.{key}") for key, item in value.items()}
    if origin is tuple and isinstance(value, list) and (... in parts or len(parts) == len(value)):
        return tuple(_checked(parts[0], item, where) for item in value)
    if isinstance(annotation, enum.EnumType) and value in list(annotation):
        return annotation(value)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return from_fields(annotation, value, where)
    raise ValueError(f"{where} cannot be {value!r:.60}")


@functools.cache
def _annotations(kind: Any) -> list[tuple[str, Any]]:
    return list(typing.get_type_hints(kind).items())


@functools.cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in dataclasses.fields(kind)
    ]
