"""Shares a kernel that is bound by memory between its caller and the helper threads.

numba's own layers do not serve: OpenMP spins while idle and dies after fork, the work queue aborts
when two threads call at once, and both fix their size when they start.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from flowkernels._compile import callback, inlined_subroutine
from flowkernels._native import helpers
from flowkernels._native.memory import store

# Waking a helper and waiting for it takes up to 0.1 ms, the time in which one core moves 2 MiB.
_MIN_BYTES_PER_THREAD = 4 << 20
# These kernels are bound by memory, which a few cores saturate.
_MAX_THREADS = 8


def worker(function: Callable[[int, int], None]) -> Any:
    """Compile `function(job, seat)` at once, for `share`. It must `claim` parts until none is left.

    The job is the address of words that say what to do, of which the first is `claim`'s.
    """
    helpers.enable()
    return callback("void(int64, int64)")(function)


@intrinsic
def claim(typing_context: Any, cursor: Any) -> Any:
    """From the address of the cursor, the number of a part that no other thread gets."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = arguments[0].type
        counter = builder.inttoptr(arguments[0], word.as_pointer())
        return builder.atomic_rmw("add", counter, word(1), "monotonic")

    return types.int64(types.int64), generate


@inlined_subroutine
def worth_sharing(moved_bytes: int) -> bool:
    return moved_bytes >= 2 * _MIN_BYTES_PER_THREAD


@inlined_subroutine
def share(worker_address: int, job: int, moved_bytes: int) -> None:
    """Run a worker on as many threads as pay for a job that reads and writes so many bytes."""
    store(job, 0, 0)
    if worth_sharing(moved_bytes):
        threads = min(moved_bytes // _MIN_BYTES_PER_THREAD, _MAX_THREADS)
        helpers.run_together(worker_address, job, threads)
    else:
        helpers.run_alone(worker_address, job)
