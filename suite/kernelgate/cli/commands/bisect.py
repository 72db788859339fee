"""`kernelgate bisect`."""

import argparse
import functools
import sys
from collections.abc import Callable

from kernelgate.cli import options
from kernelgate.errors import KernelgateError
from kernelgate.gate.bisection import Finding, NotSlower, Probe, bisect
from kernelgate.gate.commit_pairs import log_ratios
from kernelgate.replay.commits import describe, line_between, merged_lines, recorded_commit
from kernelgate.replay.sides import resolve_revision
from kernelgate.report.phrases import printable
from kernelgate.results.model import Interval
from kernelgate.results.store import read_run
from kernelgate.settings.policy import parse_threshold
from kernelgate.settings.project import Project

_EXIT_INCONCLUSIVE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="its whole name, as `compare` prints it")
    parser.add_argument(
        "--good", metavar="REV", help="where it was fast (default: where the baseline was)"
    )
    parser.add_argument(
        "--bad", default="HEAD", metavar="REV", help="where it is slow (default %(default)s)"
    )
    parser.add_argument(
        "--threshold", metavar="PERCENT", help="least slowdown to look for (default: the case's)"
    )
    options.add_timeout(parser)
    options.add_suite(parser)


def execute(arguments: argparse.Namespace) -> int:
    project, name = options.project_from(arguments), arguments.case
    threshold = project.policy.threshold_for(name)
    if arguments.threshold is not None:
        threshold = parse_threshold(arguments.threshold, "--threshold")
    good = _baseline_commit(project, arguments.bad) if arguments.good is None else arguments.good

    def search(commits: list[str]) -> Finding:
        first = printable(describe(project, commits[0]))
        _tell(f"Searching {len(commits) - 1} commit(s); times are against {first}")
        measure = functools.partial(log_ratios, project, name)
        return bisect(commits, measure, threshold, _tell_probe)

    finding = search(line_between(project, good, arguments.bad))
    whole = finding.whole
    while _is_conclusive(finding) and (inner := _search_merged(project, finding, search)):
        finding = inner
    _print_finding(project, name, finding, whole, threshold)
    return 0 if _is_conclusive(finding) else _EXIT_INCONCLUSIVE


def _baseline_commit(project: Project, bad: str) -> str:
    path = project.root / options.DEFAULT_BASELINE
    advice, baseline = "say where the case was fast with --good REV", options.shown(path)
    if not path.is_file():
        raise KernelgateError(f"there is no {baseline}; {advice}")
    source = read_run(path).source
    commit = recorded_commit(project, source, options.DEFAULT_BASELINE.as_posix(), bad)
    if commit is None:
        raise KernelgateError(f"no commit up to {bad} holds {baseline} or its source; {advice}")
    if commit == resolve_revision(project, bad)[1]:
        raise KernelgateError(
            f"{baseline} stands for {bad} itself, so there is no commit to search; {advice}. Edits "
            "that are not committed, and changes of packages, are found by `kernelgate compare`"
        )
    return commit


def _search_merged(
    project: Project, finding: Finding, search: Callable[[list[str]], Finding]
) -> Finding | None:
    """If the suspect is a merge, the commit to blame among those that it brought."""
    lines = merged_lines(project, finding.suspects[0], finding.last_good)
    for line in lines:
        try:
            inner = search(line)
        except NotSlower:
            continue
        except KernelgateError as error:
            _tell(f"The merged branch cannot be searched: {error}")
            return None
        return inner if inner.confirmed else None
    if lines:
        _tell("The branch is not slower by itself, so the merge is to blame.")
    return None


def _is_conclusive(finding: Finding) -> bool:
    return finding.confirmed and len(finding.suspects) == 1


def _print_finding(
    project: Project, name: str, finding: Finding, whole: Interval, threshold: float
) -> None:
    if not finding.confirmed:
        print(f"No one commit clearly slowed {printable(name)}. It crept past halfway at:")
    elif len(finding.suspects) > 1:
        print(f"One of these commits slowed {printable(name)}; only the last of them runs:")
    else:
        print(f"This commit slowed {printable(name)}:")
    for commit in finding.suspects:
        print(f"  {printable(describe(project, commit))}")
    print(
        f"Time against {finding.last_good[:7]}, just before: {_format_interval(finding.interval)}"
    )
    if finding.confirmed and whole.low > finding.interval.high * (1 + threshold):
        print(f"Other commits add to it: the whole range has {_format_interval(whole)}")


def _tell_probe(probe: Probe) -> None:
    outcome = _format_interval(probe.interval) if probe.interval else printable(probe.reason)
    _tell(f"  {probe.verdict:<7} {probe.commit[:7]}  {outcome}")


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _format_interval(interval: Interval) -> str:
    return f"{interval.ratio:.3f}× ({interval.low:.3f} to {interval.high:.3f})"
