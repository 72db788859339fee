"""Finds the commit that slowed a case, by measuring commits beside a good one."""

import contextlib
import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgate.errors import KernelgateError
from kernelgate.judge.intervals import across_pairs, interval_of
from kernelgate.results.model import Interval

# Yields the logarithm of the second commit's time over the first's, once for each fresh pair of
# processes, for as long as it is asked. Raises KernelgateError if either commit does not run.
Measure = Callable[[str, str], Generator[float, None, None]]

_LOOKS = (4, 6, 8, 12, 16, 24)  # after how many pairs the interval is checked
_LEAST_PAIRS_TO_CONFIRM = 6
_ATTEMPTS = 2  # one wrong turn sends a binary search astray for good


class NotSlower(KernelgateError):
    """There is no slowdown between the two ends to look for."""


@dataclass(frozen=True)
class Probe:
    """What was learnt of one commit. The interval is its time over the good commit's."""

    commit: str
    verdict: Literal["good", "bad", "skipped"]
    interval: Interval | None = None
    reason: str = ""


@dataclass(frozen=True)
class Finding:
    # Oldest first. There are several if all but the last do not run, so any may be guilty.
    suspects: tuple[str, ...]
    last_good: str
    interval: Interval  # the last suspect against `last_good`, measured afresh
    whole: Interval  # the bad end against the good end

    @property
    def confirmed(self) -> bool:
        return self.interval.low > 1


def bisect(
    commits: Sequence[str], measure: Measure, threshold: float, report: Callable[[Probe], None]
) -> Finding:
    """Search `commits`, which run from the good one to the bad one.

    A commit is bad if it has more than half of the whole slowdown. Asking that, and not whether
    it is beyond the threshold, leaves equal room for noise on either side.
    """
    whole = _settle(measure, commits[0], commits[-1], 1 + threshold, _LEAST_PAIRS_TO_CONFIRM)
    if whole.low <= 1 or whole.ratio <= 1 + threshold:
        raise NotSlower(
            f"{commits[-1][:7]} takes {whole.ratio:.3f} times as long as {commits[0][:7]} "
            f"({whole.low:.3f} to {whole.high:.3f}), which is not clearly over the threshold of "
            f"{threshold * 100:g}%. Choose an earlier --good or a lower --threshold. Edits that "
            "are not committed, and changes of packages, are found by `kernelgate compare`."
        )
    report(Probe(commits[-1], "bad", whole))
    for _ in range(_ATTEMPTS):
        good, bad = _narrow(commits, measure, math.sqrt(whole.ratio), report)
        interval = _settle(measure, commits[good], commits[bad], 1, _LEAST_PAIRS_TO_CONFIRM)
        finding = Finding(tuple(commits[good + 1 : bad + 1]), commits[good], interval, whole)
        if finding.confirmed:
            break
    return finding


def _narrow(
    commits: Sequence[str], measure: Measure, halfway: float, report: Callable[[Probe], None]
) -> tuple[int, int]:
    """The positions of the last good and the first bad commit that run."""
    good, bad, skipped = 0, len(commits) - 1, set()
    while untried := [index for index in range(good + 1, bad) if index not in skipped]:
        # Broken commits come in stretches, so halve the longest stretch that is still unknown.
        stretch = max(_stretches(untried), key=len)
        index = stretch[len(stretch) // 2]
        try:
            interval = _settle(measure, commits[0], commits[index], halfway)
        except KernelgateError as error:
            skipped.add(index)
            report(Probe(commits[index], "skipped", reason=str(error)))
            continue
        is_bad = interval.ratio > halfway
        good, bad = (good, index) if is_bad else (index, bad)
        report(Probe(commits[index], "bad" if is_bad else "good", interval))
    return good, bad


def _stretches(indices: Sequence[int]) -> list[list[int]]:
    by_offset: dict[int, list[int]] = {}
    for position, index in enumerate(indices):
        by_offset.setdefault(index - position, []).append(index)
    return list(by_offset.values())


def _settle(
    measure: Measure, old: str, new: str, boundary: float, least_pairs: int = 0
) -> Interval:
    """Take pairs until the interval lies on one side of `boundary`, or patience runs out."""
    log_ratios: list[float] = []
    with contextlib.closing(measure(old, new)) as pairs:
        for look in (look for look in _LOOKS if look >= least_pairs):
            log_ratios += [next(pairs) for _ in range(look - len(log_ratios))]
            interval = interval_of(across_pairs(log_ratios), threshold=0, false_alarm_rate=0.01)
            if not interval.low <= boundary <= interval.high:
                break
    return interval
