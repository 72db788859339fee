"""Tells from a test's code, without running it, how it may use the benchmark fixture."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from kernelgate.worker.usage import library_folders

# Helpers lie within a few calls of a test. Beyond them is the whole of the measured code.
_DEPTH = 4


@dataclass(frozen=True)
class Mentions:
    names: frozenset[str]  # of globals and attributes
    strings: frozenset[str]


def may_call_pedantic(item: Any) -> bool:
    return "pedantic" in _mentions(_own_functions(item)).names


def late_requests(item: Any) -> Collection[str]:
    """Return the strings that it may pass to `request.getfixturevalue`."""
    if "request" not in getattr(item, "fixturenames", ()):
        return ()
    mentions = _mentions(_own_functions(item))
    parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
    strings = mentions.strings.union(value for value in parameters if type(value) is str)
    return strings if "getfixturevalue" in mentions.names else ()


def _own_functions(item: Any) -> tuple[FunctionType, ...]:
    """Return the test and the fixtures that it asks for. An autouse one serves every test."""
    info = getattr(item, "_fixtureinfo", None)
    functions, wanted = [getattr(item, "function", None)], list(info.argnames) if info else []
    for name in wanted:
        for fixture in info.name2fixturedefs.get(name, ()) if info else ():
            functions.append(fixture.func)
            wanted += [argument for argument in fixture.argnames if argument not in wanted]
    return tuple(filter(None, map(_function_of, functions)))


@functools.cache
def _mentions(functions: tuple[FunctionType, ...]) -> Mentions:
    """Follow the functions into the helpers that they name, as globals or as attributes."""
    names, strings = {"__call__", "__init__"}, set[str]()
    seen: set[FunctionType] = set()
    namespaces: dict[int, Any] = {}
    libraries, level = _libraries(), set(functions)
    for _ in range(_DEPTH):
        seen |= level
        values: list[Any] = []
        for function in level:
            own = _in_code(function.__code__)
            names |= own.names
            strings |= own.strings
            values += _values_named_by(function, own.names)
        for value in values:
            # By `type`, since `isinstance` would wake a lazy proxy.
            kind = type(value)
            if issubclass(kind, ModuleType):
                namespaces[id(value)] = value
            else:
                classes = value.__mro__ if issubclass(kind, type) else kind.__mro__
                namespaces.update((id(base), base) for base in classes)
        for space in map(vars, namespaces.values()):
            values += [space[name] for name in names & space.keys()]
        strings.update(value for value in values if type(value) is str)
        helpers = set(filter(None, map(_function_of, values))) - seen
        level = {
            helper for helper in helpers if not helper.__code__.co_filename.startswith(libraries)
        }
    return Mentions(frozenset(names), frozenset(strings))


_libraries = functools.cache(library_folders)


def _values_named_by(function: FunctionType, names: frozenset[str]) -> Iterator[Any]:
    yield from (function.__globals__[name] for name in names & function.__globals__.keys())
    for cell in function.__closure__ or ():  # which is where a decorator keeps what it wraps
        try:
            yield cell.cell_contents
        except ValueError:  # it is not assigned yet
            continue


def _function_of(value: Any) -> FunctionType | None:
    if type(value) is functools.partial:
        value = value.func
    if type(value) in (MethodType, staticmethod, classmethod):
        value = value.__func__
    return value if type(value) is FunctionType else None


@functools.cache
def _in_code(code: CodeType) -> Mentions:
    names, strings = set(code.co_names), set[str]()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _in_code(constant).names
            strings |= _in_code(constant).strings
        else:
            values = constant if isinstance(constant, tuple) else [constant]
            strings.update(value for value in values if isinstance(value, str))
    return Mentions(frozenset(names), frozenset(strings))
