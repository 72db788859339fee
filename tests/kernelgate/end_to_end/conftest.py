"""Small projects, driven through the real command. Their cases report fixed, manual times."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

from tests.checkouts import Checkout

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

    def start(self, *words):
        return subprocess.Popen(
            [sys.executable, "-m", "kernelgate", *words],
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
    return Sandbox(tmp_path / "a project")
