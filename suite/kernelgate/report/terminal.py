"""The terminal's view of a comparison."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.segment import Segments

from kernelgate.judge.comparison import Comparison, hidden_slowdown
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.report import phrases, triage, waivers
from kernelgate.report.explanations import explanation_lines
from kernelgate.report.figures import figures_of
from kernelgate.report.sentences import sentence
from kernelgate.report.sheet import INDENT, Sheet
from kernelgate.report.text import printable
from kernelgate.report.trends import NO_TRENDS, Trends
from kernelgate.report.units import format_ratio

_WIDTH_FOR_BOTH_TIMES = 96
_MOST_UNFOLDED = 10  # folding so few cases would save no scrolling
_MOST_FAMILIES = 10  # more would push what matters off the screen
_MOST_LIKE_FAILURES = 3
_MOST_UNDECIDED = 5
_MOST_WAIVERS = 3

_STYLES: dict[str, str] = {
    Verdict.REGRESSED: "bold red",
    Verdict.FAILED: "bold magenta",
    Verdict.MISSING: "magenta",
    triage.WAIVED: "cyan",
    triage.REMOVED: "dim",
    triage.LOOKS_WORSE: "bold yellow",
    Verdict.INCONCLUSIVE: "yellow",
    triage.LOOKS_FINE: "",
    triage.NOT_JUDGED: "dim",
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


def render_comparison(
    comparison: Comparison, width: int, trends: Trends = NO_TRENDS, *, verbose: bool = False
) -> Segments:
    """Show the worst cases first, and the outcome last, where it stays in view."""
    sheet = Sheet(width)
    sheet.facts([("Baseline", comparison.baseline), ("Current", comparison.current)])
    listed, folded = (comparison.cases, ()) if verbose else _divide(comparison)
    if listed:
        _add_cases(sheet, listed, comparison, trends)
    if folded:
        _add_families(sheet, folded, comparison)
    if footnote := phrases.unconfirmed_sentence(comparison):
        sheet.gap()
        sheet.paragraph(footnote, lead="* ")
    differences = [
        f"{printable(item.subject)}: {item.old or 'none'} → {item.new or 'none'}"
        for item in comparison.differences
    ]
    sheet.bullets("Differences between the sides", differences)
    notes = [sentence(note, brief=not verbose) for note in phrases.notes_of(comparison)]
    sheet.bullets("Notes", notes)
    sheet.bullets("Warnings", phrases.warnings_of(comparison))
    _add_waivers(sheet, comparison, len(comparison.cases) if verbose else _MOST_WAIVERS)
    # A failure that is listed has its cause beside it.
    hides_failures = any(case.verdict is Verdict.FAILED for case in folded)
    causes = phrases.failure_causes(comparison) if hides_failures else []
    sheet.bullets("Problems", [*phrases.obstacles(comparison), *causes])
    sheet.gap()
    hides_news = any(triage.needs_attention(case, comparison) for case in folded)
    sheet.paragraph(phrases.tally(comparison) + ". --verbose lists them all." * hides_news)
    _add_naming(sheet, phrases.improvements(comparison), "green", comparison)
    _add_naming(sheet, phrases.suspicions(comparison), _STYLES[triage.LOOKS_WORSE], comparison)
    headline = f"{comparison.outcome.upper()}: {phrases.headline(comparison)}"
    _add_naming(sheet, headline, _OUTCOME_STYLES[comparison.outcome], comparison)
    return sheet.finish()


def _add_waivers(sheet: Sheet, comparison: Comparison, most: int) -> None:
    tables = list(filter(None, map(waivers.waiver_for, comparison.cases)))
    if tables:
        sheet.gap()
        sheet.paragraph(waivers.INVITATION, "bold")
    for table in tables[:most]:
        sheet.gap()
        for line in table.split("\n"):
            sheet.line(line)
    if len(tables) > most:
        sheet.gap()
        sheet.paragraph(f"# --verbose prints all {len(tables)} waivers.", "dim")


def _add_naming(sheet: Sheet, text: str, style: str, comparison: Comparison) -> None:
    """Add a paragraph in which no case's name is broken."""
    names = (printable(case.name) for case in comparison.cases)
    sheet.paragraph(text, style, keep=[name for name in names if name in text])


def _divide(comparison: Comparison) -> tuple[Sequence[CaseComparison], Sequence[CaseComparison]]:
    """Return the cases to list and those to fold. One broken import can fail hundreds alike."""
    listed: list[CaseComparison] = []
    folded: list[CaseComparison] = []
    failures: Counter[str] = Counter()
    # On a noisy machine most cases are undecided, and only the least certain are news.
    undecided = [
        case
        for case in comparison.cases
        if case.verdict is Verdict.INCONCLUSIVE and triage.needs_attention(case, comparison)
    ]
    undecided.sort(key=hidden_slowdown, reverse=True)
    lesser = {case.name for case in undecided[_MOST_UNDECIDED:] if not comparison.strict}
    for case in comparison.cases:
        is_listed = triage.needs_attention(case, comparison) and case.name not in lesser
        if case.verdict is Verdict.FAILED:
            failures[cause := phrases.failure_cause(case)] += 1
            is_listed = failures[cause] <= _MOST_LIKE_FAILURES
        (listed if is_listed else folded).append(case)
    return (listed, folded) if len(folded) > _MOST_UNFOLDED else (comparison.cases, ())


def _add_cases(
    sheet: Sheet, cases: Sequence[CaseComparison], comparison: Comparison, trends: Trends
) -> None:
    rows = [_row(case, comparison, sheet.width) for case in cases]
    sheet.gap()
    sheet.start_table(("case", "was", "now", "new/old", "interval", "verdict"), rows)
    for case, row in zip(cases, rows, strict=True):
        sheet.row(row, _STYLES[triage.standing(case, comparison)])
        is_explained = case.verdict in (Verdict.REGRESSED, Verdict.FAILED) or (
            case.verdict is Verdict.INCONCLUSIVE
            and comparison.outcome is Outcome.INCONCLUSIVE
            and triage.needs_attention(case, comparison)
        )
        if is_explained:
            sheet.paragraph(phrases.grounds(case), lead=INDENT)
        for remark in (*phrases.remarks(case), trends.slower_since(case), *explanation_lines(case)):
            sheet.paragraph(remark, lead=INDENT)
        sheet.paragraph(phrases.unjudged_metrics(case), "dim", INDENT)
        looks_worse = triage.standing(case, comparison) == triage.LOOKS_WORSE
        if case.reproduce and (is_explained or looks_worse):
            sheet.line(INDENT + case.reproduce, "dim")


def _row(case: CaseComparison, comparison: Comparison, width: int) -> tuple[str, ...]:
    figures = figures_of(case)
    old = figures.old if width >= _WIDTH_FOR_BOTH_TIMES else ""
    verdict = phrases.verdict_cell(case, comparison)
    return case.name, old, figures.new, figures.ratio, figures.range, verdict


def _add_families(sheet: Sheet, cases: Sequence[CaseComparison], comparison: Comparison) -> None:
    families = defaultdict(list)
    for case in cases:
        families[triage.family_of(case.name)].append(case)
    if len(families) > _MOST_FAMILIES:
        return
    groups = [families[family] for family in sorted(families)]
    rows = [_family_row(members) for members in groups]
    sheet.gap()
    sheet.start_table(("family", "new/old"), rows)
    for members, row in zip(groups, rows, strict=True):
        counts = triage.count_standings(members, comparison)
        notable = (
            _STYLES[count] for count in counts if count in (Verdict.FAILED, Verdict.IMPROVED)
        )
        mark = "*" * any(map(phrases.is_unconfirmed, members))
        sheet.one_line(row, next(notable, ""), [phrases.counted(members, comparison) + mark])


def _family_row(members: Sequence[CaseComparison]) -> tuple[str, str]:
    """Return the family's name, or its one case's, and the range of its ratios."""
    name = members[0].name
    ratios = sorted(case.interval.ratio for case in members if case.interval)
    ends = dict.fromkeys(map(format_ratio, ratios[:1] + ratios[-1:]))
    return name if len(members) == 1 else triage.family_of(name), "–".join(ends)
