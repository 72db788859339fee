"""A whole comparison, which is everything that any report shows, and its one outcome."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelgate.judge import why
from kernelgate.judge.model import CaseComparison, Caution, Difference, Evidence, Outcome, Verdict
from kernelgate.judge.why import Reason
from kernelgate.results.model import Machine, Selection, Status

# A run whose noise could hide this much is not a pass.
BLIND_SPOT = 0.25
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True)
class Comparison:
    """The outcome follows from the fields, so that the two cannot disagree."""

    cases: tuple[CaseComparison, ...]  # put worst first
    baseline: str = ""  # what each side was, for a reader
    current: str = ""
    differences: tuple[Difference, ...] = ()
    notes: tuple[Reason, ...] = ()  # what was not checked, unused rules, commands that would help
    machine: Machine | None = None  # of the current side
    selection: Selection | None = None
    strict: bool = False
    # These two rule out a pass, whatever the cases say.
    errors: tuple[Reason, ...] = ()
    incomparable: tuple[Reason, ...] = ()
    warnings: tuple[Caution, ...] = ()  # those that belong to no one case
    allow_new: bool = False  # it passes if the baseline has no case yet

    def __post_init__(self) -> None:
        object.__setattr__(self, "cases", tuple(sorted(self.cases, key=_worst_first)))

    @property
    def outcome(self) -> Outcome:
        return self._conclusion[0]

    @property
    def reasons(self) -> Sequence[Reason]:
        """Say why. A pass says how large a slowdown it could have missed, and where."""
        return self._conclusion[1]

    @functools.cached_property
    def _conclusion(self) -> tuple[Outcome, Sequence[Reason]]:
        counted = [case for case in self.cases if not case.excuse]
        compared = [case for case in self.cases if case.evidence]
        regressed = _naming(why.Regressed, _having(Verdict.REGRESSED, counted))
        newly_skipped = [
            case
            for case in _having(Verdict.SKIPPED, counted)
            if case.old is not None and case.old.status is not Status.SKIPPED
        ]
        faults: list[Reason] = [
            *self.errors,
            *_naming(why.Failed, _having(Verdict.FAILED, counted)),
            *_naming(why.WentMissing, _having(Verdict.MISSING, counted)),
            *_naming(why.BecameSkipped, newly_skipped),
        ]
        # A shard may hold only new cases; `merge` asks the question of the whole.
        is_shard = self.selection is not None and self.selection.shard is not None
        unaffected = _naming(why.NotReached, _having(Verdict.UNAFFECTED, counted))
        is_first = self.allow_new and _are_first(self.cases)
        if not (compared or unaffected or is_shard or is_first) and (self.cases or not self.errors):
            faults.append(why.NothingCompared())
        if faults:
            return Outcome.ERROR, faults + regressed
        if regressed:
            return Outcome.REGRESSION, regressed
        if self.incomparable:
            return Outcome.INCONCLUSIVE, self.incomparable

        undecided = _having(Verdict.INCONCLUSIVE, counted)
        if blind := [case for case in undecided if hidden_slowdown(case) >= BLIND_SPOT]:
            return Outcome.INCONCLUSIVE, [why.TooNoisy(BLIND_SPOT, _names(blind))]
        if self.strict and undecided:
            return Outcome.INCONCLUSIVE, _naming(why.NotStrictlyDecided, undecided)
        if is_first:
            return Outcome.PASS, _naming(why.AllNew, _having(Verdict.NEW, self.cases))
        if unaffected and not compared:
            return Outcome.PASS, unaffected
        return Outcome.PASS, _reasons_to_pass(compared) + unaffected


def hidden_slowdown(case: CaseComparison) -> float:
    """Return the largest slowdown that the evidence allows, as a fraction."""
    if case.evidence is Evidence.SINGLE:
        return case.threshold
    if case.interval is None:
        return 0.0
    gated = case.metrics if case.evidence is not Evidence.FOREIGN else ()
    is_rate = any(metric.better == "higher" for metric in case.metrics[:1])
    if case.new is not None and case.new.status is Status.NOT_TIME and is_rate:
        return 1 / max(case.interval.low, 1e-300) - 1
    return max([case.interval.high, *(metric.worst_ratio or 0 for metric in gated)]) - 1


def _are_first(cases: Sequence[CaseComparison]) -> bool:
    """Tell whether some cases ran, and the baseline has none: not even one that was removed."""
    verdicts = {case.verdict for case in cases} - {Verdict.SKIPPED}
    return verdicts == {Verdict.NEW} and all(case.old is None for case in cases)


def _worst_first(case: CaseComparison) -> tuple[int, float]:
    ratio = case.interval.ratio if case.interval else 1.0
    return _RANKS[case.verdict], ratio if case.verdict is Verdict.IMPROVED else -ratio


def _reasons_to_pass(compared: Sequence[CaseComparison]) -> list[Reason]:
    counted = [case for case in compared if not case.excuse]
    waived = len(compared) - len(counted)
    names = _names(counted)
    reasons: list[Reason] = [why.PassedWithWaivers(names, waived) if waived else why.Passed(names)]
    weakest = max(counted, key=hidden_slowdown, default=None)
    if weakest is not None and hidden_slowdown(weakest) > 0:
        reasons.append(why.CouldHaveMissed(hidden_slowdown(weakest), weakest.name))
    if watched := [case.watched_seconds for case in counted if case.watched_seconds]:
        reasons.append(why.Watched(min(watched)))
    return reasons


def _having(verdict: Verdict, cases: Sequence[CaseComparison]) -> list[CaseComparison]:
    return [case for case in cases if case.verdict is verdict]


def _naming(
    kind: Callable[[tuple[str, ...]], Reason], cases: Sequence[CaseComparison]
) -> list[Reason]:
    return [kind(_names(cases))] if cases else []


def _names(cases: Sequence[CaseComparison]) -> tuple[str, ...]:
    return tuple(case.name for case in cases)
