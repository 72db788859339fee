"""How many threads a job gets. `test_helpers.py` tests the threads themselves."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import split

CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()

# It prints how many threads each step starts. OpenBLAS is kept from starting its own.
COUNTING_THREADS = """
import os, sys
import numpy as np
from flowkernels import Graph, Session, round_to_bfloat16, split

def run(op, *inputs, **attrs):
    graph = Graph()
    Session(graph).run([], targets=graph.add(op, *inputs, **attrs))

steps = {
    "split": lambda x: split(x, 2),
    "round": round_to_bfloat16,
    "Split": lambda x: run("Split", 0, x, num_split=2),
    "ConcatV2": lambda x: run("ConcatV2", x, x, 0),
    "Add": lambda x: run("Add", x, x),
    "Relu": lambda x: run("Relu", x),
}
small, large = np.ones(1 << 10, np.float32), np.ones(3 << 19, np.float32)
for name, step in steps.items():
    step(small)
    assert len(os.listdir("/proc/self/task")) == 1, name
for name, step in steps.items():
    if os.fork() == 0:
        step(large)
        os._exit(len(os.listdir("/proc/self/task")) > 1)
    print(name, os.waitstatus_to_exitcode(os.wait()[1]))
    step(large)  # the next child inherits none of these helpers, and must start its own
"""


@pytest.mark.skipif(len(CORES) < 2, reason="needs Linux and two cores")
def test_only_large_jobs_start_helpers_and_a_forked_child_starts_its_own():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    result = subprocess.run(
        [sys.executable, "-c", COUNTING_THREADS], capture_output=True, text=True, env=environment
    )

    names = ["split", "round", "Split", "ConcatV2", "Add", "Relu"]
    assert result.stdout.splitlines() == [f"{name} 1" for name in names], result.stderr


def test_several_threads_may_call_at_once():
    def splits_right(seed):
        array = np.arange(seed, seed + (1 << 21), dtype=np.int32).reshape(512, -1)
        return np.array_equal(np.concatenate(split(array, 8, 1), axis=1), array)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(splits_right, range(16)))
