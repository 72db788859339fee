"""Small projects, driven through the real command. Their cases report fixed, manual times."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import textwrap

import pytest

from kernelgate.gate.comparing.causes import find_causes
from kernelgate.gate.comparing.one_suite import measure_suite
from kernelgate.gate.comparing.verdicts import comparison_of
from kernelgate.gate.request import Monitor, Request
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.report.json_report import comparison_to_json
from kernelgate.settings.pyproject import load_project
from tests import impatient
from tests.checkouts import Checkout
from tests.sides import against, working_side

SUITE = """
import os, signal, subprocess, sys, time
from kernelgate import Counter, benchmark
import mylib

def loop(state, seconds=1e-3):
    for count in state.batches():
        time.sleep(count / 4000)
        state.set_iteration_time(count * seconds)

@benchmark(manual_time=True, tags=["library"])
def BM_Library(state):
    loop(state, mylib.SECONDS)
    state.output(mylib.ANSWER)
"""
# These cases take no real time at all.
SIMULATED = """
import os, subprocess, sys, threading
from kernelgate import Counter, benchmark
import mylib

def loop(state, seconds=1e-3):
    for count in state.batches():
        state.set_iteration_time(count * seconds)

def case(body=None, **options):
    register = benchmark(manual_time=True, **options)
    return register(body) if body else register
"""


class Sandbox:
    def __init__(self, root):
        self.root = root
        self._checkout = Checkout(root).init()
        self.git, self.commit = self._checkout.git, self._checkout.commit
        self.environment = dict(os.environ)
        self.write(
            "pyproject.toml", '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["src/mylib"]\n'
        )
        self.write("src/mylib/__init__.py", "from mylib.inner import ANSWER, SECONDS\n")
        self.library()
        self.suite()
        self.commit()

    def write(self, name, text):
        self._checkout.write({name: text})

    def configure(self, text):
        with (self.root / "pyproject.toml").open("a") as file:
            file.write(textwrap.dedent(text))

    def library(self, seconds=1e-3, answer=42):
        self.write("src/mylib/inner.py", f"SECONDS = {seconds}\nANSWER = {answer}\n")

    def suite(self, more=""):
        self.write("benches/bench_it.py", SUITE + textwrap.dedent(more))

    def simulated(self, cases, file="benches/bench_it.py"):
        self.write(file, SIMULATED + textwrap.dedent(cases))

    def compare_here(self):
        """Compare with HEAD in this process, where no budget runs out. Return the JSON report."""
        project, request, monitor = self._load(), Request(), Monitor()
        with against(project) as sides:
            measured = measure_suite(project, sides, request, monitor, clock=lambda: 0.0)
            causes = find_causes(measured, project, sides, request, monitor)
        comparison = comparison_of(measured, project.policy, request, ("old", "new"), causes=causes)
        report = json.loads(comparison_to_json(comparison))
        return report | {"cases": {case["name"]: case for case in report["cases"]}}

    @contextlib.contextmanager
    def rounds(self):
        """Yield a function that runs one round of the named cases, and returns their results."""
        project = self._load()
        with Rounds(project, [working_side(project)]) as rounds:
            [listings] = rounds.discover()

            def run(*names, **options):
                plans = [Plan(name, (listings[name],), **options) for name in names or listings]
                return {it.plan.name: it.sides[0][0].result for it in rounds.run(plans)}

            yield run

    def _load(self):
        with contextlib.chdir(self.root):
            return load_project()

    def start(self, *words):
        return subprocess.Popen(
            [sys.executable, "-P", impatient.__file__, *words],
            cwd=self.root,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def gate(self, *words, status=0):
        with self.start(*words) as process:
            output = process.communicate()[0]
        assert "Traceback" not in output, output
        assert process.returncode == status, output
        return output

    def comparison(self):
        return json.loads((self.root / ".kernelgate/compare.json").read_text())

    def verdicts(self):
        return {case["name"]: case["verdict"] for case in self.comparison()["cases"]}


@pytest.fixture
def project(tmp_path):
    # A shell's background job ignores SIGINT, and the commands would inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield Sandbox(tmp_path / "a project")
    signal.signal(signal.SIGINT, usual)


@pytest.fixture
def in_order(monkeypatch):
    """Have every round run its cases in the order of the suite."""
    monkeypatch.setattr(random.Random, "shuffle", lambda generator, items: None)
