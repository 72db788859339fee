"""Subclasses and copies of the public classes work, or are refused."""

import copy
import gc
import pickle

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.rendezvous import Rendezvous, create_key, parse_key

DEVICE = "/job:a/replica:0/task:0/device:CPU:0"
ENDS = {"tensor_name": "t", "send_device": DEVICE, "recv_device": DEVICE}
KEY = parse_key(create_key(DEVICE, 1, DEVICE, "t"))


def echo():
    graph = Graph()
    graph.add("Send", graph.placeholder(np.float32, name="x"), name="send", **ENDS)
    graph.add("Recv", name="recv", tensor_type=np.float32, **ENDS)
    return graph


@pytest.mark.parametrize("method", ["send", "recv_async"])
def test_a_rendezvous_whose_method_a_graph_would_pass_by_is_refused(method):
    subclass = type("Logging", (Rendezvous,), {method: print})
    patched = Rendezvous()
    setattr(patched, method, print)

    for rendezvous in (type("Heir", (subclass,), {})(), patched):
        with pytest.raises(InvalidArgumentError, match=f"overrides {method}.*plain Rendezvous"):
            Session(echo(), rendezvous=rendezvous).run("recv")


def test_a_rendezvous_subclass_works_without_calling_init():
    class Named(Rendezvous):
        def __init__(self, name):
            self.name = name

    rendezvous = Named("n")
    Session(echo(), rendezvous=rendezvous).run("send", {"x": 2.0})
    Rendezvous.__init__(rendezvous)

    assert (rendezvous.name, rendezvous.recv(KEY, timeout=0).value) == ("n", 2)


def test_a_copy_of_a_callable_outlives_the_original_and_none_is_pickled():
    graph = Graph()
    x = graph.placeholder(np.int32)
    call = Session(graph).make_callable([x + np.int32([1, 2])], [x])
    call(1)
    twin = copy.deepcopy({"call": call})["call"]
    del call, graph, x
    gc.collect()
    _litter = [np.full(size, -1) for size in range(1, 200) for _ in range(20)]

    assert twin(2)[0].tolist() == [3, 4]
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(twin)


def test_a_message_outlives_the_copied_graph_that_sent_it():
    rendezvous = Rendezvous()
    Session(copy.deepcopy(echo()), rendezvous=rendezvous).run("send", {"x": [1.0, 2.0]})
    gc.collect()
    others = [np.dtype(f"S{size}") for size in range(4000, 9000)]  # they reuse freed memory

    value = rendezvous.recv(KEY, timeout=0).value

    assert value.dtype not in others
    assert value.tolist() == [1, 2]


def test_run_refuses_a_make_callable_that_returns_something_else():
    class Negating(Session):
        def make_callable(self, *request):
            call = super().make_callable(*request)
            return lambda *values, timeout: [-array for array in call(*values, timeout=timeout)]

    graph = Graph()
    graph.add("Identity", graph.placeholder(np.float32, name="x"), name="y")
    session = Negating(graph)

    with pytest.raises(TypeError, match=r"Negating\.make_callable returned a function"):
        session.run("y", {"x": 3.0})


@pytest.mark.parametrize(
    ("piece", "count", "excess"),
    [("node{}", 4_000_001, "messages"), ("a:1 ", 16_000_001, "values")],
)
def test_text_with_too_many_parts_on_one_line_is_refused(piece, count, excess):
    with pytest.raises(InvalidArgumentError, match=f"at most .* {excess}"):
        Graph.from_graph_def(piece * count)
