from pathlib import Path

import lib

from kernelgate import benchmark


@benchmark(args=[1, 2], manual_time=True)
def BM_Work(state):
    milliseconds = state.range(0) * lib.MILLISECONDS * int(Path("conf/factor.txt").read_text())
    for count in state.batches():
        state.set_iteration_time(count * milliseconds / 1000)
        sum(range(count * 10_000))
    state.output([1.5, "text"])
