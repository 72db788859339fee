"""Plays the paired gate's statistics on drawn log-ratios, with no measuring."""

import bisect
import math
import random
from collections.abc import Callable, Sequence

from kernelgate.judge import intervals, stopping
from kernelgate.judge.model import CaseComparison, Verdict

DETECTION_RATE = 0.9
_TRIALS = 100
_LARGEST_PERCENT = 100


def play_case(draw: Callable[[], float], threshold: float, case_count: int) -> CaseComparison:
    """Take pairs from `draw` until the stopping rule is content."""
    log_ratios: list[float] = []
    for pairs in stopping.LOOKS:
        log_ratios += [draw() for _ in range(pairs - len(log_ratios))]
        interval = intervals.interval_of(
            intervals.across_pairs(log_ratios), threshold, stopping.false_alarm_rate(case_count)
        )
        verdict = intervals.verdict_of(interval, threshold)
        case = CaseComparison("", verdict, interval, threshold, pairs=pairs)
        if not stopping.needs_more_pairs(case, strict=False):
            break
    return case


def smallest_detectable(noise: Sequence[float], threshold: float, case_count: int) -> float | None:
    """The least slowdown, in whole percent, that 9 runs in 10 would name; None if over 100%.

    `noise` holds log-ratios of unchanged code, which are drawn again with the slowdown added.
    """

    def is_detected(percent: int) -> bool:
        generator, shift = random.Random(0), math.log1p(percent / 100)
        verdicts = [
            play_case(lambda: generator.choice(noise) + shift, threshold, case_count).verdict
            for _ in range(_TRIALS)
        ]
        return verdicts.count(Verdict.REGRESSED) >= DETECTION_RATE * _TRIALS

    percent = bisect.bisect_left(range(_LARGEST_PERCENT + 1), True, key=is_detected)
    return percent / 100 if percent <= _LARGEST_PERCENT else None
