"""What each report puts first, what it folds, and what it says of a regression."""

import html
import json

import pytest

from kernelgate.cli.reporting import render_report
from kernelgate.judge import why
from kernelgate.judge.model import CaseComparison, Evidence, FunctionChange, Verdict
from kernelgate.report.json_report import comparison_from_json, comparison_to_json
from kernelgate.report.runs import render_run
from kernelgate.report.terminal import render_comparison
from kernelgate.report.triage import family_of, needs_attention
from kernelgate.results.model import CaseResult, Interval, Metric, Run, Selection

FOR_PEOPLE = ["terminal", "markdown", "junit", "html"]


def lines_of(segments):
    return "".join(segment.text for segment in segments.segments).splitlines()


def said_in(report, comparison):
    """Return a report's text without its escapes."""
    if report == "terminal":
        return " ".join(" ".join(lines_of(render_comparison(comparison, 100))).split())
    text = render_report(report, comparison)
    return html.unescape(text.replace("\\u00b5", "µ").replace("\\", ""))


@pytest.fixture
def calm(case):
    return [case(f"BM_{family}/{size}") for family in ("Sort", "Split") for size in range(60)]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("BM_Sort/64/real_time", "BM_Sort"),
        ("BM_Split_1d_5_100", "BM_Split_1d"),
        ("BM_Fill<int>/8", "BM_Fill"),
        ("suite.Parse.time_parse('a/b', 2)", "suite.Parse.time_parse"),
        ("tests/bench/test_it.py::test_parse[a/b]", "tests/bench/test_it.py::test_parse"),
    ],
)
def test_a_family_is_a_name_without_its_arguments(name, family):
    assert family_of(name) == family


def test_only_the_least_certain_of_many_undecided_cases_are_listed(case, comparison):
    cases = [
        case(f"BM_A/{n}", verdict=Verdict.INCONCLUSIVE, interval=Interval(1, 0.9, 1.06 + n / 200))
        for n in range(20)
    ]

    lines = lines_of(render_comparison(comparison(*cases), 100))

    listed = {line.split()[0] for line in lines if line.startswith("BM_A/") and "µs" in line}
    assert listed == {f"BM_A/{n}" for n in range(15, 20)}


@pytest.mark.parametrize(
    ("evidence", "ratio", "high", "expected"),
    [
        (Evidence.PAIRED, 1.0, 1.11, True),
        (Evidence.FOREIGN, 1.0, 1.11, False),
        (Evidence.FOREIGN, 1.08, 1.19, True),
        (Evidence.FOREIGN, 1.0, 1.3, True),
    ],
)
def test_the_allowance_for_drift_alone_calls_for_no_attention(
    case, evidence, ratio, high, expected
):
    interval = Interval(ratio, 0.9, high)
    undecided = case("a", verdict=Verdict.INCONCLUSIVE, evidence=evidence, interval=interval)

    assert needs_attention(undecided, strict=False) is expected


def test_a_pass_takes_a_line_a_family_unless_all_is_asked_for(calm, case, comparison):
    whole = comparison(*calm, case("BM_Sort/99", 0.5, verdict=Verdict.IMPROVED))
    lines = [" ".join(line.split()) for line in lines_of(render_comparison(whole, 100))]

    assert lines[:3] == [
        "family new/old",
        "BM_Sort 0.500–1.000 1 improved, 60 unchanged",
        "BM_Split 1.000 60 unchanged",
    ]
    assert "Improved: BM_Sort/99 (-50%)." in lines
    assert len(lines) < 10
    everything = lines_of(render_comparison(whole, 100, verbose=True))
    assert (
        sum(
            line.endswith(("unchanged", "improved")) and line.startswith("BM_")
            for line in everything
        )
        == 121
    )


@pytest.mark.parametrize(
    ("high", "strict", "is_listed"), [(1.04, False, False), (1.08, False, True), (1.04, True, True)]
)
def test_an_interval_that_rules_out_a_slowdown_needs_no_attention(
    calm, case, comparison, high, strict, is_listed
):
    unsure = case("BM_Sort/99", verdict=Verdict.INCONCLUSIVE, interval=Interval(0.96, 0.9, high))
    lines = lines_of(render_comparison(comparison(*calm, unsure, strict=strict), 100))

    assert lines[1].startswith("BM_Sort/99 ") == is_listed


def test_the_last_line_gives_the_size_of_each_regression(calm, case, comparison):
    lines = lines_of(render_comparison(comparison(*calm, case("a", 1.28), case("b", 12)), 100))

    assert lines[-1] == "REGRESSION: 2 cases regressed: b (×12.0), a (+28%)."


def test_hundreds_of_like_failures_are_said_once(comparison):
    reasons = [(why.Quoted(f"ImportError: no blas (bench.py:{n})"),) for n in range(264)]
    failed = (CaseComparison(f"a/{n}", Verdict.FAILED, reasons=it) for n, it in enumerate(reasons))
    lines = lines_of(render_comparison(comparison(*failed), 100))

    assert "- 264 cases failed: ImportError: no blas" in lines
    assert len(lines) < 25


def test_a_run_gives_each_case_one_line():
    metrics = {f"counter{n}": Metric(n) for n in range(30)} | {"bytes_per_second": Metric(2**30)}
    names = ["short", "long" * 30]
    cases = {
        name: CaseResult(name, wall_seconds=1e-3, metrics=metrics, first_call_seconds=2)
        for name in names
    }
    heading, *rows, gap = lines_of(render_run(Run(cases, format=""), 100))[:4]

    assert [row.split()[:5] for row in rows] == [
        [it, "1.00", "ms", "1.00", "GiB/s"] for it in names
    ]
    assert (heading.split(), gap) == (["case", "time", "rate"], "")


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize("report", [*FOR_PEOPLE, "json"])
def test_times_that_disagree_with_the_ratio_have_the_reason_beside_them(
    case, comparison, report, is_merged
):
    old, new = (CaseResult("a", wall_seconds=seconds) for seconds in (1.80e-3, 2.32e-3))
    by_cpu = case("a", 1.01, old=old, new=new, reasons=(why.ByCpuTime(),))
    whole = comparison(by_cpu, case("b", 1.3), selection=Selection(shard=(1, 1)))
    if is_merged:
        whole = comparison_from_json(json.loads(comparison_to_json(whole)))
    text = said_in(report, whole)

    assert "the times (+29%) are medians of wall time; the ratio is of CPU time" in text
    assert text.count("are medians of wall time") == 1


@pytest.mark.parametrize("report", FOR_PEOPLE)
def test_a_regression_is_shown_with_its_explanation_and_its_waiver(calm, case, comparison, report):
    rise = FunctionChange("parse", "core.py", 1e-6, 4e-6, line=12, share=0.75, edited=True)
    refusal = why.NotProfiled(why.Quoted("no ptrace"))
    slow = case("a", 1.28, changes=(rise,)), case("b", 2, changes=(), unexplained=refusal)
    text = said_in(report, comparison(*calm, *slow))

    assert "+3.00 µs in parse (core.py:12, edited)" in text
    assert "Not profiled: no ptrace." in text
    assert 'up_to = "40%"' in text
