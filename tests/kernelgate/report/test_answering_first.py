"""What each report puts first, what it folds, and what it says of a regression."""

import html
import json
import re
from pathlib import Path

import pytest

from kernelgate.cli.reporting import render_report
from kernelgate.judge import why
from kernelgate.judge.model import (
    CaseComparison,
    Evidence,
    FunctionChange,
    MetricComparison,
    Verdict,
)
from kernelgate.report.figures import shown_seconds
from kernelgate.report.json_report import comparison_from_json, comparison_to_json
from kernelgate.report.runs import render_run
from kernelgate.report.terminal import render_comparison
from kernelgate.report.triage import family_of, needs_attention
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Interval, Metric, Run, Selection
from kernelgate.results.store import read_run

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
        case(f"BM_A/{n}", verdict=Verdict.INCONCLUSIVE, interval=Interval(1.06, 1, 1.1 + n / 200))
        for n in range(20)
    ]

    lines = lines_of(render_comparison(comparison(*cases), 100))

    listed = {line.split()[0] for line in lines if line.startswith("BM_A/") and "µs" in line}
    assert listed == {f"BM_A/{n}" for n in range(15, 20)}


@pytest.mark.parametrize(
    ("evidence", "ratio", "high", "expected"),
    [
        (Evidence.PAIRED, 1.0, 1.11, False),
        (Evidence.PAIRED, 1.06, 1.11, True),
        (Evidence.FOREIGN, 1.0, 1.11, False),
        (Evidence.FOREIGN, 1.08, 1.19, True),
        (Evidence.FOREIGN, 1.0, 1.3, True),
    ],
)
def test_an_undecided_case_needs_attention_if_it_looks_worse_or_blocks_a_pass(
    case, comparison, evidence, ratio, high, expected
):
    interval = Interval(ratio, 0.9, high)
    undecided = case("a", verdict=Verdict.INCONCLUSIVE, evidence=evidence, interval=interval)

    assert needs_attention(undecided, comparison(undecided)) is expected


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
    ("high", "strict", "is_listed"), [(1.04, False, False), (1.3, False, True), (1.04, True, True)]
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


def undecided(case, name, ratio, high):
    return case(name, ratio, verdict=Verdict.INCONCLUSIVE, interval=Interval(ratio, 0.9, high))


@pytest.mark.parametrize("report", ["terminal", "markdown", "html"])
def test_in_a_pass_only_what_looks_worse_stands_out(case, comparison, report):
    whole = comparison(undecided(case, "calm", 1.001, 1.09), undecided(case, "slow", 1.12, 1.2))
    text = said_in(report, whole).split('<script id="data"')[0].split("</style>")[-1]

    assert "Looks worse, but is not proven to be: slow (+12%)." in text
    assert "looks fine" in text
    assert "inconclusive" not in text
    assert {it["verdict"] for it in json.loads(comparison_to_json(whole))["cases"]} == {
        "inconclusive"
    }


def test_a_case_is_called_inconclusive_only_if_it_blocks_a_pass(case, comparison):
    ratios = {"calm": (1.001, 1.09), "noisy": (1.001, 1.4), "slow": (1.27, 1.5)}
    whole = comparison(*(undecided(case, name, *it) for name, it in ratios.items()))

    assert "3 compared; 1 looks worse, 1 inconclusive, 1 looks fine" in said_in("terminal", whole)


def test_a_clean_pass_of_our_suite_is_short_and_gives_no_advice(case, comparison):
    names = tuple(read_run(Path(__file__).parents[3] / "baselines" / "baseline.pb").cases)
    cases = [undecided(case, name, 1.01, 1.1) for name in names[:60]]
    cases += [case(name, watched_seconds=0.02) for name in names[60:]]
    notes = why.SameSource(), why.OutOfBudget(120, 3), why.ParallelismUnchecked(names[:40])
    whole = comparison(*cases, baseline="baseline.pb", current="working tree", notes=notes)

    lines = lines_of(render_comparison(whole, 80))

    assert len(names) > 100
    assert len(lines) <= 24  # and one more says where the results are
    assert not re.search(r"--\w", "\n".join(lines))
    assert "--budget" in said_in(
        "terminal", comparison(undecided(case, "a", 1.1, 1.2), notes=notes)
    )


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize("report", FOR_PEOPLE)
def test_the_times_shown_agree_with_the_ratio(case, comparison, report, is_merged):
    old, new = (CaseResult("a", wall_seconds=seconds) for seconds in (1.64e-3, 2.28e-3))
    whole = comparison(case("a", 1.67, old=old, new=new), selection=Selection(shard=(1, 1)))
    if is_merged:
        whole = comparison_from_json(json.loads(comparison_to_json(whole)))
    text = said_in(report, whole)

    assert "1.50 ms" in text
    assert "2.50 ms" in text
    assert "1.64 ms" not in text
    assert "medians" not in text
    [stated] = json.loads(comparison_to_json(whole))["cases"]
    assert (stated["old_seconds"], stated["new_seconds"]) == (1.64e-3, 2.28e-3)
    assert "the times (+39%) are medians" in stated["note"]


def test_a_rare_cost_is_shown_by_mean_times_and_a_stored_run_at_todays_speed(case):
    old, new = (CaseResult("a", wall_seconds=1, samples=((1, 1, last),)) for last in (1, 4))
    by_total = case("a", 2, old=old, new=new, reasons=(why.ByTotalTime(),))
    stored = case("a", 2, old=old, new=new, evidence=Evidence.STORED)

    assert (shown_seconds(by_total), shown_seconds(stored)) == ((1, 2), (0.5, 1))


@pytest.mark.parametrize(
    ("report", "row"),
    [
        ("terminal", "a 8.00 MiB 16.0 MiB 2.000 regressed (peak memory)"),
        ("markdown", "<b>regressed (peak memory)</b> | 2.000 |  | 8.00 MiB | 16.0 MiB"),
        ("junit", "regressed: peak memory new/old 2.000"),
        ("html", '"change": "+100%", "ratio": "2.000", "interval": "", "old": "8.00 MiB"'),
        ("json", '"regressed": ["peak_memory"]'),
    ],
)
def test_a_row_shows_the_quantity_that_regressed(case, comparison, report, row):
    memory = MetricComparison(PEAK_MEMORY, 2**23, 2**24, "B", "lower", Verdict.REGRESSED)
    hungry = case("a", 1.022, verdict=Verdict.REGRESSED, metrics=(memory,))

    assert row in said_in(report, comparison(hungry))


def test_a_row_shows_what_looks_worse_and_not_what_is_least_known(case, comparison):
    memory = MetricComparison(PEAK_MEMORY, 2**23, 2**24, "B", "lower", Verdict.INCONCLUSIVE, 2.1)
    wide = Interval(1.04, 0.4, 2.7)
    hungry = case("a", verdict=Verdict.INCONCLUSIVE, interval=wide, metrics=(memory,))

    assert "a 8.00 MiB 16.0 MiB 2.000" in said_in("terminal", comparison(hungry))


def test_a_row_shows_a_gated_cost(case, comparison):
    old, new = (CaseResult("a", wall_seconds=1, costs={"setup": Metric(it)}) for it in (0.1, 0.4))
    slow = case("a", verdict=Verdict.REGRESSED, old=old, new=new, reasons=(why.Gated("setup"),))

    assert "a 100 ms 400 ms 4.000 regressed (setup)" in said_in("terminal", comparison(slow))


@pytest.mark.parametrize("report", FOR_PEOPLE)
def test_a_regression_is_shown_with_its_explanation_and_its_waiver(calm, case, comparison, report):
    rise = FunctionChange("parse", "core.py", 1e-6, 4e-6, line=12, share=0.75, edited=True)
    refusal = why.NotProfiled(why.Quoted("no ptrace"))
    slow = case("a", 1.28, changes=(rise,)), case("b", 2, changes=(), unexplained=refusal)
    text = said_in(report, comparison(*calm, *slow))

    assert "+3.00 µs in parse (core.py:12, edited)" in text
    assert "Not profiled: no ptrace." in text
    assert 'up_to = "40%"' in text
