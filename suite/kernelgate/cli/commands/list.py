"""`kernelgate list`."""

import argparse
import sys

from kernelgate.cli import options
from kernelgate.errors import KernelgateError
from kernelgate.gate.checking import list_selected
from kernelgate.sides.sides import working_side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)


def execute(arguments: argparse.Namespace) -> int:
    project = options.project_from(arguments)
    request = options.with_default_costs(options.request_from(arguments), project)
    with working_side(project) as side:
        listings, notes = list_selected(project, side, request)
    for listing in listings:
        if not listing.error:
            print(listing.name)
    sys.stdout.flush()
    for note in notes:
        print(note, file=sys.stderr)
    if broken := [listing for listing in listings if listing.error]:
        causes = "".join(f"\n  {listing.name}: {listing.error}" for listing in broken)
        raise KernelgateError(
            f"{len(broken)} file(s) could not be listed; repair them, or name them in `exclude`:"
            f"{causes}"
        )
    return 0
