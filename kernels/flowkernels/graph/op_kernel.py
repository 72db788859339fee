"""`OpKernel`: one op, instantiated from a NodeDef and called without a graph."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from flowkernels._native import cpython as py
from flowkernels._native.memory import load
from flowkernels._native.owners import HoldsAddresses
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import dtypes, graph_def
from flowkernels.graph.attrs import read_attrs
from flowkernels.graph.boundary import (
    SPEC,
    Workspace,
    data_address,
    encode_specs,
    export_results,
    import_objects,
    importable,
    leave_python,
    return_to_python,
)
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops import Op, Operation, find_op
from flowkernels.graph.ops.definition import Kernel
from flowkernels.graph.structs import at, invoke
from flowkernels.graph.table import about
from flowkernels.graph.values import CALL, NO_MEMORY, clear
from flowkernels.protos import NodeDef

_TYPE_NAMES = dict(
    zip(dtypes.CODES, ("float", "double", "int32", "int64", "bool", "bfloat16"), strict=True)
)


class OpKernel(HoldsAddresses):
    """Call it with its inputs, and get a list of its outputs. Any thread may do so."""

    def __init__(self, node_def: Any) -> None:
        """`node_def` is a message, ours or TensorFlow's, or its binary or text form."""
        node = node_def if type(node_def) is NodeDef else graph_def.parse(node_def, NodeDef)
        self.name, self.op = node.name, node.op
        try:
            op = find_op(self.op)
            if op.kernel is None and op.kind not in (Kind.FORWARD, Kind.NO_OP):
                _needs_a_graph()
            operation = self._operation = Operation(op, read_attrs(op, node, _needs_a_graph))
        except InvalidArgumentError as error:
            raise about(self.name, self.op, error) from None
        self._kernel = op.kernel(operation.attrs) if op.kernel else None
        self._input_ranges = operation.ranges(op.inputs) if op.takes_lists else _single_inputs(op)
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
        shown = tuple(inputs) if verbose and inputs else ()
        if not shown:
            return f"{self.name}:{self.op}"
        try:
            shapes = ";".join(
                [
                    f"{_TYPE_NAMES[dtypes.code_of(x.dtype)]}[{','.join(map(str, x.shape))}]"
                    for x in shown
                ]
            )
        except (AttributeError, KeyError):
            problem = InvalidArgumentError("a verbose trace needs arrays of a graph's dtypes")
            raise about(self.name, self.op, problem) from None
        return f"{self.name}:{self.op}#shape=({shapes})#"

    def __call__(self, *inputs: Any) -> list[Array]:
        try:
            call = self._idle.pop()
        except IndexError:
            if self._kernel is None:
                return [array.copy() for array in self._convert(inputs)]
            call = _Call(self._operation, self._kernel)
        outputs: Any = call.compute(inputs)
        if outputs is None:
            inputs = self._convert(inputs)
            outputs = call.compute(inputs)
        if type(outputs) is not list:
            call.close()
            shapes = [np.shape(each) for each in inputs]
            raise self._operation.error(self.name, outputs or NO_MEMORY, shapes)
        self._idle.append(call)
        return outputs

    def _convert(self, inputs: tuple[Any, ...]) -> tuple[Array, ...]:
        expected = self._operation.input_dtypes
        try:
            if len(inputs) != len(expected):
                raise InvalidArgumentError(f"it takes {len(expected)} inputs, not {len(inputs)}")
            return tuple(map(importable, map(dtypes.as_array, inputs, expected), expected))
        except InvalidArgumentError as error:
            raise about(self.name, self.op, error) from None


@functools.cache
def _single_inputs(op: Op) -> dict[str, tuple[int, int]]:
    """Return the op's input ranges when each input is one tensor."""
    return {arg.name: (start, start + 1) for start, arg in enumerate(op.inputs)}


def _needs_a_graph(*_: object) -> NoReturn:
    raise InvalidArgumentError("only the executor can run this op; put it in a Graph")


class _Call(Workspace):
    def __init__(self, operation: Operation, kernel: Kernel) -> None:
        super().__init__(len(operation.output_dtypes), operation.output_dtypes)
        self._inputs = np.zeros(len(operation.input_dtypes), np.int64)
        self._parameters = np.array(kernel.parameters, np.int64)
        self._specs = encode_specs([(dtype, None) for dtype in operation.input_dtypes])
        self.call["inputs"] = data_address(self._inputs)
        self.call["input_count"] = len(self._inputs)
        self.call["output_count"] = len(operation.output_dtypes)
        self.call["parameters"] = data_address(self._parameters)
        self.call["outputs"] = self.call["results"]
        addresses = kernel.address, self.call_address, data_address(self._specs)
        self.compute = py.builtin(_load_compute(), like=_compute, bound=addresses)


def _compute(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Return the outputs for a tuple of inputs, a failure's number, or None to ask for arrays."""
    function = py.int_value(py.tuple_item(bound, 0))
    call = at(py.int_value(py.tuple_item(bound, 1)), CALL)
    specs = at(py.int_value(py.tuple_item(bound, 2)), SPEC)
    items, inputs, parameters = load(arguments, 0), call.inputs, call.parameters
    complete = py.tuple_size(items) == call.input_count
    if not complete or not import_objects(call, inputs, items, call.input_count, specs):
        return py.new_reference(py.constant("None"))
    saved = leave_python(False)
    failure = invoke(function, call)
    return_to_python(saved)
    call.inputs, call.parameters = inputs, parameters  # a chain of kernels moves them
    clear(call, inputs, call.input_count)
    result: int = py.new_int(failure) if failure else export_results(call)
    return result


@functools.cache
def _load_compute() -> Any:
    return py.c_entry(_compute)
