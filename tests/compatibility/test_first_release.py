"""The two promises: stored files open whole, and suites keep running, in every later release."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.results.model import Status
from kernelgate.results.store import read_run

FROZEN = Path(__file__).with_name("v1")


@pytest.mark.parametrize("name", ["results.pb", "results.pbtxt", "results.json"])
def test_a_stored_result_opens_whole(name):
    run = read_run(FROZEN / name)

    assert run == read_run(FROZEN / "results.pb")
    assert run.complete
    assert run.python.startswith("CPython 3.11")
    assert "numpy" in run.packages
    assert list(run.source.trees) == ["suite.py"]
    assert [len(times) for times in run.controls.values()] == [6, 6, 6]
    assert run.cases["BM_Skipped"].status is Status.SKIPPED
    ranged, named = run.cases["BM_Range/4"], run.cases["Named é/1/2"]
    assert (ranged.wall_seconds, ranged.label, ranged.tags) == (0.004, "4 ms", ("ranged",))
    assert [len(process) for process in ranged.samples] == [16] * 6
    assert ranged.metrics["bytes_per_second"].value == pytest.approx(2000)
    assert (named.version, named.metrics["gated"].better) == ("3", "lower")


def test_stored_paces_open_whole_and_can_be_judged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paces = read_run(FROZEN / "with_paces.pb").cases["BM_Range/4"].paces

    assert len(paces) == 6
    assert all(1e-6 < seconds < 1e-3 for seconds in paces)
    files = [str(FROZEN / name) for name in ("results.pb", "with_paces.pb")]
    assert main(["compare", *files, "--benchmarks=BM_Range"]) == 0


@pytest.mark.slow
def test_a_frozen_suite_still_gives_its_stored_names_and_answers(tmp_path, monkeypatch):
    shutil.copy(FROZEN / "suite.py", tmp_path)
    monkeypatch.chdir(tmp_path)

    assert main(["run", "--suite", "suite.py", "-o", "today.pb"]) == 0

    def meaning(run):
        kept = ("name", "status", "message", "label", "output_digest", "version")
        return [
            [dataclasses.asdict(case)[field] for field in kept] + sorted(case.metrics)
            for case in run.cases.values()
        ]

    stored, today = read_run(FROZEN / "results.pb"), read_run(tmp_path / "today.pb")
    assert meaning(today) == meaning(stored)
    assert all({*case.tags} <= {*today.cases[name].tags} for name, case in stored.cases.items())
    assert today.source.trees == stored.source.trees
    assert today.cases["Legacy.benchmark_it"].wall_seconds == 0.25
