"""Times `--jobs` and `--cluster`, kills workers, and simulates large clusters from those costs.

    python -m scripts.scaling speed
    python -m scripts.scaling kills

The cluster is a real scheduler and two workers, on loopback.
"""

import argparse
import contextlib
import heapq
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from kernelgate.gate.batches.dividing import divide
from kernelgate.measure.rounds import Rounds
from kernelgate.settings.pyproject import load_project
from kernelgate.sides.sides import working_side
from tests.checkouts import Checkout
from tests.clusters import LoopbackCluster

_FEW, _MANY, _KILLED_AMONG, _SIMULATED = 20, 200, 40, 20_000
_CORES_A_MACHINE = 2
# The driver waits for every part before it judges: after one round, at four, and at six.
_STAGES = (1, 3, 2)

_SETTINGS = '[tool.kernelgate]\nsuites = ["cases.py"]\nsources = ["sums.py"]\n'
_SUITE = """
from kernelgate import benchmark
from sums import total

@benchmark(args=range({count}))
def BM_Sum(state):
    number = state.range(0)
    for _ in state:
        total(number)
"""
_LIBRARY = "def total(number):\n    return sum(range({slowed} if number % 4 == 0 else 200))\n"


class Cost(NamedTuple):
    seconds: float
    driver_seconds: float  # CPU time of the driver, and of the workers that list the cases
    scheduler_seconds: float


def make_project(folder: Path, count: int) -> Checkout:
    checkout = Checkout(folder).init()
    files = {"cases.py": _SUITE.format(count=count), "sums.py": _LIBRARY.format(slowed=200)}
    checkout.commit(files | {"pyproject.toml": _SETTINGS, ".gitignore": "__pycache__\n"})
    return checkout


def compare(checkout: Checkout, *words: str) -> tuple[float, float, dict]:
    """Return the wall time, the CPU time on the driver's machine, and the report."""
    command = [sys.executable, "-m", "kernelgate", "compare", "--against=HEAD", *words]
    began, quiet = time.monotonic(), subprocess.DEVNULL
    with subprocess.Popen(command, cwd=checkout.root, stdout=quiet, stderr=quiet) as process:
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.monotonic() - began
    report = json.loads((checkout.root / ".kernelgate/compare.json").read_text())
    if report["outcome"] == "error":
        sys.exit(report["reason"])
    return seconds, usage.ru_utime + usage.ru_stime, report


def cpu_seconds_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cost_on_dask(checkout: Checkout, folder: Path) -> Cost:
    """The cluster lasts for one run, since even an idle one takes 4% of two cores."""
    with contextlib.closing(LoopbackCluster(folder)) as cluster:
        cluster.add_workers(2)
        compare(checkout, "--cluster", cluster.address, "--benchmarks=/0$")  # Workers import us.
        before = cpu_seconds_of(cluster.scheduler.pid)
        seconds, driver, _ = compare(checkout, "--cluster", cluster.address)
        return Cost(seconds, driver, cpu_seconds_of(cluster.scheduler.pid) - before)


def speed(scratch: Path, runs: int) -> None:
    projects = {count: make_project(scratch / str(count), count) for count in (_FEW, _MANY)}
    costs: dict[tuple[str, int], list[Cost]] = {}
    jobs = {"one job": 1, "two jobs": 2}
    places = (*jobs, "Dask")
    work = [*((place, _MANY) for place in places), ("Dask", _FEW)]
    for turn, (place, count) in enumerate(work * runs):
        if place == "Dask":
            cost = cost_on_dask(projects[count], scratch / f"cluster-{turn}")
        else:
            cost = Cost(*compare(projects[count], f"--jobs={jobs[place]}")[:2], 0)
        costs.setdefault((place, count), []).append(cost)
        print(f"  {place}, {count} cases: {cost.seconds:.1f} s", flush=True)
    usual = {key: Cost(*map(statistics.median, zip(*it, strict=True))) for key, it in costs.items()}
    one, two, dask = (usual[place, _MANY].seconds for place in places)
    print(f"One job {one:.1f} s; two {two:.1f} s, {one / two:.2f} times as fast")
    print(f"Two Dask workers {dask:.1f} s, {dask / two:.2f} times as long as two jobs")
    simulate(usual["Dask", _FEW], usual["Dask", _MANY], start_seconds_of(projects[_MANY]))


def start_seconds_of(checkout: Checkout) -> float:
    with contextlib.chdir(checkout.root):
        project = load_project()
    with working_side(project) as side:
        began = time.monotonic()
        with Rounds(project, [side, side]) as rounds:
            rounds.discover()
    return 2 * (time.monotonic() - began)  # A job starts both sides on its one core.


def simulate(few: Cost, many: Cost, start_seconds: float) -> None:
    """Divide cases as the gate does, and hand the parts to whichever core comes free."""
    each = Cost(*((large - small) / (_MANY - _FEW) for small, large in zip(few, many, strict=True)))
    round_seconds = 2 * each.seconds / sum(_STAGES)  # Two workers shared the cases.
    print(
        f"A case takes {2 * each.seconds:.3f} s of a core, {each.driver_seconds * 1e3:.1f} ms of "
        f"the driver and {each.scheduler_seconds * 1e3:.1f} ms of the scheduler; "
        f"a round's workers start in {start_seconds:.2f} s"
    )
    chooser = random.Random(0)
    weights = [chooser.lognormvariate(-0.5, 1) for _ in range(_SIMULATED)]  # Their mean is 1.
    seconds = [round_seconds * weight for weight in weights]
    files = [str(index // 20) for index in range(_SIMULATED)]
    driver = few.driver_seconds + each.driver_seconds * _SIMULATED
    print(f"| Machines | Measuring | With the driver's {driver:.0f} s | Speed-up |")
    alone = sum(seconds) * sum(_STAGES) + driver
    for machines in (10, 100, 1000):
        jobs, measuring = machines * _CORES_A_MACHINE, 0.0
        for stage, rounds in enumerate(_STAGES):
            # Costs are unknown in the first round.
            estimates = seconds if stage else [round_seconds] * _SIMULATED
            free_at = [0.0] * jobs
            for part in divide(estimates, files, jobs, start_seconds):
                cost = rounds * (start_seconds + sum(seconds[index] for index in part))
                heapq.heapreplace(free_at, free_at[0] + cost)
            measuring += max(free_at)
        total = measuring + driver
        print(f"| {machines} | {measuring:.0f} s | {total:.0f} s | {alone / total:.0f} |")


def kills(scratch: Path, tries: int) -> None:
    checkout = make_project(scratch / "project", _KILLED_AMONG)
    checkout.write({"sums.py": _LIBRARY.format(slowed=260)})
    expected = sorted((f"BM_Sum/{number}", number % 4 == 0) for number in range(_KILLED_AMONG))
    chooser, right = random.Random(0), 0
    with contextlib.closing(LoopbackCluster(scratch / "cluster")) as cluster:
        cluster.add_workers(2, "--no-nanny")
        usual_seconds = compare(checkout, "--cluster", cluster.address)[0]
        for _ in range(tries):
            victim = chooser.choice([it for it in cluster.workers if it.returncode is None])
            moment = chooser.uniform(0.05, 0.85) * usual_seconds
            killer = threading.Timer(moment, cluster.kill, [victim])
            killer.start()
            seconds, _, report = compare(checkout, "--cluster", cluster.address)
            killer.join()
            cases = report["cases"]
            is_right = (
                moment < seconds
                and sorted((it["name"], it["verdict"] == "regressed") for it in cases) == expected
            )
            right += is_right
            verdicts = sorted({it["verdict"] for it in cases})
            print(
                f"  killed at {moment:.1f} of {seconds:.1f} s: {is_right}, {verdicts}", flush=True
            )
            cluster.add_workers(1, "--no-nanny")
    print(f"Every case was judged once, and only the slowed ones regressed, in {right} of {tries}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["speed", "kills"])
    parser.add_argument("--runs", type=int, help="default: 3 for speed, and 10 for kills")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.work == "speed":
            speed(Path(scratch), arguments.runs or 3)
        else:
            kills(Path(scratch), arguments.runs or 10)


if __name__ == "__main__":
    main()
