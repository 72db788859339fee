"""`kernelgate calibrate`."""

import argparse
import contextlib
import dataclasses
import sys

from rich.console import Console

from kernelgate.cli import options
from kernelgate.cli.progress import monitored
from kernelgate.files import require_writable, write_atomically
from kernelgate.gate.calibration import Journal, busy_cores, run_trial
from kernelgate.judge.calibration import summarise
from kernelgate.replay.sides import working_side
from kernelgate.report.calibration import calibration_to_json, render_calibration
from kernelgate.settings.policy import parse_threshold


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runs", type=_count, default=20, metavar="N", help="unchanged runs (default %(default)s)"
    )
    parser.add_argument(
        "--slowed-runs",
        type=_count,
        default=5,
        metavar="N",
        help="runs for each slowdown, with every case slowed (default %(default)s)",
    )
    parser.add_argument(
        "--slowdown",
        action="append",
        metavar="PERCENT",
        help="a size to try; may be repeated (default 10%% and 25%%)",
    )
    parser.add_argument("--busy", action="store_true", help="keep a process busy on every core")
    parser.add_argument("--restart", action="store_true", help="forget the runs so far")
    parser.add_argument("--json", type=options.file_name, metavar="FILE", help="write the rates")
    options.add_budget(parser)
    options.add_timeout(parser)
    options.add_selection(parser, shards=False)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments)
    request = dataclasses.replace(options.request_from(arguments), budget_seconds=arguments.budget)
    sizes = [parse_threshold(size, "--slowdown") for size in arguments.slowdown or ("10%", "25%")]
    if arguments.json:
        require_writable(arguments.json)
    side = working_side(project)
    journal = Journal(project, side, request, busy=arguments.busy)
    if arguments.restart:
        journal.clear()
    to_do = journal.still_to_do({0.0: arguments.runs} | dict.fromkeys(sizes, arguments.slowed_runs))
    if earlier := len(journal.trials()):
        print(f"Resuming after {earlier} run(s); --restart forgets them.", file=sys.stderr)

    try:
        with monitored() as monitor, busy_cores() if arguments.busy else contextlib.nullcontext():
            monitor.begin("Calibrating", len(to_do))
            for slowdown in to_do:
                journal.add(run_trial(project, side, request, slowdown))
                monitor.step("")
    except KeyboardInterrupt:
        print("The finished runs are kept; the same command resumes.", file=sys.stderr)
        raise
    calibration = summarise(journal.trials(), project.policy)
    if arguments.json:
        write_atomically(arguments.json, calibration_to_json(calibration))
    Console(highlight=False).print(render_calibration(calibration))
    return 0


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of runs")
    return int(text)
