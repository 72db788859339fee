"""A waiver's ceiling, in pairs and between stored runs."""

import datetime
import math

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.judge.cases import Rules, judge_case
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Evidence, Outcome
from kernelgate.judge.paired import Criteria, decide
from kernelgate.judge.pairs import Pair
from kernelgate.judge.policy import Policy, Waiver
from kernelgate.judge.stored import judge_stored
from kernelgate.judge.waivers import wants_more_pairs
from kernelgate.report.phrases import remarks
from kernelgate.results.model import CaseResult, Metric, Run, Status
from kernelgate.results.quantities import MEMORY, TIME
from kernelgate.settings.policy import read_policy
from kernelgate.settings.table import Table

TODAY = datetime.date(2030, 6, 1)
DOUBLE = Waiver("a", "known", TODAY, up_to=1.0)
POLICY = Policy(waivers=(DOUBLE,))


def decision_of(time, noise=0.001, memory=1.0):
    pairs = [
        Pair({TIME: math.log(time) + off, MEMORY: math.log(memory)}, math.log(time) + off)
        for off in (noise, -noise) * 4
    ]
    return decide(pairs, Criteria(0.05))


def in_pairs(decision, policy=POLICY, strict=False):
    result = CaseResult("a", wall_seconds=1.0, samples=((1.0,),))
    rules = Rules(policy, TODAY, Evidence.PAIRED, 0.01, strict=strict)
    return Comparison((judge_case("a", result, result, rules, decision),), strict=strict)


@pytest.mark.parametrize(
    ("decision", "outcome", "remark", "goes_on"),
    [
        (decision_of(1.9), Outcome.PASS, "waived up to 100% until 2030-06-01: known", False),
        (decision_of(8), Outcome.REGRESSION, "more than the 100% that its waiver accepts", False),
        (decision_of(1.9, memory=8), Outcome.REGRESSION, "more than the 100%", False),
        (decision_of(2.02, noise=0.05), Outcome.PASS, "noise leaves open", True),
        (decision_of(2.02, noise=0.3), Outcome.INCONCLUSIVE, "noise leaves open", True),
    ],
)
def test_a_ceiling_is_judged_by_the_interval_of_each_quantity(decision, outcome, remark, goes_on):
    comparison = in_pairs(decision)

    assert comparison.outcome is outcome
    assert remark in " ".join(remarks(comparison.cases[0]))
    assert wants_more_pairs(decision, [DOUBLE], 8) is goes_on
    assert not wants_more_pairs(decision, [DOUBLE], 48)


def test_strict_accepts_only_a_case_that_is_surely_under_its_ceiling():
    assert in_pairs(decision_of(1.9), strict=True).outcome is Outcome.PASS
    assert in_pairs(decision_of(2, noise=0.05), strict=True).outcome is Outcome.INCONCLUSIVE


@pytest.mark.parametrize("up_to", [9.0, None])
def test_the_highest_ceiling_holds_wherever_it_is_written(up_to):
    policy = Policy(waivers=(DOUBLE, Waiver("a", "worse still", TODAY, up_to)))

    assert in_pairs(decision_of(8), policy).outcome is Outcome.PASS


def test_a_waiver_of_memory_leaves_the_time_to_be_settled():
    of_memory = Waiver("a", "known", TODAY, 1.3, MEMORY)
    noisy = decision_of(1.0, noise=0.3, memory=2)

    assert wants_more_pairs(noisy, [of_memory], 8)
    assert in_pairs(noisy, Policy(waivers=(of_memory,))).outcome is Outcome.INCONCLUSIVE
    assert not wants_more_pairs(decision_of(1.0, memory=2), [of_memory], 8)


def test_a_waiver_of_another_quantity_excuses_nothing():
    policy = Policy(waivers=(Waiver("a", "known", TODAY, None, "misses"),))
    [case] = in_pairs(decision_of(1.9), policy).cases

    assert not case.excuse
    assert "no waiver accepts this loss of `time`" in remarks(case)


def timed(scale):
    samples = tuple((scale * factor,) for factor in (0.999, 1.0, 1.001, 0.998, 1.002, 1.0))
    return CaseResult("a", wall_seconds=scale, samples=samples, paces=(1.0,) * 6)


def rate(scale):
    return CaseResult("a", Status.NOT_TIME, metrics={"hits": Metric(1 / scale, "", "higher")})


@pytest.mark.parametrize("result", [timed, rate])
@pytest.mark.parametrize(("scale", "outcome"), [(1.5, Outcome.PASS), (8, Outcome.REGRESSION)])
def test_a_ceiling_holds_between_stored_runs(result, scale, outcome):
    old, new = (Run({"a": result(it)}, controls={"loop": (1, 1)}) for it in (1, scale))

    assert judge_stored(old, new, POLICY, TODAY).outcome is outcome


def read_ceiling(value):
    waiver = {"pattern": "a", "reason": "known", "expires": TODAY, "up_to": value}
    return read_policy(Table({"waivers": [waiver]}, "settings")).waivers[0].up_to


@pytest.mark.parametrize(("value", "fraction"), [("20%", 0.2), (0.2, 0.2), ("700%", 7)])
def test_a_ceiling_is_written_like_a_threshold(value, fraction):
    assert read_ceiling(value) == fraction


@pytest.mark.parametrize("value", [1.9, "1.9x", "0%", "-5%", True, ""])
def test_an_unclear_ceiling_is_refused(value):
    with pytest.raises(KernelgateError, match=r'waivers\[0\].up_to: .*1.9 times is "90%"'):
        read_ceiling(value)
