import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kernelgate
from kernelgate import testing
from kernelgate.cases.registry import RegistrationError, Registry, Report
from kernelgate.cases.state import CheckFailed, Skipped
from kernelgate.results.protos import BenchmarkEntries
from kernelgate.testing import methods
from tests.kernelgate.testing.tf_test_samples import PROGRAM

IMPORT = "from kernelgate import testing as test\n"


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    monkeypatch.setattr(methods, "REGISTRY", Registry())
    monkeypatch.setattr(methods, "CLASSES", [])
    monkeypatch.delenv("TEST_REPORT_FILE_PREFIX", raising=False)
    return methods.REGISTRY


@pytest.fixture
def program():
    namespace = {"__name__": "sample"}
    exec(compile(IMPORT + PROGRAM, "sample.py", "exec"), namespace)
    return namespace


def test_methods_become_cases_that_know_their_place(registry, program):
    assert {name: case.place for name, case in registry.collect().items()} == {
        "Base.benchmark_inherited": "sample.py:3",
        "Sample.benchmarkNamed": "sample.py:7",
        "Sample.benchmark_inherited": "sample.py:7",
        "Sample.benchmark_plain": "sample.py:7",
    }


def test_methods_have_tensorflows_tag(registry, program):
    assert {case.tags for case in registry.collect().values()} == {("benchmark-test",)}


def test_a_case_gives_the_gate_its_reports_on_every_call(registry, program, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_REPORT_FILE_PREFIX", f"{tmp_path}/")
    plain, named = (registry.collect()[f"Sample.benchmark{end}"] for end in ("_plain", "Named"))
    expected = Report("Sample.benchmark_plain", 2.0, 0.5, 3, counters={"throughput": 7.0})

    assert plain.body() == plain.body() == [expected]
    assert named.body() == [
        Report("Sample.full/8/2", None, counters={"number": 2, "truth": 1, "loss": 0.5})
    ]


def test_two_classes_of_one_name_are_refused(registry, program):
    type("Base", (program["Base"],), {})

    with pytest.raises(RegistrationError, match=r"Base\.benchmark_inherited"):
        registry.collect()


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        (lambda self: None, Skipped, "without calling report_benchmark"),
        (lambda self: self.skipTest("no data"), Skipped, "no data"),
        (lambda self: [self.report_benchmark() for _ in "ab"], CheckFailed, "2 times"),
        (lambda self: self.report_benchmark(extras=[]), TypeError, "extras"),
        (lambda self: self.report_benchmark(metrics={}), TypeError, "metrics"),
        (lambda self: self.report_benchmark(metrics=[{"name": "a"}]), TypeError, "value"),
    ],
)
def test_a_method_without_a_usable_result_is_never_a_measurement(registry, method, error, message):
    type("Both", (testing.TestCase, testing.Benchmark), {"benchmark": method})

    with pytest.raises(error, match=message):
        registry.collect()["Both.benchmark"].body()


def test_a_direct_call_prints_the_entry_under_the_outermost_benchmark_method(capsys):
    class Direct(testing.Benchmark):
        @testing.disable_with_predicate(lambda: False, "")
        def benchmark_outer(self):
            self.benchmark_inner()

        def benchmark_inner(self):
            self.report_benchmark(iters=2)

    Direct().benchmark_outer()

    assert 'name: "Direct.benchmark_outer"\n  iters: 2' in capsys.readouterr().out


def test_run_op_benchmark_reports_the_median_of_exactly_the_timed_runs(registry, monkeypatch):
    durations, now, returned = [100, 100, 1, 2, 6, 100], [0.0], {}
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    class Session:
        def run(self, fetches, feed_dict):
            assert (fetches, feed_dict) == ("op", {"x": 1})
            now[0] += durations.pop(0)
            return bytearray(1 << 20)

    class Ops(testing.Benchmark):
        def benchmark_op(self):
            options = {"min_iters": 3, "store_trace": True, "mbs": 10}
            returned.update(self.run_op_benchmark(Session(), "op", {"x": 1}, **options))

    (report,) = registry.collect()["Ops.benchmark_op"].body()

    assert (report.wall_seconds, report.iterations, durations) == (2, 3, [])
    peak = pytest.approx(1 << 20, rel=0.05)
    assert report.counters == {"throughput": 5, "allocator_maximum_num_bytes_cpu": peak}
    extras = returned["extras"]
    assert (extras["wall_time_mean"], extras["wall_time_stdev"]) == (3, pytest.approx(7**0.5))
    assert json.loads(extras["full_trace_chrome_format"])["traceEvents"][0]["dur"] == 100e6


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--benchmarks=plain"], ["Sample.benchmark_plain"]),
        (["--benchmark_filter", r"^sample\.Base\."], ["Base.benchmark_inherited"]),
        (["-benchmark_filter=(?=Named)"], ["Sample.full__8__2"]),
    ],
)
def test_main_runs_the_methods_that_match(program, tmp_path, monkeypatch, words, expected):
    monkeypatch.setenv("TEST_REPORT_FILE_PREFIX", f"{tmp_path}/")

    with pytest.raises(SystemExit, match="0"):
        testing.main(["sample.py", *words])

    assert os.listdir(tmp_path) == expected
    assert len(BenchmarkEntries.FromString((tmp_path / expected[0]).read_bytes()).entry) == 1


def test_main_refuses_a_filter_that_matches_nothing(program):
    with pytest.raises(ValueError, match="No benchmarks matched"):
        testing.main(["sample.py", "--benchmarks=absent"])


def test_without_a_filter_main_runs_the_unit_tests():
    done = subprocess.run([sys.executable, "-c", IMPORT + PROGRAM], capture_output=True, text=True)

    assert done.returncode == 1
    assert "FAIL: test_arrays" in done.stderr


def test_main_prints_the_stack_of_a_crash():
    source = f"""{IMPORT}import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
class Crash(test.Benchmark):
    def benchmark_abort(self):
        os.abort()
test.main(["crash.py", "--benchmarks=all"])
"""

    done = subprocess.run([sys.executable, "-E", "-c", source], capture_output=True, text=True)

    assert "line 6 in benchmark_abort" in done.stderr


def test_reporting_to_the_gate_needs_only_the_standard_library():
    run_all = "from kernelgate.cases.registry import REGISTRY\n"
    run_all += "print(sum(len(case.body()) for case in REGISTRY.collect().values()))"
    command = [sys.executable, "-S", "-c", f"__name__ = 'sample'\n{IMPORT}{PROGRAM}{run_all}"]

    output = subprocess.check_output(command, cwd=Path(kernelgate.__file__).parent.parent)

    assert output.strip() == b"4"
