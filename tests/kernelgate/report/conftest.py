"""Comparisons for the reports to show."""

import shlex
import shutil

import pytest

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Evidence, Verdict
from kernelgate.results.model import CaseResult, Interval

AWKWARD_NAMES = [
    "</script><script>window.ran = true</script>",
    "<img src=x onerror='window.ran = true'>",
    "<!--<script>",
    "[bold red]markup[/]",
    "[/unopened]",
    "=SUM(A1:A9)",
    "a|b `c` **d** _e_ [f](g) @h #1 :smile: &amp;",
    "`edge`",
    "back\\|slash\\",
    "{{ 7 * 7 }} %{x} ]]>",
    "say \"so\" and 'so'",
    "基准/Größe/🙂/مثال",
    "__proto__",
    "long name with spaces " * 6 + "end",
]


@pytest.fixture
def awkward_names():
    return AWKWARD_NAMES


@pytest.fixture(params=AWKWARD_NAMES, ids=range(len(AWKWARD_NAMES)))
def awkward_name(request):
    return request.param


@pytest.fixture
def case():
    def build(name, ratio=1.0, **fields):
        def result(seconds):
            samples = ((seconds, seconds * 1.01), (seconds * 0.99, seconds))
            return CaseResult(name, wall_seconds=seconds, samples=samples)

        defaults = {
            "verdict": Verdict.REGRESSED if ratio > 1.1 else Verdict.UNCHANGED,
            "interval": Interval(ratio, ratio - 0.02, ratio + 0.02),
            "evidence": Evidence.PAIRED,
            "pairs": 8,
            "reproduce": f"kernelgate compare --benchmarks {shlex.quote(name)}",
            "old": result(2e-6),
            "new": result(2e-6 * ratio),
        }
        return CaseComparison(name, **defaults | fields)

    return build


@pytest.fixture
def comparison():
    def build(*cases, **fields):
        return Comparison(cases, **fields)

    return build


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs `chromium` on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def watched_page(browser):
    """Makes pages. The test fails if one logs an error, opens a dialog or asks for another file."""
    from tests.browsers import PATIENCE_MS  # The other tests here need no Playwright.

    pages, trouble = [], []

    def new_page(may_request, **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: may_request(request.url) or trouble.append(request.url))
        return page

    yield new_page
    for page in pages:
        page.close()
    assert trouble == []
