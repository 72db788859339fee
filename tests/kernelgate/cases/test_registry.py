import pytest

from kernelgate import arg_product, arg_range, benchmark
from kernelgate.cases import registry


@pytest.fixture
def cases(monkeypatch):
    monkeypatch.setattr(registry, "REGISTRY", registry.Registry())
    return registry.REGISTRY.cases


def BM_Body(state):
    raise AssertionError("registering must not run the body")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["BM_Body"]),
        ({"args": [8, 4096]}, ["BM_Body/8", "BM_Body/4096"]),
        ({"args": [(1, 2), [3, 4]]}, ["BM_Body/1/2", "BM_Body/3/4"]),
        ({"args": arg_product([1, 2], "a")}, ["BM_Body/1/a", "BM_Body/2/a"]),
        ({"name": '=<b>"é"/x'}, ['=<b>"é"/x']),
    ],
)
def test_arguments_name_the_cases(cases, options, names):
    assert benchmark(**options)(BM_Body) is BM_Body
    assert list(cases) == names


@pytest.mark.parametrize(
    ("bounds", "values"),
    [
        ((1, 1 << 20), [1, 8, 64, 512, 4096, 32768, 262144, 1048576]),
        ((0, 8), [0, 1, 8]),
        ((5, 100), [5, 8, 64, 100]),
        ((8, 8), [8]),
        ((2, 8, 2), [2, 4, 8]),
    ],
)
def test_a_range_holds_the_powers_and_both_ends(bounds, values):
    assert arg_range(*bounds) == values


@pytest.mark.parametrize("bounds", [(-1, 8), (9, 8), (1, 8, 1)])
def test_an_impossible_range_is_refused(bounds):
    with pytest.raises(ValueError, match="arg_range needs"):
        arg_range(*bounds)


def test_a_repeated_name_is_refused_naming_both_places(cases):
    benchmark(BM_Body)
    with pytest.raises(ValueError, match=r"test_registry.py:\d+ and .*test_registry.py:\d+"):
        benchmark(BM_Body)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": [1, 1]}, "two cases are named"),
        ({"args": []}, "args is empty"),
        ({"args": 8}, "must be a list"),
        ({"args": [object()]}, "differently in every process"),
        ({"name": "a\nb"}, "one line"),
        ({"name": ""}, "one line"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_a_wrong_declaration_names_its_cause(cases, options, message):
    with pytest.raises(ValueError, match=message):
        benchmark(**options)(BM_Body)
