"""The rule that decides a case, on recorded and seeded pairs."""

import datetime
import math
import random
import statistics

import pytest

from kernelgate.judge.cases import Rules, judge_case
from kernelgate.judge.model import Evidence, Verdict
from kernelgate.judge.paired import (
    LOOKS,
    SURE_PAIRS,
    Criteria,
    View,
    decide,
    is_in_doubt,
    needs_long_pair,
    needs_memory,
)
from kernelgate.judge.pairs import Observation, Pair, pair_of
from kernelgate.judge.policy import Policy
from kernelgate.judge.simulation import play_case
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Metric, Status
from kernelgate.results.quantities import (
    FIRST_CALL,
    IMPORT,
    LEAK,
    MEMORY,
    PAGE_FAULTS,
    SETUP,
    TIME,
    TRACED_MEMORY,
)

MIB = 1 << 20
SUITE = Criteria(0.05, 126)
SCATTERED = (0.7, 1.3, 0.9, 1.2, 0.8, 1.25)


def seen(*slices, cpu=None, watched=0.016, **fields):
    slices = slices or (1.0,)
    result = CaseResult("t", wall_seconds=statistics.median(slices), samples=(slices,), **fields)
    return Observation(result, watched, (cpu,) if cpu else ())


def pair(old, new, long=False):
    return pair_of(old, new, long=long)


@pytest.mark.parametrize(
    ("wall_factor", "cpu", "verdict", "by_cpu"),
    [
        (1, None, Verdict.INCONCLUSIVE, False),
        (1, 1.0, Verdict.UNCHANGED, True),
        (1.1, 1.1, Verdict.REGRESSED, True),
        (2, 1.0, Verdict.INCONCLUSIVE, False),  # lost parallelism: CPU time must not excuse it
    ],
)
def test_cpu_time_stands_in_only_where_wall_time_allows(wall_factor, cpu, verdict, by_cpu):
    pairs = [pair(seen(cpu=cpu and 1.0), seen(wall_factor * s, cpu=cpu)) for s in SCATTERED]

    decision = decide(pairs, SUITE)

    assert (decision.verdict, decision.view is View.CPU) == (verdict, by_cpu)


@pytest.mark.parametrize(
    ("ratios", "in_doubt"),
    [
        ([], False),
        ([1.1], True),
        ([0.8], False),
        ([1.1, 1.0, 1.0], False),  # one noisy pair, which the next two put right
        ([1.0, 1.1, 1.1], True),
        ([1.0, 1.0, 1.0, 1.0], True),  # it is asked only if the first look left the case open
    ],
)
def test_a_case_is_in_doubt_if_it_looks_slower_or_outlasts_its_first_look(ratios, in_doubt):
    assert is_in_doubt([pair(seen(), seen(ratio)) for ratio in ratios], SUITE) is in_doubt


@pytest.mark.parametrize(
    ("stalled_pairs", "verdict"), [(range(6), Verdict.REGRESSED), ([2], Verdict.UNCHANGED)]
)
def test_slow_slices_count_only_if_they_come_pair_after_pair(stalled_pairs, verdict):
    pairs = [
        pair(seen(*[1] * 16), seen(*[1] * 15, 9 if index in stalled_pairs else 1))
        for index in range(6)
    ]

    assert decide(pairs, SUITE).verdict is verdict


def with_counter(value, better="lower"):
    return seen(metrics={"n": Metric(value, "", better)})


def with_memory(size_bytes):
    peak = Metric(size_bytes, "B", "lower")
    return seen(metrics={PEAK_MEMORY: peak}, costs={TRACED_MEMORY: peak})


def with_cost(name, value):
    return seen(costs={name: Metric(value, "", "lower")})


def play(sides, criteria=SUITE):
    """`sides` is told whether the pair is long, and returns the two observations."""
    return play_case(lambda long: pair(*sides(long), long), criteria)


@pytest.mark.parametrize(
    ("observe", "factor", "culprit"),
    [
        (with_counter, 1.1, "n"),
        (with_counter, 1, ""),
        (with_counter, 0.5, ""),
        (lambda value: with_counter(value, "higher"), 0.9, "n"),
        (lambda value: with_counter(value, "higher"), 1.1, ""),
        (lambda value: with_counter(value, None), 9, ""),
        (lambda value: with_memory(value * 100 * MIB), 1.1, MEMORY),
        (lambda value: with_memory(value * MIB), 1.2, TRACED_MEMORY),
        (lambda value: with_memory(value * 1000), 9, ""),  # within the allocator's own noise
    ],
)
def test_noise_that_both_sides_share_hides_no_change_of_a_quantity(observe, factor, culprit):
    chance = random.Random(1)

    def sides(long):
        level = chance.choice(SCATTERED)
        return observe(level), observe(level * factor * chance.gauss(1, 0.005))

    decision = play(sides)

    assert decision.culprit == culprit
    assert decision.verdict is (Verdict.REGRESSED if culprit else Verdict.UNCHANGED)


def test_a_count_that_leaves_zero_is_a_regression():
    assert play(lambda long: (with_counter(0), with_counter(3))).culprit == "n"
    assert play(lambda long: (with_counter(0), with_counter(0))).verdict is Verdict.UNCHANGED


@pytest.mark.parametrize(
    "size",
    [lambda chance: 2 ** chance.uniform(20, 26), lambda chance: chance.choice([8, 64]) * MIB],
    ids=["varying", "two-valued"],
)
def test_memory_that_differs_from_process_to_process_keeps_the_false_alarm_rate(size):
    chance, cases = random.Random(2), 20
    drawn = [pair(with_memory(size(chance)), with_memory(size(chance))) for _ in range(500)]
    drawn += [Pair({name: -value for name, value in it.log_ratios.items()}) for it in drawn]

    def is_red():
        plays = (
            play_case(lambda _: chance.choice(drawn), Criteria(0.05, cases)) for _ in range(cases)
        )
        return any(decision.verdict is Verdict.REGRESSED for decision in plays)

    assert sum(is_red() for _ in range(100)) <= 1


@pytest.mark.parametrize(
    ("seconds", "size_bytes", "verdict"),
    [(0.1, MIB, Verdict.IMPROVED), (0.1, 4 * MIB, Verdict.REGRESSED), (1, MIB, Verdict.REGRESSED)],
)
def test_only_a_faster_case_may_take_up_to_three_mebibytes_more(seconds, size_bytes, verdict):
    peak = Metric(size_bytes, "B", "lower")
    new = seen(seconds, metrics={PEAK_MEMORY: peak}, costs={TRACED_MEMORY: peak})

    decision = play(lambda long: (with_memory(1000), new))

    assert decision.verdict is verdict
    assert bool(decision.regressed) is (verdict is Verdict.REGRESSED)


def test_page_faults_alone_are_no_regression():
    sides = with_cost(PAGE_FAULTS, 1), with_cost(PAGE_FAULTS, 1000)

    assert play(lambda long: sides).verdict is Verdict.UNCHANGED


def test_a_few_equal_pairs_of_a_two_valued_size_prove_nothing_yet():
    unlucky = pair(with_memory(8 * MIB), with_memory(64 * MIB))

    early, late = (decide([unlucky] * count, SUITE) for count in (4, 12))

    assert (early.verdict, early.wants_more) == (Verdict.INCONCLUSIVE, True)
    assert late.verdict is Verdict.REGRESSED


@pytest.mark.parametrize(("new_mib", "wanted"), [(8, False), (9, True), (4, True)])
def test_memory_is_traced_only_while_the_sides_differ(new_mib, wanted):
    pairs = [pair(with_memory(8 * MIB), with_memory(new_mib * MIB))] * 2

    assert needs_memory(pairs, SUITE) is wanted


def watched(long, *, stalls=0, each=1.0):
    """A stall doubles the mean of three, and only a long pair meets any."""
    if not long:
        return seen(*[each] * 16)
    return seen(*[each] * (48 - stalls), *[each * 17] * stalls, watched=0.3)


def test_a_cost_that_only_long_pairs_meet_is_a_regression_of_its_true_size():
    decision = play(lambda long: (watched(long), watched(long, stalls=3)))

    assert (decision.verdict, decision.view) == (Verdict.REGRESSED, View.TOTAL)
    assert decision.findings[TIME].interval.ratio == pytest.approx(2)


def test_a_rare_cost_that_both_sides_have_takes_one_long_pair():
    wanted = []

    decision = play(lambda long: wanted.append(long) or [watched(long, stalls=3)] * 2)

    assert decision.verdict is Verdict.UNCHANGED
    assert wanted == [True, False, False, False]


def test_one_hiccup_in_the_long_pair_is_no_rare_cost():
    stalls = iter([3])

    decision = play(lambda long: (watched(long), watched(long, stalls=next(stalls, 0))))

    assert decision.verdict is Verdict.UNCHANGED


def test_paying_a_rare_cost_bit_by_bit_is_no_regression():
    decision = play(lambda long: (watched(long, stalls=3), watched(long, each=2.0)))

    assert (decision.verdict, decision.view) == (Verdict.UNCHANGED, View.TOTAL)


GROWTH = [(IMPORT, 0.012, 0.8), (SETUP, 0.001, 0.05), (FIRST_CALL, 0.0004, 0.04), (LEAK, 0, 1000)]


@pytest.mark.parametrize(("name", "before", "after"), GROWTH)
@pytest.mark.parametrize("gated", [False, True])
def test_a_cost_outside_the_loop_warns_and_fails_only_if_it_is_gated(name, before, after, gated):
    criteria = Criteria(0.05, 126, gated=[name] * gated)

    decision = play(lambda long: (with_cost(name, before), with_cost(name, after)), criteria)

    assert decision.regressed == [name]
    assert decision.verdict is (Verdict.REGRESSED if gated else Verdict.UNCHANGED)


@pytest.mark.parametrize("metrics", [{}, {"rows": Metric(5)}])
def test_a_gated_import_fails_a_case_that_has_nothing_else_to_judge(metrics):
    old, new = (
        CaseResult("t", Status.NOT_TIME, metrics=metrics, costs={IMPORT: Metric(s, "", "lower")})
        for s in (0.1, 1.0)
    )
    rules = Rules(Policy(gated=(IMPORT,)), datetime.date.min, Evidence.PAIRED, 1e-4)
    decision = play(lambda long: map(Observation, (old, new)), Criteria(0.05, gated=[IMPORT]))

    assert judge_case("t", old, new, rules, decision).verdict is Verdict.REGRESSED


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [(IMPORT, 0.5, 0.9), (IMPORT, 0.001, 0.009), (SETUP, 1e-6, 5e-4), (LEAK, 1000, 1000)],
)
def test_a_cost_that_is_tiny_or_has_not_doubled_does_not_warn(name, before, after):
    assert not play(lambda long: (with_cost(name, before), with_cost(name, after))).regressed


def test_the_first_pair_may_fill_caches_without_a_warning():
    cold = iter([30.0])

    decision = play(lambda long: (with_cost(IMPORT, 0.1), with_cost(IMPORT, next(cold, 0.1))))

    assert decision.findings[IMPORT].verdict is Verdict.UNCHANGED


def test_growth_in_short_pairs_alone_is_a_cache_and_no_leak():
    decision = play(lambda long: (with_cost(LEAK, 0), with_cost(LEAK, 0 if long else 1000)))

    assert not decision.regressed


@pytest.mark.parametrize(("leak_bytes", "wanted"), [(0, False), (1000, True)])
def test_a_leak_in_the_first_pair_asks_for_more_long_ones(leak_bytes, wanted):
    first = pair(with_cost(LEAK, 0), with_cost(LEAK, leak_bytes), long=True)

    assert needs_long_pair([first], SUITE) is wanted


@pytest.mark.parametrize(
    ("center", "strict", "stops"),
    [(-0.05, False, True), (-0.05, True, True), (0.05, False, False)],
)
def test_pairs_go_only_where_they_can_change_the_outcome(center, strict, stops):
    chance = random.Random(3)

    def sides(long):
        return seen(), seen(math.exp(chance.gauss(center, 0.01)))

    finding = play(sides, Criteria(0.05, 126, strict=strict)).findings[TIME]

    assert (finding.pairs <= SURE_PAIRS) is stops
    assert finding.verdict is Verdict.UNCHANGED or not stops


def test_a_costly_case_takes_fewer_pairs_and_is_named_nearly_as_often():
    def outcomes(slowdown, costly):
        chance = random.Random(7)

        def draw(long):
            value = chance.gauss(math.log1p(slowdown), 0.06)
            return Pair({TIME: value}, value)

        criteria = Criteria(0.05, 126, costly=costly)
        return [play_case(draw, criteria).findings[TIME] for _ in range(200)]

    cheap, costly = (sum(it.pairs for it in outcomes(0, costly)) for costly in (False, True))

    assert costly < 0.8 * cheap
    assert sum(it.verdict is Verdict.REGRESSED for it in outcomes(0.1, costly=True)) >= 190
    assert all(it.interval.high < 1.25 for it in outcomes(0, costly=True))


def test_a_costly_case_that_leans_nowhere_takes_two_more_pairs_only_if_they_are_quick():
    pairs = [Pair({TIME: value}, value) for value in (-0.01, 0.0, 0.05, 0.06)]

    slow, quick = (decide(pairs, Criteria(0.05, costly=True, quick=it)) for it in (False, True))

    assert slow.verdict is quick.verdict is Verdict.INCONCLUSIVE
    assert (slow.wants_more, quick.wants_more) == (False, True)


def test_a_case_that_never_settles_ends_at_the_last_look():
    turns = iter(SCATTERED * LOOKS[-1])

    decision = play(lambda long: (seen(), seen(1.07 * next(turns))))

    assert (decision.verdict, decision.findings[TIME].pairs) == (Verdict.INCONCLUSIVE, 48)


@pytest.mark.parametrize(("slowdown", "least", "most"), [(0, 0, 0), (0.02, 36, 40)])
def test_a_threshold_of_one_percent_takes_the_pairs_that_it_needs(slowdown, least, most):
    chance = random.Random(5)

    def draw(long):
        value = chance.gauss(math.log1p(slowdown), 0.025)
        return Pair({TIME: value}, value)

    verdicts = [play_case(draw, Criteria(0.01, 20)).verdict for _ in range(40)]

    assert least <= verdicts.count(Verdict.REGRESSED) <= most
