"""`kernelgate init`: gives the project in the current folder what it lacks of a gate."""

import argparse
import os
from pathlib import Path

from kernelgate.files import require_writable, write_atomically
from kernelgate.init.origin import own_requirement
from kernelgate.init.plan import make_plan
from kernelgate.report.text import printable_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It adds to the current folder, and overwrites nothing."


def execute(arguments: argparse.Namespace) -> int:
    pyproject = Path.cwd() / "pyproject.toml"
    plan = make_plan(pyproject.parent, own_requirement())
    new = [path for path in plan.files if not os.path.lexists(path)]
    for path in new:  # before any is written, so that a refusal leaves no half of a set-up
        require_writable(path)

    if plan.pyproject is None:
        print("kept     pyproject.toml")
    else:
        existed = pyproject.exists()
        pyproject.write_bytes(plan.pyproject)  # in place, which keeps its mode and links
        print("extended pyproject.toml" if existed else "created  pyproject.toml")
    for path, text in plan.files.items():
        if path in new:
            write_atomically(path, text)
        print("created " if path in new else "kept    ", os.path.relpath(path))
    if steps := [*plan.findings, *(plan.steps if new else ())]:
        print("\nNext:")
    for number, step in enumerate(steps, start=1):
        print(f"  {number}. " + "\n     ".join(printable_lines(step)))
    return 0
