"""`kernelgate history`: finds steps in a series of result files, and writes them as a site."""

import argparse
import functools
import sys
from pathlib import Path

from kernelgate.cli import options
from kernelgate.cli.reporting import print_report, refuse_to_overwrite, select_names
from kernelgate.errors import KernelgateError
from kernelgate.files import require_writable, write_atomically
from kernelgate.history.changes import find_changes
from kernelgate.history.context import context_of
from kernelgate.history.folder import read_histories, read_history
from kernelgate.history.series import short_name
from kernelgate.report import site
from kernelgate.report.history import history_to_json, render_history
from kernelgate.results.quantities import TIME
from kernelgate.settings.pyproject import load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=options.input_file,
        metavar="PATH",
        help="result files, or folders of them",
    )
    parser.add_argument(
        "--json", type=options.file_name, metavar="FILE", help="write the steps as JSON"
    )
    parser.add_argument(
        "--html",
        type=options.file_name,
        metavar="FOLDER",
        help="write a site of time, memory and counters, which works offline",
    )
    parser.add_argument(
        "--benchmarks", type=options.regex, default="", metavar="REGEX", help="only matching cases"
    )
    parser.add_argument("--verbose", action="store_true", help="list every case of each event")
    parser.add_argument(
        "--quantity",
        default=TIME,
        metavar="NAME",
        help="what to follow: time (the default), cpu_time, peak_memory or any counter",
    )


def execute(arguments: argparse.Namespace) -> int:
    project = load_project(required=False)
    policy, quantity = project.policy, short_name(arguments.quantity)
    if arguments.json is not None:
        require_writable(arguments.json)
    histories = {}
    if arguments.html is not None:
        site.require_site_folder(arguments.html)
        histories = read_histories(arguments.paths, policy)
    if quantity not in histories:
        histories[quantity] = read_history(arguments.paths, policy, quantity)
    history = histories[quantity]
    if not history.series:
        where = ", ".join(map(str, arguments.paths))
        advice = f"found no measurement in {where}; add runs with `--record FOLDER`"
        raise KernelgateError("\n".join([advice, *history.notes]))
    everywhere = dict.fromkeys(name for own in histories.values() for name in own.series)
    names = select_names(everywhere, arguments.benchmarks)
    found = {
        key: {name: find_changes(own, name, policy) for name in names if name in own.series}
        for key, own in histories.items()
    }
    changes = [change for own in found[quantity].values() for change in own]
    changes.sort(key=lambda change: (change.index, -change.ratio))
    if arguments.json is not None:
        counted = [Path(entry.file) for entry in history.entries]
        refuse_to_overwrite(arguments.json, [*arguments.paths, *counted])
        write_atomically(arguments.json, history_to_json(history, changes))
    if arguments.html is not None:
        site.write_site(arguments.html, histories, found, context_of(project.root, history.entries))
        print(f"The site is at {options.shown(arguments.html / 'index.html')}.", file=sys.stderr)
    render = functools.partial(render_history, history, verbose=arguments.verbose)
    print_report(render, found[quantity])
    return 0
