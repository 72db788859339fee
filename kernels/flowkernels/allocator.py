"""A pooled allocator: uninitialised, 64-byte aligned, thread-safe, and bounded in what it keeps.

From Python, `empty(shape, dtype)` is `numpy.empty` on the default pool, `cpu_allocator`.

Inside numba code, which may be cached and may run without the GIL:

    allocate(size_bytes)                 a uint8 array from the default pool; `.view(np.float32)`
    allocate_in(pool, size_bytes)        the same from `Allocator.handle` or `default_pool()`
    allocate_raw(pool, size_bytes)       an int64 address, with no reference count
    deallocate_raw(pool, address)        gives that address back, exactly once

The arrays are ordinary ones: slice them, store them, or return them to Python. A buffer goes back
to its pool when the last array or view of it is gone, on whichever thread that happens.
"""

import ctypes
import itertools
import math
import operator
import os
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowkernels._compile import inlined, kernel
from flowkernels._dtypes import numpy_dtype
from flowkernels._native.biased_lock import INSIDE, SPIN
from flowkernels._native.memory import (
    as_bytes,
    as_owner,
    export,
    exported_address,
    load,
    store,
    unlock,
)
from flowkernels._native.pool import (
    COUNTING,
    HEADER_BYTES,
    IN_USE,
    LARGEST,
    LIMIT,
    LISTS,
    LOCK,
    MAX_BLOCK_BYTES,
    NUM_ALLOCS,
    PEAK,
    POOL_WORDS,
    RETAINED,
    give_back,
    lock_pool,
    new_pool,
    shrink_from_python,
    take,
)
from flowkernels.errors import InvalidArgumentError

__all__ = [
    "Allocator",
    "Statistics",
    "allocate",
    "allocate_in",
    "allocate_raw",
    "cpu_allocator",
    "deallocate_raw",
    "default_pool",
    "empty",
]

_MAX_RANK = 64


@inlined
def default_pool() -> int:
    """`cpu_allocator.handle`, for compiled code."""
    pool: int = exported_address("flowkernels_default_pool")
    return pool


@inlined
def allocate_raw(pool: int, size_bytes: int) -> int:
    """The address of a new buffer, which the caller must pass to `deallocate_raw`."""
    block = take(pool, size_bytes)
    if not block:
        raise MemoryError("cannot allocate: the size is negative, or more than the system has")
    return block + HEADER_BYTES


@inlined
def deallocate_raw(pool: int, address: int) -> None:
    """Give back an address that `allocate_raw` took from the same pool."""
    give_back(pool, address - HEADER_BYTES)


@inlined
def allocate_in(pool: int, size_bytes: int) -> NDArray[np.uint8]:
    """A new buffer from the given pool."""
    address = allocate_raw(pool, size_bytes)
    buffer: NDArray[np.uint8] = as_bytes(address - HEADER_BYTES, address, size_bytes)
    return buffer


@inlined
def allocate(size_bytes: int) -> NDArray[np.uint8]:
    """A new buffer from the default pool."""
    return allocate_in(default_pool(), size_bytes)


@kernel
def _new_buffer(pool: int, size_bytes: int) -> Any:
    return as_owner(allocate_raw(pool, size_bytes) - HEADER_BYTES)


@kernel
def _read_statistics(pool: int, clear: bool) -> tuple[int, int, int, int, int]:
    held = lock_pool(pool)
    if clear:
        store(pool, NUM_ALLOCS, 0)
        store(pool, LARGEST, 0)
        store(pool, PEAK, load(pool, IN_USE))
    statistics = (
        load(pool, NUM_ALLOCS),
        load(pool, IN_USE),
        load(pool, PEAK),
        load(pool, LARGEST),
        load(pool, RETAINED),
    )
    unlock(pool, held)
    return statistics


class Statistics(NamedTuple):
    """The first four count requested bytes, of buffers allocated while statistics were on."""

    num_allocs: int
    bytes_in_use: int
    peak_bytes_in_use: int
    largest_alloc_size: int
    bytes_retained: int  # idle blocks with their headers; always counted


class Allocator:
    """A pool of buffers. Make few: each leaves 3 KiB behind, for buffers that outlive it."""

    def __init__(self, retention_limit_bytes: int = 1 << 30) -> None:
        self._words = new_pool()
        self.handle = ctypes.addressof(self._words)
        self.retention_limit_bytes = retention_limit_bytes
        weakref.finalize(self, _set_limit, self._words, 0).atexit = False
        _POOLS.append(self._words)

    def empty(self, shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike) -> Any:
        """An uninitialised, C-contiguous array."""
        try:
            dtype = numpy_dtype(dtype)
            sizes = shape if isinstance(shape, Iterable) else (shape,)
            dims = tuple(map(operator.index, itertools.islice(sizes, _MAX_RANK + 1)))
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"cannot allocate {shape!r} of {dtype!r}: {error}") from None
        if len(dims) > _MAX_RANK:
            raise InvalidArgumentError(f"NumPy cannot hold a shape whose rank is above {_MAX_RANK}")
        if dtype.hasobject or not dtype.itemsize:
            raise InvalidArgumentError(f"cannot allocate {dtype}: it is not plain fixed-size data")
        if dims and min(dims) < 0:
            raise InvalidArgumentError(f"cannot allocate the shape {dims}: a size is negative")
        try:
            return np.ndarray(dims, dtype, self._buffer(math.prod(dims) * dtype.itemsize))
        except ValueError as error:
            raise InvalidArgumentError(f"NumPy cannot hold the shape {dims}: {error}") from None

    def _buffer(self, size_bytes: int) -> Any:
        """New memory behind the buffer protocol, which costs less to make than an array."""
        try:
            return _new_buffer(self.handle, min(size_bytes, MAX_BLOCK_BYTES + 1))
        except MemoryError:
            raise MemoryError(f"cannot allocate {size_bytes:,} bytes") from None

    @property
    def retention_limit_bytes(self) -> int:
        """The most idle memory kept for reuse. Lowering it frees the excess at once."""
        return int(self._words[LIMIT])

    @retention_limit_bytes.setter
    def retention_limit_bytes(self, limit_bytes: int) -> None:
        if not isinstance(limit_bytes, SupportsIndex) or operator.index(limit_bytes) < 0:
            raise InvalidArgumentError(
                f"the retention limit must be a whole number of bytes, not {limit_bytes!r}"
            )
        _set_limit(self._words, min(operator.index(limit_bytes), MAX_BLOCK_BYTES))

    def trim(self) -> None:
        """Give all idle memory back to the system."""
        shrink_from_python(self.handle, 0)

    @property
    def collects_statistics(self) -> bool:
        """Whether new buffers are counted; off at first."""
        return bool(self._words[COUNTING])

    @collects_statistics.setter
    def collects_statistics(self, enabled: bool) -> None:
        self._words[COUNTING] = bool(enabled)

    def statistics(self) -> Statistics:
        """The counts at one instant."""
        return Statistics(*_read_statistics(self.handle, False))

    def clear_statistics(self) -> None:
        """Zero the count and the largest size, and lower the peak to what is in use."""
        _read_statistics(self.handle, True)

    def __reduce__(self) -> Any:
        # `handle` is an address, which in a copy would be another pool's, or another process's.
        raise TypeError("an Allocator cannot be copied or pickled: share the one object")


_POOLS: list["ctypes.Array[ctypes.c_int64]"] = []


def _set_limit(words: "ctypes.Array[ctypes.c_int64]", limit_bytes: int) -> None:
    words[LIMIT] = limit_bytes
    shrink_from_python(ctypes.addressof(words), limit_bytes)


def _abandon_locked_pools() -> None:
    # The thread that held a lock does not exist in the child, and its lists may be half changed.
    for words in _POOLS:
        was_held = words[LOCK + SPIN] or words[LOCK + INSIDE]
        for index in (RETAINED, *range(LOCK, POOL_WORDS)) if was_held else range(LOCK, LISTS):
            words[index] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_locked_pools)

cpu_allocator = Allocator()
export("flowkernels_default_pool", cpu_allocator.handle)


def empty(shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised, C-contiguous array from the default pool."""
    array: NDArray[Any] = cpu_allocator.empty(shape, dtype)
    return array
