"""Helper threads that share one kernel's work with its caller.

numba's own layers do not serve: OpenMP spins while idle and dies after fork, the work queue aborts
when two threads call at once, and both fix their size when they start.

`share` is for Python callers. Compiled code, such as an op's kernel, uses `helpers.run_together`.
"""

import operator
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

# Waking a helper and waiting for it takes about 0.1 ms, the time in which one core moves 2 MiB.
_MIN_BYTES_PER_THREAD = 4 << 20
# These kernels are bound by memory, which a few cores saturate.
_MAX_THREADS = 8


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_THREADS - 1, thread_name_prefix="flowkernels")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # the child inherits none of the threads


@intrinsic
def claim(typing_context: Any, cursor: Any) -> Any:
    """From the address of the cursor, the number of a part that no other thread gets."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = arguments[0].type
        counter = builder.inttoptr(arguments[0], word.as_pointer())
        return builder.atomic_rmw("add", counter, word(1), "monotonic")

    return types.int64(types.int64), generate


def worth_sharing(moved_bytes: int) -> bool:
    return moved_bytes >= 2 * _MIN_BYTES_PER_THREAD


def share(worker: Callable[..., None], moved_bytes: int, *arguments: Any) -> None:
    """Run `worker(cursor, *arguments)` here and on helpers; it `claim`s parts until none is left.

    Pass arrays, not addresses: after Ctrl-C a helper may outlive the caller's references.
    """
    task: list[Any] = [worker, np.zeros(1, np.int64), *arguments]
    cores = _allowed_cores()
    helpers: list[Future[None]] = []
    for _ in range(min(len(cores), _MAX_THREADS, moved_bytes // _MIN_BYTES_PER_THREAD) - 1):
        helpers.append(Future())  # ours, since a `submit` that fails may have queued the task
        try:
            _pool.submit(_help, helpers[-1], cores, task)
        except RuntimeError:  # the interpreter is exiting, or no thread can start
            break
    operator.call(*task)
    for helper in helpers:
        if not helper.cancel():  # one that is still queued behind another caller is not needed
            helper.result()
    task.clear()  # what is still queued must not keep the arrays from their pool


def _allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _help(done: Future[None], cores: set[int], task: list[Any]) -> None:
    if not done.set_running_or_notify_cancel():
        return
    try:
        if _allowed_cores() != cores:  # affinity belongs to a thread, and the caller's has changed
            os.sched_setaffinity(0, cores)
        operator.call(*task)
    except BaseException as error:
        done.set_exception(error)
    else:
        done.set_result(None)
