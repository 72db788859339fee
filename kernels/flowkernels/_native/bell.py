"""How one thread of compiled code waits for another, without the GIL.

A bell is `BELL_WORDS` words that start as zeros. Any thread may ring it, and one may wait for it.
A ring is remembered until the next wait, so a waiter checks its own condition in a loop.
"""

import ctypes
import platform
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native.memory import (
    WORD_BYTES,
    c_function,
    export,
    exported_address,
    load,
    stack_buffer,
    store,
    yield_core,
)

_STATE, _SEMAPHORE, BELL_WORDS = range(3)
_SILENT, _RUNG, _ASLEEP = range(3)
FOREVER = -1

# What it takes to wake a sleeping thread on a virtual machine.
_SPIN_NS = 50_000
# A microsecond or two, in which a thread on another core answers.
_PAUSES = 64
# A spin fails when the other thread is slow, and then the next would too. So some waits go without:
# twice as many after each failure, and the most at once if another process took the core meanwhile.
_MAX_SKIPS, _TIME_SLICE_NS = 256, 500_000
_SKIPS_LEFT, _SKIPS, _SHARES_CORE = range(3)
_backoff = (ctypes.c_int64 * 3)()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_backoff))  # daemon threads outlive this module
export("flowkernels_backoff", ctypes.addressof(_backoff))

_int64, _int32 = types.int64, types.int32
_get_time = c_function("flowkernels_time", ctypes.CDLL(None).clock_gettime, _int32(_int32, _int64))
_MONOTONIC, _TIMESPEC_BYTES = time.CLOCK_MONOTONIC, 16


def _thread_function(name: str, signature: Any) -> Any:
    function = getattr(ctypes.pythonapi, f"PyThread_{name}")
    return c_function(f"flowkernels_thread_{name}", function, signature)


# Python's own locks sleep properly on every system, and work without the GIL.
_new_lock = _thread_function("allocate_lock", _int64())
_acquire = _thread_function("acquire_lock_timed", _int32(_int64, _int64, _int32))
_release = _thread_function("release_lock", types.void(_int64))
_free_lock = _thread_function("free_lock", types.void(_int64))
_ACQUIRED = 1


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, address.type.as_pointer())


@intrinsic
def _swap(typing_context: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("xchg", _pointer(builder, arguments[0]), arguments[1], "seq_cst")

    return _int64(_int64, _int64), generate


@intrinsic
def _replace(typing_context: Any, address: Any, old: Any, new: Any) -> Any:
    """Set a word if it holds `old`, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.cmpxchg(_pointer(builder, arguments[0]), *arguments[1:], "seq_cst")
        return builder.extract_value(result, 1)

    return types.boolean(_int64, _int64, _int64), generate


@intrinsic
def _pause_and_load(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if platform.machine().lower() in ("x86_64", "amd64"):
            prototype = ir.FunctionType(ir.VoidType(), [])
            pause = cgutils.get_or_insert_function(builder.module, prototype, "llvm.x86.sse2.pause")
            builder.call(pause, [])
        return builder.load_atomic(_pointer(builder, arguments[0]), "monotonic", WORD_BYTES)

    return _int64(_int64), generate


@inlined_subroutine
def ring(bell: int) -> None:
    if _swap(bell, _RUNG) == _ASLEEP:
        _release(load(bell, _SEMAPHORE))


@subroutine
def now_ns() -> int:
    timespec = stack_buffer(_TIMESPEC_BYTES)
    _get_time(_MONOTONIC, timespec)
    nanoseconds: int = 1_000_000_000 * load(timespec, 0) + load(timespec, 1)
    return nanoseconds


@subroutine
def watch(address: int, value: int, limit_ns: int) -> int:
    """Spin until a word holds the value, for about `limit_ns` at most. Return the time it took."""
    backoff = exported_address("flowkernels_backoff")
    for _ in range(1 if load(backoff, _SHARES_CORE) else _PAUSES):
        if _pause_and_load(address) == value:
            return 0
    start, elapsed_ns, yields = now_ns(), 0, 0
    while elapsed_ns < limit_ns and _pause_and_load(address) != value:
        yield_core()  # the other thread may be waiting for this core
        elapsed_ns, yields = now_ns() - start, yields + 1
    store(backoff, _SHARES_CORE, yields == 1)  # it answered at once, so pausing was of no use
    return elapsed_ns


@subroutine
def spin(bell: int) -> bool:
    """Wait for some microseconds without sleeping, and say whether the bell rang."""
    backoff = exported_address("flowkernels_backoff")  # only a hint, so races do no harm
    if load(backoff, _SKIPS_LEFT) > 0:
        store(backoff, _SKIPS_LEFT, load(backoff, _SKIPS_LEFT) - 1)
    else:
        elapsed_ns = watch(bell, int(_RUNG), int(_SPIN_NS))
        skips = 0 if elapsed_ns < _SPIN_NS else 2 * load(backoff, _SKIPS) + 1
        if skips > _MAX_SKIPS or elapsed_ns > _TIME_SLICE_NS:
            skips = _MAX_SKIPS
        if skips != load(backoff, _SKIPS) or skips:  # a store would take the line from other cores
            store(backoff, _SKIPS, skips)
            store(backoff, _SKIPS_LEFT, skips)
    rung: bool = _replace(bell, _RUNG, _SILENT)
    return rung


@subroutine
def sleep(bell: int, microseconds: int) -> bool:
    """Sleep for that long or `FOREVER`, and say whether the bell rang. A signal ends it early."""
    semaphore = load(bell, _SEMAPHORE)
    if not semaphore:
        semaphore = _new_lock()
        if not semaphore:  # without memory the caller's loop spins, but still ends
            rung: bool = _replace(bell, _RUNG, _SILENT)
            return rung
        _acquire(semaphore, 0, 0)
        store(bell, _SEMAPHORE, semaphore)
    if _replace(bell, _SILENT, _ASLEEP) and _acquire(semaphore, microseconds, 1) != _ACQUIRED:
        if _replace(bell, _ASLEEP, _SILENT):
            return False
        _acquire(semaphore, FOREVER, 0)  # a ringer came just now, and is about to release it
    _swap(bell, _SILENT)
    return True


@inlined_subroutine
def wait(bell: int) -> None:
    """Return once the bell has rung."""
    if not spin(bell):
        while not sleep(bell, int(FOREVER)):
            pass


@inlined_subroutine
def silence(bell: int) -> None:
    """Free what sleeping allocated, once nobody can ring any more."""
    if load(bell, _SEMAPHORE):
        _free_lock(load(bell, _SEMAPHORE))
        store(bell, _SEMAPHORE, 0)
