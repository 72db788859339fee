"""Finds the commit that slowed a case, by measuring commits beside a good one."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgate.errors import KernelgateError
from kernelgate.gate.commit_pairs import CommitPairs, IsSettled, Ratio
from kernelgate.gate.request import Monitor
from kernelgate.gate.reverts import possible_reverts
from kernelgate.judge.paired import LOOKS
from kernelgate.report.text import printable
from kernelgate.results.model import Interval
from kernelgate.results.quantities import TIME
from kernelgate.settings.project import Project
from kernelgate.sides.commits import describe, line_between, merged_lines

# Measures the second commit against the first. Raises KernelgateError if either does not run.
Measure = Callable[[str, str, IsSettled], Ratio]
# Given a commit's predecessor, the commit and those after it, names any that may have undone it.
Reverts = Callable[[str, str, Sequence[str]], Sequence[str]]

_MOST_PAIRS = LOOKS[5]
_LEAST_PAIRS_TO_CONFIRM = LOOKS[1]
_ATTEMPTS = 2  # one wrong turn sends a binary search astray for good
# After a suspect, this many of its possible reverts are measured, and as many other commits.
_LATER_PROBES = 4
# A commit that takes back less of a slowdown than this leaves its cause to blame for the rest.
_REVERTED_SHARE = 0.8


class NotSlower(KernelgateError):
    """There is no slowdown between the two ends to look for."""


@dataclass(frozen=True)
class Probe:
    """What was learnt of one commit. The interval is its time over the good commit's."""

    commit: str
    verdict: Literal["good", "bad", "skipped"]
    interval: Interval | None = None
    reason: str = ""


@dataclass(frozen=True)
class Culprit:
    # Oldest first. There are several if all but the last do not run, so any may be guilty.
    suspects: tuple[str, ...]
    last_good: str
    interval: Interval  # the last suspect against `last_good`, measured afresh
    whole: Interval  # the bad end against the good end
    by_own_versions: bool = False  # `interval` is of two versions of the benchmark
    reverted_by: str = ""  # this later commit took the slowdown back, and no other cause was found

    @property
    def confirmed(self) -> bool:
        return self.interval.low > 1

    @property
    def is_conclusive(self) -> bool:
        return self.confirmed and len(self.suspects) == 1 and not self.reverted_by


def find_culprit(
    project: Project,
    name: str,
    quantity: str,
    good: str,
    bad: str,
    threshold: float,
    monitor: Monitor,
    report: Callable[[Probe], None],
) -> Culprit:
    """Search the first parents from `good` to `bad`, and then any merge that is to blame."""
    line = line_between(project, good, bad)
    measure = CommitPairs(project, name, quantity, threshold, latest=line[-1]).measure
    reverts = functools.partial(possible_reverts, project.root)

    def search(commits: list[str]) -> Culprit:
        first = printable(describe(project, commits[0]))
        subject = "times are" if quantity == TIME else f"losses in {printable(quantity)} are"
        monitor.announce(f"Searching {len(commits) - 1} commit(s); {subject} against {first}")
        return bisect(commits, measure, threshold, report, quantity, reverts)

    def search_merged(merge: Culprit) -> Culprit | None:
        lines = merged_lines(project, merge.suspects[0], merge.last_good)
        for line in lines:
            try:
                inner = search(line)
            except NotSlower:
                continue
            except KernelgateError as error:
                monitor.announce(f"The merged branch cannot be searched: {error}")
                return None
            return inner if inner.confirmed else None
        if lines:
            worse = "slower" if quantity == TIME else "worse"
            monitor.announce(f"The branch is not {worse} by itself, so the merge is to blame.")
        return None

    culprit = search(line)
    while culprit.is_conclusive and (inner := search_merged(culprit)):
        culprit = dataclasses.replace(inner, whole=culprit.whole)
    return culprit


def bisect(
    commits: Sequence[str],
    measure: Measure,
    threshold: float,
    report: Callable[[Probe], None],
    quantity: str = TIME,
    reverts: Reverts = lambda before, commit, later: (),
) -> Culprit:
    """Search `commits`, which run from the good one to the bad one.

    A commit is bad if it has more than half of the whole slowdown. Asking that, and not whether
    it is beyond the threshold, leaves equal room for noise on either side.
    """
    is_settled = _clear_of(1 + threshold, _LEAST_PAIRS_TO_CONFIRM)
    whole = measure(commits[0], commits[-1], is_settled).interval
    if whole.low <= 1 or whole.ratio <= 1 + threshold:
        loss = f"takes {whole.ratio:.3f} times as long"
        if quantity != TIME:
            loss = f"is {whole.ratio:.3f} times as bad in {printable(quantity)}"
        raise NotSlower(
            f"{commits[-1][:7]} {loss} as {commits[0][:7]} "
            f"({whole.low:.3f} to {whole.high:.3f}), which is not clearly over the threshold of "
            f"{threshold * 100:g}%. Choose an earlier --good or a lower --threshold. Edits that "
            "are not committed, and changes of packages, are found by `kernelgate compare`."
        )
    report(Probe(commits[-1], "bad", whole))
    for _ in range(_ATTEMPTS):
        search = _Search(commits, measure, whole.ratio, report, reverts)
        good, bad = search.last_step()
        step = measure(commits[good], commits[bad], _clear_of(1, _LEAST_PAIRS_TO_CONFIRM))
        suspects = tuple(commits[good + 1 : bad + 1])
        culprit = Culprit(suspects, commits[good], step.interval, whole, step.by_own_versions)
        if culprit.confirmed:
            break
    # If the case is still slow after its revert, another commit slowed it while it was in force.
    if not culprit.confirmed or (revert := search.revert_of(good, bad)) is None:
        return culprit
    if revert - bad > 1:
        with contextlib.suppress(NotSlower):
            inner = bisect(commits[bad:revert], measure, threshold, report, quantity, reverts)
            return dataclasses.replace(inner, whole=whole)
    return dataclasses.replace(culprit, reverted_by=commits[revert])


class _Search:
    """Remembers each commit's ratio to the first one, by its position; None if it does not run."""

    def __init__(
        self,
        commits: Sequence[str],
        measure: Measure,
        whole: float,
        report: Callable[[Probe], None],
        reverts: Reverts,
    ) -> None:
        self._commits = commits
        self._measure = measure
        self._halfway = math.sqrt(whole)
        self._report = report
        self._reverts = reverts
        self._ratios: dict[int, float | None] = {0: 1.0, len(commits) - 1: whole}

    def last_step(self) -> tuple[int, int]:
        """Return the positions of the last good commit, and of the first bad one after it."""
        while True:
            good, bad = self._bounds()
            while (index := self._next_between(good, bad)) is not None:
                self._ratio_at(index)
                good, bad = self._bounds()
            if not self._is_good_again(good, bad):
                return good, bad

    def revert_of(self, good: int, bad: int) -> int | None:
        """Return the position of a commit that took back most of this step."""
        rise = (self._ratios[bad] or 0) - (self._ratios[good] or 0)
        for index in self._possible_reverts(good, bad):
            ratios = self._ratio_at(index - 1), self._ratio_at(index)
            if ratios[0] and ratios[1] and ratios[0] - ratios[1] > _REVERTED_SHARE * rise:
                return index
        return None

    def _is_good_again(self, good: int, bad: int) -> bool:
        """Halving assumes that a slowdown lasts, so later commits are tried to see that it did."""
        likely = self._possible_reverts(good, bad)
        for _ in range(len(likely) + _LATER_PROBES):
            index = likely.pop(0) if likely else self._next_between(bad, len(self._commits))
            if index is None:
                break
            if (ratio := self._ratio_at(index)) is not None and ratio <= self._halfway:
                return True
        return False

    def _possible_reverts(self, good: int, bad: int) -> list[int]:
        commits = self._commits
        found = self._reverts(commits[good], commits[bad], commits[bad + 1 :])
        return [commits.index(commit) for commit in found[:_LATER_PROBES]]

    def _bounds(self) -> tuple[int, int]:
        ran = {index: ratio for index, ratio in self._ratios.items() if ratio is not None}
        good = max(index for index, ratio in ran.items() if ratio <= self._halfway)
        return good, min(index for index in ran if index > good)

    def _next_between(self, first: int, last: int) -> int | None:
        """Broken commits come in stretches, so halve the longest stretch that is still unknown."""
        untried = [index for index in range(first + 1, last) if index not in self._ratios]
        stretch = max(_stretches(untried), key=len, default=None)
        return stretch[len(stretch) // 2] if stretch else None

    def _ratio_at(self, index: int) -> float | None:
        if index not in self._ratios:
            commit = self._commits[index]
            try:
                interval = self._measure(
                    self._commits[0], commit, _clear_of(self._halfway)
                ).interval
            except KernelgateError as error:
                self._ratios[index] = None
                self._report(Probe(commit, "skipped", reason=str(error)))
            else:
                self._ratios[index] = interval.ratio
                is_bad = interval.ratio > self._halfway
                self._report(Probe(commit, "bad" if is_bad else "good", interval))
        return self._ratios[index]


def _stretches(indices: Sequence[int]) -> list[list[int]]:
    by_offset: dict[int, list[int]] = {}
    for position, index in enumerate(indices):
        by_offset.setdefault(index - position, []).append(index)
    return list(by_offset.values())


def _clear_of(boundary: float, least_pairs: int = 0) -> IsSettled:
    """Look until the interval lies on one side of `boundary`, or patience runs out."""

    def is_settled(interval: Interval, pairs: int) -> bool:
        is_clear = not interval.low <= boundary <= interval.high
        return pairs >= _MOST_PAIRS or (is_clear and pairs >= least_pairs)

    return is_settled
