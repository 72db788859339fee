"""`OpKernel`: one op, instantiated from a NodeDef and called without a graph."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from flowkernels._compile import kernel_with_gil
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import dtypes, graph_def
from flowkernels.graph.attrs import read_attrs
from flowkernels.graph.boundary import (
    Workspace,
    data_address,
    export_arrays,
    import_arrays,
    leave_python,
    note_shapes,
    return_to_python,
)
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops import Operation, find_op
from flowkernels.graph.structs import at, invoke
from flowkernels.graph.table import about
from flowkernels.graph.values import CALL, NO_MEMORY, OK, clear
from flowkernels.protos import NodeDef

_TRACE_NAMES = dict(
    zip(dtypes.CODES, ("float", "double", "int32", "int64", "bool", "bfloat16"), strict=True)
)


class OpKernel:
    """Call it with its inputs, and get a list of its outputs. Any thread may do so."""

    def __init__(self, node_def: Any) -> None:
        """`node_def` is a message, ours or TensorFlow's, or its binary or text form."""
        node = graph_def.parse(node_def, NodeDef)
        self.name: str = node.name
        self.op: str = node.op
        try:
            op = find_op(self.op)
            if op.kernel is None and op.kind not in (Kind.FORWARD, Kind.NO_OP):
                _needs_a_graph()
            self._operation = Operation(op, read_attrs(op, node, _needs_a_graph))
        except InvalidArgumentError as error:
            raise about(self.name, self.op, error) from None
        self._kernel = op.kernel(self._operation.attrs) if op.kernel else None
        self._input_ranges = self._operation.ranges(op.inputs)
        self._idle: list[_Call] = []

    def input_range(self, name: str) -> tuple[int, int]:
        """Where the input of this name starts and stops among the kernel's inputs."""
        try:
            return self._input_ranges[name]
        except KeyError:
            known = ", ".join(self._input_ranges) or "none"
            problem = InvalidArgumentError(f"it has no input {name!r}; it has {known}")
            raise about(self.name, self.op, problem) from None

    def trace_string(self, inputs: Sequence[Any] = (), verbose: bool = False) -> str:
        """What a profiler shows for a call: name and op, and if verbose the inputs' shapes."""
        if not (verbose and inputs):
            return f"{self.name}:{self.op}"
        try:
            shapes = ";".join(
                [
                    f"{_TRACE_NAMES[dtypes.code_of(x.dtype)]}[{','.join(map(str, x.shape))}]"
                    for x in inputs
                ]
            )
        except (AttributeError, KeyError):
            problem = InvalidArgumentError("a verbose trace needs arrays of a graph's dtypes")
            raise about(self.name, self.op, problem) from None
        return f"{self.name}:{self.op}#shape=({shapes})#"

    def __call__(self, *inputs: Any) -> list[Array]:
        expected = self._operation.input_dtypes
        try:
            if len(inputs) != len(expected):
                raise InvalidArgumentError(f"it takes {len(expected)} inputs, not {len(inputs)}")
            arrays = tuple(map(dtypes.as_array, inputs, expected))
        except InvalidArgumentError as error:
            raise about(self.name, self.op, error) from None
        if self._kernel is None:
            return [array.copy() for array in arrays]
        try:
            call = self._idle.pop()
        except IndexError:
            call = _Call(self._operation, self._kernel.parameters)
        outputs = call.new_results()
        failure, reshaped = _compute(
            self._kernel.address, call.call_address, id(arrays), id(outputs)
        )
        if failure:
            call.close()
            raise self._operation.error(self.name, failure, [array.shape for array in arrays])
        if reshaped:
            outputs = call.take_reshaped_results()
        self._idle.append(call)
        return outputs


def _needs_a_graph(*_: object) -> NoReturn:
    raise InvalidArgumentError("only the executor can run this op; put it in a Graph")


class _Call(Workspace):
    def __init__(self, operation: Operation, parameters: Sequence[int]) -> None:
        super().__init__(len(operation.output_dtypes), operation.output_dtypes)
        self._inputs = np.zeros(len(operation.input_dtypes), np.int64)
        self._parameters = np.array(parameters, np.int64)
        self.call["inputs"] = data_address(self._inputs)
        self.call["input_count"] = len(self._inputs)
        self.call["output_count"] = len(operation.output_dtypes)
        self.call["parameters"] = data_address(self._parameters)
        self.call["outputs"] = self.call["results"]


@kernel_with_gil
def _compute(function: int, call_address: int, inputs_id: int, outputs_id: int) -> tuple[int, bool]:
    """The kernel's failure, if any, and whether its outputs had other shapes than those given."""
    call = at(call_address, CALL)
    inputs, parameters = call.inputs, call.parameters
    if not import_arrays(call, inputs, inputs_id, call.input_count, 0):
        return NO_MEMORY, False
    saved = leave_python()
    failure = invoke(function, call)
    return_to_python(saved)
    call.inputs, call.parameters = inputs, parameters  # a chain of kernels moves them
    if failure:
        return failure, False
    clear(call, inputs, call.input_count)
    if note_shapes(call):
        return OK, True
    export_arrays(call, outputs_id)
    return OK, False
