"""What the machine may have added to the ratio of two runs that were measured apart."""

import math
import statistics
from collections.abc import Mapping, Sequence

from kernelgate.judge.intervals import NO_DRIFT, Drift, Estimate, across_runs, between_means
from kernelgate.results.model import CaseResult

# What a shared machine is taken to drift by, where no control workloads tell.
FOREIGN_DRIFT = 0.10
# What it drifts by in ways that no control feels. Threads also depend on how far apart the host
# has put their cores, which moved one workload by a third for whole runs.
UNSEEN_DRIFT = 0.05
UNSEEN_DRIFT_OF_THREADS = 0.30
# A case's time goes as a power of the pace: 0 for sleeping, about 1 for interpreter work. None
# that was measured lay above this.
_STEEPEST_POWER = 1.25
# Wide, since not one case of a whole suite may be corrected wrongly by chance.
_POWER_ERRORS = 4
_FEWEST_PROCESSES = 3
_ROUNDING = 1e-9
# One process this far from its run's others, beyond what its pace explains, is left out.
_STRAY_DISTANCE = math.log(1.3)
_FEWEST_TO_SPARE_ONE = 5


def unmeasured(drift: Drift = NO_DRIFT) -> Drift:
    """Return the allowance for times whose machine's pace is unknown."""
    return drift.including(-math.log1p(FOREIGN_DRIFT), math.log1p(FOREIGN_DRIFT))


def of_controls(
    old: Mapping[str, Sequence[float]], new: Mapping[str, Sequence[float]]
) -> Drift | None:
    """Return how far the control workloads moved beyond their own noise, or None if unknown."""
    shifts = []
    for name in old.keys() & new.keys():
        if min(len(old[name]), len(new[name])) > 1:
            moved = across_runs(
                [[seconds] for seconds in old[name]], [[seconds] for seconds in new[name]]
            )
            shifts.append(math.copysign(max(0.0, abs(moved.center) - moved.error), moved.center))
    return Drift(unseen=math.log1p(UNSEEN_DRIFT)).including(*shifts) if shifts else None


def are_paced(old: CaseResult, new: CaseResult) -> bool:
    return all(len(side.paces) == len(side.samples) >= _FEWEST_PROCESSES for side in (old, new))


def of_unknown_work(old: CaseResult, new: CaseResult, drift: Drift) -> Drift:
    """Allow for a case's counters, which may follow the machine's pace in full or not at all."""
    if not are_paced(old, new):
        return unmeasured(drift)
    before, after = (statistics.fmean(map(math.log, side.paces)) for side in (old, new))
    return _of_threads(new, drift).including(_STEEPEST_POWER * (after - before))


def at_equal_pace(old: CaseResult, new: CaseResult, drift: Drift) -> tuple[Estimate, Drift]:
    """Estimate the log-ratio of times had the machine kept one pace, by analysis of covariance.

    How steeply the case follows the pace is fitted within each run. Where the runs' paces differ,
    what is uncertain in that fit joins `drift`.
    """
    sides = [_paces_and_times(old), _paces_and_times(new)]
    least, power, most = _fit_power(
        [offset for paces, _ in sides for offset in _about_mean(paces)],
        [offset for _, times in sides for offset in _about_mean(times)],
    )
    before, after = (
        [time - power * pace for pace, time in zip(paces, times, strict=True)]
        for paces, times in sides
    )
    estimate = between_means(before, after)
    if all(max(times) - min(times) < _ROUNDING for _, times in sides):
        return estimate, NO_DRIFT  # a time that never varies is simulated
    shift = statistics.fmean(sides[1][0]) - statistics.fmean(sides[0][0])
    return estimate, _of_threads(new, drift).including(
        (least - power) * shift, (most - power) * shift
    )


def _paces_and_times(case: CaseResult) -> tuple[list[float], list[float]]:
    """Return the log pace and log median time of each process, dropping at most one outlier."""
    paces = [math.log(pace) for pace in case.paces]
    times = [math.log(statistics.median(group)) for group in case.samples]

    def distance(index: int) -> float:
        beyond = []
        for other in set(range(len(times))) - {index}:
            gap = times[index] - times[other]
            least, most = sorted((0.0, _STEEPEST_POWER * (paces[index] - paces[other])))
            beyond.append(gap - max(least, min(most, gap)))
        return abs(statistics.median(beyond))

    if len(times) >= _FEWEST_TO_SPARE_ONE and max(times) - min(times) > _STRAY_DISTANCE:
        stray = max(range(len(times)), key=distance)
        if distance(stray) > _STRAY_DISTANCE:
            del paces[stray], times[stray]
    return paces, times


def _fit_power(paces: Sequence[float], times: Sequence[float]) -> tuple[float, float, float]:
    """Return the least, likeliest and greatest power, from logarithms centred on their run."""
    pace_squares, time_squares = _dot(paces, paces), _dot(times, times)
    if pace_squares < _ROUNDING:
        return 0.0, 0.0, _STEEPEST_POWER
    power = _dot(paces, times) / pace_squares
    unexplained = max(0.0, time_squares - power * power * pace_squares)
    reach = _POWER_ERRORS * math.sqrt(unexplained / (len(paces) - 3) / pace_squares)
    # Noise in the pace flattens the fit, but cannot hide that the time varies as much as it does.
    most = max(power + reach, math.sqrt(time_squares / pace_squares))
    return _possible(power - reach), _possible(power), _possible(most)


def _possible(power: float) -> float:
    return max(0.0, min(_STEEPEST_POWER, power))


def _of_threads(case: CaseResult, drift: Drift) -> Drift:
    if case.threads <= 1:
        return drift
    return Drift(drift.least, drift.most, math.log1p(UNSEEN_DRIFT_OF_THREADS))


def _about_mean(values: Sequence[float]) -> list[float]:
    mean = statistics.fmean(values)
    return [value - mean for value in values]


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(one, other, strict=True))
