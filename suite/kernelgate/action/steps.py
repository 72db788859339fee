"""The action's steps. Only `compare` runs the project's code, and it is not given the token."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from kernelgate.action import job, publishing
from kernelgate.action.installing import install_project
from kernelgate.action.job import given, given_words
from kernelgate.cli.failures import report_error
from kernelgate.cli.log_safety import safe_output
from kernelgate.cli.main import EXIT_ERROR, main
from kernelgate.cli.messages import describe_error
from kernelgate.errors import KernelgateError
from kernelgate.git import GitFailed
from kernelgate.history.branch import fetch_runs, push_runs
from kernelgate.history.folder import recorded_runs

_REPORTS = {
    "json": "compare.json",
    "markdown": "report.md",
    "junit": "junit.xml",
    "html": "report.html",
}
_MODES = ("compare", "nightly", "comment")


@safe_output()
def run_step(name: str) -> int:
    job.trust_the_clone()
    steps = {
        "prepare": _prepare,
        "fetch": _fetch,
        "compare": _compare,
        "publish": _publish,
        "comment": lambda: publishing.comment_for_fork(job.temporary("kernelgate-artifacts")),
    }
    try:
        return steps[name]() or 0
    except (KernelgateError, OSError) as error:
        print(f"kernelgate: error: {describe_error(error)}", file=sys.stderr)
        if name in ("fetch", "compare"):
            report_error(describe_error(error), _reports())
        return EXIT_ERROR


def _prepare() -> None:
    """Leave reports that tell of a failure, in case the comparison never replaces them."""
    name = next(
        candidate
        for candidate in map(_name_of_use, itertools.count())
        if not job.temporary(candidate).exists()
    )
    os.environ["INPUT_NAME"] = name
    report_error("The comparison did not finish.", _reports())
    job.set_outputs(name=name, reports=str(_folder() / "reports"))


def _fetch() -> None:
    """Get what needs the token: the history, and the old side's Git LFS files."""
    if given("MODE") not in _MODES:
        raise KernelgateError(f"`mode` is {given('MODE')!r}; choose one of {', '.join(_MODES)}")
    with job.git_with_token():
        if _is_nightly():
            fetch_runs(Path.cwd(), _folder() / "history")
            _fetch_large_files([given("ANCHOR"), *_reference_commits()])
        else:
            _fetch_large_files([_base()])


def _reference_commits() -> list[str]:
    """Return the latest commit of each way in which a night has ended."""
    latest: dict[str, str] = {}
    for _, run in recorded_runs(_folder() / "history"):
        latest.setdefault(run.night, run.source.commit)
    return list(latest.values())


def _fetch_large_files(revisions: Iterable[str]) -> None:
    """A failure matters only if a case needs such a file, and the comparison then says so."""
    for revision in filter(None, revisions):
        with contextlib.suppress(GitFailed):
            commit = job.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            # Without `lfs: true`, today's files are pointers, and the old side's stay so too.
            if "*" in (line.split()[1] for line in job.git("lfs", "ls-files").splitlines()):
                job.git("lfs", "fetch", "origin", commit)


def _compare() -> int:
    more = given_words("ARGS")
    if taken := {f"--{kind}" for kind in _REPORTS} & {word.partition("=")[0] for word in more}:
        raise KernelgateError(
            f"`args` cannot hold {min(taken)}; the output `reports` names the folder of all reports"
        )
    base, words = _base(), ["compare"]
    if _is_nightly():
        words = ["nightly", str(_folder() / "history"), f"--anchor={given('ANCHOR')}"]
        words += ["--accept"] if given("ACCEPT").lower() == "true" else []
    else:
        words += [f"--against={base}"] if base else []
        if os.environ["GITHUB_EVENT_NAME"] in ("pull_request", "merge_group"):
            words += ["--changed", "--allow-new"]
    if not given("PYTHON"):
        install_project(_folder(), given("BASE_PYTHON"), given_words("INSTALL"))
    words += [f"--{kind}={path}" for kind, path in _reports().items()]
    # A reader of the report has a `python` too, and not this job's path.
    return main([*words, "--explain", f"--python={given('PYTHON') or 'python'}", *more])


def _publish() -> int:
    reports = _reports()
    markdown = reports["markdown"].read_text("utf-8")
    job.set_outputs(outcome=json.loads(reports["json"].read_bytes())["outcome"])
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(markdown)
    if _is_nightly():
        return _keep_history()
    if job.event().get("pull_request") and given("COMMENT").lower() != "false":
        reports["json"].with_name(publishing.COMMENT_FILE).write_text(given("NAME"))
        publishing.comment(given("NAME"), publishing.read_comparison(reports["json"]), markdown)
    return 0


def _keep_history() -> int:
    """A history that is not kept would make every night the first, so that is an error."""
    history, site = _folder() / "history", _folder() / "reports" / "site"
    if not any(recorded_runs(history)):
        return 0
    default_branch = job.event().get("repository", {}).get("default_branch")
    is_default = os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}"
    if is_kept := is_default or os.environ["GITHUB_EVENT_NAME"] == "schedule":
        with job.git_with_token():
            push_runs(Path.cwd(), history)
    if not (status := main(["history", str(history), f"--html={site}"])):
        job.set_outputs(site=str(site), kept=str(is_kept).lower())
    return status


def _base() -> str:
    """Return the revision to compare with, or "" for the baseline file."""
    event, kind = job.event(), os.environ["GITHUB_EVENT_NAME"]
    if kind == "pull_request_target":
        raise KernelgateError(
            "pull_request_target would run a stranger's code with your secrets; use pull_request"
        )
    if (against := given("AGAINST")) or kind not in ("pull_request", "merge_group"):
        return against
    is_merge = job.git("rev-parse", "HEAD") == os.environ["GITHUB_SHA"]
    try:
        if kind == "merge_group":
            # Its `base_sha` is the entry before, and a queue may merge that though it is red.
            target = event["merge_group"]["base_ref"].removeprefix("refs/heads/")
            return job.git("merge-base", "HEAD", f"refs/remotes/origin/{target}")
        # By default HEAD is the pull request merged into its target, which is the first parent.
        if is_merge:
            return job.git("rev-parse", "--verify", "HEAD^1")
        return job.git("merge-base", "HEAD", event["pull_request"]["base"]["sha"])
    except GitFailed as error:
        raise KernelgateError(
            "the pull request's target is not in this clone; check out with `fetch-depth: 0`"
        ) from error


def _is_nightly() -> bool:
    return given("MODE") == "nightly"


def _name_of_use(earlier_uses: int) -> str:
    """Return what tells this gate's comment and artifact from others in the repository."""
    folder = os.path.relpath(Path.cwd(), os.path.realpath(os.environ["GITHUB_WORKSPACE"]))
    parts = [os.environ["GITHUB_WORKFLOW"], os.environ["GITHUB_JOB"], given("JOB_INDEX"), folder]
    parts += [str(earlier_uses)] if earlier_uses else []
    return f"kernelgate-{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]}"


def _folder() -> Path:
    return job.temporary(given("NAME"))


def _reports() -> dict[str, Path]:
    return {kind: _folder() / "reports" / name for kind, name in _REPORTS.items()}
