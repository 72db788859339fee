"""Two stored runs, on a seeded machine whose neighbours come and go."""

import datetime
import itertools
import json
import random
from dataclasses import replace

import pytest

from kernelgate.judge.model import Outcome, Verdict
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import judge_stored, pairing_key
from kernelgate.report.figures import shown_seconds
from kernelgate.report.json_report import comparison_to_json
from kernelgate.report.sentences import sentence, sentences
from kernelgate.results.model import CaseResult, Interval, Metric, Run, SourceIdentity

CALM = (1.0, 1.01, 0.99, 1.02, 0.98, 1.0)
SLOW = tuple(1.9 * pace for pace in CALM)
MIXED = (1.0, 1.9, 1.85, 1.01, 1.95, 1.9)
WOBBLE = (1.002, 0.998, 1.0, 1.001, 1.001, 0.998)


def case_at(paces, power=1.0, work=1.0, wobble=WOBBLE, name="a", **fields):
    times = [work * pace**power * luck for pace, luck in zip(paces, wobble, strict=True)]
    samples = tuple((seconds,) for seconds in times)
    return CaseResult(name, wall_seconds=sorted(times)[3], samples=samples, paces=paces, **fields)


def run_of(*cases, memory=1.0):
    controls = {"memory": tuple(memory * luck for luck in WOBBLE)}
    return Run({case.name: case for case in cases}, controls=controls)


def judge(old, new):
    old, new = (side if isinstance(side, Run) else run_of(side) for side in (old, new))
    return judge_stored(old, new, Policy(), datetime.date(2030, 6, 1))


def verdict(old, new):
    return judge(old, new).cases[0].verdict


@pytest.mark.parametrize("power", [0, 0.5, 1, 1.2])
@pytest.mark.parametrize(("before", "after"), [*itertools.permutations([CALM, MIXED, SLOW], 2)])
def test_a_change_of_pace_raises_no_alarm_and_hides_no_doubling(before, after, power):
    old = case_at(before, power)

    assert verdict(old, case_at(after, power)) in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE)
    assert verdict(old, case_at(after, power, work=2)) is Verdict.REGRESSED


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_ratio_is_what_one_pace_would_have_given(power):
    [case] = judge(case_at(CALM, power), case_at(MIXED, power, work=1.3)).cases

    assert case.interval.ratio == pytest.approx(1.3, rel=0.005)


@pytest.mark.parametrize(
    ("work", "expected"), [(1.0, Verdict.UNCHANGED), (1.9, Verdict.INCONCLUSIVE)]
)
def test_a_machine_that_was_slow_throughout_proves_neither_a_gain_nor_a_loss(work, expected):
    old, new = case_at((1.0,) * 6, power=0), case_at((1.9,) * 6, 0, work, WOBBLE[::-1])

    assert verdict(old, new) is expected


def test_a_noisy_pace_does_not_make_a_case_look_deaf_to_it():
    unrelated = (1.01, 0.98, 0.99, 1.0, 1.0, 1.02)
    old, new = case_at(CALM, 0, 1, unrelated), case_at(SLOW, 0, 1.9, unrelated)

    assert verdict(old, new) is Verdict.INCONCLUSIVE


def test_slow_memory_is_inconclusive_at_any_pace():
    old, new = run_of(case_at(CALM)), run_of(case_at(CALM, work=1.5), memory=1.5)

    comparison = judge(old, new)

    assert comparison.outcome is Outcome.INCONCLUSIVE
    assert "moved by +50%" in sentence(comparison.notes[1])


@pytest.mark.parametrize(
    ("threads", "work", "expected"),
    [(1, 1.25, Verdict.REGRESSED), (2, 1.25, Verdict.INCONCLUSIVE), (2, 2, Verdict.REGRESSED)],
)
def test_threads_get_a_wider_margin(threads, work, expected):
    old, new = case_at(CALM, threads=threads), case_at(CALM, work=work, threads=threads)

    assert verdict(old, new) is expected


def test_a_simulated_time_owes_nothing_to_the_machine():
    old = run_of(case_at(CALM, 0, 1, (1,) * 6, threads=2))
    new = run_of(case_at(SLOW, 0, 1.06, (1, 1, 1, 1, 1, 1 + 1e-15), threads=2), memory=2)

    assert verdict(old, new) is Verdict.REGRESSED


def test_a_gated_rate_may_fall_with_the_pace():
    def with_rate(paces, rate):
        samples = tuple(rate / pace for pace in paces)
        return case_at(paces, metrics={"rate": Metric(samples[0], "", "higher", samples)})

    assert verdict(with_rate(CALM, 100), with_rate(SLOW, 100)) is not Verdict.REGRESSED
    assert verdict(with_rate(CALM, 100), with_rate(CALM, 50)) is Verdict.REGRESSED


@pytest.mark.parametrize("paces", [(), (1.0,)])
def test_a_run_without_a_pace_for_each_process_is_still_judged(paces):
    new = replace(case_at(CALM, work=2), paces=paces)

    comparison = judge(case_at(CALM), new)

    assert comparison.outcome is Outcome.REGRESSION
    assert comparison.cases[0].interval.low < 2 / 1.1
    assert sentences(comparison.notes) == [
        "Intervals allow 10% for drift of the machine between the runs."
    ]


@pytest.mark.parametrize("paces", [CALM, MIXED])
@pytest.mark.parametrize("stray", [0.2, 3, 10])
@pytest.mark.parametrize("work", [1, 2])
def test_one_stray_process_moves_no_ratio(paces, stray, work):
    old = case_at(paces, wobble=(stray, *WOBBLE[1:]))

    [case] = judge(old, case_at(CALM, work=work)).cases

    assert case.interval.ratio == pytest.approx(work, rel=0.01)
    assert case.verdict is (Verdict.REGRESSED if work == 2 else Verdict.UNCHANGED)


def test_a_few_processes_are_corrected_like_many():
    old, new = (case_at(paces[:4], wobble=WOBBLE[:4]) for paces in (CALM, SLOW))

    assert verdict(old, new) is not Verdict.REGRESSED


def test_the_old_time_is_shown_at_the_new_runs_pace():
    [case] = judge(case_at(CALM), case_at(MIXED)).cases
    old, new = shown_seconds(case)

    assert case.new.wall_seconds / case.old.wall_seconds == pytest.approx(1.89, abs=0.01)
    assert (new, new / old) == pytest.approx((case.new.wall_seconds, case.interval.ratio))


def test_a_counter_that_may_be_much_worse_is_no_pass():
    def counting(value, wobble):
        metric = Metric(value, "", "lower", tuple(value * luck for luck in wobble))
        return case_at(CALM, wobble=wobble, threads=2, metrics={"calls": metric})

    comparison = judge(counting(100, WOBBLE), counting(128, WOBBLE[::-1]))

    assert comparison.outcome is Outcome.INCONCLUSIVE
    assert (
        json.loads(comparison_to_json(comparison))["cases"][0]["reason"]
        == "calls went from 100 to 128"
    )


@pytest.mark.parametrize(
    ("against", "packages", "ratio", "outcome"),
    [
        ("old", {"p": "1"}, 1.0, Outcome.PASS),
        ("old", {"p": "1"}, 1.2, Outcome.REGRESSION),
        ("old", {"p": "2"}, 1.0, Outcome.INCONCLUSIVE),  # both sides had the new package
        ("other", {"p": "1"}, 1.0, Outcome.INCONCLUSIVE),
    ],
)
def test_times_taken_in_pairs_are_not_set_against_times_taken_alone(
    against, packages, ratio, outcome
):
    source = SourceIdentity({"src": "old"})
    old = replace(run_of(case_at(CALM)), source=source, packages={"p": "1"})
    evicted = case_at(CALM, work=4, paired=Interval(ratio, ratio - 0.01, ratio + 0.01))
    new = replace(run_of(evicted), packages=packages, paired_with=pairing_key({"src": against}, {}))

    assert judge(old, new).outcome is outcome


def test_few_unchanged_pairs_go_red_and_doublings_are_named():
    chance = random.Random(5)
    powers = [chance.uniform(0, 1.1) for _ in range(30)]

    def run(work):
        slow_share = chance.random()
        cases = []
        for index, power in enumerate(powers):
            levels = [1.9 if chance.random() < slow_share else 1.0 for _ in range(6)]
            wobble = [chance.lognormvariate(0, 0.03) for _ in levels]
            read = tuple(level * chance.lognormvariate(0, 0.03) for level in levels)
            cases.append(replace(case_at(levels, power, work, wobble, str(index)), paces=read))
        return run_of(*cases)

    red = sum(judge(run(1), run(1)).outcome is Outcome.REGRESSION for _ in range(200))
    doubled = [case.verdict for _ in range(40) for case in judge(run(1), run(2)).cases]

    assert red <= 10
    assert doubled.count(Verdict.REGRESSED) >= 0.95 * len(doubled)
