"""Where the results of `run` and `compare` go."""

import argparse
import sys
from pathlib import Path

from kernelgate.cli import options
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable
from kernelgate.history.folder import record_run
from kernelgate.results.model import Run
from kernelgate.results.store import content_suffix, write_run
from kernelgate.settings.project import Project


def checked_output(arguments: argparse.Namespace, project: Project) -> Path:
    """The results file, once it and the history folder are known to be writable."""
    output: Path = arguments.output or project.state_folder() / options.LATEST_RESULTS
    require_results_file(output)
    if arguments.record:
        require_writable(arguments.record / "run.pb")
    return output


def require_results_file(path: Path) -> None:
    """Any unknown extension means binary, but these are surely a slip."""
    require_writable(path)
    if content_suffix(path) in (".csv", ".html", ".md", ".py", ".toml", ".xml", ".yaml", ".yml"):
        raise KernelgateError(
            f"cannot write results to {path}: name a .pb, .pbtxt or .json file "
            "(`kernelgate convert` writes other formats)"
        )


def save(run: Run, output: Path, history: Path | None) -> None:
    write_run(run, output)
    print(f"Results are in {options.shown(output)}.", file=sys.stderr)
    if history:
        record_run(run, history)


def latest_run(project: Project) -> Path:
    """A copy of the latest `run`, wherever that was written: what `compare --last` means."""
    return project.state_folder() / "last-run.pb"
