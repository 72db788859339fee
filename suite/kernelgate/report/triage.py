"""Sorts the cases of a comparison into those that a reader must look at, and the rest."""

import re
from collections import Counter
from collections.abc import Iterable

from kernelgate.judge.comparison import BLIND_SPOT, Comparison, hidden_slowdown
from kernelgate.judge.losses import likely_losses
from kernelgate.judge.model import CaseComparison, Evidence, Verdict
from kernelgate.results.model import Status

WAIVED = "waived"
REMOVED = "removed"
# An inconclusive case is shown by that word only where it keeps the gate from passing.
LOOKS_WORSE = "looks worse"
LOOKS_FINE = "looks fine"
NOT_JUDGED = "not judged"

_ORDER = (
    *(Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING, WAIVED, REMOVED),
    *(LOOKS_WORSE, Verdict.INCONCLUSIVE, Verdict.IMPROVED, Verdict.REDEFINED, Verdict.NEW),
    *(Verdict.SKIPPED, NOT_JUDGED, LOOKS_FINE, Verdict.UNCHANGED, Verdict.UNAFFECTED),
)
_ARGUMENTS = re.compile(r"(?<=.)[/\[(<].*|(?<=.)(_\d+)+$", re.DOTALL)
# A pytest name begins with a path, whose slashes start no argument.
_PYTEST_FILE = re.compile(r"[^\[(<]*?\.py::")


def standing(case: CaseComparison, comparison: Comparison) -> str:
    """Return the verdict as people are shown it: one that does not count must not look alarming."""
    if case.excuse:
        return REMOVED if case.verdict in (Verdict.MISSING, Verdict.SKIPPED) else WAIVED
    if case.verdict is not Verdict.INCONCLUSIVE:
        return case.verdict
    if likely_losses(case):
        return LOOKS_WORSE
    if comparison.incomparable or blocks_a_pass(case, comparison):
        return case.verdict
    return LOOKS_FINE if case.interval else NOT_JUDGED


def count_standings(cases: Iterable[CaseComparison], comparison: Comparison) -> dict[str, int]:
    """Count the cases by their standing, worst first."""
    counts = Counter(standing(case, comparison) for case in cases)
    return {name: counts[name] for name in _ORDER if counts[name]}


def needs_attention(case: CaseComparison, comparison: Comparison) -> bool:
    """Tell whether the case fails the gate, looks worse, or has stopped being checked."""
    if case.excuse:
        return case.verdict is Verdict.REGRESSED
    match case.verdict:
        case Verdict.INCONCLUSIVE:
            return bool(likely_losses(case)) or blocks_a_pass(case, comparison)
        case Verdict.SKIPPED:
            return is_newly_skipped(case)
        case Verdict.NEW:  # It was repaired, so only the old side's failure kept it from a verdict.
            return case.old is not None and case.old.status is Status.ERROR
    return case.verdict in (Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING, Verdict.REDEFINED)


def blocks_a_pass(case: CaseComparison, comparison: Comparison) -> bool:
    """Tell whether an inconclusive case would by itself give the exit status 3."""
    is_blind = case.evidence is not Evidence.SINGLE and hidden_slowdown(case) >= BLIND_SPOT
    return comparison.strict or is_blind


def is_newly_skipped(case: CaseComparison) -> bool:
    return case.old is not None and case.old.status is not Status.SKIPPED


def family_of(name: str) -> str:
    """Return the name without its arguments."""
    file = _PYTEST_FILE.match(name)
    start = file.end() if file else 0
    return name[:start] + _ARGUMENTS.sub("", name[start:], count=1)
