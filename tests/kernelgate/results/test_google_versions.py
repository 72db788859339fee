"""Benchmarks that share a name, and what a threaded case's time means in each version."""

import json
from pathlib import Path

import pytest

from kernelgate.cli.main import main

THREADED = "BM_Lock/real_time/threads:4"


def row(name, nanoseconds, **more):
    return {"name": name, "real_time": nanoseconds, "time_unit": "ns", "iterations": 9, **more}


def write(file, version, name, nanoseconds):
    context = {"library_build_type": "release"}
    context |= {} if version is None else {"library_version": version}
    Path(file).write_text(json.dumps({"context": context, "benchmarks": [row(name, nanoseconds)]}))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "name", "status"),
    [
        ("v1.8.5", "v1.9.0", THREADED, 3),
        ("1.10.0", "v1.8.4-3-gabc", THREADED, 3),
        (None, "v1.9.1", THREADED, 3),
        ("v1.9.0", "v1.9.4", THREADED, 1),
        (None, "v1.8.5", THREADED, 1),
        ("v0.0.0", "v1.9.0", THREADED, 1),
        ("v1.8.5", "v1.9.0", "BM_Lock/threads:16", 3),
        ("v1.8.5", "v1.9.0", "BM_Lock/threads:1", 1),
        ("v1.8.5", "v1.9.0", "BM_Lock", 1),
    ],
)
def test_threaded_times_are_not_compared_across_1_9(old, new, name, status):
    write("old", old, name, 250)
    write("new", new, name, 1000)

    assert main(["compare", "old", "new"]) == status


@pytest.mark.parametrize("target", ["proto", "google-benchmark"])
def test_the_versions_are_named_even_after_converting(target, capsys):
    write("old", "v1.8.5", THREADED, 250)
    write("new", "v1.9.0", THREADED, 1000)
    main(["convert", "old", "--to", target, "-o", "converted"])

    assert main(["compare", "converted", "new"]) == 3
    assert "times threads: 1.8.5 → 1.9.0" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "steps"), [(THREADED, 0), ("BM_Lock", 1)])
def test_the_upgrade_is_no_step_in_a_threaded_cases_history(name, steps):
    for night in range(12):
        write(f"{night}", "v1.9.0" if night > 5 else "v1.8.5", name, 1000 if night > 5 else 250)
    main(["history", *map(str, range(12)), "--json=steps.json"])

    assert len(json.loads(Path("steps.json").read_text())["changes"]) == steps


def test_families_of_one_name_are_told_apart_with_their_own_statistics(read):
    median = {"run_type": "aggregate", "aggregate_name": "median"}
    rows = [
        row("a", 1e9, family_index=3, run_type="iteration"),
        row("a_median", 2e9, family_index=7, **median),
        row("a", 3e9, family_index=3, run_type="iteration"),
    ]

    run = read({"benchmarks": rows})

    assert {name: case.samples for name, case in run.cases.items()} == {"a": ((1, 3),), "a #2": ()}
    assert run.cases["a #2"].wall_seconds == 2
    assert "share a name" in run.notes[0]


@pytest.mark.parametrize(("iterations", "is_noted"), [(10, False), (9000, True)])
def test_a_table_that_may_pool_two_benchmarks_says_so(read, iterations, is_noted):
    table = f"Benchmark Time CPU Iterations\na 5 ns 5 ns 10\na 7 ns 7 ns {iterations}\n"

    assert any("separate benchmarks" in note for note in read(table).notes) == is_noted
