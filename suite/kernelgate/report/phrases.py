"""What every report says in the same words."""

import dataclasses
import re
from collections import Counter

from kernelgate.judge.model import CaseComparison, Comparison, Evidence, MetricComparison, Verdict
from kernelgate.report.units import (
    format_bytes,
    format_count,
    format_metric,
    format_percent,
    format_seconds,
)
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, PEAK_MEMORY, Machine

# Terminals obey control characters, and XML and UTF-8 cannot hold some of these at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")

_NOTABLE_CORRECTION = 1.1

_UNCONFIRMED_BECAUSE = {
    Evidence.STORED: "two stored runs",
    Evidence.FOREIGN: "another tool's samples",
    Evidence.SINGLE: "one number a side",
}


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled as Python would."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.splitlines()]


def with_printable_names(comparison: Comparison) -> Comparison:
    """Its sentences may have several lines, but a line break in a name must not start one."""
    names = [case.name for case in comparison.cases if not case.name.isprintable()]
    if not names:
        return comparison
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def spelled(sentence: str) -> str:
        return pattern.sub(lambda name: printable(name[0]), sentence)

    return dataclasses.replace(
        comparison,
        reason=spelled(comparison.reason),
        notes=tuple(map(spelled, comparison.notes)),
        errors=tuple(map(spelled, comparison.errors)),
        incomparable=tuple(map(spelled, comparison.incomparable)),
        differences=tuple(
            dataclasses.replace(item, subject=spelled(item.subject))
            for item in comparison.differences
        ),
    )


def is_unconfirmed(case: CaseComparison) -> bool:
    return case.evidence in _UNCONFIRMED_BECAUSE


def unconfirmed_sentence(comparison: Comparison) -> str:
    """Empty if every interval comes from paired measurement."""
    used = {case.evidence for case in comparison.cases}
    grounds = [words for evidence, words in _UNCONFIRMED_BECAUSE.items() if evidence in used]
    if not grounds:
        return ""
    return f"unconfirmed: judged from {' or '.join(grounds)}, not measured side by side."


def verdict_counts(comparison: Comparison) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in comparison.cases)
    return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}


def tally(comparison: Comparison) -> str:
    """Such as "3 compared; 1 regressed, 2 unchanged, 1 new"."""
    compared = sum(case.interval is not None for case in comparison.cases)
    counts = [f"{count} {verdict}" for verdict, count in verdict_counts(comparison).items()]
    return f"{compared} compared" + (f"; {', '.join(counts)}" if counts else "")


def obstacles(comparison: Comparison) -> list[str]:
    """What rules out a pass, where the outcome's own sentence does not say it."""
    sentences = (*comparison.errors, *comparison.incomparable)
    return [sentence for sentence in sentences if sentence not in comparison.reason]


def old_seconds(case: CaseComparison) -> float | None:
    return case.old.wall_seconds if case.old else None


def new_seconds(case: CaseComparison) -> float | None:
    return case.new.wall_seconds if case.new else None


def grounds(case: CaseComparison) -> str:
    """Such as "12.0 ns → 15.1 ns, threshold 5%, 8 process pairs"."""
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


def remarks(case: CaseComparison) -> list[str]:
    """The reason, cause and excuse, and each judged metric that moved."""
    moved = [item for item in case.metrics if item.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)]
    # The reason gives the same figures, but raw.
    repeats = tuple(f"{metric.name} went from " for metric in moved)
    reason = "; ".join(part for part in case.reason.split("; ") if not part.startswith(repeats))
    said = [reason] if reason else []
    said += [f"{metric_title(item.name)} {item.verdict}: {_old_to_new(item)}" for item in moved]
    old, new = old_seconds(case), new_seconds(case)
    if case.evidence is Evidence.STORED and case.interval and old and new:
        correction = new / old / case.interval.ratio
        if max(correction, 1 / correction) > _NOTABLE_CORRECTION:
            said.append(f"{new / old:.2f} before correcting for the machine's speed")
    if case.cause:
        said.append(f"cause: {case.cause}")
    if case.excuse:
        said.append(f"does not count: {case.excuse}")
    return said


def unjudged_metrics(case: CaseComparison) -> str:
    """Such as "not judged: score 100 → 33". A timed case's own rates only repeat its time."""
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
