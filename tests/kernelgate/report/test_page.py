"""Drives the HTML report in headless Chromium, with no network."""

import math
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.history.assembly import assemble
from kernelgate.history.changes import find_changes
from kernelgate.history.series import RunInfo, points_of
from kernelgate.judge import why
from kernelgate.judge.model import CaseComparison, Difference, FunctionChange, Verdict
from kernelgate.judge.policy import Policy
from kernelgate.judge.profiles import Function
from kernelgate.report.flame_graph import render_flame_graph
from kernelgate.report.page import render_page
from kernelgate.report.trends import NO_TRENDS, trends_of
from kernelgate.report.waivers import waiver_for
from kernelgate.results.model import CaseResult, Interval, Machine, Run, SourceIdentity
from kernelgate.results.store import write_run
from tests.browsers import PATIENCE_MS, expect
from tests.checkouts import Checkout

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(watched_page, tmp_path):
    """Opens report.html. The test fails if the page logs an error or asks for any other file."""

    def open_page(view="", file="report.html", **device):
        address = (tmp_path / file).as_uri()
        page = watched_page(lambda url: url == address, **device)
        page.goto(address + view)
        page.wait_for_selector("body[data-ready], .panel")
        return page

    return open_page


@pytest.fixture
def show(visit, tmp_path):
    def open_report(comparison, trends=NO_TRENDS, view="", **device):
        (tmp_path / "report.html").write_text(render_page(comparison, trends), "utf-8")
        return visit(view, **device)

    return open_report


def listed(page):
    return page.locator(".case button")


def test_cases_can_be_grouped_sorted_filtered_and_searched(show, case, comparison):
    cases = [case("Sort/8", 0.99), case("Sort/64", 1.01), case("Split_2_4", 1.5), case("Split_1_4")]
    unbounded = case("Wide", verdict=Verdict.INCONCLUSIVE, interval=Interval(1.02, 0, math.inf))
    page = show(comparison(*cases, unbounded, CaseComparison("Added", Verdict.NEW)))

    expect(page.locator("h1")).to_have_text("Regression")
    expect(page.locator(".family")).to_contain_text(["Needs attention", "Sort", "Split"])
    expect(page.locator("#overview .point")).to_have_count(5)
    page.uncheck("#grouped")
    page.click("[data-sort=ratio]")
    by_ratio = ["Sort/8", "Split_1_4", "Sort/64", "Wide", "Split_2_4", "Added"]
    expect(listed(page)).to_have_text(by_ratio)
    page.click("[data-sort=ratio]")
    expect(listed(page).first).to_have_text("Split_2_4")
    page.fill("#search", "split")
    expect(listed(page)).to_have_text(["Split_2_4", "Split_1_4"])
    page.click("[data-verdict=unchanged]")
    expect(listed(page)).to_have_text(["Split_1_4"])
    expect(page.locator("#overview .point")).to_have_count(1)


def test_a_case_opens_to_its_samples_and_history_in_light_and_dark(show, case, comparison):
    runs = [Run({"a": CaseResult("a", wall_seconds=time)}) for time in [1.0] * 6 + [1.5] * 6]
    history = assemble([(RunInfo("run.pb", None, ""), points_of(run)) for run in runs], Policy())
    trends = trends_of(history, {"a": find_changes(history, "a", Policy())})
    differences = (Difference("numpy", "2.3", "2.4"),)
    page = show(comparison(case("a", 1.5), differences=differences), trends)

    box = page.locator("#overview .point").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    expect(page.locator("#overview .hovertext")).to_contain_text("regressed: 1.500")
    page.mouse.click(box["x"] + 2, box["y"] + 2)

    samples, past = (page.locator(".detail .plot").nth(place) for place in range(2))
    expect(samples.locator(".point")).to_have_count(8)
    expect(past.locator(".point")).to_have_count(12)
    expect(past.locator(".annotation")).to_have_text("+50%")
    expect(page.locator(".command pre")).to_have_text("kernelgate compare --benchmarks a")
    expect(page.locator("#differences td")).to_have_text(["numpy", "2.3", "2.4"])
    light = page.locator("#overview .point").evaluate("point => point.style.fill")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#overview .point")).not_to_have_css("fill", light)


def test_awkward_names_stay_text(show, case, comparison, awkward_names):
    cases = [case(name, 2, reasons=(why.Quoted(name),)) for name in awkward_names]
    page = show(
        comparison(*cases, notes=tuple(map(why.Quoted, awkward_names)), baseline=awkward_names[0])
    )
    page.locator(".case button").first.click()

    assert listed(page).all_text_contents() == awkward_names
    assert page.locator("#notes li").all_text_contents() == awkward_names
    page.fill("#search", "onerror")
    expect(page.locator("#overview .point")).to_have_count(1)
    page.evaluate("Plotly.Fx.hover('overview', [{curveNumber: 3, pointNumber: 0}])")
    expect(page.locator("#overview .hovertext")).to_contain_text(awkward_names[1])
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0


def test_ten_thousand_cases_are_all_plotted_and_can_be_found(show, case, comparison):
    cases = [case(f"family{n // 100}/{n}", 1.5 if n == 7777 else 1.0) for n in range(10_000)]
    page = show(comparison(*cases))

    expect(listed(page).first).to_have_text("family77/7777")
    expect(page.locator("#shown")).to_have_text("Showing 300 of 10000")
    plotted = "new Set(overview.data.flatMap(trace => trace.customdata).filter(Number.isInteger))"
    assert page.evaluate(f"{plotted}.size") == 10_000
    page.fill("#search", "/9999")
    expect(listed(page)).to_have_text(["family99/9999"])


def test_a_comparison_of_nothing_still_gives_its_reason(show, comparison):
    page = show(comparison(), view="#case=gone")

    expect(page.locator(".reason")).to_have_text("Nothing was compared.")
    expect(page.locator("#overview")).to_be_hidden()
    expect(page.locator("#unknown")).to_have_text("This report has no case named gone.")


def test_the_address_holds_the_view_and_opens_it_in_a_later_report(show, case, comparison):
    name = "Sort/a&b=c#d 100% é+"
    cases = [case(name, 1.02), case("Sort/8", 0.99), case("Sort/64", 1.5), case("Split")]
    page = show(comparison(*cases))
    page.fill("#search", "sort")
    expect(listed(page)).to_have_count(3)
    page.click("[data-verdict=unchanged]")
    page.click("[data-sort=ratio]")
    page.uncheck("#grouped")
    listed(page).last.click()
    page.click("[data-sort=ratio]")

    view = page.evaluate("location.hash")
    later = show(comparison(case("Sort/new", 3), *cases), view=view)

    expect(listed(later)).to_have_text([name, "Sort/8"])
    expect(later.locator("[aria-expanded=true]")).to_have_text(name)
    expect(later.locator("[aria-expanded=true]")).to_be_focused()
    expect(later.locator(".detail")).to_contain_text("new/old 1.020")
    expect(later.locator("#search")).to_have_value("sort")
    expect(later.locator(".family")).to_have_count(0)


def test_a_link_leads_to_the_case_being_read(show, visit, case, comparison):
    page = show(comparison(*(case(f"a/{n}", 1.5 if n == 0 else 1) for n in range(60))))
    listed(page).first.click()
    listed(page).last.click()

    expect(listed(visit(page.evaluate("location.hash"))).last).to_be_focused()
    listed(page).first.evaluate("button => button.scrollIntoView()")
    page.wait_for_function("() => location.hash == '#case=a%2F0&case=a%2F59'")


def test_changes_off_the_scale_are_marked_and_told_apart(show, case, comparison):
    unsure = case("d", verdict=Verdict.INCONCLUSIVE, interval=Interval(1, 0.9, 1.1))
    page = show(comparison(case("a", 7), case("b", 4.12), case("c", 0.2), unsure))

    expect(page.locator(".track .beyond")).to_have_text(["×7 ▶", "×4.1 ▶", "◀ ×0.2"])
    expect(page.locator(".track .dot")).to_have_count(1)
    page.evaluate("location.hash = 'verdict=inconclusive'")
    expect(page.locator(".badge")).to_have_text(["looks fine"])


def test_the_keyboard_zooms_both_flame_graphs_to_one_scale(visit, tmp_path):
    top, calm, slower = (Function(name, "lib.py") for name in ("top", "calm", "slower"))
    sides = [
        (label, {(top, calm): 4.0, (top, slower): seconds})
        for label, seconds in [("old", 1.0), ("new", 4.0)]
    ]
    (tmp_path / "graph.svg").write_text(render_flame_graph("a", sides), "utf-8")
    page = visit(file="graph.svg")
    boxes = page.locator(".frame[data-label^=slower] rect")
    widths = "boxes => boxes.map(box => Math.round(parseFloat(box.getAttribute('width'))))"

    page.keyboard.press("Tab")
    expect(page.locator("#search")).to_be_focused()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)

    expect(page.locator("#tip")).to_contain_text("slower (lib.py) (1.00 s → 4.00 s")
    assert boxes.evaluate_all(widths) == pytest.approx([98, 24.5], abs=0.5)
    expect(page.locator(".frame:visible")).to_have_count(4)
    page.keyboard.press("Escape")
    assert boxes.evaluate_all(widths) == [49, 12]


@pytest.fixture
def phone(show, case, comparison):
    cases = [case(f"tests/bench/test_parsing.py::test_{'long' * 9}[{n}]", 1.28) for n in range(20)]
    device = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
    return show(comparison(*cases, notes=(why.Quoted("x" * 99),)), **device)


def test_on_a_phone_a_swipe_over_the_chart_scrolls(phone):
    ranges = "[overview.layout.xaxis.range, overview.layout.yaxis.range]"
    before, chart = phone.evaluate(ranges), phone.locator("#overview").bounding_box()

    # The page glides on afterwards. A tap would only stop it, so taps have a page of their own.
    touch = phone.context.new_cdp_session(phone)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        finger = {"x": 200 + 5 * step, "y": chart["y"] + 130 - 20 * step}
        points = [] if kind == "touchEnd" else [finger]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    phone.wait_for_function("() => scrollY > 0")
    assert phone.evaluate(ranges) == before


def test_on_a_phone_a_tap_opens_a_case_with_its_name_and_change_together(phone):
    listed(phone).first.tap()

    expect(phone.locator(".detail .point")).to_have_count(8)
    expect(phone.locator(".case .ratio").first).to_have_text("+28%")
    name, change = (phone.locator(f".case .{it}").first.bounding_box() for it in ("name", "ratio"))
    assert name["y"] == change["y"]
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_a_case_can_be_read_and_copied_by_keyboard(show, case, comparison):
    rise = FunctionChange("parse", "core.py", 1e-6, 4e-6)
    slow = case("slow", 1.28, changes=(rise,))
    whole = comparison(slow, *(case(f"calm/{n}") for n in range(300)))
    page = show(whole, permissions=["clipboard-read", "clipboard-write"])
    page.focus("[data-sort=width]")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".explanation li")).to_contain_text("+3.00 µs in parse")
    # "Copied" is shown for two seconds, which a busy machine could miss.
    page.clock.install(time=0)
    page.clock.pause_at(PATIENCE_MS / 1000)
    for subject, text in [("command", slow.reproduce), ("waiver", f"{waiver_for(slow)}\n")]:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator(f".{subject} [role=status]")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == text
    page.clock.run_for(2000)
    expect(page.locator("[role=status]", has_text="Copied")).to_have_count(0)
    page.clock.resume()

    page.focus("#more")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_count(301)
    expect(listed(page).last).to_be_focused()


def test_the_chart_the_table_and_the_counts_agree(show, case, comparison):
    cases = [case(f"a/{n}", 1.04 - n / 1e4) for n in range(398)]
    page = show(comparison(*cases, case("a/slow", 1.5), case("last", 0.96)))
    expect(page.locator("#shown")).to_have_text("Showing 300 of 400")

    box = page.locator("#overview .scatterlayer .trace:has(.point)").first.locator(".point").last
    box = box.bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    expect(page.locator("#overview .hovertext")).to_contain_text("last")
    page.mouse.click(box["x"] + 2, box["y"] + 2)

    expect(page.locator("[aria-expanded=true]")).to_have_text("last")
    expect(page.locator("#shown")).to_have_text("Showing 301 of 400")
    expect(page.locator("#overview .point")).to_have_count(400)
    page.fill("#search", "a/39")
    expect(listed(page)).to_have_count(9)
    expect(page.locator("#overview .point")).to_have_count(9)
    expect(page.locator(".chip")).to_have_text(["0 regressed", "9 unchanged"])


def test_two_files_are_plotted_in_a_history_that_breaks_at_a_new_machine(
    visit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for night, seconds in enumerate([1.0] * 4 + [2.0] * 5 + [3.0]):
        run = Run(
            {"a": CaseResult("a", wall_seconds=seconds)},
            start_time=1_767_225_600 + night * 86400,
            source=SourceIdentity(commit=str(night) * 40),
            machine=Machine("Xeon" if night < 4 else "EPYC"),
        )
        write_run(run, Path("nights" if night < 9 else ".", f"{night}.pb"))
    assert main(["compare", "nights/8.pb", "9.pb", "--history=nights", "--html=report.html"]) == 1

    page = visit("#case=a")

    past = page.locator(".detail .plot").nth(1)
    expect(past.locator(".js-line")).to_have_count(2)
    expect(past.locator(".annotation")).to_have_text(["+50%?", "new machine"])
    expect(past.locator(".xtick").last).to_have_text("2026-01-109999999")  # on two lines
    line, ring = past.evaluate("plot => plot.data.map(trace => trace.y)")
    assert (line, ring) == ([1] * 4 + [None] + [2] * 5 + [3], [3])
    expect(page.locator(".events li")).to_contain_text(
        [
            "2026-01-05 00:00 UTC: the machine changed (processor Xeon → EPYC)",
            "2026-01-10 00:00 UTC: +50%, commits 888888888888..999999999999, unconfirmed",
        ]
    )


def test_the_header_gives_the_cause_of_failures(show, comparison):
    reasons = (why.Quoted("ImportError: no blas"),)
    page = show(
        comparison(*(CaseComparison(f"a/{n}", Verdict.FAILED, reasons=reasons) for n in range(264)))
    )

    expect(page.locator("header .fact")).to_have_text("264 cases failed: ImportError: no blas")


def test_a_waived_regression_and_an_unreadable_history_are_said_at_the_top(
    visit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    waiver = "pattern = 'a'\nreason = 'it is right now'\nexpires = 2999-01-31"
    Path("pyproject.toml").write_text(f"[[tool.kernelgate.waivers]]\n{waiver}")
    for seconds in (1, 2):
        write_run(Run({"a": CaseResult("a", wall_seconds=seconds)}), Path(f"{seconds}.pb"))
    Path("nights").write_text("damaged")
    assert main(["compare", "1.pb", "2.pb", "--history=nights", "--html=report.html"]) == 0

    page = visit()

    expect(page.locator("h1")).to_have_text("Pass")
    expect(page.locator("header .fact")).to_contain_text(
        [
            "a (+100%) regressed, and is waived until 2999-01-31: it is right now",
            "There is no history: cannot read nights",
        ]
    )
    expect(page.locator(".badge")).to_have_text("waived*")
    expect(page.locator(".regressed")).to_have_count(0)


def test_the_nightly_flow_gives_a_red_paired_report_with_its_history(visit, tmp_path, monkeypatch):
    project = Checkout(tmp_path).init()
    monkeypatch.chdir(tmp_path)
    project.commit(
        {
            "pyproject.toml": "[tool.kernelgate]\nsuites = ['bench.py']\nsources = ['lib.py']",
            "lib.py": "SECONDS = 1e-3",
            "bench.py": """
                import lib
                from kernelgate import benchmark

                @benchmark(manual_time=True)
                def BM_Work(state):
                    for count in state.batches():
                        state.set_iteration_time(count * lib.SECONDS)
            """,
        }
    )
    project.git("tag", "good")
    commits = []
    for seconds, status in [(1.001e-3, 0), (1.28e-3, 1)]:
        project.write({"lib.py": f"SECONDS = {seconds}"})
        project.git("add", "lib.py")
        project.git("commit", "--quiet", "--message=Night")
        commits.append(project.git("rev-parse", "HEAD")[:12])
        main(["compare", "--against=good", "--shard=1/1", "-o", "shard.pb", "--json=shard.json"])
        reports = ["--markdown=summary.md", "--html=report.html"]
        nightly = ["--record=nights", "--history=nights", *reports]
        assert main(["merge", "shard.pb", "shard.json", *nightly]) == status

    page = visit("#case=BM_Work")

    since = f"slower since this run: commits {commits[0]}..{commits[1]}"
    assert since in Path("summary.md").read_text()
    expect(page.locator(".reason")).to_have_text("1 case regressed: BM_Work (+28%).")
    expect(page.locator(".badge")).to_have_text("regressed")
    expect(page.locator(".detail")).to_contain_text(since)
    paired = page.locator(".detail .plot").nth(2)
    assert paired.evaluate("plot => plot.data.map(trace => trace.y)") == [[1.001, 1.28], [1.28]]
