"""Markdown that fits a pull request comment, however many cases there are."""

import re
from collections.abc import Sequence

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.report import phrases, triage, waivers
from kernelgate.report.explanations import explanation_lines
from kernelgate.report.figures import figures_of
from kernelgate.report.sentences import sentences
from kernelgate.report.text import printable, printable_lines
from kernelgate.report.trends import NO_TRENDS, Trends

# GitHub refuses a comment of more than 65,536 characters. The rest is room for a user's own text.
MAX_BYTES = 60_000

_SECTION_BYTES = 4_000
_OPEN_ROWS_BYTES = 16_000  # with every other section full, the folded rows still have room
_LONGEST_SENTENCE = 600

_NEWS = (Verdict.IMPROVED, Verdict.NEW)
_ALARMING = (Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING, triage.LOOKS_WORSE)
_REPEATABLE = (Verdict.REGRESSED, Verdict.FAILED, Verdict.INCONCLUSIVE)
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


def render_markdown(comparison: Comparison, trends: Trends = NO_TRENDS) -> str:
    """What does not fit is counted, and the least interesting cases go first."""
    sides = [("Baseline", comparison.baseline), ("Current", comparison.current)]
    differences = [
        f"| {_cell(item.subject)} | {_cell(item.old)} | {_cell(item.new)} |"
        for item in comparison.differences
    ]
    notable: list[CaseComparison] = []
    folded: list[CaseComparison] = []
    for case in comparison.cases:
        is_notable = case.verdict in _NEWS or triage.needs_attention(case, comparison)
        (notable if is_notable else folded).append(case)
    blocks = [
        f"### {_SYMBOLS[comparison.outcome]} Benchmarks: {comparison.outcome}",
        _prose(phrases.headline(comparison)),
        _bullets([*phrases.leading_facts(comparison), *trends.problems]),
        _bullets(phrases.warnings_of(comparison), ["**Warnings**", ""]),
        phrases.tally(comparison) + ".",
        _bullets([f"{title}: {side}" for title, side in sides if side]),
        _fit(_TABLE_HEAD, [_row(case, comparison) for case in notable], [], _OPEN_ROWS_BYTES),
        _prose(f"* {sentence}") if (sentence := phrases.unconfirmed_sentence(comparison)) else "",
        _explanations(notable),
        _slower_since(comparison.cases, trends),
        _commands(notable),
        _waivers(notable),
        _fit(["| Differs | Baseline | Current |", "|:--|:--|:--|"], differences, []),
        _bullets(sentences(phrases.notes_of(comparison)), ["**Notes**", ""]),
    ]
    text = "\n\n".join(block for block in blocks if block) + "\n"
    if folded:
        summary = f"<details>\n<summary>{phrases.counted(folded, comparison)}</summary>"
        room_bytes = MAX_BYTES - len(text.encode()) - 500
        rows = [_row(case, comparison) for case in folded]
        text += f"\n{summary}\n\n{_fit(_TABLE_HEAD, rows, [], room_bytes)}\n\n</details>\n"
    return text


def _row(case: CaseComparison, comparison: Comparison) -> str:
    verdict, figures = _escape(phrases.verdict_cell(case, comparison)), figures_of(case)
    cells = (
        _cell(case.name),
        f"<b>{verdict}</b>" if triage.standing(case, comparison) in _ALARMING else verdict,
        figures.ratio,
        figures.range,
        *(_escape(text) if figures.subject else text for text in (figures.old, figures.new)),
        _prose("; ".join(filter(None, [*phrases.remarks(case), phrases.unjudged_metrics(case)]))),
    )
    return f"| {' | '.join(cells)} |"


def _commands(cases: Sequence[CaseComparison]) -> str:
    commands = [
        printable(case.reproduce)
        for case in cases
        if case.reproduce and case.verdict in _REPEATABLE
    ]
    fence = _fence("\n".join(commands), shortest=3)
    return _fit(["To reproduce:", "", f"{fence}sh"], commands, [fence], 2 * _SECTION_BYTES)


def _explanations(cases: Sequence[CaseComparison]) -> str:
    said = ((case.name, explanation_lines(case)) for case in cases)
    items = [
        "\n".join([f"- {_code(name)}", *(f"  - {_prose(line)}" for line in lines)])
        for name, lines in said
        if lines
    ]
    return _fit(["**Where the time went**", ""], items, [])


def _slower_since(cases: Sequence[CaseComparison], trends: Trends) -> str:
    said = ((case.name, trends.slower_since(case)) for case in cases)
    lines = [f"- {_code(name)}: {_prose(since)}" for name, since in said if since]
    return _fit(["**Since when**", ""], lines, [])


def _waivers(cases: Sequence[CaseComparison]) -> str:
    tables = [f"{table}\n" for table in map(waivers.waiver_for, cases) if table]
    if not tables:
        return ""
    fence = _fence("".join(tables), shortest=3)
    block = _fit([f"{fence}toml"], tables, [fence]).replace(f"\n\n{fence}", f"\n{fence}")
    return f"<details>\n<summary>{waivers.INVITATION}</summary>\n\n{block}\n\n</details>"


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
    """Return `text` as code for a table, where a code span cannot hold every text."""
    return _escape(printable(text)) if "\\|" in text else _code(text, in_table=True)


def _code(text: str, *, in_table: bool = False) -> str:
    """Return `text` exactly, as code, in which nothing is a link, a mention or an emoji."""
    text = printable(text)
    if not text.strip():
        return text
    fence = _fence(text, shortest=1)
    space = " " if text[0] in "` " or text[-1] in "` " else ""
    span = f"{fence}{space}{text}{space}{fence}"
    return span.replace("|", "\\|") if in_table else span


def _prose(text: str) -> str:
    """One line of plain text, in which a `command` is still code."""
    text = " ".join(printable_lines(text)).strip()
    if len(text) > _LONGEST_SENTENCE:
        text = text[:_LONGEST_SENTENCE] + "…"
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", text)
    return "".join(_cell(part) if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    # GitHub finds mentions and issue numbers after it has undone escapes; a comment splits them.
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}" + ("<!-- -->" if mark[0] in "@#" else ""), text)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
