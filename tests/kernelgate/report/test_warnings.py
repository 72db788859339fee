"""A warning reaches every report, and changes no outcome."""

import html
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from kernelgate.judge import why
from kernelgate.judge.model import Caution, Factor, Outcome
from kernelgate.report.json_report import comparison_to_json
from kernelgate.report.junit import render_junit
from kernelgate.report.markdown import render_markdown
from kernelgate.report.page import render_page
from kernelgate.report.terminal import render_comparison

LEAK = Caution("leak", why.Grew("leak", "", 0, 2048, None))
IMPORT = Caution(
    "import", why.Grew("import", "<i>.py", 0.0125, 0.8, why.Cause((Factor.ENVIRONMENT,), ()))
)
LEAK_TEXT = "leak: memory grows by 2.00 KiB with every iteration"
IMPORT_TEXT = (
    "importing the source for <i>.py takes 64 times as long: 12.5 ms → 800 ms; cause: environment"
)

READERS = {
    "terminal": lambda it: "".join(part.text for part in render_comparison(it, 200).segments),
    "markdown": lambda it: html.unescape(MarkdownIt().render(render_markdown(it))),
    "junit": lambda it: "".join(ElementTree.fromstring(render_junit(it).encode()).itertext()),
    "page": lambda it: html.unescape(render_page(it).partition("<script")[0]),
}


@pytest.fixture
def warned(case, comparison):
    return comparison(case("calm"), case("leaky", warnings=(LEAK,)), warnings=(IMPORT,))


@pytest.mark.parametrize("report", READERS)
def test_a_pass_shows_its_warnings(warned, report):
    text = READERS[report](warned)

    assert warned.outcome is Outcome.PASS
    assert [it for it in (LEAK_TEXT, IMPORT_TEXT) if it.lower() not in text.lower()] == []


def test_the_json_has_warnings_only_where_there_are_some(warned, case, comparison):
    document = json.loads(comparison_to_json(warned))

    assert document["warnings"] == [{"kind": "import", "message": IMPORT_TEXT}]
    assert {row["name"]: row.get("warnings", "absent") for row in document["cases"]} == {
        "calm": "absent",
        "leaky": [{"kind": "leak", "message": LEAK_TEXT}],
    }
    assert "warnings" not in comparison_to_json(comparison(case("calm")))
