"""Alternating slices of our loop and of each setting of its peer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from scripts.versus import VersusError
from scripts.versus.figures import Cost, Trial

Loop = Callable[[int, int, int], Cost]
"""From the iterations, the untimed iterations before them and the turn, the cost of one."""

# Long enough to hide the call into a compiled loop, short enough that drift hits all sides alike.
_SLICE_NS = 4e6
# A longer iteration moves more memory than any cache holds, so it needs no warm-up.
_LONGEST_WARMED_NS = 10e6
_HEAT_ROUNDS = 2
# A setting whose best slice in the heats is this many times the fastest one's races no further.
_HOPELESS = 1.5
# A race ends once it has both the rounds and the nanoseconds of any of these.
_ENOUGH = [(8, 0.1e9), (4, 0.5e9), (2, 2e9)]


@dataclass
class _Runner:
    loop: Loop
    iterations: int = 1
    warm_up: int = 0
    costs: list[Cost] = field(default_factory=list)

    def calibrate(self) -> None:
        self.loop(1, 0, 0)  # compiles, and touches memory
        count = 1
        while (each_ns := self.loop(count, 0, 0).wall_ns) * count < _SLICE_NS / 8:
            count *= 8
            if count > 1 << 40:
                raise VersusError("a loop takes no time: its work was optimised away")
        if each_ns < _LONGEST_WARMED_NS:
            each_ns = min(each_ns, self.loop(count, 1, 0).wall_ns)  # in case that slice stalled
            self.iterations = max(1, round(_SLICE_NS / each_ns))
            self.warm_up = max(1, self.iterations // 4)

    def take_turn(self, turn: int) -> float:
        """Time a slice, and return its nanoseconds."""
        self.costs.append(self.loop(self.iterations, self.warm_up, turn))
        return self.costs[-1].wall_ns * self.iterations

    @property
    def best_ns(self) -> float:
        return min(cost.wall_ns for cost in self.costs)


def alternate(our_loop: Loop, settings: Mapping[str, Loop]) -> Trial:
    """Race one pair of processes, and return the typical cost of ours and of each setting."""
    ours, peers = _Runner(our_loop), {name: _Runner(loop) for name, loop in settings.items()}
    runners = [ours, *peers.values()]
    for runner in runners:
        runner.calibrate()
    turn, spent_ns = 0, 0.0
    while not any(turn >= rounds and spent_ns >= total_ns for rounds, total_ns in _ENOUGH):
        if turn == _HEAT_ROUNDS:
            limit_ns = _HOPELESS * min(peer.best_ns for peer in peers.values())
            runners = [ours, *(peer for peer in peers.values() if peer.best_ns <= limit_ns)]
        # The core changes every turn, and the order every second turn, so all four pairings occur.
        order = runners[::-1] if turn // 2 % 2 else runners
        spent_ns += sum(runner.take_turn(turn) for runner in order)
        turn += 1
    paired = {name: _typical(peer.costs, ours.costs) for name, peer in peers.items()}
    return Trial(_typical(ours.costs, ours.costs), paired)


def _typical(costs: list[Cost], ours: list[Cost]) -> Cost:
    """Return our median cost, times the median ratio of slices from the same turn.

    A shared machine flips between speeds, and each side's own median could fall in another.
    """
    ratios = np.divide(costs, ours[: len(costs)])
    typical = np.median(ours, axis=0) * np.median(ratios, axis=0)
    return Cost(*(float(f"{value:.4g}") for value in typical))
