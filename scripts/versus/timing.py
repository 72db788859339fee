"""Interleaved timing of our loop and its peers."""

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

Loop = Callable[[int], object]
"""Does the work under test the given number of times."""

# Long enough to hide the call into a compiled loop, short enough that drift hits all sides alike.
_SLICE_SECONDS = 0.004


@dataclass(frozen=True)
class Timing:
    """The median seconds per unit of work of both sides of one race."""

    peer: str
    our_seconds: float
    peer_seconds: float

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.our_seconds

    def per(self, units: float) -> "Timing":
        """The same race per node, element or other part of an iteration."""
        return Timing(self.peer, self.our_seconds / units, self.peer_seconds / units)


def repeat(call: Callable[[], object]) -> Loop:
    """A Python loop around `call`."""

    def loop(count: int) -> None:
        for _ in itertools.repeat(None, count):
            call()

    return loop


def race(
    ours: Loop,
    peers: Mapping[str, Loop],
    *,
    seconds: float = 0.5,
    min_rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, Timing]:
    """Warm up, then run slices of every side in turn for `seconds` and at least `min_rounds`."""
    loops = [ours, *peers.values()]
    counts = [_calibrate(loop, clock) for loop in loops]
    samples: list[list[float]] = [[] for _ in loops]
    order = list(range(len(loops)))
    gc.disable()
    try:
        deadline = clock() + seconds
        while len(samples[0]) < min_rounds or clock() < deadline:
            for side in order:
                samples[side].append(_time(loops[side], counts[side], clock) / counts[side])
            order.reverse()
    finally:
        gc.enable()
    our_seconds, *peer_seconds = map(statistics.median, samples)
    return {
        peer: Timing(peer, our_seconds, theirs)
        for peer, theirs in zip(peers, peer_seconds, strict=True)
    }


def fastest(timings: Iterable[Timing]) -> Timing:
    """The peer at its best, out of several settings in one race."""
    return min(timings, key=lambda timing: timing.peer_seconds)


def geometric_mean(timings: Iterable[Timing], peer: str) -> Timing:
    """A family of races as one, in which each counts equally whatever its size."""
    family = list(timings)
    return Timing(
        peer,
        statistics.geometric_mean(timing.our_seconds for timing in family),
        statistics.geometric_mean(timing.peer_seconds for timing in family),
    )


def _time(loop: Loop, count: int, clock: Callable[[], float]) -> float:
    start = clock()
    loop(count)
    return clock() - start


def _calibrate(loop: Loop, clock: Callable[[], float]) -> int:
    loop(1)  # compiles, and touches memory
    count = 1
    while (elapsed := _time(loop, count, clock)) < _SLICE_SECONDS / 4:
        count *= 4
        if count > 1 << 40:
            raise RuntimeError("a loop takes no time: its work was optimised away")
    return max(1, round(count * _SLICE_SECONDS / elapsed))
