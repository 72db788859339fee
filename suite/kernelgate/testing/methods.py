"""Finds and runs the methods of Benchmark classes, for the gate and for `main`."""

import functools
import os
import sys
import traceback
import unittest
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kernelgate.cases.registry import REGISTRY, Report, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Skipped
from kernelgate.testing.entries import PREFIX_VARIABLE, Entry


@dataclass(frozen=True)
class _Call:
    class_name: str
    method_name: str
    receive: Callable[[Entry], object]


CLASSES: list[Any] = []  # in the order of their definition
_calls: list[_Call] = []  # not a context variable: a method may report from another thread


def register(cls: Any) -> None:
    frames = traceback.walk_stack(sys._getframe(1))
    frame, line = next(
        (frame, line)
        for frame, line in frames
        if frame.f_code.co_name not in ("__init_subclass__", "__new__")
    )
    file = frame.f_code.co_filename.removeprefix(os.getcwd() + os.sep)
    CLASSES.append(cls)
    # Later, because decorators and loops add methods once the class exists.
    REGISTRY.add_later(functools.partial(_cases, cls, f"{file}:{line}"))


def method_names(cls: Any) -> list[str]:
    if cls.is_abstract():
        return []
    return [
        name for name in dir(cls) if name.startswith("benchmark") and callable(getattr(cls, name))
    ]


def run_method(cls: Any, name: str, receive: Callable[[Entry], object]) -> None:
    _calls.append(_Call(cls.__name__, name, receive))
    try:
        getattr(_instance(cls), name)()
    finally:
        _calls.pop()


def running_names() -> tuple[str, str] | None:
    """Return the names of the class and the method that `run_method` is running."""
    return (_calls[-1].class_name, _calls[-1].method_name) if _calls else None


def deliver(entry: Entry) -> None:
    (_calls[-1].receive if _calls else publish)(entry)


def publish(entry: Entry) -> None:
    """Print the entry or write its file, as TensorFlow does. An empty prefix still writes."""
    prefix = os.environ.get(PREFIX_VARIABLE)
    if prefix is None:
        print(entry.to_message())  # noqa: T201
    else:
        entry.create_file(prefix)


def parse_absl_flags(argv: list[str]) -> list[str]:
    """Parse the flags that a file defines with absl, as `tf.test.main` does; return the rest."""
    flags = sys.modules.get("absl.flags")
    if flags is None or flags.FLAGS.is_parsed():
        return argv
    return list(flags.FLAGS(argv, known_only=True))


@functools.cache
def _instance(cls: Any) -> object:
    return cls()


def _cases(cls: Any, place: str) -> Iterator[SelfTimedCase]:
    for name in method_names(cls):
        yield SelfTimedCase(
            name=f"{cls.__name__}.{name}",
            place=place,
            threads="all",  # as under TensorFlow, whose sessions use every core
            body=functools.partial(_reports, cls, name),
        )


def _reports(cls: Any, name: str) -> list[Report]:
    parse_absl_flags(["kernelgate"])
    entries: list[Entry] = []
    try:
        run_method(cls, name, entries.append)
    except unittest.SkipTest as skip:
        raise Skipped(str(skip)) from None
    if not entries:  # which is how such methods say that a device is absent
        raise Skipped("it returned without calling report_benchmark")
    reported, count = Counter(entry.name for entry in entries).most_common(1)[0]
    if count > 1:
        raise CheckFailed(f"it reported {reported!r} {count} times; give each its own name=")
    return [entry.to_report() for entry in entries]
