"""The inter-op pool."""

import ctypes
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.graph import Executor
from flowkernels.graph.ops import definition
from flowkernels.graph.ops.definition import Arg, Attr, Kernel, Op
from tests.flowkernels.graph.test_control_flow import both_forms, statistics
from tests.flowkernels.native.test_helpers import needs_two_cores

__all__ = ["statistics"]  # a fixture

SIDE = 192


def probes(monkeypatch, elements, visit):
    """A graph of two independent nodes, whose kernel calls `visit`."""
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(lambda call: visit() and 0)
    kernel = Kernel(ctypes.cast(function, ctypes.c_void_p).value)
    op = Op("Probe", (Arg("x"),), attrs={"T": Attr("type")}, kernel=lambda _, kept=function: kernel)
    monkeypatch.setitem(definition._OPS, "Probe", op)
    graph = Graph()
    x = graph.constant(np.zeros(elements, np.float32))
    return graph, [graph.add("Probe", x) for _ in range(2)]


@needs_two_cores
def test_costly_nodes_that_are_ready_together_run_at_once(monkeypatch):
    meeting, threads = threading.Barrier(2, timeout=60), set()

    def meet():
        meeting.wait()
        threads.add(threading.get_ident())
        return 0

    graph, nodes = probes(monkeypatch, 1 << 16, meet)
    Session(graph).run(nodes)

    assert len(threads) == 2
    assert threading.get_ident() in threads


@pytest.mark.parametrize(
    ("elements", "options"),
    [(100, {}), (1 << 16, {"inter_op_threads": 1}), (1 << 16, {"fixed_order": True})],
)
def test_cheap_nodes_and_sessions_without_a_pool_stay_on_the_caller(monkeypatch, elements, options):
    threads = []
    graph, nodes = probes(monkeypatch, elements, lambda: threads.append(threading.get_ident()) or 0)
    call = Session(graph, **options).make_callable([], targets=nodes)

    call()

    assert threads == [threading.get_ident()] * 2
    assert not call._idle[0].machine["run_batch"]


def tangle(seed, values):
    """Random ops on shared inputs, among them views, forwarded inputs and overwritten ones."""
    choose, graph, values = random.Random(seed), values[0].graph, list(values)
    for _ in range(30):
        x, y = choose.choice(values), choose.choice(values)
        kind = choose.randrange(6)
        if kind < 3:
            values.append(graph.add(("AddV2", "Mul", "MatMul")[kind], x, y))
        elif kind == 3:
            values.append(graph.add("Select", choose.random() < 0.5, x + 1, y))
        else:
            top, bottom = graph.add("Split", kind - 4, x, num_split=2)
            values.append(graph.add("ConcatV2", bottom * 3, top, kind - 4))
    return values


def matrices(count):
    return list(np.random.default_rng(0).integers(-9, 9, (count, SIDE, SIDE), np.int32))


@pytest.mark.parametrize("seed", range(8))
def test_the_pool_changes_no_result_and_no_feed(seed):
    graph = Graph()
    feeds = [graph.placeholder(np.int32) for _ in range(3)]
    fetches, given = tangle(seed, feeds)[3::3], matrices(3)
    expected = Executor(graph, fetches, feeds, inter_op_threads=1)(*given)
    call = Executor(graph, fetches, feeds)

    with ThreadPoolExecutor(2) as pool:
        runs = [call(*given), call(*given), *pool.map(lambda _: call(*given), range(4))]

    assert all(np.array_equal(results, expected) for results in runs)
    assert np.array_equal(given, matrices(3))
    assert call._idle[0].machine["run_batch"]


def test_more_nodes_than_one_batch_takes_all_run():
    graph = Graph()
    x = graph.placeholder(np.int32)
    sums = [x + number for number in range(600)]

    results = Session(graph).run(sums, {x: np.zeros(1 << 13, np.int32)})

    assert [set(each.tolist()) for each in results] == [{number} for number in range(600)]


@both_forms
def test_a_long_loop_of_batches_takes_no_more_memory_than_a_short_one(form, statistics):
    def body(i, n, x, y):
        pieces = x.graph.add("Split", 0, x * 1 + y * 0, num_split=1)
        return i + 1, n, pieces, y.graph.add("Select", True, y + 1, y + x)

    graph = Graph()
    start = [0, graph.placeholder(np.int32, name="n"), *matrices(2)]
    graph.while_loop(lambda i, n, x, y: i < n, body, start, name="loop")
    session = Session(form(graph))
    session.run(["loop:2", "loop:3"], {"n": 10})
    before = statistics().bytes_in_use

    results = session.run(["loop:2", "loop:3"], {"n": 2000})

    assert np.array_equal(results, [start[2], start[3] + 2000])
    del results
    assert statistics().bytes_in_use < before + 4096  # the threads' turns decide a few headers


def test_a_failure_in_a_batch_names_its_node_and_leaks_nothing(statistics):
    graph = Graph()
    x, y = graph.placeholder(np.int32), graph.placeholder(np.int32)
    call = Executor(graph, [x @ x, graph.add("MatMul", x, y, name="odd"), x * x], [x, y])
    (square,), in_use = matrices(1), statistics().bytes_in_use

    with pytest.raises(InvalidArgumentError, match=r"'odd'.*\[192, 192\], \[191, 192\]"):
        call(square, square[1:])
    assert statistics().bytes_in_use <= in_use
    assert np.array_equal(call(square, square)[1], square @ square)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_thread_count_must_be_a_positive_integer(threads):
    with pytest.raises(InvalidArgumentError, match="inter_op_threads"):
        Session(Graph(), inter_op_threads=threads)
