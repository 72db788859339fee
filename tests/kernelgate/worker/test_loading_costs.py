"""Compiling and importing are no part of a case's first call or memory."""

import json
import subprocess
import sys

# The hooks stay for the life of a process, and must be there before numba is imported.
SCRIPT = """
import json, types
from kernelgate.cases.meters import Stopwatch
from kernelgate.cases.registry import LoopCase
from kernelgate.worker import scheduling
from kernelgate.worker.loading_costs import LoadingCosts
from kernelgate.worker.protocol import Finish, Start, Trace
from kernelgate.worker.running import CaseRunner

now_ns, replies = 0, []
scheduling.queued_ns = lambda: 0
loading = LoadingCosts(lambda: now_ns)
loading.install()
import numba.extending

def work(ns):
    global now_ns
    now_ns += ns

def costly(value):
    pass

@numba.extending.overload(costly)
def compile_costly(value):
    work(10**9), b"x" * (64 << 20)
    return lambda value: None

kernel = numba.njit(lambda value: costly(value))

def body(state):
    for index, _ in enumerate(state):
        kernel(1.5 if index else 1)  # the second iteration compiles too
        if index:
            import late
        work(7), b"x" * (4 << 20)

driver = types.SimpleNamespace(send=replies.append, receive=[Finish(), Trace(1)].pop)
runner = CaseRunner(Start(), driver, loading, lambda: Stopwatch(lambda: now_ns))
runner.run(LoopCase(name="c", place="", body=body))
print(json.dumps([*map(vars, replies), loading.compile_ns]))
"""


def test_only_a_cases_own_work_counts_as_its_first_call_and_memory(tmp_path):
    (tmp_path / "late.py").write_text("table = b'x' * (64 << 20)")

    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path)

    started, traced, compile_ns = json.loads(output)
    assert started["first_call_ns"] == 7
    assert started["elapsed_ns"] > 10**9
    assert compile_ns >= 2 * 10**9
    assert 4 << 20 <= traced["traced_bytes"] < 5 << 20
    assert max(started["resident_bytes"], traced["resident_bytes"]) < 16 << 20
