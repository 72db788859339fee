"""Sums up calibration trials as error rates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelgate.judge.model import Outcome, Verdict
from kernelgate.judge.paired import Criteria
from kernelgate.judge.pairs import Pair
from kernelgate.judge.policy import Policy
from kernelgate.judge.simulation import smallest_detectable
from kernelgate.results.quantities import TIME


@dataclass(frozen=True)
class Trial:
    """One comparison of the working tree with itself, every case `slowdown` slower."""

    slowdown: float
    outcome: str
    verdicts: Mapping[str, str]
    pairs: Mapping[str, Sequence[Pair]]
    warned: bool
    seconds: float


@dataclass(frozen=True)
class Rate:
    """A count, with the Clopper-Pearson 95% interval of its share."""

    count: int
    total: int
    low: float
    high: float


@dataclass(frozen=True)
class CaseCalibration:
    name: str
    detected: Mapping[float, Rate]  # by slowdown
    smallest_detectable: float | None


@dataclass(frozen=True)
class Calibration:
    red_runs: Rate
    inconclusive_runs: Rate
    detected: Mapping[float, Rate]  # by slowdown, over all cases
    cases: Sequence[CaseCalibration]
    warned_runs: Rate


def rate_of(hits: Sequence[bool]) -> Rate:
    from scipy.special import betaincinv

    count, misses = sum(hits), len(hits) - sum(hits)
    low = float(betaincinv(count, misses + 1, 0.025)) if count else 0.0
    high = float(betaincinv(count + 1, misses, 0.975)) if misses else 1.0
    return Rate(count, len(hits), low, high)


def summarise(trials: Sequence[Trial], policy: Policy) -> Calibration:
    unchanged = [trial for trial in trials if not trial.slowdown]
    noise: dict[str, list[Pair]] = defaultdict(list)
    for trial in unchanged:
        for name, pairs in trial.pairs.items():
            noise[name] += [pair for pair in pairs if TIME in pair.log_ratios]
    names = list(dict.fromkeys(name for trial in trials for name in trial.verdicts))

    def detection(wanted: Sequence[str]) -> dict[float, Rate]:
        hits: dict[float, list[bool]] = defaultdict(list)
        for trial in trials:
            for name in wanted:
                if trial.slowdown and name in trial.verdicts:
                    hits[trial.slowdown].append(trial.verdicts[name] == Verdict.REGRESSED)
        return {slowdown: rate_of(hits[slowdown]) for slowdown in sorted(hits)}

    def smallest(name: str) -> float | None:
        if not noise[name]:
            return None
        return smallest_detectable(noise[name], Criteria(policy.threshold_for(name), len(names)))

    return Calibration(
        red_runs=rate_of([trial.outcome == Outcome.REGRESSION for trial in unchanged]),
        inconclusive_runs=rate_of([trial.outcome == Outcome.INCONCLUSIVE for trial in unchanged]),
        detected=detection(names),
        cases=[CaseCalibration(name, detection([name]), smallest(name)) for name in names],
        warned_runs=rate_of([trial.warned for trial in unchanged]),
    )
