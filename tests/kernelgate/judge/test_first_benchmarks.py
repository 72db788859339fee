"""`--allow-new` passes the first benchmarks, and excuses nothing else."""

import dataclasses

import pytest

from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.results.model import CaseResult

NEW = CaseComparison("a", Verdict.NEW, None, 0.05)
SKIPPED = CaseComparison("b", Verdict.SKIPPED, None, 0.05)
FAILED = CaseComparison("b", Verdict.FAILED, None, 0.05)
MISSING = CaseComparison("b", Verdict.MISSING, None, 0.05, old=CaseResult("b"))
REMOVED = dataclasses.replace(MISSING, excuse=why.Quoted("removed"))


@pytest.mark.parametrize("cases", [(NEW,), (NEW, SKIPPED)])
def test_first_benchmarks_pass_only_when_that_is_asked_for(cases):
    assert Comparison(cases).outcome is Outcome.ERROR
    assert Comparison(cases, allow_new=True).outcome is Outcome.PASS
    assert Comparison(cases, allow_new=True).reasons == [why.AllNew(("a",))]


@pytest.mark.parametrize("cases", [(), (SKIPPED,), (NEW, FAILED), (NEW, MISSING), (NEW, REMOVED)])
def test_a_suite_that_is_empty_broken_or_replaced_is_still_an_error(cases):
    assert Comparison(cases, allow_new=True).outcome is Outcome.ERROR


def test_an_error_beside_the_first_benchmarks_still_counts():
    assert Comparison((NEW,), errors=(why.Quoted("lost"),), allow_new=True).outcome is Outcome.ERROR
