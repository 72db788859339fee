"""The GitHub Action, against a mock of the API."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kernelgate.action import comments, steps
from kernelgate.action.installing import install_project
from kernelgate.cli.main import main
from kernelgate.cli.reporting import render_report
from kernelgate.history.branch import BRANCH
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Caution, Evidence, Verdict
from tests.checkouts import Checkout
from tests.ci.action_runner import ACTION, ROOT, inputs_of, job_variables, read_outputs, run_action
from tests.ci.mock_github import TOKEN, serve_github

SUITE = {
    "asv.conf.json": "{}",
    "benchmarks/__init__.py": "",
    "benchmarks/work.py": "import library\ndef track_steps(): return library.STEPS\n",
}
PERSON = {"login": "someone", "type": "User"}


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setattr(comments, "_RETRY_SECONDS", (0, 0, 0))
    with serve_github() as github:
        yield github


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    checkout = Checkout(tmp_path / "my project").init()
    monkeypatch.chdir(checkout.root)
    checkout.commit({"library.py": "STEPS = 10"})
    return checkout


class Job:
    """Runs the action's steps in this process."""

    def __init__(self, variables, monkeypatch):
        self._variables, self._monkeypatch = variables, monkeypatch
        self.set(**variables, INPUT_TOKEN=TOKEN, INPUT_PYTHON="python", INPUT_MODE="compare")
        # The steps set these, and the test must put them back.
        self.set(PATH=os.environ["PATH"], GIT_CONFIG_GLOBAL=os.devnull, INPUT_NAME="")

    def set(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    @property
    def summary(self):
        return Path(self._variables["GITHUB_STEP_SUMMARY"]).read_text()

    def publish(self, *verdicts, is_new_run=True, **details):
        """Publish a comparison of cases with these verdicts, or one that never finished."""
        for folder in Path(os.environ["RUNNER_TEMP"]).glob("kernelgate-*") if is_new_run else ():
            shutil.rmtree(folder)
        assert steps.run_step("prepare") == 0
        cases = [
            CaseComparison(
                f"case_{index}", verdict, None, 0.05, evidence=Evidence.PAIRED, **details
            )
            for index, verdict in enumerate(verdicts)
        ]
        folder = Path(read_outputs(self._variables)["reports"])
        for kind, name in [("json", "compare.json"), ("markdown", "report.md")] if cases else []:
            (folder / name).write_text(render_report(kind, Comparison(tuple(cases))))
        assert steps.run_step("publish") == 0
        return folder

    def arguments(self, event=None):
        """Return what `compare` is given."""
        given = []
        self._monkeypatch.setattr(steps, "main", lambda words: given.extend(words) or 0)
        Path(self._variables["GITHUB_EVENT_PATH"]).write_text(json.dumps(event or {}))
        assert steps.run_step("compare") == 0
        return given


@pytest.fixture
def job(checkout, github, tmp_path, monkeypatch):
    checkout.commit()
    return Job(job_variables(tmp_path / "job", github), monkeypatch)


@pytest.mark.slow
def test_the_first_benchmarks_are_green_and_a_later_slowdown_is_red(checkout, github, tmp_path):
    checkout.write(SUITE)
    main(["init"])
    checkout.commit()
    inputs = inputs_of("kernelgate-pull-request.yml")

    failed, outputs, used = run_action(job_variables(tmp_path / "first", github), inputs)

    assert (failed, outputs["outcome"], github.bodies) == ([], "pass", [])
    assert {"compare.json", "junit.xml", "report.html"} < set(os.listdir(outputs["reports"]))
    assert "cache/restore" in used
    assert "cache/save" not in used

    checkout.commit({"library.py": "STEPS = 20"})
    failed, outputs, _ = run_action(job_variables(tmp_path / "second", github), inputs)

    assert (failed, outputs["outcome"]) == (["Compare"], "regression")
    [comment] = github.bodies
    assert "`work.track_steps` | <b>regressed</b>" in comment
    assert "--python=python " in comment
    assert checkout.git("status", "--short") == ""


@pytest.mark.slow
def test_a_red_night_is_kept_and_published_on_a_fresh_runner(checkout, github, tmp_path):
    checkout.write(SUITE)
    main(["init"])
    checkout.commit()
    remote = checkout.clone(tmp_path / "remote.git", "--bare")
    checkout.git("remote", "add", "origin", remote.root)
    inputs = inputs_of("kernelgate-nightly.yml") | {"pages": "true"}

    def night(name):
        return run_action(job_variables(tmp_path / name, github, "schedule"), inputs)

    assert night("first")[0] == []
    checkout.commit({"library.py": "STEPS = 20"})
    failed, outputs, used = night("second")

    assert (failed, outputs["outcome"]) == (["Compare"], "regression")
    assert used[-3:] == ["cache/save", "upload-pages-artifact", "deploy-pages"]
    assert Path(outputs["site"], "index.html").is_file()
    assert len(remote.git("ls-tree", "--name-only", BRANCH).split()) == 2
    assert not github.comments


@pytest.mark.parametrize(
    ("verdict", "comments"),
    [
        (Verdict.UNCHANGED, 0),
        (Verdict.UNAFFECTED, 0),
        (Verdict.IMPROVED, 1),
        (Verdict.NEW, 1),
        (Verdict.REGRESSED, 1),
        (Verdict.FAILED, 1),
    ],
)
def test_a_comment_is_written_only_if_there_is_something_to_say(job, github, verdict, comments):
    job.publish(Verdict.UNCHANGED, verdict)

    assert len(github.comments) == comments
    assert "case_1" in job.summary


def test_a_warning_is_news(job, github):
    job.publish(Verdict.UNCHANGED, warnings=(Caution("leak", why.Quoted("Take care.")),))

    assert len(github.comments) == 1
    assert "Take care" in job.summary


@pytest.mark.parametrize("token_of_a_person", [False, True])
def test_one_comment_is_kept_up_to_date_among_many(job, github, token_of_a_person):
    github.user = PERSON if token_of_a_person else github.user
    for _ in range(150):
        github.add("Looks good", PERSON)
    job.publish(Verdict.REGRESSED)

    job.publish(Verdict.UNCHANGED)

    [ours] = github.bodies[150:]
    assert "Benchmarks: pass" in ours


def test_a_persons_copy_of_the_comment_is_left_alone(job, github):
    job.publish(Verdict.REGRESSED)
    github.comments[0]["user"] = PERSON

    job.publish(Verdict.FAILED)

    assert ["Benchmarks: regression" in body for body in github.bodies] == [True, False]


def test_each_job_of_a_matrix_has_its_own_comment(job, github):
    for index in "0101":
        job.set(INPUT_JOB_INDEX=index)
        job.publish(Verdict.REGRESSED)

    assert len(github.comments) == 2


def test_two_uses_in_one_job_have_a_comment_each(job, github):
    for _ in range(2):
        job.publish(Verdict.REGRESSED)
        job.publish(Verdict.FAILED, is_new_run=False)

    assert ["Benchmarks: regression" in body for body in github.bodies] == [True, False]


def test_a_passing_failure_of_the_api_is_waited_out(job, github):
    github.failures = 2

    job.publish(Verdict.REGRESSED)

    assert len(github.comments) == 1


@pytest.fixture
def artifact(job, github):
    """What a fork's run uploaded, as the workflow that answers it finds it."""
    github.may_write = False
    reports = job.publish(Verdict.REGRESSED)
    github.may_write = True
    run = {"id": 5, "head_sha": github.head, "head_branch": "fix"}
    run["head_repository"] = {"owner": {"login": "stranger"}}
    Path(os.environ["GITHUB_EVENT_PATH"]).write_text(json.dumps({"workflow_run": run}))
    job.set(GITHUB_EVENT_NAME="workflow_run")
    return shutil.copytree(reports, Path(os.environ["RUNNER_TEMP"], "kernelgate-artifacts/one"))


def test_a_fork_gets_its_comment_and_none_of_its_own_markup(artifact, github):
    (artifact / "report.md").write_text("@everyone")
    figures = artifact / "compare.json"
    figures.write_text(figures.read_text().replace("case_0", "<img src=x>"))

    assert steps.run_step("comment") == 0

    [comment] = github.bodies
    assert "Benchmarks: regression" in comment
    assert "@everyone" not in comment
    assert "`<img src=x>`" in comment


def test_a_forks_comment_goes_only_to_the_commit_that_was_measured(artifact, github):
    github.head = "f00"

    assert steps.run_step("comment") == 0
    assert not github.comments


@pytest.mark.parametrize("file", ["comment.txt", "compare.json"])
def test_a_forks_damaged_artifact_is_refused(artifact, github, file):
    (artifact / file).write_text("--> {")

    assert steps.run_step("comment") == 2
    assert not github.comments


def test_a_comparison_that_was_killed_replaces_an_earlier_pass(job, github):
    job.publish(Verdict.IMPROVED)

    job.publish()

    [comment] = github.bodies
    assert "The comparison did not finish" in comment


@pytest.mark.parametrize(
    ("state", "cause"),
    [({"may_write": False}, "403"), ({"failures": 9}, "502"), ({"head": "f00"}, "newer commit")],
)
def test_where_it_may_not_write_the_summary_has_the_report(job, github, capsys, state, cause):
    vars(github).update(state)

    job.publish(Verdict.REGRESSED)

    assert not github.comments
    assert "Benchmarks: regression" in job.summary
    said = capsys.readouterr().out
    assert cause in said
    assert TOKEN not in said


def test_comments_can_be_switched_off(job, github):
    job.set(INPUT_COMMENT="false")

    job.publish(Verdict.REGRESSED)

    assert not github.comments


def test_the_base_follows_the_event(job, checkout):
    parent = checkout.git("rev-parse", "HEAD^")
    assert {f"--against={parent}", "--changed", "--allow-new", "--explain"} <= set(job.arguments())

    checkout.git("switch", "--detach", parent)  # as if the workflow checked out the branch itself
    checkout.commit({"other": ""})
    checkout.commit()
    assert f"--against={parent}" in job.arguments({"pull_request": {"base": {"sha": "main"}}})

    job.set(GITHUB_EVENT_NAME="merge_group")
    checkout.git("update-ref", "refs/remotes/origin/main", "main")
    entry = {"base_sha": checkout.git("rev-parse", "HEAD^"), "base_ref": "refs/heads/main"}
    assert f"--against={parent}" in job.arguments({"merge_group": entry})

    job.set(GITHUB_EVENT_NAME="schedule")  # the baseline file, which must have cases
    assert not [word for word in job.arguments() if word.startswith(("--against", "--allow"))]

    job.set(INPUT_AGAINST="v1")
    assert {"--against=v1", "--changed", "--allow-new"} & set(job.arguments()) == {"--against=v1"}


def test_no_shell_reads_an_input(job):
    job.set(INPUT_ARGS="--benchmarks '^a b$'\n--tag $(date)")

    assert job.arguments()[-4:] == ["--benchmarks", "^a b$", "--tag", "$(date)"]
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_no_step_that_runs_the_projects_code_is_given_the_token():
    own = [step for step in ACTION["runs"]["steps"] if "run" in step]

    assert [it["id"] for it in own if "token" in json.dumps(it)] == ["fetch", "publish", "comment"]


def test_other_actions_are_pinned_and_a_failed_upload_leaves_the_verdict():
    others = [step for step in ACTION["runs"]["steps"] if "uses" in step]

    assert all(re.fullmatch(r"actions/[\w/-]+@[0-9a-f]{40}", step["uses"]) for step in others)
    [upload] = [step for step in others if "upload-artifact" in step["uses"]]
    assert upload["continue-on-error"]


@pytest.mark.slow
def test_the_locked_versions_are_installed(job, checkout, tmp_path):
    lock = '[[package]]\nname = "six"\nversion = "1.16.0"\nsource = { registry = "x" }\n'
    checkout.write({"uv.lock": f"version = 1\n{lock}"})

    install_project(tmp_path, sys.executable, ["six"])

    assert [path.name for path in tmp_path.rglob("six-*")] == ["six-1.16.0.dist-info"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"INPUT_ARGS": "'open"}, "cannot split `args`"),
        ({"INPUT_ARGS": "--json=mine.json"}, "`args` cannot hold"),
        ({"INPUT_ARGS": "--unknown"}, "unrecognized arguments"),
        ({"INPUT_PYTHON": "", "INPUT_BASE_PYTHON": "./absent"}, "cannot install the project"),
        ({"GITHUB_EVENT_NAME": "pull_request_target"}, "a stranger's code"),
    ],
)
def test_a_mistake_in_the_workflow_reaches_the_pull_request(job, github, variables, words):
    job.set(**variables)
    steps.run_step("prepare")

    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(steps.run_step("compare"))
    steps.run_step("publish")

    assert words in github.bodies[0]


def test_a_shallow_clone_is_told_to_fetch_more(job, checkout, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(checkout.clone(tmp_path / "shallow", "--depth=1").root)

    assert steps.run_step("compare") == 2
    assert "fetch-depth: 0" in capsys.readouterr().err


def test_the_manual_shows_the_workflows_that_init_writes_and_every_input(checkout):
    checkout.write({**SUITE, "setup.py": "", ".python-version": "3.13"})
    main(["init"])
    page = (ROOT / "docs/ci.md").read_text()

    for name in ("pull-request", "nightly"):
        assert Path(f".github/workflows/kernelgate-{name}.yml").read_text() in page
    assert not [name for name in ACTION["inputs"] if f"| `{name}` |" not in page]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_action_and_its_workflow_are_clean_under_actionlint(checkout):
    checkout.write({**SUITE, "path/to/kernelgate/action.yml": (ROOT / "action.yml").read_text()})
    main(["init"])
    # actionlint reads an action's inputs but not its steps, so they become a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    checkout.write({".github/workflows/steps.yml": yaml.safe_dump(workflow)})

    assert subprocess.run(["actionlint"]).returncode == 0
