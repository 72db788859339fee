"""The terminal's view of a comparison and of a run."""

import statistics
from collections import Counter

from rich.segment import Segments

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.judge.reasons import Why
from kernelgate.report import phrases
from kernelgate.report.sentences import sentences
from kernelgate.report.sheet import Sheet
from kernelgate.report.text import printable
from kernelgate.report.units import (
    format_bytes,
    format_count,
    format_date,
    format_metric,
    format_range,
    format_ratio,
    format_seconds,
)
from kernelgate.results.model import (
    BYTES_PER_SECOND,
    ITEMS_PER_SECOND,
    VARYING_ANSWER,
    CaseResult,
    Run,
    Status,
)
from kernelgate.results.quantities import LEAK

_INDENT = "    "
_WIDTH_FOR_BOTH_TIMES = 96

_VERDICT_STYLES = {
    Verdict.REGRESSED: "bold red",
    Verdict.FAILED: "bold magenta",
    Verdict.MISSING: "magenta",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.IMPROVED: "green",
    Verdict.REDEFINED: "cyan",
    Verdict.NEW: "cyan",
    Verdict.SKIPPED: "dim",
    Verdict.UNCHANGED: "",
    Verdict.UNAFFECTED: "dim",
}
_OUTCOME_STYLES = {
    Outcome.PASS: "bold green",
    Outcome.REGRESSION: "bold red",
    Outcome.ERROR: "bold magenta",
    Outcome.INCONCLUSIVE: "bold yellow",
}
_STATUS_STYLES = {Status.ERROR: "bold magenta", Status.SKIPPED: "dim"}


def render_comparison(comparison: Comparison, width: int) -> Segments:
    """Worst cases first, and the outcome last, where it stays in view."""
    sheet = Sheet(width)
    sheet.facts([("Baseline", comparison.baseline), ("Current", comparison.current)])
    if comparison.cases:
        sheet.gap()
        _add_compared_cases(sheet, comparison)
    if sentence := phrases.unconfirmed_sentence(comparison):
        sheet.gap()
        sheet.paragraph(sentence, lead="* ")
    differences = [
        f"{printable(item.subject)}: {item.old or 'none'} → {item.new or 'none'}"
        for item in comparison.differences
    ]
    sheet.bullets("Differences between the sides", differences)
    sheet.bullets("Notes", sentences(comparison.notes))
    sheet.bullets("Warnings", phrases.warnings_of(comparison))
    sheet.bullets("Problems", phrases.obstacles(comparison))
    sheet.gap()
    sheet.paragraph(phrases.tally(comparison))
    headline = f"{comparison.outcome.upper()}: {phrases.headline(comparison)}"
    names = (printable(case.name) for case in comparison.cases)
    named = [name for name in names if name in headline]
    sheet.paragraph(headline, _OUTCOME_STYLES[comparison.outcome], keep=named)
    return sheet.finish()


def render_run(run: Run, width: int) -> Segments:
    sheet = Sheet(width)
    commit = run.source.commit[:12] + (" with uncommitted changes" if run.source.dirty else "")
    sheet.facts(
        [
            ("Format", run.format),
            ("Name", run.name),
            ("Started", format_date(run.start_time)),
            ("Commit", commit.strip()),
            ("Machine", phrases.describe_machine(run.machine)),
            ("Python", run.python),
            ("Shard", "{}/{}".format(*run.selection.shard) if run.selection.shard else ""),
        ]
    )
    if run.cases:
        sheet.gap()
        rows = [_run_row(case) for case in run.cases.values()]
        sheet.start_table(("case", "time", "spread", "CPU", "rate"), rows)
        for case, row in zip(run.cases.values(), rows, strict=True):
            sheet.row(row, _STATUS_STYLES.get(case.status, ""))
            sheet.paragraph(case.message, lead=_INDENT)
            _add_particulars(sheet, case)
    varying = tuple(name for name, it in run.cases.items() if it.output_digest == VARYING_ANSWER)
    sheet.bullets(
        "Notes", [*run.notes, *sentences([Why.ANSWER_VARIES(varying)] if varying else [])]
    )
    sheet.gap()
    counts = Counter(case.status for case in run.cases.values())
    statuses = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    sheet.paragraph(f"{format_count(len(run.cases), 'case')}: {statuses or 'none'}")
    if not run.complete:
        sheet.paragraph("Incomplete: the run ended before it had measured everything.", "yellow")
    return sheet.finish()


def _add_compared_cases(sheet: Sheet, comparison: Comparison) -> None:
    rows = [_comparison_row(case, sheet.width) for case in comparison.cases]
    sheet.start_table(("case", "was", "time", "new/old", "interval", "verdict"), rows)
    explained = {Verdict.REGRESSED, Verdict.FAILED}
    if comparison.outcome is Outcome.INCONCLUSIVE:
        explained.add(Verdict.INCONCLUSIVE)
    for case, row in zip(comparison.cases, rows, strict=True):
        sheet.row(row, _VERDICT_STYLES[case.verdict])
        if case.verdict in explained:
            sheet.paragraph(phrases.grounds(case), lead=_INDENT)
        for remark in phrases.remarks(case):
            sheet.paragraph(remark, lead=_INDENT)
        sheet.paragraph(phrases.unjudged_metrics(case), "dim", _INDENT)
        if case.verdict in explained and case.reproduce:
            sheet.line(_INDENT + case.reproduce, "dim")


def _comparison_row(case: CaseComparison, width: int) -> tuple[str, ...]:
    return (
        case.name,
        format_seconds(phrases.old_seconds(case)) if width >= _WIDTH_FOR_BOTH_TIMES else "",
        format_seconds(phrases.new_seconds(case)),
        format_ratio(case.interval.ratio) if case.interval else "",
        format_range(case.interval) if case.interval else "",
        case.verdict + "*" * phrases.is_unconfirmed(case),
    )


def _run_row(case: CaseResult) -> tuple[str, ...]:
    rate = _main_rate(case)
    return (
        case.name,
        format_seconds(case.wall_seconds) if case.status is Status.TIMED else case.status,
        _spread(case),
        format_seconds(case.cpu_seconds),
        format_metric(rate, case.metrics[rate].value) if rate else "",
    )


def _main_rate(case: CaseResult) -> str:
    return next((name for name in (BYTES_PER_SECOND, ITEMS_PER_SECOND) if name in case.metrics), "")


def _spread(case: CaseResult) -> str:
    """The median absolute deviation between processes, or between samples if there is one."""
    groups = [group for group in case.samples if group]
    times = groups[0] if len(groups) == 1 else [statistics.median(group) for group in groups]
    if len(times) < 2 or (middle := statistics.median(times)) <= 0:
        return ""
    return f"±{statistics.median(abs(time - middle) for time in times) / middle:.1%}"


def _add_particulars(sheet: Sheet, case: CaseResult) -> None:
    """The label, the other metrics and the first call, as many to a line as fit."""
    parts = [case.label] if case.label else []
    main_rate = _main_rate(case)
    for name, metric in case.metrics.items():
        if name != main_rate:
            title = "" if name == ITEMS_PER_SECOND else f"{phrases.metric_title(name)} "
            parts.append(title + format_metric(name, metric.value, metric.unit))
    if case.first_call_seconds is not None:
        parts.append(f"first call {format_seconds(case.first_call_seconds)}")
    if (leak := case.costs.get(LEAK)) and leak.value:
        parts.append(f"leaks {format_bytes(round(leak.value))} an iteration")
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) + 2 <= sheet.width:
            lines[-1] += f"; {part}"
        else:
            lines.append(_INDENT + part)
    for line in lines:
        sheet.line(line, "dim")
