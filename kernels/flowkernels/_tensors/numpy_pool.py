"""Makes NumPy allocate from the default pool for a moment, through its memory handler API.

Protobuf's one fast way out of a long repeated field is an array that NumPy allocates. With this,
that array is already a tensor's buffer; copying it again would double the time of decoding.
Importing this module compiles, so import it only where it is needed.
"""

import contextvars
import ctypes
from collections.abc import Callable
from typing import Any

from numba import types
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from flowkernels._compile import callback
from flowkernels._native.memory import WORD_BYTES, c_function, copy_bytes, load, store
from flowkernels._native.pool import HEADER_BYTES, SIZE, give_back, take
from flowkernels.allocator import cpu_allocator

_SET_HANDLER_SLOT = 304  # PyDataMem_SetHandler in NumPy's C API table, fixed since 1.22
_int64 = types.int64


@callback("int64(int64, int64)")
def _malloc(pool: int, size_bytes: int) -> int:
    block = take(pool, size_bytes)
    return block + HEADER_BYTES if block else 0


@callback("void(int64, int64, int64)")
def _free(pool: int, address: int, size_bytes: int) -> None:
    if address:
        give_back(pool, address - HEADER_BYTES)


_call_malloc = c_function("flowkernels_numpy_malloc", _malloc, _int64(_int64, _int64))
_call_free = c_function("flowkernels_numpy_free", _free, types.void(_int64, _int64, _int64))


@callback("int64(int64, int64, int64)")
def _calloc(pool: int, count: int, size_bytes: int) -> int:
    address: int = _call_malloc(pool, count * size_bytes)
    if address:
        for word in range((count * size_bytes + WORD_BYTES - 1) // WORD_BYTES):
            store(address, word, 0)
    return address


@callback("int64(int64, int64, int64)")
def _realloc(pool: int, old: int, size_bytes: int) -> int:
    new: int = _call_malloc(pool, size_bytes)
    if new and old:
        copy_bytes(new, old, min(size_bytes, load(old - HEADER_BYTES, SIZE)))
        _call_free(pool, old, 0)
    return new


class _Handler(ctypes.Structure):
    """PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("pool", "malloc", "calloc", "realloc", "free")),
        ("capsule_name", ctypes.c_char * 16),  # ours: a capsule does not copy its name
    )


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _new_handler() -> object:
    functions = (function.address for function in (_malloc, _calloc, _realloc, _free))
    handler = _Handler(b"flowkernels", 1, cpu_allocator.handle, *functions, b"mem_handler")
    # Arrays call their handler when they die, which may be after this module has gone.
    _python_api("Py_IncRef", None, ctypes.py_object)(handler)
    address = ctypes.addressof(handler)
    new_capsule = _python_api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
    return new_capsule(address, address + _Handler.capsule_name.offset, None)


def _handler_setter() -> Any:
    table_type = ctypes.POINTER(ctypes.c_void_p)
    open_capsule = _python_api(
        "PyCapsule_GetPointer", table_type, ctypes.py_object, ctypes.c_char_p
    )
    table = open_capsule(_multiarray_umath._ARRAY_API, None)
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(table[_SET_HANDLER_SLOT])


# NumPy keeps its handler in a context variable, so ours is seen by nothing outside this context.
_POOLED = contextvars.Context()
_POOLED.run(_handler_setter(), _new_handler())


def run_pooled(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function with NumPy allocating from the pool."""
    return _POOLED.copy().run(function, *arguments)  # threads cannot share a context
