"""A dataflow runtime for TensorFlow's graphs: build or import one, then run it in a session.

The modules, in the order in which a graph passes through them:

    builder, table, ops/     `Graph` adds nodes to a table, each an op with checked attributes
    graph_def, attrs         the same table to and from a GraphDef
    lowering, gradients      passes over a table
    session, executor        a request for fetches, planned once and run many times
    shortcuts                their usual calls, without the interpreter
    analysis, plan, layout   the pruned graph as flat arrays, and the structs that describe them
    run_state, boundary      one thread's memory, and NumPy arrays on their way in and out
    machine, firing          the compiled executor
    channels, transfers      its Sends and Recvs, which load on first use
    parallel                 its inter-op pool, likewise
    op_kernel                one op on its own
    values, structs          the tensors and pointers that the executor and the ops work on
"""

from flowkernels.graph.builder import Graph, Node
from flowkernels.graph.executor import Executor
from flowkernels.graph.lowering import lower_while_loops
from flowkernels.graph.op_kernel import OpKernel
from flowkernels.graph.session import Session

__all__ = ["Executor", "Graph", "Node", "OpKernel", "Session", "lower_while_loops"]
