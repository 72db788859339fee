"""`kernelgate profile`."""

import argparse
import math
import sys

from kernelgate.cli import options
from kernelgate.cli.progress import monitored
from kernelgate.files import require_writable, write_atomically
from kernelgate.gate.profiling import profile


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
    seconds = math.ceil(arguments.duration)  # py-spy takes whole seconds
    with monitored() as monitor:
        write_atomically(output, profile(project, name, seconds, monitor, native=arguments.native))
    print(f"Wrote {options.shown(output)}; open it in a browser.", file=sys.stderr)
    return 0
