"""`kernelgate profile`."""

import argparse
import difflib
import math
import sys

from kernelgate.cli import options
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable, write_atomically
from kernelgate.gate.recording import list_cases
from kernelgate.gate.request import Request
from kernelgate.measure.profiling import flame_graph
from kernelgate.replay.sides import working_side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="its whole name, as `list` prints it")
    parser.add_argument(
        "-o",
        "--output",
        type=options.file_name,
        metavar="FILE",
        help="where the flame graph goes (default .kernelgate/profile.svg)",
    )
    parser.add_argument(
        "--duration",
        type=options.positive_seconds,
        default=5,
        metavar="SECONDS",
        help="how long to sample the loop (default %(default)s)",
    )
    parser.add_argument("--native", action="store_true", help="show C, C++ and Rust frames too")
    options.add_timeout(parser, min_time=False)
    options.add_suite(parser)


def execute(arguments: argparse.Namespace) -> int:
    project, name = options.project_from(arguments), arguments.case
    output = arguments.output or project.state_folder() / "profile.svg"
    require_writable(output)
    if any(benchmark.name == name for benchmark in project.logged):
        raise KernelgateError(f"{name} is a program of its own; run it under a profiler directly")
    side = working_side(project)
    names = list_cases(project, side, Request())
    if name not in names:
        near = ", ".join(difflib.get_close_matches(name, names))
        hint = f"near names: {near}" if near else "`kernelgate list` prints the names"
        raise KernelgateError(f"there is no case {name!r}; {hint}")
    seconds = math.ceil(arguments.duration)  # py-spy takes whole seconds
    print(f"Setting up {name}, then sampling its loop for {seconds} s", file=sys.stderr)
    write_atomically(output, flame_graph(project, side, name, seconds, native=arguments.native))
    print(f"Wrote {options.shown(output)}; open it in a browser.", file=sys.stderr)
    return 0
