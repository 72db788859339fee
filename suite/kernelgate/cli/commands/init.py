"""`kernelgate init`: gives the project in the current folder what it lacks of a gate."""

import argparse
import os
from pathlib import Path

from kernelgate.cli.scaffold.origin import own_requirement
from kernelgate.cli.scaffold.plan import Plan, plan_files, setuptools_advice, with_settings
from kernelgate.files import require_writable, write_atomically
from kernelgate.settings.pyproject import read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It adds to the current folder, and overwrites nothing."


def execute(arguments: argparse.Namespace) -> int:
    root = Path.cwd()
    pyproject = root / "pyproject.toml"
    existing = pyproject.read_bytes() if pyproject.exists() else b""
    is_configured = bool(existing) and read_settings(pyproject) is not None
    extended = b"" if is_configured else with_settings(root, existing)
    requirement = own_requirement()
    plan = plan_files(root, requirement, with_example=not is_configured)
    new = [path for path in plan.files if not os.path.lexists(path)]
    for path in new:  # before any is written, so that a refusal leaves no half of a set-up
        require_writable(path)

    if is_configured:
        print("kept     pyproject.toml")
    else:
        pyproject.write_bytes(extended)  # in place, which keeps its mode and links
        print("extended pyproject.toml" if existing else "created  pyproject.toml")
    for path, text in plan.files.items():
        if path in new:
            write_atomically(path, text)
        print("created " if path in new else "kept    ", os.path.relpath(path))
    if new:
        _print_next_steps(root, plan, requirement)
    return 0


def _print_next_steps(root: Path, plan: Plan, requirement: str) -> None:
    steps = [
        "Check `sources` in pyproject.toml, and write your benchmarks in its `suites`.",
        f"Run `kernelgate baseline` (or `{plan.nox_command} -s baseline`), and commit everything.",
        "After a change, run `kernelgate compare`. The workflows do so from now on.",
    ]
    if advice := setuptools_advice(root):
        steps.insert(
            0,
            "Beside benches/ and baselines/, setuptools cannot guess what to install.\n"
            f"     Under [tool.setuptools] in pyproject.toml, add: {advice}",
        )
    if not requirement or "file://" in requirement:
        problem = "is a path on this machine" if requirement else "is empty"
        steps.insert(
            0,
            f"KERNELGATE in {plan.noxfile.name} {problem}. Set it to a source that CI can reach:\n"
            '     "kernelgate @ git+URL@COMMIT", or the path of a wheel that you commit.',
        )
    print("\nNext:")
    for number, step in enumerate(steps, start=1):
        print(f"  {number}. {step}")
