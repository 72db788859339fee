"""Measures each kind of asv benchmark."""

import copy
import dataclasses
import functools
import importlib
import math
import numbers
import os
import re
import statistics
import sys
import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from kernelgate.cases.registry import Case, LoopCase, Report, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Counter, Skipped, State
from kernelgate.children import ChildFailed, run_child
from kernelgate.worker import memory
from kernelgate.worker.frameworks.adapting import time_calls, unconsumed_generator
from kernelgate.worker.frameworks.asv_benchmark import (
    Benchmark,
    ReadyBenchmark,
    Workspace,
    ending_with,
    instantiated,
    prepared,
)

Prepare = Callable[..., AbstractContextManager[ReadyBenchmark]]

# It imports no more than it must, since the statement is often an import.
_RAW_TIMER = (
    "import sys, timeit; statement, setup, number = eval(sys.stdin.read()); "
    "print('\\nseconds', timeit.timeit(statement, setup, number=number))"
)

# Something for each unit of time, as in "MB/s" or "rows per second", or a name that implies it.
_RATE = re.compile(
    r"(/|(?<![a-z])per[ _-]?|(?-i:Per))\s*([mµμun]?s|(milli|micro|nano|[mµμun])?sec(ond)?"
    r"|min(ute)?|h|hr|hour|day)s?(?![a-z])"
    r"|\bs\^?-1\b|\b([kmgtp]?(hz|flops|bps|ibps)|[fqrt]ps|iops|mips|throughput)\b",
    re.IGNORECASE,
)


def case_of(
    kind: str | type,
    name: str,
    benchmark: Benchmark,
    combination: tuple[int, tuple[Any, ...]],
    workspace: Workspace,
) -> Case:
    """`kind` is a prefix or a plugin's class. `combination` is an index, and the parameters."""
    index, parameters = combination
    prepare = functools.partial(prepared, benchmark.declaration, parameters, workspace)
    # A module's `version` may be something that it imported, whose text holds an address.
    version = benchmark.setting("version")
    declared: dict[str, Any] = {
        "name": name,
        "place": benchmark.declaration.module.__name__,
        "version": str(version) if isinstance(version, str | numbers.Real | tuple) else "",
        "threads": "auto",
        "timeout_seconds": _timeout_seconds(benchmark),
        "prepare": functools.partial(workspace.cache_maker, benchmark),
    }
    if kind == "time":
        has_timer = benchmark.setting("timer") is not None
        body = functools.partial(_time, prepare)
        return LoopCase(**declared, body=body, manual_time=has_timer)
    if isinstance(kind, type):
        start = functools.partial(instantiated, benchmark.declaration, parameters, workspace)
        measure = functools.partial(_by_plugin, kind, index, name, start)
    else:
        measures: dict[str, Callable[[str, Prepare], Report]] = {
            "timeraw": _RawTime(workspace),
            "mem": _size,
            "peakmem": functools.partial(_peak_memory, memory.resident_bytes()),
            "track": _tracked_value,
        }
        measure = functools.partial(measures[kind], name, prepare)
    # asv calls all but its timers once in a process.
    return SelfTimedCase(**declared, body=lambda: [measure()], fresh=kind != "timeraw")


def _timeout_seconds(benchmark: Benchmark) -> float | None:
    """The first step of a case holds its `setup_cache` too, which has an allowance of its own."""
    limit, cache_limit = (
        float(value) if isinstance(value, numbers.Real) else 0.0  # asv ignores `asyncio.timeout`
        for value in (benchmark.setting("timeout"), getattr(benchmark.setup_cache, "timeout", 0))
    )
    if benchmark.setup_cache:
        return (limit or cache_limit) + (cache_limit or limit) or None
    return limit or None


def _time(prepare: Prepare, state: State) -> None:
    with prepare() as ready:
        time_calls(state, ready.calls(), timer=ready.benchmark.setting("timer"), collecting=False)


class _RawTime:
    """Times the statement that the benchmark returns, in a new interpreter."""

    def __init__(self, workspace: Workspace) -> None:
        self._bytecode = workspace.bytecode
        self._is_compiled = False

    def __call__(self, name: str, prepare: Prepare) -> Report:
        with prepare() as ready:
            number = int(ready.benchmark.setting("number", 1)) or 1
            if not self._is_compiled:  # only one side may have its bytecode yet
                self._run(ready, 1)
                self._is_compiled = True
            return Report(name, self._run(ready, number) / number, iterations=number)

    def _run(self, ready: ReadyBenchmark, number: int) -> float:
        code = ready.call.once()
        statement, setup = map(textwrap.dedent, code if isinstance(code, tuple) else (code, ""))
        variables = {
            str(key): str(value) for key, value in ready.benchmark.setting("env", {}).items()
        }
        try:
            printed = run_child(
                [sys.executable, "-c", _RAW_TIMER],
                environment={**os.environ, "PYTHONPYCACHEPREFIX": str(self._bytecode), **variables},
                feed=ascii((statement, setup, number)).encode(),
            )
        except ChildFailed as error:
            raise CheckFailed(f"its statement failed: {str(error).splitlines()[-1]}") from None
        if not (times := re.findall(rb"^seconds (\S+)\s*$", printed, re.MULTILINE)):
            raise CheckFailed("its statement ended the interpreter before the time was read")
        return float(times[-1])


def _peak_memory(imported_bytes: int, name: str, prepare: Prepare) -> Report:
    peak = memory.ResidentPeak()
    memory.release_free_pages()
    peak.start()
    with prepare() as ready:
        result = ready.call.once()
        peak.stop()
    # Where the mark cannot be reset, this is what asv itself reports.
    is_exact = memory.can_reset_peak()
    peak_bytes = imported_bytes + peak.peak_bytes if is_exact else memory.lifetime_peak_bytes()
    report = _in_bytes(name, "peak_memory_bytes", peak_bytes)
    return dataclasses.replace(report, warning=unconsumed_generator(result))


def _size(name: str, prepare: Prepare) -> Report:
    """As in asv, the size is what one more shallow copy of the result would take."""
    try:
        size_of = importlib.import_module("pympler.asizeof").asizeof
    except ModuleNotFoundError:
        raise Skipped("mem_ benchmarks need the package pympler, as they do in asv") from None
    with prepare() as ready:
        result = ready.call.once()
        size_bytes = size_of([result, copy.copy(result)]) - size_of([result, result])
    return _in_bytes(name, "size_bytes", size_bytes)


def _in_bytes(name: str, metric: str, size_bytes: int) -> Report:
    return Report(name, None, counters={metric: Counter(size_bytes, "lower")}, unit="B")


def _tracked_value(name: str, prepare: Prepare) -> Report:
    with prepare() as ready:
        value, unit = ready.call.once(), ready.benchmark.setting("unit", "")
    return _in_unit(name, value, str(unit))


def _by_plugin(kind: type, index: int, name: str, start: Callable[[], Any]) -> Report:
    """The plugin's class sets the benchmark up and runs it, as it does for asv_runner."""
    with start() as (benchmark, cache):
        runner = kind(name, benchmark.function, list(benchmark.levels))
        runner.set_param_idx(index)
        for argument in cache:
            runner.insert_param(argument)
        with ending_with(runner.do_teardown):
            if runner.do_setup():
                raise Skipped("its set-up raised NotImplementedError")
            value = runner.do_run()
    if runner.type == "time" and runner.unit == "seconds":
        return Report(name, _number(value), iterations=1)
    return _in_unit(name, value, str(runner.unit))


def _in_unit(name: str, value: object, unit: str) -> Report:
    counter = Counter(_number(value), "higher" if _RATE.search(unit) else "lower")
    return Report(name, None, label=unit, counters={"value": counter})


def _number(value: Any) -> float:
    if isinstance(value, dict) and {"samples", "number"} <= value.keys():
        value = statistics.median(value["samples"])  # the form in which asv's timers report
    if not isinstance(value, numbers.Real):
        raise CheckFailed(f"it returned a {type(value).__name__}, and not a number")
    if math.isnan(value):
        raise Skipped("it returned NaN")
    return float(value)
