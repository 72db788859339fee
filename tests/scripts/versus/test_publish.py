from xml.etree import ElementTree

import pytest

from scripts.versus import chart, tables
from scripts.versus.figures import Cost, Figures, Row, Trial
from scripts.versus.publish import PAGE, rewritten


def row(name, *speedups):
    trials = [Trial(Cost(1000, 2000), {"pool": Cost(1000 * x, 1000 * x)}) for x in speedups]
    return Row("Split", name, "C++", 2, trials)


ROWS = [row("BM_wins", 9, 8, 1), row("BM_ties<", 1), row("BM_loses", 0.5), row("BM_worst", 0.25)]


@pytest.mark.parametrize(
    ("speedup", "outcome"), [(1.06, "win"), (1.04, "tie"), (0.96, "tie"), (0.94, "loss")]
)
def test_sides_within_five_percent_tie(speedup, outcome):
    assert row("case", speedup).outcome == outcome


def test_the_summary_counts_outcomes_and_averages_the_median_trials():
    assert "| **All 4** | 1 | 1 | 2 | 1.00 | 0.75 | 0.25 | 8.00 |" in tables.summary(ROWS)


def test_a_row_shows_its_median_trial_and_the_range():
    expected = "| `BM_wins` | 2 | 1 µs | 8 µs | 8.00 | 1.00 to 9.00 | 4.00 | C++, pool |"

    assert tables.details(ROWS[:1]).endswith(expected)


def test_the_headline_agrees_with_the_summary():
    assert tables.headline(ROWS).splitlines() == [
        "Of the 4 like-for-like ports, **1 win, 1 tie and 2 lose.**",
        "The speed-up is 1.00 in geometric mean, and 0.75 at the median.",
    ]


def test_publishing_keeps_the_prose_and_gives_the_causes_of_what_loses(tmp_path, monkeypatch):
    Figures("a machine", "2.22", ROWS).save(tmp_path / "figures.json")
    causes = {"BM_wins": "Mended since", "BM_wors": "Not its", "BM_lo.*": "It parses `bytes`"}
    monkeypatch.setattr("scripts.versus.publish.CAUSES", causes)
    page = "Before\n<!-- losses -->\n| `BM_wins` | 1 s | 1 s | 0.1 | Old |\n<!-- end -->\nAfter\n"

    lines = rewritten(page, Figures.load(tmp_path / "figures.json")).splitlines()

    assert lines[:2] == ["Before", "<!-- losses -->"]
    assert lines[4:] == [
        "| `BM_worst` | 1 µs | 250 ns | 0.25 | Not yet known |",
        "| `BM_loses` | 1 µs | 500 ns | 0.50 | It parses `bytes` |",
        "<!-- end -->",
        "After",
    ]


def test_a_port_whose_work_differs_is_listed_with_its_reason_and_leaves_the_headline():
    figures = Figures("a machine", "2.22", [*ROWS, row("BM_CreateGraph", 100)])

    page = rewritten("<!-- headline -->\n<!-- end -->\n<!-- left out -->\n<!-- end -->", figures)

    assert tables.headline(ROWS) in page
    assert "| `BM_CreateGraph` | 1 µs | 100 µs | 100 | TensorFlow infers" in page


def test_other_races_are_given_by_family_and_ports_are_not_among_them():
    chains = [Row("Graph ops", f"chain/{n}", "C++", 2, row("", n).trials) for n in (2, 9, 4)]

    assert tables.others([*ROWS, *chains]).splitlines()[2:] == ["| `chain` | C++ | 2.00 to 9.00 |"]


def test_the_chart_names_every_port_with_its_ratio():
    texts = [element.text for element in ElementTree.fromstring(chart.draw(ROWS))]

    for name, ratio in [("wins", "8.00"), ("ties<", "1.00"), ("worst", "0.25")]:
        assert texts[texts.index(name) + 2] == ratio


def test_the_manual_shows_the_figures_that_it_holds():
    figures, page = Figures.load(PAGE.with_suffix(".json")), PAGE.read_text("utf-8")
    picture = PAGE.with_suffix(".svg").read_text("utf-8")

    assert page == rewritten(page, figures)
    assert picture == chart.draw(tables.like_for_like(figures.rows))
    assert "Not yet known" not in page
