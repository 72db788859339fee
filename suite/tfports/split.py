"""Split of float32 vectors and matrices, from five elements to 800 MiB, in the bare executor."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flowkernels import InvalidArgumentError
from flowkernels._compile import preload
from flowkernels._native.threads import worth_sharing
from flowkernels.allocator import cpu_allocator, empty
from flowkernels.graph import Executor, Graph
from flowkernels.graph.dtypes import FLOAT32, INT64
from flowkernels.graph.ops.definition import Arg, Attr, Kernel, Op, compiled, find_op
from flowkernels.graph.structs import at
from flowkernels.graph.table import Endpoint
from flowkernels.graph.values import NO_MEMORY, OK, allocate
from kernelgate import State, benchmark
from tfports._inputs import patterned, releasing_memory


class SplitCase(NamedTuple):
    name: str
    label: str
    shape: tuple[int, ...]
    count_of_pieces: int
    axis: int

    @property
    def size_bytes(self) -> int:
        return 4 * math.prod(self.shape)

    @property
    def aliases(self) -> bool:
        row_bytes = self.size_bytes // self.shape[0]
        return self.count_of_pieces == 1 or (self.axis == 0 and row_bytes % 64 == 0)


def _vector(count: int, chunk: int) -> SplitCase:
    label = f"1-D {count} chunks of {chunk} each"
    return SplitCase(f"BM_Split_1d_{count}_{chunk}", label, (count * chunk,), count, 0)


def _matrix(axis: int, count: int, height: int, width: int) -> SplitCase:
    label = f"2-D {count} chunks in dim {axis} of ({height} * {width}) each"
    shape = (height * count, width) if axis == 0 else (height, width * count)
    return SplitCase(f"BM_Split_2d_{axis}_{count}_{height}_{width}", label, shape, count, axis)


_POOLED_BYTES = 256  # a smaller output may lie within the executor's own memory
_VECTORS = [
    (5, 1),
    (262144, 1),
    (1, 100000),
    (5, 100000),
    (10, 4194304),
    (2, 4194304),
    (100, 1024),
    (32768, 1024),
]
_MATRICES = [
    (1024, 1, 10),
    (1024, 10, 10),
    (512, 1024, 256),
    (20, 100000, 5),
    (2, 3, 524288),
    (100, 4096, 512),
]
CASES = [_vector(*sizes) for sizes in _VECTORS] + [
    _matrix(axis, *sizes) for axis in (0, 1) for sizes in _MATRICES
]


@releasing_memory()
def _time(case: SplitCase, state: State) -> None:
    # Making views reads no element, so only the worker that checks them pays to fill the input.
    unread = case.aliases and not state.verifying
    source = (empty if unread else patterned)(case.shape, np.float32)
    graph = Graph()
    constant = graph.table.intern(find_op("Const"), {"value": source, "dtype": FLOAT32})
    whole = graph[graph.table.add("whole", constant, [])]  # `graph.constant` would copy the input
    node = graph.add("Split", case.axis, whole, num_split=case.count_of_pieces)
    executor = Executor(graph, prune=False)
    cpu_allocator.trim()
    fired = sum(executor.repeat(runs) for runs in state.batches())
    state.check(fired == 3 * state.iterations, f"{fired} nodes fired, not 3 a run")
    if case.size_bytes >= _POOLED_BYTES * case.count_of_pieces:  # copies have gone to the pool
        copied = cpu_allocator.statistics().bytes_retained >= case.size_bytes
        state.check(copied != case.aliases, "views for copies, or the reverse")
    if state.verifying:
        del executor  # so that the next run finds its memory in the pool
        pieces = [(node.index, port) for port in range(case.count_of_pieces)]
        check_pieces(state, case, graph, graph.endpoint(whole), pieces)
    state.set_label(case.label)
    state.set_items_processed(state.iterations * source.size)


def check_pieces(
    state: State, case: SplitCase, graph: Graph, whole: Endpoint, pieces: Sequence[Endpoint]
) -> None:
    """Run the graph with one more node, which looks at the pieces where they lie.

    Fetching them would copy up to 800 MiB, or make 262,144 arrays.
    """
    attrs = {"N": len(pieces), "axis": case.axis, "aliases": case.aliases}
    graph.table.add("check", graph.table.intern(_CHECK, attrs), [whole, *pieces])
    try:
        state.output(Executor(graph, "check")()[0].tolist())
    except InvalidArgumentError as error:
        state.check(False, str(error))


def _compare() -> Any:
    """It gives the `fingerprint` of each group of pieces that join to about 1 MiB."""

    def compute(call: Any) -> int:
        whole, count = call.inputs[0], call.input_count - 1
        axis, aliases = call.parameters[0], call.parameters[1] != 0
        rows = whole.dims[0] if axis else 1
        run, group = whole.size // (rows * count), max(1, (1 << 18) * count // whole.size)
        groups = -(-count // group)
        result = call.outputs[0] = allocate(call, 1, groups, 8 * groups)
        if not result:
            return NO_MEMORY
        result.dims[0], total = groups, np.uint64(0)
        for index in range(count):
            piece = call.inputs[1 + index]
            if piece.rank != whole.rank or piece.size != rows * run:
                return 1
            for other in range(whole.rank):
                if piece.dims[other] * (count if other == axis else 1) != whole.dims[other]:
                    return 1
            if (whole.data <= piece.data < whole.data + 4 * whole.size) != aliases:
                return 2
            if not aliases and piece.data % 64:
                return 4
            number, member = divmod(index, group)
            members = min(group, count - number * group)
            total = total if member else np.uint64(0)
            for row in range(rows):
                found = at(piece.data + 4 * row * run, np.uint32)
                expected = at(whole.data + 4 * (row * count + index) * run, np.uint32)
                place, differences = (row * members + member) * run, np.uint32(0)
                for i in range(run):
                    differences |= found[i] ^ expected[i]
                    total += np.uint64(found[i]) * np.uint64(np.uint32(2 * (place + i) + 1))
                if differences:
                    return 3
            at(result.data, np.uint64)[number] = total
        return OK

    return compute


_CHECK = Op(
    "CheckPieces",
    (Arg("whole", FLOAT32), Arg("pieces", FLOAT32, repeats="N")),
    (Arg("fingerprints", INT64),),
    {"N": Attr("int"), "axis": Attr("int"), "aliases": Attr("bool")},
    kernel=lambda attrs: Kernel(compiled(_compare), (attrs["axis"], attrs["aliases"])),
    failures=(
        "a piece has the wrong shape",
        "views for copies, or the reverse",
        "pieces differ from the input",
        "a copied piece is not aligned",
    ),
)


for _case in CASES:
    _threaded = not _case.aliases and worth_sharing(2 * _case.size_bytes)
    _version = 2 if _case.aliases else 3
    benchmark(name=_case.name, tags=["split"], version=_version, threads="all" if _threaded else 1)(
        functools.partial(_time, _case)
    )


@preload
def _split_once() -> None:
    graph = Graph()
    graph.add("Split", 0, np.zeros(2, np.float32), num_split=2)
    Executor(graph, prune=False).repeat(1)
