"""`kernelgate backfill`."""

import argparse
import dataclasses
import shlex

from kernelgate.cli import options
from kernelgate.cli.places import add_place
from kernelgate.cli.progress import monitored
from kernelgate.files import require_writable
from kernelgate.gate.backfill import Filled, backfill
from kernelgate.report.phrases import tally
from kernelgate.report.text import printable, printable_lines
from kernelgate.sides.commits import past_commits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "range",
        metavar="RANGE",
        help="such as v1.0..main; its first parents are measured, starting from its lower end",
    )
    parser.add_argument(
        "--record",
        required=True,
        type=options.file_name,
        metavar="FOLDER",
        help="the history folder; what it holds already is not measured again",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--tags", action="store_true", help="only the commits that have a tag")
    which.add_argument(
        "--every", type=_count, default=1, metavar="N", help="every Nth commit, and the last"
    )
    options.add_budget(parser)
    options.add_timeout(parser)
    add_place(parser)
    options.add_selection(parser, shards=False)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments)
    require_writable(arguments.record / "run.pb")
    commits = past_commits(project, arguments.range, tagged=arguments.tags, every=arguments.every)
    request = dataclasses.replace(options.request_from(arguments), budget_seconds=arguments.budget)
    with monitored() as monitor:

        def tell(filled: Filled) -> None:
            monitor.end_bar()
            said = "; and ".join(map(tally, filled.comparisons)) or "recorded already"
            if filled.obstacle:
                said = "skipped: " + "\n  ".join(printable_lines(filled.obstacle))
            print(f"{printable(filled.commit.title)}: {said}", flush=True)

        backfill(project, commits, arguments.record, request, monitor, tell)
    folder = shlex.quote(options.shown(arguments.record))
    print(f"To see the steps, run `kernelgate history {folder} --html site`.")
    return 0


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of commits, such as 10")
    return int(text)
