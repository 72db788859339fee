"""Drives the history's site in headless Chromium, from a folder and with no network."""

import json

import pytest

from kernelgate.cli.main import main
from kernelgate.history.folder import record_run
from kernelgate.results.model import PEAK_MEMORY, CaseResult, Metric, Run, SourceIdentity
from tests.browsers import expect
from tests.checkouts import Checkout

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=alert(1)> & é#"


@pytest.fixture
def site(tmp_path, monkeypatch):
    checkout = Checkout(tmp_path / "project").init()
    checkout.git("remote", "add", "origin", "https://me:secret@example.invalid/some/project.git")
    monkeypatch.chdir(checkout.root)
    for day in range(12):
        late = day >= 6
        seconds = {"Sort/8": 1 + 0.2 * late, "Sort/64": 9, HOSTILE: 1 + late, "Hash": 2 - late}
        memory = Metric((1 + late) << 24, "B", "lower")
        cases = {
            name: CaseResult(name, wall_seconds=it, metrics={PEAK_MEMORY: memory})
            if name == "Sort/8"
            else CaseResult(name, wall_seconds=it)
            for name, it in seconds.items()
        }
        source = SourceIdentity(commit=checkout.commit())
        record_run(Run(cases, start_time=1.7e9 + 86400 * day, source=source), tmp_path / "runs/a")
        if day == 3:
            checkout.git("tag", "v1.0")
    (tmp_path / "runs/README.md").write_text("The site's note on this names no folder.")
    assert main(["history", str(tmp_path / "runs"), f"--html={tmp_path / 'site'}"]) == 0
    return tmp_path / "site"


@pytest.fixture
def visit(watched_page, site):

    def open_page(view="", **device):
        page = watched_page(lambda url: url.startswith(site.as_uri()), **device)
        page.goto((site / "index.html").as_uri() + view)
        page.wait_for_selector("body[data-ready]")
        return page

    return open_page


def test_the_front_page_puts_the_worst_first_and_a_case_opens_by_keyboard(visit):
    page = visit()

    expect(page.locator("#front h1")).to_have_text("2 cases have got worse")
    assert page.locator("#worse a.name").all_inner_texts()[-1] == "Sort/8"
    expect(page.locator("#others a.name")).to_have_text(["Hash"])
    expect(page.locator(".tile")).to_have_count(3)
    page.keyboard.press("Tab")
    page.keyboard.type("</script")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator("#case h1")).to_have_text(HOSTILE)
    expect(visit("#" + page.url.partition("#")[2]).locator("#case h1")).to_have_text(HOSTILE)


def test_a_case_shows_its_parameters_tags_and_commits_on_a_dark_phone(visit):
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
    page = visit("#case=Sort%2F8", **phone)

    expect(page.locator("#timeline .scatterlayer .trace")).to_have_count(2)
    expect(page.locator("#timeline .annotation")).to_contain_text(["+20", "v1.0"])
    expect(page.locator("#case .steps")).to_contain_text("kernelgate bisect --good=")
    link = page.locator("#case .steps a").get_attribute("href")
    assert link.startswith("https://example.invalid/some/project/compare/")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.click("text=peak_memory")
    expect(page.locator("#case .steps")).to_contain_text("--quantity=peak_memory")


def test_an_unknown_case_is_said_to_be_unknown(visit):
    expect(visit("#case=gone").locator("[role=alert]")).to_contain_text("no case named gone")


def test_the_site_holds_no_token_and_no_path(site, tmp_path):
    files = [it for it in site.rglob("*.*") if it.name != "plotly.js"]

    assert len(files) == 6
    assert not [it for it in files if "secret" in it.read_text() or tmp_path.name in it.read_text()]


def test_another_sites_page_is_not_overwritten(site, tmp_path):
    (site / "index.html").write_text("Mine")

    assert main(["history", str(tmp_path / "runs"), f"--html={site}"]) == 2
    assert (site / "index.html").read_text() == "Mine"


def test_an_asv_folder_has_a_series_for_each_environment_and_no_note(tmp_path, capsys):
    files = {
        "benchmarks.json": {"version": 2},
        "box/machine.json": {"machine": "box", "version": 1},
    }
    for day in range(12):
        for name, seconds in {"fast": 1 + (day >= 6), "slow": 5}.items():
            files[f"box/{day:08}-{name}.json"] = {
                "version": 2,
                "commit_hash": f"{day + 1:040}",
                "env_name": name,
                "date": 1.7e12 + 864e5 * day,
                "python": "3.12",
                "params": {"machine": "box"},
                "result_columns": ["result", "params"],
                "results": {"work.time_it": [[seconds], []]},
            }
    Checkout(tmp_path / "results").write({name: json.dumps(it) for name, it in files.items()})

    words = [f"--html={tmp_path / 'site'}", f"--json={tmp_path / 'steps.json'}"]
    assert main(["history", str(tmp_path / "results"), *words]) == 0

    [step] = json.loads((tmp_path / "steps.json").read_text())["changes"]
    assert (step["name"], step["ratio"]) == ("work.time_it [fast]", pytest.approx(2))
    assert "machine.json" not in "".join(capsys.readouterr())
