"""The bare executor: no pruning, no optimisation, and every node runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels._compile import preload
from flowkernels.graph import Executor, Graph
from flowkernels.rendezvous import Rendezvous, create_key, parse_key
from kernelgate import State, benchmark

Indices = NDArray[np.int64]

WARM_UP_RUNS = 3
# What upstream's generator gives for each width and depth.
NODE_COUNTS = {
    (16, 1024): 9824,
    (32, 8192): 141991,
    (1024, 16): 6781,
    (8192, 32): 130875,
    (1024, 1024): 526256,
}


def philox(count: int) -> Iterator[int]:
    """The first numbers of Philox4x32-10, with upstream's seeds 1729 and 17."""
    blocks: NDArray[Any] = np.arange(-(-count // 4), dtype=np.uint64)
    a, b, c, d = blocks, 0 * blocks, 0 * blocks + 17, 0 * blocks
    low = 0xFFFF_FFFF
    for step in range(10):
        first, second = a * 0xD251_1F53, c * 0xCD9E_8D57
        key = (1729 + step * 0x9E37_79B9) & low, (step * 0xBB67_AE85) & low
        a, b, c, d = second >> 32 ^ b ^ key[0], second & low, first >> 32 ^ d ^ key[1], first & low
    yield from np.stack([a, b, c, d], axis=1).ravel()[:count].tolist()


def random_control_edges(width: int, depth: int) -> tuple[int, Indices, Indices]:
    """A node count, and the sources and targets of a graph that joins and fans out at random."""
    numbers, shuffler = philox(2 * depth + 1), np.random.default_rng(0)
    count = 1 + next(numbers) % width
    ready = np.arange(count)
    joined = []
    joins, fan_ins, fan_outs = [], [], []
    for _ in range(depth):
        shuffler.shuffle(ready)
        fan_in, fan_out = 1 + next(numbers) % len(ready), 1 + next(numbers) % width
        joined.append(ready[-fan_in:])
        ready = np.concatenate([ready[:-fan_in], np.arange(count + 1, count + 1 + fan_out)])
        joins.append(count)
        fan_ins.append(fan_in)
        fan_outs.append(fan_out)
        count += 1 + fan_out
    successors = np.delete(np.arange(count), joins)[joins[0] :]
    sources = np.concatenate([*joined, np.repeat(joins, fan_outs)])
    return count, sources, np.concatenate([np.repeat(joins, fan_ins), successors])


def no_op_graph(count: int, sources: Indices, targets: Indices) -> Graph:
    graph = Graph()
    graph.add_many("NoOp", count=count)
    graph.add_control_edges(sources, targets)
    return graph


def const_identity_graph(width: int, fan_out: int) -> tuple[Graph, Indices]:
    """The graph, and its Identity nodes, constant by constant."""
    graph = Graph()
    constants = [graph.constant(np.int32(value)).index for value in range(width)]
    return graph, graph.add_many("Identity", np.repeat(constants, fan_out))


def time_every_node(state: State, graph: Graph, firings_per_run: int) -> Executor:
    executor = Executor(graph, prune=False)
    executor.repeat(WARM_UP_RUNS)
    fired = sum(executor.repeat(runs) for runs in state.batches())
    expected = state.iterations * firings_per_run
    state.check(fired == expected, f"{fired} nodes fired, not {expected}")
    return executor


def _report_nodes(state: State, count: int) -> None:
    state.set_label(f"Nodes = {count}")
    state.set_items_processed(state.iterations * count)


@benchmark(args=list(NODE_COUNTS), tags=["executor"])
def BM_executor(state: State) -> None:
    width, depth = state.range(0), state.range(1)
    count, sources, targets = random_control_edges(width, depth)
    executor = time_every_node(state, no_op_graph(count, sources, targets), count)
    state.check(count == NODE_COUNTS[width, depth], f"the graph has {count} nodes")
    if state.verifying:
        order = executor.firing_order()
        state.check(np.array_equal(np.sort(order), np.arange(count)), "not every node ran once")
        turn = np.argsort(order)
        state.check(np.all(turn[sources] < turn[targets]), "a node ran before its predecessor")
        state.output([count, len(sources)])
    _report_nodes(state, count)


@benchmark(args=[(1, 1), (1, 100), (100, 1), (100, 100)], tags=["executor"])
def BM_const_identity(state: State) -> None:
    width, fan_out = state.range(0), state.range(1)
    graph, identities = const_identity_graph(width, fan_out)
    time_every_node(state, graph, width * (1 + fan_out))
    if state.verifying:  # the timed runs fetch nothing
        values = np.array(Executor(graph, [graph[index] for index in identities], prune=False)())
        expected = np.repeat(np.arange(width), fan_out)
        state.check(np.array_equal(values, expected), "an Identity differs from its constant")
        state.output(values)
    _report_nodes(state, width * (1 + fan_out))


_ALICE, _BOB = "/job:j/replica:0/task:0/cpu:0", "/job:j/replica:0/task:0/device:GPU:0"


@benchmark(tags=["executor"], version=3)
def BM_FeedInputFetchOutput(state: State) -> None:
    graph, rendezvous = Graph(), Rendezvous()
    x, y = (
        graph.add(
            "Recv", tensor_type=np.float32, tensor_name=name, send_device=_ALICE, recv_device=_BOB
        )
        for name in "xy"
    )
    graph.add("Send", graph.add("Add", x, y), tensor_name="z", send_device=_BOB, recv_device=_ALICE)
    executor = Executor(graph, prune=False, rendezvous=rendezvous)
    routes = (_ALICE, _BOB, "x"), (_ALICE, _BOB, "y"), (_BOB, _ALICE, "z")
    x_key, y_key, z_key = (create_key(source, 1, target, name) for source, target, name in routes)
    value = np.array(3.14, np.float32)

    def feed_and_fetch(iterations: int) -> Any:
        for _ in range(iterations):
            rendezvous.send(parse_key(x_key), value)
            rendezvous.send(parse_key(y_key), value)
            executor()
            message = rendezvous.recv(parse_key(z_key), 0)  # fails at once if no sum was sent
        return message.value

    feed_and_fetch(WARM_UP_RUNS)
    for iterations in state.batches():
        total = feed_and_fetch(iterations)
    state.check(total.dtype == np.float32 and total == np.float32(6.28), f"the sum is {total!r}")
    state.output(total)
    state.set_items_processed(state.iterations)


preload(lambda: Executor(const_identity_graph(1, 1)[0], prune=False).repeat(1))
