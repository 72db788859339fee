import math
import random

import pytest
from scipy import stats

from kernelgate.judge import intervals
from kernelgate.judge.calibration import rate_of
from kernelgate.judge.intervals import Estimate
from kernelgate.judge.model import Verdict
from kernelgate.judge.paired import LOOKS, Criteria
from kernelgate.judge.pairs import Pair
from kernelgate.judge.simulation import play_case, smallest_detectable
from kernelgate.results.model import Interval
from kernelgate.results.quantities import TIME


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.06, 1.2, Verdict.REGRESSED),
        (0.7, 0.94, Verdict.IMPROVED),
        (0.96, 1.05, Verdict.UNCHANGED),
        (0.8, 1.3, Verdict.INCONCLUSIVE),
        (0.99, 1.06, Verdict.INCONCLUSIVE),
        (0.9, 1.0, Verdict.UNCHANGED),
    ],
)
def test_unchanged_means_that_a_slowdown_beyond_the_threshold_is_ruled_out(low, high, verdict):
    assert intervals.verdict_of(Interval((low + high) / 2, low, high), 0.05) is verdict


def test_six_pairs_give_students_interval():
    logs = [0.01, -0.02, 0.03, 0.0, 0.015, -0.005]
    expected = stats.ttest_1samp(logs, 0).confidence_interval(0.99)

    interval = intervals.interval_of(intervals.across_pairs(logs), 0.05, 1e-4)

    assert (math.log(interval.low), math.log(interval.high)) == pytest.approx(tuple(expected))


def test_more_pairs_give_the_trimmed_mean_and_ignore_a_wild_one():
    logs = [0.01, -0.02, 0.03, 0.0, 0.015, -0.005, 0.02, 1.7]

    estimate = intervals.across_pairs(logs)

    assert estimate.center == pytest.approx(stats.trim_mean(logs, 1 / 8))
    assert estimate.error < 0.01


def test_a_pair_is_not_moved_by_drift_or_a_few_disturbed_slices():
    old = [1 + index / 10 for index in range(16)]
    new = [1.1 * seconds for seconds in old]
    new[3] *= 9
    new[7] *= 4
    old[9] *= 5

    assert intervals.within_pair(old, new) == pytest.approx(math.log(1.1))


@pytest.mark.parametrize(("sign", "claim"), [(1, Verdict.REGRESSED), (-1, Verdict.IMPROVED)])
def test_a_larger_suite_needs_more_evidence_of_a_change(sign, claim):
    estimate = Estimate(sign * 0.10, 0.01, 5)
    small, large = (
        intervals.interval_of(estimate, 0.05, 0.01 / count / len(Criteria(0.05).looks()))
        for count in (1, 10_000)
    )

    assert intervals.verdict_of(small, 0.05) is claim
    assert intervals.verdict_of(large, 0.05) is Verdict.INCONCLUSIVE
    assert large.low <= small.low
    assert large.high >= small.high


def pair_at(log_ratio):
    return Pair({TIME: log_ratio}, total=log_ratio)


def play(count, slowdown, spread, suite_size, seed=1):
    generator = random.Random(seed)

    def draw(long):
        wild = 5 if generator.random() < 0.05 else 1
        return pair_at(math.log1p(slowdown) + wild * generator.gauss(0, spread))

    return [play_case(draw, Criteria(0.05, suite_size)).findings[TIME] for _ in range(count)]


def test_the_false_alarm_rate_holds_for_a_suite_of_200_noisy_cases():
    runs = [play(200, 0, 0.03 * math.sqrt(2), 200, seed) for seed in range(100)]

    assert sum(any(case.verdict is Verdict.REGRESSED for case in run) for run in runs) <= 1


@pytest.mark.parametrize(("slowdown", "least"), [(0.10, 0.90), (0.25, 0.99)])
def test_a_slowdown_is_named(slowdown, least):
    verdicts = [case.verdict for case in play(1000, slowdown, 0.04, 126)]

    assert verdicts.count(Verdict.REGRESSED) >= least * 1000


@pytest.mark.parametrize("slowdown", [0, 0.05, 0.1])
def test_the_interval_covers_the_truth_wherever_measuring_stopped(slowdown):
    cases = play(2000, slowdown, 0.03, 1)

    assert sum(c.interval.low <= 1 + slowdown <= c.interval.high for c in cases) >= 0.95 * 2000


def test_quiet_cases_get_no_extra_pairs():
    assert {case.pairs for case in play(50, 0, 0.001, 126)} == {LOOKS[0]}


def test_the_smallest_detectable_slowdown_grows_with_the_noise():
    generator = random.Random(1)
    noise = [generator.gauss(0, 1) for _ in range(500)]

    quiet, loud, hopeless = (
        smallest_detectable([pair_at(spread * value) for value in noise], Criteria(0.05, 10))
        for spread in (0.001, 0.1, 3)
    )

    assert quiet == 0.06
    assert 0.1 < loud < 0.2
    assert hopeless is None


@pytest.mark.parametrize("count", [0, 3, 100])
def test_rates_have_exact_intervals(count):
    rate = rate_of([True] * count + [False] * (100 - count))

    assert (rate.low, rate.high) == pytest.approx(stats.binomtest(count, 100).proportion_ci())


@pytest.mark.parametrize("degrees", [1, 2, 5, 10, 47, 200])
@pytest.mark.parametrize("rate", [1e-3, 1e-8])
def test_the_t_distribution_agrees_with_scipy(degrees, rate):
    critical = stats.t.isf(rate, degrees)

    below, above = (
        intervals.interval_of(Estimate(1.0, 1 / (critical * factor), degrees), 1e-9, rate)
        for factor in (0.9999, 1.0001)
    )

    assert intervals.verdict_of(below, 1e-9) is Verdict.INCONCLUSIVE
    assert intervals.verdict_of(above, 1e-9) is Verdict.REGRESSED
