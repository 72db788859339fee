"""`kernelgate bisect`."""

import argparse
import sys

from kernelgate.cli import options
from kernelgate.cli.progress import monitored
from kernelgate.errors import KernelgateError
from kernelgate.gate.bisection import Culprit, Probe, find_culprit
from kernelgate.report.text import printable
from kernelgate.results.model import PEAK_MEMORY, Interval
from kernelgate.results.quantities import MEMORY, TIME
from kernelgate.results.store import read_run
from kernelgate.settings.policy import parse_threshold
from kernelgate.settings.project import Project
from kernelgate.sides.commits import describe, recorded_commit
from kernelgate.sides.versions import resolve_revision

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
    parser.add_argument(
        "--quantity",
        default=TIME,
        metavar="NAME",
        help="what got worse: time (the default), cpu_time, peak_memory, traced_memory, import, "
        "import_memory, suite_import, compile, setup, first_call, leak, page_faults, or a counter",
    )
    options.add_timeout(parser)
    options.add_suite(parser)


def execute(arguments: argparse.Namespace) -> int:
    project, name = options.project_from(arguments), arguments.case
    threshold = project.policy.threshold_for(name)
    if arguments.threshold is not None:
        threshold = parse_threshold(arguments.threshold, "--threshold")
    good = _baseline_commit(project, arguments.bad) if arguments.good is None else arguments.good

    quantity = MEMORY if arguments.quantity == PEAK_MEMORY else arguments.quantity
    with monitored() as monitor:
        culprit = find_culprit(
            project, name, quantity, good, arguments.bad, threshold, monitor, _tell_probe
        )
    _print_culprit(project, name, quantity, culprit, threshold)
    return 0 if culprit.is_conclusive else _EXIT_INCONCLUSIVE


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


def _print_culprit(
    project: Project, name: str, quantity: str, culprit: Culprit, threshold: float
) -> None:
    title, what, whole = "Time", f"slowed {printable(name)}", culprit.whole
    if quantity != TIME:
        # The ratio says how many times worse, so it is above 1 for a rate that fell, too.
        title = f"Loss in {printable(quantity)}"
        what = f"worsened the {printable(quantity)} of {printable(name)}"
    if not culprit.confirmed:
        print(f"No one commit clearly {what}. It crept past halfway at:")
    elif culprit.reverted_by:
        revert = culprit.reverted_by[:7]
        print(f"No one commit clearly {what}. Look from this one up to its revert, {revert}:")
    elif len(culprit.suspects) > 1:
        print(f"One of these commits {what}; only the last of them runs:")
    else:
        print(f"This commit {what}:")
    for commit in culprit.suspects:
        print(f"  {printable(describe(project, commit))}")
    ratio = _format_interval(culprit.interval)
    print(f"{title} against {culprit.last_good[:7]}, just before: {ratio}")
    if culprit.by_own_versions:
        print("No one version of the benchmark runs on both, so its edit may be the cause.")
    if culprit.confirmed and whole.low > culprit.interval.high * (1 + threshold):
        print(f"Other commits add to it: the whole range has {_format_interval(whole)}")


def _tell_probe(probe: Probe) -> None:
    outcome = _format_interval(probe.interval) if probe.interval else printable(probe.reason)
    print(f"  {probe.verdict:<7} {probe.commit[:7]}  {outcome}", file=sys.stderr, flush=True)


def _format_interval(interval: Interval) -> str:
    return f"{interval.ratio:.3f}× ({interval.low:.3f} to {interval.high:.3f})"
