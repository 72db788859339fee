"""`kernelgate convert`: rewrite any readable result file in another format."""

import argparse
import sys

from kernelgate.cli import options
from kernelgate.cli.reporting import refuse_to_overwrite
from kernelgate.report.text import printable
from kernelgate.report.units import format_count
from kernelgate.results import export
from kernelgate.results.store import content_suffix, read_run, save, write_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=options.input_file, metavar="FILE", help="any readable result file"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=options.file_name,
        required=True,
        metavar="FILE",
        help="the file to write",
    )
    parser.add_argument(
        "--to",
        choices=("proto", "google-benchmark", "csv"),
        help="default: csv for a .csv file, else proto, which is text for .pbtxt, JSON for .json "
        "and binary otherwise",
    )


def execute(arguments: argparse.Namespace) -> int:
    source, output = arguments.file, arguments.output
    run = read_run(source)
    refuse_to_overwrite(output, [source])
    target = arguments.to or ("csv" if content_suffix(output) == ".csv" else "proto")
    if target == "proto":
        write_run(run, output)
        written, lost = "a TestResults proto", []
    else:
        is_csv = target == "csv"
        text = export.to_csv(run) if is_csv else export.to_google_benchmark_json(run)
        save(output, text.encode("utf-8", "backslashreplace"))
        written = "CSV" if is_csv else "Google Benchmark JSON"
        lost = export.losses(run, keeps_context=not is_csv)

    # Standard error, so that `-o /dev/stdout` can be piped.
    lines = [f"Wrote {format_count(len(run.cases), 'case')} to {output} as {written}."]
    lines += [f"Note: {note}" for note in run.notes] + [f"Lost: {loss}." for loss in lost]
    for line in lines:
        print(printable(line), file=sys.stderr)
    return 0
