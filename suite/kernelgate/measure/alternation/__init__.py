"""The ways in which sides take turns at one case: `by_slice`, `by_call` and `by_process`.

Each has a `measure(turns, conditions)`, which returns every turn's observations.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from kernelgate.measure.children_memory import ChildrensPeak
from kernelgate.measure.runner import Listing, SideRunner
from kernelgate.worker.protocol import Ended, Reply, Request, Start


class Peer(Protocol):
    """What alternating needs of a worker."""

    def pin(self, cores: Collection[int]) -> None: ...
    def suspend(self) -> None: ...
    def send(self, request: Request) -> None: ...
    def receive(self) -> Reply: ...
    def renew(self) -> bool: ...
    def childrens_peak(self) -> ChildrensPeak: ...


@dataclass(frozen=True)
class Conditions:
    """How one case is to be run in one round."""

    cores: Sequence[int]  # all that are usable; the case gets the first `threads`
    threads: int = 1
    seconds: float = 0.0  # the least time for which each side is watched
    verifying: bool = False
    tracing: bool = False  # memory
    background: bool = False  # its threads or children are known to work between slices
    crowded: bool = False  # other programs were using its cores before it began
    narrows: bool = False  # to one core, unless a side's first call uses threads or children
    once: bool = False  # only the first call is made
    slow: bool = False  # an earlier round found its calls slow, even when warm


@dataclass
class Turn:
    """One side's part in a case."""

    runner: SideRunner
    worker: Peer
    listing: Listing
    slowdown: float = 0.0  # calibration's extra work, as a fraction
    ended: Ended | None = None  # the worker's last reply, once the case is over

    def start(self, conditions: Conditions) -> None:
        self.worker.send(Start(conditions.threads, conditions.verifying))
