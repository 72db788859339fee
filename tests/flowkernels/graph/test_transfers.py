"""Send and Recv nodes."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import AbortedError, DeadlineExceededError
from flowkernels.graph import Executor
from flowkernels.graph.ops.control import DEFAULT_DEVICE
from flowkernels.rendezvous import Rendezvous, create_key, parse_key
from tests.flowkernels.graph.test_control_flow import statistics

__all__ = ["statistics"]  # a fixture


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


def test_two_graphs_converse_without_python_and_leak_nothing(statistics):
    def side(outbox, inbox):
        def body(i, total):
            i.graph.add("Send", i + np.zeros(100, np.int32), tensor_name=outbox)
            return i + 1, total + receive(i.graph, inbox)

        graph = Graph()
        loop = graph.while_loop(lambda i, total: i < 3000, body, [0, np.zeros(100, np.int32)])
        return Executor(graph, [loop[1]], rendezvous=rendezvous)

    rendezvous, in_use = Rendezvous(), statistics().bytes_in_use
    with ThreadPoolExecutor(2) as pool:
        totals = list(pool.map(lambda names: side(*names)(timeout=600)[0], ["ab", "ba"]))

    assert np.array_equal(totals, np.full((2, 100), sum(range(3000))))
    assert statistics().bytes_in_use < in_use + 10_000


def test_a_recv_converts_another_graphs_dtype_and_copies_and_releases_an_array():
    graph, rendezvous, array = Graph(), Rendezvous(), np.arange(1 << 14, dtype=np.int32)
    send = graph.add("Send", np.float64([1, 2]), tensor_name="a")
    session, watch = Session(graph, rendezvous=rendezvous), weakref.ref(array)
    fetches = [receive(graph, "a"), receive(graph, "b")]
    rendezvous.send(key("b"), array)

    converted, copied = session.run(fetches, targets=[send])

    assert (converted.dtype, converted.tolist()) == (np.int32, [1, 2])
    assert np.array_equal(copied, array)
    assert not np.shares_memory(copied, array)
    del array
    assert watch() is None


def test_a_tensor_is_released_whether_it_is_received_aborted_or_deleted(statistics):
    graph, rendezvous, ones = Graph(), Rendezvous(), np.ones(1 << 14, np.int32)
    send = graph.add("Send", ones, tensor_name="a")
    call, in_use = Executor(graph, targets=send, rendezvous=rendezvous), statistics().bytes_in_use
    Executor(graph, targets=send, rendezvous=Rendezvous())()
    call(), call()
    array = rendezvous.recv(key("a")).value

    rendezvous.abort(AbortedError())
    with pytest.raises(AbortedError):
        call()

    assert np.array_equal(array, ones)
    assert (statistics().bytes_in_use - in_use) // ones.nbytes == 1
    del array
    assert statistics().bytes_in_use - in_use < ones.nbytes


def test_a_dead_message_from_python_makes_the_recv_dead():
    graph, rendezvous = Graph(), Rendezvous()
    merge = graph.add("Merge", receive(graph, "a"), graph.constant(9, after=graph.add("NoOp")))
    rendezvous.send(key("a"), "ignored", is_dead=True)

    assert Session(graph, rendezvous=rendezvous).run(merge) == 9


def test_a_send_runs_a_callback_with_denormals_and_passes_on_its_exception():
    graph, rendezvous, seen = Graph(), Rendezvous(), []
    call = Executor(
        graph,
        targets=graph.add("Send", 1e-300, tensor_name="a", T=np.float64),
        rendezvous=rendezvous,
    )
    rendezvous.recv_async(key("a"), lambda error, value, dead: seen.append(value.item() * 1e-10))
    rendezvous.recv_async(key("a"), lambda *outcome: 1 / 0)

    call()

    assert seen == [1e-300 * 1e-10]
    with pytest.raises(ZeroDivisionError):
        call()


def test_a_failed_run_withdraws_its_waiting_recv():
    graph, rendezvous = Graph(), Rendezvous()
    loop = graph.while_loop(lambda i: i < 2, lambda i: i + 1, [0])
    fetches = [receive(graph, "a"), graph.add("MatMul", loop, loop)]

    with pytest.raises(InvalidArgumentError, match="matrices"):
        Session(graph, rendezvous=rendezvous).run(fetches)
    rendezvous.send(key("a"), 3)
    assert rendezvous.recv(key("a"), timeout=0).value == 3


def test_without_a_rendezvous_no_message_outlives_its_run():
    graph = Graph()
    x = graph.placeholder(np.int32)
    sends = [graph.add("Send", value, tensor_name="a") for value in (x, x * 10)]
    call = Executor(graph, [receive(graph, "a")], [x], sends)

    assert [call(1), call(2)] == [[1], [2]]


def test_a_bad_key_names_its_node():
    graph = Graph()
    send = graph.add("Send", 1, tensor_name="a;b", name="put")

    with pytest.raises(InvalidArgumentError, match=r"'put'.*invalid rendezvous key"):
        Session(graph).run(send)
