"""`flowkernels.testing` passes what is right, and fails what is wrong."""

import dataclasses

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Tensor
from flowkernels.graph.ops import definition
from flowkernels.testing import assert_equal_graph_def, compute_gradient, compute_gradient_error


def graph_def():
    graph = Graph()
    gates = [graph.add("NoOp", name=name) for name in "ab"]
    start = graph.constant([1, 1], name="start", after=gates)
    graph.while_loop(lambda x, i: i < 3, lambda x, i: (x, i + 1), [start, 0], name="loop")
    return graph.to_graph_def()


def test_order_versions_encoding_and_private_attributes_do_not_count():
    other = graph_def()
    other.versions.producer += 1
    other.node[2].input.reverse()
    other.node[2].attr["value"].tensor.CopyFrom(
        Tensor.from_numpy(np.ones(2, "i4")).to_proto("field")
    )
    other.node[4].input[0] += ":0"
    other.node[4].attr["_class"].s = b"loc"
    other.node.reverse()
    other.library.function.reverse()

    assert other != graph_def()
    assert_equal_graph_def(graph_def(), other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.node.pop(0), "node 'a' is missing"),
        (lambda g: g.node.add(name="c", op="Tanh"), "node 'c' is not expected"),
        (lambda g: g.node.add(name="a", op="NoOp"), "node 'a' is defined twice"),
        (lambda g: setattr(g.node[0], "op", "Abort"), "expected NoOp, found Abort"),
        (lambda g: setattr(g.node[0], "device", "/cpu:1"), "device of node 'a'"),
        (lambda g: g.node[4].input.reverse(), "input list of node 'loop'"),
        (lambda g: g.node[2].attr["value"].tensor.ClearField("tensor_shape"), "'value' of node"),
        (lambda g: g.library.function[0].node_def.pop(), "'Less' in function 'loop_cond'"),
        (lambda g: g.library.function[1].ret.clear(), "function 'loop_body' returns"),
    ],
)
def test_a_difference_is_named(change, message):
    other = graph_def()
    change(other)

    with pytest.raises(AssertionError, match=message):
        assert_equal_graph_def(graph_def(), other)


def test_constants_of_a_dtype_that_we_lack_are_still_compared():
    first, second = graph_def(), graph_def()
    for message, value in ((first, b"\x01"), (second, b"\x02")):
        float8 = b"\x08\x18" + b"\x92\x01\x01" + value  # dtype 24, and its field 18
        message.node[2].attr["value"].tensor.ParseFromString(float8)

    with pytest.raises(AssertionError, match="'value' of node 'start' differs"):
        assert_equal_graph_def(first, second)


def test_a_jacobian_has_a_row_an_output_and_a_column_an_input():
    matrix = np.float32([[1, 2], [3, 4], [5, 6]])

    theoretical, numerical = compute_gradient(lambda x, _: matrix @ x, [[[1.0], [2.0]], 0.5])

    assert [jacobian.tolist() for jacobian in theoretical] == [matrix.tolist(), [[0]] * 3]
    assert [jacobian.tolist() for jacobian in numerical] == [matrix.tolist(), [[0]] * 3]


def branching(x, y):
    if_false, if_true = x.graph.add("Switch", x, y < 9)
    return x.graph.add("Merge", if_false + y, if_true * y)


def op(name, x, *others, **attrs):
    return x.graph.add(name, x, *others, **attrs)


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (lambda x, y: x * y + x, [(2, 1, 3), (4, 1)]),
        (lambda x, y: op("Add", x, y), [(), (0, 2)]),
        (lambda x: op("Identity", op("Relu", x)) * x, [(7,)]),
        (lambda x, y: op("MatMul", x, y, transpose_a=True), [(3, 2), (3, 4)]),
        (lambda x, y: op("MatMul", x, y, transpose_b=True), [(2, 3), (4, 3)]),
        (lambda x: x.graph.add("Split", -1, x, num_split=3)[1], [(2, 6)]),
        (lambda x, y: op("ConcatV2", x, y, x, 1), [(2, 1), (2, 3)]),
        (lambda x, y: op("Select", x < y, x, y), [(2, 3), (2, 3)]),
        (lambda x, y: x.graph.add("Select", [True, False], x, y), [(2, 3), (2, 3)]),
        (lambda x: op("Cast", x, DstT=np.float64), [(3,)]),
        (branching, [(3,), ()]),
    ],
)
def test_each_gradient_matches_finite_differences(f, shapes):
    random = np.random.default_rng(1)
    points = [np.asarray(random.normal(size=shape), np.float32) for shape in shapes]

    assert compute_gradient_error(f, points) < 1e-3


def test_a_wrong_gradient_shows(monkeypatch):
    wrong = dataclasses.replace(definition.find_op("Relu"), gradient=lambda _, __, grads: grads)
    monkeypatch.setitem(definition._OPS, "Relu", wrong)

    assert compute_gradient_error(lambda x: op("Relu", x), [[-1.0, 1.0]]) == 1


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (lambda x: x, np.ones(2), "must be a list"),
        (lambda x: x, [1], "float32 or float64"),
        (lambda x: x.graph.while_loop(lambda v: v < 4, lambda v: v * 2, [x]), [1.5], "no gradient"),
    ],
)
def test_what_has_no_gradient_is_refused(f, x, message):
    with pytest.raises(InvalidArgumentError, match=message):
        compute_gradient(f, x)
