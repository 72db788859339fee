"""Brings a comparison to its pull request, at once or, for a fork, from a second workflow."""

import os
import re
from pathlib import Path

from kernelgate.action import job
from kernelgate.action.comments import GitHub, Refused
from kernelgate.errors import KernelgateError
from kernelgate.gate.merging import read_shard
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Outcome, Verdict
from kernelgate.report.markdown import render_markdown

# Beside the reports, this file asks for a comment and names it.
COMMENT_FILE = "comment.txt"
_COMMENT_NAME = re.compile(rb"kernelgate-[0-9a-f]{8}")
_MOST_COMMENTS = 20
# In a run that passes, these are not worth a comment.
_ROUTINE = (Verdict.UNCHANGED, Verdict.UNAFFECTED, Verdict.INCONCLUSIVE, Verdict.SKIPPED)


def comment(name: str, comparison: Comparison, markdown: str) -> None:
    request = job.event()["pull_request"]
    place = request["number"], request["head"]["sha"], os.environ["GITHUB_RUN_ID"]
    try:
        _keep(name, comparison, markdown, *place)
    except Refused as error:  # as in a pull request from a fork, whose token can only read
        print(f"The report is only in the job summary: {error}")


def comment_for_fork(artifacts: Path) -> None:
    """The fork's code wrote the artifacts, so only GitHub says which pull request they are of."""
    if os.environ["GITHUB_EVENT_NAME"] != "workflow_run":
        raise KernelgateError("`mode: comment` needs a workflow that runs on `workflow_run`")
    run = job.event()["workflow_run"]
    head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
    files = sorted([*artifacts.glob(COMMENT_FILE), *artifacts.glob(f"*/{COMMENT_FILE}")])
    for number in _github().open_requests(head, run["head_sha"]) if files else ():
        for file in files[:_MOST_COMMENTS]:
            with file.open("rb") as stream:
                if not (name := _COMMENT_NAME.fullmatch(stream.read(64))):
                    raise KernelgateError(f"the artifact's {COMMENT_FILE} names no comment")
            # Its Markdown could hold anything, so that is made again from the figures.
            comparison = read_comparison(file.with_name("compare.json"))
            markdown = render_markdown(comparison)
            _keep(name[0].decode(), comparison, markdown, number, run["head_sha"], run["id"])


def read_comparison(path: Path) -> Comparison:
    if not isinstance(comparison := read_shard(path), Comparison):
        raise KernelgateError(f"{path.name} is not a comparison")
    return comparison


def _keep(
    name: str, comparison: Comparison, markdown: str, number: int, commit: str, run: object
) -> None:
    address = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs".format(**os.environ)
    text = f"{markdown}\nFor {commit}. The [run]({address}/{run}) has the full reports.\n"
    has_news = (
        comparison.outcome is not Outcome.PASS
        or comparison.warnings
        or any(case.verdict not in _ROUTINE or case.warnings for case in comparison.cases)
    )
    _github().keep_comment(number, name, commit, text, only_update=not has_news)


def _github() -> GitHub:
    return GitHub(os.environ["GITHUB_API_URL"], job.given("TOKEN"), os.environ["GITHUB_REPOSITORY"])
