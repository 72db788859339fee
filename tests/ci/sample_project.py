"""A gated project in the current folder, whose four cases take the times that a test commits."""

from pathlib import Path

from kernelgate.cli.main import main
from tests.checkouts import Checkout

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


def commit_times(*seconds):
    Checkout(".").commit({"library.py": f"SECONDS = {seconds}"})


def set_up_gate():
    Path("library.py").touch()
    main(["init"])
    Path("benches/bench_example.py").write_text(SUITE)
    commit_times(1, 1, 1, 1)
