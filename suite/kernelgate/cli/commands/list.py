"""`kernelgate list`."""

import argparse

from kernelgate.cli import options
from kernelgate.gate.recording import list_cases
from kernelgate.replay.sides import working_side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments)
    request = options.with_default_costs(options.request_from(arguments), project)
    print(*list_cases(project, working_side(project), request), sep="\n")
    return 0
