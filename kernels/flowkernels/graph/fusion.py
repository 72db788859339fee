"""Finds chains of elementwise ops, each of which then runs as one kernel.

An op joins the next one's chain if nothing else reads its result or waits for it. The last node of
a chain takes the inputs of all. The others stay as NoOps in their places, so that control edges,
dead tensors and the count of fired nodes are as they were.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from flowkernels.graph.analysis import indices, needed_by
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops.arithmetic import STEP_OF
from flowkernels.graph.ops.chains import MAX_STEPS, RELU, chain_kernel
from flowkernels.graph.ops.definition import Kernel
from flowkernels.graph.table import NodeTable
from flowkernels.graph.values import NO_MEMORY

if TYPE_CHECKING:
    from flowkernels.graph.plan import Subgraph

Shape = tuple[int, ...]


class Member(NamedTuple):
    node: int
    position: int  # of the input that the member before it gives; 0 for the first


Chain = list[Member]


def fuse(graph: "Subgraph") -> dict[int, Chain]:
    """Rewire the graph's chains, and return each by its last node."""
    chains = {chain[-1].node: chain for chain in _find_chains(graph)}
    if not chains:
        return chains
    # For each input of a member: the node that takes it now, and where. -1 is within the chain.
    last_of, place_of = np.full(len(graph.kinds), -1), np.full((len(graph.kinds), 2), -1, np.int8)
    for last, chain in chains.items():
        taken = 0
        for number, (node, chained) in enumerate(chain):
            last_of[node] = last
            for position in range(graph.slot_counts[node]):
                if not number or position != chained:
                    place_of[node, position], taken = taken, taken + 1
            graph.kinds[node], graph.slot_counts[node] = Kind.NO_OP, 0
        graph.kinds[last], graph.slot_counts[last] = Kind.KERNEL, taken

    edges = np.flatnonzero(last_of[graph.targets] >= 0)
    sources, targets = graph.sources[edges], graph.targets[edges]
    places = place_of[targets, graph.positions[edges]]
    waits = (targets != last_of[targets]) | (places < 0)
    graph.control_sources = np.concatenate([graph.control_sources, sources[waits]])
    graph.control_targets = np.concatenate([graph.control_targets, targets[waits]])
    graph.targets[edges], graph.positions[edges] = last_of[targets], places
    graph.keep_data_edges(graph.positions >= 0)
    return chains


def _find_chains(graph: "Subgraph") -> Iterator[Chain]:
    table, count = graph.table, len(graph.kinds)
    fusable = np.array([each.op in STEP_OF for each in table.operations], np.bool_)
    if not fusable.any():
        return
    is_step: Array = np.zeros(count, np.bool_)
    is_step[: len(table)] = fusable[indices(table.operation_of)]
    is_private = np.bincount(graph.all_edges()[0], minlength=count) == 1
    links = np.flatnonzero((is_step & is_private)[graph.sources] & is_step[graph.targets])
    links = links[~_held_up_by_a_message(graph, links)]
    # Where both operands could lead to a node, the first does, and the other ends its own chain.
    links = links[np.unique(graph.targets[links], return_index=True)[1]]
    successors = map(Member, graph.targets[links].tolist(), graph.positions[links].tolist())
    successor_of = dict(zip(graph.sources[links].tolist(), successors, strict=True))
    for first in np.setdiff1d(graph.sources[links], graph.targets[links]).tolist():
        whole = [Member(first, 0)]
        while whole[-1].node in successor_of:
            whole.append(successor_of[whole[-1].node])
        for start in range(0, len(whole) - 1, MAX_STEPS):
            yield whole[start : start + MAX_STEPS]


def _held_up_by_a_message(graph: "Subgraph", links: Array) -> Array:
    """Return which of these edges lead to a node with another input that comes from a Recv.

    Were the op before it to fail, its error would wait for that message, and use it up.
    """
    is_transfer = graph.kinds == Kind.TRANSFER
    if not is_transfer.any():
        return np.zeros(len(links), np.bool_)
    sources, targets = graph.all_edges()
    is_received = needed_by(is_transfer, targets, sources)[sources]
    counts = np.bincount(targets[is_received], minlength=len(graph.kinds))
    held_up: Array = counts[graph.targets[links]] > is_received[links]
    return held_up


def kernel_of(table: NodeTable, chain: Chain) -> Kernel:
    dtype = table.dtype((chain[0].node, 0))
    return chain_kernel([STEP_OF[table.operation(node).op] for node, _ in chain], dtype, dtype)


def error_of(table: NodeTable, chain: Chain, failure: int, shapes: Sequence[Shape]) -> Exception:
    """Return the error of the member that would have failed alone, given all the inputs' shapes."""
    operands = iter(shapes)
    shape, seen = next(operands), []
    for number, (node, position) in enumerate(chain):
        inputs = [shape] if STEP_OF[table.operation(node).op] == RELU else [shape, next(operands)]
        axes = list(zip_longest(*map(reversed, inputs), fillvalue=1))[::-1]
        shape = tuple(next((size for size in axis if size != 1), 1) for axis in axes)
        seen.append((shape, node, inputs[::-1] if number and position else inputs))
        if any(len({*axis} - {1}) > 1 for axis in axes):
            break
    # Memory runs out at the first result of the full size.
    _, node, inputs = next(s for s in seen if s[0] == shape) if failure == NO_MEMORY else seen[-1]
    return table.operation(node).error(table.name(node), failure, inputs)
