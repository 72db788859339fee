"""The gate's error rates for large suites, by seeded simulation.

Slices are drawn with heavy tails and drift, reduced as the gate reduces them, and judged by its
own rule: `python scripts/calibration/simulate.py`.
"""

import dataclasses
import random
from collections.abc import Callable

import numpy as np

from kernelgate.judge import intervals
from kernelgate.judge.calibration import Rate, rate_of
from kernelgate.judge.comparison import BLIND_SPOT
from kernelgate.judge.model import Verdict
from kernelgate.judge.paired import Criteria, Decision
from kernelgate.judge.pairs import Pair
from kernelgate.judge.policy import DEFAULT_THRESHOLD
from kernelgate.judge.simulation import play_case, slowed
from kernelgate.measure.alternation.by_slice import SLICES
from kernelgate.results.quantities import TIME

RUNS_BY_SUITE_SIZE = {126: 1000, 10_000: 100}
SLOWED_CASES = 2000
# How much two identical processes differ: most cases little, memory-bound ones more.
PROCESS_SPREADS = (0.005, 0.01, 0.01, 0.02, 0.03)
PAIRS_IN_POOL = 40_000


def pool_of_pairs(spread: float, generator: np.random.Generator) -> list[Pair]:
    shape = (PAIRS_IN_POOL, 2 * SLICES)
    drift = np.cumsum(generator.normal(0, 0.02, shape), axis=1)
    jitter = 0.02 * generator.standard_t(3, shape)
    stalls = (generator.random(shape) < 0.05) * generator.exponential(1, shape)
    processes = np.tile(spread * generator.standard_t(3, (PAIRS_IN_POOL, 2)), SLICES)
    seconds = np.exp(drift + jitter + stalls + processes).tolist()
    sides = ((pair[::2], pair[1::2]) for pair in seconds)
    return [
        Pair({TIME: intervals.within_pair(*it)}, intervals.of_totals(*it), None, SLICES / 1000)
        for it in sides
    ]


def player(seed: int) -> Callable[[float, int], Decision]:
    generator, chooser = np.random.default_rng(seed), random.Random(seed)
    pools = [pool_of_pairs(spread, generator) for spread in PROCESS_SPREADS]

    def play(slowdown: float, suite_size: int) -> Decision:
        pool = chooser.choice(pools)

        def draw(long: bool) -> Pair:
            return dataclasses.replace(slowed(chooser.choice(pool), slowdown), long=long)

        return play_case(draw, Criteria(DEFAULT_THRESHOLD, suite_size))

    return play


def is_blind(case: Decision) -> bool:
    high = case.findings[TIME].interval.high
    return case.verdict is Verdict.INCONCLUSIVE and high >= 1 + BLIND_SPOT


def cell(rate: Rate) -> str:
    return f"{rate.count}/{rate.total} ({rate.low:.1%} to {rate.high:.1%})"


def main() -> None:
    play = player(seed=1)
    print("| Cases | Unchanged runs that exit 1 | that exit 3 | 10% is named | 25% is named |")
    print("|---|---|---|---|---|")
    for size, runs in RUNS_BY_SUITE_SIZE.items():
        red, blind = [], []
        for _ in range(runs):
            cases = [play(0, size) for _ in range(size)]
            red.append(any(case.verdict is Verdict.REGRESSED for case in cases))
            blind.append(any(map(is_blind, cases)))
        named = [
            [play(slowdown, size).verdict is Verdict.REGRESSED for _ in range(SLOWED_CASES)]
            for slowdown in (0.10, 0.25)
        ]
        cells = [cell(rate_of(hits)) for hits in (red, blind, *named)]
        print(f"| {size:,} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
