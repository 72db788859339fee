"""What a regression is laid to, from recorded findings."""

from types import SimpleNamespace

import pytest

from kernelgate.gate.case_log import CaseLog, Task
from kernelgate.gate.comparing import causes
from kernelgate.gate.comparing.causes import blame
from kernelgate.gate.comparing.one_suite import Basis, MeasuredCase
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.intervals import verdict_of
from kernelgate.judge.model import Difference
from kernelgate.judge.paired import Decision, Finding
from kernelgate.judge.policy import Policy
from kernelgate.report.sentences import sentence
from kernelgate.results.model import Interval, Run
from kernelgate.results.quantities import TIME

DOUBLED, SLOWER, SAME, WIDE = (2, 1.9, 2.1), (1.3, 1.2, 1.4), (1, 0.98, 1.02), (1.4, 0.9, 2.2)


def finding(bounds):
    return bounds and Finding(
        verdict_of(Interval(*bounds), 0.05), Interval(*bounds), 6, True, False
    )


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
    assert sentence(blame(finding(DOUBLED), finding(source_only), 0.05)) == expected


class Packages(frozenset):
    """Stands for a version: the packages that it has at today's release."""

    def suite_differs(self, other):
        return False

    def with_packages_of(self, other, names=None):
        return other if names is None else Packages(self | set(names))


def blamed(monkeypatch, slow_with, names="abcdefg", imported="abcdefg"):
    """`slow_with` gives, for each case, the packages whose upgrades together slow it."""
    old, new = Packages(), Packages(names)

    def decisions(before, after):
        return {
            name: Decision({TIME: finding(DOUBLED if after >= set(needs) and not before else SAME)})
            for name, needs in slow_with.items()
        }

    def measure_pairs(project, sides, question, request, monitor):
        return SimpleNamespace(decisions=decisions(*sides))

    monkeypatch.setattr(causes, "measure_pairs", measure_pairs)
    cases = [
        MeasuredCase(
            Basis.TODAYS_VERSION,
            CaseLog(Task(name, (None, None)), Policy()),
            {name: decision},
            (old, new),
            None,
            None,
            True,
        )
        for name, decision in decisions(old, new).items()
    ]
    run = Run({}, packages=dict.fromkeys(imported, "2"))
    measured = SimpleNamespace(cases=cases, source_differs=False, run=run)
    differences = [Difference(name, "1", "2") for name in names]
    sides = SimpleNamespace(old=old, new=new, differences=differences, check_out=lambda it: it)
    found = causes.find_causes(measured, None, sides, Request(), Monitor())
    return {name: "".join(it.subject for it in changes) for name, changes in found.packages.items()}


def test_each_case_is_laid_to_its_own_package(monkeypatch):
    assert blamed(monkeypatch, {"one": "b", "two": "g"}) == {"one": "b", "two": "g"}


def test_packages_that_slow_a_case_only_together_are_named_together(monkeypatch):
    assert blamed(monkeypatch, {"one": "de"}) == {"one": "de"}


def test_a_package_that_today_no_longer_imports_can_be_to_blame(monkeypatch):
    assert blamed(monkeypatch, {"one": "b"}, names="ab", imported="a") == {"one": "b"}
