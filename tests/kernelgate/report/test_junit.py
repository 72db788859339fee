from xml.etree import ElementTree

import pytest

from kernelgate.judge import why
from kernelgate.judge.model import Verdict
from kernelgate.report.junit import render_junit
from kernelgate.results.model import CaseResult, Status


def parse(comparison):
    return ElementTree.fromstring(render_junit(comparison).encode())


@pytest.mark.parametrize(
    ("fields", "strict", "element"),
    [
        ({"verdict": Verdict.REGRESSED}, False, "failure"),
        ({"verdict": Verdict.REGRESSED, "excuse": why.Quoted("waived")}, False, "skipped"),
        ({"verdict": Verdict.FAILED}, False, "error"),
        ({"verdict": Verdict.MISSING}, False, "error"),
        ({"verdict": Verdict.SKIPPED}, False, "error"),
        ({"verdict": Verdict.SKIPPED, "old": CaseResult("a", Status.SKIPPED)}, False, "skipped"),
        ({"verdict": Verdict.INCONCLUSIVE}, False, "skipped"),
        ({"verdict": Verdict.INCONCLUSIVE}, True, "failure"),
        ({"verdict": Verdict.IMPROVED}, False, "system-out"),
    ],
)
def test_a_case_fails_when_it_fails_the_gate(case, comparison, fields, strict, element):
    root = parse(comparison(case("a", **fields), case("b"), strict=strict))

    assert [child.tag for child in root.find(".//testcase[@name='a']")] == [element]
    assert root.get("tests") == "2"
    assert root.get("failures") == str(int(element == "failure"))
    assert root.get("errors") == str(int(element == "error"))


def test_comparing_nothing_is_not_green(comparison):
    assert parse(comparison()).find(".//error").get("message") == "Nothing was compared."


def test_an_inconclusive_outcome_is_not_green(case, comparison):
    assert (
        parse(comparison(case("a"), incomparable=(why.Quoted("Another CPU."),))).get("failures")
        == "1"
    )


def test_a_name_stays_exact(case, comparison, awkward_name):
    assert parse(comparison(case(awkward_name, 2))).find(".//testcase").get("name") == awkward_name


def test_characters_that_xml_forbids_are_spelled_out(case, comparison):
    root = parse(comparison(case("a\0\udc80", 2, reasons=(why.Quoted("\x1b[0m"),))))

    assert root.find(".//testcase").get("name") == r"a\x00\udc80"
