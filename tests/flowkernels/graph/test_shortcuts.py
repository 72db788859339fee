"""A request that has run before goes through compiled code, which must change nothing."""

import sys
import types
from collections import namedtuple

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import AbortedError, FailedPreconditionError
from flowkernels.graph import Executor
from flowkernels.rendezvous import Rendezvous
from tests.flowkernels.graph.test_transfers import key, receive

FEEDS = {"x": 2, "y": 3}
Pair = namedtuple("Pair", "first second")


@pytest.fixture
def session():
    graph = Graph()
    x, y = (graph.placeholder(np.int32, name=name) for name in "xy")
    graph.add("AddV2", x * 10, y, name="sum")
    graph.add("Mul", x, y, name="product")
    graph.add("NoOp", name="done")
    return Session(graph)


def test_requests_get_their_own_answers_in_any_order(session):
    nodes = {session.graph[name]: value for name, value in FEEDS.items()}
    requests = [
        (lambda: session.run("sum", FEEDS), 23),
        (lambda: session.run(["sum"], FEEDS), [23]),
        (lambda: session.run(("sum",), feed_dict=FEEDS), [23]),
        (lambda: session.run("sum", {"y": 2, "x": 3}), 32),
        (lambda: session.run("sum", {"x": [2.0], "y": np.int8(1)}), [21]),
        (lambda: session.run("sum", types.MappingProxyType(FEEDS)), 23),
        (lambda: session.run(session.graph["product"], nodes), 6),
        (lambda: session.run(["sum", "product"], FEEDS, ["done"]), [23, 6]),
        (lambda: session.run(["product", "sum"], FEEDS, "done"), [6, 23]),
        (lambda: session.run(Pair("sum", "product"), FEEDS, None), [23, 6]),
        (lambda: session.run(["done", "sum"], FEEDS), [None, 23]),
        (lambda: session.run(fetches="sum", feed_dict=FEEDS, timeout=60), 23),
        (lambda: session.run([], targets=["done"]), []),
    ]

    for before, _ in requests:
        for run, expected in requests:
            before(), before(), before()
            found = run()
            assert (found if type(found) is list else found.tolist()) == expected


def test_run_taken_before_its_first_call_serves_requests_in_turn_without_python(
    session, monkeypatch
):
    method, run, graph = vars(Session)["run"], session.run, session.graph

    def in_turn():  # the nodes, and one name, are new objects each time
        by_nodes = run([graph["product"]], {graph["x"]: 2, graph["y"]: 4})
        return run("SUM".lower(), FEEDS), by_nodes, run("product", FEEDS, "done")

    for _ in range(3):
        in_turn()
    monkeypatch.setattr(Executor, "_run", None)

    assert in_turn() == (23, [8], 6)
    assert vars(Session)["run"] is method


def test_a_repeated_request_is_not_taken_for_one_on_another_graphs_nodes(session):
    twin = Graph.from_graph_def(session.graph.to_graph_def())
    for _ in range(4):
        session.run(session.graph["sum"], FEEDS)

    with pytest.raises(InvalidArgumentError, match="another graph"):
        session.run(twin["sum"], FEEDS)


def test_a_repeated_request_sees_changed_arguments_a_changed_graph_and_a_close(session):
    fetches, feeds = ["sum"], dict(FEEDS)
    assert [session.run(fetches, feeds) for _ in range(5)] == [[23]] * 5

    fetches[0], feeds["x"] = "product", 5
    assert [session.run(fetches, feeds) for _ in range(5)] == [[15]] * 5
    with pytest.raises(InvalidArgumentError, match="no node called 'nothing'"):
        session.run(fetches, feeds, ["nothing"])
    with pytest.raises(InvalidArgumentError, match="expected a node"):
        session.run([fetches], feeds)
    session.graph.set_input("product", 1, "x")
    assert [session.run(fetches, feeds) for _ in range(3)] == [[25]] * 3
    session.close()
    with pytest.raises(FailedPreconditionError):
        session.run(fetches, feeds)


def test_runs_and_failures_leave_reference_counts_as_they_were(session):
    value, fetches = np.int32([1, 2]), ["sum"]
    call, feeds = session.make_callable(fetches, ["x", "y"]), {"x": value, "y": value}

    def run_all():
        session.run(fetches, feeds), session.run("product", feeds), call(value, [1, 2])
        for wrong in (lambda: call(value), lambda: call(value, np.int32([1, 2, 3]))):
            with pytest.raises(InvalidArgumentError):
                wrong()

    run_all(), run_all(), run_all()
    watched = (value, value.dtype, fetches, feeds, call, session, *session._plans.values())
    before = list(map(sys.getrefcount, watched))
    for _ in range(200):
        run_all()

    assert np.all(np.abs(np.subtract(list(map(sys.getrefcount, watched)), before)) < 50)


def test_a_repeated_call_that_fails_withdraws_its_recv(monkeypatch):
    graph, rendezvous = Graph(), Rendezvous()
    call = Executor(graph, [receive(graph, "a")], rendezvous=rendezvous)
    rendezvous.send(key("a"), 1)
    rendezvous.send(key("a"), 1)
    assert [call(), call()] == [[1], [1]]

    def interrupt(*kept_by_the_traceback):
        raise AbortedError

    monkeypatch.setattr(Executor, "_resume", interrupt)
    with pytest.raises(AbortedError) as caught:
        call()
    rendezvous.send(key("a"), 2)

    assert caught.traceback
    assert rendezvous.recv(key("a"), timeout=0).value == 2
