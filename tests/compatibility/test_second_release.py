"""What release 719148e stored for the project in 719148e/project. These files are never edited.

Its baseline was recorded from edits that were never committed, so only its snapshot has them.
"""

import json
import shutil
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.results.store import read_run
from tests.checkouts import ISOLATION, Checkout

FROZEN = Path(__file__).with_name("719148e")
NAMES = ["BM_Work/1", "BM_Work/2"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_a_baseline_replays_from_its_snapshot_of_source_and_data(tmp_path, monkeypatch):
    for name, value in ISOLATION.items():
        monkeypatch.setenv(name, value)
    shutil.copytree(FROZEN / "project", tmp_path, dirs_exist_ok=True)
    Checkout(tmp_path).init().commit()
    shutil.copytree(FROZEN / "state", tmp_path / ".kernelgate")

    status = main(["compare", str(FROZEN / "baseline.pb"), "--json=report.json"])

    cases = json.loads(Path("report.json").read_text())["cases"]
    assert status == 0
    assert [(it["name"], it["confirmed"], round(1 / it["ratio"])) for it in cases] == [
        (name, True, 6) for name in NAMES
    ]


def test_shards_merge():
    shards = map(str, sorted((FROZEN / "shards").iterdir()))

    assert main(["merge", *shards, "-o", "all.pb", "--json=all.json"]) == 1

    cases = json.loads(Path("all.json").read_text())["cases"]
    assert [(it["name"], it["verdict"]) for it in cases] == [(it, "regressed") for it in NAMES]
    assert sorted(read_run(Path("all.pb")).cases) == NAMES


def test_a_history_shows_its_step(capsys):
    main(["history", str(FROZEN / "history")])

    printed = capsys.readouterr().out
    assert "6 runs of 2 cases" in printed
    assert "b89e0aa43814..548caac1a8eb" in printed
