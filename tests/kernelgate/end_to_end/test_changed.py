"""`compare --changed`, on a project whose second suite file reads a table as its case runs."""

import json
import re
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

OTHER = """
import ctypes, os
from kernelgate import testing

class Table(testing.Benchmark):
    def benchmark_read(self):
        with open("tables/seconds.txt") as file:
            self.report_benchmark(name="first", wall_time=float(file.read()))
        self.report_benchmark(name="second", wall_time=1)
"""
WAYS = """
import ctypes, os
from kernelgate import benchmark

def case(name, touch):
    @benchmark(name=name, manual_time=True)
    def run(state):
        touch()
        for count in state.batches():
            state.set_iteration_time(count / 1000)
            sum(range(count * 10_000))

case("probes", lambda: os.path.exists("flag"))
case("lists", lambda: os.listdir("tables"))
case("imports_late", lambda: __import__("mylib.late"))
case("idle", lambda: None)
case("reads_natively", lambda: ctypes.CDLL(None).open(b"native.bin", 0))
"""
CHANGED = ("compare", "--against=HEAD", "--changed")


@pytest.fixture(autouse=True)
def _with_a_table(project):
    project.commit({"benches/bench_other.py": OTHER, "tables/seconds.txt": "1", "README.md": ""})


def verdicts(project):
    return {name.rpartition(".")[2]: verdict for name, verdict in project.verdicts().items()}


def test_a_module_that_the_process_imports_reaches_every_case_and_is_named(project):
    project.library(seconds=2e-3)

    project.gate(*CHANGED, status=1)

    expected = {"BM_Library": "regressed", "first": "unchanged", "second": "unchanged"}
    assert verdicts(project) == expected
    assert "reaches: src/mylib/" in " ".join(project.comparison()["notes"])


def test_a_case_is_measured_however_it_touches_a_changed_file(project):
    project.commit({"benches/bench_ways.py": WAYS, "src/mylib/late.py": "", "native.bin": ""})
    for name in ("flag", "tables/more.txt", "src/mylib/late.py", "native.bin"):
        project.write(name, "# new")
    project.commit()

    project.gate("compare", "--against=HEAD~1", "--changed")

    left_out = {name for name, verdict in verdicts(project).items() if verdict == "unaffected"}
    assert left_out == {"BM_Library", "first", "second", "idle"}


def test_an_edit_to_the_docs_passes_every_report(project, tmp_path):
    project.write("README.md", "More words.")
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("markdown", "junit", "html")]

    project.gate(*CHANGED, "--strict", *reports)

    assert verdicts(project) == dict.fromkeys(["BM_Library", "first", "second"], "unaffected")
    assert "3 unaffected" in (tmp_path / "markdown").read_text()
    assert re.search(r"<b>3</b> unaffected", (tmp_path / "html").read_text())
    junit = ElementTree.parse(tmp_path / "junit")
    assert [it.tag for case in junit.iter("testcase") for it in case] == ["system-out"] * 3


def test_shards_of_unaffected_cases_merge(project, tmp_path):
    project.write("README.md", "More words.")
    shards = tmp_path / "shards"
    for shard in "12":
        outputs = (f"--output={shards / shard}.pb", f"--json={shards / shard}.json")
        project.gate(*CHANGED, f"--shard={shard}/2", *outputs)

    project.gate("merge", *map(str, shards.iterdir()), f"--record={tmp_path / 'history'}")

    assert list(project.verdicts().values()) == ["unaffected"] * 3
    assert json.loads((shards / "1.json").read_text())["outcome"] == "pass"


def test_a_case_that_fails_is_never_left_out(project):
    project.commit({"tables/seconds.txt": "no number"})

    project.gate(*CHANGED, status=2)

    assert verdicts(project) == {"benchmark_read": "failed", "BM_Library": "unaffected"}


def test_two_files_cannot_be_narrowed(project):
    assert "--changed is for measuring" in project.gate("compare", "a", "b", "--changed", status=2)
