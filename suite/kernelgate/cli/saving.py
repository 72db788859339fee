"""Where the results of `run` and `compare` go."""

import argparse
import sys
from pathlib import Path

from kernelgate.cli import options
from kernelgate.cli.reporting import record_in_history
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable
from kernelgate.project import Project
from kernelgate.results.model import Run
from kernelgate.results.store import content_suffix, write_run


def checked_output(arguments: argparse.Namespace, project: Project) -> Path:
    """The results file, once it and the history folder are known to be writable."""
    output: Path = arguments.output or project.state_folder() / options.LATEST_RESULTS
    require_writable(output)
    if content_suffix(output) == ".csv":
        raise KernelgateError(f"results are protos; `kernelgate convert` turns one into {output}")
    if arguments.record:
        require_writable(arguments.record / "run.pb")
    return output


def save(run: Run, output: Path, history: Path | None) -> None:
    write_run(run, output)
    print(f"Results are in {options.shown(output)}.", file=sys.stderr)
    if history:
        record_in_history(run, history)


def latest_run(project: Project) -> Path:
    """A copy of the latest `run`, wherever that was written: what `compare --last` means."""
    return project.state_folder() / "last-run.pb"
