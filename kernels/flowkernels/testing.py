"""Checks for tests of graphs, named after `tf.test`'s."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format
from numpy.typing import ArrayLike

from flowkernels._tensors.tensor import Tensor
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import Graph, Node, Session, graph_def
from flowkernels.graph.dtypes import FLOAT32, FLOAT64, Array, as_array
from flowkernels.graph.gradients import Tape

__all__ = ["assert_equal_graph_def", "compute_gradient", "compute_gradient_error"]

_DEFAULT_DELTA = 1 / 1024  # a power of two, so that most values shift exactly


def assert_equal_graph_def(expected: Any, actual: Any) -> None:
    """Raise AssertionError, naming the first difference, unless two GraphDefs say the same.

    Versions, attributes that start with `_`, the order of nodes, functions and control inputs,
    and how a constant is encoded do not count. The ops need not be ones that the runtime has.
    """
    wanted, found = (dict(_facts(graph_def.parse(side))) for side in (expected, actual))
    for subject in {**wanted, **found}:
        if subject not in found:
            raise AssertionError(f"{subject} is missing; expected {_shown(wanted[subject])}")
        if subject not in wanted:
            raise AssertionError(f"{subject} is not expected; found {_shown(found[subject])}")
        if wanted[subject] != found[subject]:
            raise AssertionError(
                f"{subject} differs: expected {_shown(wanted[subject])}, "
                f"found {_shown(found[subject])}"
            )


def _shown(fact: str) -> str:
    return fact if len(fact) <= 300 else f"{fact[:300]}..."


def _facts(message: Any) -> Iterator[tuple[str, str]]:
    yield from _node_facts(message.node, "")
    for function in message.library.function:
        subject = f"function {function.signature.name!r}"
        yield subject, _text(function.signature)
        yield f"what {subject} returns", str(sorted(function.ret.items()))
        yield f"what {subject} must run", str(sorted(function.control_ret.values()))
        yield from _node_facts(function.node_def, f" in {subject}")


def _node_facts(nodes: Sequence[Any], where: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for node in nodes:
        subject = f"node {node.name!r}{where}"
        if node.name in seen:
            raise AssertionError(f"{subject} is defined twice")
        seen.add(node.name)
        controls = {name for name in node.input if name.startswith("^")}
        data = [name.removesuffix(":0") for name in node.input if name not in controls]
        yield subject, node.op
        yield f"the input list of {subject}", str([*data, *sorted(controls)])
        yield f"the device of {subject}", repr(node.device)
        for name in sorted(node.attr):
            if not name.startswith("_"):
                yield f"attribute {name!r} of {subject}", _attr_text(node.attr[name])


def _attr_text(attr: Any) -> str:
    if attr.WhichOneof("value") == "tensor":
        try:
            return _text(Tensor.from_proto(attr.tensor).to_proto("content"))
        except InvalidArgumentError:
            # It is compared as it is written, with any value field that our schema lacks.
            return text_format.MessageToString(attr, as_one_line=True, print_unknown_fields=True)
    return _text(attr)


def _text(message: Any) -> str:
    return text_format.MessageToString(message, as_one_line=True)


def compute_gradient(
    f: Callable[..., Node], x: Sequence[ArrayLike], delta: float | None = None
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The Jacobians of `f` at the arguments `x`: by reverse mode, and by central differences.

    `f` builds one output from a node for each argument. A Jacobian has a row for each element of
    the output, and a column for each element of its argument.
    """
    if not isinstance(x, list | tuple):
        raise InvalidArgumentError("x must be a list with one array for each argument of f")
    delta = _DEFAULT_DELTA if delta is None else delta
    if not 0 < delta < math.inf:
        raise InvalidArgumentError(f"delta must be positive and finite, not {delta}")
    graph, points = Graph(), [as_array(point).copy() for point in x]
    arguments = [graph.placeholder(point.dtype, point.shape) for point in points]
    output = f(*arguments)
    for node in (*arguments, output):
        if not isinstance(node, Node) or node.dtype not in (FLOAT32, FLOAT64):
            raise InvalidArgumentError(
                f"f must take and return float32 or float64 nodes, which {node!r} is not"
            )

    evaluate = Session(graph).make_callable([output], arguments)
    (centre,) = evaluate(*points)
    theoretical, numerical = (
        tuple(np.zeros((centre.size, point.size), point.dtype) for point in points)
        for _ in range(2)
    )
    tape = Tape(output, dict(zip(arguments, points, strict=True)))
    for row in range(centre.size):
        seed = (np.arange(centre.size) == row).astype(FLOAT64).reshape(centre.shape)
        for jacobian, gradient in zip(theoretical, tape.gradients(seed), strict=True):
            jacobian[row] = gradient.ravel()
    for jacobian, point in zip(numerical, points, strict=True):
        for column, original in enumerate(point.flatten()):
            ends = []
            for shift in (delta, -delta):
                point.flat[column] = original + shift
                ends.append(evaluate(*points)[0].astype(FLOAT64).ravel())
            point.flat[column] = original
            jacobian[:, column] = (ends[0] - ends[1]) / (2 * delta)
    return theoretical, numerical


def compute_gradient_error(
    f: Callable[..., Node], x: Sequence[ArrayLike], delta: float | None = None
) -> float:
    """The largest difference between the two Jacobians of `compute_gradient`; NaN if any is."""
    pairs = zip(*compute_gradient(f, x, delta), strict=True)
    return float(
        np.max([np.abs(exact - close).max(initial=0) for exact, close in pairs], initial=0)
    )
