"""The work that is raced beside the ports: calls from Python, graph ops, and their Python peers.

Another revision's kernels run this file too, so its imports are public names of the first release.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from flowkernels import Graph, Session, Tensor, compress_proto, round_to_bfloat16
from flowkernels.allocator import empty
from flowkernels.graph import Executor
from flowkernels.rendezvous import Rendezvous, create_key, parse_key
from kernelgate import State, arg_product, arg_range, benchmark

_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"
_PRODUCTS = [(size, size, size) for size in (128, 256, 512, 1024)] + [(1024, 1024, 1)]


def _time_decoding(state: State, form: str, count: int) -> None:
    """Decode two shapes in turn, so that remembering the last one would not help."""
    protos = []
    for shape in ((count,), (1, count)):
        tensor = Tensor.from_numpy(np.full(shape, 42, np.float32))
        message = tensor.to_proto("content" if form.endswith("content") else "field")
        if form == "compressed":
            compress_proto(message)
        protos.append(message if form.startswith("message") else message.SerializeToString())
    proto, other = protos
    for _ in state:
        Tensor.from_proto(proto)
        proto, other = other, proto
    state.output(Tensor.from_proto(proto).numpy().view(np.uint8))


@benchmark(args=arg_product(["field", "compressed", "content", "message"], arg_range(1, 1 << 20)))
def from_proto(state: State) -> None:
    _time_decoding(state, state.range(0), state.range(1))


@benchmark(args=arg_product(["field", "content"], [1, 8, 64]))
def from_message(state: State) -> None:
    _time_decoding(state, f"message {state.range(0)}", state.range(1))


@benchmark(args=[100])
def round_trips(state: State) -> None:
    rounds, rendezvous = range(state.range(0)), Rendezvous()
    there, back = (parse_key(create_key(_DEVICE, 1, _DEVICE, name)) for name in ("foo", "bar"))

    def echo() -> None:
        for _ in rounds:
            rendezvous.send(back, rendezvous.recv(there).value)

    with ThreadPoolExecutor(1) as pool:
        for _ in state:
            worker, total = pool.submit(echo), 0
            for number in rounds:
                rendezvous.send(there, number)
                total += rendezvous.recv(back).value
            worker.result()
    state.output(total)


def _operand(shape: tuple[int, ...], seed: int) -> NDArray[np.float32]:
    """Return small whole numbers, whose sums are exact in any order, as the C++ makes them."""
    array = empty(shape, np.float32)
    array.ravel()[:] = (np.arange(math.prod(shape)) + seed) % 11
    return array


def _time_graph(state: State, build: Any, operands: Sequence[NDArray[np.float32]]) -> None:
    """Time a callable of what `build` makes of a placeholder for each operand."""
    graph = Graph()
    feeds = [graph.placeholder(np.float32, operand.shape) for operand in operands]
    call = Session(graph).make_callable(build(*feeds), feeds)
    for _ in state:
        call(*operands)
    state.output(call(*operands))


def _factors(state: State) -> list[NDArray[np.float32]]:
    rows, inner, columns = (state.range(index) for index in range(3))
    return [_operand((rows, inner), 0), _operand((inner, columns), 1)]


@benchmark(name="MatMul", args=_PRODUCTS)
def matmul(state: State) -> None:
    _time_graph(state, lambda left, right: [left @ right], _factors(state))


@benchmark(name="BLAS", args=_PRODUCTS)
def blas(state: State) -> None:
    left, right = _factors(state)
    product = empty((len(left), right.shape[1]), np.float32)
    for _ in state:
        np.matmul(left, right, product)
    state.output(product)


@benchmark(args=[(262144, 4, 1, 4), (262144, 3, 1, 3), (65536, 16, 1, 16), (262144, 4, 262144, 1)])
def broadcast(state: State) -> None:
    shapes = [(state.range(index), state.range(index + 1)) for index in (0, 2)]
    _time_graph(state, lambda x, y: [x + y], [_operand(shapes[0], 0), _operand(shapes[1], 1)])


@benchmark(args=[1 << 10, 1 << 16, 1 << 18, 1 << 20, 1 << 23])
def chain(state: State) -> None:
    def twelve_ops(value: Any, other: Any) -> list[Any]:
        for _ in range(4):
            value = value.graph.add("Relu", value * other + other)
        return [value]

    _time_graph(state, twelve_ops, [_operand((state.range(0),), seed) for seed in (0, 1)])


@benchmark(name="MatMuls", args=[(32, 128)])
def independent_matmuls(state: State) -> None:
    count, size = state.range(0), state.range(1)
    operands = [_operand((size, size), seed) for seed in (1, *range(count))]
    _time_graph(state, lambda right, *lefts: [left @ right for left in lefts], operands)


@benchmark(name="threaded_BLAS", args=[(32, 128)])
def threaded_blas(state: State) -> None:
    """Give half of the products to a second thread: what two cores yield with no executor."""
    count, size = state.range(0), state.range(1)
    right = _operand((size, size), 1)
    lefts, products = (empty((2, count // 2, size, size), np.float32) for _ in range(2))
    lefts.reshape(count, size, size)[:] = [_operand((size, size), seed) for seed in range(count)]
    with ThreadPoolExecutor(1) as pool:
        for _ in state:
            other_half = pool.submit(np.matmul, lefts[1], right, products[1])
            np.matmul(lefts[0], right, products[0])
            other_half.result()
    state.output(list(products.reshape(count, size, size)))


def _time_rounding(convert: Any, state: State) -> None:
    # These are ordinary numbers, on which ml_dtypes' branch for NaN is always predicted.
    source, target = empty(1 << 25, np.float32), empty(1 << 25, ml_dtypes.bfloat16)
    np.random.default_rng(0).random(out=source, dtype=np.float32)
    for _ in state:
        convert(source, target)
    state.output(target)


def _ml_dtypes_round(source: NDArray[Any], target: NDArray[Any]) -> None:
    np.copyto(target, source, casting="unsafe")


benchmark(name="round")(partial(_time_rounding, round_to_bfloat16))
benchmark(name="ml_dtypes")(partial(_time_rounding, _ml_dtypes_round))


def _time_scaling(depth: int, copies: int, state: State) -> None:
    """Time about 5.3 million no-ops, as one graph or as `copies` of the largest port's."""
    from tfports.executor import no_op_graph, random_control_edges

    recipe = random_control_edges(1024, depth)
    if state.range(0) == "run":
        executor = Executor(no_op_graph(*recipe), prune=False)
        for iterations in state.batches():
            executor.repeat(iterations * copies)
    else:
        for _ in state:
            for _ in range(copies):
                executor = Executor(no_op_graph(*recipe), prune=False)
    state.check(executor.repeat(1) == recipe[0], "not every node fired")


benchmark(name="one_large_graph", args=["run", "plan"])(partial(_time_scaling, 10_400, 1))
benchmark(name="ten_graphs", args=["run", "plan"])(partial(_time_scaling, 1024, 10))
