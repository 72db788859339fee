"""`kernelgate compare`."""

import argparse
import dataclasses
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from kernelgate.cli import failures, options, platforms, saving
from kernelgate.cli.places import add_place
from kernelgate.cli.reporting import (
    add_report_arguments,
    check_report_paths,
    emit,
    refuse_to_overwrite,
    spare_results,
    write_early,
)
from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.stored import compare_runs
from kernelgate.gate.request import LEAST_BUDGET_SECONDS, Request
from kernelgate.gate.selection import recorded_costs
from kernelgate.judge.comparison import Comparison
from kernelgate.results.model import Run
from kernelgate.results.store import read_run
from kernelgate.settings.interpreter import chosen_python
from kernelgate.settings.project import Project
from kernelgate.settings.pyproject import load_project

# The command as the user would type it; the nox session sets it.
_COMMAND_VARIABLE = "KERNELGATE_COMPARE_COMMAND"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "baseline",
        nargs="?",
        type=options.input_file,
        metavar="BASELINE",
        help="looked for here, then in baselines/ (default baseline.pb)",
    )
    parser.add_argument(
        "current",
        nargs="?",
        type=options.input_file,
        metavar="CURRENT",
        help="judge this result file, and run nothing",
    )
    parser.add_argument("--last", action="store_true", help="CURRENT is the latest `run`")
    parser.add_argument("--against", metavar="REV", help="replay this git revision, not a baseline")
    parser.add_argument(
        "--changed", action="store_true", help="measure only the cases that touch a changed file"
    )
    parser.add_argument("--strict", action="store_true", help="exit 3 on any inconclusive case")
    parser.add_argument(
        "--allow-new", action="store_true", help="pass if the baseline has no case to compare yet"
    )
    parser.add_argument(
        "--explain", action="store_true", help="profile the regressions, to name what became slower"
    )
    options.add_budget(parser)
    parser.add_argument(
        "--ignore-machine",
        action="store_true",
        help="judge stored numbers from another machine, Python or thread count",
    )
    parser.add_argument(
        "--replay-python", action="store_true", help="run the baseline on the Python it recorded"
    )
    parser.add_argument(
        "--old-python",
        metavar="PATH",
        help="run the old side on this interpreter, and leave both environments as they are",
    )
    options.add_outputs(parser)
    options.add_timeout(parser)
    add_place(parser)
    options.add_selection(parser)
    add_report_arguments(parser)


def prepare() -> None:
    """Runs before the arguments are parsed, as a kill would skip all else."""
    failures.report_error("The comparison did not finish.", {})


def refuse(reason: str, words: Sequence[str]) -> None:
    failures.report_refusal(reason, words)


def execute(arguments: argparse.Namespace) -> int:
    with failures.reported(arguments, [arguments.baseline, arguments.current, arguments.output]):
        project, comparison, run = _compare(arguments)
    comparison = dataclasses.replace(comparison, allow_new=arguments.allow_new)
    return emit(comparison, arguments, project, run)


def _compare(arguments: argparse.Namespace) -> tuple[Project, Comparison, Run]:
    stored = arguments.current is not None or arguments.last
    _check_combination(arguments, stored=stored)
    if not stored:
        platforms.require_measuring()
    check_report_paths(arguments)
    project = load_project(required=False) if stored else options.project_from(arguments)
    request = dataclasses.replace(
        options.request_from(arguments),
        own_suites=bool(arguments.suite),
        changed_only=arguments.changed,
        strict=arguments.strict,
        explain=arguments.explain,
        budget_seconds=arguments.budget,
        ignore_machine=arguments.ignore_machine,
        replay_python=arguments.replay_python,
        old_python=_old_python(arguments),
        command=_command(arguments, project),
    )
    return project, *(_judge_files if stored else _measure)(arguments, project, request)


def _check_combination(arguments: argparse.Namespace, *, stored: bool) -> None:
    if arguments.last and arguments.current:
        raise KernelgateError("--last stands for CURRENT; give one of them")
    if arguments.against is not None and (stored or arguments.baseline):
        raise KernelgateError("--against replaces the baseline file; give one of them")
    if arguments.against == "":
        raise KernelgateError("--against needs a revision, and got an empty string")
    if arguments.old_python is not None and arguments.replay_python:
        raise KernelgateError("--old-python and --replay-python both choose a Python; give one")
    if stored and arguments.explain:
        raise KernelgateError("--explain runs both sides, and two files are only judged")
    measuring = ("changed", "output", "record", "shard", "suite", "timeout", "replay_python")
    for flag in (*measuring, "python", "old_python", "jobs", "cluster"):
        if stored and getattr(arguments, flag):
            name = flag.replace("_", "-")
            raise KernelgateError(f"--{name} is for measuring, and two files are only judged")


def _old_python(arguments: argparse.Namespace) -> Path | None:
    if arguments.old_python is None:
        return None
    if not (python := chosen_python(arguments.old_python, Path.cwd())).is_file():
        raise KernelgateError(f"--old-python: there is no Python at {arguments.old_python!r}")
    return python


def _command(arguments: argparse.Namespace, project: Project) -> tuple[str, ...]:
    """What repeats this comparison, in another checkout too."""
    words = os.environ.get(_COMMAND_VARIABLE, "kernelgate compare").split()
    words += [str(path) for path in (arguments.baseline, arguments.current) if path]
    words += [f"--against={_pinned(arguments.against, project)}"] if arguments.against else []
    words += [f"--suite={suite}" for suite in arguments.suite]
    words += [f"--python={arguments.python}"] if arguments.python else []
    words += [f"--old-python={arguments.old_python}"] if arguments.old_python else []
    words += [f"--timeout={arguments.timeout:g}"] if arguments.timeout else []
    if (arguments.budget or 0) > LEAST_BUDGET_SECONDS:
        words.append(f"--budget={arguments.budget:g}")
    flags = ("last", "strict", "ignore_machine", "replay_python")
    return (*words, *("--" + flag.replace("_", "-") for flag in flags if getattr(arguments, flag)))


def _pinned(revision: str, project: Project) -> str:
    """A name such as HEAD^1 means another commit on another branch, and an id does not."""
    from kernelgate.sides.git import Repository

    repository = Repository.find(project.root)
    return (repository and repository.commit(revision)) or revision


def _read_baseline(arguments: argparse.Namespace, project: Project) -> tuple[Path, Run]:
    path = options.find_baseline(arguments.baseline or Path(options.DEFAULT_BASELINE.name), project)
    run = read_run(path)
    if not run.cases:
        raise KernelgateError(f"{options.shown(path)} holds no case, so nothing can be compared")
    return path, run


def _judge_files(
    arguments: argparse.Namespace, project: Project, request: Request
) -> tuple[Comparison, Run]:
    current = arguments.current or saving.latest_run(project)
    if arguments.last and not current.exists():
        raise KernelgateError(
            "--last needs an earlier `kernelgate run` here, and the latest to have finished"
        )
    gc.disable()  # reading makes many objects and no cycles; collecting would take a third longer
    try:
        path, old = _read_baseline(arguments, project)
        new = read_run(current)
        spare_results(arguments, path, current)
        if new.selection.shard != old.selection.shard:
            raise KernelgateError(
                "the files hold different shards; join each run's with `kernelgate merge` first"
            )
        labels = options.shown(path), "the latest run" if arguments.last else options.shown(current)
        return compare_runs(old, new, project.policy, request, labels), new
    finally:
        gc.freeze()
        gc.enable()


def _measure(
    arguments: argparse.Namespace, project: Project, request: Request
) -> tuple[Comparison, Run]:
    # Imported here, so that judging two files starts quickly.
    from kernelgate.cli.progress import monitored
    from kernelgate.gate.comparing import baselines

    output = saving.checked_output(arguments, project)
    fallback = project.root / options.DEFAULT_BASELINE
    spare_results(arguments, output, fallback)
    if arguments.against:
        refuse_to_overwrite(output, [fallback])
    else:
        path, baseline = _read_baseline(arguments, project)
        spare_results(arguments, path)
        if not baseline.complete:
            raise KernelgateError(f"{options.shown(path)} is incomplete: its run was interrupted")
        if output.exists() and output.samefile(path):
            output = _beside_the_baseline(arguments, output)
        request = dataclasses.replace(request, cost_seconds=recorded_costs(baseline))
    try:
        with monitored(output) as monitor:
            monitor.write_verdict = lambda verdict: write_early(verdict, arguments, project)
            try:
                if arguments.against:
                    request = options.with_default_costs(request, project)
                    comparison, run = baselines.compare_with_revision(
                        project, arguments.against, fallback, request, monitor
                    )
                else:
                    comparison, run = baselines.compare_with_baseline(
                        project, baseline, path, options.shown(path), request, monitor
                    )
            except KeyboardInterrupt:
                if not (monitor.verdict and monitor.verdict[1].complete):
                    raise
                comparison, run = monitor.verdict
                monitor.announce("kernelgate: interrupted, after the verdict was reached")
    except KeyboardInterrupt:  # The monitor has saved the finished cases apart.
        if monitor.verdict is None:
            raise
        print("kernelgate: interrupted", file=sys.stderr)
        return monitor.verdict
    saving.save(run, output, arguments.record)
    return comparison, run


def _beside_the_baseline(arguments: argparse.Namespace, output: Path) -> Path:
    """The new results never replace the baseline that they were compared with."""
    if arguments.output:
        raise KernelgateError(f"-o {output} is the baseline; `kernelgate baseline` replaces that")
    return output.with_stem(f"{output.stem}-new")
