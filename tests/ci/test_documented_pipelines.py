"""Runs the GitLab CI and cron examples as docs/ci.md prints them."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from kernelgate.cli.main import main
from kernelgate.history.branch import BRANCH
from tests.checkouts import git
from tests.ci.local_runner import shell_environment
from tests.ci.sample_project import commit_times

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/ci.md").read_text().partition("## GitLab CI")[2]


def example(language):
    (block,) = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return block


@pytest.fixture
def remote(project, tmp_path):
    """A bare repository with a baseline. Its newest commit slows work_2."""
    assert main(["baseline"]) == 0
    commit_times(1, 1, 1, 1)
    commit_times(1, 1, 2, 1)
    git("clone", "--bare", project, tmp_path / "remote.git")
    return tmp_path / "remote.git"


def run_gitlab_job(name, remote, artifacts, **variables):
    """In a fresh, detached clone that has the earlier jobs' artifacts. Gives the exit status."""
    pipeline = yaml.safe_load(example("yaml"))
    job = pipeline[name]
    checkout = Path(tempfile.mkdtemp(dir=remote.parent))
    git("clone", remote, checkout)
    git("-C", checkout, "switch", "--detach")
    if "needs" in job:
        shutil.copytree(artifacts, checkout, dirs_exist_ok=True)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(job["script"])],
        cwd=checkout,
        env=shell_environment() | pipeline["variables"] | job.get("variables", {}) | variables,
    )
    if done.returncode == 0 or job["artifacts"].get("when") == "always":
        for path in job["artifacts"]["paths"]:
            shutil.copytree(checkout / path, artifacts / path, dirs_exist_ok=True)
    return done.returncode


def failures_shown_by_gitlab(name, artifacts):
    report = artifacts / yaml.safe_load(example("yaml"))[name]["artifacts"]["reports"]["junit"]
    return [case.get("name") for case in ElementTree.parse(report).iterfind(".//failure/..")]


@pytest.mark.parametrize("merged_results", [False, True])
def test_a_gitlab_merge_request_is_red_for_its_slowdown(remote, tmp_path, merged_results):
    parent, head = git("rev-parse", "HEAD^", "HEAD").split()
    # Against a fork point that was as slow, the slowdown would pass.
    base = {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": head if merged_results else parent,
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": parent if merged_results else "",
    }

    assert run_gitlab_job("merge-request", remote, tmp_path / "kept", **base) == 1
    assert failures_shown_by_gitlab("merge-request", tmp_path / "kept") == ["work_2"]


def test_gitlabs_nightly_jobs_go_red_and_still_keep_their_history(remote, tmp_path):
    count = yaml.safe_load(example("yaml"))["measure"]["parallel"]
    artifacts = tmp_path / "kept"
    for index in range(1, count + 1):
        run_gitlab_job(
            "measure", remote, artifacts, CI_NODE_INDEX=str(index), CI_NODE_TOTAL=str(count)
        )

    status = run_gitlab_job(
        "report", remote, artifacts, CI_COMMIT_BRANCH="main", CI_DEFAULT_BRANCH="main"
    )

    assert status == 1
    assert failures_shown_by_gitlab("report", artifacts) == ["work_2"]
    assert len(git("-C", remote, "ls-tree", "--name-only", BRANCH).split()) == 1


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_cron_mails_nothing_until_the_night_of_a_slowdown(remote, tmp_path):
    home = tmp_path / "home"
    git("-C", remote, "update-ref", "HEAD", "HEAD^")
    git("clone", remote, home / "nightly/myproject")
    (home / "nightly.sh").write_text(example("sh"))
    command = example("text").splitlines()[-1].split(maxsplit=5)[-1]

    def mail():
        environment = shell_environment() | {"HOME": str(home)}
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(["sh", "-c", command], cwd=home, env=environment, **merged).stdout

    assert mail() == ""
    git("push", remote, "main")
    assert "work_2" in mail()
    assert len(list((home / "nightly/history").iterdir())) == 2
    assert (home / "nightly/report.html").is_file()
