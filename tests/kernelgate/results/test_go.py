import pytest

from kernelgate.cli.main import main
from kernelgate.errors import KernelgateError
from kernelgate.results.gomaxprocs import named_as
from kernelgate.results.model import Status


def test_count_repeats_within_a_process_and_each_run_is_another(read):
    output = "pkg: a\nBenchmarkA-8 \t 1 \t 1e9 ns/op\nBenchmarkA-8 1 2e9 ns/op\nPASS\nok  a 1.0s\n"

    assert read(output * 2).cases["BenchmarkA-8"].samples == ((1.0, 2.0), (1.0, 2.0))


def test_packages_are_told_apart_without_pkg_lines(read):
    output = "BenchmarkA 1 5 ns/op\nok  \tx/a\t1.0s\nBenchmarkA 1 5 ns/op\nok  \tx/b\t1.0s\n"

    assert list(read(output).cases) == ["x/a:BenchmarkA", "x/b:BenchmarkA"]


def test_a_metric_has_a_direction_only_where_it_is_certain(read):
    output = (
        "Unit score better=higher\nBenchmarkA 1 5 ns/op 2 MB/s 8 B/op 3 ops/s 4 errs/s 6 score\n"
    )

    metrics = read(output).cases["BenchmarkA"].metrics

    assert {name: (metric.value, metric.better) for name, metric in metrics.items()} == {
        "bytes_per_second": (2e6, "higher"),
        "B/op": (8, "lower"),
        "ops/s": (3, "higher"),
        "errs/s": (4, None),
        "score": (6, "higher"),
    }


@pytest.mark.parametrize(
    ("unit", "better"),
    [
        *((unit, "higher") for unit in ("frames/s", "GFLOPS/s", "Mpx/sec", "GiB/s", "msgs/s")),
        *((unit, None) for unit in ("errors/s", "cache-misses/s", "GCs/s", "pause-ms/s", "ns/B")),
    ],
)
def test_more_a_second_is_better_unless_it_counts_faults_or_costs(read, unit, better):
    assert read(f"BenchmarkA 1 5 {unit}\n").cases["BenchmarkA"].metrics[unit].better == better


def timed(names):
    return "".join(f"Benchmark{name} 1 5 ns/op\n" for name in names.split())


@pytest.mark.parametrize(
    ("names", "cores"),
    [("A-8 B/n-64-8", 8), ("A B/n-64", 1), ("A A-2 A-4", 0), ("A-2 A-4", 0), ("A/n-8 A/n-64", 0)],
)
def test_gomaxprocs_is_known_only_where_all_names_agree(read, names, cores):
    assert read(timed(names) + "--- SKIP: BenchmarkC\n").machine.cores_allowed == cores


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("A-8 B/n-8-8 Gone-8", "A-4 B/n-8-4", "A-4 B/n-8-4 Gone-8"),
        ("A B/n-8", "A-4 B/n-8-4", "A-4 B/n-8-4"),
        ("A-4 B/n-8-4", "A B/n-8", "A B/n-8"),
        ("A B/n-8", "A B/n-16", "A B/n-8"),
        ("A A-2", "A A-4", "A A-2"),
    ],
)
def test_names_match_across_gomaxprocs_and_nothing_else(read, old, new, expected):
    assert named_as(read(timed(old)), read(timed(new))).cases == read(timed(expected)).cases


def test_every_outcome_is_kept(read):
    output = (
        "BenchmarkPrints-8   \tloading\nloaded\n     100\t     5.0 ns/op\n"
        "BenchmarkSize-8 1 7 bytes\n"
        "BenchmarkZero-8 1000000000 0.0000 ns/op\n"
        "BenchmarkFails-8   \t--- FAIL: BenchmarkFails-8\n"
        "--- SKIP: BenchmarkSkips\n"
    )

    assert {name: case.status for name, case in read(output).cases.items()} == {
        "BenchmarkPrints-8": Status.TIMED,
        "BenchmarkSize-8": Status.NOT_TIME,
        "BenchmarkZero-8": Status.ERROR,
        "BenchmarkFails-8": Status.ERROR,
        "BenchmarkSkips": Status.SKIPPED,
    }


@pytest.mark.parametrize("ending", ["panic: oops", "FAIL\tx/a\t0.1s", "FAIL\tx/b [build failed]"])
def test_a_crash_makes_the_run_incomplete(read, ending):
    assert not read(f"BenchmarkA 1 5 ns/op\n{ending}\n").complete


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("BenchmarkB 100 44.", "truncated"),
        ("BenchmarkB 100 44.6 ns/", "truncated"),
        ("BenchmarkB 100 1,234 ns/op\n", "decimal points"),
        ("app | BenchmarkB 100 5 ns/op\n", "is not a name"),
    ],
)
def test_what_could_be_misread_is_refused(read, rest, cause):
    with pytest.raises(KernelgateError, match=f"line 3 .*{cause}"):
        read(f"cpu: one\nBenchmarkA 1 5 ns/op\n{rest}")


def test_results_from_two_machines_are_never_pooled(read):
    output = "cpu: one\nBenchmarkA 1 5 ns/op\ncpu: two\n%s 1 5 ns/op\n"

    assert read(output % "BenchmarkB").machine.cpu == "one + two"
    with pytest.raises(KernelgateError, match="BenchmarkA was measured on two machines"):
        read(output % "BenchmarkA")


@pytest.mark.parametrize(
    ("nanoseconds", "flags", "status"),
    [(5, [], 3), (5, ["--ignore-machine"], 0), (10, ["--ignore-machine"], 1)],
)
def test_another_gomaxprocs_is_another_machine(tmp_path, monkeypatch, nanoseconds, flags, status):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").write_text("BenchmarkA-8 1 5 ns/op\n")
    (tmp_path / "new").write_text(f"BenchmarkA-4 1 {nanoseconds} ns/op\n")

    assert main(["compare", "old", "new", *flags]) == status


def test_declaring_a_standard_unit_changes_nothing(read):
    output = "BenchmarkA 1 5 ns/op 8 B/op\n"

    assert read(f"Unit B/op better=lower\n{output}") == read(output)
