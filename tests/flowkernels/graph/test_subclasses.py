"""The compiled paths keep to what subclasses and copies of the public classes say."""

import copy
import gc

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import DeadlineExceededError
from flowkernels.rendezvous import Rendezvous, create_key, parse_key

DEVICE = "/job:a/replica:0/task:0/device:CPU:0"
ENDS = {"tensor_name": "t", "send_device": DEVICE, "recv_device": DEVICE}
KEY = parse_key(create_key(DEVICE, 1, DEVICE, "t"))


def echo():
    graph = Graph()
    graph.add("Send", graph.placeholder(np.float32, name="x"), name="send", **ENDS)
    graph.add("Recv", name="recv", tensor_type=np.float32, **ENDS)
    return graph


class Doubling(Rendezvous):
    receives = 0

    def send(self, key, value, is_dead=False):
        super().send(key, 2 * value, is_dead)

    def recv_async(self, *arguments):
        self.receives += 1
        super().recv_async(*arguments)


def test_a_graph_goes_through_the_methods_of_a_rendezvous_subclass():
    rendezvous = Doubling()
    session = Session(echo(), rendezvous=rendezvous)

    results = [session.run("recv", {"x": float(x)}, "send").item() for x in range(3)]

    assert (results, rendezvous.receives) == ([0, 2, 4], 3)


def test_a_relayed_receive_that_timed_out_takes_no_later_message():
    rendezvous = Doubling()
    with pytest.raises(DeadlineExceededError):
        Session(echo(), rendezvous=rendezvous).run("recv", timeout=0.01)

    rendezvous.send(KEY, 4)

    assert rendezvous.recv(KEY, timeout=0).value == 8


@pytest.mark.parametrize("node", ["send", "recv"])
def test_the_abort_of_a_subclass_ends_the_run(node):
    rendezvous = Doubling()
    rendezvous.abort(KeyError("stopped"))

    with pytest.raises(KeyError, match="stopped"):
        Session(echo(), rendezvous=rendezvous).run(node, {"x": 1.0})


def test_a_message_outlives_the_copied_graph_that_sent_it():
    rendezvous = Rendezvous()
    Session(copy.deepcopy(echo()), rendezvous=rendezvous).run("send", {"x": [1.0, 2.0]})
    gc.collect()
    others = [np.dtype(f"S{size}") for size in range(4000, 9000)]  # they reuse freed memory

    value = rendezvous.recv(KEY, timeout=0).value

    assert value.dtype not in others
    assert value.tolist() == [1, 2]


def test_run_calls_what_an_overridden_make_callable_returns():
    class Negating(Session):
        def make_callable(self, *request):
            call = super().make_callable(*request)
            return lambda *values, timeout: [-array for array in call(*values, timeout=timeout)]

    graph = Graph()
    graph.add("Identity", graph.placeholder(np.float32, name="x"), name="y")
    session = Negating(graph)

    assert [session.run("y", {"x": 3.0}).item() for _ in range(3)] == [-3] * 3


@pytest.mark.parametrize(
    ("piece", "count", "excess"),
    [("node{}", 4_000_001, "messages"), ("a:1 ", 16_000_001, "values")],
)
def test_text_with_too_many_parts_on_one_line_is_refused(piece, count, excess):
    with pytest.raises(InvalidArgumentError, match=f"at most .* {excess}"):
        Graph.from_graph_def(piece * count)
