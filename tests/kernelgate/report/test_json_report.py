import json
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Caution, MetricComparison, Outcome, Verdict
from kernelgate.report.json_report import comparison_from_json, comparison_to_json
from kernelgate.results.model import CaseResult, Interval, Machine, Metric, Selection

SHARD = Selection(shard=(1, 2), shard_plan="plan")

numbers = st.floats(allow_nan=False)
ratios = st.floats(min_value=1e-9, max_value=1e9)
names = st.text(st.characters(), max_size=8)
reasons = st.builds(why.Quoted, names.filter(bool))
warnings = st.lists(st.builds(Caution, names, reasons), max_size=2).map(tuple)
results = st.builds(
    CaseResult,
    status=...,
    wall_seconds=st.none() | ratios,
    samples=st.tuples(st.tuples(ratios, ratios)),
    metrics=st.dictionaries(names, st.builds(Metric, numbers, better=...), max_size=2),
)
cases = st.builds(
    CaseComparison,
    name=names,
    interval=st.none() | st.builds(Interval, ratios, ratios, ratios | st.just(math.inf)),
    evidence=...,
    reasons=st.lists(
        reasons | st.builds(why.Gated, names) | st.just(why.ByCpuTime()), max_size=2
    ).map(tuple),
    cause=st.none() | reasons,
    warnings=warnings,
    metrics=st.tuples(st.builds(MetricComparison, old=numbers, new=numbers, verdict=...)),
    old=st.none() | results,
    new=results,
)


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


@given(
    st.builds(
        Comparison,
        cases=st.lists(cases, max_size=2).map(tuple),
        machine=st.builds(Machine, cache_bytes=st.just({"L1": 32})),
        selection=st.just(SHARD),
        strict=...,
        errors=st.tuples(reasons),
        warnings=warnings,
    )
)
def test_a_shards_comparison_survives_strict_json(shard):
    assert comparison_from_json(strictly(comparison_to_json(shard))) == shard


def test_every_case_has_the_public_keys(case, comparison):
    document = strictly(
        comparison_to_json(comparison(case("a", 1.5), CaseComparison("b", Verdict.NEW)))
    )

    keys = ("name", "verdict", "ratio", "low", "high")
    assert document["outcome"] == Outcome.REGRESSION
    assert [[row[key] for key in keys] for row in document["cases"]] == [
        ["a", "regressed", 1.5, 1.48, 1.52],
        ["b", "new", None, None, None],
    ]


def test_a_counter_that_is_not_a_number_is_still_strict_json(case, comparison):
    odd = case("a", metrics=(MetricComparison("odd", math.nan, 1),))
    read = comparison_from_json(strictly(comparison_to_json(comparison(odd))))

    assert math.isnan(read.cases[0].metrics[0].old)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ({"version": 2}, "version 2"),
        ({"outcome": "fine"}, r"'fine'.*\$\.outcome"),
        ({"notes": [7]}, r"int.*\$\.notes\[0\]"),
        ({"cases": None}, r"null.*\$\.cases"),
        ({"cases": [{"name": "a"}]}, r"missing.*verdict.*cases\[0\]"),
        ({"cases": [{"name": "a", "verdict": "new", "ratio": []}]}, r"interval\.ratio"),
        ({"selection": {"shard": [1]}}, r"selection\.shard"),
    ],
)
def test_damage_is_named(case, comparison, damage, complaint):
    document = json.loads(comparison_to_json(comparison(case("a"))))

    with pytest.raises((ValueError, msgspec.ValidationError), match=complaint):
        comparison_from_json(document | damage)
