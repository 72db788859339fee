"""Prints and writes reports, for every command that has one."""

import argparse
import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from kernelgate.cli import options
from kernelgate.cli.messages import describe_error
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable, write_atomically
from kernelgate.gate.request import Request
from kernelgate.gate.selection import select
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Outcome
from kernelgate.judge.policy import Policy
from kernelgate.report.json_report import comparison_to_json
from kernelgate.report.text import printable
from kernelgate.report.trends import NO_TRENDS, Trends, trends_of
from kernelgate.results.model import Machine, Run
from kernelgate.settings.project import Project

# Renderers are imported on use, so that no command waits for a library that it does not need.
if TYPE_CHECKING:
    from rich.segment import Segments

_Subject = TypeVar("_Subject")

_EXIT_STATUS = {Outcome.PASS: 0, Outcome.REGRESSION: 1, Outcome.ERROR: 2, Outcome.INCONCLUSIVE: 3}

REPORTS = {
    "json": "write the comparison as JSON",
    "markdown": "write Markdown that fits a pull request comment",
    "junit": "write JUnit XML",
    "html": "write a self-contained page that works offline",
}


def add_report_arguments(parser: argparse.ArgumentParser, *, history: bool = True) -> None:
    group = parser.add_argument_group("reports")
    group.add_argument(
        "--verbose", action="store_true", help="print every case, and fold none into its family"
    )
    for name, summary in REPORTS.items():
        group.add_argument(f"--{name}", type=options.file_name, metavar="FILE", help=summary)
    if not history:
        return
    group.add_argument(
        "--history",
        type=options.file_name,
        metavar="PATH",
        help="earlier result files, to say since when each case has been slower, and to plot it",
    )


def requested_reports(arguments: argparse.Namespace) -> dict[str, Path]:
    """The files asked for, by the name of their flag."""
    return {name: path for name in REPORTS if (path := getattr(arguments, name)) is not None}


def check_report_paths(arguments: argparse.Namespace) -> None:
    """Refuse now, and not after measuring, what `emit` could not do."""
    flags: dict[Path, str] = {}
    for name, path in requested_reports(arguments).items():
        require_writable(path)
        if (other := flags.setdefault(path.resolve(), name)) != name and not path.is_char_device():
            raise KernelgateError(f"--{other} and --{name} both name {path}; give each its own")


def spare_results(arguments: argparse.Namespace, *results: Path) -> None:
    """Refuse a report in the place of a result file that the command reads or writes."""
    for report in requested_reports(arguments).values():
        refuse_to_overwrite(report, results)


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    if os.path.realpath(output) in map(os.path.realpath, inputs):
        raise KernelgateError(f"{output} holds results, which would be lost; name another file")


def select_names(names: Collection[str], pattern: str) -> list[str]:
    """Those in which `--benchmarks` finds its pattern. An empty pattern selects all."""
    return select(dict.fromkeys(names, ()), Request(pattern)) if pattern and names else list(names)


def print_run(run: Run, *, verbose: bool = False) -> None:
    from kernelgate.report.runs import render_run

    print_report(functools.partial(render_run, verbose=verbose), run)


def print_report(render: Callable[[_Subject, int], "Segments"], subject: _Subject) -> None:
    from rich.console import Console

    # Left to itself, rich keeps bold and dim under NO_COLOR.
    console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
    with console.capture() as capture:
        console.print(render(subject, console.width), crop=False)
    # Written here, because rich answers a closed pipe with status 1, which means a regression.
    sys.stdout.write(capture.get())
    sys.stdout.flush()


def latest_comparison(project: Project) -> Path:
    """nox turns every failure into status 1, so scripts read the outcome from this file."""
    return project.state_folder() / "compare.json"


def emit(
    comparison: Comparison, arguments: argparse.Namespace, project: Project, run: Run | None = None
) -> int:
    """Write and print every report of `comparison`, which judges `run`. Return the exit status."""
    from kernelgate.report.terminal import render_comparison

    as_json = comparison_to_json(comparison)
    try:
        write_atomically(latest_comparison(project), as_json)
    except KernelgateError as error:
        print(f"kernelgate: warning: {error}", file=sys.stderr)
    trends = NO_TRENDS
    if arguments.history is not None:
        trends = _trends(comparison, run, arguments.history, project.policy)
    for problem in trends.problems:
        print(f"kernelgate: warning: {printable(problem)}", file=sys.stderr)
    failures = []
    for name, path in requested_reports(arguments).items():
        try:
            text = as_json if name == "json" else render_report(name, comparison, trends)
            write_atomically(path, text)
        except KernelgateError as error:  # the other reports are still worth having
            failures.append(str(error))
    render = functools.partial(render_comparison, trends=trends, verbose=arguments.verbose)
    print_report(render, comparison)
    if failures:
        raise KernelgateError("; ".join(failures))
    return _EXIT_STATUS[comparison.outcome]


def write_early(comparison: Comparison, arguments: argparse.Namespace, project: Project) -> None:
    """Write the report files as they stand. `emit` replaces them, and tells of any trouble."""
    for name, path in (("json", latest_comparison(project)), *requested_reports(arguments).items()):
        if path.is_file() or not path.exists():  # a stream would get the report twice
            with contextlib.suppress(KernelgateError):
                write_atomically(path, render_report(name, comparison))


def render_report(name: str, comparison: Comparison, trends: Trends = NO_TRENDS) -> str:
    """The text of one of REPORTS."""
    if name == "json":
        return comparison_to_json(comparison)
    if name == "markdown":
        from kernelgate.report.markdown import render_markdown

        return render_markdown(comparison, trends)
    if name == "junit":
        from kernelgate.report.junit import render_junit

        return render_junit(comparison)
    from kernelgate.report.page import render_page

    return render_page(comparison, trends)


def _trends(comparison: Comparison, run: Run | None, path: Path, policy: Policy) -> Trends:
    from kernelgate.history.folder import read_history

    if run is None:  # only the shards' comparisons were given
        results = {
            case.name: dataclasses.replace(case.new, paired=case.interval if case.pairs else None)
            for case in comparison.cases
            if case.new
        }
        run = Run(results, machine=comparison.machine or Machine())
    try:
        history = read_history([path], policy, judged=run)
    except (KernelgateError, OSError) as error:  # as on the first night; the verdict still stands
        return Trends(problems=(f"There is no history: {describe_error(error)}",))
    from kernelgate.history.changes import find_changes  # SciPy is slow to import

    names = [case.name for case in comparison.cases if case.name in history.series]
    return trends_of(history, {name: find_changes(history, name, policy) for name in names})
