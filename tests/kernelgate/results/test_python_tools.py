"""pytest-benchmark, pyperf and asv."""

import math

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.results.model import PEAK_MEMORY, Metric, Status


def pytest_file(*stats, name="a.py::test"):
    return {
        "machine_info": {"cpu": {"brand_raw": "CPU", "count": 8}, "python_version": "3.12.1"},
        "commit_info": {"id": "abc"},
        "datetime": "1970-01-01T00:01:00",
        "benchmarks": [{"fullname": name, "stats": item} for item in stats],
    }


def pyperf_file(**metadata):
    runs = [{"warmups": [[1, 9.0]]}, {"values": [1.0, 2.0]}, {"values": [3]}]
    return {"version": "1.0", "metadata": {"name": "a", **metadata}, "benchmarks": [{"runs": runs}]}


def asv_file(**results):
    columns = ["result", "params", "version", "samples"]
    return {"version": 2, "commit_hash": "abc", "result_columns": columns, "results": results}


def test_pytest_benchmark_rounds_are_one_process(read):
    run = read(pytest_file({"median": 2.0, "data": [1.0, 2.0, 4.0]}))

    assert run.cases["a.py::test"].samples == ((1.0, 2.0, 4.0),)
    assert (run.machine.cpu, run.source.commit, run.start_time) == ("CPU", "abc", 60)


@pytest.mark.parametrize("data", [{}, {"data": [1.0, "... omitted"]}])
def test_no_sample_is_invented_from_statistics(read, data):
    run = read(pytest_file({"median": 2.0, "min": 1.0, "max": 4.0, "rounds": 3, **data}))

    assert (run.cases["a.py::test"].wall_seconds, run.cases["a.py::test"].samples) == (2.0, ())
    assert "no samples" in run.notes[0]


def test_pyperf_runs_are_processes_and_warm_ups_are_left_out(read):
    run = read(pyperf_file(python_implementation="cpython", python_version="3.6.3 (64-bit)"))

    assert run.cases["a"].samples == ((1.0, 2.0), (3.0,))
    assert run.python == "CPython 3.6.3"


def test_pyperf_bytes_are_not_a_time(read):
    case = read(pyperf_file(unit="byte")).cases["a"]

    assert case.status is Status.NOT_TIME
    assert case.metrics == {PEAK_MEMORY: Metric(2.0, "B", "lower", (1.5, 3.0))}


def test_asv_gives_a_case_for_each_combination(read):
    results = [1.0, None, math.nan, 0.0]
    samples = [[0.5, 1.5], None, None, None]

    cases = read(asv_file(time_a=[results, [["1", "2"], ["'x'", "'y'"]], "v", samples])).cases

    assert {name: case.status for name, case in cases.items()} == {
        "time_a(1, 'x')": Status.TIMED,
        "time_a(1, 'y')": Status.ERROR,
        "time_a(2, 'x')": Status.SKIPPED,
        "time_a(2, 'y')": Status.ERROR,
    }
    assert cases["time_a(1, 'x')"].samples == ((0.5, 1.5),)
    assert cases["time_a(1, 'x')"].version == "v"


def test_asv_memory_has_a_direction_and_tracked_values_have_none(read):
    cases = read(asv_file(peakmem_a=[[5], []], track_b=[[7], []])).cases

    assert cases["peakmem_a"].metrics == {PEAK_MEMORY: Metric(5, "B", "lower")}
    assert cases["track_b"].metrics == {"value": Metric(7)}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (pytest_file({"median": 1.0}, {"median": 2.0}), "two cases are named"),
        (pyperf_file() | {"version": "2.0"}, "version '2.0' is unknown"),
        (asv_file() | {"version": 3}, "version 3 is unknown"),
        (asv_file(time_a=[[1.0], [["1", "2"]]]), "2 combinations of parameters, but 1"),
        (asv_file(time_a=[None, [["1", "2"]] * 60]), "larger than the limit"),
    ],
)
def test_what_could_be_misread_is_refused(read, document, cause):
    with pytest.raises(KernelgateError, match=cause):
        read(document)


CODSPEED = {"creator": {"name": "pytest-codspeed"}, "instrument": {"type": "walltime"}}


def test_codspeed_gives_a_median_under_its_uri(read):
    stats = {"median_ns": 2500.0, "mean_ns": 9000.0, "rounds": 10, "iter_per_round": 4}
    benchmarks = [{"name": "test_a", "uri": f"{x}.py::test_a", "stats": stats} for x in "xy"]

    run = read(CODSPEED | {"benchmarks": benchmarks})

    assert list(run.cases) == ["x.py::test_a", "y.py::test_a"]
    case = run.cases["x.py::test_a"]
    assert (case.wall_seconds, case.iterations, case.samples) == (2.5e-6, 40, ())


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (CODSPEED, "--codspeed-mode=walltime"),
        ({"benchmarks": [{"name": "a", "stats": {"p50_ms": 1}}]}, "no known format"),
    ],
)
def test_json_that_only_resembles_pytest_benchmarks_is_refused(read, document, cause):
    with pytest.raises(KernelgateError, match=cause):
        read(document)
