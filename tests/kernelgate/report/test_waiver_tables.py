"""The waiver that a report offers, pasted into the settings as a user would."""

import datetime
import math
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.judge.cases import Rules, judge_case
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Evidence, Outcome, Verdict
from kernelgate.judge.paired import Criteria, decide
from kernelgate.judge.pairs import Observation, Pair, pair_of
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import judge_stored
from kernelgate.report.waivers import waiver_for
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Interval, Metric, Run, Status
from kernelgate.results.quantities import MEMORY, TIME, TRACED_MEMORY
from kernelgate.settings.pyproject import load_project


@pytest.fixture
def paste(tmp_path, monkeypatch):
    """Adds the waiver for a comparison's case to the settings, and returns their policy."""
    monkeypatch.chdir(tmp_path)
    settings = tmp_path / "pyproject.toml"
    settings.write_text('[tool.kernelgate]\nsuites = ["."]\n')

    def add(comparison):
        assert comparison.outcome is Outcome.REGRESSION
        settings.write_text(f"{settings.read_text()}\n{waiver_for(comparison.cases[0])}\n")
        return load_project().policy

    return add


def in_pairs(loss, policy):
    logs = [math.log(loss) + noise for noise in (0.01, -0.01) * 4]
    decision = decide([Pair({TIME: value}, value) for value in logs], Criteria(0.05))
    old, new = (CaseResult("a", wall_seconds=time, samples=((time,),)) for time in (1.0, loss))
    rules = Rules(policy, datetime.date.today(), Evidence.PAIRED, 0.01)
    return Comparison((judge_case("a", old, new, rules, decision),))


def stored(result):
    def judge(loss, policy):
        old, new = (Run({"a": result(times)}) for times in (1.0, loss))
        return judge_stored(old, new, policy, datetime.date.today())

    return judge


def timed(times=1.0, **metrics):
    samples = tuple((times * near, times * near * 1.001) for near in (0.99, 1.0, 1.01) * 2)
    return CaseResult("a", wall_seconds=times, samples=samples, metrics=metrics)


JUDGES = {
    "pairs": in_pairs,
    "samples": stored(timed),
    "one number": stored(lambda loss: CaseResult("a", wall_seconds=loss)),
    "counter": stored(lambda loss: timed(misses=Metric(100 * loss, better="lower"))),
    "memory": stored(lambda loss: timed(**{PEAK_MEMORY: Metric(2**25 * loss, "B", "lower")})),
    "rate": stored(
        lambda loss: CaseResult("a", Status.NOT_TIME, metrics={"r": Metric(9 / loss, "", "higher")})
    ),
}


@pytest.mark.parametrize("loss", [1.5, 1.9, 40])
@pytest.mark.parametrize("judge", JUDGES.values(), ids=JUDGES)
def test_it_accepts_the_regression_and_not_one_twice_as_bad(paste, judge, loss):
    policy = paste(judge(loss, Policy()))

    assert judge(loss * 1.03, policy).outcome is Outcome.PASS
    assert waiver_for(judge(loss, policy).cases[0]) == ""
    past_the_ceiling = judge(loss * 2, policy)
    assert judge(loss * 2, paste(past_the_ceiling)).outcome is Outcome.PASS


def with_memory(policy, time=1.0, peak=1.0):
    """Nearly all of the old peak is untraced, so the traced part grows far more than the whole."""

    def result(seconds, peak_bytes):
        metrics = {PEAK_MEMORY: Metric(peak_bytes, "B", "lower")}
        costs = {TRACED_MEMORY: Metric(peak_bytes - 10e6, "B", "lower")}
        return CaseResult(
            "a", wall_seconds=seconds, samples=((seconds,),), metrics=metrics, costs=costs
        )

    old, new = result(1.0, 10.01e6), result(time, 10.01e6 * peak)
    decision = decide([pair_of(Observation(old), Observation(new), long=False)] * 8, Criteria(0.05))
    rules = Rules(policy, datetime.date.today(), Evidence.PAIRED, 0.01)
    return Comparison((judge_case("a", old, new, rules, decision),))


def test_it_accepts_only_the_quantity_and_the_size_that_were_seen(paste):
    policy = paste(with_memory(Policy(), peak=2))

    assert [(it.quantity, it.up_to) for it in policy.waivers] == [(MEMORY, 1.3)]
    assert with_memory(policy, peak=2).outcome is Outcome.PASS
    assert with_memory(policy, peak=3).outcome is Outcome.REGRESSION
    policy = paste(with_memory(policy, time=1.2, peak=2))
    assert [(it.quantity, it.up_to) for it in policy.waivers] == [(MEMORY, 1.3), (TIME, 0.3)]
    assert with_memory(policy, time=1.2, peak=2).outcome is Outcome.PASS
    assert with_memory(policy, time=2, peak=2).outcome is Outcome.REGRESSION


def test_a_rise_from_zero_gets_no_ceiling(paste):
    judge = stored(lambda loss: timed(misses=Metric(loss - 1, better="lower")))
    policy = paste(judge(6, Policy()))

    assert policy.waivers[0].up_to is None
    assert judge(6, policy).outcome is Outcome.PASS


@given(st.text(st.characters(), min_size=1))
def test_its_pattern_matches_the_name_alone(name):
    table = waiver_for(CaseComparison(name, Verdict.REGRESSED, Interval(2, 2, 2)))
    [waiver] = tomllib.loads(table)["tool"]["kernelgate"]["waivers"]

    assert re.search(waiver["pattern"], name)
    assert not re.search(waiver["pattern"], f"{name}0")
    assert not re.search(waiver["pattern"], f"0{name}")
