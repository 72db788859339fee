"""What a user's first call costs: a whole process that starts with an empty compilation cache."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.versus import ROOT, VersusError, builds
from scripts.versus.figures import Cost, Trial

PROGRAMS = {
    "first_use/TensorProto": """
from flowkernels import Tensor, TensorProto
message = TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 2}]}, float_val=[1, 2])
assert Tensor.from_proto(message).numpy().tolist() == [1, 2]
""",
    "first_use/relu": """
from flowkernels import Graph, Session
graph = Graph()
x = graph.placeholder("float32", [None, 2])
y = graph.add("Relu", x @ [[1, -1], [2, 0]] + 1)
assert Session(graph).run(y, {x: [[3, 4]]}).tolist() == [[12, 0]]
""",
}


def trial(name: str, revision: str) -> Trial:
    """Run the program on our kernels and on the revision's, one after the other."""
    ours = _cost(name, ROOT / "kernels")
    return Trial(ours, {"": _cost(name, builds.kernels_of(revision))})


def _cost(name: str, kernels: Path) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "PYTHONPATH": str(kernels), "NUMBA_CACHE_DIR": cache}
        cpu_start_s, start_ns = _children_cpu_s(), time.perf_counter_ns()
        if subprocess.run([sys.executable, "-c", PROGRAMS[name]], env=environment).returncode:
            raise VersusError(f"{name} failed on {kernels}; its message is above")
        return Cost(
            time.perf_counter_ns() - start_ns, round(1e9 * (_children_cpu_s() - cpu_start_s))
        )


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
