"""The process that runs one case while a profiler samples it.

It starts the profiler itself, from inside the case's loop, so that imports, set-up, compilation
and checks are never sampled.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgate.cases.registry import Case, LoopCase, SelfTimedCase
from kernelgate.cases.state import Slice, State, Summary
from kernelgate.worker import scheduling
from kernelgate.worker.protocol import Load
from kernelgate.worker.running import call_body
from kernelgate.worker.serving import describe_error, suite_files

# Long enough that hardly a sample falls between two slices.
_SLICE_SECONDS = 0.1


class _NoMeter:
    """Reading the CPU clock invites the scheduler in, and samples would pile up there."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


def main() -> None:
    request = json.loads(sys.argv[1])
    try:
        files = suite_files(Load(**request["load"]))
        cases = {case.name: case for file in files for case in file.collect()}
        _run(cases[request["name"]], request["profiler"])
    except BaseException as error:
        Path(request["failure"]).write_text(describe_error(error), "utf-8", "backslashreplace")


def _run(case: Case, profiler: Sequence[str]) -> None:
    if isinstance(case, SelfTimedCase):  # its loop is its own, so the whole call is sampled
        case.body()
        for _ in _while_sampled(profiler):
            case.body()
    else:
        assert isinstance(case, LoopCase)
        slices = _slices(profiler)
        call_body(
            case, State(slices, Summary(), case.args, verifying=False, manual_time=case.manual_time)
        )


def _slices(profiler: Sequence[str]) -> Iterator[Slice]:
    yield Slice(1, _NoMeter())  # the first call, which may compile
    iterations = 1
    for _ in _while_sampled(profiler):
        began = time.perf_counter()
        yield Slice(iterations, _NoMeter())
        growth = _SLICE_SECONDS / max(time.perf_counter() - began, _SLICE_SECONDS / 10)
        iterations = min(math.ceil(iterations * growth), sys.maxsize)


def _while_sampled(profiler: Sequence[str]) -> Iterator[None]:
    scheduling.let_children_trace()
    process = subprocess.Popen([*profiler, f"--pid={os.getpid()}"])
    while process.poll() is None:
        yield
