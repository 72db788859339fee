"""Parses `[tool.kernelgate]`, and gives typed access to it, with errors that name the key."""

import difflib
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from kernelgate.errors import KernelgateError
from kernelgate.results.text import decode_text

_Value = TypeVar("_Value")
_MAX_SECONDS = 2e6  # poll() counts milliseconds in 32 bits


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
        if not isinstance(value, kind):
            raise self.error(key, f"expected {expected}, not {value!r}")
        return value

    def flag(self, key: str) -> bool:
        return self.get(key, bool, False, "true or false, without quotes")

    def text(self, key: str, default: str | None = None) -> str:
        """A string that is not blank. Without a default, the key is required."""
        value = self.get(key, str, default or "", "a quoted string")
        if not value.strip():
            raise self.error(key, "is missing or empty; give it a value")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        expected = 'a list of quoted strings, as ["a", "b"]'
        values = self.get(key, list, [], expected)
        if not all(isinstance(value, str) for value in values):
            raise self.error(key, f"expected {expected}, not {values!r}")
        return tuple(values)

    def seconds(self, key: str, default: float = 0.0) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 < value < _MAX_SECONDS:
            expected = "a positive number of seconds, without quotes"
            raise self.error(key, f"expected {expected}, not {value!r}")
        return float(value)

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
        values = self.get(key, list, [], expected)
        if not all(isinstance(value, dict) for value in values):
            raise self.error(key, f"expected {expected}, not {values!r}")
        return [Table(value, f"{self.place_of(key)}[{i}]") for i, value in enumerate(values)]


def parse_settings(data: bytes, file_name: str) -> Table | None:
    """The `[tool.kernelgate]` table in the content of a pyproject.toml, if it has one."""
    try:
        text = decode_text(data)
        if "kernelgate" not in text.lower():
            return None  # another project's file is not ours to refuse
        tools = tomllib.loads(text).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise KernelgateError(f"{file_name} is not valid TOML: {_located(error, text)}") from error
    except (ValueError, RecursionError, KernelgateError) as error:
        raise KernelgateError(f"{file_name} is not valid TOML: {error}") from error
    if not isinstance(tools, dict) or "kernelgate" not in tools:
        return None
    return Table(tools, f"{file_name}: tool").table("kernelgate")


def _located(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Append the line, escaped so that a pasted curly quote or no-break space shows."""
    found = re.search(r"at line ([0-9]+),", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    return f"{error}: {line!a:.120}" if line else str(error)
