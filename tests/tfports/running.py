"""Runs a registered port in this process."""

from kernelgate.cases.meters import Stopwatch
from kernelgate.cases.registry import REGISTRY
from kernelgate.cases.state import Slice, State, Summary


def run(name, iterations=2, verifying=True):
    case, summary = REGISTRY.cases[name], Summary()
    case.body(State([Slice(iterations, Stopwatch())], summary, case.args, verifying=verifying))
    return summary
