"""The Python side of a race: `python -m scripts.versus.serve PACKAGE_OR_MODULE...`.

It runs the registered cases themselves, checks included. `sides` describes the protocol.
"""

import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator

from kernelgate import State
from kernelgate.cases.meters import Stopwatch
from kernelgate.cases.registry import REGISTRY, LoopCase
from kernelgate.cases.state import Slice, Summary
from scripts.versus.answers import spell


def load_cases(modules: Iterable[str]) -> dict[str, LoopCase]:
    for name in modules:
        module = importlib.import_module(name)
        for member in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
            importlib.import_module(member.name)
    return {name: case for name, case in REGISTRY.collect().items() if isinstance(case, LoopCase)}


def serve(case: LoopCase, requests: Iterator[str], reply: Callable[..., None]) -> None:
    answers: list[str] = []

    class AnsweringState(State):
        def output(self, value: object) -> None:
            answers.extend(spell(value))

    def slices() -> Iterator[Slice]:
        reply(os.getpid(), "")
        for request in iter(requests.__next__, ""):
            if request == "move":
                reply("moved")
                continue
            stopwatch = Stopwatch()
            yield Slice(int(request.split()[1]), stopwatch)
            reply(stopwatch.wall_ns, stopwatch.cpu_ns)

    case.body(AnsweringState(slices(), Summary(), case.args))
    reply("answers", *answers)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a case prints is no reply

    def reply(*fields: object) -> None:
        print(*fields, sep="\t", file=replies, flush=True)

    cases = load_cases(sys.argv[1:])
    kernels = importlib.import_module("flowkernels").__path__[0]
    if os.path.dirname(kernels) != os.environ["PYTHONPATH"].split(os.pathsep)[0]:
        sys.exit(f"the wrong kernels were imported: {kernels}")
    # The collector stays on, since its passes are part of what a case costs, but skips the imports.
    gc.freeze()
    requests = (line.rstrip("\n") for line in sys.stdin)
    for name in requests:
        serve(cases[name], requests, reply)


if __name__ == "__main__":
    main()
