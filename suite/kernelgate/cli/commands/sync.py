"""`kernelgate sync`: keeps a history folder on a git branch."""

import argparse

from kernelgate.cli import options
from kernelgate.gate.history_branch import BRANCH, fetch_runs, push_runs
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
    return 0
