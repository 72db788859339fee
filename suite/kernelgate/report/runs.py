"""The terminal's view of a run."""

import statistics
from collections import Counter

from rich.segment import Segments

from kernelgate.judge import why
from kernelgate.report import phrases
from kernelgate.report.figures import metric_title
from kernelgate.report.sentences import sentences
from kernelgate.report.sheet import INDENT, Sheet
from kernelgate.report.text import printable
from kernelgate.report.units import (
    format_bytes,
    format_count,
    format_date,
    format_metric,
    format_seconds,
)
from kernelgate.results.model import (
    BYTES_PER_SECOND,
    ITEMS_PER_SECOND,
    PEAK_MEMORY,
    VARYING_ANSWER,
    CaseResult,
    Run,
    Status,
)
from kernelgate.results.quantities import LEAK

_STATUS_STYLES = {Status.ERROR: "bold magenta", Status.SKIPPED: "dim"}


def render_run(run: Run, width: int, *, verbose: bool = False) -> Segments:
    """Give each case one line or, if `verbose`, as many as it takes to show all that is known."""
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
        (_add_whole_cases if verbose else _add_brief_cases)(sheet, list(run.cases.values()))
    varying = tuple(
        name for name, case in run.cases.items() if case.output_digest == VARYING_ANSWER
    )
    sheet.bullets("Notes", [*run.notes, *sentences([why.AnswerVaries(varying)] if varying else [])])
    sheet.gap()
    counts = Counter(case.status for case in run.cases.values())
    statuses = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    sheet.paragraph(f"{format_count(len(run.cases), 'case')}: {statuses or 'none'}")
    if not verbose and counts[Status.TIMED] + counts[Status.NOT_TIME]:
        sheet.paragraph("`kernelgate show FILE` prints all that was measured.", "dim")
    if not run.complete:
        sheet.paragraph("Incomplete: the run ended before it had measured everything.", "yellow")
    return sheet.finish()


def render_checks(run: Run, width: int) -> Segments:
    """Say how each case of `run --quick` ended. The time of one cold call would mislead."""
    sheet = Sheet(width)
    endings = {Status.ERROR: "failed", Status.SKIPPED: "skipped"}
    rows = [(case.name, endings.get(case.status, "ran")) for case in run.cases.values()]
    for case, (name, ending) in zip(run.cases.values(), rows, strict=True):
        sheet.line(f"{ending:9}{name}", _STATUS_STYLES.get(case.status, ""))
        sheet.paragraph(case.message, lead=" " * 9)
    sheet.bullets("Notes", list(run.notes))
    sheet.gap()
    counts = Counter(ending for _, ending in rows)
    summary = ", ".join(f"{count} {ending}" for ending, count in sorted(counts.items()))
    sheet.paragraph(f"{format_count(len(rows), 'case')}: {summary}")
    return sheet.finish()


def _add_brief_cases(sheet: Sheet, cases: list[CaseResult]) -> None:
    rows = [(case.name, _result(case), _spread(case), _rate(case)) for case in cases]
    sheet.start_table(("case", "time", "spread", "rate"), rows)
    for case, row in zip(cases, rows, strict=True):
        style = _STATUS_STYLES.get(case.status, "")
        said = case.message.splitlines()[:1] if case.status is not Status.ERROR else []
        extras = _counters(case, skip=(PEAK_MEMORY, _stand_in(case)))
        sheet.one_line(row, style, [*said, *_leak(case)], extras)
        if case.status is Status.ERROR:
            sheet.paragraph(case.message, lead=INDENT)


def _add_whole_cases(sheet: Sheet, cases: list[CaseResult]) -> None:
    rows = [
        (
            case.name,
            format_seconds(case.wall_seconds) if case.status is Status.TIMED else case.status,
            _spread(case),
            format_seconds(case.cpu_seconds),
            _rate(case),
        )
        for case in cases
    ]
    sheet.start_table(("case", "time", "spread", "CPU", "rate"), rows)
    for case, row in zip(cases, rows, strict=True):
        sheet.row(row, _STATUS_STYLES.get(case.status, ""))
        sheet.paragraph(case.message, lead=INDENT)
        _add_particulars(sheet, case)


def _result(case: CaseResult) -> str:
    if name := _stand_in(case):
        return printable(format_metric(name, case.metrics[name].value, case.metrics[name].unit))
    return format_seconds(case.wall_seconds) if case.status is Status.TIMED else case.status


def _stand_in(case: CaseResult) -> str:
    """Return the name of the metric that takes the place of a time, if the case has no time."""
    return next(iter(case.metrics), "") if case.status is Status.NOT_TIME else ""


def _rate(case: CaseResult) -> str:
    return format_metric(name, case.metrics[name].value) if (name := _main_rate(case)) else ""


def _main_rate(case: CaseResult) -> str:
    return next((name for name in (BYTES_PER_SECOND, ITEMS_PER_SECOND) if name in case.metrics), "")


def _spread(case: CaseResult) -> str:
    """The median absolute deviation between processes, or between samples if there is one."""
    groups = [group for group in case.samples if group]
    times = groups[0] if len(groups) == 1 else [statistics.median(group) for group in groups]
    if len(times) < 2 or (middle := statistics.median(times)) <= 0:
        return ""
    return f"±{statistics.median(abs(time - middle) for time in times) / middle:.1%}"


def _counters(case: CaseResult, skip: tuple[str, ...] = ()) -> list[str]:
    """Return the label, and the metrics that have no column."""
    parts = [case.label] if case.label else []
    for name, metric in case.metrics.items():
        if name not in (_main_rate(case), *skip):
            title = "" if name == ITEMS_PER_SECOND else f"{metric_title(name)} "
            parts.append(title + format_metric(name, metric.value, metric.unit))
    return parts


def _leak(case: CaseResult) -> list[str]:
    leak = case.costs.get(LEAK)
    return [f"leaks {format_bytes(round(leak.value))} an iteration"] if leak and leak.value else []


def _add_particulars(sheet: Sheet, case: CaseResult) -> None:
    """Add the label, the other metrics and the first call, as many to a line as fit."""
    parts = _counters(case)
    if case.first_call_seconds is not None:
        parts.append(f"first call {format_seconds(case.first_call_seconds)}")
    parts += _leak(case)
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) + 2 <= sheet.width:
            lines[-1] += f"; {part}"
        else:
            lines.append(INDENT + part)
    for line in lines:
        sheet.line(line, "dim")
