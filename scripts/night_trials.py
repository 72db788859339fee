"""Plants steps for `backfill` and a drift for `nightly`, and measures what a large site costs."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelgate.gate.calibration import busy_cores
from kernelgate.history.folder import record_run
from kernelgate.judge.stored import pairing_key
from kernelgate.results.model import CaseResult, Interval, Run, SourceIdentity
from scripts.bisect_trials import commit_work, start_project


def kernelgate(folder: Path, *words: str) -> int:
    command = [sys.executable, "-m", "kernelgate", *words]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode


def backfill(folder: Path, seed: int) -> str:
    """20 commits on busy cores, with steps of 10% and 15%."""
    checkout, work, planted = start_project(folder / "project"), 1.0, set()
    steps = dict(zip(random.Random(seed).sample(range(1, 21), 2), (1.10, 1.15), strict=True))
    for revision in range(21):
        work *= steps.get(revision, 1)
        commit = commit_work(checkout, revision, work)
        planted |= {commit} if revision in steps else set()
    with busy_cores():
        kernelgate(checkout.root, "backfill", "HEAD~20..HEAD", "--record=../runs")
    kernelgate(checkout.root, "history", "../runs", "--json=../steps.json")
    found = json.loads((folder / "steps.json").read_text())["changes"]
    is_right = sorted(step["commit"] for step in found) == sorted(planted)
    return f"{'right' if is_right else 'WRONG'}: {[round(step['ratio'], 3) for step in found]}"


def drift(folder: Path, seed: int) -> str:
    """1% more work each night."""
    checkout = start_project(folder / "project")
    for night in range(21):
        commit_work(checkout, night, 1.01**night)
        if status := kernelgate(checkout.root, "nightly", "../runs"):
            return f"exit {status} after {night} nights of drift"
    return "never red"


def site(folder: Path, runs: int) -> str:
    """Runs of 1,000 cases, each paired with the one before. One case in ten has a step."""
    draw = random.Random(0)
    for day in range(runs):
        cases = {}
        for index in range(1000):
            name, step_day = f"Family{index // 5}/{index % 5}", (index + 1) * runs // 1002
            step = 1.2 if index % 10 == 0 else 1.0
            ratio = draw.gauss(step if day == step_day else 1, 0.005)
            seconds = draw.gauss(step if day >= step_day else 1, 0.02) / 1000
            paired = Interval(ratio, ratio / 1.02, ratio * 1.02)
            cases[name] = CaseResult(name, wall_seconds=seconds, paired=paired)
        source = SourceIdentity({"lib": f"{day + 1:040}"}, commit=f"{day + 1:040}")
        before = pairing_key({"lib": f"{day:040}"}, {})
        run = Run(cases, start_time=1.7e9 + 86400 * day, source=source, paired_with=before)
        record_run(run, folder / "runs")
    began = time.monotonic()
    status = kernelgate(folder, "history", "runs", "--html=site")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    size = (folder / "site/index.html").stat().st_size // 1000
    return f"exit {status} in {time.monotonic() - began:.1f} s and {peak} MiB; front page {size} kB"


def main() -> None:
    trials = {trial.__name__: trial for trial in (backfill, drift, site)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("numbers", nargs="+", type=int, help="seeds, or for a site counts of runs")
    arguments = parser.parse_args()
    for number in arguments.numbers:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{number}: {trials[arguments.trial](Path(folder), number)}", flush=True)


if __name__ == "__main__":
    main()
