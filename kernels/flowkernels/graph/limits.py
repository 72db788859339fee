"""Sizes past which a graph is refused."""

MAX_NODES = 50_000_000
MAX_EDGES = 200_000_000  # data and control together
MAX_PORTS = 1 << 20  # inputs, or outputs, of one node
MAX_NESTING = 100  # loops within loops, lowered or functional
MAX_CONSTANT_BYTES = 4 << 30  # all of a GraphDef's constants, once expanded
MAX_RANK = 64  # NumPy's own
