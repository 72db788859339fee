"""When a paired comparison looks at its data, and which cases get more pairs."""

from kernelgate.judge.model import CaseComparison, Verdict

# Verdicts are drawn only at these counts of pairs, and the false-alarm rate is shared among them.
LOOKS = (6, 8, 12, 16, 24, 32, 48)
# Up to here every inconclusive case goes on; beyond, only one that looks slower than its
# threshold, or could hide twice that.
_PATIENCE_PAIRS = 12
_RED_RUN_RATE = 0.01


def false_alarm_rate(case_count: int) -> float:
    """One case's share, at one look, of the 1 in 100 unchanged runs that may go red."""
    return _RED_RUN_RATE / max(1, case_count) / len(LOOKS)


def needs_more_pairs(case: CaseComparison, *, strict: bool) -> bool:
    if case.verdict is not Verdict.INCONCLUSIVE or case.excuse or not case.pairs:
        return False
    if strict or case.pairs < _PATIENCE_PAIRS or case.interval is None:
        return True
    return case.interval.ratio > 1 + case.threshold or case.interval.high > 1 + 2 * case.threshold
