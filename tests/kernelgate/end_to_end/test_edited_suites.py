"""One version of each benchmark runs on both sources, whatever an edit did to the suite."""

import pytest

from kernelgate.cli.main import main

pytestmark = pytest.mark.slow

HELPER = """
def add(name, seconds, answer=lambda: 0, **options):
    def body(state):
        loop(state, seconds(state) if seconds.__code__.co_argcount else seconds())
        state.output(answer())
    case(body, name=name, **options)
"""
OLD_SOURCE = "SAME = SLOWED = GONE = 1e-3\nANSWER = 1\n"
NEW_SOURCE = "SAME = ADDED = FIXED = 1e-3\nSLOWED = 3e-3\nANSWER = 2\n"


def edit(project, before, after, sources=(OLD_SOURCE, NEW_SOURCE)):
    """Each case is given by its name, and the other arguments of `add`."""
    for cases, source in zip((before, after), sources, strict=True):
        if cases is after:
            project.commit()
        project.write("src/mylib/__init__.py", source)
        project.simulated(HELPER + "".join(f"add({name!r}, {it})\n" for name, it in cases.items()))


def findings(project):
    report = project.compare_here()
    found = {
        name: (case["verdict"], case["ratio"] and round(case["ratio"], 2))
        for name, case in report["cases"].items()
    }
    return report, found


def test_each_benchmark_is_compared_by_the_best_version_that_runs(project):
    rows = {
        "Enlarged": ("lambda: mylib.SAME", "lambda: 5 * mylib.SAME", "unchanged", 1),
        "Shrunk": ("lambda: 9 * mylib.SLOWED", "lambda: mylib.SLOWED", "regressed", 3),
        "Added": (None, "lambda: mylib.SLOWED, lambda: mylib.ANSWER", "regressed", 3),
        "AddedWithItsApi": (None, "lambda: mylib.ADDED", "new", None),
        "Raised": (
            "lambda: mylib.SLOWED, lambda: mylib.ANSWER",
            "lambda: mylib.SLOWED, lambda: mylib.ANSWER, version=2",
            *("regressed", 3),
        ),
        "Wrong": (*["lambda: mylib.SAME, lambda: mylib.ANSWER"] * 2, "failed", None),
        "NewApiShrunk": ("lambda: 9 * mylib.SLOWED", "lambda: mylib.ADDED", "regressed", 3),
        "NewApiEnlarged": ("lambda: mylib.SAME", "lambda: 5 * mylib.ADDED", "unchanged", 1),
        "NeitherSlower": ("lambda: mylib.GONE", "lambda: 2 * mylib.ADDED", "regressed", 2),
        "NeitherFaster": ("lambda: 2 * mylib.GONE", "lambda: mylib.ADDED", "redefined", 0.5),
        "RepairedInSuite": ("lambda: mylib.TYPO", "lambda: mylib.SAME", "unchanged", 1),
        "RepairedInSource": (*["lambda: mylib.FIXED"] * 2, "new", None),
        "Broken": ("lambda: mylib.SAME", "lambda: mylib.TYPO", "failed", None),
        "Skips": ("lambda: mylib.SAME", "lambda state: state.skip('slow')", "skipped", None),
        "Removed": ("lambda: mylib.SAME", None, "missing", None),
        "BecameAddedWithItsApi": ("lambda: mylib.SLOWED", None, "regressed", 3),
    }
    edit(project, *({n: row[side] for n, row in rows.items() if row[side]} for side in (0, 1)))

    report, found = findings(project)

    assert found == {name: row[2:] for name, row in rows.items()}
    cases = report["cases"]
    assert (cases["Shrunk"]["cause"], cases["NeitherSlower"]["cause"]) == (
        "source",
        "source or suite",
    )
    assert "reason" not in cases["Added"]
    assert cases["Raised"]["reason"] == "version 1 became 2"
    assert cases["RepairedInSource"]["reason"].startswith("repaired; it failed in the baseline")
    assert cases["Removed"]["excuse"] == "removed by an edit to the suite"
    assert "2 cases failed" in report["reason"]
    assert "1 case became skipped: Skips" in report["reason"]
    assert "went missing" not in report["reason"]


def test_a_suite_that_cannot_be_imported_on_the_old_source_falls_back_to_the_old_one(project):
    edit(
        project,
        {"Old": "lambda: mylib.SLOWED"},
        {"Renamed": "lambda: 1e-3, tags=[str(mylib.ADDED)]"},
    )
    project.configure('renames = {Old = "Renamed"}')

    report, found = findings(project)

    assert found == {"Renamed": ("regressed", 3)}
    assert "Today's suite cannot be imported on the old source" in " ".join(report["notes"])


def test_a_case_that_the_source_took_away_is_missing_although_the_suite_was_edited(project):
    cases = "for name in mylib.NAMES: case(loop, name=name)\n"
    project.write("src/mylib/__init__.py", "NAMES = 'AB'")
    project.simulated(cases)
    project.commit()
    project.write("src/mylib/__init__.py", "NAMES = 'A'")
    project.simulated(cases + "# edited")

    assert project.compare_here()["reason"] == "1 case went missing: B."


def test_a_failure_on_one_of_two_equal_sides_is_no_repair(project, tmp_path):
    """The side that first reaches the case fails, and the old one goes first."""
    project.simulated(f"""
        case(loop, name="Sound")

        @case
        def Flaky(state):
            with open({str(tmp_path / "tries")!r}, "ab", 0) as tries:
                tries.write(b"x")
                if tries.tell() == 1:
                    raise OSError("by chance")
            loop(state)
    """)
    project.commit()

    assert project.compare_here()["cases"]["Flaky"]["verdict"] == "failed"


def test_allow_new_compares_the_first_benchmarks_where_it_can(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.git("rm", "-r", "benches")
    project.commit()
    project.simulated("case(lambda state: loop(state, mylib.SECONDS), name='First')")
    project.library(seconds=2e-3)

    assert main(["compare", "--against=HEAD", "--allow-new"]) == 1


def test_a_benchmark_that_is_the_measured_source_is_not_told_from_it(project):
    project.write("pyproject.toml", '[tool.kernelgate]\nsuites = ["it.py"]\nsources = ["it.py"]\n')
    suite = """
from kernelgate import benchmark

@benchmark(manual_time=True)
def A(state):
    for count in state.batches():
        state.set_iteration_time(count * {})
"""
    project.write("it.py", suite.format(1e-3))
    project.commit()
    project.write("it.py", suite.format(2e-3))

    case = project.compare_here()["cases"]["A"]

    assert (case["verdict"], case["cause"]) == ("regressed", "source or suite")


def test_bisect_passes_over_an_edited_benchmark_and_a_reverted_commit(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    suite = "case(lambda state: loop(state, {} * mylib.SECONDS), name='A')"
    project.simulated(suite.format(1))
    good = project.commit()
    project.simulated(suite.format(10))
    project.commit()
    for seconds in (3e-3, 1e-3, 2e-3):
        project.library(seconds=seconds)
        last = project.commit()

    assert main(["bisect", "A", f"--good={good}"]) == 0
    assert f"This commit slowed A:\n  {last[:7]}" in capsys.readouterr().out
