"""What every report says in the same words."""

import re
from collections import Counter
from collections.abc import Iterable

from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison, hidden_slowdown
from kernelgate.judge.model import CaseComparison, Evidence, MetricComparison, Outcome, Verdict
from kernelgate.judge.why import Reason
from kernelgate.report import triage
from kernelgate.report.figures import figures_of, metric_title, shown_seconds
from kernelgate.report.sentences import sentence, sentences
from kernelgate.report.text import printable, printable_lines
from kernelgate.report.units import (
    format_bytes,
    format_change,
    format_count,
    format_metric,
    format_percent,
    format_seconds,
)
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, Machine

# Rounding two times to three figures moves their ratio by up to 1%.
_NOTABLE_DISAGREEMENT = 1.03
_MOST_NAMED = 3
_LONGEST_CAUSE = 300
_PLACE_IN_CODE = re.compile(r" \([^()]*:\d+\)$")

_UNCONFIRMED_BECAUSE = {
    Evidence.STORED: "two stored runs",
    Evidence.FOREIGN: "another tool's samples",
    Evidence.SINGLE: "one number a side",
}


def headline(comparison: Comparison) -> str:
    """Say why the outcome is what it is, with the size of each slowdown that is named."""
    cases = {case.name: case for case in comparison.cases}

    def with_sizes(reason: Reason) -> Reason:
        if isinstance(reason, why.Regressed):
            return why.Regressed(tuple(sized_name(cases[name]) for name in reason.names))
        if isinstance(reason, why.TooNoisy):
            names = reason.names
            sizes = (format_change(1 + hidden_slowdown(cases[name])) for name in names)
            return why.TooNoisy(reason.fraction, tuple(map("{} (up to {})".format, names, sizes)))
        return reason

    return " ".join(sentences(map(with_sizes, comparison.reasons)))


def sized_name(case: CaseComparison) -> str:
    """Return the name with what changed, as in "BM_Sort (+28%)" or "BM_Sort (misses +200%)"."""
    return f"{case.name} ({size})" if (size := size_of(case)) else case.name


def size_of(case: CaseComparison) -> str:
    """Give the change of whatever decided the verdict."""
    figures = figures_of(case)
    if not figures.subject:
        return figures.change
    return f"{figures.subject} {figures.change or f'{figures.old} → {figures.new}'}"


def improvements(comparison: Comparison) -> str:
    improved = [sized_name(case) for case in comparison.cases if case.verdict is Verdict.IMPROVED]
    return f"Improved: {_first_few(improved)}." if improved else ""


def suspicions(comparison: Comparison) -> str:
    """Name the cases that look worse in a pass, whose headline would not."""
    worse = [
        sized_name(case)
        for case in comparison.cases
        if triage.standing(case, comparison) == triage.LOOKS_WORSE
    ]
    if not worse or comparison.outcome is not Outcome.PASS:
        return ""
    return f"Looks worse, but is not proven to be: {_first_few(worse)}."


def verdict_cell(case: CaseComparison, comparison: Comparison) -> str:
    """Name the quantity of the row's figures, where a reader would take them for the time's."""
    subject = figures_of(case).subject if new_seconds(case) else ""
    mark = "*" * is_unconfirmed(case)
    return triage.standing(case, comparison) + mark + (f" ({subject})" if subject else "")


def notes_of(comparison: Comparison) -> list[Reason]:
    """Leave out the advice to measure for longer, if no case is the better for it."""
    undecided = (case for case in comparison.cases if case.verdict is Verdict.INCONCLUSIVE)
    matters = any(triage.needs_attention(case, comparison) for case in undecided)
    return [note for note in comparison.notes if matters or not isinstance(note, why.OutOfBudget)]


def waivers_in_use(comparison: Comparison) -> list[str]:
    """Return a sentence for each regression that a waiver lets pass, or for the worst few."""
    waived = [
        f"{printable(sized_name(case))} regressed, and is {sentence(case.excuse)}"
        for case in comparison.cases
        if case.verdict is Verdict.REGRESSED and case.excuse
    ]
    if len(waived) > _MOST_NAMED + 1:
        waived[_MOST_NAMED:] = [f"{len(waived) - _MOST_NAMED} more regressions are waived."]
    return waived


def failure_cause(case: CaseComparison) -> str:
    """Return the first line of a failure without its place, so that like failures are equal."""
    lines = printable_lines("; ".join(sentences(case.reasons)).strip())
    return _PLACE_IN_CODE.sub("", lines[0][:_LONGEST_CAUSE]) if lines else "no reason was given"


def failure_causes(comparison: Comparison) -> list[str]:
    """Return a sentence for each of the commonest reasons for which cases failed."""
    failed = (case for case in comparison.cases if case.verdict is Verdict.FAILED)
    causes = Counter(map(failure_cause, failed))
    common = causes.most_common(_MOST_NAMED)
    said = [f"{format_count(count, 'case')} failed: {cause}" for cause, count in common]
    if others := causes.total() - sum(count for _, count in common):
        said.append(f"{others} more failed for other reasons.")
    return said


def _first_few(names: list[str]) -> str:
    shown = ", ".join(map(printable, names[:_MOST_NAMED]))
    return shown if len(names) <= _MOST_NAMED else f"{shown} and {len(names) - _MOST_NAMED} more"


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


def tally(comparison: Comparison) -> str:
    """Count the verdicts, as in "3 compared; 1 regressed, 2 unchanged, 1 new"."""
    compared = sum(case.interval is not None for case in comparison.cases)
    return "; ".join(filter(None, [f"{compared} compared", counted(comparison.cases, comparison)]))


def counted(cases: Iterable[CaseComparison], comparison: Comparison) -> str:
    counts = triage.count_standings(cases, comparison).items()
    return ", ".join(
        f"{count} {name if count == 1 else name.replace('looks', 'look')}" for name, count in counts
    )


def obstacles(comparison: Comparison) -> list[str]:
    """Say what rules out a pass, where the headline does not."""
    reasons = (*comparison.errors, *comparison.incomparable)
    return sentences(reason for reason in reasons if reason not in comparison.reasons)


def leading_facts(comparison: Comparison) -> list[str]:
    """Return what a reader must know beside the headline, before any list of cases."""
    facts = [*obstacles(comparison), *failure_causes(comparison), *waivers_in_use(comparison)]
    return list(filter(None, [*facts, suspicions(comparison)]))


def old_seconds(case: CaseComparison) -> float | None:
    return case.old.wall_seconds if case.old else None


def new_seconds(case: CaseComparison) -> float | None:
    return case.new.wall_seconds if case.new else None


def grounds(case: CaseComparison) -> str:
    """Give the grounds, as in "12.0 ns → 15.1 ns, threshold 5%, 8 process pairs"."""
    if case.interval is None:
        return ""
    parts = [f"threshold {format_percent(case.threshold)}"]
    old, new = shown_seconds(case)
    if old and new:
        subject = "time " if figures_of(case).subject else ""
        parts.insert(0, f"{subject}{format_seconds(old)} → {format_seconds(new)}")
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
    if metric.unit == "B":
        old, new = (
            format_metric(metric.name, value, metric.unit) for value in (metric.old, metric.new)
        )
        return f"{metric.name} went from {old} to {new}"
    return f"{metric.name} went from {metric.old:.6g} to {metric.new:.6g} {metric.unit}".rstrip()


def remarks(case: CaseComparison) -> list[str]:
    """Give the reasons, cause and excuse, and each judged metric that moved."""
    moved = [item for item in case.metrics if item.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)]
    unmoved = [raw_change(metric) for metric in deciding_metrics(case) if metric not in moved]
    if states_its_metrics(case):
        moved, unmoved = [item for item in moved if item not in deciding_metrics(case)], []
    reason = "; ".join(unmoved + sentences(case.reasons))
    said = [reason] if reason else []
    said += [f"{metric_title(item.name)} {item.verdict}: {_old_to_new(item)}" for item in moved]
    if case.cause:
        said.append(f"cause: {sentence(case.cause)}{_packages_to_blame(case)}")
    if case.excuse:
        said.append(f"does not count: {sentence(case.excuse)}")
    return said


def _packages_to_blame(case: CaseComparison) -> str:
    changes = [
        printable(f"{package.subject} {package.old} → {package.new}") for package in case.packages
    ]
    if len(changes) > 1:
        return f" (one or more of {_first_few(changes)})"
    return f" ({changes[0]})" if changes else ""


def states_its_metrics(case: CaseComparison) -> bool:
    """Return whether the case's reason already gives the deciding metrics."""
    return any(isinstance(reason, why.Joined) for reason in case.reasons)


def why_times_disagree(case: CaseComparison) -> str:
    """Explain the JSON's two medians, if their ratio is not the one that was judged."""
    old, new = old_seconds(case), new_seconds(case)
    if not (case.interval and case.interval.ratio and old and new):
        return ""
    if 1 / _NOTABLE_DISAGREEMENT <= new / old / case.interval.ratio <= _NOTABLE_DISAGREEMENT:
        return ""
    if case.evidence is not Evidence.PAIRED:
        ratio = "is corrected for the machine's speed"
    elif why.ByCpuTime() in case.reasons:
        ratio = "is of CPU time, which busy cores disturb less"
    elif why.ByTotalTime() in case.reasons:
        ratio = "is of total time, slow slices included"
    else:
        ratio = "is taken within each pair, where the machine's noise cancels"
    return f"the times ({format_change(new / old)}) are medians of wall time; the ratio {ratio}"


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
