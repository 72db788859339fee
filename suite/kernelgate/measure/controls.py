"""Fixed workloads that show how fast the machine was during a run.

Stored results are compared through them, so a workload never changes under the same name.
"""

import zlib

from kernelgate.cases.registry import LoopCase
from kernelgate.cases.state import State


def _interpreter(state: State) -> None:
    words = [str(number) for number in range(100)]
    for _ in state:
        lengths = {}
        for word in words:
            lengths[word] = len(word) + 1


def _arithmetic(state: State) -> None:
    block = bytes(range(256)) * 64
    for _ in state:
        zlib.adler32(block)


def _memory(state: State) -> None:
    source = bytearray(b"\1") * (8 << 20)
    target = memoryview(bytearray(source))
    for _ in state:
        target[:] = source


CONTROLS = {
    name: LoopCase(name=name, place=__name__, body=body)
    for name, body in [
        ("interpreter", _interpreter),
        ("arithmetic", _arithmetic),
        ("memory", _memory),
    ]
}
