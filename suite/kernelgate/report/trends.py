"""What a history says of the cases of a comparison."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernelgate.history.series import Change, History, Point, RunInfo
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.report import phrases
from kernelgate.report.units import format_change, format_count, format_date

_MOST_STEPS_NAMED = 3
_TINY = 1e-300
_NEAR = 0.25  # as a share of the regression


@dataclass(frozen=True)
class Trends:
    history: History = field(default_factory=lambda: History((), {}))
    changes: Mapping[str, Sequence[Change]] = field(default_factory=dict)  # by case
    problems: Sequence[str] = ()  # why the history is missing, or has gaps

    def slower_since(self, case: CaseComparison) -> str:
        """Say since when the case has been slower than its baseline, if it is."""
        if case.name not in self.changes or case.interval is None or self.history.judged is None:
            return ""
        is_timed = phrases.new_seconds(case) is not None
        word = "slower" if is_timed else "worse"
        if steps := self._steps_behind(case.name, case.interval.ratio):
            named = [
                f"{self._run(step.index)}: {describe_change(self.history, step)}"
                for step in steps[:_MOST_STEPS_NAMED]
            ]
            more = len(steps) - len(named)
            rest = f"; and {format_count(more, 'later step')}" if more else ""
            return f"{word} since {'; more so since '.join(named)}{rest}"
        is_slower = case.interval.low > 1 + case.threshold or not is_timed
        if case.verdict is not Verdict.REGRESSED or not is_slower:
            return ""
        return self._since_by_ratios(case, word)

    def _steps_behind(self, name: str, ratio: float) -> list[Change]:
        """Return the latest steps for the worse that were not undone, and add up to `ratio`.

        Older ones are part of the baseline, so a refresh has accepted them.
        """
        accepted, judged = self._last_with_older_baseline(name), self.history.judged or 0
        recent = [change for change in self.changes[name] if accepted < change.index <= judged]
        standing = [change for change in standing_changes(recent) if 0 < change.ratio < math.inf]
        return standing[len(standing) - _count_explaining(standing, ratio) :]

    def _last_with_older_baseline(self, name: str) -> int:
        """Return the last run that was paired before the judged run's baseline came, or -1."""
        points = [point for point in self.history.series[name] if point.paired_with]
        own = next(
            (point.paired_with for point in points if point.index == self.history.judged), None
        )
        older = itertools.takewhile(lambda point: own and point.paired_with != own, points)
        return max((point.index for point in older), default=-1)

    def _since_by_ratios(self, case: CaseComparison, word: str) -> str:
        """A history too short for a step still shows which of its runs were past the threshold."""
        history, judged = self.history, self.history.judged or 0
        earlier = [point for point in history.series[case.name] if point.index < judged]
        first, accepted = judged, self._last_with_older_baseline(case.name)
        while earlier and earlier[-1].index > accepted and _was_regressed(earlier[-1], case):
            first = earlier.pop().index
        if earlier and (earlier[-1].paired or _progress(earlier[-1], case) is not None):
            span = describe_span(history.entries[earlier[-1].index], history.entries[first])
            doubt = "" if earlier[-1].paired else ", unconfirmed"
            return f"{word} since {self._run(first)}: {span}{doubt}"
        if first < judged:
            return f"{word} since {self._run(first)} at least"
        return f"the history cannot tell since when it has been {word}" if earlier else ""

    def _run(self, index: int) -> str:
        return "this run" if index == self.history.judged else name_run(self.history, index)


NO_TRENDS = Trends()


def trends_of(history: History, changes: Mapping[str, Sequence[Change]]) -> Trends:
    """Return the trends of the cases that `changes` names."""
    problems = []
    if history.unreadable:
        count = format_count(len(history.unreadable), "file")
        problems.append(f"{count} of the history could not be read. {history.unreadable[0]}")
    if not any(point.index != history.judged for name in changes for point in history.series[name]):
        problems.append("The history holds no other run of these cases.")
    return Trends(history, changes, problems)


def standing_changes(changes: Sequence[Change]) -> list[Change]:
    """Return those of one case's steps for the worse that no later step has undone."""
    standing: list[Change] = []
    for change in changes:
        if change.worse:
            standing.append(change)
        else:
            undone = _count_explaining(standing, 1 / max(change.ratio, _TINY))
            del standing[len(standing) - undone :]
    return standing


def name_run(history: History, index: int) -> str:
    entry = history.entries[index]
    return format_date(entry.start_time) or entry.file


def describe_change(history: History, change: Change) -> str:
    """Give the size and the range of commits, as in "+30%, commits 1a2b..3c4d"."""
    span = describe_span(history.entries[change.previous_index], history.entries[change.index])
    return f"{format_change(change.ratio)}, {span}" + ("" if change.confirmed else ", unconfirmed")


def describe_span(before: RunInfo, after: RunInfo) -> str:
    if not (before.commit and after.commit):
        return f"between {before.file} and {after.file}"
    if before.commit == after.commit:
        return f"no new commit: both sides are at {after.commit[:12]}"
    return f"commits {before.commit[:12]}..{after.commit[:12]}"


def _count_explaining(steps: Sequence[Change], ratio: float) -> int:
    """Count the last steps that add up to `ratio`. Each must be more than half needed."""
    left, count = _bounded_log(ratio), 0
    for step in reversed(steps):
        if left / _bounded_log(step.ratio) <= 0.5:
            break
        left -= _bounded_log(step.ratio)
        count += 1
    return count


def _bounded_log(ratio: float) -> float:
    return math.log(min(max(ratio, _TINY), 1 / _TINY))


def _was_regressed(point: Point, case: CaseComparison) -> bool:
    """Go by the estimate, so that one noisy night does not hide the nights before it."""
    if point.paired is None:
        return (_progress(point, case) or 0) > 0.5
    ratio = point.paired.ratio
    return (1 / ratio if point.better == "higher" else ratio) > 1 + case.threshold


def _progress(point: Point, case: CaseComparison) -> float | None:
    """Place a run's time between the baseline's (0) and today's (1), if it is near either."""
    old, new = case.old and case.old.wall_seconds, phrases.new_seconds(case)
    if point.unit or not (old and new and new > old and point.value > 0):
        return None
    share = math.log(point.value / old) / math.log(new / old)
    return share if min(abs(share), abs(share - 1)) < _NEAR else None
