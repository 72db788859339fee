"""`nightly` and `backfill`, and the steps that `history` then finds."""

import json

import pytest

from kernelgate.history.folder import recorded_runs

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(project, tmp_path):
    project.simulated("@case\ndef BM_Library(state): loop(state, mylib.SECONDS)")
    project.commit()
    return tmp_path / "history"


def commit(project, milliseconds):
    project.library(seconds=milliseconds / 1000)
    return project.commit()


def steps(project, folder):
    project.gate("history", folder, "--json", file := folder.with_name("steps.json"))
    return [round(step["ratio"], 2) for step in json.loads(file.read_text())["changes"]]


def test_a_regression_stays_red_until_it_is_accepted(project, folder):
    assert "first night" in project.gate("nightly", folder)
    commit(project, 1.26)
    project.gate("nightly", folder, status=1)
    project.commit()
    project.gate("nightly", folder, status=1)

    assert "Accepted" in project.gate("nightly", folder, "--accept")

    project.gate("nightly", folder)
    assert steps(project, folder) == [1.26]


def test_small_steps_add_up_against_the_first_night(project, folder):
    project.gate("nightly", folder)
    commit(project, 1.04)
    project.gate("nightly", folder)
    commit(project, 1.08)

    assert "anchor" in project.gate("nightly", folder, status=1)
    assert steps(project, folder) == [1.08]


def test_an_anchor_counts_from_the_first_night_until_a_later_one_is_accepted(project, folder):
    project.git("tag", "v1")
    commit(project, 1.2)

    assert "v1" in project.gate("nightly", folder, "--anchor=v1", status=1)
    project.gate("nightly", folder, "--anchor=v1", "--accept")
    project.gate("nightly", folder, "--anchor=v1")


def test_a_waivers_ceiling_counts_from_the_anchor(project, folder):
    project.gate("nightly", folder)
    waiver = 'pattern = "Library"\nreason = "why"\nexpires = 2999-01-01\nup_to = "30%"\n'
    settings = (project.root / "pyproject.toml").read_text()
    project.write("pyproject.toml", f"{settings}\n[[tool.kernelgate.waivers]]\n{waiver}")
    commit(project, 1.2)
    project.gate("nightly", folder)
    commit(project, 1.44)

    assert "anchor" in project.gate("nightly", folder, status=1)


def two_cases(project):
    project.simulated("""
        @case
        def BM_Library(state): loop(state, mylib.SECONDS)
        @case
        def BM_Fragile(state): loop(state, mylib.SECONDS / (round(mylib.SECONDS * 1000) != 2))
    """)


def test_a_first_night_that_failed_still_guards_its_other_cases(project, folder):
    two_cases(project)
    commit(project, 2)
    project.gate("nightly", folder, status=2)
    commit(project, 3)

    assert "BM_Library (+50" in project.gate("nightly", folder, status=1)


def test_backfill_adds_a_new_case_and_bridges_a_commit_at_which_it_fails(project, folder):
    start = project.git("rev-parse", "HEAD")
    commit(project, 2)
    end = commit(project, 3)
    project.gate("backfill", f"{start}..{end}", "--record", folder)
    two_cases(project)

    project.gate("backfill", f"{start}..{end}", "--record", folder)

    assert sorted(steps(project, folder)) == [1.5, 2, 3]


def test_the_first_night_joins_a_backfill(project, folder):
    project.commit()
    project.gate("backfill", "HEAD~1..HEAD", "--record", folder)
    commit(project, 2)

    project.gate("nightly", folder)

    assert steps(project, folder) == [2]


def test_a_commit_that_was_pushed_late_is_backfilled_after_the_night_before_it(
    project, folder, monkeypatch
):
    project.gate("nightly", folder)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    commit(project, 2)
    project.gate("nightly", folder, status=1)

    project.gate("backfill", "HEAD~1..HEAD", "--record", folder)

    assert steps(project, folder) == [2]


def test_backfill_skips_what_does_not_run_and_measures_nothing_twice(project, folder):
    start = project.git("rev-parse", "HEAD")
    slower = commit(project, 1.1)
    project.write("src/mylib/inner.py", "(")
    broken = project.commit()
    commit(project, 1.1)
    project.gate("backfill", f"{start}..{slower}", "--record", folder)
    last = commit(project, 1.1 * 1.15)

    output = project.gate("backfill", f"{start}..main", "--record", folder)

    assert f"{slower[:7]}: recorded already" in output
    assert f"{broken[:7]}: skipped" in output
    commits = [run.source.commit for _, run in recorded_runs(folder)]
    assert len(commits) == len(set(commits)) == 4
    assert {start, last} < set(commits)
    assert steps(project, folder) == [1.1, 1.15]


def test_backfill_takes_only_tags_and_runs_in_jobs(project, folder):
    project.git("tag", "v1")
    commit(project, 3)
    commit(project, 2)
    project.git("tag", "--annotate", "--message=Release", "v2")
    commit(project, 5)

    output = project.gate("backfill", "v1..main", "--tags", "--jobs=2", "--record", folder)

    assert "(v2): 1 " in output
    assert steps(project, folder) == [2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["HEAD..HEAD"], "holds no commit"),
        (["HEAD~1...HEAD"], "not a range"),
        (["nothing..HEAD"], "knows no commit"),
        (["HEAD~1..HEAD", "--tags"], "no tagged commit"),
        (["HEAD~1..HEAD", "--every=0"], "not a number of commits"),
    ],
)
def test_a_wrong_range_is_refused(project, folder, words, cause):
    assert cause in project.gate("backfill", *words, "--record", folder, status=2)
