import pytest

from kernelgate import TestReporter
from kernelgate.results.protos import BenchmarkEntries


@pytest.fixture(autouse=True)
def prefix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_REPORT_FILE_PREFIX", str(tmp_path / "run_"))


def entry_in(path):
    (entry,) = BenchmarkEntries.FromString(path.read_bytes()).entry
    return entry


def test_totals_are_stored_per_iteration_under_the_mangled_name(tmp_path):
    with TestReporter("b/1/2") as reporter:
        reporter.benchmark(4, cpu_time=1.0, wall_time=2.0, throughput=3.0)
        reporter.set_property("text", "abc")
        reporter.set_property("number", 4)

    entry = entry_in(tmp_path / "run_b__1__2")
    assert (entry.name, entry.iters, entry.throughput) == ("b/1/2", 4, 3.0)
    assert (entry.cpu_time, entry.wall_time) == (0.25, 0.5)
    assert (entry.extras["text"].string_value, entry.extras["number"].double_value) == ("abc", 4)


def test_an_empty_prefix_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_REPORT_FILE_PREFIX", "")

    with TestReporter("b") as reporter:
        reporter.benchmark(1, 1.0, 2.0)

    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_refused_and_kept(tmp_path):
    (tmp_path / "mine_b").write_text("earlier")
    reporter = TestReporter("b", prefix=tmp_path / "mine_")

    with pytest.raises(FileExistsError):
        reporter.initialize()
    reporter.benchmark(1, 1.0, 2.0)

    assert (tmp_path / "mine_b").read_text() == "earlier"


def test_a_closed_reporter_records_nothing_and_cannot_start_again(tmp_path):
    with TestReporter("b") as reporter:
        reporter.benchmark(1, 1.0, 2.0)
    reporter.benchmark(1, 5.0, 6.0)
    reporter.close()

    with pytest.raises(FileExistsError):
        reporter.initialize()
    assert entry_in(tmp_path / "run_b").wall_time == 2.0


def test_a_result_survives_a_forgotten_close(tmp_path):
    reporter = TestReporter("b")
    reporter.initialize()
    reporter.benchmark(1, 1.0, 2.0)

    assert entry_in(tmp_path / "run_b").wall_time == 2.0


def test_no_iterations_is_refused():
    with pytest.raises(ValueError, match="iters"):
        TestReporter("b").benchmark(0, 1.0, 2.0)
