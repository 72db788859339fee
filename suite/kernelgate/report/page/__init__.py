"""One self-contained HTML page: a template, its script and style, plotly.js, and the data."""

import importlib.resources
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison
from kernelgate.report import phrases, records
from kernelgate.report.page.trends import Trend, Trends
from kernelgate.report.sentences import sentences
from kernelgate.report.text import printable, printable_lines
from kernelgate.report.units import format_metric, format_range, format_ratio, format_seconds
from kernelgate.results.model import CaseResult

__all__ = ["render_page"]

_MOST_SAMPLES = 400  # of one side of one case; more add to the file and not to the picture
_ARGUMENTS = re.compile(r"(?<=.)[/\[(<].*|(?<=.)(_\d+)+$", re.DOTALL)


def render_page(comparison: Comparison, trends: Trends | None = None) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = lambda text: "\n".join(printable_lines(text))
    by_case: Mapping[str, Trend] = trends.by_case if trends else {}
    data = {
        "cases": [_case(case, by_case.get(case.name)) for case in comparison.cases],
        "runs": trends.runs if trends else [],
    }
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return environment.from_string(_asset("page.html")).render(
        comparison=comparison,
        headline=phrases.headline(comparison),
        warnings=phrases.warnings_of(comparison),
        counts=phrases.verdict_counts(comparison),
        obstacles=phrases.obstacles(comparison),
        unconfirmed=phrases.unconfirmed_sentence(comparison),
        machine=phrases.describe_machine(comparison.machine),
        notes=(*sentences(comparison.notes), *(trends.notes if trends else ())),
        # Without a "<", no name can close the script element or open a comment in it.
        data=records.dumps(data).replace("<", "\\u003c"),
        style=_asset("page.css"),
        scripts=[plotly.read_text("utf-8"), _asset("plots.js"), _asset("page.js")],
    )


def _asset(name: str) -> str:
    return (importlib.resources.files(__name__) / name).read_text("utf-8")


def _case(case: CaseComparison, trend: Trend | None) -> dict[str, Any]:
    name, interval = printable(case.name), case.interval
    old, new = phrases.old_seconds(case), phrases.new_seconds(case)
    return {
        "name": name,
        "family": _ARGUMENTS.sub("", name, count=1),
        "verdict": case.verdict,
        "unconfirmed": phrases.is_unconfirmed(case),
        "threshold": case.threshold,
        "interval": interval and (interval.ratio, interval.low, interval.high),
        "old": old,
        "new": new,
        "text": {
            "ratio": format_ratio(interval.ratio) if interval else "",
            "interval": format_range(interval) if interval else "",
            "old": format_seconds(old),
            "new": format_seconds(new),
        },
        "grounds": phrases.grounds(case),
        "label": case.new.label if case.new else "",
        "remarks": phrases.remarks(case),
        "reproduce": case.reproduce,
        "metrics": [
            (
                phrases.metric_title(metric.name),
                format_metric(metric.name, metric.old, metric.unit),
                format_metric(metric.name, metric.new, metric.unit),
                metric.verdict or "not judged",
            )
            for metric in case.metrics
        ],
        "samples": (_samples(case.old), _samples(case.new)),
        "trend": trend,
    }


def _samples(result: CaseResult | None) -> list[list[float]]:
    """By process, evenly thinned."""
    if result is None:
        return []
    groups: Sequence[Sequence[float]] = result.samples
    if not groups and result.wall_seconds:
        groups = [[result.wall_seconds]]
    stride = sum(map(len, groups)) // _MOST_SAMPLES + 1
    return [[float(f"{time:.4g}") for time in group[::stride]] for group in groups]
