"""The pass that rewrites functional While nodes as Switch and Merge loops."""

from collections.abc import Sequence
from typing import Any

from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import limits
from flowkernels.graph.builder import Graph
from flowkernels.graph.dtypes import BOOL
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops import find_op
from flowkernels.graph.plan import add_cast_to_bool
from flowkernels.graph.table import Endpoint, Function, NodeTable


def lower_while_loops(graph: Graph) -> Graph:
    """A copy of the graph with every While inlined. Each keeps its name, as an IdentityN."""
    if _lowered_size(graph.table, {}) > limits.MAX_NODES:
        raise InvalidArgumentError(f"lowered, the graph would pass {limits.MAX_NODES:,} nodes")
    lowered = Graph()
    table = lowered.table = graph.table.copy()
    lowered.versions = graph.versions
    while loops := table.of_kind(Kind.WHILE):  # one level of nesting at a time
        controls = table.control_inputs()
        for index in loops:
            _lower(table, index, controls.get(index, []))
    return lowered


def _lowered_size(table: NodeTable, known: dict[NodeTable, int]) -> int:
    """An upper bound, found first because functions that share callees can multiply."""
    if table not in known:
        known[table] = len(table)
        for index in table.of_kind(Kind.WHILE):
            attrs = table.operation(index).attrs
            inner = sum(_lowered_size(attrs[role].table, known) for role in ("cond", "body"))
            known[table] += inner + 3 * len(attrs["T"]) + 3
    return known[table]


def _lower(table: NodeTable, index: int, controls: Sequence[int]) -> None:
    name, attrs = table.name(index), table.operation(index).attrs
    for function in (attrs["cond"], attrs["body"]):
        if function.transfers:
            raise InvalidArgumentError(
                f"{table.describe(index)} cannot be lowered: "
                "its Send and Recv nodes would also run, dead, when the loop ends"
            )

    def add(op: str, *inputs: Endpoint, **given: Any) -> int:
        operation = table.intern(find_op(op), {"T": table.dtype(inputs[0]), **given})
        return table.add(table.unused_name(f"{name}/{op}"), operation, inputs)

    merges = []
    frame = {"frame_name": name, "parallel_iterations": attrs["parallel_iterations"]}
    for start in table.inputs(index):
        enter = add("Enter", start, **frame)
        table.add_controls(controls, enter)
        merges.append(add("Merge", (enter, 0), (enter, 0), N=2))

    current = [(merge, 0) for merge in merges]
    (verdict,), effects = _inline(table, f"{name}/cond", attrs["cond"], current, merges[0])
    if table.dtype(verdict) != BOOL:
        verdict = add_cast_to_bool(table, verdict)
    go_on = add("LoopCond", verdict)
    table.add_controls(effects, go_on)

    switches = [add("Switch", value, (go_on, 0)) for value in current]
    pivot = add("Identity", (switches[0], 1))  # a Switch's own control edges are always live
    arguments = [(pivot, 0)] + [(switch, 1) for switch in switches[1:]]
    results, effects = _inline(table, f"{name}/body", attrs["body"], arguments, pivot)
    carries = [add("NextIteration", result) for result in results]
    table.add_controls(effects, carries[0])

    for position, (merge, switch) in enumerate(zip(merges, switches, strict=True)):
        table.set_input(merge, 1, (carries[position], 0))
        table.set_input(index, position, (add("Exit", (switch, 0)), 0))
    table.operation_of[index] = table.intern(find_op("IdentityN"), {"T": attrs["T"]})


def _inline(
    table: NodeTable, scope: str, function: Function, arguments: Sequence[Endpoint], pivot: int
) -> tuple[list[Endpoint], list[int]]:
    """Copy a function in, and give its results and effects. Its roots wait for `pivot`."""
    source = function.table
    copy_of = dict.fromkeys(function.arguments, pivot)
    adopted = [table.adopt(operation) for operation in source.operations]
    nodes = range(len(function.arguments), len(source))
    for index in nodes:
        name = table.unused_name(f"{scope}/{source.name(index)}")
        operation, position = source.operation(index), adopted[source.operation_of[index]]
        if operation.op.kind == Kind.ENTER:  # each copy is a loop of its own
            frame_name = f"{scope}/{operation.attrs['frame_name']}"
            position = table.intern(operation.op, {**operation.attrs, "frame_name": frame_name})
        copy_of[index] = table.add(name, position, None)

    def moved(endpoint: Endpoint) -> Endpoint:
        index, port = endpoint
        return arguments[index] if index in function.arguments else (copy_of[index], port)

    controls = source.control_inputs()
    for index in nodes:
        inputs = source.inputs(index)
        for position, endpoint in enumerate(inputs):
            table.set_input(copy_of[index], position, moved(endpoint))
        waits_for = [copy_of[earlier] for earlier in controls.get(index, ())]
        table.add_controls(waits_for if waits_for or inputs else [pivot], copy_of[index])
    return [moved(result) for result in function.results], [copy_of[i] for i in function.effects]
