from markdown_it import MarkdownIt

from kernelgate.judge import why
from kernelgate.judge.model import Difference, Verdict
from kernelgate.report.markdown import MAX_BYTES, render_markdown
from kernelgate.report.waivers import waiver_for


def parse(report):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report)


def texts(report):
    """What a reader sees of each paragraph and cell."""
    shown = ("text", "code_inline")
    return [
        "".join(child.content for child in token.children if child.type in shown)
        for token in parse(report)
        if token.type == "inline"
    ]


def test_it_leads_with_the_outcome_and_the_regression(case, comparison):
    seen = texts(render_markdown(comparison(case("calm"), case("slow", 1.25))))

    assert seen[0].endswith("regression")
    assert seen[seen.index("slow") :][:4] == ["slow", "regressed", "1.250", "1.230–1.270"]
    assert seen.index("slow") < seen.index("calm")


def test_a_name_stays_exact(case, comparison, awkward_name):
    slow = case(awkward_name, 2)
    report = render_markdown(comparison(slow))

    assert awkward_name in texts(report)
    assert [token.content for token in parse(report) if token.type == "fence"] == [
        slow.reproduce + "\n",
        waiver_for(slow) + "\n",
    ]


def test_a_note_is_never_markup(case, comparison, awkward_name):
    report = render_markdown(comparison(case("a"), notes=(why.Quoted(awkward_name),)))

    assert awkward_name.replace("`", "") in texts(report)


def test_ten_thousand_cases_fit_a_comment_and_the_rest_are_counted(case, comparison):
    cases = [case(f"基准/{n}", 2 if n % 2 else 1) for n in range(10_000)]
    many = tuple(why.Quoted(f"sentence {n} " * 100) for n in range(100))
    differences = tuple(Difference(f"package{n}", "1", "2") for n in range(1000))
    whole = comparison(
        *cases, notes=many, errors=many, differences=differences, baseline="界" * 999
    )
    report = render_markdown(whole)

    assert len(report.encode()) <= MAX_BYTES
    assert f"… and {5000 - report.count('<b>regressed')} more" in report
    assert report.endswith("</details>\n")


def test_a_long_error_does_not_crowd_out_its_case(case, comparison):
    broken = case("a", verdict=Verdict.FAILED, reasons=(why.Quoted("line\n" * 50_000),))

    assert "a" in texts(render_markdown(comparison(broken)))
