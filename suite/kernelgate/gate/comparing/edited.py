"""Judges the cases of asv and pytest suites whose benchmarks were edited.

They have no version to raise, so today's benchmark is run on the old source to see what is left.
"""

import dataclasses
import re
from collections.abc import Callable

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import CaseLog
from kernelgate.gate.comparing.causes import changed_trees, suite_trees_of, with_todays_suites
from kernelgate.gate.comparing.paired import PairedRun, measure_pairs
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.model import Verdict
from kernelgate.measure.side import Side
from kernelgate.replay.trees import is_within
from kernelgate.settings.project import Project


def rejudge_edited(
    paired: PairedRun,
    project: Project,
    old: Side,
    new: Side,
    request: Request,
    monitor: Monitor,
    in_old_environment: Callable[[Side], Side] | None = None,
) -> PairedRun:
    """Return `paired`, with each edited case either redefined or judged by today's code alone."""
    suite_trees, changed = suite_trees_of(old), changed_trees(old, new)
    edited = [log.task.name for log in paired.logs if _is_edited(log, paired, suite_trees)]
    if not edited or changed.isdisjoint(suite_trees):
        return paired
    if changed <= suite_trees and not paired.read_changed_data and not in_old_environment:
        return dataclasses.replace(paired, redefined=frozenset(edited))

    monitor.announce("Running today's version of the edited benchmarks on the old source")
    pattern = f"^(?:{'|'.join(map(re.escape, edited))})$"
    again = Request(pattern, strict=request.strict, budget_seconds=request.budget_seconds / 4)
    try:
        side = with_todays_suites(project, old, new)
        side = in_old_environment(side) if in_old_environment else side
        second = measure_pairs(project, side, new, again, Monitor())
    except KernelgateError:  # today's suite may need today's source
        return paired
    logs = {log.task.name: log for log in second.logs if log.pairs and log.task.name in edited}
    slower = {
        name: second.decisions[name]
        for name in logs
        if second.decisions[name].verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE)
    }
    return dataclasses.replace(
        paired,
        logs=[logs[log.task.name] if log.task.name in slower else log for log in paired.logs],
        decisions={**paired.decisions, **slower},
        redefined=frozenset(logs.keys() - slower.keys()),
        rejudged=frozenset(slower),
    )


def _is_edited(log: CaseLog, paired: PairedRun, suite_trees: set[str]) -> bool:
    """A regression is suspect too, since the edit may lie in a helper, a fixture or data."""
    old, new = log.task.listings
    if not (old and new and new.code and log.pairs and is_within(new.file, suite_trees)):
        return False
    return old.code != new.code or paired.decisions[log.task.name].verdict is Verdict.REGRESSED
