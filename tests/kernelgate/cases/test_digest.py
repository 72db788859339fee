import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from scipy import sparse

from kernelgate.cases.digest import digest_of

MATRIX = np.arange(6, dtype=np.int32).reshape(2, 3)


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({8, 16, 0}, {0, 16, 8}),
        (MATRIX, np.asfortranarray(MATRIX)),
        (np.int64(3), 3),
        ([1, 2], (1, 2)),
        (float("nan"), float("nan")),
        (np.array([[1], "a"], object), np.array([[1], "a"], object)),
    ],
)
def test_order_and_layout_are_not_part_of_the_answer(one, other):
    assert digest_of(one) == digest_of(other)


def test_different_answers_have_different_digests():
    answers = [None, 0, False, 0.0, -0.0, "0", b"0", [0], [[0]], ["a", "b"], ["ab"], {0}, {0: 0}]
    answers += [MATRIX, MATRIX.T, MATRIX.reshape(3, 2), MATRIX.view(np.float32), Point(1), Point(2)]
    answers += [np.zeros(2, ml_dtypes.bfloat16), np.zeros(2, np.float16), np.zeros(0), 10**5000]
    alike = itertools.combinations(enumerate(map(digest_of, answers)), 2)

    assert [(i, j) for (i, one), (j, other) in alike if one == other] == []


def test_the_encoding_that_stored_baselines_rely_on_stays_fixed():
    assert digest_of([1, 2.5, "é", b"x", None, {"k": MATRIX}]).hex()[:16] == "05a37a2a4065769c"


@pytest.mark.parametrize("value", [object(), sparse.eye(2).tocsr()])
def test_an_object_whose_repr_hides_its_value_is_refused(value):
    with pytest.raises(TypeError, match="cannot digest"):
        digest_of(value)
