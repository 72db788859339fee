"""`kernelgate sync`: keeps a history folder on a git branch."""

import argparse

from kernelgate.cli import options
from kernelgate.history.branch import BRANCH, fetch_runs, push_runs, unrecorded_files
from kernelgate.report.text import printable
from kernelgate.results.readers.rows import listing
from kernelgate.settings.pyproject import load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=options.file_name,
        metavar="FOLDER",
        help=f"gets the runs that are on origin's {BRANCH} branch",
    )
    parser.add_argument(
        "--push", action="store_true", help="also add the folder's new runs to that branch"
    )


def execute(arguments: argparse.Namespace) -> int:
    root = load_project(required=False).root
    print(f"Fetched {fetch_runs(root, arguments.folder)} run(s) from {BRANCH}.")
    if arguments.push:
        print(f"Pushed {push_runs(root, arguments.folder)} run(s).")
        if left := unrecorded_files(arguments.folder):
            print(
                f"Did not push {printable(listing(left))}: only runs that `--record` named are "
                "published. To add another, `kernelgate convert` it to a name of that form, such "
                "as 20300131T020000Z-nightly.pb."
            )
    return 0
