"""Frozen: written against the first release's interface. Never edit it; add a new folder."""

import numpy as np

from kernelgate import Counter, State, arg_product, arg_range, benchmark, do_not_optimize, testing


def loop(state: State, seconds: float) -> None:
    for count in state.batches():
        state.set_iteration_time(count * seconds)


@benchmark
def BM_Bare(state: State) -> None:
    for _ in state:
        state.pause_timing()
        data = list(range(2000, 0, -1))
        state.resume_timing()
        data.sort()
    state.check(do_not_optimize(data)[0] == 1, "not sorted")
    state.output(data)


@benchmark(args=arg_range(1, 10, multiplier=4), tags=["ranged"], manual_time=True)
def BM_Range(state: State) -> None:
    loop(state, state.range(0) / 1000)
    state.set_label(f"{state.range(0)} ms")
    state.set_items_processed(state.iterations)
    state.set_bytes_processed(8 * state.iterations)


@benchmark(args=arg_product([1], [2]), name="Named é", version=3, threads="all", manual_time=True)
def _anything(state: State) -> None:
    loop(state, 0.5)
    state.counters["plain"] = 7
    state.counters["gated"] = Counter(state.range(1), better="lower")
    if state.verifying:
        state.output({"array": np.arange(4, dtype=np.int32), "parts": (1, 2.5, "x", b"y", None)})


@benchmark
def BM_Skipped(state: State) -> None:
    state.skip("no accelerator")


class Legacy(testing.Benchmark):
    def benchmark_it(self) -> None:
        self.report_benchmark(iters=10, wall_time=0.25, extras={"answer": 42})
