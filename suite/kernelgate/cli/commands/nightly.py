"""`kernelgate nightly`."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence

from kernelgate.cli import failures, options, saving
from kernelgate.cli.places import add_place
from kernelgate.cli.progress import monitored
from kernelgate.cli.reporting import add_report_arguments, check_report_paths, emit, spare_results
from kernelgate.gate.nights import ACCEPTED, measure_night
from kernelgate.judge.model import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "record",
        type=options.file_name,
        metavar="FOLDER",
        help="the history, to which the night is added",
    )
    parser.add_argument(
        "--anchor",
        default="",
        metavar="REV",
        help="small steps add up against this (default: the first or last accepted night)",
    )
    parser.add_argument(
        "--accept", action="store_true", help="pass, and compare later nights with this one"
    )
    parser.add_argument(
        "--explain", action="store_true", help="profile the regressions, to name what became slower"
    )
    options.add_budget(parser)
    options.add_timeout(parser)
    add_place(parser)
    options.add_selection(parser, shards=False)
    add_report_arguments(parser, history=False)
    parser.set_defaults(output=None)


def prepare() -> None:
    failures.report_error("The comparison did not finish.", {})


def refuse(reason: str, words: Sequence[str]) -> None:
    failures.report_refusal(reason, words)


def execute(arguments: argparse.Namespace) -> int:
    with failures.reported(arguments, []):
        check_report_paths(arguments)
        project = options.project_from(arguments)
        output = saving.checked_output(arguments, project)
        spare_results(arguments, output)
        request = dataclasses.replace(
            options.request_from(arguments),
            own_suites=bool(arguments.suite),
            explain=arguments.explain,
            budget_seconds=arguments.budget,
        )
        with monitored(output) as monitor:
            night = measure_night(
                *(project, arguments.record, request, monitor),
                anchor=arguments.anchor,
                accept=arguments.accept,
            )
        saving.save(night.run, output, arguments.record)
    arguments.history = arguments.record if len(list(arguments.record.iterdir())) > 1 else None
    status = emit(night.comparison, arguments, project, night.judged)
    if night.run.night == ACCEPTED and night.comparison.outcome is not Outcome.PASS:
        print("Accepted: later nights are compared with this one.", file=sys.stderr)
        return 0
    return status
