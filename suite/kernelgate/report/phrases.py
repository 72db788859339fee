"""What every report says in the same words."""

from collections import Counter

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Verdict
from kernelgate.report.sentences import sentence, sentences
from kernelgate.report.text import printable
from kernelgate.report.units import (
    format_bytes,
    format_count,
    format_metric,
    format_percent,
    format_seconds,
)
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, PEAK_MEMORY, Machine

_NOTABLE_CORRECTION = 1.1

_UNCONFIRMED_BECAUSE = {
    Evidence.STORED: "two stored runs",
    Evidence.FOREIGN: "another tool's samples",
    Evidence.SINGLE: "one number a side",
}


def headline(comparison: Comparison) -> str:
    return " ".join(sentences(comparison.reasons))


def warnings_of(comparison: Comparison) -> list[str]:
    """Return a sentence for each warning, those of the whole comparison first."""
    return [sentence(warning.message) for warning in comparison.warnings] + [
        f"{printable(case.name)}: {sentence(warning.message)}"
        for case in comparison.cases
        for warning in case.warnings
    ]


def is_unconfirmed(case: CaseComparison) -> bool:
    return case.evidence in _UNCONFIRMED_BECAUSE


def unconfirmed_sentence(comparison: Comparison) -> str:
    """Return nothing if every interval comes from paired measurement."""
    used = {case.evidence for case in comparison.cases}
    grounds = [words for evidence, words in _UNCONFIRMED_BECAUSE.items() if evidence in used]
    if not grounds:
        return ""
    return f"unconfirmed: judged from {' or '.join(grounds)}, not measured side by side."


def verdict_counts(comparison: Comparison) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in comparison.cases)
    return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}


def tally(comparison: Comparison) -> str:
    """Count the verdicts, as in "3 compared; 1 regressed, 2 unchanged, 1 new"."""
    compared = sum(case.interval is not None for case in comparison.cases)
    counts = [f"{count} {verdict}" for verdict, count in verdict_counts(comparison).items()]
    return f"{compared} compared" + (f"; {', '.join(counts)}" if counts else "")


def obstacles(comparison: Comparison) -> list[str]:
    """Say what rules out a pass, where the headline does not."""
    reasons = (*comparison.errors, *comparison.incomparable)
    return sentences(reason for reason in reasons if reason not in comparison.reasons)


def old_seconds(case: CaseComparison) -> float | None:
    return case.old.wall_seconds if case.old else None


def new_seconds(case: CaseComparison) -> float | None:
    return case.new.wall_seconds if case.new else None


def grounds(case: CaseComparison) -> str:
    """Give the grounds, as in "12.0 ns → 15.1 ns, threshold 5%, 8 process pairs"."""
    if case.interval is None:
        return ""
    parts = [f"threshold {format_percent(case.threshold)}"]
    if (old := old_seconds(case)) and (new := new_seconds(case)):
        parts.insert(0, f"{format_seconds(old)} → {format_seconds(new)}")
    if case.evidence in _UNCONFIRMED_BECAUSE:
        parts.append(f"unconfirmed ({_UNCONFIRMED_BECAUSE[case.evidence]})")
    elif case.pairs:
        parts.append(f"{case.pairs} process pairs")
    return ", ".join(parts)


def deciding_metrics(case: CaseComparison) -> list[MetricComparison]:
    """Return the metrics that gave the case its verdict, where its time did not."""
    if case.new is not None and case.new.wall_seconds is None:
        return [metric for metric in case.metrics[:1] if metric.verdict is case.verdict]
    if case.verdict is Verdict.INCONCLUSIVE and case.evidence is not Evidence.FOREIGN:
        return [metric for metric in case.metrics if metric.worst_ratio]
    if (
        case.verdict is Verdict.REGRESSED
        and case.interval
        and case.interval.low <= 1 + case.threshold
    ):
        return [metric for metric in case.metrics if metric.verdict is case.verdict]
    return []


def raw_change(metric: MetricComparison) -> str:
    return f"{metric.name} went from {metric.old:.6g} to {metric.new:.6g} {metric.unit}".rstrip()


def remarks(case: CaseComparison) -> list[str]:
    """Give the reasons, cause and excuse, and each judged metric that moved."""
    moved = [item for item in case.metrics if item.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)]
    unmoved = [raw_change(metric) for metric in deciding_metrics(case) if metric not in moved]
    reason = "; ".join(unmoved + sentences(case.reasons))
    said = [reason] if reason else []
    said += [f"{metric_title(item.name)} {item.verdict}: {_old_to_new(item)}" for item in moved]
    old, new = old_seconds(case), new_seconds(case)
    if case.evidence is Evidence.STORED and case.interval and old and new:
        correction = new / old / case.interval.ratio
        if max(correction, 1 / correction) > _NOTABLE_CORRECTION:
            said.append(f"{new / old:.2f} before correcting for the machine's speed")
    if case.cause:
        said.append(f"cause: {sentence(case.cause)}")
    if case.excuse:
        said.append(f"does not count: {sentence(case.excuse)}")
    return said


def unjudged_metrics(case: CaseComparison) -> str:
    """List those without a direction, but not a timed case's rates, which repeat its time."""
    rates = (BYTES_PER_SECOND, ITEMS_PER_SECOND) if new_seconds(case) else ()
    shown = [
        f"{metric_title(metric.name)} {_old_to_new(metric)}"
        for metric in case.metrics
        if metric.verdict is None and metric.name not in rates
    ]
    return f"not judged: {', '.join(shown)}" if shown else ""


def _old_to_new(metric: MetricComparison) -> str:
    old, new = (format_metric(metric.name, side, metric.unit) for side in (metric.old, metric.new))
    return f"{old} → {new}"


def metric_title(name: str) -> str:
    return "peak memory" if name == PEAK_MEMORY else name


def describe_machine(machine: Machine | None) -> str:
    if machine is None:
        return ""
    cores = machine.cores_allowed or machine.cores
    parts = (
        machine.cpu,
        format_count(cores, "core") if cores else "",
        format_bytes(machine.memory_bytes) if machine.memory_bytes else "",
        f"{machine.system} {machine.architecture}".strip(),
    )
    return ", ".join(part for part in parts if part)
