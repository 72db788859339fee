"""`kernelgate merge`: joins the results or comparisons of shards."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from kernelgate.cli import failures, options, reporting, saving
from kernelgate.errors import KernelgateError
from kernelgate.gate.merging import merge_comparisons, merge_runs, read_shard, require_one_division
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.report.sentences import sentences
from kernelgate.results.model import Run, Status
from kernelgate.settings.project import Project
from kernelgate.settings.pyproject import load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=options.input_file,
        metavar="FILE",
        help="every shard's result file, its comparison's JSON report, or both",
    )
    options.add_outputs(parser)
    reporting.add_report_arguments(parser)


def refuse(reason: str, words: Sequence[str]) -> None:
    failures.report_refusal(reason, words, _holds_a_shard)


def execute(arguments: argparse.Namespace) -> int:
    with failures.reported(arguments, [*arguments.files, arguments.output], _holds_a_shard):
        project = load_project(required=False)
        comparison, run = _merge(arguments, project)
    return 0 if comparison is None else reporting.emit(comparison, arguments, project, run)


def _holds_a_shard(path: Path) -> bool:
    """Return whether a report must spare the file: `merge --json shards/*` names a shard."""
    try:
        shard = read_shard(path)
    except KernelgateError:
        return False
    return isinstance(shard, Run) or bool(shard.selection and shard.selection.shard)


def _merge(arguments: argparse.Namespace, project: Project) -> tuple[Comparison | None, Run | None]:
    shards = [(path, read_shard(path)) for path in arguments.files]
    require_one_division(shards)
    runs = [(path, shard) for path, shard in shards if isinstance(shard, Run)]
    comparisons = [(path, shard) for path, shard in shards if isinstance(shard, Comparison)]
    _check_outputs(arguments, bool(runs), bool(comparisons))
    run = merge_runs(runs) if runs else None
    comparison = merge_comparisons(comparisons) if comparisons else None
    if run is None:
        return comparison, None

    output = saving.checked_output(arguments, project)
    reporting.spare_results(arguments, output)
    saving.save(run, output, arguments.record)
    errors: list[why.Reason] = [
        why.ShardEndedEarly(str(path)) for path, r in runs if not r.complete
    ]
    if comparison is not None:
        return dataclasses.replace(comparison, errors=(*comparison.errors, *errors)), run
    reporting.print_run(run)
    if failed := [name for name, case in run.cases.items() if case.status is Status.ERROR]:
        errors.append(why.SomeFailed(len(failed), failed[0]))
    if errors:
        raise KernelgateError(" ".join(sentences(errors)))
    return None, run


def _check_outputs(arguments: argparse.Namespace, has_runs: bool, has_comparisons: bool) -> None:
    reports = reporting.requested_reports(arguments)
    if reports and not has_comparisons:
        raise KernelgateError(
            f"--{next(iter(reports))} reports a comparison; give the shards' JSON reports too"
        )
    if (arguments.output or arguments.record) and not has_runs:
        raise KernelgateError("-o and --record write results; give the shards' result files too")
    reporting.check_report_paths(arguments)
    reporting.spare_results(arguments, *arguments.files)
    if arguments.output:
        reporting.refuse_to_overwrite(arguments.output, arguments.files)
