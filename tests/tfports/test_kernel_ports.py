"""The bfloat16, Split and rendezvous ports pass their checks, and fail them on a wrong kernel."""

import contextlib

import numpy as np
import pytest

import flowkernels
from kernelgate.cases.state import CheckFailed
from tests.tfports.running import run
from tfports import bfloat16, rendezvous, split

SMALL_SPLITS = [case.name for case in split.CASES if case.size_bytes < 50 << 20]
CONVERSIONS = {
    "BM_FloatToBFloat16": "truncate_to_bfloat16",
    "BM_RoundFloatToBFloat16": "round_to_bfloat16",
    "BM_BFloat16ToFloat": "bfloat16_to_float32",
}


@pytest.fixture(autouse=True)
def _short_conversions(monkeypatch):
    monkeypatch.setattr(bfloat16, "ELEMENTS", 1 << 16)


@pytest.mark.parametrize("name", [*CONVERSIONS, *SMALL_SPLITS, "BM_SendRecv"])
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
def test_one_wrong_bit_fails_a_conversion(monkeypatch, name, function):
    right = getattr(flowkernels, function)

    def wrong(source, out):
        right(source, out).view(np.uint8)[-1] ^= 1

    monkeypatch.setattr(flowkernels, function, wrong)

    with pytest.raises(CheckFailed, match="wrong bits"):
        run(name)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (np.split, "views"),
        (lambda *arguments: [piece.copy() for piece in np.split(*arguments)][::-1], "differ"),
        (lambda *arguments: [piece.flatten() for piece in np.split(*arguments)], "contiguous"),
    ],
)
def test_a_wrong_split_fails(monkeypatch, wrong, message):
    monkeypatch.setattr(flowkernels, "split", wrong)

    with pytest.raises(CheckFailed, match=message):
        run("BM_Split_2d_1_1024_10_10")


@pytest.mark.parametrize("name", ["BM_SendRecv", "BM_RecvSend", "BM_PingPong/100"])
def test_a_rendezvous_that_delivers_nothing_fails(monkeypatch, name):
    queues = rendezvous.table.create()
    rendezvous.compiled.abort(queues)
    monkeypatch.setattr(rendezvous, "new_table", lambda: contextlib.nullcontext(queues))

    with pytest.raises(CheckFailed):
        run(name)
    rendezvous.table.destroy(queues)
