"""The steps of a history, for the terminal and as JSON."""

from collections.abc import Sequence

from rich.segment import Segments

from kernelgate.history.series import Change, Entry, History
from kernelgate.report.records import dump_document
from kernelgate.report.sheet import Sheet
from kernelgate.report.units import format_count, format_date, format_ratio
from kernelgate.results.quantities import TIME

_INDENT = "    "
_STYLES = {True: "bold red", False: "green", None: ""}


def render_history(history: History, changes: Sequence[Change], width: int) -> Segments:
    """List the oldest first, so that the newest stay in view."""
    sheet = Sheet(width)
    rows = [
        (
            change.name,
            format_ratio(change.ratio),
            str(change.index),
            format_date(history.entries[change.index].start_time),
        )
        for change in changes
    ]
    if rows:
        sheet.start_table(("case", "new/old", "run", "since"), rows)
    for change, row in zip(changes, rows, strict=True):
        sheet.row(row, _STYLES[change.worse] if change.confirmed else "yellow")
        span = _span(history.entries[change.previous_index], history.entries[change.index])
        sheet.line(f"{_INDENT}{span} ({_grounds(history, change)})")
        if not change.confirmed:
            sheet.line(f"{_INDENT}unconfirmed: too new to tell from an outlier")
    sheet.bullets("Notes", history.notes)
    sheet.gap()
    confirmed = sum(change.confirmed for change in changes)
    found = format_count(confirmed, "step")
    if confirmed < len(changes):
        found += f" and {format_count(len(changes) - confirmed, 'unconfirmed jump')}"
    if history.quantity != TIME:
        found += f" of {history.quantity}"
    runs, cases = len(history.entries), len(history.series)
    sheet.paragraph(f"{found} in {format_count(runs, 'run')} of {format_count(cases, 'case')}.")
    return sheet.finish()


def history_to_json(history: History, changes: Sequence[Change]) -> str:
    """`changes` lists the confirmed steps only, so that no reader can mistake a jump for one."""
    head = {
        "quantity": history.quantity,
        "runs": history.entries,
        "notes": history.notes,
        "unconfirmed": [_described(history, change) for change in changes if not change.confirmed],
    }
    steps = [_described(history, change) for change in changes if change.confirmed]
    return dump_document(head, "changes", steps)


def _described(history: History, change: Change) -> dict[str, object]:
    return {
        "name": change.name,
        "index": change.index,
        "ratio": change.ratio,
        "worse": change.worse,
        "paired": change.paired,
        "previous_index": change.previous_index,
        "previous_commit": history.entries[change.previous_index].commit,
        "commit": history.entries[change.index].commit,
    }


def _grounds(history: History, change: Change) -> str:
    source = "paired ratios" if change.paired else "stored numbers"
    # More time is plainly worse. Of a metric, the reader may not know.
    if change.worse is None or not history.series[change.name][-1].unit:
        return source
    return f"{'worse' if change.worse else 'better'}, in {source}"


def _span(before: Entry, after: Entry) -> str:
    if not (before.commit and after.commit):
        return f"between {before.file} and {after.file}"
    if before.commit == after.commit:
        return f"no new commit: both sides are at {after.commit[:12]}"
    return f"commits {before.commit[:12]}..{after.commit[:12]}"
