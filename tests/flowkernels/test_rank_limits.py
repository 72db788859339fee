"""A shape past its stated rank is refused without being read to its end."""

import itertools

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Tensor, TensorShape
from flowkernels.allocator import empty


def placeholder(shape):
    return Graph().placeholder(np.float32, shape)


def imported_placeholder(shape):
    message = placeholder([]).graph.to_graph_def()
    for size in itertools.islice(shape, 300):
        message.node[0].attr["shape"].shape.dim.add(size=size)
    return Graph.from_graph_def(message)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (TensorShape, 254),
        (lambda shape: Tensor(np.float32, shape), 254),
        (lambda shape: empty(shape, np.float32), 64),
        (placeholder, 64),
        (imported_placeholder, 64),
    ],
)
def test_the_rank_limit_is_exact_and_an_endless_shape_is_refused(make, limit):
    make([1] * limit)

    for shape in ([1] * (limit + 1), (1,) * 100_000, itertools.repeat(1)):
        with pytest.raises(InvalidArgumentError, match=f"rank.* {limit}") as caught:
            make(shape)
        assert len(str(caught.value)) < 200
