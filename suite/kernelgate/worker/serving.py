"""The process that runs cases, a slice at a time, as the driver asks."""

import functools
import gc
import os
import sys
import time
import traceback
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelgate.cases.meters import MemoryGauge, Stopwatch
from kernelgate.cases.registry import Case, LoopCase, RegistrationError, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Counter, Skipped, Slice, State, Summary
from kernelgate.worker import scheduling
from kernelgate.worker.controls import CONTROLS
from kernelgate.worker.loading import load_suites
from kernelgate.worker.protocol import Channel, Message
from kernelgate.worker.usage import UsageLog

_HARNESS = os.path.join(Path(__file__).parent.parent, "")


def main() -> None:
    channel = _take_over_standard_streams()
    channel.greet()
    usage = UsageLog(audit=False)
    cases: dict[str, Case] = {}
    folder, collecting = os.getcwd(), True
    while True:
        try:
            request = channel.receive()
        except EOFError:
            return
        try:
            if request["kind"] == "load":
                reply = _load(request, cases)
                folder, collecting = os.getcwd(), gc.isenabled()
            else:
                case = (CONTROLS if request["control"] else cases)[request["name"]]
                reply = run_case(case, channel, verifying=request["verifying"])
        except Skipped as skip:
            reply = {"kind": "skipped", "message": str(skip)}
        except BaseException as error:  # sys.exit() in a benchmark is its failure too
            reply = {"kind": "failed", "message": describe_error(error)}
        # The order of cases is shuffled, so what one changes must not reach the next.
        tracemalloc.stop()
        os.chdir(folder)
        (gc.enable if collecting else gc.disable)()
        # What survives a case is long-lived. Frozen, it costs later cases' collections nothing,
        # so their times do not depend on what ran before.
        gc.collect()
        gc.freeze()
        channel.send(**reply, modules=usage.take().modules)


def _take_over_standard_streams() -> Channel:
    """Keep the driver's pipes private, so that a benchmark may print and read what it likes."""
    incoming, outgoing = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)

    def disconnect() -> None:
        os.dup2(nothing, incoming)
        os.dup2(nothing, outgoing)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=disconnect)
    return Channel(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))


def _load(request: Message, cases: dict[str, Case]) -> Message:
    cases.update(load_suites(request))
    listing = [
        {
            "name": case.name,
            "tags": case.tags,
            "version": case.version,
            "threads": case.threads,
            "self_timed": isinstance(case, SelfTimedCase),
            "manual_time": isinstance(case, LoopCase) and case.manual_time,
        }
        for case in cases.values()
    ]
    return {"kind": "loaded", "cases": listing}


def run_case(
    case: Case, channel: Channel, *, verifying: bool, stopwatch: Callable[[], Stopwatch] = Stopwatch
) -> Message:
    """Serve one case's slices, and return the reply that ends it."""
    if isinstance(case, SelfTimedCase):
        reports = [
            {**vars(report), "counters": _plain_counters(report.counters)} for report in case.body()
        ]
        return {"kind": "reports", "reports": reports}
    assert isinstance(case, LoopCase)
    summary = Summary()
    slices = _slices(channel, stopwatch, manual_time=case.manual_time)
    state = State(slices, summary, case.args, verifying=verifying, manual_time=case.manual_time)
    case.body(state)
    if not summary.looped:
        raise CheckFailed("the case never looped: time its work inside `for _ in state:`")
    if not summary.finished:
        raise CheckFailed("the case left its loop early: remove the `break` or `return`")
    counters = _plain_counters(summary.counters)
    return {
        **vars(summary),
        "kind": "finished",
        "counters": counters,
        "iterations": state.iterations,
    }


def _slices(
    channel: Channel, stopwatch: Callable[[], Stopwatch], *, manual_time: bool
) -> Iterator[Slice]:
    """The loop waits here between slices, so a case is set up only once."""
    request: Message = {"kind": "time", "iterations": 1, "busy_ns": 0}  # the first call
    while request["kind"] != "finish":
        if request["kind"] == "weigh":
            gauge = MemoryGauge()
            yield Slice(1, gauge)
            channel.send("weight", peak_bytes=gauge.peak_bytes)
        else:
            timer, whole = stopwatch(), stopwatch()
            busy_ns = request["busy_ns"]
            extra_work = functools.partial(_keep_busy, busy_ns) if busy_ns else None
            piece = Slice(request["iterations"], timer, extra_work)
            children_seconds = _children_seconds()
            whole.start()
            queued_ns = -scheduling.queued_ns()
            yield piece
            queued_ns += scheduling.queued_ns()
            whole.stop()
            if manual_time or _children_seconds() != children_seconds:
                queued_ns = 0  # waiting behind its own child is part of a case's time
            channel.send(
                "slice",
                wall_ns=piece.manual_seconds * 1e9 + busy_ns if manual_time else timer.wall_ns,
                cpu_ns=timer.cpu_ns,
                elapsed_ns=whole.wall_ns,
                queued_ns=queued_ns,
            )
        request = channel.receive()


def _children_seconds() -> float:
    if sys.platform == "win32":
        return 0.0
    import resource

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _keep_busy(cpu_ns: int) -> None:
    """Calibration's extra work, where it amounts to less than a whole iteration."""
    end_ns = time.thread_time_ns() + cpu_ns
    while time.thread_time_ns() < end_ns:
        pass


def _plain_counters(counters: Mapping[str, Any]) -> dict[str, tuple[float, str | None]]:
    plain: dict[str, tuple[float, str | None]] = {}
    for name, given in counters.items():
        counter = given if isinstance(given, Counter) else Counter(given)
        try:
            plain[str(name)] = (float(counter.value), counter.better)
        except (TypeError, ValueError):
            raise CheckFailed(f"counter {name!r} is not a number: {counter.value!r}") from None
    return plain


def describe_error(error: BaseException) -> str:
    """The error and the line of the user's that raised it, without a traceback."""
    if isinstance(error, RegistrationError):
        return str(error)
    text = str(error)
    if not isinstance(error, CheckFailed):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    installed = (sys.prefix, sys.base_prefix, _HARNESS, "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(installed)]
    return f"{text} ({own[-1].filename}:{own[-1].lineno})" if own else text
