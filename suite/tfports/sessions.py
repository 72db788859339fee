"""Feeding and fetching through a session, and making graphs and sessions."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels._compile import preload
from flowkernels.graph import Graph, Session
from kernelgate import State, benchmark

C = np.array([[1.0, 2.0], [3.0, 4.0]])
C_SQUARED = [[7, 10], [15, 22]]
FEED_COUNTS = [1, 2, 5, 10]
_WARM_UP_RUNS = 4  # the first plans a request, and later ones load the compiled way to call it


def identity_pairs(count: int) -> tuple[Graph, list[str], list[str]]:
    """Scalar Placeholders that each feed an Identity, and the names of both ends."""
    graph = Graph()
    for number in range(count):
        graph.add(
            "Identity", graph.placeholder(np.float32, (), name=f"x{number}"), name=f"y{number}"
        )
    return graph, [f"x{i}:0" for i in range(count)], [f"y{i}:0" for i in range(count)]


def _check_outputs(state: State, outputs: list[NDArray[np.float32]]) -> None:
    values = np.array(outputs)
    right = values.dtype == np.float32 and values.tolist() == [37.0] * state.range(0)
    state.check(right, f"the outputs are {values!r}")
    state.output(values)


def _time_requests(state: State, session: Session, request: Any, other: Any) -> Any:
    """Make two requests in turn, so that remembering the last one would not help."""
    run, (fetches, feeds), (other_fetches, other_feeds) = session.run, request, other
    for _ in range(_WARM_UP_RUNS):
        run(*request)
        run(*other)
    for _ in state:
        outputs = run(fetches, feeds)
        fetches, other_fetches = other_fetches, fetches
        feeds, other_feeds = other_feeds, feeds
    return outputs


@benchmark(args=FEED_COUNTS, tags=["session"], version=2)
def BM_FeedFetch(state: State) -> None:
    count, value = state.range(0), np.array(37, np.float32)
    graph, feeds, fetches = identity_pairs(2 * count)
    halves = slice(count), slice(count, None)
    requests = [(fetches[half], dict.fromkeys(feeds[half], value)) for half in halves]
    _check_outputs(state, _time_requests(state, Session(graph), *requests))


def _time_callable(state: State, **options: Any) -> None:
    graph, feeds, fetches = identity_pairs(state.range(0))
    call = Session(graph, **options).make_callable(fetches, feeds)
    values = [np.array(37, np.float32)] * len(feeds)
    for _ in state:
        outputs = call(*values)
    _check_outputs(state, outputs)


@benchmark(args=FEED_COUNTS, tags=["session"])
def BM_FeedFetchCallable(state: State) -> None:
    _time_callable(state)


@benchmark(args=FEED_COUNTS, tags=["session"])
def BM_FeedFetchCallableSingleThread(state: State) -> None:
    _time_callable(state, inter_op_threads=1)


@benchmark(args=FEED_COUNTS, tags=["session"])
def BM_FeedFetchCallableSingleThreadExecutor(state: State) -> None:
    _time_callable(state, inter_op_threads=1, fixed_order=True)


@benchmark(args=[1, 10], tags=["own", "session"])
def run_by_nodes_from_python(state: State) -> None:
    """Ours, not upstream's: a request as people write it, with nodes and Python's floats."""
    graph, feeds, fetches = identity_pairs(state.range(0))
    session, nodes = Session(graph), [graph[name] for name in fetches]
    feed_dict = {graph[name]: 37.0 for name in feeds}
    for _ in state:
        outputs = session.run(nodes, feed_dict=feed_dict)
    _check_outputs(state, outputs)


@benchmark(tags=["own", "session"], threads=2)
def independent_matmuls(state: State) -> None:
    """Ours, not upstream's: 32 products of 128-by-128 matrices, which the inter-op pool shares."""
    graph, matrices = Graph(), np.resize(np.arange(11, dtype=np.float32), (33, 128, 128))
    feeds = [graph.placeholder(np.float32) for _ in matrices]
    call = Session(graph).make_callable([each @ feeds[0] for each in feeds[1:]], feeds)
    values = tuple(matrices)
    for _ in state:
        products = call(*values)
    if state.verifying:
        state.check(np.array_equal(products, matrices[1:] @ matrices[0]), "a product is wrong")
        state.output(products)


def _square_graph() -> Graph:
    graph = Graph()
    matrix = graph.constant(C)
    graph.add("MatMul", matrix, matrix, name="product")
    return graph


def check_square(state: State, product: NDArray[Any], dtype: type = np.float64) -> None:
    state.check(product.dtype == dtype and product.tolist() == C_SQUARED, f"C·C is {product}")
    state.output(product)


@benchmark(tags=["session"])
def BM_CreateGraph(state: State) -> None:
    for _ in state:
        graph = _square_graph()
    ops = [graph[index].op for index in range(len(graph))]
    state.check(ops == ["Const", "MatMul"], f"the graph holds {ops}")
    state.output(ops)


@benchmark(tags=["session"], version=2)
def BM_RunGraph(state: State) -> None:
    graph = _square_graph()
    matrix = graph.constant(C)
    graph.add("MatMul", matrix, matrix, name="again")
    session = Session(graph, inter_op_threads=1)
    product = _time_requests(state, session, ("product:0", None), ("again:0", None))
    check_square(state, product)


@benchmark(tags=["session"])
def BM_CreateAndDestroySession(state: State) -> None:
    graph = _square_graph()
    for _ in state:
        Session(graph).close()
    # If a run compiles, numba keeps tracebacks that lead to its session: let that be another one.
    Session(_square_graph()).run("product:0")
    session = Session(graph)
    check_square(state, session.run("product:0"))
    survivors = weakref.WeakSet([session, graph])
    del session, graph
    state.check(not survivors, "a dropped session, or its graph, is still alive")


@preload
def _repeat_requests() -> None:
    session = Session(_square_graph())
    call = session.make_callable("product:0")
    for _ in range(_WARM_UP_RUNS):
        session.run("product:0")
        call()
