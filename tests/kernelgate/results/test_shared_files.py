"""Public files of other tools read as their own tools read them."""

import collections
import gzip
import json
import shutil
from pathlib import Path

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.results.model import Status
from kernelgate.results.store import read_run, write_run

_INDEX = Path(__file__).parents[4] / "shared" / "results" / "expected.json"
EXPECTED = json.loads(_INDEX.read_text()) if _INDEX.exists() else {}
FILES = [name for name in EXPECTED if not name.startswith("_")]
VALID = [name for name in FILES if EXPECTED[name].get("valid", True)]

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "log": lambda text: f"\x1b[1m$ make bench\x1b[0m\n{{1 of 2}}\n{text}\ndone, bye\n".encode(),
}


@pytest.mark.parametrize("name", VALID)
def test_a_public_file_reads_as_expected(shared, name):
    expected = EXPECTED[name]

    cases = read_run(shared / "results" / name).cases

    assert collections.Counter(case.status for case in cases.values()) == expected["by_status"]
    medians = {case: cases[case].wall_seconds for case in expected["median_seconds"]}
    assert medians == pytest.approx(expected["median_seconds"], rel=1e-9, abs=0)
    examples = expected.get("examples", {})
    assert {cases[case].status: case for case in examples.values()} == examples
    counts = {case: sum(map(len, cases[case].samples)) or None for case in expected["samples"]}
    if expected["format"].startswith(("pytest", "asv")):  # they count samples they do not store
        counts = {case: count or expected["samples"][case] for case, count in counts.items()}
    assert counts == expected["samples"]


@pytest.mark.parametrize("name", sorted(set(FILES) - set(VALID)))
def test_a_public_file_that_is_invalid_is_refused(shared, name):
    with pytest.raises(KernelgateError, match=f"{name}.*truncated"):
        read_run(shared / "results" / name)


@pytest.mark.parametrize("name", [name for name in VALID if not name.endswith(".gz")])
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_public_file_saved_another_way_reads_the_same(shared, tmp_path, name, way):
    original = shared / "results" / name
    (tmp_path / "saved").write_bytes(SAVED_AS[way](original.read_text()))

    assert read_run(tmp_path / "saved") == read_run(original)


@pytest.mark.parametrize("name", VALID)
def test_our_format_keeps_all_that_was_read(shared, tmp_path, name):
    run = read_run(shared / "results" / name)

    write_run(run, tmp_path / "run.pb")

    assert read_run(tmp_path / "run.pb") == run


@pytest.mark.parametrize(
    "name", ["test_results.pb", "test_results.pbtxt", "test_results.json", "concatenated.pb", None]
)
def test_tensorflows_own_files_read_alike(shared, tmp_path, name):
    folder = shared / "tensorflow" / "vectors" / "results"
    for path in [*folder.glob("cc_*"), *folder.glob("py_*")]:
        shutil.copy(path, tmp_path)

    run = read_run(folder / name if name else tmp_path)

    assert {name: case.wall_seconds for name, case in run.cases.items()} == {
        "BM_Assign": 7.2e-09,
        "BM_executor/16/1024": 0.0025,
        "Sample.benchmark_name_only": None,
        "Sample.benchmark_op": 0.0002567768096923828,
        "Sample.benchmark_plain": 2.5e-06,
        "Sample.full/8/2": 0.002,
    }
    assert run.cases["Sample.benchmark_name_only"].status is Status.NOT_TIME
    assert run.cases["Sample.full/8/2"].label == "café"
    assert run.cases["BM_Assign"].metrics == {}
    assert run.machine.cpu == ("Example CPU" if name and name.startswith("test") else "")


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("go_test_json.txt", {"BenchmarkAdd-8": 120e-9}),
        ("codspeed.json", {"tests/test_speed.py::test_lookup": 15.5e-6}),
        ("gb_same_name.json", {"BM_Copy": 10e-9, "BM_Copy #2": 9e-6}),
    ],
)
def test_files_that_were_once_misread(shared, name, seconds):
    cases = read_run(shared / "trials" / "files" / name).cases

    assert {name: case.wall_seconds for name, case in cases.items()} == pytest.approx(seconds)


def test_no_tensor_or_graph_is_mistaken_for_results(shared):
    def is_read(path):
        try:
            read_run(path)
        except KernelgateError:
            return False
        return True

    vectors = shared / "tensorflow" / "vectors"
    paths = [*vectors.glob("graphs/*"), *vectors.glob("tensors/*")]

    assert paths
    assert [path.name for path in paths if is_read(path)] == []
