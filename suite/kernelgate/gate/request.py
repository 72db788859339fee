"""What the user asked a flow to do, and how a flow tells of its progress."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.cases.paths import without_folders
from kernelgate.judge.comparison import Comparison
from kernelgate.results.model import Run

# A change to shared code leaves every case undecided at once, so the budget grows with the suite.
LEAST_BUDGET_SECONDS, BUDGET_SECONDS_PER_CASE = 120.0, 2.0


@dataclass(frozen=True)
class Request:
    pattern: str = ""
    tags: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    cost_seconds: Mapping[str, float] = field(default_factory=dict)  # divides the shards
    own_suites: bool = False  # --suite replaced the configured ones
    changed_only: bool = False  # leave out the cases that no edit can reach
    strict: bool = False
    explain: bool = False  # profile the regressions
    budget_seconds: float | None = None  # for pairs beyond the first look
    ignore_machine: bool = False
    replay_python: bool = False
    old_python: Path | None = None  # the old side's interpreter, which is used as it is
    slowdown: float = 0.0  # calibration: extra work in every case of the new side
    jobs: int | None = None  # batches at once on this machine; by default, what is safe
    cluster: str = ""  # the address of a Dask scheduler, whose workers then run the batches
    command: tuple[str, ...] = ()  # repeats this comparison, given a selection

    def budget_for(self, case_count: int) -> float:
        if self.budget_seconds is not None:
            return self.budget_seconds
        return max(LEAST_BUDGET_SECONDS, BUDGET_SECONDS_PER_CASE * case_count)

    def command_for(self, name: str) -> str:
        if not self.command:
            return ""
        # Not re.escape: it also escapes spaces and hyphens, which makes names hard to read.
        pattern = "".join("\\" + c if c in r"\.^$*+?{}[]|()" else c for c in name)
        return shlex.join([*map(without_folders, self.command), "--benchmarks", f"^{pattern}$"])


class Monitor:
    """Hears how a flow is getting on. This one ignores it all."""

    def announce(self, activity: str) -> None:
        """Something slow and of unknown length begins."""

    def begin(self, title: str, steps: int) -> None:
        """Measuring begins."""

    def step(self, name: str, seconds_left: float | None = None) -> None:
        """One case has been measured once more."""

    def compiling(self) -> None:
        """The next step waits for a compiler."""

    def offer(self, results_so_far: Callable[[], Run]) -> None:
        """A chance to save what is finished. The latest offer always gives all of it."""

    def decided(self, comparison: Comparison, run: Run) -> None:
        """This is the verdict to report, should the flow get no further."""


class Unsaved(Monitor):
    """Passes on the progress of an experiment whose results are not the run's own."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def announce(self, activity: str) -> None:
        self._monitor.announce(activity)

    def begin(self, title: str, steps: int) -> None:
        self._monitor.begin(title, steps)

    def step(self, name: str, seconds_left: float | None = None) -> None:
        self._monitor.step(name, seconds_left)

    def compiling(self) -> None:
        self._monitor.compiling()
