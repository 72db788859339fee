"""Runs one case, a slice at a time, as the driver asks."""

import contextlib
import functools
import os
import sys
import time
import warnings
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from types import CoroutineType
from typing import Any, Protocol

from kernelgate.cases.meters import Meters, Stopwatch
from kernelgate.cases.paths import portable
from kernelgate.cases.registry import Case, LoopCase, Report, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Counter, Slice, State, Summary
from kernelgate.worker import memory, protocol, scheduling
from kernelgate.worker.compiled_code import expose
from kernelgate.worker.loading_costs import LoadingCosts
from kernelgate.worker.protocol import Ended, Finish, Inspect, Reply, Request, Start, Time, Trace
from kernelgate.worker.reporting import Relay, ReportingCase

_STACKED_SHARE = 0.1


class Driver(Protocol):
    def send(self, reply: Reply) -> None: ...
    def receive(self) -> Request: ...


def call_body(case: LoopCase, state: State) -> None:
    """Run the case's function. An `async` one gets an event loop for as long as it runs."""
    result = case.body(state)
    if isinstance(result, Coroutine):
        _run_in_new_loop(result)


def _run_in_new_loop(coroutine: Coroutine[Any, Any, Any]) -> None:
    """Unlike `asyncio.run`, leave the thread's own loop as it was, for the suite's exit."""
    import asyncio  # it takes longer to import than most cases take to run

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            loop.run_until_complete(coroutine)
        finally:
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.run_until_complete(loop.shutdown_default_executor())


class CaseRunner:
    """The case's loop waits in `_slices` between requests, so it is set up only once."""

    def __init__(
        self,
        request: Start,
        driver: Driver,
        loading: LoadingCosts,
        stopwatch: Callable[[], Stopwatch] = Stopwatch,
    ) -> None:
        self._request = request
        self._driver = driver
        self._loading = loading
        self._stopwatch = stopwatch
        self._began_ns = loading.own_ns()
        self._helpers_in_slices_ns = 0
        self._is_parallel = False
        self._helpers = scheduling.HelperWork()
        self._never_awaited = ""
        self._own_tracing = memory.OwnTracing()
        self._inherited = memory.InheritedPages()

    def run(self, case: Case) -> Ended:
        if isinstance(case, ReportingCase):
            relay = Relay(self._driver.send, self._driver.receive, self.run)
            case.run(lambda report, work: relay.deliver(_reported(report), work))
            return Ended(is_parallel=self._helpers.is_seen())
        if isinstance(case, SelfTimedCase):
            reports = list(map(_reported, case.body()))
            return Ended(reports=reports, is_parallel=self._helpers.is_seen())
        assert isinstance(case, LoopCase)
        summary, verifying = Summary(), self._request.verifying
        with contextlib.closing(self._slices(case)) as slices, self._noticing_coroutines():
            state = State(
                slices, summary, case.args, verifying=verifying, manual_time=case.manual_time
            )
            call_body(case, state)
        self._require_all_awaited()
        if not summary.looped:
            raise CheckFailed("the case never looped: time its work inside `for _ in state:`")
        if not summary.finished:
            raise CheckFailed("the case left its loop early: remove the `break` or `return`")
        return Ended(
            protocol.Finished(
                state.iterations,
                protocol.shortened(summary.label),
                summary.items,
                summary.size_bytes,
                summary.output_digest,
                _plain_counters(summary.counters),
                tuple(summary.answers),
                summary.warning,
            ),
            is_parallel=self._is_parallel,
        )

    def _slices(self, case: LoopCase) -> Generator[Slice, None, None]:
        reply: Reply = yield from self._first_call()
        while True:
            self._require_all_awaited()
            self._driver.send(reply)
            match self._driver.receive():
                case Time() as request:
                    reply = yield from self._time(request, manual=case.manual_time)
                case Trace(iterations):
                    reply = yield from self._trace(iterations)
                case Inspect() as request:
                    reply = self._footprint(request)
                case protocol.Expose() as request:
                    reply = expose(request)
                case Finish():
                    self._is_parallel |= self._helpers.is_seen()
                    return

    def _first_call(self) -> Generator[Slice, None, Reply]:
        """Its memory counts, since a pool that it fills leaves later calls nothing to ask for."""
        setup_ns = self._loading.own_ns() - self._began_ns
        memory.release_free_pages()
        self._helpers = scheduling.HelperWork()
        resident, whole = memory.ResidentPeak(), self._stopwatch()
        with self._loading.kept_from(Meters(self._own_tracing, resident)) as meter:
            began_ns = self._loading.own_ns()
            whole.start()
            yield Slice(1, meter)
            whole.stop()
            first_call_ns = self._loading.own_ns() - began_ns
        _fit_numba_threads(self._request.threads)
        self._is_parallel = self._helpers.is_seen()
        has_children = any(scheduling.ended_children()) or bool(scheduling.descendants(os.getpid()))
        return protocol.Started(
            setup_ns,
            first_call_ns,
            whole.wall_ns,
            resident.peak_bytes,
            has_children,
            self._is_parallel,
        )

    def _time(self, request: Time, *, manual: bool) -> Generator[Slice, None, Reply]:
        timer, whole = self._stopwatch(), self._stopwatch()
        extra_work = functools.partial(_keep_busy, request.busy_ns) if request.busy_ns else None
        piece = Slice(request.iterations, timer, extra_work)
        children = scheduling.ended_children()
        self._helpers_in_slices_ns -= _other_threads_ns()
        whole.start()
        queued_ns = -scheduling.queued_ns()
        yield piece
        queued_ns += scheduling.queued_ns()
        whole.stop()
        self._helpers_in_slices_ns += _other_threads_ns()
        # Linux can leave threads that wake each other on one core for longer than a case is timed.
        if self._request.threads > 1 and queued_ns > _STACKED_SHARE * whole.wall_ns:
            scheduling.move_to_next_core()
        if scheduling.ended_children() != children:
            queued_ns = 0  # waiting behind its own child is part of a case's time
        is_given = manual or piece.manual_seconds
        wall_ns = piece.manual_seconds * 1e9 + request.busy_ns if is_given else timer.wall_ns
        faults = timer.page_faults
        is_copying = request.warming and self._inherited.slow_down(faults, timer.cpu_ns)
        return protocol.Timed(wall_ns, timer.cpu_ns, whole.wall_ns, queued_ns, faults, is_copying)

    def _trace(self, iterations: int) -> Generator[Slice, None, Reply]:
        memory.release_free_pages()
        traced_bytes = resident_bytes = 0
        whole = self._stopwatch()
        whole.start()
        for _ in range(iterations):
            resident, traced = memory.ResidentPeak(), memory.TracedPeak()
            self._own_tracing.start()
            meters = resident if self._own_tracing.is_seen else Meters(resident, traced)
            with self._loading.kept_from(meters) as meter:
                yield Slice(1, meter)
            traced_bytes = max(traced_bytes, traced.peak_bytes)
            resident_bytes = max(resident_bytes, resident.peak_bytes)
        whole.stop()
        return protocol.Traced(traced_bytes, resident_bytes, whole.wall_ns)

    def _footprint(self, request: Inspect) -> Reply:
        children = scheduling.descendants(os.getpid())
        between_slices_ns = _other_threads_ns() - self._helpers_in_slices_ns
        return protocol.Footprint(
            memory.allocated_bytes(collect=request.collect) if request.memory else 0,
            memory.resident_bytes() if request.memory else 0,
            between_slices_ns + scheduling.cpu_ns(children),
            bool(children),
            request.settle and scheduling.others_keep_running([os.getpid(), *children]),
        )

    @contextlib.contextmanager
    def _noticing_coroutines(self) -> Iterator[None]:
        """Python's own warning would not do, since a suite may filter warnings."""

        def notice(coroutine: "CoroutineType[Any, Any, Any]") -> None:
            self._never_awaited = coroutine.__qualname__

        usual = vars(warnings)["_warn_unawaited_coroutine"]
        vars(warnings)["_warn_unawaited_coroutine"] = notice
        try:
            yield
        finally:
            vars(warnings)["_warn_unawaited_coroutine"] = usual

    def _require_all_awaited(self) -> None:
        if self._never_awaited:
            raise CheckFailed(
                f"the coroutine {self._never_awaited} was never awaited, so its work was not "
                "timed: make the case `async def`, and await it"
            )


def _fit_numba_threads(threads: int) -> None:
    """NUMBA_NUM_THREADS is left alone, since a suite may set a higher count as it is imported."""
    if numba := sys.modules.get("numba"):
        with contextlib.suppress(ValueError):  # raised while no parallel code has run
            numba.threading_layer()
            numba.set_num_threads(min(threads, numba.get_num_threads()))


def _other_threads_ns() -> int:
    return time.process_time_ns() - time.thread_time_ns()


def _keep_busy(cpu_ns: int) -> None:
    """Do calibration's extra work, where it amounts to less than a whole iteration."""
    end_ns = time.thread_time_ns() + cpu_ns
    while time.thread_time_ns() < end_ns:
        pass


def _reported(report: Report) -> protocol.Reported:
    fields: dict[str, Any] = {**vars(report), "counters": _plain_counters(report.counters)}
    fields["label"] = protocol.shortened(report.label)
    return protocol.Reported(**{**fields, "name": portable(report.name)})


def _plain_counters(counters: Mapping[str, Any]) -> protocol.Counters:
    plain: protocol.Counters = {}
    for name, given in counters.items():
        counter = given if isinstance(given, Counter) else Counter(given)
        try:
            plain[str(name)] = (float(counter.value), counter.better)
        except (TypeError, ValueError):
            raise CheckFailed(f"counter {name!r} is not a number: {counter.value!r}") from None
    return plain
