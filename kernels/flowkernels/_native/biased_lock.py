"""A spin lock that the one thread which keeps taking it gets without an atomic instruction.

That instruction takes 7 ns, three quarters of an allocation. So once a thread has taken the lock
many times in a row, it is *favoured*: it sets `INSIDE` and checks that it is still favoured, with
plain stores and loads. Any other thread takes the spin lock, ends the favour, and has Linux's
membarrier put a full barrier into all running threads. After that, either it sees `INSIDE` and
waits, or the favoured thread sees that its favour has ended. Without membarrier none is favoured.

Only one thread is ever favoured by a lock, since `INSIDE` must have one writer.
"""

import ctypes
import os
import platform
import sys
from typing import Any

from numba import types
from numba.extending import intrinsic

from flowkernels._compile import callback, inlined_subroutine
from flowkernels._native.memory import (
    WORD_BYTES,
    c_function,
    export,
    exported_address,
    load,
    lock,
    observe,
    store,
    unlock,
    yield_core,
)

# The words of a lock, which start as zeros.
SPIN, INSIDE, FAVOURED, _CHOSEN, _LAST, _STREAK, LOCK_WORDS = range(7)
# Ending a favour takes some microseconds, which is a fraction of this many atomic instructions.
STREAK_TO_FAVOUR = 4096

_MEMBARRIER_NUMBERS = {("linux", "x86_64"): 324, ("linux", "aarch64"): 283}
_PRIVATE_EXPEDITED, _REGISTER_PRIVATE_EXPEDITED = 8, 16
_LIBC, _int64 = ctypes.CDLL(None), types.int64
_this_thread = c_function("flowkernels_this_thread", _LIBC.pthread_self, _int64())
_system_call = c_function("flowkernels_syscall", _LIBC.syscall, _int64(*[_int64] * 4))

membarrier_number = ctypes.c_int64(0)  # 0 if this process cannot use it
ctypes.pythonapi.Py_IncRef(ctypes.py_object(membarrier_number))  # threads outlive this module
export("flowkernels_membarrier", ctypes.addressof(membarrier_number))


def _register() -> None:
    number = _MEMBARRIER_NUMBERS.get((sys.platform, platform.machine()), 0)
    works = (
        number
        and sys.maxsize >> 32
        and not _LIBC.syscall(number, _REGISTER_PRIVATE_EXPEDITED, 0, 0)
    )
    membarrier_number.value = number if works else 0


_register()
os.register_at_fork(after_in_child=_register)


@intrinsic
def _announce(typing_context: Any, address: Any, index: Any, value: Any) -> Any:
    """Store a word that another thread may be reading. The compiler moves nothing across this."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = arguments[0].type
        pointer = builder.gep(builder.inttoptr(arguments[0], word.as_pointer()), [arguments[1]])
        builder.store_atomic(arguments[2], pointer, "monotonic", WORD_BYTES)
        builder.fence("seq_cst", "singlethread")

    return types.void(_int64, _int64, _int64), generate


@callback("void(int64, int64)")
def _take_spin_lock(words: int, thread: int) -> None:
    number = load(exported_address("flowkernels_membarrier"), 0)
    lock(words, SPIN)
    if load(words, FAVOURED):
        _announce(words, FAVOURED, 0)
        _system_call(number, _PRIVATE_EXPEDITED, 0, 0)
        while observe(words, INSIDE):
            yield_core()
    streak = load(words, _STREAK) + 1 if load(words, _LAST) == thread else 1
    store(words, _STREAK, streak)
    store(words, _LAST, thread)
    if streak >= STREAK_TO_FAVOUR and number and load(words, _CHOSEN) in (0, thread):
        store(words, _CHOSEN, thread)
        _announce(words, FAVOURED, thread)


_take_slowly = c_function("flowkernels_spin_lock", _take_spin_lock, types.void(_int64, _int64))


@inlined_subroutine
def acquire(words: int) -> int:
    """Take the lock at this address, and return the word to `memory.unlock` there."""
    thread = _this_thread()
    if observe(words, FAVOURED) == thread:
        _announce(words, INSIDE, 1)
        if observe(words, FAVOURED) == thread:
            return INSIDE
        unlock(words, INSIDE)
    _take_slowly(words, thread)
    return SPIN
