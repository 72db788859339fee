"""`kernelgate baseline`."""

import argparse
import sys
from pathlib import Path

from kernelgate.cli import options, saving
from kernelgate.cli.progress import monitored
from kernelgate.cli.reporting import print_run
from kernelgate.errors import KernelgateError
from kernelgate.gate.recording import record, require_no_failure
from kernelgate.gate.selection import is_selected, listed_name
from kernelgate.report.refresh import describe_refresh
from kernelgate.report.text import printable
from kernelgate.results.model import Run, Status
from kernelgate.results.store import read_run, write_run
from kernelgate.settings.project import Project
from kernelgate.sides.sides import working_side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=options.file_name,
        metavar="FILE",
        help=f"where the baseline goes (default {options.DEFAULT_BASELINE})",
    )
    options.add_timeout(parser)
    options.add_selection(parser, shards=False)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments)
    output = arguments.output or project.root / options.DEFAULT_BASELINE
    saving.require_results_file(output)
    request, stored = options.request_from(arguments), _stored(output)
    if stored and (request.pattern, request.tags) != (
        stored.selection.pattern,
        stored.selection.tags,
    ):
        _refuse_to_drop(
            output,
            [
                name
                for name, case in stored.cases.items()
                if not is_selected(listed_name(case), case.tags, request)
            ],
        )
    # The results land here first, so that a refused run is not lost.
    results = project.state_folder() / options.LATEST_RESULTS
    with monitored(results) as monitor, working_side(project, snapshot=True) as side:
        run = record(project, side, request, monitor)
        write_run(run, results)
    print_run(run)
    require_no_failure(run, ", so the baseline was not written")
    if all(case.status is Status.SKIPPED for case in run.cases.values()):
        raise KernelgateError("every case was skipped, so the baseline was not written")
    # A file does not name the suites that lie outside the project.
    same_suites = stored and stored.source.suites and stored.source.suites == run.source.suites
    if stored and arguments.suite and not same_suites:
        _refuse_to_drop(output, [name for name in stored.cases if name not in run.cases])

    changes = _changes(output, run, project)
    write_run(run, output)
    print(f"\nRecorded {options.shown(output)}.", *changes, sep="\n  ")
    if run.source.dirty:
        print(
            "Warning: the measured source has uncommitted edits. Commit them unchanged with the "
            "baseline, or other checkouts cannot replay it.",
            file=sys.stderr,
        )
    return 0


def _stored(output: Path) -> Run | None:
    try:
        return read_run(output) if output.is_file() else None
    except KernelgateError:
        return None


def _refuse_to_drop(output: Path, names: list[str]) -> None:
    """Keeping them is no way out: under today's source, their slowdowns would pass unmeasured."""
    if names:
        shown = ", ".join(map(printable, names[:3])) + (", ..." if len(names) > 3 else "")
        raise KernelgateError(
            f"this selection would drop {len(names)} case(s) from {options.shown(output)} "
            f"({shown}), so it was not written. A baseline has one source for all its cases: "
            "record them all, or give -o another file"
        )


def _changes(output: Path, run: Run, project: Project) -> list[str]:
    if not output.is_file():
        return [f"It is new, with {len(run.cases)} case(s)."]
    try:
        return describe_refresh(read_run(output), run, project.policy)
    except KernelgateError as error:
        return [f"It replaces an unusable file ({error})."]
