"""Sorts the cases of a comparison into those that a reader must look at, and the rest."""

import re
from collections import Counter
from collections.abc import Iterable

from kernelgate.judge.comparison import BLIND_SPOT, hidden_slowdown
from kernelgate.judge.model import CaseComparison, Evidence, Verdict
from kernelgate.report import phrases
from kernelgate.results.model import Status

WAIVED = "waived"
REMOVED = "removed"

_ORDER = (*tuple(Verdict)[:3], WAIVED, REMOVED, *tuple(Verdict)[3:])
_ARGUMENTS = re.compile(r"(?<=.)[/\[(<].*|(?<=.)(_\d+)+$", re.DOTALL)
# A pytest name begins with a path, whose slashes start no argument.
_PYTEST_FILE = re.compile(r"[^\[(<]*?\.py::")


def standing(case: CaseComparison) -> str:
    """Return the verdict as people are shown it: one that does not count must not look alarming."""
    if not case.excuse:
        return case.verdict
    return REMOVED if case.verdict in (Verdict.MISSING, Verdict.SKIPPED) else WAIVED


def count_standings(cases: Iterable[CaseComparison]) -> dict[str, int]:
    """Count the cases by their standing, worst first."""
    counts = Counter(map(standing, cases))
    return {name: counts[name] for name in _ORDER if counts[name]}


def needs_attention(case: CaseComparison, strict: bool) -> bool:
    """Tell whether the case fails the gate, could hide a slowdown, or has stopped being checked."""
    if case.excuse:
        return case.verdict is Verdict.REGRESSED
    match case.verdict:
        case Verdict.INCONCLUSIVE:
            has_interval = case.interval is not None and case.evidence is not Evidence.SINGLE
            return strict or not has_interval or _may_be_slower(case)
        case Verdict.SKIPPED:
            return is_newly_skipped(case)
        case Verdict.NEW:  # It was repaired, so only the old side's failure kept it from a verdict.
            return case.old is not None and case.old.status is Status.ERROR
    return case.verdict in (Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING, Verdict.REDEFINED)


def _may_be_slower(case: CaseComparison) -> bool:
    hidden = hidden_slowdown(case)
    if case.evidence is Evidence.FOREIGN and case.interval and phrases.new_seconds(case):
        # The allowance for drift alone takes every such interval past the threshold.
        return case.interval.ratio > 1 + case.threshold or hidden >= BLIND_SPOT
    return hidden > case.threshold


def is_newly_skipped(case: CaseComparison) -> bool:
    return case.old is not None and case.old.status is not Status.SKIPPED


def family_of(name: str) -> str:
    """Return the name without its arguments."""
    file = _PYTEST_FILE.match(name)
    start = file.end() if file else 0
    return name[:start] + _ARGUMENTS.sub("", name[start:], count=1)
