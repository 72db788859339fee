"""kernelgate.testing and logged benchmarks, against the real `tf.test`."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from kernelgate import testing
from kernelgate.results.protos import BenchmarkEntries
from tests.checkouts import Checkout
from tests.kernelgate.testing.tf_test_samples import ASSERTIONS, PROGRAM

tf = pytest.importorskip("tensorflow")

# The reported time comes from the library, which keeps the verdict independent of the machine.
LOGGED = """
import tensorflow as tf
from library import SECONDS

class Ops(tf.test.Benchmark):
    def benchmark_add(self):
        assert tf.add(1, 2).numpy() == 3
        self.report_benchmark(iters=1, wall_time=SECONDS)

tf.test.main()
"""
SETTINGS = """
[tool.kernelgate]
sources = ["library.py"]
logged = [{name = "ops", target = "//:ops_benchmark", type = "python_benchmark"}]
"""


@pytest.mark.parametrize(("method", "arguments", "error"), ASSERTIONS)
def test_tensorflow_agrees_with_our_table_of_assertions(method, arguments, error):
    with pytest.raises(error) if error else contextlib.nullcontext():
        getattr(tf.test.TestCase(), method)(*arguments)


def test_one_file_writes_the_same_entries_under_either_import(tmp_path):
    def entries(package):
        folder = tmp_path / package.split()[0]
        folder.mkdir()
        subprocess.run(
            [sys.executable, "-c", f"from {package}\n{PROGRAM}", "--benchmark_filter=all"],
            env={**os.environ, "TEST_REPORT_FILE_PREFIX": str(folder / "run_")},
            check=True,
        )
        return {
            path.name: BenchmarkEntries.FromString(path.read_bytes()) for path in folder.iterdir()
        }

    ours = entries("kernelgate import testing as test")

    assert len(ours) == 4
    assert ours == entries("tensorflow import test")


def test_main_parses_the_flags_that_a_file_defines_with_absl():
    program = """
from absl import flags
from kernelgate import testing as test

ITERS = flags.DEFINE_integer("iters", 1, "")

class Flagged(test.Benchmark):
    def benchmark(self):
        self.report_benchmark(iters=ITERS.value)

test.main()
"""
    command = [sys.executable, "-c", program, "--iters=7", "--benchmarks=all"]

    assert "iters: 7" in subprocess.check_output(command, text=True)


def test_run_op_benchmark_returns_the_same_keys_for_a_tensorflow_session():
    def keys(benchmark):
        with tf.Graph().as_default(), tf.compat.v1.Session(config=testing.benchmark_config()) as s:
            x = tf.compat.v1.placeholder(tf.float32)
            values = benchmark.run_op_benchmark(s, x * x, {x: [1.0] * 64}, store_trace=True)
            assert benchmark.evaluate(tf.constant(2) + 1) == 3
        return set(values), set(values["extras"])

    assert keys(testing.Benchmark()) == keys(tf.test.Benchmark())


@pytest.mark.parametrize(
    "question",
    ["is_built_with_gpu_support", "is_built_with_xla", "is_gpu_available", "gpu_device_name"],
)
def test_device_answers_are_tensorflows(question):
    assert getattr(testing, question)() == getattr(tf.test, question)()


@pytest.mark.slow
def test_the_gate_catches_a_slowdown_in_a_file_that_tensorflow_runs(tmp_path):
    (tmp_path / "ops_benchmark.py").write_text(LOGGED)
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    (tmp_path / "library.py").write_text("SECONDS = 1.0")
    Checkout(tmp_path).init().commit()
    (tmp_path / "library.py").write_text("SECONDS = 2.0")

    compare = [sys.executable, "-m", "kernelgate", "compare", "--against=HEAD", "--json=out.json"]
    status = subprocess.run(compare, cwd=tmp_path).returncode

    (case,) = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert (status, case["name"], case["verdict"]) == (1, "Ops.benchmark_add", "regressed")
