"""Pruning, ordering, and which loop frame each node belongs to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flowkernels._compile import kernel
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.table import NodeTable, check_nesting


def indices(values: object) -> Array:
    return np.ascontiguousarray(values, np.int32)


def starts_of(counts: Array) -> Array:
    """Where each of consecutive ranges starts, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return starts


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """A stable counting sort: where each key's run starts, and the positions in that order."""
    starts, order = np.zeros(count + 2, np.int32), np.empty(len(keys), np.int32)
    _group(indices(keys), starts, order)
    return starts[:-1], order


@kernel
def _group(keys: Array, starts: Array, order: Array) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for position in range(len(keys)):
        order[starts[keys[position] + 1]] = position
        starts[keys[position] + 1] += 1


@kernel
def _spread(starts: Array, targets: Array, waits: Array, queue: Array, tail: int) -> int:
    """Follow edges from the queued nodes; a node joins when as many have reached it as it waits."""
    head = 0
    while head < tail:
        for edge in range(starts[queue[head]], starts[queue[head] + 1]):
            waits[targets[edge]] -= 1
            if waits[targets[edge]] == 0:
                queue[tail] = targets[edge]
                tail += 1
        head += 1
    return tail


def _visit(sources: Array, targets: Array, waits: Array) -> Array:
    starts, order = group(sources, len(waits))
    queue, first = np.empty(len(waits), np.int32), np.flatnonzero(waits == 0)
    queue[: len(first)] = first
    return queue[: _spread(starts, indices(targets[order]), indices(waits), queue, len(first))]


def needed_by(seeds: Array, sources: Array, targets: Array) -> Array:
    """The mask of seeds, widened to everything that they depend on."""
    needed = np.zeros_like(seeds)
    needed[_visit(targets, sources, indices(~seeds))] = True
    return needed


def topological_order(
    kinds: Array, sources: Array, targets: Array, describe: Callable[[int], str]
) -> Array:
    """All nodes, each after its inputs, except that a Merge does not follow its NextIteration."""
    if (kinds == Kind.NEXT_ITERATION).any():
        forward = (kinds[sources] != Kind.NEXT_ITERATION) | (kinds[targets] != Kind.MERGE)
        sources, targets = sources[forward], targets[forward]
    order = _visit(sources, targets, np.bincount(targets, minlength=len(kinds)))
    if len(order) == len(kinds):
        return order
    stuck = ~np.isin(sources, order)
    blocker = dict(zip(targets[stuck].tolist(), sources[stuck].tolist(), strict=True))
    index, seen = next(iter(blocker)), set()
    while index not in seen:
        seen.add(index)
        index = blocker[index]
    raise InvalidArgumentError(
        f"{describe(index)} is on a cycle; edges may lead back only from NextIteration to Merge"
    )


def check_acyclic(table: NodeTable) -> None:
    consumers = np.repeat(np.arange(len(table), dtype=np.int32), np.diff(table.first_input))
    sources = indices(table.input_node + table.control_source)
    targets = np.concatenate([consumers, indices(table.control_target)])
    if (sources >= targets).any():  # else the nodes are already in order
        topological_order(table.kinds(), sources, targets, table.describe)


class Frames(NamedTuple):
    """Frame 0 is the top level. An Enter runs in the outer frame, and an Exit in the inner."""

    of_node: Array
    of_output: Array
    parents: list[int]


def assign_frames(
    kinds: Array,
    sources: Array,
    targets: Array,
    order: Array,
    frame_name: Callable[[int], str],
    describe: Callable[[int], str],
) -> Frames:
    count = len(kinds)
    if not ((kinds >= Kind.ENTER) & (kinds <= Kind.NEXT_ITERATION)).any():
        return Frames(np.zeros(count, np.int32), np.zeros(count, np.int32), [0])

    # Any one earlier input settles a node's frame; the others are checked against it afterwards.
    rank = np.empty(count, np.int32)
    rank[order] = np.arange(count)
    earlier = rank[sources] < rank[targets]
    one_source = np.full(count, -1)
    one_source[targets[earlier]] = sources[earlier]
    source_of, kind_of = one_source.tolist(), kinds.tolist()
    inside, outside = [0] * count, [0] * (count + 1)  # the extra entry serves source -1
    parents, depths, names = [0], [0], [""]
    frames: dict[tuple[int, str], int] = {}
    for index in order.tolist():
        frame = inside[index] = outside[source_of[index]]
        if kind_of[index] == Kind.ENTER:
            key = frame, frame_name(index)
            if key not in frames:
                frames[key] = len(parents)
                parents.append(frame)
                depths.append(depths[frame] + 1)
                names.append(key[1])
                check_nesting(depths[-1], describe(index))
            frame = frames[key]
        elif kind_of[index] == Kind.EXIT:
            frame = parents[frame]
        outside[index] = frame

    result = Frames(indices(inside), indices(outside[:count]), parents)
    expected = np.where(kinds == Kind.RESULT, 0, result.of_node)[targets]
    for edge in np.flatnonzero(result.of_output[sources] != expected)[:1]:
        source, target = int(sources[edge]), int(targets[edge])
        here, there = (
            f"the loop {names[frame]!r}" if frame else "the top level"
            for frame in (expected[edge], outside[source])
        )
        raise InvalidArgumentError(
            f"{describe(target)} is in {here}, but needs {describe(source)} from {there}; "
            "values cross only through Enter and Exit"
        )
    in_loops_only = (kinds == Kind.EXIT) | (kinds == Kind.NEXT_ITERATION)
    for index in np.flatnonzero(in_loops_only & (result.of_node == 0))[:1]:
        raise InvalidArgumentError(f"{describe(int(index))} is outside any loop")
    return result
