"""Plants a slowdown among many commits, and counts how often `kernelgate bisect` finds it."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.checkouts import Checkout

_ITEMS = 2000

_SETTINGS = '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["checksums"]\n'

_SUITE = """\
from checksums import checksum
from kernelgate import benchmark


@benchmark
def BM_Checksum(state):
    for _ in state:
        checksum()
"""

# Every commit changes this file, so that none can be told to be innocent without measuring it.
_LIBRARY = """\
REVISION = {revision}


def checksum():
    total = 0
    for item in range({items}):
        total = (total * 31 + item) % 65521
    return total
"""


def start_project(folder: Path) -> Checkout:
    checkout = Checkout(folder).init()
    checkout.write({"pyproject.toml": _SETTINGS, "benches/bench.py": _SUITE})
    return checkout


def commit_work(checkout: Checkout, revision: int, work: float) -> str:
    code = _LIBRARY.format(revision=revision, items=round(_ITEMS * work))
    return checkout.commit({"checksums/__init__.py": code}, f"Revision {revision}")


def plant(folder: Path, commits: int, guilty: int, slowdown: float) -> None:
    """A good commit, then `commits` more; from number `guilty` on, they do more work."""
    checkout = start_project(folder)
    for revision in range(commits + 1):
        commit_work(checkout, revision, 1 + slowdown * (revision >= guilty))


def try_once(commits: int, guilty: int, slowdown: float) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plant(folder, commits, guilty, slowdown)
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "kernelgate", "bisect", "BM_Checksum", f"--good=HEAD~{commits}"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
    found = done.returncode == 0 and f" Revision {guilty}\n" in done.stdout
    print(f"commit {guilty}: {'found' if found else 'MISSED'} in {time.monotonic() - began:.1f} s")
    if not found:
        print(done.stderr + done.stdout)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--commits", type=int, default=30)
    parser.add_argument("--slowdown", type=float, default=0.15, help="a fraction")
    parser.add_argument("--seed", type=int, default=0, help="chooses the guilty commits")
    arguments = parser.parse_args()
    chooser = random.Random(arguments.seed)
    found = sum(
        try_once(arguments.commits, chooser.randint(1, arguments.commits), arguments.slowdown)
        for _ in range(arguments.trials)
    )
    print(f"Found in {found} of {arguments.trials} trials.")
    return 0 if found >= 0.9 * arguments.trials else 1


if __name__ == "__main__":
    sys.exit(main())
