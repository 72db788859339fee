"""Threads on crowded cores, and the cause of a regression, from recorded pairs."""

import datetime
from types import SimpleNamespace

import pytest

from kernelgate.gate.comparing.causes import cause_of
from kernelgate.gate.comparing.referee import Referee
from kernelgate.judge.cases import Rules
from kernelgate.judge.model import CaseComparison, Cause, Evidence, Verdict
from kernelgate.judge.policy import Policy
from kernelgate.measure.client import Listing
from kernelgate.measure.observations import combine
from kernelgate.measure.rounds import Task
from kernelgate.results.model import CaseResult, Interval

SCATTERED = (0.7, 1.3, 0.9, 1.2, 0.8, 1.25)


def crew(walls, cpu):
    seen = dict(enumerate(CaseResult("t", wall_seconds=s, samples=((s,),)) for s in walls))
    return SimpleNamespace(
        seen={"t": {"t": seen}},
        results=lambda name: {"t": combine(list(seen.values()))},
        crowded_cpu_seconds={("t", index): [cpu] for index in seen if cpu},
    )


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
    crews = crew([1] * 6, cpu and 1.0), crew([wall_factor * s for s in SCATTERED], cpu)
    referee = Referee(crews, {}, Rules(Policy(), datetime.date.min, Evidence.PAIRED, 1e-4))

    [case] = referee.cases_of(Task("t", (Listing("t"),) * 2))

    assert (case.verdict, "t" in referee.judged_by_cpu) == (verdict, by_cpu)


@pytest.mark.parametrize(
    ("verdict", "source_only", "cause"),
    [
        (Verdict.UNCHANGED, Interval(1, 0.98, 1.02), Cause.ENVIRONMENT),
        (Verdict.REGRESSED, Interval(2, 1.9, 2.1), Cause.SOURCE),
        (Verdict.REGRESSED, Interval(1.3, 1.2, 1.4), Cause.BOTH),
        (Verdict.INCONCLUSIVE, Interval(1.4, 0.9, 2.2), Cause.UNKNOWN),
        (Verdict.FAILED, None, Cause.UNKNOWN),
    ],
)
def test_a_regression_is_laid_to_the_source_or_the_environment(verdict, source_only, cause):
    total = CaseComparison("a", Verdict.REGRESSED, Interval(2, 1.9, 2.1))

    assert cause_of(total, CaseComparison("a", verdict, source_only)) is cause


@pytest.mark.parametrize(
    ("stalled_pairs", "verdict"), [(range(6), Verdict.REGRESSED), ([2], Verdict.UNCHANGED)]
)
def test_slow_slices_count_only_if_they_come_pair_after_pair(stalled_pairs, verdict):
    old, new = crew([1] * 6, None), crew([1] * 6, None)
    for side, stalled in ((old, ()), (new, stalled_pairs)):
        for index in range(6):
            slices = (1,) * 15 + (9 if index in stalled else 1,)
            side.seen["t"]["t"][index] = CaseResult("t", wall_seconds=1, samples=(slices,))
    referee = Referee((old, new), {}, Rules(Policy(), datetime.date.min, Evidence.PAIRED, 1e-4))

    [case] = referee.cases_of(Task("t", (Listing("t"),) * 2))

    assert case.verdict is verdict
