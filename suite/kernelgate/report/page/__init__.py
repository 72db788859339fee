"""One self-contained HTML page: a template, its script and style, plotly.js, and the data."""

from collections.abc import Sequence
from typing import Any

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison
from kernelgate.report import phrases, triage, waivers
from kernelgate.report.explanations import explanation_lines
from kernelgate.report.figures import figures_of, metric_title, shown_seconds
from kernelgate.report.page.assets import (
    asset,
    json_for_script,
    plotly,
    printable_text,
    render_template,
)
from kernelgate.report.page.timelines import run_captions, run_ticks, timeline_of
from kernelgate.report.sentences import sentences
from kernelgate.report.text import printable
from kernelgate.report.trends import NO_TRENDS, Trends
from kernelgate.report.units import format_metric
from kernelgate.results.model import CaseResult

__all__ = ["render_page"]

_MOST_SAMPLES = 400  # of one side of one case; more add to the file and not to the picture


def render_page(comparison: Comparison, trends: Trends = NO_TRENDS) -> str:
    data = {
        "cases": [_case(case, comparison, trends) for case in comparison.cases],
        "runs": run_captions(trends),
        "ticks": run_ticks(trends),
        "judged": trends.history.judged,
        "invitation": waivers.INVITATION,
    }
    return render_template(
        asset("page.html"),
        comparison=comparison,
        headline=phrases.headline(comparison),
        facts=(*phrases.leading_facts(comparison), *trends.problems),
        warnings=phrases.warnings_of(comparison),
        counts=triage.count_standings(comparison.cases, comparison),
        unconfirmed=phrases.unconfirmed_sentence(comparison),
        machine=phrases.describe_machine(comparison.machine),
        notes=(*sentences(phrases.notes_of(comparison)), *trends.history.notes),
        data=json_for_script(data),
        style=asset("page.css"),
        scripts=[plotly(), *map(asset, ("plots.js", "detail.js", "page.js"))],
    )


def _case(case: CaseComparison, comparison: Comparison, trends: Trends) -> dict[str, Any]:
    name, figures = printable(case.name), figures_of(case)
    interval, (old, new) = figures.interval, shown_seconds(case)
    remarks = filter(None, [*phrases.remarks(case), trends.slower_since(case)])
    return {
        "name": name,
        "family": triage.family_of(name),
        "verdict": triage.standing(case, comparison),
        "judged": case.verdict,
        "subject": figures.subject,
        "attention": triage.needs_attention(case, comparison),
        "unconfirmed": phrases.is_unconfirmed(case),
        "threshold": case.threshold,
        "interval": interval and (interval.ratio, interval.low, interval.high),
        "old": old,
        "new": new,
        "text": {
            "change": figures.change,
            "ratio": figures.ratio,
            "interval": figures.range,
            "old": figures.old,
            "new": figures.new,
        },
        "grounds": phrases.grounds(case),
        "label": case.new.label if case.new else "",
        "remarks": list(map(printable_text, remarks)),
        "explanation": explanation_lines(case),
        "reproduce": case.reproduce,
        "waiver": waivers.waiver_for(case),
        "metrics": [
            (
                metric_title(metric.name),
                format_metric(metric.name, metric.old, metric.unit),
                format_metric(metric.name, metric.new, metric.unit),
                metric.verdict or "not judged",
            )
            for metric in case.metrics
        ],
        "samples": (_samples(case.old), _samples(case.new)),
        "trend": timeline_of(trends, case.name),
    }


def _samples(result: CaseResult | None) -> list[list[float]]:
    """Return the samples by process, evenly thinned."""
    if result is None:
        return []
    groups: Sequence[Sequence[float]] = result.samples
    if not groups and result.wall_seconds:
        groups = [[result.wall_seconds]]
    stride = sum(map(len, groups)) // _MOST_SAMPLES + 1
    return [[float(f"{time:.4g}") for time in group[::stride]] for group in groups]
