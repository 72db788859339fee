"""Runs the shell steps of action.yml in the current checkout, as a pull request's job would."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import yaml

from tests.checkouts import git
from tests.ci.mock_github import TOKEN

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
_INSTALL = "Install kernelgate"


def job_variables(folder, github, event_name="pull_request"):
    """Return what the runner sets for a job whose temporary files are in `folder`."""
    folder.mkdir()
    event = {"pull_request": {"number": 7, "head": {"sha": github.head}}}
    (folder / "event.json").write_text(json.dumps(event if event_name == "pull_request" else {}))
    return {
        "GITHUB_API_URL": github.url,
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_EVENT_NAME": event_name,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_JOB": "compare",
        "GITHUB_OUTPUT": str(folder / "outputs"),
        "GITHUB_REPOSITORY": "some/project",
        "GITHUB_RUN_ID": "1",
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_SHA": git("rev-parse", "HEAD").strip(),
        "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
        "GITHUB_WORKFLOW": "Benchmarks",
        "GITHUB_WORKSPACE": os.getcwd(),
        "RUNNER_TEMP": str(folder),
        "no_proxy": "127.0.0.1",
    }


def read_outputs(variables):
    lines = Path(variables["GITHUB_OUTPUT"]).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)


def _holds(condition, context, has_failed):
    """Evaluate a step's `if`, as far as action.yml uses the language."""
    text = condition.strip().removeprefix("${{").removesuffix("}}")
    if has_failed and "!cancelled()" not in text:
        return False
    text = re.sub(r"\w+(\.[\w-]+)+", lambda found: repr(context[found[0]]), text)
    return eval(text.replace("!cancelled()", "True").replace("&&", "and").strip())


def run_action(variables, inputs, *, installs=False):
    """Return the names of the steps that failed, the outputs, and the other actions that ran."""
    context = defaultdict(str)
    context.update(
        {
            "github.event_name": variables["GITHUB_EVENT_NAME"],
            "github.token": TOKEN,
            "runner.temp": variables["RUNNER_TEMP"],
            "steps.project-python.outputs.python-path": sys.executable,
            "steps.tool-python.outputs.python-path": sys.executable,
            "strategy.job-index": 0,
        }
    )

    def expand(text):
        return re.sub(r"\$\{\{ (.*?) }}", lambda found: str(context[found[1]]), text)

    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = expand(inputs.get(name, declared["default"]))
    if not installs:  # the tests' own environment stands in, so that they need no package index
        Path(variables["RUNNER_TEMP"], "kernelgate").symlink_to(sys.prefix)
    failed, used = [], []
    for step in ACTION["runs"]["steps"]:
        if not _holds(step.get("if", "True"), context, bool(failed)):
            continue
        Path(variables["GITHUB_OUTPUT"]).write_text("")
        if "uses" in step:
            used.append(step["uses"].partition("@")[0].removeprefix("actions/"))
        elif (installs or step["name"] != _INSTALL) and subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=expand(step.get("working-directory", ".")),
            env=os.environ | variables | {key: expand(it) for key, it in step["env"].items()},
        ).returncode:
            failed.append(step["name"])
        outcome = "failure" if step.get("name") in failed else "success"
        context[f"steps.{step.get('id')}.outcome"] = outcome
        for name, value in read_outputs(variables).items():
            context[f"steps.{step['id']}.outputs.{name}"] = value
    outputs = {name: expand(output["value"]) for name, output in ACTION["outputs"].items()}
    return failed, outputs, used


def inputs_of(workflow):
    """Return what a workflow that `init` wrote gives the action."""
    [job] = yaml.safe_load(Path(".github/workflows", workflow).read_text())["jobs"].values()
    return job["steps"][-1]["with"]
