"""Markdown that fits a pull request comment, however many cases there are."""

import re
from collections.abc import Sequence

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.report import phrases
from kernelgate.report.sentences import sentences
from kernelgate.report.text import printable, printable_lines
from kernelgate.report.units import format_range, format_ratio, format_seconds

# GitHub refuses a comment of more than 65,536 characters. The rest is room for a user's own text.
MAX_BYTES = 60_000

_SECTION_BYTES = 4_000
_OPEN_ROWS_BYTES = 24_000
_LONGEST_SENTENCE = 600

_FOLDED = (Verdict.UNCHANGED, Verdict.UNAFFECTED)
_SYMBOLS = {
    Outcome.PASS: "✅",
    Outcome.REGRESSION: "❌",
    Outcome.ERROR: "⛔",
    Outcome.INCONCLUSIVE: "⚠️",
}
_TABLE_HEAD = [
    "| Case | Verdict | New/old | Interval | Was | Now | Remarks |",
    "|:--|:--|--:|--:|--:|--:|:--|",
]
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$!#@]|^[-+=]|(?<=\d)[.)](?= )|:(?=\S)|(?<=www)\.")


def render_markdown(comparison: Comparison) -> str:
    """What does not fit is counted, and the least interesting cases go first."""
    sides = [("Baseline", comparison.baseline), ("Current", comparison.current)]
    differences = [
        f"| {_cell(item.subject)} | {_cell(item.old)} | {_cell(item.new)} |"
        for item in comparison.differences
    ]
    notable = [case for case in comparison.cases if case.verdict not in _FOLDED]
    folded = [case for case in comparison.cases if case.verdict in _FOLDED]
    blocks = [
        f"### {_SYMBOLS[comparison.outcome]} Benchmarks: {comparison.outcome}",
        _prose(phrases.headline(comparison)),
        _bullets(phrases.obstacles(comparison)),
        _bullets(phrases.warnings_of(comparison), ["**Warnings**", ""]),
        phrases.tally(comparison) + ".",
        _bullets([f"{title}: {side}" for title, side in sides if side]),
        _fit(_TABLE_HEAD, [_row(case) for case in notable], [], _OPEN_ROWS_BYTES),
        _prose(f"* {sentence}") if (sentence := phrases.unconfirmed_sentence(comparison)) else "",
        _commands(notable),
        _fit(["| Differs | Baseline | Current |", "|:--|:--|:--|"], differences, []),
        _bullets(sentences(comparison.notes), ["**Notes**", ""]),
    ]
    text = "\n\n".join(block for block in blocks if block) + "\n"
    if folded:
        counts = phrases.verdict_counts(comparison)
        title = ", ".join(
            f"{counts[verdict]} {verdict}" for verdict in _FOLDED if verdict in counts
        )
        summary = f"<details>\n<summary>{title}</summary>"
        room_bytes = MAX_BYTES - len(text.encode()) - 500
        rows = [_row(case) for case in folded]
        text += f"\n{summary}\n\n{_fit(_TABLE_HEAD, rows, [], room_bytes)}\n\n</details>\n"
    return text


def _row(case: CaseComparison) -> str:
    verdict = case.verdict + r"\*" * phrases.is_unconfirmed(case)
    alarming = case.verdict in (Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING)
    cells = (
        _cell(case.name),
        f"<b>{verdict}</b>" if alarming and not case.excuse else verdict,
        format_ratio(case.interval.ratio) if case.interval else "",
        format_range(case.interval) if case.interval else "",
        format_seconds(phrases.old_seconds(case)),
        format_seconds(phrases.new_seconds(case)),
        _prose("; ".join(filter(None, [*phrases.remarks(case), phrases.unjudged_metrics(case)]))),
    )
    return f"| {' | '.join(cells)} |"


def _commands(cases: Sequence[CaseComparison]) -> str:
    commands = [
        printable(case.reproduce)
        for case in cases
        if case.reproduce and case.verdict in (Verdict.REGRESSED, Verdict.FAILED)
    ]
    fence = _fence("\n".join(commands), shortest=3)
    return _fit(["To reproduce:", "", f"{fence}sh"], commands, [fence], 2 * _SECTION_BYTES)


def _bullets(items: Sequence[str], head: Sequence[str] = ()) -> str:
    return _fit(head, [f"- {_prose(item)}" for item in items], [])


def _fit(
    head: Sequence[str], lines: list[str], foot: list[str], room_bytes: int = _SECTION_BYTES
) -> str:
    """A block with as many of `lines` as there is room for. Empty if there are none."""
    room_bytes -= len("\n".join([*head, *foot]).encode())
    kept = []
    for line in lines:
        room_bytes -= len(line.encode()) + 1
        if room_bytes < 0:
            break
        kept.append(line)
    block = [*head, *kept, *foot] if kept else []
    if len(kept) < len(lines):
        block += ["", f"… and {len(lines) - len(kept)} more, in the JSON and HTML reports."]
    return "\n".join(block)


def _cell(text: str) -> str:
    """`text` exactly, as code, in which nothing is a link, a mention or an emoji."""
    text = printable(text)
    if "\\|" in text or not text.strip():  # a table's code span cannot hold these
        return _escape(text)
    fence = _fence(text, shortest=1)
    space = " " if text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{space}{text}{space}{fence}".replace("|", "\\|")


def _prose(text: str) -> str:
    """One line of plain text, in which a `command` is still code."""
    text = " ".join(printable_lines(text)).strip()
    if len(text) > _LONGEST_SENTENCE:
        text = text[:_LONGEST_SENTENCE] + "…"
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", text)
    return "".join(_cell(part) if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    # GitHub finds mentions and issue numbers after it has undone escapes; a comment splits them.
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}" + "<!-- -->" * (mark[0] in "@#"), text)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
