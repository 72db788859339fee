"""Times a case that loops over its State, in short slices that the sides run in turn."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

from kernelgate.judge.pairs import Observation
from kernelgate.measure.alternation import Conditions, Peer, Turn
from kernelgate.measure.alternation.sampler import SLICE_NS, Sampler
from kernelgate.measure.pace import Pace
from kernelgate.results.model import CaseResult
from kernelgate.worker.protocol import Finish, Inspect, Trace

SLICES = 12
USUAL_WATCH_SECONDS = SLICES * SLICE_NS / 1e9
_FEW_SLICES = 6
# A longer watch takes longer slices, and no more than this many.
_MOST_SLICES = 48
# Pauses, such as a set-up before every call, may make a watch only this many times as long.
_MOST_STRETCH = 2
# A slow case gets fewer slices, so that it takes about this long in each process.
CASE_NS = 60_000_000
# From here on the warm-up's last call counts as a slice, and then as the only one.
_SLOW_CALL_NS, _VERY_SLOW_CALL_NS = 250_000_000, 1_000_000_000
# Several of the interpreter's switch intervals, so that another thread gets its usual share.
_BACKGROUND_SLICE_NS = 20_000_000
# Both sides trace the same iterations, since those may differ in size.
_TRACED_BATCHES = (1, 7, 24)
_TRACING_NS = 4_000_000


def measure(turns: Sequence[Turn], conditions: Conditions) -> list[list[Observation]]:
    """Take every side from set-up to its end. One that fails leaves the others to go on."""
    samplers = [Sampler(turn, conditions) for turn in turns]
    _together(samplers, conditions, lambda sampler: sampler.turn.start(conditions))
    if conditions.once:
        return _finish(samplers, conditions, (), background=False)
    if conditions.tracing:
        _trace_memory(samplers)
    if conditions.narrows and not any(
        sampler.started and sampler.started.is_parallel for sampler in samplers
    ):
        conditions = dataclasses.replace(conditions, threads=1)
        for sampler in samplers:
            sampler.conditions = conditions
    cores = conditions.cores[: conditions.threads]
    for turn in turns:
        turn.worker.pin(cores)
    pace = Pace(cores)
    background = conditions.background
    _alternate(samplers, conditions, pace, background=background)
    if not background and any(sampler.has_background_work() for sampler in samplers):
        background = True
        _alternate(samplers, conditions, pace, background=True)
    contended = conditions.crowded and (conditions.threads > 1 or not samplers[0].discounts_waiting)
    paces = pace.conclude(contended=contended, paired=len(turns) > 1)
    return _finish(samplers, conditions, paces, background=background)


def is_slow(result: CaseResult) -> bool:
    """Return whether each timed call took so long that one for warming up is not worth its time."""
    seconds = (sample for group in result.samples for sample in group)
    return min(seconds, default=0) * 1e9 >= _SLOW_CALL_NS


def _finish(
    samplers: Sequence[Sampler],
    conditions: Conditions,
    paces: tuple[float, ...],
    *,
    background: bool,
) -> list[list[Observation]]:
    waiting = [sampler for sampler in samplers if sampler.turn.ended is None]
    _together(waiting, conditions, lambda sampler: sampler.turn.worker.send(Finish()))
    return [[sampler.observation(paces, background=background)] for sampler in samplers]


def spread(workers: Sequence[Peer], conditions: Conditions) -> None:
    """Put the sides on different cores for an untimed step, where there are enough."""
    cores = [*conditions.cores, *conditions.cores]
    for index, worker in enumerate(workers):
        first = index * conditions.threads % len(conditions.cores)
        worker.pin(cores[first : first + conditions.threads])


def _together(
    samplers: Sequence[Sampler], conditions: Conditions, request: Callable[[Sampler], None]
) -> None:
    spread([sampler.turn.worker for sampler in samplers], conditions)
    for sampler in samplers:
        request(sampler)
    for sampler in samplers:
        sampler.listen()


def _trace_memory(samplers: Sequence[Sampler]) -> None:
    running = [sampler for sampler in samplers if sampler.running]
    for iterations in _TRACED_BATCHES:
        with contextlib.ExitStack() as watches:
            for sampler in running:
                watches.enter_context(sampler.watching_children())
                sampler.turn.worker.send(Trace(iterations))
            for sampler in running:
                sampler.listen()
        running = [sampler for sampler in running if sampler.running]
        if any(4 * sampler.traced[-1].elapsed_ns > _TRACING_NS for sampler in running):
            return


def _alternate(
    samplers: Sequence[Sampler], conditions: Conditions, pace: Pace, *, background: bool
) -> None:
    for sampler in samplers:
        sampler.restart(suspending=background)
    costs = [(sampler, sampler.iteration_ns()) for sampler in samplers if sampler.running]
    costs = [(sampler, cost_ns) for sampler, cost_ns in costs if sampler.running]
    if not costs:
        return
    least_ns, most_ns = min(cost for _, cost in costs), max(cost for _, cost in costs)
    watch_ns = conditions.seconds * 1e9
    timed_ns = watch_ns * min(1, _MOST_STRETCH / min(sampler.stretch for sampler, _ in costs))
    slice_ns = max(_BACKGROUND_SLICE_NS if background else SLICE_NS, timed_ns / _MOST_SLICES)
    usual = _FEW_SLICES if samplers[0].turn.listing.control else SLICES
    case_ns = 2 * CASE_NS if background else CASE_NS
    # A leak shows only over several calls, and calibration must add its work to each.
    is_plain = not conditions.tracing and not any(sampler.turn.slowdown for sampler in samplers)
    # Only an earlier round can tell a slow call from the compilation of a second code path.
    is_known = conditions.slow and least_ns >= _SLOW_CALL_NS
    reuses = is_plain and is_known and all(sampler.warm_call for sampler, _ in costs)
    fewest_if_reusing = 1 if least_ns >= _VERY_SLOW_CALL_NS else 2
    fewest = fewest_if_reusing if reuses else 2
    if least_ns >= _SLOW_CALL_NS and not reuses:  # Each side makes three calls now.
        samplers[0].spare_ns = (3 - fewest_if_reusing) * sum(cost for _, cost in costs)
    slices = max(fewest, min(usual, int(case_ns / max(most_ns, slice_ns))))
    slices = max(slices, min(_MOST_SLICES, math.ceil(timed_ns / max(most_ns, slice_ns))))
    slice_ns = max(slice_ns, timed_ns / slices)
    # Equal counts give both sides the same overhead for each slice, unless they are far apart.
    counts = [
        (sampler, max(1, round(slice_ns / (least_ns if cost_ns < 3 * least_ns else cost_ns))))
        for sampler, cost_ns in costs
    ]
    unslowed = next((sampler for sampler, _ in costs if not sampler.turn.slowdown), None)
    _inspect(samplers, memory=conditions.tracing)
    discounts = conditions.crowded and _wait_alike(samplers)
    for sampler in samplers:
        sampler.discounts_waiting = discounts
    # ABAB, not ABBA: every slice then finds the caches as the other side left them. With ABBA
    # half of them found their own data, and memory-bound ratios spread twice as widely.
    for done in range(1, 2 * slices + 1):
        recent = unslowed.recent_seconds() if unslowed else []
        typical_ns = statistics.median(recent) * 1e9 if recent else least_ns
        for sampler, iterations in counts:
            if reuses and done == 1 and sampler.warm_call:
                sampler.add_slice(sampler.warm_call, 1)
            else:
                sampler.time_slice(iterations, typical_ns)
        if len(samplers) == 1:  # nothing comes between two sides
            pace.read()
        if conditions.tracing and done == slices // 2:
            _inspect(samplers, memory=True)
        if done >= slices and all(
            sampler.watched_ns >= watch_ns for sampler in samplers if sampler.running
        ):
            break
    settle = conditions.threads > 1 and not background
    _inspect(samplers, memory=conditions.tracing, settle=settle)
    if conditions.tracing:
        for sampler in samplers:
            sampler.confirm_leak()


def _wait_alike(samplers: Sequence[Sampler]) -> bool:
    """Tell whether it is fair to leave out the time for which each main thread waited for a core.

    Beside a child, whatever it waits behind may be working for it. And a side that hands its work
    to threads would be left with their waiting, while the other side's was forgiven.
    """
    started = [sampler.started for sampler in samplers if sampler.started]
    has_children = any(
        footprint.has_children for sampler in samplers for footprint in sampler.footprints
    )
    has_children |= any(sampler.has_children and sampler.is_parallel for sampler in started)
    return not has_children and len({sampler.is_parallel for sampler in started}) < 2


def _inspect(samplers: Sequence[Sampler], *, memory: bool, settle: bool = False) -> None:
    for sampler in samplers:
        sampler.inspect(Inspect(memory, settle=settle))
