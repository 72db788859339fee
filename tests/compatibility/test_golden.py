"""Every report and JSON output, letter for letter, as the command line gives it.

After a change that is meant, rewrite the files and read their diff:

    UPDATE_GOLDEN=1 pytest tests/compatibility/test_golden.py

Sentences may change. JSON keys and exit statuses are public, and may only be added to.
"""

import datetime
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from tests.checkouts import ISOLATION, Checkout

FROZEN = Path(__file__).with_name("v1")
GOLDEN = Path(__file__).with_name("golden")

ALL_REPORTS = "--json out/report.json --markdown out/report.md --junit out/junit.xml"
WITH_PAGE = f"{ALL_REPORTS} --html out/page.html"
OLD_AND_NEW = "compare stored/old.pb stored/new.pb"

STORED_COMMANDS = {
    "merge": f"merge shards/1.json shards/2.json {WITH_PAGE} --history history",
    "merge_causes": f"merge stored/causes_1.json stored/causes_2.json {WITH_PAGE}",
    "merge_results": "merge shards/1.pb shards/2.pb -o whole.pb",
    "merge_missing_shard": f"merge shards/1.json {WITH_PAGE}",
    "compare": f"{OLD_AND_NEW} {WITH_PAGE} --history stored/nights",
    "compare_pass": f"{OLD_AND_NEW} '--benchmarks=Same|Waived|Borderline' {ALL_REPORTS}",
    "compare_regression": f"{OLD_AND_NEW} --tag=core {ALL_REPORTS}",
    "compare_noisy": f"{OLD_AND_NEW} --benchmarks=Noisy {ALL_REPORTS}",
    "compare_strict": f"{OLD_AND_NEW} --benchmarks=Borderline --strict {ALL_REPORTS}",
    "compare_nothing": f"{OLD_AND_NEW} --benchmarks=BM_New {ALL_REPORTS}",
    "compare_machines": (
        f"compare stored/old.pb stored/other_machine.pb --benchmarks=Same {ALL_REPORTS}"
    ),
    "compare_interrupted": (
        f"compare stored/old.pb stored/interrupted.pb --benchmarks=Same {ALL_REPORTS}"
    ),
    "compare_foreign": f"compare stored/old_go.txt stored/new_go.txt {ALL_REPORTS}",
    "show": "show stored/new.pb --json out/run.json",
    "show_shard": "show shards/1.pb --json out/run.json",
    "show_interrupted": "show stored/interrupted.pb",
    "show_foreign": "show stored/old_go.txt --json out/run.json",
    "history": "history stored/nights --json out/steps.json",
    "history_paired": "history history --json out/steps.json",
    "convert_csv": "convert stored/new.pb -o out/run.csv",
    "convert_google_benchmark": "convert stored/new.pb --to google-benchmark -o out/run.json",
    "convert_json": "convert stored/interrupted.pb -o out/run.json",
    "convert_text": "convert stored/old_go.txt -o out/run.pbtxt",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(FROZEN / "project", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "GITHUB_ACTIONS", "KERNELGATE_COMPARE_COMMAND"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def commit(project, monkeypatch):
    """Commit a `lib.py`. The dates are fixed, and so the ids are."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-01-01T00:00:00Z")
    for name, value in ISOLATION.items():
        monkeypatch.setenv(name, value)
    checkout = Checkout(project).init()

    def commit(message, seconds=0.001, edited=False):
        (project / "lib.py").write_text(f"EDITED = {edited}\nSECONDS = {seconds}\n")
        checkout.git("add", "lib.py", "benches.py", "pyproject.toml")
        checkout.git("commit", "--quiet", "--allow-empty", "-m", message)

    commit("Start")
    return commit


@pytest.fixture
def assert_golden(project, capsys):
    def check(name, command, *, with_stderr=True):
        status = main(shlex.split(command))
        stdout, stderr = capsys.readouterr()
        terminal = f"$ kernelgate {command}\n{stdout}[exit status {status}]\n"
        outputs = {"terminal.txt": terminal + (stderr if with_stderr else "")}
        for path in project.glob("out/*"):
            text = path.read_bytes().decode()
            outputs |= page_parts(text) if path.suffix == ".html" else {path.name: text}
        outputs = {file: undated(rounded(text)) for file, text in outputs.items()}

        folder = GOLDEN / name
        if os.environ.get("UPDATE_GOLDEN"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for file, text in outputs.items():
                (folder / file).write_bytes(text.encode())
        assert sorted(outputs) == sorted(path.name for path in folder.iterdir())
        for file, text in outputs.items():
            assert text == (folder / file).read_bytes().decode(), f"golden/{name}/{file} differs"

    return check


def page_parts(html):
    """The page's data and its markup, without the scripts and the style."""
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html, re.DOTALL)[1])
    rows = ",\n".join(f"  {json.dumps(case)}" for case in data.pop("cases"))
    return {
        "page.json": f'{json.dumps(data)[:-1]},\n "cases": [\n{rows}\n]}}\n',
        "page.html": re.sub(r"<(script|style)\b.*?</\1>\n?", "", html, flags=re.DOTALL),
    }


def undated(text):
    """A waiver that a report offers expires 30 days from today."""
    expiry = datetime.date.today() + datetime.timedelta(30)
    return text.replace(f"expires = {expiry}", "expires = IN-30-DAYS")


def rounded(text):
    """The last digits of a float depend on the maths library and on Python's version."""
    return re.sub(r"\d+\.\d{10,}(e[-+]\d+)?", lambda n: repr(float(f"{float(n[0]):.8g}")), text)


@pytest.mark.parametrize("name", STORED_COMMANDS)
def test_reports_of_stored_files(name, project, assert_golden):
    for folder in ("stored", "shards", "history"):
        shutil.copytree(FROZEN / folder, project / folder)

    assert_golden(name, STORED_COMMANDS[name])


@pytest.mark.slow
@pytest.mark.patient
def test_a_live_comparison(commit, assert_golden):
    commit("Turn every case", edited=True)

    assert_golden("compare_live", "compare --against=HEAD~1", with_stderr=False)


@pytest.mark.slow
def test_a_bisection(commit, assert_golden):
    commit("Harmless")
    commit("Guilty", seconds=0.0015)
    commit("Later", seconds=0.0015)

    assert_golden("bisect", "bisect BM_Library --good=HEAD~3")


@pytest.mark.slow
def test_a_calibration(commit, assert_golden):
    words = "--benchmarks=BM_Same --runs=1 --slowed-runs=1 --slowdown=50% --json out/rates.json"

    assert_golden("calibrate", f"calibrate {words}", with_stderr=False)
