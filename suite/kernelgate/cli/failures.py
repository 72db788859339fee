"""Has every report state the error that ended a comparison, so that no older report survives."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from kernelgate.cli import options, reporting, saving
from kernelgate.cli.messages import describe_error
from kernelgate.errors import KernelgateError
from kernelgate.files import write_atomically
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.results.store import read_run
from kernelgate.settings.pyproject import load_project


def holds_results(path: Path) -> bool:
    try:
        read_run(path)
    except KernelgateError:
        return False
    return True


@contextlib.contextmanager
def reported(
    arguments: argparse.Namespace,
    results: Iterable[Path | None],
    must_not_overwrite: Callable[[Path], bool] = holds_results,
) -> Iterator[None]:
    """Pass whatever ends the block to `report_error`."""
    try:
        yield
    except BaseException as error:
        reason = describe_error(error) or "The comparison was interrupted."
        reports = reporting.requested_reports(arguments)
        report_error(reason, reports, [path for path in results if path], must_not_overwrite)
        raise


def report_refusal(
    reason: str, words: Sequence[str], must_not_overwrite: Callable[[Path], bool] = holds_results
) -> None:
    """The same for a command line that does not parse, in which any word may name results."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in reporting.REPORTS:
        parser.add_argument(f"--{name}", nargs="?")
    found, others = parser.parse_known_args(words)
    reports = {name: Path(text) for name, text in vars(found).items() if text and text.strip()}
    values = [word.partition("=")[2] if word.startswith("--") else word for word in others]
    report_error(reason, reports, [Path(value) for value in values if value], must_not_overwrite)


def report_error(
    reason: str,
    reports: Mapping[str, Path],
    results: Sequence[Path] = (),
    must_not_overwrite: Callable[[Path], bool] = holds_results,
) -> None:
    """Write `reason` to compare.json and to each of `reports`, as far as that is possible.

    The error may be that a report's name is a mistake, so none replaces one of the command's
    `results`, even if damaged, or a file for which `must_not_overwrite` holds.
    """
    failure = Comparison((), errors=(why.Quoted(reason),))
    spared = list(results)
    files = [
        (name, path)
        for name, path in reports.items()
        if not (os.path.isfile(path) and must_not_overwrite(path))
    ]
    with contextlib.suppress(KernelgateError):  # the settings may be what is wrong
        project = load_project(required=False)
        baseline = project.root / options.DEFAULT_BASELINE
        spared += [baseline, *(baseline.parent / path for path in results)]
        spared += [project.state_folder() / options.LATEST_RESULTS, saving.latest_run(project)]
        files.append(("json", reporting.latest_comparison(project)))
    for name, path in files:
        with contextlib.suppress(KernelgateError):  # the first error is the one to tell of
            reporting.refuse_to_overwrite(path, spared)
            write_atomically(path, reporting.render_report(name, failure))
