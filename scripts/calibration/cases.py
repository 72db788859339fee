"""The calibration workloads as kernelgate cases."""

from workloads import GATE_WORKLOADS

from kernelgate import State, benchmark

for name, set_up in GATE_WORKLOADS.items():

    @benchmark(name=name, threads=2 if name.startswith("threaded") else 1)
    def _case(state: State, set_up=set_up) -> None:
        work = set_up()
        for _ in state:
            work()
