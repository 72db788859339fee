"""A dataflow runtime for TensorFlow's graphs: build or import one, then run it in a session."""

from flowkernels.graph.builder import Graph, Node
from flowkernels.graph.executor import Executor
from flowkernels.graph.lowering import lower_while_loops
from flowkernels.graph.op_kernel import OpKernel
from flowkernels.graph.session import Session

__all__ = ["Executor", "Graph", "Node", "OpKernel", "Session", "lower_while_loops"]
