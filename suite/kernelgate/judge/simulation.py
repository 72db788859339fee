"""Plays the paired gate on drawn pairs, with no measuring."""

import bisect
import dataclasses
import math
import random
from collections.abc import Callable, Sequence

from kernelgate.judge.model import Verdict
from kernelgate.judge.paired import Criteria, Decision, decide, needs_long_pair
from kernelgate.judge.pairs import Pair
from kernelgate.results.quantities import TIME

DETECTION_RATE = 0.9
_TRIALS = 100
_LARGEST_PERCENT = 100


def play_case(draw: Callable[[bool], Pair], criteria: Criteria) -> Decision:
    """Take pairs until the rule is content. `draw` is told whether a long one is wanted."""
    pairs: list[Pair] = []
    for look in criteria.looks():
        while len(pairs) < look:
            pairs.append(draw(needs_long_pair(pairs, criteria)))
        if not (decision := decide(pairs, criteria)).wants_more:
            break
    return decision


def slowed(pair: Pair, slowdown: float) -> Pair:
    shift = math.log1p(slowdown)
    return dataclasses.replace(
        pair,
        log_ratios={**pair.log_ratios, TIME: pair.log_ratios[TIME] + shift},
        total=pair.total + shift,
        crowded_cpu=None if pair.crowded_cpu is None else pair.crowded_cpu + shift,
    )


def smallest_detectable(noise: Sequence[Pair], criteria: Criteria) -> float | None:
    """Return the least slowdown, in whole percent, that 9 runs in 10 would name; None past 100%.

    `noise` holds pairs of unchanged code, which are drawn again with the slowdown added.
    """
    pools = {long: [pair for pair in noise if pair.long == long] or noise for long in (False, True)}

    def is_detected(percent: int) -> bool:
        generator = random.Random(0)

        def draw(long: bool) -> Pair:
            return slowed(generator.choice(pools[long]), percent / 100)

        verdicts = [play_case(draw, criteria).verdict for _ in range(_TRIALS)]
        return verdicts.count(Verdict.REGRESSED) >= DETECTION_RATE * _TRIALS

    percent = bisect.bisect_left(range(_LARGEST_PERCENT + 1), True, key=is_detected)
    return percent / 100 if percent <= _LARGEST_PERCENT else None
