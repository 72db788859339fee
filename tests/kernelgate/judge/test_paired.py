"""The rule that decides a case, on recorded and seeded pairs."""

import statistics

import pytest

from kernelgate.judge.model import Verdict
from kernelgate.judge.paired import Criteria, View, decide
from kernelgate.judge.pairs import Observation, pair_of
from kernelgate.results.model import CaseResult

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
    ("stalled_pairs", "verdict"), [(range(6), Verdict.REGRESSED), ([2], Verdict.UNCHANGED)]
)
def test_slow_slices_count_only_if_they_come_pair_after_pair(stalled_pairs, verdict):
    pairs = [
        pair(seen(*[1] * 16), seen(*[1] * 15, 9 if index in stalled_pairs else 1))
        for index in range(6)
    ]

    assert decide(pairs, SUITE).verdict is verdict
