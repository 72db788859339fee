"""The ops. Each is one `define(Op(...))`, beside its kernel and its gradient."""

from flowkernels.graph.ops import arithmetic, cast, control, matmul, movement  # noqa: F401
from flowkernels.graph.ops.definition import Op, Operation, find_op

__all__ = ["Op", "Operation", "find_op"]
