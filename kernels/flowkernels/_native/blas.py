"""Matrix products through the OpenBLAS that NumPy has already loaded, on the calling thread.

OpenBLAS has one thread count for the whole process. The first of our calls to begin sets it to
one, and the last to end puts it back. Setting it can start threads, as it does after a fork. Those
inherit the caller's floating-point mode, and go on to serve NumPy.
"""

import ctypes
import os
from typing import Any

from numba import types
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native.memory import (
    c_function,
    export,
    exported_address,
    load,
    lock,
    store,
    unlock,
)

MAX_SIZE = 2**31 - 1  # of a matrix's side, since some builds take 32-bit integers

_ROW_MAJOR, _NO_TRANSPOSE = 101, 111  # CBLAS's codes; one more than the second is a transpose
_PTHREADS = 1  # other builds are unsafe to call from two threads, or count threads in OpenMP


def _find_functions() -> dict[str, Any]:
    """Return OpenBLAS's functions by their plain names, or none if NumPy has another BLAS."""
    # A library's handle also finds the symbols of the libraries that it links to.
    library = ctypes.CDLL(_multiarray_umath.__file__)
    names = [f"cblas_{letter}{routine}" for letter in "sd" for routine in ("gemm", "gemv")]
    names += [f"openblas_{name}" for name in ("get_parallel", "get_num_threads", "set_num_threads")]
    for spelling in ("scipy_{}64_", "scipy_{}", "{}64_", "{}"):
        if all(hasattr(library, spelling.format(name)) for name in names):
            functions = {name: getattr(library, spelling.format(name)) for name in names}
            return functions if functions["openblas_get_parallel"]() == _PTHREADS else {}
    return {}


_FUNCTIONS = _find_functions()
AVAILABLE = bool(_FUNCTIONS)


def _function(name: str, signature: Any) -> Any:
    # Code that names a function loads only if the name has an address, even if it is never called.
    return c_function(
        f"flowkernels_{name}", _FUNCTIONS.get(name, ctypes.pythonapi.Py_FatalError), signature
    )


_get_threads = _function("openblas_get_num_threads", types.int32())
_set_threads = _function("openblas_set_num_threads", types.void(types.int32))

_LOCK, _CALLERS, _USERS_THREADS = range(3)
_STATE = (ctypes.c_int64 * 3)()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_STATE))  # daemon threads outlive this module
export("flowkernels_blas_state", ctypes.addressof(_STATE))


@inlined_subroutine
def enter() -> None:
    """Make OpenBLAS single-threaded until `leave`."""
    state = exported_address("flowkernels_blas_state")
    lock(state, _LOCK)
    threads = _get_threads()
    if threads != 1:  # this is the first caller, or the user has just set a new count
        store(state, _USERS_THREADS, threads)
        _set_threads(1)
    store(state, _CALLERS, load(state, _CALLERS) + 1)
    unlock(state, _LOCK)


@inlined_subroutine
def leave() -> None:
    state = exported_address("flowkernels_blas_state")
    lock(state, _LOCK)
    store(state, _CALLERS, load(state, _CALLERS) - 1)
    if not load(state, _CALLERS) and load(state, _USERS_THREADS):
        if _get_threads() == 1:
            _set_threads(load(state, _USERS_THREADS))
        store(state, _USERS_THREADS, 0)
    unlock(state, _LOCK)


def _forget_callers() -> None:
    """The threads that were multiplying do not exist in a forked child."""
    if _STATE[_USERS_THREADS]:
        _FUNCTIONS["openblas_set_num_threads"](_STATE[_USERS_THREADS])
    _STATE[:] = [0] * len(_STATE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_callers)


def _routines(name: str, leading_words: int) -> tuple[Any, ...]:
    """Return gemm or gemv for float32 and for float64.

    A 64-bit word, in a register or on the stack, serves for an address or an integer of any width.
    """
    word = types.int64
    return tuple(
        _function(
            f"cblas_{letter}{name}",
            types.void(*[word] * leading_words, real, *[word] * 4, real, word, word),
        )
        for letter, real in (("s", types.float32), ("d", types.float64))
    )


_sgemm, _dgemm = _routines("gemm", 6)
_sgemv, _dgemv = _routines("gemv", 4)


@inlined_subroutine
def _add_vector_product(
    single: bool, matrix: int, height: int, width: int, turn: int, vector: int, out: int
) -> None:
    mode = _NO_TRANSPOSE + turn
    if single:
        _sgemv(_ROW_MAJOR, mode, height, width, 1.0, matrix, width, vector, 1, 1.0, out, 1)
    else:
        _dgemv(_ROW_MAJOR, mode, height, width, 1.0, matrix, width, vector, 1, 1.0, out, 1)


@subroutine
def add_product(
    single: bool, a: int, b: int, c: int, sizes: tuple[int, int, int], turn_a: int, turn_b: int
) -> None:
    """Add the product of two row-major matrices, each transposed if its flag is 1, to a third.

    They hold float32 if `single`, and else float64. The sizes are the rows, the inner dimension
    and the columns, each from 1 to `MAX_SIZE`. Call it between `enter` and `leave`.
    """
    m, k, n = sizes
    a_height, a_width = (k, m) if turn_a else (m, k)
    b_height, b_width = (n, k) if turn_b else (k, n)
    a_mode, b_mode = _NO_TRANSPOSE + turn_a, _NO_TRANSPOSE + turn_b
    if n == 1:  # gemm would copy the matrix first
        _add_vector_product(single, a, a_height, a_width, turn_a, b, c)
    elif m == 1:
        _add_vector_product(single, b, b_height, b_width, 1 - turn_b, a, c)
    elif single:
        _sgemm(_ROW_MAJOR, a_mode, b_mode, m, n, k, 1.0, a, a_width, b, b_width, 1.0, c, n)
    else:
        _dgemm(_ROW_MAJOR, a_mode, b_mode, m, n, k, 1.0, a, a_width, b, b_width, 1.0, c, n)
