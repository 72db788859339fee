"""The action's steps. Inputs arrive as variables, and no shell reads them."""

import hashlib
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from kernelgate.cli.action.comments import PullRequest, Refused
from kernelgate.cli.failures import report_error
from kernelgate.cli.log_safety import safe_output
from kernelgate.cli.main import EXIT_ERROR, main
from kernelgate.cli.messages import describe_error
from kernelgate.errors import KernelgateError
from kernelgate.git import GitFailed, run_git
from kernelgate.judge.model import Outcome, Verdict
from kernelgate.settings.interpreter import python_in
from kernelgate.sides.uv import UvFailed, run_uv_in

_REPORTS = {
    "json": "compare.json",
    "markdown": "report.md",
    "junit": "junit.xml",
    "html": "report.html",
}
# In a run that passes, these are not worth a comment.
_ROUTINE = (Verdict.UNCHANGED, Verdict.UNAFFECTED, Verdict.INCONCLUSIVE, Verdict.SKIPPED)


@safe_output()
def run_step(name: str) -> int:
    return {"prepare": _prepare, "compare": _compare, "publish": _publish}[name]()


def _prepare() -> int:
    """Leave reports that tell of a failure, in case the comparison never replaces them."""
    shutil.rmtree(_folder(), ignore_errors=True)
    report_error("The comparison did not finish.", _reports())
    _set_outputs(name=_name(), reports=str(_folder() / "reports"))
    return 0


def _compare() -> int:
    try:
        words = _arguments()
    except (KernelgateError, OSError) as error:
        print(f"kernelgate: error: {describe_error(error)}", file=sys.stderr)
        report_error(describe_error(error), _reports())
        return EXIT_ERROR
    return main(["compare", *words])


def _arguments() -> list[str]:
    more, base = _words("ARGS"), _base()
    if taken := {f"--{kind}" for kind in _REPORTS} & {word.partition("=")[0] for word in more}:
        raise KernelgateError(
            f"`args` cannot hold {min(taken)}; the output `reports` names the folder of all reports"
        )
    words = ["--explain", f"--against={base}"] if base else ["--explain"]
    if os.environ["GITHUB_EVENT_NAME"] in ("pull_request", "merge_group"):
        words += ["--changed", "--allow-new"]
    words += [f"--{kind}={path}" for kind, path in _reports().items()]
    return [f"--python={_input('PYTHON') or _new_environment()}", *words, *more]


def _publish() -> int:
    reports = _reports()
    comparison = json.loads(reports["json"].read_bytes())
    markdown = reports["markdown"].read_text("utf-8")
    _set_outputs(outcome=comparison["outcome"])
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(markdown)
    request = _event().get("pull_request")
    if not request or _input("COMMENT").lower() == "false":
        return 0
    api, repository = os.environ["GITHUB_API_URL"], os.environ["GITHUB_REPOSITORY"]
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format(
        **os.environ
    )
    commit = request["head"]["sha"]
    text = f"{markdown}\nFor {commit}. The [run]({run}) has the full reports.\n"
    try:
        PullRequest(api, _input("TOKEN"), repository, request["number"]).keep_comment(
            _name(), commit, text, only_update=not _has_news(comparison)
        )
    except Refused as error:  # as in a pull request from a fork, whose token can only read
        print(f"The report is only in the job summary: {error}")
    return 0


def _has_news(comparison: dict[str, Any]) -> bool:
    cases = comparison["cases"]
    return (
        comparison["outcome"] != Outcome.PASS
        or any(case["verdict"] not in _ROUTINE for case in cases)
        or any(part.get("warnings") for part in (comparison, *cases))
    )


def _base() -> str:
    """Return the revision to compare with, or "" for the baseline file."""
    event, kind = _event(), os.environ["GITHUB_EVENT_NAME"]
    if kind == "pull_request_target":
        raise KernelgateError(
            "pull_request_target would run a stranger's code with your secrets; use pull_request"
        )
    if against := _input("AGAINST"):
        return against
    if kind == "merge_group":
        return str(event["merge_group"]["base_sha"])
    if kind != "pull_request":
        return ""
    # By default HEAD is the pull request merged into its target, which is the first parent.
    is_merge = _git("rev-parse", "HEAD") == os.environ["GITHUB_SHA"]
    try:
        if is_merge:
            return _git("rev-parse", "--verify", "HEAD^1")
        return _git("merge-base", "HEAD", event["pull_request"]["base"]["sha"])
    except GitFailed as error:
        raise KernelgateError(
            "the pull request's target is not in this clone; check out with `fetch-depth: 0`"
        ) from error


def _new_environment() -> str:
    """Install the project, and return a name for its Python that a reader of the report has too."""
    environment, here = _folder() / "environment", Path.cwd()
    python = python_in(environment)
    try:
        run_uv_in(here, "venv", "--no-project", f"--python={_input('BASE_PYTHON')}", environment)
        if requirements := _words("INSTALL"):
            run_uv_in(here, "pip", "install", f"--python={python}", *requirements)
    except UvFailed as error:
        raise KernelgateError(f"cannot install the project; check `install`:\n{error}") from error
    os.environ["PATH"] = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    return "python"


def _name() -> str:
    """Return what tells this gate's comment, cache and artifact from others in the repository."""
    folder = os.path.relpath(Path.cwd(), os.path.realpath(os.environ["GITHUB_WORKSPACE"]))
    parts = [os.environ["GITHUB_WORKFLOW"], os.environ["GITHUB_JOB"], _input("JOB_INDEX"), folder]
    return f"kernelgate-{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]}"


def _folder() -> Path:
    return Path(os.environ["RUNNER_TEMP"], _name())


def _reports() -> dict[str, Path]:
    return {kind: _folder() / "reports" / name for kind, name in _REPORTS.items()}


def _event() -> Any:
    return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def _words(name: str) -> list[str]:
    try:
        return shlex.split(_input(name))
    except ValueError as error:
        raise KernelgateError(f"cannot split `{name.lower()}` into words: {error}") from error


def _set_outputs(**values: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


def _git(*words: str) -> str:
    return run_git(Path.cwd(), *words).decode().strip()
