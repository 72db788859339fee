"""Helper threads that compiled code shares its work with, without the GIL.

The process has one set of them, which serves one caller at a time. Any other caller, a helper
included, works alone, so the threads never outnumber the cores. Helpers start when they are first
wanted, run on the cores that their caller may use, and sleep when they have no work.
"""

import ctypes
import functools
import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from flowkernels._compile import callback, inlined_subroutine, subroutine
from flowkernels._native import bell
from flowkernels._native.memory import (
    WORD_BYTES,
    c_function,
    copy_bytes,
    export,
    exported_address,
    load,
    lock,
    stack_buffer,
    store,
    unlock,
)

MAX_THREADS = 64  # with the caller

_MASK_BYTES = 1024  # a bit for each core that Linux can have
_MASK_WORDS = _MASK_BYTES // WORD_BYTES
# The shared words. `_SEATS` is how many more helpers may join the job, and `_ACTIVE` how many are
# in it. The caller's bell and mask follow, and then a bell for each helper.
_MAIN, _LOCK, _TAKEN, _STARTED, _FUNCTION, _CONTEXT, _SEATS, _ACTIVE, _AWAITED, _DONE = range(10)
_MASK = _DONE + bell.BELL_WORDS
_BELLS = _MASK + _MASK_WORDS
_WORDS = (ctypes.c_int64 * (_BELLS + MAX_THREADS * bell.BELL_WORDS))()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_WORDS))  # the helpers outlive this module
export("flowkernels_helpers", ctypes.addressof(_WORDS))

_int64, _int32 = types.int64, types.int32
_start_thread = c_function(
    "flowkernels_start_thread", ctypes.pythonapi.PyThread_start_new_thread, _int64(_int64, _int64)
)

if hasattr(os, "sched_getaffinity"):
    _get_affinity, _set_affinity = (
        c_function(f"flowkernels_{name}", ctypes.CDLL(None)[name], _int32(_int32, _int64, _int64))
        for name in ("sched_getaffinity", "sched_setaffinity")
    )

    @subroutine
    def _read_cores(mask: int) -> int:
        """Write the calling thread's affinity at `mask`, and count its cores."""
        if _get_affinity(0, _MASK_BYTES, mask):
            return 1
        count = 0
        for index in range(_MASK_WORDS):
            word = load(mask, index)
            while word:
                word &= word - 1
                count += 1
        return count

    @subroutine
    def _move_to(mask: int, current: int) -> None:
        for index in range(_MASK_WORDS):
            if load(mask, index) != load(current, index):
                copy_bytes(current, mask, _MASK_BYTES)
                _set_affinity(0, _MASK_BYTES, current)
                return

else:
    _CORES = os.cpu_count() or 1

    @subroutine
    def _read_cores(mask: int) -> int:
        return _CORES

    @subroutine
    def _move_to(mask: int, current: int) -> None:
        pass


@intrinsic
def _call(typing_context: Any, function: Any, context: Any, seat: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [arguments[0].type] * 2)
        builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])

    return types.void(_int64, _int64, _int64), generate


@inlined_subroutine
def _bell_of(shared: int, helper: int) -> int:
    return shared + WORD_BYTES * (_BELLS + helper * bell.BELL_WORDS)


def _help(own_bell: int) -> None:
    shared, cores = exported_address("flowkernels_helpers"), stack_buffer(_MASK_BYTES)
    _read_cores(cores)
    while load(shared, _MAIN):  # always, but numba cannot type a function that has no end
        bell.sleep(own_bell, int(bell.FOREVER))
        lock(shared, _LOCK)
        seat = load(shared, _SEATS)
        if seat:
            store(shared, _SEATS, seat - 1)
            store(shared, _ACTIVE, load(shared, _ACTIVE) + 1)
            unlock(shared, _LOCK)
            _move_to(shared + WORD_BYTES * _MASK, cores)
            _call(load(shared, _FUNCTION), load(shared, _CONTEXT), seat)
            lock(shared, _LOCK)
            store(shared, _ACTIVE, load(shared, _ACTIVE) - 1)
            if load(shared, _AWAITED) and not load(shared, _ACTIVE):
                bell.ring(shared + WORD_BYTES * _DONE)
        unlock(shared, _LOCK)


@functools.cache
def enable() -> None:
    """Load the helpers' code. Until Python has called this, `run_together` works alone."""
    main = callback("void(int64)")(_help)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(main))
    _WORDS[_MAIN] = main.address


def _forget_helpers() -> None:
    ctypes.memset(ctypes.byref(_WORDS, WORD_BYTES), 0, ctypes.sizeof(_WORDS) - WORD_BYTES)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)  # the child inherits none of the threads


@inlined_subroutine
def run_alone(function: int, context: int) -> None:
    """Do what `run_together` does with one thread."""
    _call(function, context, 0)


@subroutine
def run_together(function: int, context: int, threads: int) -> None:
    """Call the C function `void function(context, seat)` here and on up to `threads - 1` helpers.

    This thread has seat 0, and each helper another below `threads`. A helper that wakes after this
    thread's call has ended stays out, so the function must `threads.claim` parts until none is
    left. All calls have ended when this returns.
    """
    shared = exported_address("flowkernels_helpers")
    lock(shared, _LOCK)
    alone = threads < 2 or load(shared, _TAKEN) != 0 or load(shared, _MAIN) == 0
    if not alone:
        store(shared, _TAKEN, 1)
    unlock(shared, _LOCK)
    if alone:
        _call(function, context, 0)
        return

    wanted = min(threads, _read_cores(shared + WORD_BYTES * _MASK), MAX_THREADS) - 1
    started = load(shared, _STARTED)
    while started < wanted and _start_thread(load(shared, _MAIN), _bell_of(shared, started)) != -1:
        started += 1
    store(shared, _STARTED, started)
    lock(shared, _LOCK)
    store(shared, _FUNCTION, function)
    store(shared, _CONTEXT, context)
    store(shared, _SEATS, min(wanted, started))
    unlock(shared, _LOCK)
    for helper in range(min(wanted, started)):
        bell.ring(_bell_of(shared, helper))

    _call(function, context, 0)

    lock(shared, _LOCK)
    store(shared, _SEATS, 0)
    if load(shared, _ACTIVE):
        store(shared, _AWAITED, 1)
        unlock(shared, _LOCK)
        bell.wait(shared + WORD_BYTES * _DONE)
        lock(shared, _LOCK)
        store(shared, _AWAITED, 0)
    store(shared, _TAKEN, 0)
    unlock(shared, _LOCK)
