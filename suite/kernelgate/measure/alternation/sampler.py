"""One side's slices of one case, and the observation that they add up to."""

import contextlib
import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator

from kernelgate.judge.pairs import Observation
from kernelgate.measure import observations
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.results import quantities
from kernelgate.results.model import (
    BYTES_PER_SECOND,
    ITEMS_PER_SECOND,
    PEAK_MEMORY,
    CaseResult,
    Metric,
)
from kernelgate.worker.protocol import Ended, Footprint, Inspect, Started, Time, Timed, Traced

# Short enough for most slices to fit between two preemptions, and for both sides to meet the
# same state of the machine.
SLICE_NS = 1_000_000
_LONG_NS = 5_000_000
# Time spent paused may be this many times a slice before it shortens the slice.
_PAUSE_FACTOR = 5
# Ten seconds' worth at one cycle each; a loop that is still short then does nothing.
_MOST_ITERATIONS = 1 << 35
_MOST_COPYING_SLICES = 1000
_BACKGROUND_SHARE = 0.03
_INSPECTIONS = 3  # before, amid and after the slices; any more are for a leak
# Below these, growth is the harness's own objects, or the rounding of pages.
_LEAST_ALLOCATED_GROWTH = 2 << 10
_LEAST_RESIDENT_GROWTH = 2 << 20


class Sampler:
    def __init__(self, turn: Turn, conditions: Conditions) -> None:
        self.turn = turn
        self.traced: list[Traced] = []
        self.discounts_waiting = False
        self.stretch = 1.0  # how many times longer than `iteration_ns` its pauses make one
        self.spare_ns = 0.0  # of all sides' calls, which a later round will do without
        self.conditions = conditions
        self.started: Started | None = None
        self._fault = ""  # found by the driver, in a case that thinks all is well
        self._childrens_bytes = 0
        self.restart(suspending=False)

    @property
    def running(self) -> bool:
        return self.turn.ended is None and not self._fault

    def restart(self, *, suspending: bool) -> None:
        """Forget the slices so far. With `suspending`, the worker runs only when it is asked."""
        self.footprints: list[Footprint] = []
        self.watched_ns = 0
        self.warm_call: Timed | None = None  # the last of the warm-up, if it was one iteration
        self._wall_seconds: list[float] = []
        self._cpu_seconds: list[float] = []
        self._iterations = self._untimed_iterations = self._page_faults = 0
        self._iterations_at_footprints: list[int] = []
        self._suspending = suspending
        if suspending and self.running:
            self.turn.worker.suspend()

    def listen(self) -> Timed | None:
        """Take the next reply, and return it if it is a slice's."""
        reply = self.turn.worker.receive()
        match reply:
            case Ended():
                self.turn.ended = reply
                return None
            case Started():
                self.started = reply
            case Traced():
                self.traced.append(reply)
            case Footprint():
                self.footprints.append(reply)
                self._iterations_at_footprints.append(self._iterations + self._untimed_iterations)
        if self._suspending:
            self.turn.worker.suspend()
        if not isinstance(reply, Timed):
            return None
        # A time that the case gives by itself need not include any wait for a core.
        return dataclasses.replace(reply, queued_ns=0) if self.turn.listing.manual_time else reply

    @contextlib.contextmanager
    def watching_children(self) -> Iterator[None]:
        if not (self.started and self.started.has_children):
            yield
            return
        children = self.turn.worker.childrens_peak()
        with children.watching():
            yield
        self._childrens_bytes = max(self._childrens_bytes, children.peak_bytes)

    def inspect(self, request: Inspect) -> None:
        if self.running:
            self.turn.worker.send(request)
            self.listen()

    def iteration_ns(self) -> float:
        """Warm up, and find how long an iteration keeps the worker."""
        iterations, patience = 1, _MOST_COPYING_SLICES
        estimates: list[float] = []
        while reply := self._ask(Time(iterations, warming=True)):
            busy_ns: float = max(1, reply.elapsed_ns - reply.queued_ns)
            if 0 < reply.wall_ns < busy_ns:
                busy_ns = max(reply.wall_ns - reply.queued_ns, busy_ns / _PAUSE_FACTOR)
            self.stretch = max(1, (reply.elapsed_ns - reply.queued_ns) / busy_ns)
            if busy_ns < SLICE_NS / 4:
                estimates = []
                iterations = math.ceil(iterations * min(30, SLICE_NS / 2 / busy_ns))
                if iterations > _MOST_ITERATIONS:
                    if reply.wall_ns > 10 * _LONG_NS > reply.elapsed_ns:
                        return SLICE_NS  # its manual time is simulated, and any count will do
                    self._fault = (
                        "its time does not grow with the iterations: run each batch's count, and "
                        "keep the work with do_not_optimize"
                    )
                    break
            elif reply.is_copying and patience:
                estimates, patience = [], patience - 1
            else:
                # One long slice may be a hiccup, or the compilation of a second code path.
                estimates.append(busy_ns / iterations)
                self.warm_call = reply if iterations == 1 else None
                first_ns = self.started.first_call_ns if self.started else 0
                is_like_first = iterations == 1 and first_ns / 2 <= busy_ns <= 2 * first_ns
                if len(estimates) == 2 or (is_like_first and busy_ns > _LONG_NS):
                    return min(estimates)
        return math.inf

    def time_slice(self, iterations: int, typical_ns: float) -> None:
        extra, fraction = divmod(iterations * self.turn.slowdown, 1)
        request = Time(iterations + int(extra), round(fraction * typical_ns))
        if self.running and (reply := self._ask(request)):
            self.add_slice(reply, iterations)

    def add_slice(self, reply: Timed, iterations: int) -> None:
        wall_ns = reply.wall_ns
        if not (math.isfinite(wall_ns) and wall_ns > 0):
            self._fault = observations.impossible_time(wall_ns / 1e9)
            return
        # Leave out what the scheduler gave to other programs. Sleeping and waiting still count,
        # and so does time that the case's own threads took.
        others_ns = 0.0
        if self.discounts_waiting:
            others_ns = max(0, min(reply.queued_ns, wall_ns - max(reply.cpu_ns, 1)))
        self._wall_seconds.append((wall_ns - others_ns) / iterations / 1e9)
        self._cpu_seconds.append(reply.cpu_ns / iterations / 1e9)
        self._iterations += iterations
        self._page_faults += reply.page_faults
        self.watched_ns += reply.elapsed_ns - round(others_ns)

    def confirm_leak(self) -> None:
        """Old cycles look like a leak until they are collected, so watch between collections."""
        if self.running and self._leak_bytes():
            iterations = self._iterations - self._iterations_at_footprints[-2]
            self.inspect(Inspect(memory=True, collect=True))
            if self.running and self._ask(Time(iterations)):
                self._untimed_iterations += iterations
                self.inspect(Inspect(memory=True, collect=True))

    def recent_seconds(self) -> list[float]:
        by_cpu = self.discounts_waiting and self.conditions.threads > 1
        return (self._cpu_seconds if by_cpu else self._wall_seconds)[-5:]

    def has_background_work(self) -> bool:
        """Tell whether its threads or children ran outside its slices, where no clock counts."""
        if not self.running or not self.footprints:
            return False
        first, last = self.footprints[0], self.footprints[:_INSPECTIONS][-1]
        # The CPU time of a thread that runs on another core is counted too late to be of use.
        if self.conditions.threads > 1:
            return last.others_running
        return last.background_ns - first.background_ns > _BACKGROUND_SHARE * self.watched_ns

    def observation(self, paces: tuple[float, ...], *, background: bool) -> Observation:
        listing, ended, started = self.turn.listing, self.turn.ended, self.started
        assert ended is not None
        if unmeasured := observations.failure(listing.name, ended, self._fault):
            return Observation(unmeasured)
        done = ended.finished
        assert done is not None
        assert started is not None
        if self.conditions.once:
            seconds = max(1, started.first_call_ns) / 1e9
            self._wall_seconds, self._cpu_seconds, self._iterations = [seconds], [0], 1
        wall_seconds = statistics.median(self._wall_seconds)
        metrics = observations.metrics_of(done.counters)
        rates = [
            (ITEMS_PER_SECOND, done.items, "items/s"),
            (BYTES_PER_SECOND, done.size_bytes, "B/s"),
        ]
        for name, total, unit in rates:
            if total is not None:
                metrics[name] = Metric(total / done.iterations / wall_seconds, unit)
        costs = {
            quantities.SETUP: Metric(max(0, started.setup_ns) / 1e9, "", "lower"),
            quantities.FIRST_CALL: Metric(max(0, started.first_call_ns) / 1e9, "", "lower"),
            quantities.PAGE_FAULTS: Metric(self._page_faults / self._iterations, "", "lower"),
        }
        if self.traced:
            traced = max(reply.traced_bytes for reply in self.traced)
            resident = max(
                started.resident_bytes, *(traced.resident_bytes for traced in self.traced)
            )
            peak = resident if resident - traced > _LEAST_RESIDENT_GROWTH else traced
            if self._childrens_bytes > _LEAST_RESIDENT_GROWTH:
                peak += self._childrens_bytes
            metrics[PEAK_MEMORY] = Metric(peak, "B", "lower")
            costs[quantities.TRACED_MEMORY] = Metric(traced, "B", "lower")
            costs[quantities.LEAK] = Metric(self._leak_bytes(), "B", "lower")
        result = CaseResult(
            listing.name,
            wall_seconds=wall_seconds,
            samples=(tuple(self._wall_seconds),),
            paces=paces,
            cpu_seconds=statistics.median(self._cpu_seconds),
            iterations=self._iterations,
            message=done.warning,
            label=done.label,
            metrics=metrics,
            first_call_seconds=started.elapsed_ns / 1e9,
            output_digest=done.output_digest,
            answers=done.answers,
            costs=costs,
        )
        has_threads = self.conditions.threads > 1 or background
        scatters = self.discounts_waiting and has_threads and not listing.manual_time
        cpu_samples = tuple(self._cpu_seconds) if scatters and self._is_cpu_bound() else ()
        passing_seconds = (self.spare_ns + sum(reply.elapsed_ns for reply in self.traced)) / 1e9
        return Observation(result, self.watched_ns / 1e9, cpu_samples, background, passing_seconds)

    def _ask(self, request: Time) -> Timed | None:
        self.turn.worker.send(request)
        return self.listen()

    def _leak_bytes(self) -> float:
        """Return the growth in each iteration that held between every two inspections."""
        rates = []
        marks = zip(self.footprints, self._iterations_at_footprints, strict=True)
        for (before, first), (after, last) in itertools.pairwise(marks):
            allocated = after.allocated_bytes - before.allocated_bytes
            resident = after.resident_bytes - before.resident_bytes
            growth = max(
                allocated if allocated > _LEAST_ALLOCATED_GROWTH else 0,
                resident if resident > _LEAST_RESIDENT_GROWTH else 0,
            )
            rates += [growth / (last - first)] if last > first else []
        return min(rates)

    def _is_cpu_bound(self) -> bool:
        """Even on crowded cores, work that never sleeps runs for a good part of its time."""
        cpu = self._cpu_seconds
        return min(cpu) > 0 and 5 * statistics.median(cpu) > min(self._wall_seconds)
