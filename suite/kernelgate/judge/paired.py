"""The one rule that decides a case from its pairs, and says what the next pair should measure.

`compare`, `bisect`, `calibrate` and the simulation all call it.
"""

import dataclasses
import enum
import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kernelgate.judge import intervals
from kernelgate.judge.comparison import BLIND_SPOT
from kernelgate.judge.model import Verdict
from kernelgate.judge.pairs import Pair
from kernelgate.judge.policy import DEFAULT_THRESHOLD
from kernelgate.results import quantities
from kernelgate.results.model import Interval
from kernelgate.results.quantities import CPU_TIME, LEAK, MEMORY, TIME, TRACED_MEMORY

# Verdicts are drawn only at these counts of pairs, and the false-alarm rate is shared among them.
LOOKS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
# Up to here an undecided case goes on whatever the budget, and whichever way it leans.
SURE_PAIRS = 6
# These warn once they have surely doubled, unless the settings gate them.
IMPORT_QUANTITIES = (quantities.IMPORT, quantities.IMPORT_MEMORY, quantities.SUITE_IMPORT)
WARNING_QUANTITIES = (
    *IMPORT_QUANTITIES,
    quantities.COMPILE,
    quantities.SETUP,
    quantities.FIRST_CALL,
    LEAK,
)
MEMORY_QUANTITIES = (MEMORY, TRACED_MEMORY)

_RED_RUN_RATE = 0.01
_MOST_PAIRS_BY_DEFAULT = 48
_WARNING_THRESHOLD = 1.0
# Up to here memory that looks worse goes on, and a slowdown must be ruled out at 99%.
_PATIENCE_PAIRS = 8
# A 95% interval is about this much of a 99% one.
_NARROWER = 0.7
# A case that is truly slower nearly always looks it, so this costs detection a point or two.
_NARROWER_IF_COSTLY = 0.5
# Until a pass can rule out this much, a costly case is pursued like any other.
_COSTLY_BLIND_SPOT = 0.2
# Slow slices must add this much, in share and in time, before a case is watched for longer.
_RARE_COST_SHARE = 0.1
_RARE_COST_SECONDS = 0.01


class View(enum.Enum):
    """Which of a pair's log-ratios of time was judged."""

    TYPICAL = enum.auto()
    TOTAL = enum.auto()
    CPU = enum.auto()


@dataclass(frozen=True)
class Criteria:
    threshold: float
    case_count: int = 1  # of the whole suite, over all shards
    gated: Collection[str] = ()  # of WARNING_QUANTITIES
    strict: bool = False
    costly: bool = False  # Expensive to measure: stop once a regression is ruled out.
    quick: bool = False  # Two more pairs cost less than starting their workers.

    def threshold_for(self, quantity: str) -> float:
        return _WARNING_THRESHOLD if quantity in WARNING_QUANTITIES else self.threshold

    def is_gated(self, quantity: str) -> bool:
        return quantity in self.gated or quantity not in (CPU_TIME, *WARNING_QUANTITIES)

    def looks(self) -> list[int]:
        """Return the counts of pairs to look at. A finer threshold needs more of them."""
        most = _MOST_PAIRS_BY_DEFAULT * max(1, DEFAULT_THRESHOLD / max(self.threshold, 1e-9))
        return [pairs for pairs in LOOKS if pairs <= most * 1.1]


@dataclass(frozen=True)
class Finding:
    """The verdict on one quantity. Its interval is turned so that more is worse."""

    verdict: Verdict
    interval: Interval
    pairs: int
    counts: bool  # towards the case's verdict
    wants_more: bool


@dataclass(frozen=True)
class Decision:
    findings: Mapping[str, Finding]
    view: View = View.TYPICAL
    wants_more: bool = False

    @property
    def regressed(self) -> list[str]:
        """Return the quantities that got worse, whether they fail the case or warn."""
        worse = (
            name for name, finding in self.findings.items() if finding.verdict is Verdict.REGRESSED
        )
        return [name for name in worse if name in WARNING_QUANTITIES or self.findings[name].counts]

    @property
    def culprit(self) -> str:
        """Return the first quantity that fails the case, if any does."""
        return next((name for name in self.regressed if self.findings[name].counts), "")

    @property
    def verdict(self) -> Verdict:
        """A case is as good as its time, unless another gated quantity is worse or undecided."""
        verdicts = [finding.verdict for finding in self.findings.values() if finding.counts]
        for verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE):
            if verdict in verdicts:
                return verdict
        if TIME in self.findings:
            return self.findings[TIME].verdict
        return Verdict.IMPROVED if Verdict.IMPROVED in verdicts else Verdict.UNCHANGED


def decide(pairs: Sequence[Pair], criteria: Criteria) -> Decision:
    """Judge every quantity that the pairs hold.

    The Bonferroni correction splits the 1% of runs that may go red over cases and looks. Time
    gets half of a case's share, and its other gated quantities the rest. Warnings have 1% too.
    """
    names = list(dict.fromkeys(name for pair in pairs for name in pair.log_ratios))
    rivals = sum(criteria.is_gated(name) and name != TIME for name in names)
    case_rate = _RED_RUN_RATE / max(1, criteria.case_count)
    findings, view = {}, View.TYPICAL
    for name in names:
        if name == TIME:
            findings[name], view = _judge_time(pairs, criteria, case_rate / (2 if rivals else 1))
        else:
            share = 2 * rivals if criteria.is_gated(name) else len(WARNING_QUANTITIES)
            findings[name] = _judge(name, evidence_on(name, pairs), criteria, case_rate / share)
    if TIME in findings and TRACED_MEMORY in findings:
        findings[TRACED_MEMORY] = _beside_time(findings[TRACED_MEMORY], findings[TIME], criteria)
    if Decision(findings).culprit:
        # The gate is red already. Other quantities go on only to be named beside the first.
        wants_more = len(pairs) < _PATIENCE_PAIRS and any(
            finding.wants_more and finding.interval.ratio > 1 + criteria.threshold_for(name)
            for name, finding in findings.items()
        )
    else:
        wants_more = any(finding.wants_more for finding in findings.values())
    return Decision(findings, view, wants_more and len(pairs) < criteria.looks()[-1])


def needs_long_pair(pairs: Sequence[Pair], criteria: Criteria) -> bool:
    """One long pair screens every case. More follow if it met a rare cost or a leak."""
    leaks = evidence_on(LEAK, pairs)
    leaking = bool(leaks) and statistics.median_low(leaks) > math.log1p(_WARNING_THRESHOLD)
    return not pairs or leaking or _has_rare_costs(pairs, criteria.threshold)


def is_in_doubt(pairs: Sequence[Pair], criteria: Criteria) -> bool:
    """Tell whether a case looks slower so far, or has been measured on past its first look."""
    return _looks_slower(pairs, criteria.threshold) or len(pairs) >= LOOKS[0]


def needs_memory(pairs: Sequence[Pair], criteria: Criteria) -> bool:
    """Tracing slows an iteration many times over, so it ends once the sides plainly agree."""
    values = [value for name in MEMORY_QUANTITIES for value in evidence_on(name, pairs)]
    return any(abs(value) > math.log1p(criteria.threshold) for value in values)


def evidence_on(quantity: str, pairs: Sequence[Pair]) -> list[float]:
    """Return the log-ratios that bear on a quantity."""
    if quantity == LEAK:  # in a short pair, a cache that is still filling looks like one
        pairs = [pair for pair in pairs if pair.long]
    elif quantity in WARNING_QUANTITIES:  # the first processes fill the caches on disk
        pairs = pairs[1:] or pairs
    return [pair.log_ratios[quantity] for pair in pairs if quantity in pair.log_ratios]


def _beside_time(traced: Finding, time: Finding, criteria: Criteria) -> Finding:
    """A faster case may take a little more memory. Past 3 MiB, its peak memory fails it."""
    if traced.verdict not in (Verdict.REGRESSED, Verdict.INCONCLUSIVE):
        return traced
    if time.verdict is Verdict.IMPROVED:
        return dataclasses.replace(traced, counts=False, wants_more=False)
    looks_faster = time.interval.ratio < 1 / (1 + criteria.threshold)
    if looks_faster and traced.verdict is Verdict.REGRESSED:
        return dataclasses.replace(traced, verdict=Verdict.INCONCLUSIVE, wants_more=True)
    return traced


def _judge_time(pairs: Sequence[Pair], criteria: Criteria, rate: float) -> tuple[Finding, View]:
    """Judge by the typical slice's wall time, unless another view of the pairs knows better."""
    pairs = [pair for pair in pairs if TIME in pair.log_ratios]
    if _has_rare_costs(pairs, criteria.threshold):
        return _judge(TIME, [pair.total for pair in pairs if pair.long], criteria, rate), View.TOTAL
    typical = evidence_on(TIME, pairs)
    finding = _judge(TIME, typical, criteria, rate)
    if len(pairs) < 2 or finding.verdict is Verdict.REGRESSED:
        return finding, View.TYPICAL
    totals = [pair.total for pair in pairs]
    if intervals.reveals_rare_costs(totals, typical, criteria.threshold):
        return _judge(TIME, totals, criteria, rate), View.TOTAL
    # On crowded cores the wall time of threads spreads by 25% from pair to pair, and their CPU
    # time by 3%. That settles a case which the wall time leaves open and does not contradict.
    by_cpu = [
        wall if pair.crowded_cpu is None else pair.crowded_cpu
        for wall, pair in zip(typical, pairs, strict=True)
    ]
    is_open = finding.verdict is Verdict.INCONCLUSIVE
    if is_open and by_cpu != typical and intervals.agree_within_noise(typical, by_cpu):
        return _judge(TIME, by_cpu, criteria, rate), View.CPU
    return finding, View.TYPICAL


def _looks_slower(pairs: Sequence[Pair], threshold: float) -> bool:
    times = evidence_on(TIME, pairs)
    return bool(times) and statistics.median(times) > math.log1p(threshold)


def _has_rare_costs(pairs: Sequence[Pair], threshold: float) -> bool:
    """Return whether the mean ratio disagrees with the median ratio in most long pairs."""
    long = [pair for pair in pairs if pair.long and TIME in pair.log_ratios]
    if not long:
        return False
    gaps = []
    for pair in long:
        gap = pair.total - pair.log_ratios[TIME]
        gaps.append(gap if abs(gap) * pair.watched_seconds > _RARE_COST_SECONDS else 0.0)
    least = math.log1p(max(_RARE_COST_SHARE, threshold))
    # A cost that only the old side saved up matters if the new side now pays it bit by bit.
    return statistics.median_low(gaps) > least or (
        _looks_slower(pairs, threshold) and statistics.median_high(gaps) < -least
    )


def _judge(name: str, values: Sequence[float], criteria: Criteria, rate: float) -> Finding:
    threshold, count = criteria.threshold_for(name), len(values)
    if count < 2:
        ratio = intervals.ratio_of(sum(values))
        counts = name == TIME or (criteria.is_gated(name) and ratio > 1 + threshold)
        if not counts and not any(values):  # the sides agreed, so no second pair was asked for
            return Finding(Verdict.UNCHANGED, Interval(1, 1, 1), count, False, False)
        return Finding(Verdict.INCONCLUSIVE, Interval(ratio, 0, math.inf), count, counts, counts)
    estimate = intervals.across_pairs(values)
    interval = intervals.interval_of(estimate, threshold, rate / len(criteria.looks()))
    verdict = intervals.verdict_of(interval, threshold)
    # Sizes and counts take few values, so by chance they may hardly vary.
    is_timed = name in (TIME, CPU_TIME, *WARNING_QUANTITIES)
    if verdict is Verdict.REGRESSED and not is_timed and _chance_of_as_many_worse(values) > rate:
        verdict = Verdict.INCONCLUSIVE
    gated = criteria.is_gated(name)
    # A gain is worth a few more pairs, in which it may be proven.
    may_improve = name == TIME and interval.ratio < 1 / (1 + threshold) and count < _PATIENCE_PAIRS
    if verdict is not Verdict.INCONCLUSIVE or (name == CPU_TIME and not gated):
        return Finding(
            verdict, interval, count, gated, may_improve and verdict is Verdict.UNCHANGED
        )

    if name in (*MEMORY_QUANTITIES, *WARNING_QUANTITIES):
        # Iterations of unequal size make these scatter. That alone must not hold up a pass.
        looks_worse = statistics.median_low(values) > math.log1p(threshold)
        is_worse = looks_worse and not intervals.agree_within_noise(values, [0.0, 0.0])
        patient = count < _PATIENCE_PAIRS or (is_worse and (gated or count < 2 * _PATIENCE_PAIRS))
        return Finding(verdict, interval, count, gated and is_worse, looks_worse and patient)
    # More pairs could change the outcome only if it looks slower, or could hide twice that much.
    reach = interval.high
    if criteria.costly and reach < 1 + _COSTLY_BLIND_SPOT:
        reach = interval.ratio * (interval.high / interval.ratio) ** _NARROWER_IF_COSTLY
    elif count >= _PATIENCE_PAIRS and reach < 1 + BLIND_SPOT:
        reach = interval.ratio * (interval.high / interval.ratio) ** _NARROWER
    matters = interval.ratio > 1 + threshold or reach > 1 + 2 * threshold or criteria.strict
    if not matters and intervals.upper_bound(estimate) <= 1 + threshold:
        return Finding(Verdict.UNCHANGED, interval, count, gated, may_improve)
    is_cheap = count < SURE_PAIRS and (criteria.quick or not criteria.costly)
    return Finding(verdict, interval, count, gated, matters or is_cheap)


def _chance_of_as_many_worse(values: Sequence[float]) -> float:
    """Return the binomial tail for sides that are alike, and that take two values.

    The new one shows the worse value and the old one the better in at most a quarter of the pairs.
    """
    count, worse = len(values), sum(value > 0 for value in values)
    ways = sum(math.comb(count, k) * 3 ** (count - k) for k in range(worse, count + 1))
    return math.ldexp(ways, -2 * count)
