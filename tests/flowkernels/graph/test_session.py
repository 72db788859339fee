"""Feeds, fetches, pruning, threads, and Send and Recv."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import AbortedError, DeadlineExceededError, FailedPreconditionError
from flowkernels.graph import Executor
from flowkernels.graph.ops.control import DEFAULT_DEVICE
from flowkernels.rendezvous import Rendezvous, create_key, parse_key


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


def key(name):
    return parse_key(create_key(DEFAULT_DEVICE, 1, DEFAULT_DEVICE, name))


def receive(graph, name):
    return graph.add("Recv", tensor_type=np.int32, tensor_name=name, name=f"get_{name}")


def test_a_recv_does_not_hold_up_the_send_that_it_waits_for():
    graph = Graph()
    received = receive(graph, "a")
    loop = graph.while_loop(lambda i: i < 4, lambda i: i + 1, [0])
    send = graph.add("Send", loop, tensor_name="a")

    assert Session(graph).run(received + 1, targets=[send]) == 5


def test_a_loop_converses_with_another_thread():
    def body(total):
        total.graph.add("Send", total, tensor_name="ask")
        return total + receive(total.graph, "answer")

    graph, rendezvous = Graph(), Rendezvous()
    loop = graph.while_loop(lambda total: total < 8, body, [1])
    with ThreadPoolExecutor(1) as pool:
        total = pool.submit(Session(graph, rendezvous=rendezvous).run, loop)
        for _ in range(3):
            rendezvous.send(key("answer"), rendezvous.recv(key("ask")).value)

    assert total.result() == 8


@pytest.mark.parametrize("form", [lambda g: g, lambda g: Graph.from_graph_def(g.to_graph_def())])
def test_an_inner_loop_sends_although_nothing_reads_its_variables(form):
    def inner(j):
        j.graph.add("Send", j, tensor_name="a")
        return j + 1

    def outer(i):
        i.graph.while_loop(lambda j: j < 2, inner, [i])
        return i + 1

    graph, rendezvous = Graph(), Rendezvous()
    graph.while_loop(lambda i: i < 2, outer, [0], name="loop")

    assert Session(form(graph), rendezvous=rendezvous).run("loop") == 2
    assert [rendezvous.recv(key("a"), timeout=0).value for _ in range(3)] == [0, 1, 1]


def test_deadness_crosses_a_rendezvous():
    graph = Graph()
    send = graph.add("Send", graph.add("Switch", 1, True), tensor_name="a")
    merge = graph.add("Merge", receive(graph, "a"), 9)

    assert Session(graph).run([merge, merge[1]], targets=[send]) == [9, 1]


def test_a_recv_that_timed_out_takes_no_later_value():
    graph, rendezvous = Graph(), Rendezvous()
    call = Executor(graph, [receive(graph, "a")], rendezvous=rendezvous)

    with pytest.raises(DeadlineExceededError):
        call(timeout=0.05)
    rendezvous.send(key("a"), 3)
    assert call() == [3]


def test_a_recv_reports_no_sender_a_wrong_value_and_an_abort():
    graph, rendezvous = Graph(), Rendezvous()
    call = Executor(graph, [receive(graph, "a")], rendezvous=rendezvous)

    with pytest.raises(InvalidArgumentError, match=r"'get_a'.*no sender"):
        Session(graph).run("get_a")
    rendezvous.send(key("a"), "text")
    with pytest.raises(InvalidArgumentError, match=r"'get_a'.*cannot become int32"):
        call()
    rendezvous.abort(AbortedError("the peer left"))
    with pytest.raises(AbortedError, match="the peer left"):
        call()
