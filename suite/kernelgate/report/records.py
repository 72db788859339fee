"""Writes dataclasses as strict JSON, leaving out the fields that have their default."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

from kernelgate.judge.why import Reason
from kernelgate.report.sentences import sentence


def to_fields(record: Any) -> dict[str, Any]:
    """Return one level of a dataclass, without the fields that have their default."""
    if not hasattr(record, "__dataclass_fields__"):
        return dict(record)  # a mapping that is no dict
    return {
        name: value
        for name, default in _defaults(record.__class__)
        if (value := getattr(record, name)) is not default and (default is None or value != default)
    }


def _plain(value: object) -> object:
    return sentence(value) if isinstance(value, Reason) else to_fields(value)


_strict = json.JSONEncoder(default=_plain, allow_nan=False, check_circular=False)


def dumps(value: object) -> str:
    """Return strict JSON on one line. A number that is not finite becomes a string."""
    try:
        return _strict.encode(value)
    except ValueError:
        return _strict.encode(json.loads(json.dumps(value, default=_plain), parse_constant=str))


def dump_document(head: Mapping[str, object], key: str, rows: list[Any]) -> str:
    """Return an object that ends in a long list, with a line for each key and each row."""
    keys = "".join(f" {dumps(name)}: {dumps(value)},\n" for name, value in head.items())
    lines = ",".join(f"\n  {dumps(row)}" for row in rows)
    return f"{{\n{keys} {dumps(key)}: [{lines}\n ]\n}}\n"


@functools.cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in dataclasses.fields(kind)
    ]
