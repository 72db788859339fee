import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.cli.main import main
from kernelgate.errors import KernelgateError
from kernelgate.results.go_names import named_as
from kernelgate.results.model import Status
from kernelgate.results.readers.recognise import read_bytes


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


def package(name, *benchmarks, cores=8):
    rows = "".join(f"Benchmark{benchmark}-{cores} 1 5 ns/op\n" for benchmark in benchmarks)
    return f"pkg: {name}\n{rows}PASS\nok  \t{name}\t1.0s\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (package("x/a", "A"), package("x/b", "A") + package("x/a", "A"), ["x/a:BenchmarkA-8"]),
        (package("x/a", "A"), package("x/b", "A") + package("x/c", "C"), ["BenchmarkA-8"]),
        (package("x/a", "A"), package("moved/a", "A"), ["BenchmarkA-8"]),
        (
            package("x/a", "A") + package("x/b", "A"),
            package("x/b", "A"),
            ["x/a:BenchmarkA-8", "BenchmarkA-8"],
        ),
        (
            package("x/a", "A/k:Benchmark", cores=4),
            package("x/a", "A/k:Benchmark") + package("x/b", "B"),
            ["x/a:BenchmarkA/k:Benchmark-8"],
        ),
        (timed("A-8"), package("x/a", "A") + package("x/b", "B"), ["x/a:BenchmarkA-8"]),
        (timed("A-8"), package("x/a", "A") + package("x/b", "A"), ["BenchmarkA-8"]),
    ],
    ids=["added", "another", "moved", "removed", "cores", "unknown", "ambiguous"],
)
def test_a_name_is_matched_when_packages_come_and_go(read, old, new, expected):
    assert list(named_as(read(old), read(new)).cases) == expected


def test_a_second_package_leaves_the_gate_green_and_the_history_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for night in range(12):
        text = package("x/a", "A") + package("x/b", "A") * (night > 4)
        (tmp_path / f"runs/{night}").write_text(text.replace(" 5 ", " 9 ", night > 5))

    assert main(["convert", "runs/0", "-o", "old.pb"]) == 0
    assert main(["compare", "old.pb", "runs/5"]) == 0
    assert main(["history", "runs", "--json=steps.json"]) == 0
    (step,) = json.loads((tmp_path / "steps.json").read_text())["changes"]
    assert (step["name"], step["index"]) == ("x/a:BenchmarkA-8", 6)


def events(*items):
    return "".join(
        json.dumps({"Action": action, "Package": name} | ({"Output": text} if text else {})) + "\n"
        for action, name, text in items
    )


@given(st.integers(1, 60))
def test_json_events_read_like_the_text_however_it_is_cut_and_interleaved(size):
    texts = {name: package(name, "A", "B") for name in ("x/a", "x/b")}
    pieces = [
        ("output", name, text[start : start + size])
        for start in range(0, len(texts["x/a"]), size)
        for name, text in texts.items()
    ]
    stream = events(("start", "x/a", ""), *pieces, ("pass", "x/a", ""))

    assert read_bytes(stream.encode()) == read_bytes("".join(texts.values()).encode())


def test_json_events_that_stop_early_are_never_a_whole_run(read):
    stream = events(("start", "x/a", ""), ("output", "x/a", timed("A")), ("output", "x/a", "PASS"))

    assert not read(stream).complete
    with pytest.raises(KernelgateError, match="truncated"):
        read(stream[:-5])
