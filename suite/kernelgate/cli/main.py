"""The `kernelgate` command: finds the subcommand, and turns errors into exit status 2."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from kernelgate.cli import platforms
from kernelgate.cli.log_safety import safe_output
from kernelgate.cli.messages import describe_error
from kernelgate.errors import KernelgateError

EXIT_ERROR = 2

# Only the chosen command's module is imported, so that each starts quickly.
_COMMANDS = {
    "init": "find a project's benchmarks, or add an example, and write its settings and workflows",
    "list": "print one case name a line",
    "run": "measure the cases and write the results",
    "baseline": "record the baseline",
    "compare": "measure the working tree against a baseline, or judge two result files",
    "nightly": "compare with the last night that passed and with an anchor, and record the night",
    "backfill": "measure past commits in pairs, and record them",
    "show": "print any readable result file",
    "convert": "rewrite any readable result file in another format",
    "merge": "join the results or comparisons of shards",
    "history": "find steps in a series of result files, or write it as a site",
    "sync": "keep a history folder on a git branch",
    "bisect": "find the commit that slowed a case",
    "profile": "show where one case spends its time, or which functions became slower",
    "calibrate": "measure this machine's false-alarm and detection rates",
}


@safe_output()
def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    previous_handler = signal.signal(signal.SIGTERM, _interrupt)
    try:
        arguments = _parser(words).parse_args(words)
        status: int = arguments.execute(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `kernelgate list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (KernelgateError, OSError) as error:
        print(f"kernelgate: error: {describe_error(error)}", file=sys.stderr)
    except KeyboardInterrupt:
        print("kernelgate: interrupted", file=sys.stderr)
    except Exception:
        # A fault of ours. Python's own status for it is 1, which would read as a regression.
        sys.excepthook(*sys.exc_info())
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return EXIT_ERROR


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    chosen = words[0] if words else ""
    module = None
    if chosen in _COMMANDS:
        platforms.require_command(chosen)
        module = importlib.import_module(f"kernelgate.cli.commands.{chosen}")

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            if module and hasattr(module, "refuse"):
                module.refuse(message, words[1:])
            super().error(message)

    parser = Parser(
        prog="kernelgate",
        description="A benchmark regression gate for noisy machines.",
        epilog="Exit status: 0 pass, 1 regression, 2 error, 3 inconclusive.",
        allow_abbrev=False,
    )
    if chosen == "--version":
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("kernelgate"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if module and name == chosen:
            if hasattr(module, "prepare") and not {"-h", "--help"} & set(words):
                module.prepare()
            module.add_arguments(command)
            command.set_defaults(execute=module.execute)
    return parser


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt
