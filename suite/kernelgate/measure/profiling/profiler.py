"""Takes fresh workers of every side through one case: timed in turn, then sampled in turn.

Sampling slows a process, so the time of an iteration is taken without it. The samples only say
how that time is divided.
"""

import contextlib
import dataclasses
import math
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from kernelgate.errors import KernelgateError
from kernelgate.judge.profiles import Function, Profile
from kernelgate.measure.client import Worker
from kernelgate.measure.cores import usable_cores
from kernelgate.measure.pool import WorkerNeeds, WorkerPool
from kernelgate.measure.profiling import addresses, spy
from kernelgate.measure.profiling.assembly import instructions
from kernelgate.measure.profiling.sources import Sources
from kernelgate.measure.profiling.stacks import StackReader
from kernelgate.measure.runner import Listing, SideRunner
from kernelgate.measure.scratch import with_scratch
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import protocol
from kernelgate.worker.protocol import Ended, Expose, Exposed, Reply, Request, Timed

_SLICE_SECONDS = 0.005
_TIMING_SECONDS = 0.15  # of each side, in each pair
_TRIAL_SECONDS = 0.15
_TRIAL_RATE = 200
_RATES = (20, 8000)
# Samples come at random, so a process from which only a few are expected may give none.
_LEAST_SAMPLES = 20
# The share of its time for which unwinding may hold a process. Sleep goes on meanwhile and work
# does not, so a case that waits would seem to wait less.
_HELD_SHARE, _HELD_SHARE_IF_WAITING = 0.5, 0.04
# The share of the time for sampling addresses alone, in a case that is mostly numba's code.
_ADDRESS_SHARE = 0.6
_MOST_ITERATIONS = 1 << 35

_Reply = TypeVar("_Reply", bound=Reply)


class OutOfTime(KernelgateError):
    """The profiler's deadline has passed."""


@dataclass(frozen=True)
class Sampling:
    seconds: float
    native: bool = False  # also where there is no compiled code of the project's own
    by_line: bool = False


@dataclass
class _Cost:
    iterations: int = 0
    seconds: float = 0.0  # without waiting for a core
    cpu_seconds: float = 0.0
    paused_seconds: float = 0.0

    @property
    def each_seconds(self) -> float:
        return self.seconds / self.iterations


class Profiler:
    """Profiles one side, or two side by side. Leaving the `with` block ends every worker."""

    def __init__(self, project: Project, sides: Sequence[Side]) -> None:
        self._folders = contextlib.ExitStack()
        self.runners = [
            SideRunner(self._folders.enter_context(with_scratch(side)), project) for side in sides
        ]
        self.sources = list(map(Sources, sides))
        self._is_out_of_time = False
        self._alarm: threading.Timer | None = None
        self._pool = WorkerPool(self.runners, random.Random())
        self._turns: list[_Turn] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if self._alarm:
            self._alarm.cancel()
        with self._folders:
            self._pool.close(graceful=error_type is None)

    def stop_after(self, seconds: float) -> None:
        """Have OutOfTime raised then. Only the first such limit counts."""
        if seconds <= 0:
            self._is_out_of_time = True
            self._check_time()
        if self._alarm is None:
            self._alarm = threading.Timer(seconds, self._interrupt)
            self._alarm.start()

    def discover(self) -> list[dict[str, Listing]]:
        return self._pool.discover()

    def profiles(self, listings: Sequence[Listing], sampling: Sampling) -> Iterator[list[Profile]]:
        """Set the case up, and return endless profiles of each side, from fresh processes."""
        options, is_compiled = self._try_out(listings, sampling)
        return self._profiles(listings, sampling, options, _ADDRESS_SHARE * is_compiled)

    def assembly(self, side: int, function: Function) -> list[str]:
        """Return the machine code that the latest process ran most for a compiled function."""
        return instructions(self._turns[side].assembly(function))

    def _profiles(
        self,
        listings: Sequence[Listing],
        sampling: Sampling,
        options: spy.Options,
        address_share: float,
    ) -> Iterator[list[Profile]]:
        order = list(range(len(listings)))
        seconds = sampling.seconds * (1 - address_share)
        while True:
            turns = self._start(listings, audit=False)
            self._time(turns)
            for index in order:
                turns[index].sample(seconds, _often_enough(options, seconds))
                if address_share:
                    turns[index].sample_addresses(sampling.seconds * address_share)
            order.reverse()
            profiles = [
                turn.profile(sources, options, by_line=sampling.by_line)
                for turn, sources in zip(turns, self.sources, strict=True)
            ]
            for turn in turns:
                turn.finish()
            yield profiles
            options = _affordable(options, turns)

    def _try_out(self, listings: Sequence[Listing], sampling: Sampling) -> tuple[spy.Options, bool]:
        """Compile the case and check what it reads.

        Return how it can be sampled, and whether addresses alone would tell much.
        """
        turns = self._start(listings, audit=True)
        native = sampling.native or (
            spy.CAN_UNWIND and any(turn.has_machine_code() for turn in turns)
        )
        options = spy.Options(_TRIAL_RATE, native)
        self._time(turns)
        turns[-1].sample(_TRIAL_SECONDS, options)
        is_compiled = native and turns[-1].is_mostly_compiled(self.sources[-1])
        for turn in turns:
            turn.finish()
        return _affordable(options, turns), is_compiled

    def _start(self, listings: Sequence[Listing], *, audit: bool) -> list["_Turn"]:
        self._check_time()
        if self._turns:  # Those that listed the cases are fresh, and others are not.
            self._pool.retire()
        cores = usable_cores()
        claims = [
            len(cores) if isinstance(listing.threads, str) else listing.threads
            for listing in listings
        ]
        threads = min(len(cores), max(claims))
        workers = self._pool.workers(
            WorkerNeeds(threads, frozenset(listing.file for listing in listings), audit)
        )
        self._turns = [
            _Turn(runner.side, worker, listing, threads, self._check_time)
            for runner, worker, listing in zip(self.runners, workers, listings, strict=True)
        ]
        for turn in self._turns:
            turn.enter()
        for turn in self._turns:
            turn.start()
        for turn in self._turns:
            turn.await_first_call()
        is_auto = all(listing.threads == "auto" for listing in listings)
        if is_auto and not any(turn.is_parallel for turn in self._turns):
            threads = 1
        for turn in self._turns:
            turn.worker.pin(cores[:threads])
            turn.warm_up()
        return self._turns

    def _time(self, turns: Sequence["_Turn"]) -> None:
        while max(turn.timed.seconds for turn in turns) < _TIMING_SECONDS:
            for turn in turns:
                turn.time_slice()

    def _interrupt(self) -> None:
        """A set-up or an iteration may take any time, so the workers are not waited for."""
        self._is_out_of_time = True
        for turn in self._turns:
            turn.worker.tree.kill()

    def _check_time(self) -> None:
        if self._is_out_of_time:
            raise OutOfTime("the time for profiling ran out")


def _affordable(options: spy.Options, turns: Sequence["_Turn"]) -> spy.Options:
    """Both sides get one rate, so that they are disturbed alike."""
    if not options.native:  # Python alone is read without stopping the worker.
        return dataclasses.replace(options, rate=_RATES[1])
    waits = any(turn.timed.cpu_seconds < 0.9 * turn.timed.seconds for turn in turns)
    share = _HELD_SHARE_IF_WAITING if waits else _HELD_SHARE
    rate = share / max(turn.sample_seconds for turn in turns)
    return dataclasses.replace(options, rate=round(min(max(rate, _RATES[0]), _RATES[1])))


def _often_enough(options: spy.Options, seconds: float) -> spy.Options:
    rate = min(math.ceil(_LEAST_SAMPLES / seconds), _RATES[1])
    return dataclasses.replace(options, rate=max(options.rate, rate))


class _Turn:
    """One worker's part in a case. It is stopped whenever it is not asked for something."""

    def __init__(
        self,
        side: Side,
        worker: Worker,
        listing: Listing,
        threads: int,
        check_time: Callable[[], None],
    ) -> None:
        self.worker = worker
        self.timed = _Cost()
        self.is_parallel = True  # until its first call shows otherwise
        self.sample_seconds = 1e-9  # for which the sampler held it each time
        self._side = side
        self._listing = listing
        self._start = protocol.Start(threads)
        self._check_time = check_time
        self._iterations = 1  # in a slice
        self._exposed = Exposed(0)
        self._threads: list[spy.Thread] = []
        self._addresses: Counter[int] = Counter()
        self._reader: StackReader | None = None

    def enter(self) -> None:
        """The worker is fresh, and runs only this case, so it need not fork."""
        listing = self._listing
        request = protocol.Prepare(listing.name, timeout_seconds=listing.timeout_seconds)
        self.worker.prepare(request, listing.file)
        prepared = self._receive(protocol.Prepared)
        self._checked(prepared.ended, Ended)
        forks_first = prepared.has_precomputation and prepared.can_fork
        self._checked(self.worker.enter(fork=forks_first) or Ended(), Ended)
        if prepared.has_precomputation:
            self._ask(protocol.Precompute(), Ended)
        if forks_first:
            self.worker.ask_to_leave()
            self.worker.await_leaving()
            self._checked(self.worker.enter(fork=False) or Ended(), Ended)

    def start(self) -> None:
        self._check_time()
        self.worker.send(self._start)

    def await_first_call(self) -> None:
        if self._listing.self_timed:
            self._await_reports()
        else:
            self.is_parallel = self._receive(protocol.Started).is_parallel
        self._exposed = self._ask(Expose(os.getpid()), Exposed)
        self.worker.suspend()

    def has_machine_code(self) -> bool:
        """Tell whether numba has compiled anything, or a binary of the project is loaded."""
        if self._exposed.symbols:
            return True
        home = os.path.join((self._side.installed or self._side.root).resolve(), "")
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{self._exposed.pid}/maps").read_bytes().splitlines():
                _, rights, *_, path = os.fsdecode(line).split(maxsplit=5)
                is_environment = "-packages/" in path or "/bin/python" in path
                if "x" in rights and path.startswith(home) and not is_environment:
                    return True
        return False

    def warm_up(self) -> None:
        while not self._listing.self_timed and self._iterations < _MOST_ITERATIONS:
            cost = _Cost()
            self._run_slice(cost)
            growth = _SLICE_SECONDS / max(cost.seconds, _SLICE_SECONDS / 30)
            self._iterations = math.ceil(self._iterations * growth)
            if growth < 2:
                break
        self.worker.suspend()

    def time_slice(self) -> None:
        self._run_slice(self.timed)
        self.worker.suspend()

    def sample(self, seconds: float, options: spy.Options) -> None:
        self.worker.tree.resume()
        with spy.sampling(self._exposed.pid, options) as self._threads:
            cost = self._run_for(seconds)
        self.worker.suspend()
        count = max((thread.total() for thread in self._threads), default=0)
        held_seconds = cost.seconds - cost.iterations * self.timed.each_seconds
        self.sample_seconds = max(held_seconds, 0.02 * cost.seconds) / max(1, count)

    def sample_addresses(self, seconds: float) -> None:
        self.worker.tree.resume()
        with addresses.sampling(self._exposed.pid, seconds) as counts:
            cost = self._run_for(seconds)
        self.worker.suspend()
        # Addresses miss waiting and the kernel's work, which would be spread over every function.
        if counts.total() * addresses.period_ns(seconds) / 1e9 > 0.9 * cost.seconds:
            self._addresses = counts

    def is_mostly_compiled(self, sources: Sources) -> bool:
        """An address says nothing of other threads, nor of whether the case's clock is running."""
        is_plain = len(self._threads) == 1 and not self._listing.self_timed
        if not is_plain or self.timed.paused_seconds > 0.05 * self.timed.seconds:
            return False
        reader = StackReader(sources, self._exposed.symbols, native=True, by_line=False)
        samples = reader.read(self._threads, in_slices=True)
        compiled = sum(count for stack, count in samples.stacks.items() if stack[-1].compiled)
        return compiled > samples.ticks / 2 and addresses.can_sample(self._exposed.pid)

    def profile(self, sources: Sources, options: spy.Options, *, by_line: bool) -> Profile:
        exposed = self._ask(Expose(os.getpid()), Exposed)  # more may have been compiled
        self._reader = StackReader(sources, exposed.symbols, native=options.native, by_line=by_line)
        idle = {*self._exposed.idle_lines, *exposed.idle_lines}
        samples = self._reader.read(
            self._threads, in_slices=not self._listing.self_timed, idle=idle
        )
        if not samples.stacks:
            raise KernelgateError(f"py-spy took no samples of {self._listing.name}")
        seconds = self.timed.seconds - (0 if samples.has_pauses else self.timed.paused_seconds)
        finer = self._addresses.total()
        stacks = self._reader.refined(samples, self._addresses) if finer else samples.stacks
        return Profile(seconds / self.timed.iterations, samples.ticks, stacks, finer)

    def finish(self) -> None:
        if not self._listing.self_timed:
            self._ask(protocol.Finish(), Ended)

    def assembly(self, function: Function) -> str:
        if not (self._reader and (symbols := self._reader.symbols_of.get(function))):
            return ""
        [(symbol, _)] = symbols.most_common(1)
        return self._ask(Expose(os.getpid(), [symbol]), Exposed).assembly.get(symbol, "")

    def _run_for(self, seconds: float) -> _Cost:
        cost, began = _Cost(), time.monotonic()
        while time.monotonic() - began < seconds:
            self._run_slice(cost)
        return cost

    def _run_slice(self, cost: _Cost) -> None:
        if self._listing.self_timed:
            began = time.perf_counter()
            self.start()
            reports = self._await_reports()
            cost.seconds += time.perf_counter() - began
            cost.cpu_seconds = cost.seconds
            cost.iterations += max(1, sum(report.iterations for report in reports))
            return
        timed = self._ask(protocol.Time(self._iterations), Timed)
        own_ns = max(timed.elapsed_ns - timed.queued_ns, min(timed.cpu_ns, timed.elapsed_ns), 1)
        timed_share = 1 if self._listing.manual_time else timed.wall_ns / max(1, timed.elapsed_ns)
        cost.seconds += own_ns / 1e9
        cost.paused_seconds += own_ns * max(0, 1 - timed_share) / 1e9
        # The CPU clock stops in pauses, which are taken to be spent like the rest.
        cost.cpu_seconds += timed.cpu_ns / max(timed_share, 1e-9) / 1e9
        cost.iterations += self._iterations

    def _await_reports(self) -> list[protocol.Reported]:
        reports = []
        while isinstance(reply := self.worker.receive(), protocol.Interim):
            reports.append(reply.report)
            if reply.has_loop:
                self.worker.send(protocol.Finish())
        return [*reports, *(self._checked(reply, Ended).reports or ())]

    def _ask(self, request: Request, kind: type[_Reply]) -> _Reply:
        self.worker.send(request)
        return self._receive(kind)

    def _receive(self, kind: type[_Reply]) -> _Reply:
        return self._checked(self.worker.receive(), kind)

    def _checked(self, reply: Reply, kind: type[_Reply]) -> _Reply:
        self._check_time()
        problem = reply.error or reply.skip_reason if isinstance(reply, Ended) else None
        if problem is not None or not isinstance(reply, kind):
            raise KernelgateError(
                f"{self._listing.name} did not run in the {self._side.label}: {problem}"
            )
        return reply
