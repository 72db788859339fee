"""Parses `[tool.kernelgate]`, and gives typed access to it, with errors that name the key."""

import difflib
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec

from kernelgate.errors import KernelgateError
from kernelgate.results.text import decode_text

_Value = TypeVar("_Value")
_Seconds: Any = Annotated[float, msgspec.Meta(gt=0, lt=2e6)]  # poll() counts 32 bits of ms


@dataclass(frozen=True)
class Table:
    values: Mapping[str, Any]
    place: str  # such as "pyproject.toml: tool.kernelgate.waivers[0]"

    def error(self, key: str, problem: str) -> KernelgateError:
        return KernelgateError(f"{self.place_of(key)}: {problem}")

    def place_of(self, key: str) -> str:
        bare = re.fullmatch(r"[\w-]+", key, re.ASCII)
        return f"{self.place}.{key if bare else json.dumps(key, ensure_ascii=False)}"

    def refuse_unknown_keys(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, n=1)
                advice = f"did you mean {near[0]!r}?" if near else f"use {', '.join(known)}"
                raise self.error(key, f"unknown key; {advice}")

    def get(self, key: str, kind: type[_Value], default: _Value, expected: str) -> _Value:
        value = self.values.get(key, default)
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError:
            raise self.error(key, f"expected {expected}, not {value!r}") from None

    def flag(self, key: str) -> bool:
        return self.get(key, bool, False, "true or false, without quotes")

    def text(self, key: str, default: str | None = None) -> str:
        """A string that is not blank. Without a default, the key is required."""
        value = self.get(key, str, default or "", "a quoted string")
        if not value.strip():
            raise self.error(key, "is missing or empty; give it a value")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self.get(key, list[str], [], 'a list of quoted strings, as ["a", "b"]'))

    def seconds(self, key: str, default: float = 0.0) -> float:
        return self.get(key, _Seconds, default, "a positive number of seconds, without quotes")

    def pattern(self, key: str, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise self.error(key, f"{pattern!r} is not a regular expression: {error}") from None
        return pattern

    def table(self, key: str) -> "Table":
        return Table(self.get(key, dict, {}, 'a table, as {"a" = "b"}'), self.place_of(key))

    def tables(self, key: str) -> list["Table"]:
        expected = f"tables headed [[tool.kernelgate.{key}]], in double brackets"
        values = self.get(key, list[dict[str, Any]], [], expected)
        return [Table(value, f"{self.place_of(key)}[{i}]") for i, value in enumerate(values)]


def parse_settings(data: bytes, file_name: str) -> Table | None:
    """The `[tool.kernelgate]` table in the content of a pyproject.toml, if it has one."""
    try:
        text = decode_text(data)
        if "kernelgate" not in text.lower():
            return None  # another project's file is not ours to refuse
        tools = tomllib.loads(text).get("tool")
    except (ValueError, RecursionError, KernelgateError) as error:
        raise KernelgateError(f"{file_name} is not valid TOML: {error}") from error
    if not isinstance(tools, dict) or "kernelgate" not in tools:
        return None
    return Table(tools, f"{file_name}: tool").table("kernelgate")
