"""Reverse-mode gradients outside loops, from the rule in each op's definition."""

from collections.abc import Iterator, Mapping

import numpy as np

from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import analysis
from flowkernels.graph.builder import Node
from flowkernels.graph.dtypes import Array
from flowkernels.graph.layout import Kind
from flowkernels.graph.plan import Subgraph
from flowkernels.graph.session import Session
from flowkernels.graph.table import Endpoint


class Tape:
    """Differentiates one output with respect to the fed nodes, at the fed values."""

    def __init__(self, output: Node, feeds: Mapping[Node, Array]) -> None:
        self._graph, self._feeds = output.graph, feeds
        self._output = self._graph.endpoint(output)
        self._session = Session(self._graph)
        self._values: dict[Endpoint, Array] = {}
        whole = Subgraph(self._graph.table, [], [], None)
        order = analysis.topological_order(whole.kinds, *whole.all_edges(), whole.describe)
        fed = np.zeros(len(whole.kinds), bool)
        fed[[node.index for node in feeds]] = True
        downstream = analysis.needed_by(fed, whole.targets, whole.sources) & ~fed
        self._backwards: list[int] = order[downstream[order]][::-1].tolist()

    def gradients(self, seed: Array) -> list[Array]:
        """The gradient of `sum(seed * output)` for each fed node, in float64."""
        table, flowing = self._graph.table, {self._output: seed}
        for index in self._backwards:
            ports = range(len(table.operation(index).output_dtypes))
            arrived = {port: flowing[index, port] for port in ports if (index, port) in flowing}
            for source, gradient in self._pull_back(index, arrived) if arrived else ():
                if gradient is not None and table.dtype(source).kind not in "bi":
                    flowing[source] = flowing.get(source, 0) + gradient
        return [
            np.asarray(flowing.get(self._graph.endpoint(node), np.zeros(value.shape)))
            for node, value in self._feeds.items()
        ]

    def _pull_back(
        self, index: int, arrived: dict[int, Array]
    ) -> Iterator[tuple[Endpoint, Array | None]]:
        table = self._graph.table
        operation, inputs = table.operation(index), table.inputs(index)
        if operation.op.kind == Kind.MERGE:
            yield inputs[int(self._value((index, 1)))], arrived[0]
        elif operation.op.kind == Kind.SWITCH:  # only the live output can have received anything
            yield from ((inputs[0], gradient) for gradient in arrived.values())
        elif operation.op.gradient is None:
            raise InvalidArgumentError(
                f"{table.describe(index)} has no gradient; loops and transfers have none"
            )
        else:
            grads = [
                np.asarray(arrived[port]) if port in arrived else self._zeros((index, port))
                for port in range(len(operation.output_dtypes))
            ]
            values = [self._value(source) for source in inputs]
            gradients = operation.op.gradient(operation.attrs, values, grads)
            yield from zip(inputs, gradients, strict=True)

    def _zeros(self, endpoint: Endpoint) -> Array:
        return np.zeros(self._value(endpoint).shape)

    def _value(self, endpoint: Endpoint) -> Array:
        # One at a time, because a tensor on a branch that was not taken cannot be fetched.
        if endpoint not in self._values:
            self._values[endpoint] = self._session.run(Node(self._graph, *endpoint), self._feeds)
        return self._values[endpoint]
