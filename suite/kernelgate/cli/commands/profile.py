"""`kernelgate profile`."""

import argparse
import sys
from pathlib import Path

from kernelgate.cli import options
from kernelgate.cli.progress import monitored
from kernelgate.cli.reporting import refuse_to_overwrite
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable, write_atomically
from kernelgate.gate import profiling
from kernelgate.gate.comparing.baselines import replayed
from kernelgate.gate.comparing.one_suite import with_one_suite
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge import why
from kernelgate.judge.profiles import CaseProfile
from kernelgate.measure.profiling.profiler import Sampling
from kernelgate.report.flame_graph import render_flame_graph
from kernelgate.report.profiles import assembly_lines, profile_lines, profile_to_json
from kernelgate.report.sentences import sentence
from kernelgate.report.speedscope import to_speedscope
from kernelgate.results.store import read_run
from kernelgate.settings.project import Project
from kernelgate.sides.sides import Sides, working_side
from kernelgate.sides.today import Today
from kernelgate.sides.version import Version
from kernelgate.sides.versions import revision_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="its whole name, as `list` prints it")
    older = parser.add_mutually_exclusive_group()
    older.add_argument("--against", metavar="REV", help="name what became slower since this commit")
    older.add_argument(
        "--baseline",
        type=options.file_name,
        metavar="FILE",
        help="or since this baseline, which is looked for here, then in baselines/",
    )
    parser.add_argument(
        "--duration",
        type=options.positive_seconds,
        metavar="SECONDS",
        help=f"how long to sample (default {profiling.ONE_SIDE_SECONDS:g}; for two sides "
        f"{profiling.TWO_SIDES_SECONDS:g}, or until the slowdown is explained)",
    )
    parser.add_argument("--native", action="store_true", help="show C, C++ and Rust frames too")
    parser.add_argument(
        "--asm", action="store_true", help="show how the slower numba kernels' machine code changed"
    )
    for flags, purpose in {
        ("-o", "--output"): "where the flame graph goes (default .kernelgate/profile.svg)",
        ("--speedscope",): "where speedscope's file goes (default .kernelgate/speedscope.json)",
        ("--json",): "write the functions whose time changed as JSON",
    }.items():
        parser.add_argument(*flags, type=options.file_name, metavar="FILE", help=purpose)
    options.add_timeout(parser)
    options.add_suite(parser)


def execute(arguments: argparse.Namespace) -> int:
    _check_combination(arguments)
    project = options.project_from(arguments)
    baseline = arguments.baseline and options.find_baseline(arguments.baseline, project)
    graph = arguments.output or project.state_folder() / "profile.svg"
    speedscope = arguments.speedscope or project.state_folder() / "speedscope.json"
    _check_outputs([graph, speedscope, *filter(None, [arguments.json])], baseline)
    with monitored() as monitor:
        profile = _profile(arguments, project, baseline, monitor)
    write_atomically(graph, render_flame_graph(profile.case, profile.sides, profile.changes))
    write_atomically(speedscope, to_speedscope(profile.case, profile.sides))
    if arguments.json:
        write_atomically(arguments.json, profile_to_json(profile))
    lines = profile_lines(profile) + (assembly_lines(profile) if arguments.asm else [])
    is_taken = Path("/dev/stdout") in (graph, speedscope, arguments.json)
    print(*lines, sep="\n", file=sys.stderr if is_taken else sys.stdout, flush=True)
    written = f"{options.shown(graph)} for a browser, and {options.shown(speedscope)}"
    print(f"Wrote {written} for speedscope.", file=sys.stderr)
    return 0


def _check_combination(arguments: argparse.Namespace) -> None:
    if arguments.against == "":
        raise KernelgateError("--against needs a revision, and got an empty string")
    for flag in ("asm", "json"):
        if getattr(arguments, flag) and not (arguments.against or arguments.baseline):
            raise KernelgateError(f"--{flag} shows a change; give --against REV or --baseline FILE")


def _check_outputs(outputs: list[Path], baseline: Path | None) -> None:
    for index, output in enumerate(outputs):
        require_writable(output)
        refuse_to_overwrite(output, [baseline] if baseline else [])
        if output.resolve() in map(Path.resolve, outputs[:index]):
            raise KernelgateError(f"{output} is named for two outputs; give each its own file")


def _profile(
    arguments: argparse.Namespace, project: Project, baseline: Path | None, monitor: Monitor
) -> CaseProfile:
    name = arguments.case
    if not (baseline or arguments.against):
        seconds = arguments.duration or profiling.ONE_SIDE_SECONDS
        sampling = Sampling(seconds, arguments.native, by_line=True)
        with working_side(project) as side:
            return profiling.profile_alone(project, side, name, sampling, monitor)
    today = Today(project)
    if baseline:
        sides = replayed(today, read_run(baseline), baseline, Request(), monitor)
    else:
        old = revision_version(today, arguments.against, as_declared=not arguments.suite)
        sides = Sides(today, old, today.version, announce=monitor.announce)
    sampling = Sampling(arguments.duration or profiling.TWO_SIDES_SECONDS, arguments.native)
    with sides:
        for unmet in sides.unmet:
            monitor.announce(sentence(why.EnvironmentUnchecked(unmet.subjects, unmet.error)))

        def profile(old: Version, new: Version) -> CaseProfile:
            pair = sides.check_out(old), sides.check_out(new)
            return profiling.profile_against(
                project, pair, name, sampling, monitor, assembly=arguments.asm
            )

        return with_one_suite(profile, sides.old, sides.new)
