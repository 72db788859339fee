"""JUnit XML: one test a case, for the test tabs of CI systems."""

from xml.etree import ElementTree

from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Outcome, Verdict
from kernelgate.report import phrases, triage, waivers
from kernelgate.report.explanations import explanation_lines
from kernelgate.report.figures import figures_of
from kernelgate.report.sentences import sentences
from kernelgate.report.text import printable, printable_lines

_OUTCOME_ELEMENTS = {
    Outcome.REGRESSION: "failure",
    Outcome.INCONCLUSIVE: "failure",
    Outcome.ERROR: "error",
}


def render_junit(comparison: Comparison) -> str:
    suite = ElementTree.Element("testsuite", name="kernelgate")
    for case in comparison.cases:
        _add_case(suite, case, comparison.strict)
    # A gate can fail with no failing case, as when nothing was compared; it must not look green.
    element = _OUTCOME_ELEMENTS.get(comparison.outcome)
    if element and suite.find(f"testcase/{element}") is None:
        test = ElementTree.SubElement(suite, "testcase", classname="kernelgate", name="outcome")
        lines = [phrases.headline(comparison), *phrases.obstacles(comparison)]
        _add_result(test, element, comparison.outcome, lines)
    counts = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("testcase/failure"))),
        "errors": str(len(suite.findall("testcase/error"))),
        "skipped": str(len(suite.findall("testcase/skipped"))),
    }
    suite.attrib.update(counts)
    summary = [
        f"{comparison.outcome}: {phrases.headline(comparison)}",
        *phrases.obstacles(comparison),
    ]
    summary += [
        f"{printable(item.subject)}: {item.old} → {item.new}" for item in comparison.differences
    ]
    summary += [f"warning: {warning}" for warning in phrases.warnings_of(comparison)]
    ElementTree.SubElement(suite, "system-out").text = _text(
        [*summary, *sentences(phrases.notes_of(comparison))]
    )
    root = ElementTree.Element("testsuites", counts, name="kernelgate")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_case(suite: ElementTree.Element, case: CaseComparison, strict: bool) -> None:
    name = printable(case.name)
    family = name.split("/")[0] or "kernelgate"
    test = ElementTree.SubElement(suite, "testcase", classname=family, name=name)
    if seconds := phrases.new_seconds(case):
        test.set("time", f"{seconds:.9f}")
    headline, remarks = str(case.verdict), phrases.remarks(case)
    figures = figures_of(case)
    if figures.interval:
        headline += ": " + f"{figures.subject} new/old {figures.ratio}".lstrip()
        headline += f" ({figures.range})" if figures.range else ""
    elif remarks:
        headline += f": {remarks.pop(0)}"
    lines = [headline, phrases.grounds(case), *remarks, phrases.unjudged_metrics(case)]
    lines += explanation_lines(case)
    if element := _element_for(case, strict):
        accept = [waivers.INVITATION, table] if (table := waivers.waiver_for(case)) else []
        _add_result(test, element, case.verdict, [*lines, case.reproduce, *accept])
    else:
        ElementTree.SubElement(test, "system-out").text = _text(lines)


def _element_for(case: CaseComparison, strict: bool) -> str | None:
    if case.excuse:
        return "skipped"
    match case.verdict:
        case Verdict.REGRESSED:
            return "failure"
        case Verdict.FAILED | Verdict.MISSING:
            return "error"
        case Verdict.INCONCLUSIVE:
            return "failure" if strict else "skipped"
        case Verdict.SKIPPED:
            return "error" if triage.is_newly_skipped(case) else "skipped"
    return None


def _add_result(test: ElementTree.Element, element: str, kind: str, lines: list[str]) -> None:
    text = _text(lines)
    result = ElementTree.SubElement(test, element, message=text.partition("\n")[0], type=str(kind))
    result.text = text


def _text(lines: list[str]) -> str:
    return "\n".join(piece for line in lines for piece in printable_lines(line))
