"""The main job: record, change something, compare."""

import json
import shlex

import pytest

from kernelgate.gate.request import Request
from kernelgate.results.store import read_run

pytestmark = pytest.mark.slow


def test_a_slowed_callee_is_named_and_the_checkout_is_left_alone(project):
    project.suite(
        "@benchmark(manual_time=True, name='=<b>[red]\"é\"/(x)')\ndef BM_Odd(state): loop(state)"
    )
    project.gate("baseline")
    project.commit()
    project.library(seconds=1.1e-3)
    before = project.git("status", "--porcelain"), (project.root / ".git/index").read_bytes()

    output = project.gate("compare", "baseline.pb", status=1)

    assert before[1] == (project.root / ".git/index").read_bytes()
    assert before[0] == project.git("status", "--porcelain")
    assert project.verdicts() == {"BM_Library": "regressed", '=<b>[red]"é"/(x)': "unchanged"}
    assert project.comparison()["cases"][0]["ratio"] == pytest.approx(1.1)
    saved = read_run(project.root / ".kernelgate/results.pb")
    assert saved.cases["BM_Library"].paired.ratio == pytest.approx(1.1)
    assert set(saved.controls) == {"memory"}
    assert all(len(case.paces) == len(case.samples) for case in saved.cases.values())

    command = next(line for line in output.splitlines() if "kernelgate compare" in line)
    project.gate(*shlex.split(command[command.index("compare") :]), status=1)
    assert project.verdicts() == {"BM_Library": "regressed"}


def test_an_editable_install_cannot_make_the_old_side_run_new_code(project):
    project.environment["PYTHONPATH"] = str(project.root / "src")
    project.library(seconds=2e-3)

    project.gate("compare", "--against", "HEAD", status=1)


def test_a_suite_that_reaches_into_the_working_tree_is_caught(project):
    reach = f"import sys; sys.path.insert(0, {str(project.root / 'src')!r})"
    project.write("benches/bench_a.py", reach)
    project.commit()
    project.library(seconds=2e-3)

    assert "wrong code would be measured" in project.gate("compare", "--against=HEAD", status=2)


def test_code_outside_the_sources_is_replayed(project):
    project.write("helper.py", "SECONDS = 1e-3")
    project.simulated("import helper\ncase(lambda state: loop(state, helper.SECONDS), name='It')")
    project.commit()
    project.write("helper.py", "SECONDS = 2e-3")

    assert project.compare_here()["cases"]["It"]["ratio"] == pytest.approx(2)


def test_the_old_side_cannot_borrow_a_source_that_its_baseline_lacks(project):
    project.environment["PYTHONPATH"] = str(project.root / "src")
    project.write("pyproject.toml", '[tool.kernelgate]\nsuites = ["benches"]\n')
    project.gate("run", "-o", "old.pb")
    project.configure('sources = ["src/mylib"]')
    project.library(seconds=2e-3)

    project.gate("compare", "old.pb", status=1)


def test_a_stale_numba_cache_cannot_hide_an_edited_callee(project):
    callee = "import numba\n@numba.njit(cache=True)\ndef cost(): return {}\n"
    project.write("src/mylib/callee.py", callee.format(1e-3))
    project.write(
        "src/mylib/inner.py",
        """
        import numba
        from mylib.callee import cost
        @numba.njit(cache=True)
        def caller(): return cost()
        SECONDS, ANSWER = caller(), 42
        """,
    )
    project.gate("list")
    project.write("src/mylib/callee.py", callee.format(2e-3))

    project.gate("run")

    [case] = read_run(project.root / ".kernelgate/results.pb").cases.values()
    assert case.wall_seconds == pytest.approx(2e-3)


def test_every_kind_of_change_gets_its_verdict(project):
    project.suite("""
        for name in "Gone", "Dropped", "Old", "Redefined", "Sleeps", "Same":
            benchmark(name=name, manual_time=True)(loop)
        @benchmark
        def Never(state): state.skip("no GPU")
        @benchmark(manual_time=True)
        def Memory(state):
            for _ in state:
                state.set_iteration_time(1e-3), bytes(8_000_000)
        @benchmark(manual_time=True)
        def Size(state):
            loop(state)
            state.counters["size"] = Counter(100, better="lower")
    """)
    assert "Commit them unchanged" in project.gate("baseline")
    project.library(seconds=1e-4, answer=41)
    project.suite("""
        for name in "Renamed", "Fresh", "Same":
            benchmark(name=name, manual_time=True)(loop)
        benchmark(name="Redefined", version=2, manual_time=True)(lambda state: loop(state, 2e-3))
        @benchmark
        def Never(state): state.skip("no GPU")
        benchmark(name="Sleeps")(Never)
        @benchmark(manual_time=True)
        def Memory(state):
            for _ in state:
                state.set_iteration_time(1e-3), bytes({42: 8, 41: 24}[mylib.ANSWER] * 10**6)
        @benchmark(manual_time=True)
        def Size(state):
            loop(state)
            state.counters["size"] = Counter({42: 100, 41: 110}[mylib.ANSWER], better="lower")
    """)
    project.configure(
        'removed = ["Dropped"]\nrenames = {Old = "Renamed"}\nthresholds = {Typo = "9%"}'
    )

    output = project.gate("compare", status=2)

    assert project.verdicts() == {
        "BM_Library": "failed",
        "Gone": "missing",
        "Dropped": "missing",
        "Renamed": "unchanged",
        "Redefined": "unchanged",
        "Fresh": "unchanged",
        "Sleeps": "skipped",
        "Never": "skipped",
        "Same": "unchanged",
        "Memory": "regressed",
        "Size": "regressed",
    }
    assert project.comparison()["reason"] == (
        "1 case failed: BM_Library. 1 case went missing: Gone. 1 case became skipped: Sleeps. "
        "2 cases regressed: Memory (peak memory +200%), Size (size +10%)."
    )
    assert "'Typo' matches no case" in output


@pytest.mark.parametrize(
    ("given", "case_count", "seconds"), [(None, 1, 120), (None, 151, 302), (0, 151, 0)]
)
def test_the_default_budget_grows_with_the_suite(given, case_count, seconds):
    assert Request(budget_seconds=given).budget_for(case_count) == seconds


def test_a_noisy_case_gets_more_pairs_within_the_budget(project, tmp_path):
    project.environment["TURNS"] = str(tmp_path / "turns")
    project.suite("""
        @benchmark(manual_time=True)
        def Noisy(state):
            # The sides differ, one way and then the other: by 3 times, at first.
            with open(os.environ["TURNS"] + str(mylib.ANSWER), "a") as turns:
                turn = turns.tell()
                turns.write("x")
            loop(state, 3e-3 if turn < 2 and (turn + mylib.ANSWER) % 2 else 1e-3)
    """)
    project.commit()
    project.library(answer=43)
    compare = ("compare", "--against=HEAD", "--benchmarks=Noisy")

    assert "ran out with 1 case(s) undecided" in project.gate(*compare, "--budget=0", status=3)
    for path in tmp_path.glob("turns*"):
        path.unlink()
    project.gate(*compare)

    assert [(c["verdict"], c["pairs"]) for c in project.comparison()["cases"]] == [("unchanged", 8)]


def test_two_runs_at_once_do_not_corrupt_each_other(project):
    project.library(seconds=2e-3)

    runs = [project.start("compare", "--against=HEAD") for _ in range(2)]

    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [1, 1], outputs
    assert read_run(project.root / ".kernelgate/results.pb").complete


def test_stored_runs_are_judged_without_running_anything(project):
    project.suite("benchmark(name='Other', manual_time=True)(loop)")
    project.gate("run", "-o", "old.json")
    project.library(seconds=1.0)
    project.gate("run", "--tag", "library", "-o", "new.pbtxt")
    project.suite("raise SystemExit")

    project.gate("compare", "old.json", "new.pbtxt", status=1)
    assert "leaves out 1 baseline case" in project.gate("compare", "old.json", "--last", status=1)
    project.gate("compare", "old.json", "old.json")
    stored = (project.root / "old.json").read_text()
    assert str(project.root) not in stored
    assert "hostname" not in stored


def test_a_mistyped_revision_does_not_fall_back_to_the_baseline(project):
    project.gate("baseline")

    assert "knows no commit" in project.gate("compare", "--against=mian", status=2)


def test_calibration_finds_injected_slowdowns_and_resumes(project):
    calibrate = ("calibrate", "--runs=1", "--slowdown=25%", "--json=rates.json")
    project.gate(*calibrate, "--slowed-runs=0")

    assert "Resuming after 1 run" in project.gate(*calibrate, "--slowed-runs=1")

    rates = json.loads((project.root / "rates.json").read_text())
    assert (rates["red_runs"]["count"], rates["red_runs"]["total"]) == (0, 1)
    assert (rates["detected"]["0.25"]["count"], rates["detected"]["0.25"]["total"]) == (1, 1)
    assert rates["cases"][0]["smallest_detectable"] in (0.05, 0.06)


def test_children_and_relative_paths_of_the_old_side_get_the_old_code(project):
    project.write("src/mylib/seconds.txt", "1e-3")
    project.write("notes.txt", "not replayed, and still there")
    project.suite("""
        @benchmark(manual_time=True)
        def Child(state):
            script = "import mylib; print(mylib.SECONDS)"
            loop(state, float(subprocess.check_output([sys.executable, "-Bc", script])))
        @benchmark(manual_time=True)
        def Data(state):
            open("notes.txt")
            loop(state, float(open("src/mylib/seconds.txt").read()))
    """)
    project.commit()
    project.library(seconds=2e-3)
    project.write("src/mylib/seconds.txt", "2e-3")

    project.gate("compare", "--against=HEAD", "--benchmarks=Child|Data", status=1)

    assert project.verdicts() == {"Child": "regressed", "Data": "regressed"}


def test_a_change_outside_the_project_is_judged_by_stored_numbers(project, tmp_path):
    outside = tmp_path / "outside.py"
    outside.write_text((project.root / "benches/bench_it.py").read_text())
    project.gate("baseline", f"--suite={outside}", "-o", "old.json")
    outside.write_text(outside.read_text().replace("mylib.SECONDS", "1.0"))

    output = project.gate("compare", "old.json", f"--suite={outside}", status=1)

    assert "outside.py changed outside the project" in " ".join(output.split())
    assert str(tmp_path) not in (project.root / "old.json").read_text()


def test_a_suite_named_on_the_command_line_is_chosen_for_both_sides(project):
    project.write("benches/more.py", "from bench_it import *\nbenchmark(manual_time=True)(loop)")
    project.gate("baseline")
    project.library(seconds=2e-3)

    project.gate("compare", "--suite=benches/bench_it.py", status=1)

    assert project.verdicts() == {"BM_Library": "regressed"}
