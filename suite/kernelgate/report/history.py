"""The steps of a history, for the terminal and as JSON."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.segment import Segments

from kernelgate.history.series import Change, History
from kernelgate.report.records import dump_document
from kernelgate.report.sheet import INDENT, Sheet
from kernelgate.report.trends import describe_span
from kernelgate.report.units import format_change, format_count, format_date
from kernelgate.results.quantities import CPU_TIME, TIME

_MOST_CASES_OF_EVENT = 8
_STYLES = {True: "bold red", False: "green", None: ""}


def render_history(
    history: History, by_case: Mapping[str, Sequence[Change]], width: int, *, verbose: bool = False
) -> Segments:
    """List the oldest event first, so that the newest stay in view."""
    sheet, changes = Sheet(width), [change for own in by_case.values() for change in own]
    events = _events(changes)
    for event in events:
        _add_event(sheet, history, event, len(event) if verbose else _MOST_CASES_OF_EVENT)
    sheet.bullets("Notes", history.notes)
    sheet.gap()
    confirmed = sum(change.confirmed for change in changes)
    found = format_count(confirmed, "step")
    if confirmed < len(changes):
        found += f" and {format_count(len(changes) - confirmed, 'unconfirmed jump')}"
    if history.quantity != TIME:
        found += f" of {history.quantity}"
    runs, cases = len(history.entries), len(by_case)
    found += f" in {format_count(runs, 'run')} of {format_count(cases, 'case')}"
    sheet.paragraph(f"{format_count(len(events), 'event')}: {found}." if events else f"{found}.")
    return sheet.finish()


def _events(changes: Sequence[Change]) -> list[list[Change]]:
    """Group the changes that begin at one run, which most likely have one cause.

    In each, what got worse comes first, and the largest changes first.
    """

    def order(change: Change) -> tuple[int, bool, float]:
        size = abs(math.log(change.ratio)) if change.ratio else math.inf
        return change.index, not change.worse, -size

    by_run = itertools.groupby(sorted(changes, key=order), lambda change: change.index)
    return [list(event) for _, event in by_run]


def _start_of(event: Sequence[Change]) -> int:
    """Return the last run before the event. A case with a gap there needs a longer range."""
    return max(change.previous_index for change in event)


def _add_event(sheet: Sheet, history: History, event: Sequence[Change], most: int) -> None:
    after, start = history.entries[event[0].index], _start_of(event)
    when = ", ".join(filter(None, [f"Run {event[0].index}", format_date(after.start_time)]))
    kinds = Counter(_direction(history, change) for change in event)
    counts = ", ".join(f"{format_count(count, 'case')} {kind}" for kind, count in kinds.items())
    sheet.gap()
    sheet.paragraph(f"{when}: {counts}", "bold")
    sheet.line(INDENT + describe_span(history.entries[start], after))
    rows = [(INDENT + change.name, format_change(change.ratio)) for change in event[:most]]
    sheet.size_table(("", ""), rows)
    for change, row in zip(event, rows, strict=False):
        tail = ["in paired ratios" if change.paired else "in stored numbers"]
        if len(kinds) > 1 or history.series[change.name][-1].unit:
            tail.insert(0, _direction(history, change))
        if change.previous_index != start:
            tail.append(describe_span(history.entries[change.previous_index], after))
        if not change.confirmed:
            tail.append("unconfirmed: too new to tell from an outlier")
        sheet.one_line(row, _STYLES[change.worse] if change.confirmed else "yellow", tail)
    if len(event) > most:
        sheet.line(f"{INDENT}and {len(event) - most} more, which --verbose lists", "dim")


def _direction(history: History, change: Change) -> str:
    if change.worse is None:
        return "changed"
    if history.quantity in (TIME, CPU_TIME) and not history.series[change.name][-1].unit:
        return "slower" if change.worse else "faster"
    return "worse" if change.worse else "better"


def history_to_json(history: History, changes: Sequence[Change]) -> str:
    """`changes` lists the confirmed steps only, so that no reader can mistake a jump for one."""
    steps = [change for change in changes if change.confirmed]
    head = {
        "quantity": history.quantity,
        "runs": [
            {"file": entry.file, "start_time": entry.start_time, "commit": entry.commit}
            for entry in history.entries
        ],
        "notes": history.notes,
        "unconfirmed": [_described(history, change) for change in changes if not change.confirmed],
        "events": [_described_event(history, event) for event in _events(steps)],
    }
    return dump_document(head, "changes", [_described(history, change) for change in steps])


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


def _described_event(history: History, event: Sequence[Change]) -> dict[str, object]:
    index, start = event[0].index, _start_of(event)
    return {
        "index": index,
        "previous_index": start,
        "previous_commit": history.entries[start].commit,
        "commit": history.entries[index].commit,
        "names": [change.name for change in event],
    }
