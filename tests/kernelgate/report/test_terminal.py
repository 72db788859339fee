import functools

import pytest
from rich.cells import cell_len

from kernelgate.judge import why
from kernelgate.judge.model import Difference, Evidence, Factor, MetricComparison, Verdict
from kernelgate.report.runs import render_run
from kernelgate.report.terminal import render_comparison
from kernelgate.report.waivers import waiver_for
from kernelgate.results.model import CaseResult, Metric, Run, Status


def text_of(render, subject, width=80):
    return "".join(segment.text for segment in render(subject, width).segments)


def test_a_regression_comes_first_with_its_figures_and_command(case, comparison):
    report = text_of(render_comparison, comparison(case("calm"), case("slow", 1.25)))

    lines = report.splitlines()
    assert lines[1].split() == ["slow", "2.50", "µs", "1.250", "1.230–1.270", "regressed"]
    assert lines[3].strip() == "kernelgate compare --benchmarks slow"
    assert lines[4].startswith("calm")
    assert lines[-1].startswith("REGRESSION")


@pytest.mark.parametrize("length", [1, 35, 40, 45, 79])
def test_every_line_fits_80_columns(case, comparison, length):
    cases = (case("n" * length), case("界" * 20, verdict=Verdict.INCONCLUSIVE), case("x", 2))
    report = text_of(render_comparison, comparison(*cases, notes=(why.Quoted("word " * 60),)))

    assert max(map(cell_len, report.splitlines())) <= 80


@pytest.mark.parametrize("width", [20, 80])
def test_names_and_commands_stay_whole(case, comparison, awkward_name, width):
    slow = case(awkward_name, 2)
    report = text_of(render_comparison, comparison(slow), width)

    assert slow.reproduce in report
    assert waiver_for(slow) in report
    rest = report.replace(slow.reproduce, "").replace(waiver_for(slow), "")
    assert rest.count(awkward_name) == 2  # its row, and the outcome


def test_a_command_in_a_note_is_not_wrapped(case, comparison):
    note = "x" * 60 + " run `git fetch --unshallow origin main` first"

    assert "`git fetch --unshallow origin main`" in text_of(
        render_comparison, comparison(case("a"), notes=(why.Quoted(note),))
    )


def test_a_name_cannot_control_the_terminal(case, comparison):
    report = text_of(render_comparison, comparison(case("a\x1b[2Jb", 2)))

    assert "\x1b" not in report
    assert r"a\x1b[2Jb" in report


@pytest.mark.parametrize("evidence", Evidence)
def test_only_paired_evidence_is_confirmed(case, comparison, evidence):
    report = text_of(render_comparison, comparison(case("a", 2, evidence=evidence)))

    assert ("unconfirmed" in report) == (evidence is not Evidence.PAIRED)


def test_a_comparison_explains_itself(case, comparison):
    memory = MetricComparison("peak_memory_bytes", 2**23, 3 * 2**23, verdict=Verdict.REGRESSED)
    cause, excuse = why.Cause((Factor.ENVIRONMENT,), ()), why.Waived("May", "it is known")
    slow = case("a", 2, metrics=(memory,), cause=cause, excuse=excuse)
    whole = comparison(
        slow, differences=(Difference("numpy", "2.3", "2.4"),), notes=(why.Quoted("Mind."),)
    )
    report = text_of(render_comparison, whole)

    assert "peak memory regressed: 8.00 MiB → 24.0 MiB" in report
    assert "cause: environment" in report
    assert "waived until May" in report
    assert "numpy: 2.3 → 2.4" in report
    assert "Mind." in report


def test_a_run_shows_all_that_is_known():
    metrics = {
        "bytes_per_second": Metric(2**30),
        "items_per_second": Metric(5e6),
        "peak_memory_bytes": Metric(2**20),
        "misses": Metric(7),
    }
    cases = {
        "a": CaseResult("a", wall_seconds=1e-3, label="hot", metrics=metrics, first_call_seconds=2),
        "b": CaseResult("b", Status.ERROR, "it raised"),
    }
    run = Run(cases, complete=False, notes=("The samples were lost.",))
    in_full = functools.partial(render_run, verbose=True)
    lines = [" ".join(line.split()) for line in text_of(in_full, run).splitlines()]

    assert "a 1.00 ms 1.00 GiB/s" in lines
    assert "hot; 5.00M items/s; peak memory 1.00 MiB; misses 7; first call 2.00 s" in lines
    assert lines[lines.index("b error") + 1] == "it raised"
    assert "- The samples were lost." in lines
    assert lines[-1].startswith("Incomplete")
