"""Times one case in one process of each side, in short alternating slices."""

import math
import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from kernelgate.measure.pace import Pace
from kernelgate.worker.protocol import Message

# Short enough for most slices to fit between two preemptions, and for both sides to meet the
# same state of the machine.
SLICE_NS = 1_000_000
SLICES = 16
CONTROL_SLICES = 6
# A slow case gets fewer slices, so that it takes about this long in each process.
CASE_NS = 250_000_000
_LONG_NS = 50_000_000
# Time spent paused may be this many times a slice before it shortens the slice.
_PAUSE_FACTOR = 5
# Ten seconds' worth at one cycle each; a loop that is still short then does nothing.
_MOST_ITERATIONS = 1 << 35


class Peer(Protocol):
    """What sampling needs of a worker."""

    def pin(self, cores: Collection[int]) -> None: ...
    def has_children(self) -> bool: ...
    def send(self, kind: str, **fields: Any) -> None: ...
    def receive(self) -> Message: ...


@dataclass
class Sampler:
    """One side's part in a case. `ending` is the worker's last reply, once the case is over."""

    worker: Peer
    name: str
    slowdown: float = 0.0  # calibration's extra work, as a fraction
    ending: Message | None = None
    first_call_seconds: float | None = None
    wall_seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    timed_iterations: int = 0
    peak_bytes: int | None = None
    pace_seconds: float = 0.0
    fault: str = ""  # found by the driver, in a case that thinks all is well

    @property
    def running(self) -> bool:
        return self.ending is None and not self.fault

    def ask(self, kind: str, **fields: Any) -> Message | None:
        self.worker.send(kind, **fields)
        return self.listen()

    def listen(self) -> Message | None:
        """The next reply, or None if it ended the case."""
        reply = self.worker.receive()
        if reply["kind"] in ("slice", "weight"):
            return reply
        self.ending = reply
        return None

    def iteration_ns(self) -> float:
        """Warm up, and find how long an iteration keeps the worker."""
        iterations = 1
        estimates: list[float] = []
        while reply := self.ask("time", iterations=iterations, busy_ns=0):
            busy_ns = max(1, reply["elapsed_ns"] - reply["queued_ns"])
            if 0 < reply["wall_ns"] < busy_ns:
                busy_ns = max(reply["wall_ns"] - reply["queued_ns"], busy_ns / _PAUSE_FACTOR)
            if busy_ns < SLICE_NS / 4:
                estimates = []
                iterations = math.ceil(iterations * min(30, SLICE_NS / 2 / busy_ns))
                if iterations > _MOST_ITERATIONS:
                    if reply["wall_ns"] > _LONG_NS > reply["elapsed_ns"]:
                        return SLICE_NS  # its manual time is simulated, and any count will do
                    self.fault = (
                        "its time does not grow with the iterations: run each batch's count, and "
                        "keep the work with do_not_optimize"
                    )
                    break
            else:
                # One long slice may be a hiccup, or the compilation of a second code path.
                estimates.append(busy_ns / iterations)
                if len(estimates) == 2 or (iterations == 1 and self._slow_as_at_first(busy_ns)):
                    return float(min(estimates))
        return math.inf

    def time_slice(self, iterations: int, typical_ns: float, *, crowded: bool) -> None:
        extra, fraction = divmod(iterations * self.slowdown, 1)
        reply = self.ask(
            "time", iterations=iterations + int(extra), busy_ns=round(fraction * typical_ns)
        )
        if reply is None:
            return
        wall_ns, cpu_ns = reply["wall_ns"], reply["cpu_ns"]
        if not (math.isfinite(wall_ns) and wall_ns > 0):
            self.fault = f"its time was {wall_ns / 1e9:g} s; a time must be positive and finite"
            return
        # Leave out what the scheduler gave to other programs. Sleeping and waiting still count,
        # and so does time that the case's own threads took.
        if crowded:
            wall_ns -= max(0, min(reply["queued_ns"], wall_ns - max(cpu_ns, 1)))
        self.wall_seconds.append(wall_ns / iterations / 1e9)
        self.cpu_seconds.append(cpu_ns / iterations / 1e9)
        self.timed_iterations += iterations

    def is_cpu_bound(self) -> bool:
        """Even on crowded cores, work that never sleeps runs for a good part of its time."""
        ran = min(self.cpu_seconds, default=0) > 0
        return ran and 5 * statistics.median(self.cpu_seconds) > min(self.wall_seconds)

    def _slow_as_at_first(self, busy_ns: float) -> bool:
        return _LONG_NS < busy_ns <= 2e9 * (self.first_call_seconds or 0)


@dataclass(frozen=True)
class Conditions:
    """How one case is to be run in one round."""

    cores: Sequence[int]  # all that are allowed; the case gets the first `threads`
    threads: int
    verifying: bool = False
    weighing: bool = False
    control: bool = False
    crowded: bool = False  # other programs were using its cores before it began


def sample(samplers: Sequence[Sampler], conditions: Conditions) -> None:
    """Take every sampler from set-up to its ending. One that fails leaves the others to go on."""

    def start(sampler: Sampler) -> None:
        sampler.worker.send(
            "start", name=sampler.name, control=conditions.control, verifying=conditions.verifying
        )

    _together(samplers, conditions, start, _record_first_call)
    cores = conditions.cores[: conditions.threads]
    for sampler in samplers:
        sampler.worker.pin(cores)
    pace = Pace(cores)
    waiting_left_out = _alternate(samplers, conditions, pace)
    pace_seconds = pace.conclude(contended=conditions.crowded and not waiting_left_out)
    for sampler in samplers:
        sampler.pace_seconds = pace_seconds
    # A traced iteration is many times slower, so a slow case is weighed in one process only.
    slow = any(min(sampler.wall_seconds, default=0) * 1e9 > CASE_NS for sampler in samplers)
    if conditions.weighing and (conditions.verifying or not slow):
        weighed = [sampler for sampler in samplers if sampler.running]
        _together(weighed, conditions, lambda sampler: sampler.worker.send("weigh"), _record_peak)
    waiting = [sampler for sampler in samplers if sampler.ending is None]
    _together(waiting, conditions, lambda sampler: sampler.worker.send("finish"))


def _record_first_call(sampler: Sampler, reply: Message) -> None:
    sampler.first_call_seconds = reply["elapsed_ns"] / 1e9


def _record_peak(sampler: Sampler, reply: Message) -> None:
    sampler.peak_bytes = reply["peak_bytes"]


def _together(
    samplers: Sequence[Sampler],
    conditions: Conditions,
    request: Callable[[Sampler], None],
    record: Callable[[Sampler, Message], None] = lambda sampler, reply: None,
) -> None:
    """Untimed steps run side by side, on different cores where there are enough."""
    cores = [*conditions.cores, *conditions.cores]
    for index, sampler in enumerate(samplers):
        first = index * conditions.threads % len(conditions.cores)
        sampler.worker.pin(cores[first : first + conditions.threads])
        request(sampler)
    for sampler in samplers:
        if reply := sampler.listen():
            record(sampler, reply)


def _alternate(samplers: Sequence[Sampler], conditions: Conditions, pace: Pace) -> bool:
    """Time the slices. Returns whether all their waiting for a core was left out."""
    costs = [(sampler, sampler.iteration_ns()) for sampler in samplers if sampler.running]
    costs = [(sampler, cost_ns) for sampler, cost_ns in costs if sampler.running]
    if not costs:
        return False
    least_ns, most_ns = min(cost for _, cost in costs), max(cost for _, cost in costs)
    # Equal counts give both sides the same overhead for each slice, unless they are far apart.
    counts = [
        (sampler, max(1, round(SLICE_NS / (least_ns if cost_ns < 3 * least_ns else cost_ns))))
        for sampler, cost_ns in costs
    ]
    most_slices = CONTROL_SLICES if conditions.control else SLICES
    slices = max(2, min(most_slices, int(CASE_NS / most_ns)))
    unslowed = next((sampler for sampler, _ in costs if not sampler.slowdown), None)
    # On a free core, or beside a child, whatever the case waits behind may be working for it.
    crowded = conditions.crowded and not any(sampler.worker.has_children() for sampler in samplers)
    by_cpu = crowded and conditions.threads > 1
    # ABAB, not ABBA: every slice then finds the caches as the other side left them. With ABBA
    # half of them found their own data, and memory-bound ratios spread twice as widely.
    for _ in range(slices):
        recent = []
        if unslowed:
            recent = (unslowed.cpu_seconds if by_cpu else unslowed.wall_seconds)[-5:]
        typical_ns = statistics.median(recent) * 1e9 if recent else least_ns
        for sampler, iterations in counts:
            if sampler.running:
                sampler.time_slice(iterations, typical_ns, crowded=crowded)
        if len(samplers) == 1:  # two sides are each other's control, and nothing comes between them
            pace.read()
    return crowded and conditions.threads == 1
