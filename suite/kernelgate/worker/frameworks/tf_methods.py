"""Runs a method of a `tf.test.Benchmark`, TensorFlow's or ours, and hears all that it reports."""

import contextlib
import functools
import inspect
import numbers
import sys
import threading
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from kernelgate.cases.registry import Report
from kernelgate.cases.state import Skipped
from kernelgate.worker.frameworks.adapting import one_line
from kernelgate.worker.frameworks.tf_graphs import can_repeat
from kernelgate.worker.reporting import Listener

BENCHMARK_MODULE = "tensorflow.python.platform.benchmark"
TAGS = ("benchmark-test",)  # as TensorFlow's build macros tag its benchmarks


def method_names(cls: Any) -> list[str]:
    if cls.is_abstract():
        return []
    return [
        name for name in dir(cls) if name.startswith("benchmark") and callable(getattr(cls, name))
    ]


def report_of(
    name: str,
    iters: int | None = None,
    cpu_time: float | None = None,
    wall_time: float | None = None,
    throughput: float | None = None,
    extras: dict[str, Any] | None = None,
    metrics: list[dict[str, Any]] | None = None,
) -> Report:
    """Convert the fields of a BenchmarkEntry, in which a time of 0 is no time."""
    check_containers(extras, metrics)
    counters: dict[str, float] = {
        key: float(value)  # type: ignore[arg-type]
        for key, value in (extras or {}).items()
        if isinstance(value, numbers.Number)
    }
    counters |= {metric["name"]: float(metric["value"]) for metric in metrics or ()}
    if throughput:
        counters["throughput"] = float(throughput)
    return Report(
        name=one_line(name),
        wall_seconds=float(wall_time) if wall_time else None,
        cpu_seconds=None if cpu_time is None else float(cpu_time),
        iterations=int(iters or 0),
        label=str((extras or {}).get("label", "")),
        counters=counters,
    )


def check_containers(extras: object, metrics: object) -> None:
    if not isinstance(extras, dict | None):
        raise TypeError("extras must be a dict")
    if not isinstance(metrics, list | None):
        raise TypeError("metrics must be a list")
    if any("name" not in metric or "value" not in metric for metric in metrics or ()):
        raise TypeError("each metric must have a 'name' and a 'value'")


class Capture:
    """Collects what any Benchmark instance reports during one call of a method."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._has_reported = False
        self._held: dict[int, list[Report]] = {}  # by each thread that is timing an op

    def run(self, cls: Any, name: str, call: Callable[[], object]) -> None:
        """Run `call`, which calls the method. Raise Skipped if that skips or reports nothing."""
        with self._hearing_tensorflow(cls, name):
            try:
                call()
            except unittest.SkipTest as skip:
                raise Skipped(str(skip)) from None
        if not self._has_reported:  # which is how such methods say that a device is absent
            raise Skipped("it returned without calling report_benchmark")

    def add(self, report: Report) -> None:
        self._has_reported = True
        if (held := self._held.get(threading.get_ident())) is not None:
            held.append(report)
        else:
            self._listener(report, None)

    @contextlib.contextmanager
    def timing_op(self, session: Any, fetches: Any, feed_dict: Any) -> Iterator[dict[str, Any]]:
        """Offer an op's loop with its report. Fill the dict with `run_op_benchmark`'s values."""
        held = self._held[threading.get_ident()] = []
        timed: dict[str, Any] = {}
        try:
            yield timed
        finally:
            del self._held[threading.get_ident()]
            work = functools.partial(session.run, fetches, feed_dict=feed_dict)
            for report in held:
                # A subclass's `report_benchmark` may have turned the time into something else.
                is_its_time = timed and report.wall_seconds == timed["wall_time"]
                is_offered = is_its_time and can_repeat(session, fetches)
                self._listener(report, work if is_offered else None)

    @contextlib.contextmanager
    def _hearing_tensorflow(self, cls: Any, method_name: str) -> Iterator[None]:
        module = sys.modules.get(BENCHMARK_MODULE)
        if module is None:
            yield
            return
        run_op_benchmark = module.TensorFlowBenchmark.run_op_benchmark

        def report(*fields: Any, **named_fields: Any) -> None:
            self.add(report_of(*fields, **named_fields))

        def time_op(
            instance: Any,
            sess: Any,
            op_or_tensor: Any,
            feed_dict: Any = None,
            *rest: Any,
            **more: Any,
        ) -> Any:
            with self.timing_op(sess, op_or_tensor, feed_dict) as timed:
                timed |= run_op_benchmark(instance, sess, op_or_tensor, feed_dict, *rest, **more)
            return timed

        def full_name(instance: Any, overwrite_name: str | None = None) -> str:
            return f"{cls.__name__}.{overwrite_name or method_name}"

        with contextlib.ExitStack() as stack:
            stack.enter_context(replaced(module, "_global_report_benchmark", report))
            stack.enter_context(replaced(module.TensorFlowBenchmark, "run_op_benchmark", time_op))
            if not issubclass(cls, module.Benchmark) or _shares_a_wrapper(cls, method_name):
                stack.enter_context(replaced(module.Benchmark, "_get_name", full_name))
            yield


def _shares_a_wrapper(cls: Any, name: str) -> bool:
    """TensorFlow would name all such methods after the wrapper, and could store only one."""

    def frame_name(method: str) -> str:
        function = getattr(cls, method)
        return function.__code__.co_name if inspect.isfunction(function) else method

    own = frame_name(name)
    return own != name and [frame_name(other) for other in method_names(cls)].count(own) > 1


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute for a while. `unittest.mock` would import asyncio into every worker."""
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
