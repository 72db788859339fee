"""What one pass of `for _ in state` costs, against Google Benchmark's Python binding."""

import contextlib
import importlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from kernelgate.cases.meters import Stopwatch
from kernelgate.cases.state import Slice, State, Summary

_PASSES = 200_000
_ROUNDS = 25


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    google = importlib.import_module("google_benchmark")
    our_seconds, their_seconds, passes = [], [], set()

    # The binding crashes when it is run twice, so our side takes its turns inside its one run.
    def one_round(their_state: Any) -> None:
        our_state = State([Slice(_PASSES, Stopwatch())], Summary())
        start = time.perf_counter()
        for _ in our_state:
            pass
        middle = time.perf_counter()
        while their_state:
            pass
        their_seconds.append(time.perf_counter() - middle)
        our_seconds.append(middle - start)
        passes.update([our_state.iterations, their_state.iterations])

    google.register(
        google.option.iterations(_PASSES)(google.option.repetitions(_ROUNDS)(one_round))
    )
    with _silenced():
        google.main(sys.argv[:1])
    if passes != {_PASSES}:
        sys.exit(f"the loops made {passes} passes, not {_PASSES}")
    ours_ns, theirs_ns = (median(side) / _PASSES * 1e9 for side in (our_seconds, their_seconds))
    print(f"One pass takes {ours_ns:.3g} ns, and {theirs_ns:.3g} ns in Google Benchmark")


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Google Benchmark's C++ prints a report of each run."""
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile() as sink:
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)


if __name__ == "__main__":
    main()
