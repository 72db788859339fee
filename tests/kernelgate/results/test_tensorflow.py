import pytest

from kernelgate.errors import KernelgateError
from kernelgate.results.model import Metric, Status
from kernelgate.results.protos import BenchmarkEntries
from kernelgate.results.store import read_run

PRINTED = 'entry {\n  name: "%s"\n  wall_time: 0.5\n}\n'


def report(name="a", **fields):
    return BenchmarkEntries(entry=[{"name": name, **fields}]).SerializeToString()


def test_times_are_already_per_iteration(read):
    case = read(report(iters=10, wall_time=0.5, cpu_time=0.25)).cases["a"]

    assert (case.wall_seconds, case.cpu_seconds, case.iterations) == (0.5, 0.25, 10)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"iters": 10}, Status.ERROR),
        ({"wall_time": -1.0, "throughput": 5.0}, Status.ERROR),
        ({"iters": 10, "throughput": 5.0}, Status.NOT_TIME),
        ({}, Status.NOT_TIME),
    ],
)
def test_an_entry_without_a_wall_time_is_never_timed(read, fields, status):
    assert read(report(**fields)).cases["a"].status is status


@pytest.mark.parametrize(
    ("throughput", "metrics"), [(5.0, {"throughput": Metric(5.0, "", "higher")}), (-1e-6, {})]
)
def test_throughput_is_kept_unless_it_stands_for_none(read, throughput, metrics):
    assert read(report(wall_time=1.0, throughput=throughput)).cases["a"].metrics == metrics


def test_a_binary_file_of_printable_bytes_is_still_binary(read):
    assert list(read(report("x" * 40)).cases) == ["x" * 40]


def test_entries_printed_into_a_log_are_found(read):
    log = f"starting\nINFO:tensorflow:{PRINTED % 'a'}\nW0101 a warning\n{PRINTED % 'b'}"

    assert list(read(log).cases) == ["a", "b"]


@pytest.mark.parametrize("rest", ['entry {\n  name: "b"\n', 'ent?y {\n  name: "b"\n}\n'])
def test_a_broken_entry_is_not_taken_for_a_log_line(read, rest):
    with pytest.raises(KernelgateError, match="not a valid BenchmarkEntries"):
        read(PRINTED % "a" + rest)


def test_a_folder_is_joined_and_other_files_are_noted(tmp_path):
    (tmp_path / "a").write_bytes(report("a", wall_time=1.0))
    (tmp_path / "b").write_bytes(report("b", wall_time=2.0))
    (tmp_path / "README").write_text("hello")

    run = read_run(tmp_path)

    assert list(run.cases) == ["a", "b"]
    assert "README" in run.notes[0]


@pytest.mark.parametrize("length", [0, 1, 2, 3, 8])
def test_a_folder_with_an_unfinished_report_is_refused(tmp_path, length):
    (tmp_path / "a").write_bytes(report("a", wall_time=1.0))
    (tmp_path / "cut").write_bytes(report("b", wall_time=2.0)[:length])

    with pytest.raises(KernelgateError, match=r"cut is (empty|truncated)"):
        read_run(tmp_path)


def test_a_folder_without_reports_is_refused(tmp_path):
    with pytest.raises(KernelgateError, match="no TensorFlow reporter files"):
        read_run(tmp_path)


def test_a_run_of_backslashes_that_would_stall_the_text_parser_is_refused(tmp_path):
    (tmp_path / "run.pbtxt").write_text(PRINTED % ("\\" * 20_000))

    with pytest.raises(KernelgateError, match="backslashes in a row"):
        read_run(tmp_path / "run.pbtxt")


def test_a_truth_value_is_not_a_time(read):
    with pytest.raises(KernelgateError, match="'wallTime' cannot be true or false"):
        read({"entry": [{"name": "a", "wallTime": True}]})
