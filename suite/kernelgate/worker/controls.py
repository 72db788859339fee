"""A fixed workload that shows how the machine stood in a run, in ways that its pace does not.

Stored results are compared through it, so it never changes under the same name.
"""

from kernelgate.cases.registry import LoopCase
from kernelgate.cases.state import State


def _memory(state: State) -> None:
    source = bytearray(b"\1") * (8 << 20)
    target = memoryview(bytearray(source))
    for _ in state:
        target[:] = source


MEMORY_CONTROL = LoopCase(name="memory", place=__name__, body=_memory)
