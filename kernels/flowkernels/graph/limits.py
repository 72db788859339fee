"""Sizes past which a graph is refused."""

MAX_NODES = 50_000_000
MAX_EDGES = 200_000_000  # data and control together
MAX_PORTS = 1 << 20  # inputs, or outputs, of one node
MAX_NESTING = 100  # loops within loops, lowered or functional
MAX_CONSTANT_BYTES = 4 << 30  # all of a GraphDef's constants, once expanded
MAX_SPLIT_OUTPUTS = 1 << 23  # of all a GraphDef's Splits; each takes 8 bytes to load
MAX_RANK = 64  # NumPy's own

# Protobuf parses text in Python, at about a megabyte a second, and by recursion.
MAX_TEXT_CHARACTERS = 256 << 20
MAX_TEXT_LINES = 2_000_000
MAX_TEXT_OBJECTS = 4_000_000  # these two are counted by their punctuation
MAX_TEXT_VALUES = 16_000_000
MAX_TEXT_NESTING = 100
