"""The lines that say which functions made a case slower."""

import json

from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, FunctionChange, Verdict
from kernelgate.report.explanations import explanation_lines
from kernelgate.report.json_report import comparison_from_json, comparison_to_json

CHANGES = (
    FunctionChange("parse", "lib/core.py", 1e-6, 4e-6, line=12, share=0.75, edited=True),
    FunctionChange("copy\n", "copy.py", 0.0, 2e-6, caller="parse"),
    FunctionChange("scan", "lib/core.py", 2e-6, 1e-6),
)


def regressed(name="a", **fields):
    return CaseComparison(name, Verdict.REGRESSED, **fields)


def test_nothing_is_said_unless_it_was_asked_for():
    assert explanation_lines(regressed()) == []


def test_each_rise_has_one_line():
    assert explanation_lines(regressed(changes=CHANGES)) == [
        "+3.00 µs in parse (lib/core.py:12, edited): 1.00 µs → 4.00 µs, 75% of the slowdown",
        "+2.00 µs in copy\\n (copy.py, called by the edited parse): 0 s → 2.00 µs",
    ]


def test_explanations_survive_a_shards_json():
    refused = regressed("b", changes=(), unexplained=why.NotProfiled(why.Quoted("no ptrace")))
    comparison = Comparison((regressed(changes=CHANGES), refused))

    document = json.loads(comparison_to_json(comparison))
    first, second = comparison_from_json(document).cases

    assert document["cases"][1]["changes"] == []
    assert first.changes == CHANGES
    assert explanation_lines(second) == ["Not profiled: no ptrace."]
