"""A gated project in the current folder, whose four cases take the times that a test commits."""

import subprocess
from pathlib import Path

from kernelgate.cli.main import main

# It reports given times, which keeps the verdicts independent of the machine.
SUITE = """
from kernelgate import testing
from library import SECONDS

class Work(testing.Benchmark):
    def benchmark_0(self): self.report_benchmark(wall_time=SECONDS[0])
    def benchmark_1(self): self.report_benchmark(wall_time=SECONDS[1])
    def benchmark_2(self): self.report_benchmark(wall_time=SECONDS[2])
    def benchmark_3(self): self.report_benchmark(wall_time=SECONDS[3])
"""


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], text=True)


def commit_times(*seconds):
    Path("library.py").write_text(f"SECONDS = {seconds}")
    git("add", "--all")
    git("commit", "--message=Change")


def set_up_gate():
    Path("library.py").touch()
    main(["init"])
    Path("benches/bench_example.py").write_text(SUITE)
    commit_times(1, 1, 1, 1)
