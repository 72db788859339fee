"""Runs a GitHub Actions workflow's steps on this machine, each job in a fresh clone."""

import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml


def shell_environment():
    """nox and kernelgate are those that run the tests, so nothing is installed."""
    folders = [Path(__file__).with_name("bin"), Path(sys.executable).parent, os.environ["PATH"]]
    own = {"PATH": os.pathsep.join(map(str, folders)), "TESTS_PYTHON": sys.executable}
    return {**os.environ, **own, "NOX_DEFAULT_VENV_BACKEND": "none"}


@dataclass
class Runner:
    origin: Path
    folder: Path
    queue_target: str = ""  # set for a merge queue's run

    def artifact(self, name):
        return self.folder / "artifacts" / name

    @property
    def summary(self):
        return self.folder / "summary.md"

    def run(self, workflow):
        """The names of the steps that failed a job. Jobs run in the order of the file."""
        failed = []
        document = yaml.safe_load(workflow.read_text())
        subfolder = document.get("defaults", {}).get("run", {}).get("working-directory", ".")
        for job in document["jobs"].values():
            # Two shards show all that more would.
            shards = job.get("strategy", {}).get("matrix", {}).get("shard", [None])[:2]
            for shard in shards:
                failed += self._run_job(
                    job, subfolder, {"matrix.shard": shard, "strategy.job-total": len(shards)}
                )
        return failed

    def _run_job(self, job, subfolder, context):
        self.folder.mkdir(exist_ok=True)
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        context["runner.temp"] = machine / "temp"
        context["github.event.merge_group.base_ref"] = self.queue_target

        def expand(table):
            return {
                key: re.sub(r"\$\{\{ (.*?) }}", lambda found: str(context[found[1]]), str(value))
                for key, value in table.items()
            }

        environment = {
            **shell_environment(),
            "RUNNER_TEMP": str(machine / "temp"),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            **expand(job.get("env", {})),
        }
        failed = []
        for step in job["steps"]:
            if failed and "!cancelled()" not in step.get("if", ""):
                continue
            if step.get("uses", "").startswith("actions/cache"):
                continue  # always a miss
            if "uses" in step:
                self._use(step["uses"].partition("@")[0], expand(step.get("with", {})), machine)
            elif "pip install" not in step["run"]:  # nox is here already
                done = subprocess.run(
                    ["bash", "-e", "-c", step["run"]],
                    cwd=machine / "checkout" / subfolder,
                    env=environment | expand(step.get("env", {})),
                )
                if done.returncode and not step.get("continue-on-error"):
                    failed.append(step["name"])
        return failed

    def _use(self, action, inputs, machine):
        if action == "actions/checkout":
            depth = inputs.get("fetch-depth", "1")
            shallow = [] if depth == "0" else [f"--depth={depth}"]
            clone = ["git", "clone", *shallow, self.origin.as_uri(), machine / "checkout"]
            subprocess.run(clone, check=True)
        elif action == "actions/upload-artifact":
            shutil.copytree(inputs["path"], self.artifact(inputs["name"]))
        elif action == "actions/download-artifact":
            for name in fnmatch.filter(os.listdir(self.artifact("")), inputs["pattern"]):
                shutil.copytree(self.artifact(name), inputs["path"], dirs_exist_ok=True)
        else:
            assert action == "actions/setup-python"
