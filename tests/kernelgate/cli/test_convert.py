import csv
import json
import math

import pytest

from kernelgate.cli.main import main
from kernelgate.results.model import CaseResult, Metric, Run, SourceIdentity, Status
from kernelgate.results.store import read_run, write_run

CASES = (
    CaseResult(
        '=cmd("é"),\n1',
        wall_seconds=2e-6,
        samples=((1e-6, 2e-6), (4e-6,)),
        label="-label",
        metrics={"items_per_second": Metric(5.0, "items/s", "higher"), "odd": Metric(math.nan)},
    ),
    CaseResult("'=one number", wall_seconds=3.0),
    CaseResult("failed", Status.ERROR, "@oops"),
    CaseResult("skipped", Status.SKIPPED, "no GPU"),
)
TARGETS = [["out.pb"], ["out.json"], ["out.csv"], ["out.json.gz", "--to", "google-benchmark"]]


@pytest.fixture(autouse=True)
def _source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run({case.name: case for case in CASES}, source=SourceIdentity({"src": "1" * 40}))
    write_run(run, tmp_path / "in.pb")


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_what_is_written_reads_back_the_same(tmp_path, target):
    def essentials(case):
        samples = [round(seconds, 15) for process in case.samples for seconds in process]
        times = samples or [case.wall_seconds]
        rate = case.metrics.get("items_per_second")
        return case.name, case.status, case.message, case.label, times, rate

    assert main(["convert", "in.pb", "-o", *target]) == 0

    cases = read_run(tmp_path / target[0]).cases.values()
    assert list(map(essentials, cases)) == list(map(essentials, CASES))


def test_google_benchmark_json_is_strict_and_the_losses_are_told(tmp_path, capsys):
    main(["convert", "in.pb", "-o", "out.json", "--to", "google-benchmark"])

    document = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)

    assert [row["run_type"] for row in document["benchmarks"]].count("aggregate") == 1
    told = capsys.readouterr().err
    assert "Lost: which process each sample came from" in told
    assert "statistic, and are written as one repetition: '=one number" in told
    assert "cannot be replayed" in told
    assert "reserved name: odd" in told


def test_no_csv_cell_is_a_formula(tmp_path):
    main(["convert", "in.pb", "-o", "out.csv"])

    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]

    assert "'@oops" in cells
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))] == []


@pytest.mark.parametrize(("source", "cause"), [("in.pb", "be lost"), ("absent", "cannot read")])
def test_a_refusal_leaves_the_output_alone(tmp_path, capsys, source, cause):
    before = (tmp_path / "in.pb").read_bytes()

    assert main(["convert", source, "-o", "in.pb", "--to", "csv"]) == 2

    assert cause in capsys.readouterr().err
    assert (tmp_path / "in.pb").read_bytes() == before
