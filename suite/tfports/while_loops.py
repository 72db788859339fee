"""A counting loop, as one While node and lowered to Switch and Merge."""

import numpy as np

from flowkernels._compile import preload
from flowkernels.graph import Executor, Graph, Node, lower_while_loops
from kernelgate import State, benchmark
from tfports.executor import time_every_node

LIMITS_AND_WIDTHS = [(limit, width) for width in (1, 100) for limit in (0, 1, 10, 100, 1000)]


def counting_loop(limit: int, width: int) -> Graph:
    """`loop` counts its first variable up past `limit`, and passes the others on."""

    def step(first: Node, *others: Node) -> list[Node]:
        inner = first.graph
        return [inner.add("Add", first, 1), *(inner.add("Identity", other) for other in others)]

    graph = Graph()
    loop = graph.while_loop(
        lambda first, *others: first <= limit,
        step,
        [graph.constant(0, name="start")] * width,
        name="loop",
        parallel_iterations=100,
    )
    graph.add("Identity", loop, name="out")
    return graph


def _check_variables(state: State, graph: Graph) -> None:
    if state.verifying:  # the timed runs fetch nothing
        limit, width = state.range(0), state.range(1)
        values = np.array(Executor(graph, graph["loop"].outputs, prune=False)())
        expected = [limit + 1] + [0] * (width - 1)
        state.check(values.tolist() == expected, f"the variables end as {values}")
        state.output(values)


@benchmark(args=LIMITS_AND_WIDTHS, tags=["executor", "while"])
def BM_LoweredWhileLoop(state: State) -> None:
    limit, width = state.range(0), state.range(1)
    graph = lower_while_loops(counting_loop(limit, width))
    # Outside: an Enter a variable, and three nodes. Inside, live or dead: a Merge, a Switch, an
    # Identity, a NextIteration and an Exit a variable, two Consts, LessEqual, LoopCond and Add.
    time_every_node(state, graph, width + 3 + (limit + 2) * (5 * width + 5))
    _check_variables(state, graph)


@benchmark(args=LIMITS_AND_WIDTHS, tags=["executor", "while"])
def BM_FunctionalWhileLoop(state: State) -> None:
    limit, width = state.range(0), state.range(1)
    graph = counting_loop(limit, width)
    condition, body = width + 3, 3 * width + 1  # with their arguments and results
    time_every_node(state, graph, 3 + (limit + 2) * condition + (limit + 1) * body)
    _check_variables(state, graph)


preload(lambda: Executor(counting_loop(0, 1), prune=False).repeat(1))
