"""A gated project in the current folder, whose four cases take the times that a test commits."""

from pathlib import Path

from kernelgate.cli.main import main
from tests.checkouts import Checkout

# It reports given times, which keeps the verdicts independent of the machine.
SUITE = """
from kernelgate import benchmark
from factors import FACTORS
from library import SECONDS

def define(index):
    @benchmark(name=f"work_{index}", manual_time=True)
    def case(state):
        for _ in state:
            state.set_iteration_time(SECONDS[index] * FACTORS[index])

for index in range(4):
    define(index)
"""


def commit_times(*seconds):
    Checkout(".").commit({"library.py": f"SECONDS = {seconds}"})


def set_up_gate():
    Path("library.py").touch()
    Path("factors.py").write_text("FACTORS = (1, 1, 1, 1)")
    main(["init"])
    Path("benches/bench_example.py").write_text(SUITE)
    commit_times(1, 1, 1, 1)
