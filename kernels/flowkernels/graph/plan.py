"""From a graph and what is asked of it to the flat arrays that the machine runs.

A plan never changes once made, so any number of machines may share it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import analysis, fusion
from flowkernels.graph.analysis import group, indices, starts_of
from flowkernels.graph.boundary import data_address
from flowkernels.graph.dtypes import BOOL, Array
from flowkernels.graph.layout import CANDIDATE, DATA_EDGE, NODE, REGION, STEP, Edge, Kind
from flowkernels.graph.limits import MAX_PORTS
from flowkernels.graph.ops import Operation, find_op
from flowkernels.graph.ops.definition import Kernel
from flowkernels.graph.table import Endpoint, Function, NodeTable

_SCHEDULABLE = (Kind.NO_OP, Kind.FORWARD, Kind.KERNEL, Kind.CONSTANT, Kind.RESULT)


class Subgraph:
    """A table with a node added for each feed and then each fetch, and only the edges that run."""

    def __init__(
        self,
        table: NodeTable,
        feeds: Sequence[Endpoint],
        fetches: Sequence[Endpoint],
        targets: Sequence[int] | None,
    ) -> None:
        """Without `targets`, every node runs, and none is fused."""
        self.table = table
        self.ends = [("feed", *feed) for feed in feeds] + [("fetch", *fetch) for fetch in fetches]
        self.first_feed = len(table)
        self.first_fetch = self.first_feed + len(feeds)
        self.feeds = np.arange(self.first_feed, self.first_fetch)
        count = self.first_fetch + len(fetches)
        added = [Kind.FORWARD] * len(feeds) + [Kind.RESULT] * len(fetches)
        self.kinds = _join(table.kinds(), added)
        input_counts = np.diff(table.first_input)
        self.slot_counts = _join(input_counts, [1] * len(added))

        consumers = np.repeat(np.arange(len(table), dtype=np.int32), input_counts)
        positions = (
            np.arange(len(consumers), dtype=np.int32) - indices(table.first_input)[consumers]
        )
        self.sources = _join(table.input_node, [index for index, _ in fetches])
        self.ports = _join(table.input_port, [port for _, port in fetches])
        self.targets = _join(consumers, np.arange(self.first_fetch, count))
        self.positions = _join(positions, [0] * len(fetches))
        self.control_sources = np.array(table.control_source, np.int32)
        self.control_targets = np.array(table.control_target, np.int32)

        self.needed = np.full(count, targets is None)
        self.needed[list(targets or ())] = True
        self.needed[self.first_feed :] = True
        if feeds:
            self._substitute(feeds)
        if targets is not None:
            self.needed = analysis.needed_by(self.needed, *self.all_edges())
        if not self.needed.all():
            self.keep_data_edges(self.needed[self.targets])
            control = self.needed[self.control_targets]
            self.control_sources = self.control_sources[control]
            self.control_targets = self.control_targets[control]
            self.kinds[~self.needed] = Kind.NO_OP
        self.chains = {} if targets is None else fusion.fuse(self)

    def keep_data_edges(self, kept: Array) -> None:
        self.sources, self.ports = self.sources[kept], self.ports[kept]
        self.targets, self.positions = self.targets[kept], self.positions[kept]

    def _substitute(self, feeds: Sequence[Endpoint]) -> None:
        keys = np.array([index * MAX_PORTS + port for index, port in feeds])
        order = np.argsort(keys)
        wanted = self.sources.astype(np.int64) * MAX_PORTS + self.ports
        nearest = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        fed = keys[nearest] == wanted
        self.sources[fed], self.ports[fed] = self.first_feed + nearest[fed], 0

        # A fed Placeholder is replaced whole, for control edges too. Other fed nodes may still run.
        stand_in = np.arange(len(self.kinds), dtype=np.int32)
        for position, (index, _) in enumerate(feeds):
            if self.table.operation(index).op.name == "Placeholder":
                stand_in[index], self.needed[index] = self.first_feed + position, False
        self.control_sources = stand_in[self.control_sources]

    def all_edges(self) -> tuple[Array, Array]:
        return _join(self.sources, self.control_sources), _join(self.targets, self.control_targets)

    def describe(self, index: int) -> str:
        return _describe(self.table, self.first_feed, self.ends, index)


def _describe(table: NodeTable, size: int, ends: list[tuple[str, int, int]], index: int) -> str:
    if index < size:
        return table.describe(index)
    role, node, port = ends[index - size]
    return f"the {role} of '{table.name(node)}:{port}'"


def _join(first: Any, second: Any) -> Array:
    return np.concatenate([indices(first), indices(second)])


class Unit:
    """The arrays of one graph or function, with its nodes renumbered region by region."""

    def __init__(self, plan: "Plan", graph: Subgraph, fixed_order: bool, function: str) -> None:
        self.table, self.table_size, self._ends = graph.table, graph.first_feed, graph.ends
        self._chains = graph.chains
        self.function = function  # its name, if this is one
        sources, targets = graph.all_edges()
        order = analysis.topological_order(graph.kinds, sources, targets, graph.describe)
        frames = analysis.assign_frames(
            graph.kinds,
            sources,
            targets,
            order,
            lambda index: graph.table.operation(index).attrs["frame_name"],
            graph.describe,
        )
        kept = np.flatnonzero(graph.needed)
        if fixed_order:
            others = order[graph.needed[order] & ~np.isin(order, graph.feeds)]
            kept = np.concatenate([graph.feeds, others])
        region_starts, by_region = group(frames.of_node[kept], len(frames.parents))
        self.originals = indices(kept[by_region])
        self.size = len(kept)
        number = np.empty(len(graph.kinds), np.int32)
        number[self.originals] = np.arange(self.size, dtype=np.int32)
        kinds = graph.kinds[self.originals]
        self.transfer_count = int(np.count_nonzero(kinds == Kind.TRANSFER))
        self.kernel_count = int(np.count_nonzero(kinds == Kind.KERNEL))
        self.loop_count = int(np.count_nonzero(kinds == Kind.WHILE)) + len(frames.parents)

        self.nodes = np.zeros(self.size + 1, NODE.dtype)
        self.nodes["kind"][:-1] = kinds
        self.nodes["first_slot"] = starts_of(graph.slot_counts[self.originals])
        self._lay_out_edges(graph, number, kinds)
        if fixed_order:
            self._fix_order(kinds)

        self.first_region = len(plan.regions)
        self.regions = np.zeros(len(frames.parents), REGION.dtype)
        self._lists: list[Array] = []
        self._lay_out_regions(graph, number, frames, region_starts)
        plan.regions += [self] * len(self.regions)
        self._choose_steps(plan, number, kinds, frames)

    def _lay_out_edges(self, graph: Subgraph, number: Array, kinds: Array) -> None:
        sources = number[graph.sources]
        self.nodes["first_data_edge"], order = group(sources, self.size)
        sources, targets = sources[order], number[graph.targets][order]
        edges = self.data_edges = np.zeros(len(order), DATA_EDGE.dtype)
        edges["port"], edges["target"] = graph.ports[order], targets
        edges["slot"] = self.nodes["first_slot"][targets] + graph.positions[order]
        to_merge = kinds[targets] == Kind.MERGE
        edges["mode"][to_merge] = Edge.TO_MERGE
        edges["mode"][to_merge & (kinds[sources] == Kind.ENTER)] = Edge.ENTER_TO_MERGE
        self.nodes["argument"][sources[(kinds[sources] == Kind.MERGE) & (edges["port"] == 1)]] = 1

        self.nodes["first_control_edge"], order = group(number[graph.control_sources], self.size)
        self.control_edges = number[graph.control_targets][order]

        data_counts = np.bincount(targets, minlength=self.size).astype(np.int64, copy=False)
        merges = kinds == Kind.MERGE
        data_counts[merges] = data_counts[merges] * CANDIDATE + 1
        self.armed = data_counts + np.bincount(self.control_edges, minlength=self.size)

    def _fix_order(self, kinds: Array) -> None:
        """Make every node a root. They are numbered in topological order."""
        for index in np.flatnonzero(~np.isin(kinds, _SCHEDULABLE))[:1]:
            raise InvalidArgumentError(
                f"{self.describe(index)} decides at run time what runs next, "
                "so the graph cannot have a fixed order"
            )
        self.data_edges["mode"] = Edge.SCHEDULED
        self.nodes["first_control_edge"] = self.armed[:] = 0

    def _lay_out_regions(
        self, graph: Subgraph, number: Array, frames: analysis.Frames, starts: Array
    ) -> None:
        regions = self.regions
        regions["nodes"] = data_address(self.nodes)
        regions["data_edges"] = data_address(self.data_edges)
        regions["control_edges"] = data_address(self.control_edges)
        regions["first"], regions["size"] = starts[:-1], np.diff(starts)
        regions["armed"] = data_address(self.armed) + 8 * regions["first"]
        regions["parent"] = self.first_region + np.array(frames.parents)

        def record(field: str, count_field: str, members: Array, region_of: Array) -> None:
            firsts, order = group(region_of, len(regions))
            self._lists.append(number[members[order]])
            regions[field] = data_address(self._lists[-1]) + 4 * firsts[:-1].astype(np.int64)
            regions[count_field] = np.diff(firsts)

        roots = self.originals[self.armed == 0]
        record("roots", "root_count", roots, frames.of_node[roots])
        carries = np.flatnonzero(graph.kinds == Kind.NEXT_ITERATION)
        record("carries", "carry_count", carries, frames.of_node[carries])
        exits = np.flatnonzero((graph.kinds == Kind.EXIT) | (graph.kinds == Kind.RESULT))
        record("exits", "exit_count", exits, frames.of_node[exits])
        enters = np.flatnonzero(graph.kinds == Kind.ENTER)
        flags = [self.table.operation(index).attrs["is_constant"] for index in enters.tolist()]
        invariant = np.array(flags, np.bool_)
        entries = np.concatenate([graph.feeds, enters[invariant], enters[~invariant]])
        record("entries", "entry_count", entries, frames.of_output[entries])
        invariant_frames = frames.of_output[enters[invariant]]
        regions["invariant_count"] = np.bincount(invariant_frames, minlength=len(regions))

    def _choose_steps(
        self, plan: "Plan", number: Array, kinds: Array, frames: analysis.Frames
    ) -> None:
        arguments = self.nodes["argument"][:-1]
        enters = kinds == Kind.ENTER
        arguments[enters] = self.first_region + frames.of_output[self.originals[enters]]
        for index in np.flatnonzero(kinds == Kind.TRANSFER).tolist():
            arguments[index] = len(plan.transfers)
            plan.transfers.append((self, index))
        stepping = (kinds == Kind.KERNEL) | (kinds == Kind.CONSTANT) | (kinds == Kind.WHILE)
        operation_of = indices(self.table.operation_of)[self.originals[stepping]]
        steps = np.zeros(len(self.table.operations), np.int32)
        for position in np.flatnonzero(np.bincount(operation_of)).tolist():
            steps[position] = plan.add_step(self.table.operations[position])
        arguments[stepping] = steps[operation_of]
        for last, chain in self._chains.items():
            arguments[number[last]] = plan.add_kernel(fusion.kernel_of(self.table, chain), 1)
        widest = max((len(each.output_dtypes) for each in self.table.operations), default=0)
        plan.max_outputs = max(plan.max_outputs, widest)

    def operation(self, index: int) -> Operation:
        return self.table.operation(int(self.originals[index]))

    def error(self, index: int, failure: int, shapes: Sequence[tuple[int, ...]]) -> Exception:
        """Return the exception for a kernel's failure, given the shapes of its inputs."""
        if chain := self._chains.get(int(self.originals[index])):
            return fusion.error_of(self.table, chain, failure, shapes)
        return self.operation(index).error(self.name(index), failure, shapes)

    def name(self, index: int) -> str:
        return self.table.name(int(self.originals[index]))

    def describe(self, index: int) -> str:
        return _describe(self.table, self.table_size, self._ends, int(self.originals[index]))

    def slots(self, index: int) -> slice:
        return slice(*self.nodes["first_slot"][index : index + 2])


class Plan:
    """The units of a graph and of the functions that it calls, and the steps that they share."""

    def __init__(self, graph: Subgraph, fixed_order: bool) -> None:
        self.regions: list[Unit] = []  # the unit of each region
        self.transfers: list[tuple[Unit, int]] = []  # the Send and Recv nodes
        self.max_outputs = 0
        self._steps: list[tuple[int, int, int]] = []
        self._parameters: list[int] = []
        self._operations: list[Operation] = []  # they own the constants' memory
        self._functions: dict[tuple[Function, bool], int] = {}
        self.top = Unit(self, graph, fixed_order, function="")
        self.units = list(dict.fromkeys(self.regions))
        self.parameters = np.array(self._parameters, np.int64)
        self.steps = np.array(self._steps, STEP.dtype)
        self.steps["parameters"] = data_address(self.parameters) + 8 * self.steps["parameters"]

    def add_step(self, operation: Operation) -> int:
        attrs = operation.attrs
        if operation.op.kernel is None:
            regions = self._region(attrs["cond"], True), self._region(attrs["body"], False)
            kernel = Kernel(0, regions)
        else:
            kernel = operation.op.kernel(attrs)
        self._operations.append(operation)
        return self.add_kernel(kernel, len(operation.output_dtypes))

    def add_kernel(self, kernel: Kernel, output_count: int) -> int:
        self._steps.append((kernel.address, len(self._parameters), output_count))
        self._parameters += kernel.parameters
        return len(self._steps) - 1

    def _region(self, function: Function, as_condition: bool) -> int:
        """Calls never overlap, so one unit serves all of a function's callers."""
        key = function, as_condition
        if key not in self._functions:
            table, results = function.table, function.results
            if as_condition and function.result_dtypes != (BOOL,):
                table = table.copy()
                results = [add_cast_to_bool(table, results[0])]
            feeds = [(index, 0) for index in function.arguments]
            try:
                graph = Subgraph(table, feeds, results, function.effects)
                self._functions[key] = Unit(self, graph, False, function.name).first_region
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"in the function {function.name!r}: {error}") from None
        return self._functions[key]


def add_cast_to_bool(table: NodeTable, source: Endpoint) -> Endpoint:
    cast = table.intern(find_op("Cast"), {"SrcT": table.dtype(source), "DstT": BOOL})
    return table.add(table.unused_name("Cast"), cast, [source]), 0
