"""The bfloat16, Split and rendezvous ports pass their checks, and fail them on a wrong kernel."""

from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest

import flowkernels
from flowkernels.rendezvous import Rendezvous
from kernelgate.cases.state import CheckFailed, State, Summary
from tests.tfports.running import run
from tfports import bfloat16, own_ops, rendezvous, split
from tfports._inputs import _Pattern, fingerprint, patterned
from tfports._rounding import rounded_bits

SMALL_SPLITS = [case.name for case in split.CASES if case.size_bytes < 50 << 20]
OWN = ["split_from_python/4/64/32", "matmul/128/128/128", "matmul/512/512/1", "elementwise_chain"]
CONVERSIONS = {
    "BM_FloatToBFloat16": "truncate_to_bfloat16",
    "BM_RoundFloatToBFloat16": "round_to_bfloat16",
    "BM_BFloat16ToFloat": "bfloat16_to_float32",
}


@pytest.fixture(autouse=True)
def _short_conversions(monkeypatch):
    monkeypatch.setattr(bfloat16, "ELEMENTS", 1 << 16)


@pytest.mark.parametrize("name", [*CONVERSIONS, *SMALL_SPLITS, *OWN, "BM_SendRecv"])
def test_the_answer_does_not_depend_on_the_iteration_count(name):
    assert run(name, 1).output_digest == run(name, 3).output_digest != ""


@pytest.mark.parametrize(
    ("name", "label", "items", "size_bytes"),
    [
        ("BM_BFloat16ToFloat", "", 2 << 16, 12 << 16),
        ("BM_Split_1d_5_1", "1-D 5 chunks of 1 each", 10, None),
        ("BM_Split_2d_1_1024_1_10", "2-D 1024 chunks in dim 1 of (1 * 10) each", 20480, None),
        ("BM_RecvSend", "", None, None),
        ("BM_PingPong/100", "", 200, None),
    ],
)
def test_labels_and_counts_are_upstreams(name, label, items, size_bytes):
    summary = run(name, verifying=False)

    assert (summary.label, summary.items, summary.size_bytes) == (label, items, size_bytes)


def test_exactly_four_splits_alias():
    assert [case.name.removeprefix("BM_Split_") for case in split.CASES if case.aliases] == [
        "1d_1_100000",
        "2d_0_512_1024_256",
        "2d_0_2_3_524288",
        "2d_0_100_4096_512",
    ]


@pytest.mark.parametrize(("name", "function"), CONVERSIONS.items())
def test_a_conversion_gives_the_public_functions_answer(name, function):
    dtype = ml_dtypes.bfloat16 if function == "bfloat16_to_float32" else np.float32
    converted = getattr(flowkernels, function)(patterned((bfloat16.ELEMENTS,), dtype))
    expected = Summary()
    State([], expected).output(fingerprint(converted.view(np.uint32)))

    assert run(name).output_digest == expected.output_digest


def test_the_ports_round_as_ml_dtypes_does():
    tops = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    floats = (tops | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).ravel().view(np.float32)

    with np.errstate(invalid="ignore"):
        expected = floats.astype(ml_dtypes.bfloat16).view(np.uint16)

    assert np.array_equal(rounded_bits(floats), expected)


@pytest.mark.parametrize("name", CONVERSIONS)
def test_one_wrong_bit_fails_a_conversion(monkeypatch, name):
    right = getattr(bfloat16, CONVERSIONS[name])

    def wrong(*arguments):
        right(*arguments).view(np.uint8)[-1] ^= 1

    monkeypatch.setattr(bfloat16, CONVERSIONS[name], wrong)

    with pytest.raises(CheckFailed, match="wrong bits"):
        run(name)


@pytest.mark.parametrize(
    ("axis", "width", "order", "aliases", "message"),
    [
        (0, 16, [0, 1], False, "views"),
        (1, 16, [0, 1], True, "views"),
        (1, 16, [1, 0], False, "differ"),
        (0, 3, [0, 0], False, "differ"),
        (0, 3, [0, 1, 1, 1], False, "shape"),
    ],
)
def test_wrong_pieces_fail_a_split(axis, width, order, aliases, message):
    graph = flowkernels.Graph()
    whole = graph.constant(patterned((4, width), np.float32))
    node = graph.add("Split", axis, whole, num_split=2)
    pieces, case = [(node.index, port) for port in order], Mock(axis=axis, aliases=aliases)

    with pytest.raises(CheckFailed, match=message):
        split.check_pieces(State([], Summary()), case, graph, (whole.index, 0), pieces)


@pytest.mark.parametrize("name", ["BM_Split_1d_1_100000", "BM_Split_2d_1_1024_10_10"])
def test_every_worker_checks_whether_a_split_copies(monkeypatch, name):
    right = split.SplitCase.aliases.fget
    monkeypatch.setattr(split.SplitCase, "aliases", property(lambda case: not right(case)))

    with pytest.raises(CheckFailed, match="views"):
        run(name, verifying=False)


def test_the_pattern_has_no_gap_between_threads_parts_nor_where_it_grew():
    pattern = _Pattern()

    *_, words = map(pattern.first, [5, 700_000, 9, 3_000_001])

    assert not words.flags.writeable
    assert np.array_equal(words, np.arange(1, 3_000_002, dtype=np.uint32) * np.uint32(0x9E3779B1))


def test_a_wrong_split_from_python_fails(monkeypatch):
    monkeypatch.setattr(flowkernels, "split", lambda *arguments: np.split(*arguments)[::-1])

    with pytest.raises(CheckFailed, match="differ"):
        run("split_from_python/1/5/5")


@pytest.mark.parametrize("name", ["matmul/512/512/1", "elementwise_chain"])
def test_a_wrong_graph_result_fails(monkeypatch, name):
    constant = flowkernels.Graph.constant
    monkeypatch.setattr(
        own_ops.Graph, "constant", lambda graph, value, *rest: constant(graph, value + 1, *rest)
    )

    with pytest.raises(CheckFailed, match="differs"):
        run(name)


@pytest.mark.parametrize("name", ["BM_SendRecv", "BM_RecvSend", "BM_PingPong/100"])
def test_a_rendezvous_that_delivers_another_value_fails(monkeypatch, name):
    class Copying(Rendezvous):
        def send(self, key, value):
            super().send(key, value.copy())

    monkeypatch.setattr(rendezvous, "Rendezvous", Copying)

    with pytest.raises(CheckFailed):
        run(name)
