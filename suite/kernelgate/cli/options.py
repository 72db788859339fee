"""Flags that several commands share, and the parsers of their values."""

import argparse
import dataclasses
import math
import re
from pathlib import Path

from kernelgate.cases.paths import without_folders
from kernelgate.cli.places import with_place
from kernelgate.errors import KernelgateError
from kernelgate.gate.request import BUDGET_SECONDS_PER_CASE, LEAST_BUDGET_SECONDS, Request
from kernelgate.gate.selection import recorded_costs
from kernelgate.results.limits import STANDARD_INPUT
from kernelgate.results.store import read_run
from kernelgate.settings.interpreter import chosen_python
from kernelgate.settings.project import DEFAULT_TIMEOUT_SECONDS, Project
from kernelgate.settings.pyproject import load_project

DEFAULT_BASELINE = Path("baselines", "baseline.pb")
LATEST_RESULTS = "results.pb"


def add_selection(parser: argparse.ArgumentParser, *, shards: bool = True) -> None:
    group = parser.add_argument_group("choosing cases")
    group.add_argument(
        "--benchmarks",
        type=regex,
        default="",
        metavar="REGEX",
        help="only cases in whose name REGEX is found",
    )
    group.add_argument(
        "--tag",
        action="append",
        default=[],
        help="only cases with this tag; repeat for any of them",
    )
    add_suite(group)
    parser.set_defaults(shard=None, jobs=None, cluster=None, timeout=None, min_time=None)
    if shards:
        group.add_argument(
            "--shard", type=shard, metavar="I/N", help="part I of N, divided by recorded cost"
        )


def add_suite(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--suite",
        action="append",
        default=[],
        metavar="PATH_OR_MODULE",
        help="use this in place of the configured suites; may begin with asv:, pytest: or tf:, "
        "and be repeated",
    )
    parser.add_argument(
        "--python",
        type=file_name,
        metavar="PATH",
        help="measure in this interpreter, which needs nothing of kernelgate's installed",
    )


def add_timeout(parser: argparse.ArgumentParser, *, min_time: bool = True) -> None:
    parser.set_defaults(min_time=None)
    if min_time:
        parser.add_argument(
            "--min-time",
            type=positive_seconds,
            metavar="SECONDS",
            help="time each case for at least this long, to see costs that come seldom",
        )
    parser.add_argument(
        "--timeout",
        type=positive_seconds,
        metavar="SECONDS",
        help=f"fail a case that is silent this long (default {DEFAULT_TIMEOUT_SECONDS:g})",
    )


def add_budget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=seconds,
        metavar="SECONDS",
        help=f"time for extra pairs on undecided cases (default {BUDGET_SECONDS_PER_CASE:g} "
        f"for each case measured, and at least {LEAST_BUDGET_SECONDS:g})",
    )


def add_outputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=file_name,
        metavar="FILE",
        help=f"where the results go: .pb, .pbtxt or .json (default .kernelgate/{LATEST_RESULTS})",
    )
    parser.add_argument(
        "--record", type=file_name, metavar="FOLDER", help="also add them to this history folder"
    )


def project_from(arguments: argparse.Namespace, given: Project | None = None) -> Project:
    python = arguments.python and chosen_python(str(arguments.python), Path.cwd())
    project = given or load_project(arguments.suite, python=python)
    project = dataclasses.replace(project, python=python or project.python)
    if arguments.min_time is not None:
        policy = dataclasses.replace(project.policy, min_times={"": arguments.min_time})
        project = dataclasses.replace(project, policy=policy)
    if arguments.timeout is None:
        return project
    return dataclasses.replace(project, timeout_seconds=arguments.timeout)


def request_from(arguments: argparse.Namespace) -> Request:
    request = Request(arguments.benchmarks, tuple(arguments.tag), arguments.shard)
    return with_place(request, arguments)


def with_default_costs(request: Request, project: Project) -> Request:
    """Shards are divided by the costs in the project's baseline, which every machine has."""
    baseline = project.root / DEFAULT_BASELINE
    if request.shard is None or not baseline.exists():
        return request
    return dataclasses.replace(request, cost_seconds=recorded_costs(read_run(baseline)))


def find_baseline(name: Path, project: Project) -> Path:
    """Where the user stands, then in the project's `baselines/`."""
    places = [name]
    if not name.is_absolute() and len(name.parts) == 1:
        places.append(project.root / DEFAULT_BASELINE.parent / name)
    for place in places:
        if place.exists() or place.is_symlink():
            return place
    raise KernelgateError(
        f"there is no baseline at {' or '.join(map(shown, places))}; record one with "
        "`kernelgate baseline`, or use `compare --against REV`"
    )


def shown(path: Path) -> str:
    """Relative to the current folder, if it lies below."""
    here = Path.cwd()
    return str(path.relative_to(here)) if path.is_relative_to(here) else without_folders(str(path))


def file_name(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the file name is empty")
    return Path(text)


def input_file(text: str) -> Path:
    return STANDARD_INPUT if text == "-" else file_name(text)


def regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None
    return text


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")
    return value


def positive_seconds(text: str) -> float:
    if (value := seconds(text)) == 0:
        raise argparse.ArgumentTypeError("it must be more than 0 seconds")
    return value
