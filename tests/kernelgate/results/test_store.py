import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.errors import KernelgateError
from kernelgate.results import native, protos
from kernelgate.results.model import (
    CaseResult,
    Interval,
    Machine,
    Metric,
    Run,
    Selection,
    SourceIdentity,
    Status,
)
from kernelgate.results.readers.recognise import read_bytes
from kernelgate.results.store import read_run, write_run

ENCODINGS = ["pb", "pbtxt", "json"]
AWKWARD = "a \0\t\r\n\x1b\"'\\{}[<#=/é名\u2028\ufeff\ufffd🙂"
TIMED = CaseResult(
    'BM_"é"/8\n=[b]',
    wall_seconds=2e-9,
    samples=((1e-9, 2e-9), (0.1 + 0.2,)),
    cpu_seconds=1.5e-9,
    iterations=1000,
    label="Nodes = 9",
    metrics={"bytes_per_second": Metric(3e9, "B/s", "higher", (2e9, 4e9)), "n": Metric(0.0)},
    paces=(1.5e-5, 2.5e-5),
    first_call_seconds=0.0,
    cost_seconds=0.5,
    output_digest="abc",
    version="2",
    threads=1,
    tags=("split",),
    selector="BM",
    paired=Interval(1.0, 0.0, math.inf),
    costs={"setup": Metric(0.5, "", "lower", (0.25, 0.75)), "leak": Metric(0.0, "B", "lower")},
    paired_quantities={"setup": Interval(2.0, 0.0, math.inf), "é/n": Interval(1.0, 0.5, 1.5)},
)
OTHERS = (
    CaseResult("idle", wall_seconds=1.0, cpu_seconds=0.0),
    CaseResult("failed", Status.ERROR, "ValueError: no"),
    CaseResult("skipped", Status.SKIPPED, "needs a GPU"),
    CaseResult("size", Status.NOT_TIME, metrics={"size": Metric(8.0, "B", "lower")}),
)
FULL = Run(
    {case.name: case for case in (TIMED, *OTHERS)},
    complete=False,
    start_time=1_700_000_000.25,
    run_seconds=12.5,
    machine=Machine("CPU", 8, 4, 2400.5, "performance", {"L2": 512}, 2**34, "Linux", "6.1", "arm"),
    python="CPython 3.12.1",
    packages={"numpy": "2.0"},
    source=SourceIdentity({"src/a": "1" * 40}, ("benches",), ("src/a",), "2" * 40, dirty=True),
    selection=Selection("BM_", ("split",), (1, 2), "plan"),
    controls={"spin": (1e-3, 2e-3)},
    paired_with="3" * 40,
    name="suite",
    target="//a/b:c",
    benchmark_type="CPP_MICROBENCHMARK",
    arguments=("--benchmarks=/8/16",),
    notes=("a note",),
)


def run_of(*cases):
    return Run({case.name: case for case in cases})


@pytest.mark.parametrize("extension", [*ENCODINGS, "pb.gz", "JSON.gz"])
@pytest.mark.parametrize("run", [FULL, Run({})], ids=["full", "no cases"])
def test_a_run_round_trips_whole(tmp_path, extension, run):
    write_run(run, tmp_path / f"run.{extension}")

    assert read_run(tmp_path / f"run.{extension}") == run


@pytest.mark.parametrize("extension", ENCODINGS)
@given(
    name=st.text(AWKWARD, min_size=1), times=st.lists(st.floats(1e-15, 1e6), min_size=1, max_size=5)
)
def test_any_name_and_samples_stay_exact(tmp_path_factory, extension, name, times):
    path = tmp_path_factory.getbasetemp() / f"any.{extension}"
    run = run_of(CaseResult(name, wall_seconds=times[0], samples=(tuple(times),), label=name))

    write_run(run, path)

    assert read_run(path) == run


def test_the_standard_fields_are_filled(tmp_path):
    write_run(FULL, tmp_path / "run.pb")

    message = protos.TestResults.FromString((tmp_path / "run.pb").read_bytes())

    entry = message.entries.entry[0]
    assert [entry.name for entry in message.entries.entry] == list(FULL.cases)
    assert (entry.wall_time, entry.cpu_time, entry.iters) == (2e-9, 1.5e-9, 1000)
    assert entry.throughput == 3000
    assert message.commit_id.hash == "2" * 40
    assert message.machine_configuration.cpu_info.num_cores_allowed == 4
    assert not message.machine_configuration.hostname
    assert not message.run_configuration.env_vars


@pytest.mark.parametrize("extension", ENCODINGS)
def test_a_file_cut_at_any_byte_is_refused(tmp_path, extension):
    path = tmp_path / f"run.{extension}"
    write_run(replace(FULL, cases={case.name: case for case in OTHERS[:2]}), path)
    data = path.read_bytes()

    def is_read(length):
        try:
            read_bytes(data[:length])
        except KernelgateError:
            return False
        return True

    assert [length for length in range(len(data) + 1) if is_read(length)] == [len(data)]


def test_a_file_with_an_entry_removed_is_refused(read):
    message = native.to_message(FULL)
    del message.entries.entry[-1]

    with pytest.raises(KernelgateError, match="holds 4 cases, but was written with 5"):
        read(message.SerializeToString())


def test_two_files_joined_are_refused(read):
    with pytest.raises(KernelgateError, match="2 run records"):
        read(native.to_message(FULL).SerializeToString() * 2)


def test_a_newer_format_is_refused(read):
    message = native.to_message(FULL)
    message.run_mode = "kernelgate format 2"

    with pytest.raises(KernelgateError, match=r"results: .*version 2.*upgrade kernelgate"):
        read(message.SerializeToString())


def test_version_1_stays_readable(read):
    record = {"format": 1, "samples": ["AAAAAAAA4D8AAAAAAAD4Pw=="], "added_later": 1}
    run = {"cases": 1, "tool": "kernelgate", "complete": True}
    entry = {"name": "a", "wallTime": 1.0}
    entry["extras"] = {"kernelgate": {"stringValue": json.dumps(record)}}

    cases = read(
        {
            "entries": {"entry": [entry]},
            "buildConfiguration": {"opts": [f"kernelgate={json.dumps(run)}"]},
            "runMode": "kernelgate format 1",
        }
    ).cases

    assert cases == {"a": CaseResult("a", wall_seconds=1.0, samples=((0.5, 1.5),))}


@pytest.mark.parametrize("seconds", [math.nan, 0.0, -1.0, math.inf])
@pytest.mark.parametrize("place", ["median", "sample", "edited file"])
def test_an_impossible_time_makes_the_case_an_error(read, seconds, place):
    case = CaseResult(
        "a",
        wall_seconds=seconds if place == "median" else 1.0,
        samples=((1.0, seconds if place == "sample" else 1.0),),
    )
    message = native.to_message(run_of(case))
    if place == "edited file":
        message.entries.entry[0].wall_time = seconds

    stored = read(message.SerializeToString()).cases["a"]

    assert (stored.status, stored.wall_seconds, stored.samples) == (Status.ERROR, None, ())


def test_no_absolute_path_is_stored(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    message = f"'{Path.cwd()}/a.py' in {tmp_path}/b.py, /usr/lib/c.py and BM/8/16"

    write_run(run_of(CaseResult("a", Status.ERROR, message)), Path("run.pb"))

    stored = read_run(Path("run.pb")).cases["a"].message
    assert stored == "'./a.py' in ~/b.py, .../c.py and BM/8/16"


def test_a_baseline_costs_under_thirteen_bytes_a_sample(tmp_path):
    samples = tuple(tuple(1e-9 * (i + j / 7) for j in range(20)) for i in range(1, 7))
    cases = (CaseResult(f"BM/{i}", wall_seconds=1e-9, samples=samples) for i in range(150))

    write_run(run_of(*cases), tmp_path / "run.pb")

    assert (tmp_path / "run.pb").stat().st_size < 13 * 150 * 6 * 20


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(KernelgateError, match=r"absent\.pb: No such file"):
        read_run(tmp_path / "absent.pb")
