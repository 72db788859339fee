"""Shards and a history folder that the first release wrote, from the project in v1/project."""

import json
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.results.store import read_run

FROZEN = Path(__file__).with_name("v1")
REPORTS = [FROZEN / "shards" / name for name in ("1.json", "2.json")]
RESULTS = [FROZEN / "shards" / name for name in ("1.pb", "2.pb")]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(path):
    return json.loads(Path(path).read_text())


def holds(whole, part):
    """Return whether `whole` has every key and value of `part`. Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_merged_reports_keep_every_key_of_every_case():
    assert main(["merge", *map(str, REPORTS), "--json", "whole.json"]) == 2

    whole, shards = load("whole.json"), [load(path) for path in REPORTS]
    merged = {case["name"]: case for case in whole["cases"]}
    stored = [case for shard in shards for case in shard["cases"]]
    assert len(stored) == len(merged) == 16
    for case in stored:
        verdict = {key: value for key, value in case.items() if key not in ("old", "new")}
        assert holds(merged[case["name"]], verdict), case["name"]
    for key in ("baseline", "current", "notes", "machine"):
        assert holds(whole[key], shards[0][key]), key


def test_merged_results_keep_every_case_and_its_paired_ratio():
    main(["merge", *map(str, RESULTS), "-o", "whole.pb"])

    whole, (first, second) = read_run(Path("whole.pb")), map(read_run, RESULTS)
    assert (first.selection.shard, second.selection.shard) == ((1, 2), (2, 2))
    assert whole.cases == {**first.cases, **second.cases}
    assert whole.paired_with == first.paired_with != ""
    assert list(whole.source.trees) == ["benches.py", "lib.py"]
    slower = whole.cases["BM_Slower"]
    assert (slower.paired.low, slower.paired.high) == pytest.approx((2, 2))
    assert (slower.wall_seconds, len(slower.samples), slower.tags) == (0.002, 6, ("core",))
    assert whole.cases["BM_Counter"].metrics["misses"].samples == (30,) * 6


def test_every_run_of_a_history_opens_with_its_ratios():
    runs = [read_run(path) for path in sorted((FROZEN / "history").iterdir())]

    ratios = [run.cases["BM_Library"].paired for run in runs]
    assert ratios[:2] == [None, None]
    assert [paired.ratio for paired in ratios[2:]] == pytest.approx([1] * 4 + [1.25] * 4 + [2])
    assert all(run.complete and run.start_time and run.source.commit for run in runs)


def test_a_history_still_shows_its_step_in_paired_ratios():
    assert main(["history", str(FROZEN / "history"), "--json", "steps.json"]) == 0

    report = load("steps.json")
    assert (len(report["runs"]), report["notes"]) == (11, [])
    steps = [(step["name"], step["index"], step["paired"]) for step in report["changes"]]
    assert steps == [("BM_Library", 6, True), ("BM_Library", 10, True)]
    assert [step["ratio"] for step in report["changes"]] == pytest.approx([1.25, 1.6])
