"""Feeds, fetches, pruning and threads."""

import functools
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import FailedPreconditionError
from flowkernels.graph import Executor
from flowkernels.graph.dtypes import as_array


@pytest.fixture
def graph():
    graph = Graph()
    x = graph.placeholder(np.int32, [None], name="x")
    graph.add("AddV2", graph.add("Mul", x, 2, name="twice"), 1, name="y")
    graph.add("NoOp", name="done", after=["y"])
    graph.placeholder(np.float32, name="unused")
    return graph


@pytest.mark.parametrize("fixed_order", [False, True])
def test_results_follow_the_shapes_of_each_run(graph, fixed_order):
    session, inputs = Session(graph, fixed_order=fixed_order), [[1], [], [1, 2], [5] * 100_000, [3]]

    results = [session.run("y:0", {"x:0": x}) for x in inputs]

    assert [y.tolist() for y in results] == [[2 * each + 1 for each in x] for x in inputs]


def test_a_feed_cuts_off_what_is_above_it(graph):
    assert Session(graph).run("y", {"twice": 10}) == 11


def test_fetching_a_node_without_outputs_gives_none(graph):
    assert Session(graph).run(["done", graph["y"], "done"], {graph["x"]: [1]}) == [None, 3, None]


def test_a_target_runs_and_a_fed_placeholder_satisfies_a_control_edge(graph):
    graph.add("NoOp", name="gate", after=["x"])
    session = Session(graph)

    assert session.run([], {"x": [1]}, targets=["gate", "x"]) == []
    with pytest.raises(InvalidArgumentError, match=r"node 'x'.*feed it"):
        session.run([], targets="gate")


def test_fetches_may_be_a_named_tuple_and_targets_none(graph):
    fetches = namedtuple("Fetches", "first second")("twice", "y")

    assert Session(graph).run(fetches, {"x": [1]}, None) == [2, 3]


def test_results_share_no_memory_with_feeds_constants_or_each_other():
    graph, original = Graph(), np.arange(3)
    constant, x = graph.constant(original), graph.placeholder(np.int64)
    session = Session(graph)

    for result in session.run([constant, constant, x], {x: original}):
        result += 1
        assert result.tolist() == [1, 2, 3]
    original += 5
    assert session.run(constant).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6, dtype=np.int32)[::2],
        np.array([0, 2, 4], ">i4"),
        [0.0, 2.0, 4.0],
        range(0, 5, 2),
    ],
)
def test_a_feed_may_be_anything_that_converts_exactly(graph, value):
    assert Session(graph).run("y", {"x": value}).tolist() == [1, 5, 9]


@pytest.mark.parametrize(
    ("fetch", "feeds", "message"),
    [
        ("y", {}, "node 'x'.*feed it"),
        ("z", {}, "no node called 'z'"),
        ("y:1", {}, "node 'y'.*has 1 outputs"),
        ("y:a", {}, "not a tensor's name"),
        ([["y"]], {}, "expected a node or its name"),
        ("y", {"x": [1], "x:0": [1]}, "'x:0' is fed twice"),
        ("y", {"x": 1}, r"'x:0'.*shape must be \[None\]"),
        ("y", {"x": [1.5]}, "'x:0'.*would change"),
        ("y", {"x": [2**40]}, "'x:0'.*would change"),
        ("y", {"x": ["1"]}, "'x:0'.*cannot become int32"),
        ("y", {"x": [[1], []]}, "'x:0'.*cannot make an array"),
        ("y", {"x": np.ma.array([1], np.int32, mask=True)}, "'x:0'.*mask would be lost"),
    ],
)
def test_a_bad_request_is_refused_and_the_session_works_on(graph, fetch, feeds, message):
    session = Session(graph)

    with pytest.raises(InvalidArgumentError, match=message):
        session.run(fetch, feeds)
    assert session.run("y", {"x": [1]}) == [3]


def test_a_misaligned_feed_is_read_correctly(graph):
    value = np.frombuffer(b"\0" + np.int32([3, 4]).tobytes(), np.int32, offset=1)

    assert Session(graph).run("y", {"x": value}).tolist() == [7, 9]


def test_a_cached_plan_follows_a_change_to_the_graph(graph):
    session = Session(graph)
    assert session.run("y", {"x": [1]}) == 3

    graph.set_input("y", 1, graph.constant(10))

    assert session.run("y", {"x": [1]}) == 12


def test_a_callable_counts_its_arguments(graph):
    call = Session(graph).make_callable(["y"], ["x"])

    assert call([2]) == [5]
    with pytest.raises(InvalidArgumentError, match=r"\['x:0'\], but got 2"):
        call([1], [2])


def test_a_closed_session_refuses_to_run(graph):
    with Session(graph) as session:
        session.run("y", {"x": [1]})

    with pytest.raises(FailedPreconditionError):
        session.run("y", {"x": [1]})


def test_a_fixed_order_refuses_control_flow():
    graph = Graph()
    switch = graph.add("Switch", 1, True, name="fork")

    with pytest.raises(InvalidArgumentError, match=r"'fork'.*fixed order"):
        Session(graph, fixed_order=True).run(switch[1])


def test_threads_share_a_session():
    graph = Graph()
    n = graph.placeholder(np.int32)
    loop = graph.while_loop(lambda i, n, s: i < n, lambda i, n, s: (i + 1, n, s + i), [0, n, 0])
    session, limits = Session(graph), range(0, 20_000, 100)

    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda limit: session.run(loop[2], {n: limit}), limits))

    assert sums == [limit * (limit - 1) // 2 for limit in limits]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.bool_])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(value=st.floats() | st.integers() | st.booleans() | st.integers(-(2**31) - 1, 2**31))
def test_a_scalar_is_fed_as_python_would_convert_it(dtype, value):
    call = identity(dtype)
    try:
        expected = as_array(value, np.dtype(dtype))
    except InvalidArgumentError:
        with pytest.raises(InvalidArgumentError, match="cannot feed"):
            call(value)
    else:
        for form in (value, expected[()]):
            (result,) = call(form)
            assert (result.dtype, result.shape, result.tobytes()) == (dtype, (), expected.tobytes())


@functools.cache
def identity(dtype):
    graph = Graph()
    x = graph.placeholder(dtype, ())
    return Executor(graph, [x], [x])


def test_large_results_share_no_memory_and_outlive_their_session():
    graph, original = Graph(), np.arange(1 << 15)
    x = graph.placeholder(np.int64)
    twice = x * 2
    fetches = [x, twice, twice, x + 1, graph.add("Split", 0, x + 2, num_split=1)]

    results = Session(graph).run(fetches, {x: original})
    Session(graph).run(fetches, {x: original * 0})

    assert [each[5] for each in results] == [5, 10, 10, 6, 7]
    assert not any(np.shares_memory(*pair) for pair in combinations([original, *results], 2))
