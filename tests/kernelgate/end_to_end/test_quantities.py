"""What a regression is laid to, and what can be followed beside the time."""

import json

import pytest

from kernelgate.cli.main import main
from kernelgate.results.model import VARYING_ANSWER
from kernelgate.results.store import read_run

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_an_answer_that_depends_on_hash_order_is_checked_only_in_pairs(project, capsys):
    project.simulated("""
        @case
        def Unsorted(state):
            loop(state)
            state.output([list({f"word{n}" for n in range(40)}), mylib.ANSWER])
    """)
    project.commit()

    assert main(["baseline", "-o", "old.pb"]) == 0
    assert read_run(project.root / "old.pb").cases["Unsorted"].output_digest == VARYING_ANSWER
    assert "varies between processes" in " ".join("".join(capsys.readouterr()).split())
    assert main(["compare", "old.pb"]) == 0
    project.library(answer=43)
    assert main(["compare", "old.pb"]) == 2
    assert "its answer changed" in project.comparison()["cases"][0]["reason"]


@pytest.mark.patient
def test_a_minimum_time_from_the_flag_or_the_settings_reaches_its_cases(project):
    project.simulated("case(loop, name='Disk'), case(loop, name='Sort')")
    project.configure("min_time = {Disk = 30}")

    def slices(*words):
        assert main(["run", "-o", "run.pb", *words]) == 0
        return [
            min(map(len, it.samples)) for it in read_run(project.root / "run.pb").cases.values()
        ]

    disk, sort = slices()
    assert disk > sort
    assert slices("--min-time=30") == [disk, disk]


def test_bisect_follows_a_counter_past_a_commit_that_changed_the_time(project, capsys):
    project.simulated("""
        @case
        def A(state):
            loop(state, mylib.SECONDS)
            state.counters["hits"] = Counter(mylib.ANSWER, "higher")
    """)
    project.commit()
    project.library(seconds=9e-3)
    project.commit()
    project.library(seconds=9e-3, answer=21)
    project.commit()

    assert main(["bisect", "A", "--good=HEAD~2", "--quantity=hits"]) == 0
    printed = capsys.readouterr().out
    assert f"worsened the hits of A:\n  {project.git('rev-parse', 'HEAD')[:7]}" in printed
    assert "Loss in hits against " in printed
    assert "2.000×" in printed
    assert main(["bisect", "A", "--good=HEAD~2", "--quantity=hist"]) == 2
    assert "its quantities: time" in capsys.readouterr().err


@pytest.mark.patient
def test_a_leak_warns_and_is_saved_with_its_ratio(project):
    project.suite("""
        kept = []

        @benchmark(manual_time=True)
        def Handle(state):
            for _ in state:
                kept.append(bytes(mylib.ANSWER) if mylib.ANSWER > 42 else None)
                kept.clear() if mylib.ANSWER == 42 else None
                time.sleep(1e-3), state.set_iteration_time(1e-3)
    """)
    project.commit()
    project.library(answer=20_000)

    assert main(["compare", "--against=HEAD", "--benchmarks=Handle", "--json=all.json"]) == 0
    [case] = json.loads((project.root / "all.json").read_text())["cases"]
    assert "leak" in [warning["kind"] for warning in case["warnings"]]
    saved = read_run(project.root / ".kernelgate/results.pb").cases["Handle"]
    assert saved.costs["leak"].value == pytest.approx(20_000, rel=0.1)
    assert saved.paired_quantities["leak"].low > 2
