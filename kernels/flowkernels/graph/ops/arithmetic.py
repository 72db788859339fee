"""Elementwise arithmetic with broadcasting, and Relu. `chains` has their kernel."""

from collections.abc import Sequence

import numpy as np

from flowkernels.graph.dtypes import BOOL, NUMBERS, Array
from flowkernels.graph.ops.chains import ADD, LESS, LESS_EQUAL, MULTIPLY, RELU, chain_kernel
from flowkernels.graph.ops.definition import Arg, Attr, Attrs, Gradient, Op, define

STEP_OF: dict[Op, int] = {}
"""The ops that may be fused into a chain, and the step that each becomes."""


def _define(name: str, step: int, gradient: Gradient | None = None) -> None:
    """An op without a gradient is a comparison."""
    inputs = (Arg("features"),) if step == RELU else (Arg("x"), Arg("y"))
    op = Op(
        name,
        inputs,
        (Arg("activations" if step == RELU else "z", "T" if gradient else BOOL),),
        {"T": Attr("type", allowed=NUMBERS)},
        kernel=lambda attrs: chain_kernel([step], attrs["T"], attrs["T"] if gradient else BOOL),
        failures=("the shapes do not broadcast together",),
        gradient=gradient,
    )
    define(op)
    if gradient:
        STEP_OF[op] = step


def _sum_to(gradient: Array, model: Array) -> Array:
    """Undo broadcasting."""
    gradient = np.sum(gradient, tuple(range(gradient.ndim - model.ndim)))
    axes = tuple(axis for axis, size in enumerate(model.shape) if size == 1)
    return np.asarray(np.sum(gradient, axes, keepdims=True))


def _add_gradient(attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]) -> list[Array]:
    return [_sum_to(grads[0], operand) for operand in inputs]


def _mul_gradient(attrs: Attrs, inputs: Sequence[Array], grads: Sequence[Array]) -> list[Array]:
    x, y = inputs
    return [_sum_to(grads[0] * y, x), _sum_to(grads[0] * x, y)]


_define("Add", ADD, _add_gradient)
_define("AddV2", ADD, _add_gradient)
_define("Mul", MULTIPLY, _mul_gradient)
_define("Relu", RELU, lambda attrs, inputs, grads: [grads[0] * (inputs[0] > 0)])
_define("Less", LESS)
_define("LessEqual", LESS_EQUAL)
