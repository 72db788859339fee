"""Finds and runs the methods of Benchmark classes, for the gate and for `main`."""

import functools
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from kernelgate.cases.registry import REGISTRY, Case, Report
from kernelgate.cases.state import CheckFailed
from kernelgate.testing.entries import PREFIX_VARIABLE, ReportEntry
from kernelgate.worker.frameworks.tf_methods import TAGS, Capture, method_names
from kernelgate.worker.reporting import Listener, Work, reporting_case


@dataclass(frozen=True)
class _Call:
    class_name: str
    method_name: str
    capture: Capture | None  # under the gate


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


def run_method(cls: Any, name: str, capture: Capture | None = None) -> None:
    _calls.append(_Call(cls.__name__, name, capture))
    try:
        getattr(_instance(cls), name)()
    finally:
        _calls.pop()


def running_names() -> tuple[str, str] | None:
    """Return the names of the class and the method that `run_method` is running."""
    return (_calls[-1].class_name, _calls[-1].method_name) if _calls else None


def deliver(entry: ReportEntry) -> None:
    """Outside the gate, print the entry or write its file. An empty prefix still writes."""
    prefix = os.environ.get(PREFIX_VARIABLE)
    if _calls and (capture := _calls[-1].capture):
        capture.add(entry.to_report())
    elif prefix is None:
        print(entry.to_text())  # noqa: T201
    else:
        entry.create_file(prefix)


def timing_op(session: Any, fetches: Any, feed_dict: Any) -> AbstractContextManager[dict[str, Any]]:
    """Enter `Capture.timing_op` if the gate is running the method."""
    capture = _calls[-1].capture if _calls else None
    return capture.timing_op(session, fetches, feed_dict) if capture else nullcontext({})


def parse_absl_flags(argv: list[str]) -> list[str]:
    """Parse the flags that a file defines with absl, as `tf.test.main` does; return the rest."""
    flags = sys.modules.get("absl.flags")
    if flags is None or flags.FLAGS.is_parsed():
        return argv
    return list(flags.FLAGS(argv, known_only=True))


@functools.cache
def _instance(cls: Any) -> object:
    return cls()


def _cases(cls: Any, place: str) -> Iterator[Case]:
    for name in method_names(cls):
        yield reporting_case(
            functools.partial(_run_for_gate, cls, name),
            name=f"{cls.__name__}.{name}",
            place=place,
            tags=TAGS,
            threads="all",  # as under TensorFlow, whose sessions use every core
        )


def _run_for_gate(cls: Any, name: str, listener: Listener) -> None:
    parse_absl_flags(["kernelgate"])
    reported: set[str] = set()

    def once_each(report: Report, work: Work | None) -> None:
        if report.name in reported:
            raise CheckFailed(f"it reported {report.name!r} 2 times; give each its own name=")
        reported.add(report.name)
        listener(report, work)

    capture = Capture(once_each)
    capture.run(cls, name, functools.partial(run_method, cls, name, capture))
