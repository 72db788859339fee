"""`kernelgate run`."""

import argparse

from kernelgate.cli import options, saving
from kernelgate.cli.logged_flags import add_logged_arguments, export_from_flags, project_from_flags
from kernelgate.cli.places import add_place
from kernelgate.cli.progress import monitored
from kernelgate.cli.reporting import print_report, print_run
from kernelgate.errors import KernelgateError
from kernelgate.gate.checking import run_once
from kernelgate.gate.recording import record, require_no_failure
from kernelgate.gate.request import Request
from kernelgate.report.runs import render_checks
from kernelgate.results.store import write_run
from kernelgate.settings.project import Project
from kernelgate.sides.sides import working_side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_outputs(parser)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="run each case once, to see that it still works, and write no results",
    )
    options.add_timeout(parser)
    add_place(parser)
    options.add_selection(parser)
    add_logged_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments, project_from_flags(arguments))
    request = options.with_default_costs(options.request_from(arguments), project)
    export = export_from_flags(arguments, project)
    arguments.output = export.file or arguments.output
    if arguments.quick:
        return _run_once(arguments, project, request)
    output = saving.checked_output(arguments, project)
    saving.latest_run(project).unlink(missing_ok=True)  # should this run fail, `--last` must too
    with (
        monitored(None if export.skipped else output) as monitor,
        working_side(project, snapshot=True, private=bool(request.cluster)) as side,
    ):
        run = export.labelled(record(project, side, request, monitor))
        write_run(run, saving.latest_run(project))
    if not export.skipped:
        saving.save(run, output, arguments.record)
    print_run(run)
    require_no_failure(run)
    return 0


def _run_once(arguments: argparse.Namespace, project: Project, request: Request) -> int:
    for flag in ("output", "record", "min_time", "jobs", "cluster"):
        if getattr(arguments, flag):
            raise KernelgateError(
                f"--quick measures nothing, so --{flag.replace('_', '-')} does not go with it"
            )
    with monitored() as monitor, working_side(project) as side:
        run = run_once(project, side, request, monitor)
    print_report(render_checks, run)
    require_no_failure(run)
    return 0
