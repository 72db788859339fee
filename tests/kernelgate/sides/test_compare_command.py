"""`kernelgate compare` replays the right source, in the right environment."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from kernelgate.results.store import read_run, write_run
from tests.clusters import LoopbackCluster

pytestmark = pytest.mark.slow

TWICE_AS_SLOW = {"src/lib/core.py": "SPEED = 2\n"}


def verdicts(report):
    return [(c["verdict"], round(c["ratio"], 2), c["confirmed"]) for c in report["cases"]]


@pytest.fixture
def baselined(gated, kernelgate):
    assert kernelgate(gated, "baseline")[0] == 0
    gated.commit()
    return gated


def test_a_baseline_recorded_before_its_commit_replays_in_another_clone(
    gated, kernelgate, compare, tmp_path
):
    gated.write({"src/lib/core.py": "SPEED = 0.5\n"})
    assert "uncommitted" in kernelgate(gated, "baseline")[1]
    gated.commit()
    gated.commit(TWICE_AS_SLOW)

    status, report = compare(gated.clone(tmp_path / "clone"))

    assert (status, verdicts(report)) == (1, [("regressed", 4, True)])


def test_a_project_without_git_is_replayed_from_its_snapshot(baselined, compare):
    shutil.rmtree(baselined.root / ".git")
    baselined.write(TWICE_AS_SLOW)

    status, report = compare(baselined)

    assert (status, verdicts(report)) == (1, [("regressed", 2, True)])


@pytest.mark.parametrize("words", [(), ("--against=HEAD~1",)])
def test_a_shallow_clone_falls_back_and_names_the_fix(baselined, compare, tmp_path, words):
    baselined.commit(TWICE_AS_SLOW)

    _, report = compare(baselined.clone(tmp_path / "clone", "--depth=1"), *words)

    assert [verdict[1:] for verdict in verdicts(report)] == [(2, False)]
    assert "git fetch --unshallow" in " ".join(report["notes"])


def test_a_revision_is_replayed_past_an_editable_install(gated, compare, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(gated.root / "src"))
    gated.write(TWICE_AS_SLOW)

    status, report = compare(gated, "--against=main")

    assert (status, verdicts(report)) == (1, [("regressed", 2, True)])
    assert gated.git("status", "--porcelain") == "M src/lib/core.py"


def test_a_suite_that_the_revision_lacks_runs_on_its_source(gated, compare):
    copy = (gated.root / "benches/bench.py").read_text().replace("BM_Work", "BM_More")
    gated.write({"more.py": copy})

    status, report = compare(gated, "--against=HEAD", "--suite=benches", "--suite=more.py")

    assert status == 0
    assert {case["name"]: case["verdict"] for case in report["cases"]} == {
        "BM_More": "unchanged",
        "BM_Work": "unchanged",
    }


def test_source_that_the_baseline_did_not_record_is_never_taken_from_today(
    baselined, kernelgate, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(baselined.root / "src"))
    path = baselined.root / "baselines/baseline.pb"
    run = read_run(path)
    source = dataclasses.replace(run.source, trees={"benches": run.source.trees["benches"]})
    write_run(dataclasses.replace(run, source=source), path)
    baselined.write(TWICE_AS_SLOW)

    status, printed = kernelgate(baselined, "compare")

    assert status == 2
    assert "lib" in printed


def test_an_environment_that_cannot_be_rebuilt_never_passes(baselined, compare, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    path = baselined.root / "baselines/baseline.pb"
    write_run(dataclasses.replace(read_run(path), packages={"numpy": "0.0.1"}), path)

    status, report = compare(baselined)

    assert (status, verdicts(report)) == (3, [("unchanged", 1, True)])
    assert "numpy was not checked" in report["reason"]


def test_two_runs_at_once_both_get_the_right_answer(gated):
    gated.write(TWICE_AS_SLOW)
    command = [sys.executable, "-m", "kernelgate", "compare", "--against=HEAD"]

    runs = [subprocess.Popen(command, cwd=gated.root) for _ in range(2)]

    assert [run.wait() for run in runs] == [1, 1]


EXTENSION = {
    "pyproject.toml": """
        [build-system]
        requires = ["setuptools"]
        build-backend = "setuptools.build_meta"

        [tool.kernelgate]
        suites = ["benches"]
        sources = ["src/lib"]
        build = true
        """,
    "setup.py": """
        from setuptools import Extension, setup
        core = Extension("lib.core", ["c/core.c"])
        setup(name="lib", packages=["lib"], package_dir={"": "src"}, ext_modules=[core])
        """,
    "c/speed.h": "#define SPEED 1\n",
    "c/core.c": """
        #include <Python.h>
        #include "speed.h"
        static struct PyModuleDef core = {PyModuleDef_HEAD_INIT, "core", NULL, -1};
        PyMODINIT_FUNC PyInit_core(void) {
            PyObject *module = PyModule_Create(&core);
            if (module) PyModule_AddIntMacro(module, SPEED);
            return module;
        }
        """,
}


def test_both_sides_of_a_c_extension_are_built(gated, kernelgate, compare, tmp_path):
    if not (shutil.which("cc") and Path(sysconfig.get_path("include"), "Python.h").exists()):
        pytest.skip("needs a C compiler and Python's headers")
    (gated.root / "src/lib/core.py").unlink()
    gated.write(EXTENSION)
    status, printed = kernelgate(gated, "baseline")
    assert status == 0, printed
    gated.commit()
    clone = gated.clone(tmp_path / "clone")

    clone.write({"c/speed.h": "#define SPEED 3\n"})
    status, report = compare(clone)
    assert (status, verdicts(report)) == (1, [("regressed", 3, True)])
    assert clone.git("status", "--short", "--ignored").split() == [
        *("M", "c/speed.h"),
        *("!!", ".kernelgate/"),
    ]

    with contextlib.closing(LoopbackCluster(tmp_path / "cluster")) as cluster:
        cluster.add_workers(1, "--no-nanny")
        status, report = compare(clone, "--cluster", cluster.address)
    assert (status, verdicts(report)) == (1, [("regressed", 3, True)])
    assert len(list(cluster.folder.glob("**/packages/*/files/lib/core*.so"))) == 2

    clone.write({"c/speed.h": "#error unfinished\n"})
    status, printed = kernelgate(clone, "compare")
    assert status == 2
    assert "cannot build the working tree" in printed
    assert "unfinished" in printed


@pytest.mark.parametrize(
    ("edits", "ratio", "cause"),
    [({}, 3, "environment"), (TWICE_AS_SLOW, 6, "source and environment")],
)
def test_an_upgraded_package_is_blamed(gated, kernelgate, compare, edits, ratio, cause):
    # The case says that it is three times as slow on any protobuf but the old one.
    suite = (gated.root / "benches/bench.py").read_text().replace("/ 1000", "* FACTOR / 1000")
    suite += (
        "from google.protobuf import __version__\nFACTOR = 1 if __version__ == '5.28.3' else 3\n"
    )
    gated.write({"benches/bench.py": suite})
    assert kernelgate(gated, "baseline")[0] == 0
    path = gated.root / "baselines/baseline.pb"
    run = read_run(path)
    assert "protobuf" in run.packages
    write_run(dataclasses.replace(run, packages={"protobuf": "5.28.3"}), path)
    gated.write(edits)

    status, report = compare(gated)

    assert (status, verdicts(report)) == (1, [("regressed", ratio, True)])
    assert report["cases"][0]["cause"] == cause
    assert [difference["subject"] for difference in report["differences"]] == ["protobuf"]


@pytest.mark.parametrize(("edits", "suffix"), [({}, ""), ({"src/lib/new.py": ""}, " with edits")])
def test_a_report_names_both_commits_by_their_ids(gated, compare, edits, suffix):
    old, new = gated.git("rev-parse", "HEAD"), gated.commit(TWICE_AS_SLOW)
    gated.write(edits)

    _, report = compare(gated, "--against=HEAD^1", "--timeout=90")

    assert report["current"] == f"working tree at {new[:7]}{suffix}"
    assert report["cases"][0]["reproduce"] == (
        f"kernelgate compare --against={old} --timeout=90 --benchmarks '^BM_Work$'"
    )


def test_the_merge_of_shards_that_cannot_import_says_why(gated, kernelgate):
    gated.write({"src/lib/core.py": "import nowhere\n"})
    kernelgate(gated, "compare", "--against=HEAD", "--shard=1/1", "--json=shards/1.json")

    assert kernelgate(gated, "merge", "shards/1.json", "--markdown=summary.md")[0] == 2
    assert "No module named 'nowhere'" in (gated.root / "summary.md").read_text()
