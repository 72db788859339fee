"""Finds the functions whose own time differs between sampled profiles by more than their noise."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kernelgate.judge.intervals import t_quantile
from kernelgate.judge.model import FunctionChange
from kernelgate.judge.why import Reason

LEAST_PAIRS = 3
# Where code and data lie in memory moves a function by a few percent, whatever it does.
_LEAST_CHANGE = 0.05
_LEAST_SHARE = 0.005  # of the whole iteration
# The other functions' scatter counts for at most this many times a function's own.
_MOST_BORROWED = 3


@dataclass(frozen=True)
class Function:
    name: str  # qualified, without its module
    file: str
    line: int = 0
    compiled: bool = False  # by numba
    inner: bool = False  # native code of a library, whose time is its caller's

    @property
    def label(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{self.name} ({place})" if place else self.name


Stack = tuple[Function, ...]  # outermost first


@dataclass(frozen=True)
class Profile:
    """What one process did in its loop."""

    seconds: float  # for one iteration, timed without the sampler
    ticks: int  # how often it was sampled, also in code that is not timed
    stacks: Mapping[Stack, float]  # in ticks
    addresses: int = 0  # how many finer samples gave the stacks that end in numba's code

    @functools.cached_property
    def variances(self) -> dict[Function, float]:
        """Return the counting variance of each function's own ticks, which are Poisson counts."""
        finer = self.ticks / self.addresses if self.addresses else 1
        return own_seconds(
            {
                stack: n * finer if stack[-1].compiled else max(n, 1)
                for stack, n in self.stacks.items()
            }
        )


ProfilePair = tuple[Profile, Profile]  # old and new, from processes that took turns


@dataclass(frozen=True)
class Listings:
    """The instructions of a compiled function on both sides."""

    function: Function
    old: Sequence[str]
    new: Sequence[str]


@dataclass(frozen=True)
class CaseProfile:
    """Everything that the reports of a profile show."""

    case: str
    sides: Sequence[tuple[str, Mapping[Stack, float]]]  # a label, and seconds in one iteration
    samples: int
    changes: tuple[FunctionChange, ...] = ()
    unexplained: Reason | None = None
    assembly: Sequence[Listings] = ()


def owner_of(stack: Stack) -> Function:
    return next((function for function in reversed(stack) if not function.inner), stack[-1])


def stack_seconds(sides: Sequence[Sequence[Profile]]) -> list[dict[Stack, float]]:
    """Return each stack's time in one iteration, for each side of some pairs, or for one side.

    Each pair is scaled to the same old time, so that the machine's pace drops out.
    """
    usual_seconds = statistics.median(pair[0].seconds for pair in sides)
    totals: list[dict[Stack, float]] = [{} for _ in sides[0]]
    for pair in sides:
        for profile, total in zip(pair, totals, strict=True):
            weight = _weight(profile, pair[0]) * usual_seconds / len(sides)
            for stack, count in profile.stacks.items():
                total[stack] = total.get(stack, 0.0) + count * weight
    return totals


def own_seconds(stacks: Mapping[Stack, float]) -> dict[Function, float]:
    own: dict[Function, float] = {}
    for stack, seconds in stacks.items():
        owner = owner_of(stack)
        own[owner] = own.get(owner, 0.0) + seconds
    return own


def beyond_noise(
    pairs: Sequence[ProfilePair], edited: Collection[Function], false_alarm_rate: float
) -> set[Function]:
    """Return the functions whose own time rose or fell by more than two kinds of noise explain.

    One is the counting error of the samples. The other is the scatter between pairs of processes,
    judged by a t-test whose variance is moderated by that of the other functions.
    """
    if len(pairs) < LEAST_PAIRS:
        return set()
    owns = [[own_seconds(profile.stacks) for profile in pair] for pair in pairs]
    functions = {function for pair in owns for own in pair for function in own}
    estimates = {function: _estimate(function, pairs, owns) for function in functions}
    tested = {
        function: estimate
        for function, estimate in estimates.items()
        if max(estimate.old, estimate.new) >= _LEAST_SHARE
    }
    if not tested:
        return set()
    pooled, borrowed = _pooled_dispersion(list(tested.values()))
    degrees = int((len(pairs) - 1) * (1 + borrowed))
    # Bonferroni correction, with half of the rate for the few functions that the diff touches.
    group_sizes = Counter(function in edited for function in tested)
    found = set()
    for function, shares in tested.items():
        rate = false_alarm_rate / len(group_sizes) / group_sizes[function in edited]
        dispersion = (shares.dispersion + borrowed * pooled) / (1 + borrowed)
        deviations = max(
            -statistics.NormalDist().inv_cdf(rate), t_quantile(degrees, rate) * dispersion**0.5
        )
        noise = deviations * math.sqrt(shares.counting_variance / len(pairs))
        if abs(shares.new - shares.old) > max(noise, _LEAST_CHANGE * shares.old, _LEAST_SHARE):
            found.add(function)
    return found


@dataclass(frozen=True)
class _Estimate:
    """A function's own times, as fractions of the old side's iteration."""

    old: float
    new: float
    counting_variance: float  # of one pair's difference
    dispersion: float  # the variance seen between pairs, over that


def _estimate(
    function: Function,
    pairs: Sequence[ProfilePair],
    owns: Sequence[Sequence[Mapping[Function, float]]],
) -> _Estimate:
    olds, news, variances = [], [], []
    for (old, new), (old_own, new_own) in zip(pairs, owns, strict=True):
        old_weight, new_weight = _weight(old, old), _weight(new, old)
        olds.append(old_own.get(function, 0) * old_weight)
        news.append(new_own.get(function, 0) * new_weight)
        # Half a sample keeps a count of none from seeming exact.
        variances.append(
            old_weight**2 * (old.variances.get(function) or 0.5)
            + new_weight**2 * (new.variances.get(function) or 0.5)
        )
    counting = statistics.fmean(variances)
    seen = statistics.variance(new - old for old, new in zip(olds, news, strict=True))
    return _Estimate(statistics.fmean(olds), statistics.fmean(news), counting, seen / counting)


def _pooled_dispersion(estimates: Sequence[_Estimate]) -> tuple[float, float]:
    """Return the usual dispersion, and how many functions beyond the first it rests on.

    It is weighted by time, since a small function says little about a large one's luck.
    """
    weights = [estimate.old + estimate.new for estimate in estimates]
    count = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    pooled = statistics.fmean([estimate.dispersion for estimate in estimates], weights)
    return pooled, min(max(0, count - 1), _MOST_BORROWED)


def _weight(profile: Profile, old: Profile) -> float:
    """Return what one sample stands for, as a fraction of the old side's iteration."""
    return profile.seconds / old.seconds / profile.ticks
