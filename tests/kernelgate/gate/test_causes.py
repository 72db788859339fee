"""What a regression is laid to, from recorded findings."""

import pytest

from kernelgate.gate.comparing.causes import blame
from kernelgate.judge import why
from kernelgate.judge.intervals import verdict_of
from kernelgate.judge.model import Factor
from kernelgate.judge.paired import Finding
from kernelgate.report.sentences import sentence
from kernelgate.results.model import Interval

DOUBLED, SLOWER, SAME, WIDE = (2, 1.9, 2.1), (1.3, 1.2, 1.4), (1, 0.98, 1.02), (1.4, 0.9, 2.2)


def cause(factors, *intervals):
    findings = [
        it and Finding(verdict_of(Interval(*it), 0.05), Interval(*it), 6, True, False)
        for it in intervals
    ]
    return sentence(why.Cause(*blame(factors, findings, 0.05)))


@pytest.mark.parametrize(
    ("source_only", "expected"),
    [
        (SAME, "environment"),
        (DOUBLED, "source"),
        (SLOWER, "source and environment"),
        (WIDE, "source or environment"),
        (None, "source or environment"),
    ],
)
def test_a_regression_is_laid_to_the_source_or_the_environment(source_only, expected):
    assert cause([Factor.ENVIRONMENT, Factor.SOURCE], DOUBLED, source_only) == expected


@pytest.mark.parametrize(
    ("same_environment", "same_suite_too", "expected"),
    [
        (SAME, SAME, "environment"),
        (DOUBLED, SAME, "suite"),
        (DOUBLED, DOUBLED, "source"),
        (DOUBLED, SLOWER, "source and suite"),
        (SLOWER, SAME, "suite and environment"),
        (SLOWER, SLOWER, "source and environment"),
        ((1.5, 1.45, 1.55), (1.2, 1.15, 1.25), "source and suite and environment"),
        (DOUBLED, None, "source or suite"),
        (SLOWER, None, "environment and source or suite"),
        (None, DOUBLED, "source or suite or environment"),
    ],
)
def test_each_of_three_factors_gets_only_its_own_part(same_environment, same_suite_too, expected):
    factors = [Factor.ENVIRONMENT, Factor.SUITE, Factor.SOURCE]

    assert cause(factors, DOUBLED, same_environment, same_suite_too) == expected
