"""Single op kernels: instantiating them, calling them, and asking about their inputs."""

from typing import Any

import numpy as np

from flowkernels.graph import Graph, OpKernel
from kernelgate import State, benchmark
from tfports.sessions import C, check_square

_TRACED_NAME = "gradient_tape/model_1/dense_1/MatMul_1"


def _node_def(op: str, input_dtypes: list[type], **attrs: Any) -> Any:
    graph = Graph()
    graph.add(op, *map(graph.placeholder, input_dtypes), **attrs)
    return graph.to_graph_def().node[-1]


@benchmark(tags=["op_kernel"])
def BM_KernelAndDeviceInit(state: State) -> None:
    node_def = _node_def("MatMul", [np.float32] * 2)
    for _ in state:
        kernel = OpKernel(node_def)
    (product,) = kernel(C, C)
    check_square(state, product, np.float32)


@benchmark(tags=["op_kernel"])
def BM_KernelAndDeviceRun(state: State) -> None:
    kernel, matrix = OpKernel(_node_def("MatMul", [np.float32] * 2)), C.astype(np.float32)
    for _ in state:
        outputs = kernel(matrix, matrix)
    (product,) = outputs
    check_square(state, product, np.float32)


def _time_range(state: State, kernel: OpKernel, name: str, expected: tuple[int, int]) -> None:
    for _ in state:
        found = kernel.input_range(name)
    state.check(found == expected, f"the range is {found}")
    state.output(list(found))


@benchmark(tags=["op_kernel"], version=4)
def BM_ConcatInputRange(state: State) -> None:
    kernel = OpKernel(_node_def("ConcatV2", [*[np.float32] * 4, np.int32]))
    _time_range(state, kernel, "values", (0, 4))


@benchmark(tags=["op_kernel"], version=4)
def BM_SelectInputRange(state: State) -> None:
    kernel = OpKernel(_node_def("Select", [np.bool_, np.float32, np.float32]))
    _time_range(state, kernel, "condition", (0, 1))


@benchmark(args=[1, 0], tags=["op_kernel"], version=4)
def BM_TraceString(state: State) -> None:
    verbose = bool(state.range(0))
    kernel = OpKernel(
        _node_def("MatMul", [np.float32] * 2, name=_TRACED_NAME, transpose_a=True, transpose_b=True)
    )
    inputs = [np.empty(shape, np.float32) for shape in ((99000, 256), (256, 256))]  # never read
    for _ in state:
        trace = kernel.trace_string(inputs, verbose)
    shapes = "#shape=(float[99000,256];float[256,256])#" * verbose
    state.check(trace == f"{_TRACED_NAME}:MatMul{shapes}", f"the trace is {trace}")
    state.output(trace)
