"""Time `kernelgate compare A B` against `pytest-benchmark compare` on the same data.

Needs pytest-benchmark (the `peers` dependency group). Both run as whole commands, interleaved,
with their output discarded. Exits 1 if we are slower, or if ten times the cases cost more than
twelve times as much.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import Any

from kernelgate.results.store import read_run, write_run

SMALL, LARGE = 1_000, 10_000
PEER = "pytest-benchmark"
OURS = {"kernelgate, the same files": "json", "kernelgate, our format": "pb"}


def benchmark_record(index: int, sample_count: int, random: Random) -> dict[str, Any]:
    """One test as pytest-benchmark saves it, with 1% noise; with data only if it is asked for."""
    data = [1e-6 * (1 + index % 97) * random.gauss(1, 0.01) for _ in range(sample_count or 5)]
    q1, median, q3 = statistics.quantiles(data)
    mean = statistics.fmean(data)
    stats = {
        "min": min(data),
        "max": max(data),
        "mean": mean,
        "stddev": mean / 100,
        "rounds": len(data),
        "median": median,
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": 0,
        "stddev_outliers": 0,
        "outliers": "0;0",
        "ld15iqr": min(data),
        "hd15iqr": max(data),
        "ops": 1 / mean,
        "total": sum(data),
        "iterations": 100,
    }
    return {
        "group": None,
        "name": f"test_case[{index}]",
        "fullname": f"test_suite.py::test_case[{index}]",
        "params": {"n": index},
        "param": str(index),
        "extra_info": {},
        "options": {"timer": "perf_counter", "min_rounds": 5, "max_time": 1.0, "warmup": False},
        "stats": stats | ({"data": data} if sample_count else {}),
    }


def write_files(folder: Path, case_count: int, sample_count: int) -> None:
    for side in "ab":
        random = Random(side)
        document = {
            "machine_info": {"cpu": {"brand_raw": "CPU", "count": 2}, "python_version": "3.12.1"},
            "commit_info": {"id": side * 40, "dirty": False},
            "benchmarks": [benchmark_record(i, sample_count, random) for i in range(case_count)],
            "datetime": "2025-01-02T03:04:05+00:00",
            "version": "5.1.0",
        }
        path = folder / f"{side}{case_count}.json"
        path.write_text(json.dumps(document, indent=4))
        write_run(read_run(path), path.with_suffix(".pb"))


def commands() -> dict[tuple[str, int], list[str]]:
    def files(count: int, extension: str) -> list[str]:
        return [f"./{side}{count}.{extension}" for side in "ab"]

    # One column is the peer at its fastest, and all that a comparison of medians needs.
    peer = [sys.executable, "-m", "pytest_benchmark", "compare", "--columns=median"]
    ours = [sys.executable, "-m", "kernelgate", "compare"]
    return {(PEER, LARGE): peer + files(LARGE, "json")} | {
        (name, count): ours + files(count, extension)
        for name, extension in OURS.items()
        for count in (SMALL, LARGE)
    }


def seconds_taken(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--samples", type=int, default=10, help="for each case; 0 saves none")
    arguments = parser.parse_args()
    every = commands()
    times: dict[tuple[str, int], list[float]] = {key: [] for key in every}
    with tempfile.TemporaryDirectory() as scratch:
        for count in (SMALL, LARGE):
            write_files(Path(scratch), count, arguments.samples)
        for turn in range(arguments.rounds):
            for key in reversed(every) if turn % 2 else every:
                times[key].append(seconds_taken(every[key], Path(scratch)))

    seconds = {key: statistics.median(values) for key, values in times.items()}
    print(f"| Command | {SMALL:,} cases | {LARGE:,} cases | Ratio to the peer | Growth |")
    print("|---|---|---|---|---|")
    print(f"| {PEER} | | {seconds[PEER, LARGE]:.2f} s | | |")
    is_met = True
    for name in OURS:
        small, large = seconds[name, SMALL], seconds[name, LARGE]
        ratio, growth = large / seconds[PEER, LARGE], large / small
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {ratio:.2f} | {growth:.1f}× |")
        is_met = is_met and ratio <= 1 and growth <= 12
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
