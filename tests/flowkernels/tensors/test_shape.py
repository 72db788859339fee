import pickle

import numpy as np
import pytest

from flowkernels import InvalidArgumentError, TensorShape


@pytest.mark.parametrize(
    ("dims", "count"),
    [
        ([], 1),
        ([3, 0, 2], 0),
        (np.array([100, 256, 192, 3], np.uint16), 14_745_600),
        ([1, 2, 2**34, 1, 1, 1], 2**35),
        ([2**63 - 1], 2**63 - 1),
        ([0, 2**62, 2**62], 0),
        ([1] * 253 + [5], 5),
    ],
)
def test_a_shape_keeps_its_sizes_and_their_product(dims, count):
    shape = TensorShape(dims)

    assert (list(shape), shape.rank, shape.num_elements) == (list(dims), len(dims), count)


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        ([2, -1], "negative"),
        ([0, -1], "negative"),
        ([2**62, 2], "overflows"),
        ([2**62, 4, 0], "overflows"),
        ([0, 2**63], "overflows"),
        (np.array([2**32, 2**32]), "overflows"),
        ([1] * 255, "rank"),
        ([2.0], "whole numbers"),
        ([None, 3], "whole numbers"),
        (5, "sequence"),
    ],
)
def test_a_bad_shape_is_refused_with_its_cause(dims, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        TensorShape(dims)


def test_a_shape_stands_in_for_its_tuple():
    shape = TensorShape([2, 3, 4])

    assert {(2, 3, 4): "found"}[shape] == "found"
    assert shape != TensorShape([2, 12])
    assert (shape[-1], shape[:2], np.zeros(shape).shape) == (4, (2, 3), (2, 3, 4))
    assert pickle.loads(pickle.dumps(shape)) == shape
