"""Runs a small project under its own tool and under us, and compares what happened to it.

`nox -s frameworks` installs the tools.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from kernelgate.results.model import Status
from kernelgate.results.store import read_run
from tests.checkouts import Checkout

PROJECTS = Path(__file__).with_name("projects")

pytestmark = pytest.mark.skipif(
    "KERNELGATE_HAS_TOOLS" not in os.environ,
    reason="needs the tools that `nox -s frameworks` installs",
)

# Loaded into the real pytest, to learn how each test ended.
OUTCOMES = """
from events import log
def pytest_runtest_logreport(report):
    log("outcomes", report.outcome, report.nodeid)
"""
# Every round is like the first.
ONE_ROUND = """
from kernelgate.cli.main import main
from kernelgate.gate import recording
recording.ROUNDS = 1
raise SystemExit(main(["run"]))
"""


class Project:
    def __init__(self, name, folder):
        self.root = shutil.copytree(PROJECTS / name, folder / "project")
        shutil.copy(PROJECTS / "events.py", self.root)
        (self.root / "outcomes.py").write_text(OUTCOMES)
        (self.root / "one_round.py").write_text(ONE_ROUND)
        Checkout(self.root).init().commit()
        self._log = folder / "events"
        path = os.pathsep.join([str(self.root), str(self.root / "plugins")])
        self._environment = os.environ | {"EVENTS": str(self._log), "HOME": str(folder)}
        self._environment.pop("PYTEST_XDIST_WORKER", None)  # pytest-benchmark would switch off.
        self._environment |= {"PYTHONPATH": path, "ASV_PYTHONPATH": path}

    def run(self, *words, status):
        """Return each process's events, by what they are about."""
        self._log.write_text("")
        ended = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=self.root,
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == status, ended.stdout + ended.stderr
        events = defaultdict(lambda: defaultdict(list))
        for process, subject, event in map(json.loads, self._log.read_text().splitlines()):
            events[subject][process].append(event)
        return {subject: list(by_process.values()) for subject, by_process in events.items()}

    def run_ours(self):
        events = self.run("one_round", status=2)
        return events, read_run(self.root / ".kernelgate/results.pb").cases


def shapes(processes, *, exact):
    """Return the distinct orders of events. Each tool chooses how often to repeat a timed call."""
    return {
        tuple(events)
        if exact or len(set(events)) == len(events)
        else frozenset(itertools.pairwise(["start", *events, "end"]))
        for events in processes
    }


def outcome(case):
    return {Status.ERROR: "failed", Status.SKIPPED: "skipped"}.get(case.status, "passed")


def test_asv(tmp_path):
    project = Project("asv", tmp_path)
    project.run("asv", "machine", "--yes", status=0)
    brief = ("-a", "rounds=1", "-a", "repeat=2", "-a", "warmup_time=0.001")
    theirs = project.run("asv", "run", "--python=same", "--set-commit-hash=HEAD", *brief, status=2)
    [file] = project.root.glob("results/*/*-*.json")
    their_cases = read_run(file).cases

    ours, our_cases = project.run_ours()

    # asv leaves this one out without a word.
    assert outcome(our_cases.pop("endings.time_marked")) == "skipped"
    assert {name: outcome(case) for name, case in our_cases.items()} == {
        name: outcome(case) for name, case in their_cases.items()
    }
    assert ours.keys() == theirs.keys()
    for subject in theirs:
        assert shapes(ours[subject], exact=False) == shapes(theirs[subject], exact=False), subject
    for name, case in their_cases.items():
        for metric in case.metrics.keys() - {"peak_memory_bytes"}:
            assert our_cases[name].metrics[metric].value == case.metrics[metric].value, name


@pytest.mark.parametrize(
    ("name", "flags", "unmeasured"),
    [
        ("pytest_benchmark", ["--size", "3", "--benchmark-enable"], {"test_only_marked"}),
        ("pytest_codspeed", ["--codspeed"], set()),
    ],
)
def test_pytest(tmp_path, name, flags, unmeasured):
    project = Project(name, tmp_path)
    like_ours = ("--maxfail=0", "--randomly-seed=0")
    theirs = project.run("pytest", "bench", "-p", "outcomes", *like_ours, *flags, status=1)
    their_outcomes = {}
    for result, test in (event.split(" ", 1) for event in theirs.pop("outcomes")[0]):
        if test.rpartition("::")[2] not in unmeasured:
            earlier = their_outcomes.get(test, "passed")
            their_outcomes[test] = result if earlier == "passed" else earlier

    ours, our_cases = project.run_ours()

    assert {test: outcome(case) for test, case in our_cases.items()} == their_outcomes
    assert ours.keys() == theirs.keys()
    for test in theirs.keys() - {"wider"}:
        exact = "test_exact" in test
        assert shapes(ours[test], exact=exact) == shapes(theirs[test], exact=exact), test
    if "wider" in theirs:
        our_counts = Counter(itertools.chain(*ours["wider"]))
        assert our_counts.keys() == set(theirs["wider"][0])
        for event, count in our_counts.items():
            assert our_counts[event.replace("setup", "teardown")] == count


def test_the_plugins_own_doings_do_not_make_an_edit_reach_a_case(tmp_path):
    checkout = Checkout(tmp_path).init()
    settings = '[tool.kernelgate]\nsuites = ["pytest:bench"]\nsources = ["lib.py"]\n'
    bench = "def test_it(benchmark): benchmark(int)"
    checkout.commit(
        {"pyproject.toml": settings, "lib.py": "", "bench/test_it.py": bench, "test_unit.py": ""}
    )
    checkout.write({"test_unit.py": "# edited"})

    command = [sys.executable, "-m", "kernelgate", "compare", "--against=HEAD", "--changed"]
    subprocess.run(command, cwd=tmp_path, check=True)

    [case] = json.loads((tmp_path / ".kernelgate/compare.json").read_text())["cases"]
    assert case["verdict"] == "unaffected"
