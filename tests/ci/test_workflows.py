import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from kernelgate.cli.main import main
from kernelgate.history.branch import BRANCH
from tests.checkouts import Checkout, git
from tests.ci.claimed import CLAIMED_PYTHONS
from tests.ci.local_runner import Runner
from tests.ci.sample_project import commit_times, set_up_gate

ROOT = Path(__file__).parent.parent.parent
WORKFLOWS = ROOT / ".github/workflows"
TEMPLATES = ROOT / "suite/kernelgate/init"
ALL = sorted(WORKFLOWS.glob("*.yml"))


def verdicts(runner, artifact="reports"):
    cases = json.loads((runner.artifact(artifact) / "compare.json").read_text())["cases"]
    return [case["verdict"] for case in sorted(cases, key=lambda case: case["name"])]


def test_our_pull_request_workflow_is_the_one_that_init_writes():
    ours = (WORKFLOWS / "pull-request.yml").read_text()

    assert ours == (TEMPLATES / "nox-pull-request.yml").read_text()


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.name)
def test_no_shell_line_holds_an_expression_and_only_the_report_job_writes(path):
    workflow = yaml.safe_load(path.read_text())
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]

    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert workflow["permissions"] == {"contents": "read"}
    assert {name for name, job in workflow["jobs"].items() if "permissions" in job} <= {"report"}


def test_every_python_that_we_claim_is_tested():
    matrix = yaml.safe_load((WORKFLOWS / "tests.yml").read_text())["jobs"]["nox"]["strategy"][
        "matrix"
    ]

    tested = {job["python"] for job in matrix["include"] if job["session"] == "tests"}
    assert sorted(tested) == CLAIMED_PYTHONS


@pytest.fixture
def second_project(project, monkeypatch):
    (project / "packages/two").mkdir(parents=True)
    monkeypatch.chdir(project / "packages/two")
    set_up_gate()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_our_workflows_and_the_generated_are_clean_under_actionlint(project, second_project):
    generated = list(project.glob(".github/workflows/*"))

    assert len(generated) == 4
    assert subprocess.run(["actionlint", *ALL, *generated]).returncode == 0


@pytest.mark.slow
def test_the_gate_of_a_second_project_runs_in_its_folder(project, second_project, tmp_path):
    commit_times(1, 1, 1, 2)
    runner = Runner(project, tmp_path / "check")
    workflow = project / ".github/workflows/kernelgate-pull-request-packages.two.yml"

    assert runner.run(workflow) == ["Compare with the merge base"]
    assert verdicts(runner, "reports-packages.two") == [*["unchanged"] * 3, "regressed"]


@pytest.mark.slow
def test_our_nightly_gate_goes_red_and_still_reports_and_keeps_its_history(project, tmp_path):
    shutil.copy(ROOT / "noxfile.py", project)
    assert main(["baseline"]) == 0
    assert main(["run", f"--record={tmp_path / 'earlier'}"]) == 0
    commit_times(1, 1, 2, 1)
    git("remote", "add", "origin", str(project))
    assert main(["sync", str(tmp_path / "earlier"), "--push"]) == 0
    runner = Runner(project, tmp_path / "night")

    assert runner.run(WORKFLOWS / "nightly.yml") == ["Merge the shards, and judge the whole"]
    assert verdicts(runner) == ["unchanged", "unchanged", "regressed", "unchanged"]
    assert "work_2" in runner.summary.read_text().replace("\\", "")
    assert "\nKERNELGATE_DEPENDENCIES=newest nox -s compare -- " in runner.summary.read_text()
    reports = {path.name for path in runner.artifact("reports").iterdir()}
    files = {"compare.json", "junit.xml", "report.html", "results.pb", "steps.json"}
    assert reports == {*files, "site"}
    assert len(git("ls-tree", "--name-only", BRANCH).split()) == 2


@pytest.mark.slow
def test_a_pull_request_answers_only_for_its_own_slowdown(project, tmp_path):
    git("switch", "--create", "change")
    Checkout(".").commit({"factors.py": "FACTORS = (1, 1, 1, 2)"})
    git("switch", "main")
    commit_times(2, 1, 1, 1)
    git("merge", "--no-ff", "--message=Merge", "change")
    runner = Runner(project, tmp_path / "check")

    assert runner.run(WORKFLOWS / "pull-request.yml") == ["Compare with the merge base"]
    assert verdicts(runner) == ["unchanged", "unchanged", "unchanged", "regressed"]


@pytest.mark.slow
def test_a_merge_queue_that_rebases_answers_for_all_of_its_commits(project, tmp_path):
    git("switch", "--create", "queue")
    commit_times(1, 2, 1, 1)
    commit_times(1, 2, 1, 1)
    runner = Runner(project, tmp_path / "check", queue_target="refs/heads/main")
    workflow = WORKFLOWS / "pull-request.yml"

    assert "merge_group" in yaml.safe_load(workflow.read_text())[True]  # YAML reads `on` so
    assert runner.run(workflow) == ["Compare with the merge base"]
    assert verdicts(runner) == ["unchanged", "regressed", "unchanged", "unchanged"]
