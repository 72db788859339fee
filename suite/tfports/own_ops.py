"""Cases of our own, which TensorFlow lacks: `split` from Python, MatMul and elementwise ops."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flowkernels
from flowkernels.graph import Executor, Graph, Node
from kernelgate import State, benchmark


def _operand(shape: tuple[int, ...], seed: int) -> NDArray[np.float32]:
    """Return small whole numbers, whose sums are exact in any order."""
    return np.resize(np.arange(seed, seed + 11, dtype=np.float32) % 11, shape)


@benchmark(args=[(1, 5, 5), (4, 64, 32)], tags=["own", "split"])
def split_from_python(state: State) -> None:
    """Cut a matrix of this height and width into so many pieces, and unpack them all."""
    height, width, count = (state.range(index) for index in range(3))
    split, matrix = (
        flowkernels.split,
        np.arange(height * width, dtype=np.float32).reshape(-1, width),
    )
    for _ in state:
        pieces = [*split(matrix, count, 1)]
    state.check(np.array_equal(pieces, np.split(matrix, count, 1)), "pieces differ from the input")
    state.output(pieces)


def _time(state: State, result: Node, expected: NDArray[Any]) -> None:
    executor = Executor(result.graph, targets=result)
    for runs in state.batches():
        executor.repeat(runs)
    (found,) = Executor(result.graph, result)()
    state.check(np.array_equal(found, expected), "the result differs from NumPy's")
    state.output(found)


@benchmark(args=[(128, 128, 128), (512, 512, 1)], tags=["own", "ops"])
def matmul(state: State) -> None:
    rows, depth, columns = (state.range(index) for index in range(3))
    a, b = _operand((rows, depth), 0), _operand((depth, columns), 1)
    _time(state, Graph().constant(a) @ b, np.einsum("ik,kj", a, b))  # einsum shares no BLAS with it
    state.set_items_processed(state.iterations * math.prod((rows, depth, columns)))


@benchmark(tags=["own", "ops"])
def elementwise_chain(state: State) -> None:
    """Run twelve ops, eight of which broadcast along a short last axis."""
    expected, row, column = _operand((4096, 4), 0), _operand((4,), 1), _operand((4096, 1), 2) - 9
    value = Graph().constant(expected)
    for _ in range(4):
        value = value.graph.add("Relu", value * row + column)
        expected = np.maximum(expected * row + column, 0)
    _time(state, value, expected)
