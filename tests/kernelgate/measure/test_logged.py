import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.measure import gpu
from kernelgate.measure.logged import build_logged, can_make, run_logged
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.side import Side
from kernelgate.results.model import SourceIdentity, Status
from kernelgate.settings.project import LoggedBenchmark

LIMIT_SECONDS = 120
REPORTER = """
import sys
from kernelgate import testing as test
from library import SECONDS

class Sample(test.Benchmark):
    def benchmark_a(self):
        self.report_benchmark(iters=1, wall_time=SECONDS)

    def benchmark_b(self):
        self.report_benchmark(iters=1, wall_time=1.0)

test.main()
"""
GOOGLE_JSON = {
    "context": {"num_cpus": 1},
    "benchmarks": [
        {"name": "BM_A", "run_name": "BM_A", "run_type": "iteration", "repetitions": 2,
         "repetition_index": index, "iterations": 5, "real_time": time, "cpu_time": time,
         "time_unit": "s"}
        for index, time in enumerate([1.0, 3.0])
    ],
}  # fmt: skip
# Strict about flags, as Google Benchmark is.
GOOGLE = f"""#!/bin/sh
for word; do case $word in
  --benchmark_out=*) echo '{json.dumps(GOOGLE_JSON)}' > "${{word#*=}}" ;;
  --benchmark_out_format=json | --benchmark_filter=..) ;;
  *) echo "error: unrecognized command-line flag: $word" >&2; exit 1 ;;
esac; done
"""


@pytest.fixture
def side(tmp_path):
    root = tmp_path / "my project/.kernelgate/exports/old"
    write(root / "src/library/__init__.py", "SECONDS = 2.0")
    identity = SourceIdentity(sources=("src/library",))
    return Side("commit 1a2b3c4", Path(sys.executable), root, identity, tmp_path / "cache")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def python(**options):
    return LoggedBenchmark("mine", "bench.py", "python_benchmark", **options)


def executable(**options):
    return LoggedBenchmark("mine", "bench", "cpp_microbenchmark", **options)


def provenance_of(side):
    return Provenance(side)


def run(benchmark, side, limit_seconds=LIMIT_SECONDS):
    results = run_logged(benchmark, side, limit_seconds, provenance_of(side))
    return {result.name: result for result in results}


def only_failure(results):
    assert [(name, result.status) for name, result in results.items()] == [("mine", Status.ERROR)]
    return results["mine"].message


def test_a_python_target_runs_filtered_on_its_own_sides_sources(side, tmp_path, monkeypatch):
    write(side.root / "bench.py", REPORTER)
    write(tmp_path / "today/library/__init__.py", "SECONDS = 9.0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "today"))

    (result,) = run(python(filter="_a$"), side).values()

    assert (result.name, result.samples) == ("Sample.benchmark_a", ((2.0,),))


@pytest.mark.parametrize("args", [(), ("--benchmarks=..",), ("--benchmark_filter=..",)])
def test_repetitions_in_one_process_are_one_group_of_samples(side, args):
    write(side.root / "bench", GOOGLE)

    results = run(executable(args=args), side)

    assert {name: result.samples for name, result in results.items()} == {"BM_A": ((1.0, 3.0),)}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('echo "$PWD/data is missing" >&2; exit 3', "exited with status 3:\ndata is missing"),
        ("kill -s SEGV $$", "killed by SIGSEGV"),
        ("echo hello", "reported no result"),
        ('echo damaged > "${TEST_REPORT_FILE_PREFIX}a"', "cannot read"),
    ],
)
def test_a_program_that_gives_no_results_is_one_error(side, script, expected):
    write(side.root / "bench", f"#!/bin/sh\n{script}")

    assert expected in only_failure(run(executable(), side))


def test_a_program_that_hangs_is_ended(side):
    write(side.root / "bench", "#!/bin/sh\nsleep 1000")

    assert "timed out after 0.05 s" in only_failure(run(executable(), side, 0.05))


def test_without_a_gpu_a_benchmark_that_needs_one_is_skipped_and_not_built(side, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    benchmark = executable(requires_gpu=True, build=("false",))

    build_logged(benchmark, side, LIMIT_SECONDS)
    result = run(benchmark, side)["mine"]

    assert (result.status, result.message) == (Status.SKIPPED, "it requires a GPU; none was found")


def test_with_a_gpu_it_runs(side, monkeypatch):
    monkeypatch.setattr(gpu, "has_gpu", lambda: True)
    write(side.root / "bench", GOOGLE)

    assert list(run(executable(requires_gpu=True), side)) == ["BM_A"]


def test_concurrent_runs_build_a_side_once(side):
    benchmark = executable(build=("sh", "-c", "echo built >> log"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: build_logged(benchmark, side, LIMIT_SECONDS), range(4)))

    assert (side.root / "log").read_text() == "built\n"


def test_a_failed_build_is_explained_and_tried_again(side):
    benchmark = executable(build=("cp", "source", "bench"))
    with pytest.raises(
        KernelgateError, match=r"(?s)cannot build mine for the commit 1a.*\n.*source"
    ):
        build_logged(benchmark, side, LIMIT_SECONDS)

    write(side.root / "source", GOOGLE)
    build_logged(benchmark, side, LIMIT_SECONDS)

    assert (side.root / "bench").exists()


@pytest.mark.parametrize(("file", "expected"), [("other", False), ("source", True)])
def test_an_undeclared_benchmark_is_new_only_if_the_old_side_cannot_make_it(side, file, expected):
    write(side.root / file, GOOGLE)

    assert can_make(executable(build=("cp", "source", "bench")), side, LIMIT_SECONDS) is expected


# Manual time keeps the verdict independent of the machine.
CPP = """
#include <benchmark/benchmark.h>
#include "cost.h"

static void BM_Work(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(kSeconds);
}
static void BM_Steady(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(0.25);
}
BENCHMARK(BM_Work)->UseManualTime();
BENCHMARK(BM_Steady)->UseManualTime();
BENCHMARK_MAIN();
"""
SETTINGS = """
[[tool.kernelgate.logged]]
name = "native"
target = "//:bench"
build = "c++ bench.cc -o bench -lbenchmark -lpthread"
"""


@pytest.mark.slow
def test_the_gate_builds_both_revisions_of_a_google_benchmark_and_names_the_slow_case(tmp_path):
    probe = ["c++", "-E", "-x", "c++", "-include", "benchmark/benchmark.h", "/dev/null"]
    if not shutil.which("c++") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a C++ compiler and Google Benchmark (libbenchmark-dev)")
    write(tmp_path / "bench.cc", CPP)
    write(tmp_path / "pyproject.toml", SETTINGS)
    write(tmp_path / "cost.h", "constexpr double kSeconds = 0.25;")
    command = [sys.executable, "-m", "kernelgate"]
    subprocess.run([*command, "baseline"], cwd=tmp_path, check=True)
    write(tmp_path / "cost.h", "constexpr double kSeconds = 0.5;")

    status = subprocess.run([*command, "compare", "--json", "out.json"], cwd=tmp_path).returncode

    cases = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert {case["name"]: case["verdict"] for case in cases} == {
        "BM_Work/manual_time": "regressed",
        "BM_Steady/manual_time": "unchanged",
    }
    assert status == 1


def test_a_stale_program_in_the_export_is_built_again(side):
    write(side.root / "bench", "\0stale")

    build_logged(executable(build=("sh", "-c", "test -e bench || echo new >bench")), side, 60)

    assert (side.root / "bench").read_text() == "new\n"


def test_the_packages_that_a_python_target_imports_are_recorded(side):
    write(side.root / "bench.py", "import packaging" + REPORTER)
    provenance = provenance_of(side)

    run_logged(python(), side, LIMIT_SECONDS, provenance)

    assert "packaging" in provenance.libraries
    assert "library" not in provenance.libraries


def test_a_module_generated_in_the_temporary_folder_is_not_outside_code(side):
    script = """
import importlib, pathlib, sys, tempfile
with tempfile.NamedTemporaryFile(suffix=".py") as file:
    sys.path.append(tempfile.gettempdir())
    importlib.import_module(pathlib.Path(file.name).stem)
"""
    write(side.root / "bench.py", script + REPORTER)
    provenance = provenance_of(side)

    results = run_logged(python(), side, LIMIT_SECONDS, provenance)

    assert {result.status for result in results} == {Status.TIMED}
    assert provenance.outside == set()
