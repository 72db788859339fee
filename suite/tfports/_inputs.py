"""Large inputs for the ports that memory bandwidth limits."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowkernels import allocator
from flowkernels._compile import kernel
from flowkernels._native.memory import address_of, load
from flowkernels._native.threads import claim, share, worker
from flowkernels.graph.structs import at

_ADDRESS, _COUNT = 1, 2  # the words of a job
_PART_WORDS = 1 << 19  # one huge page


def patterned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of scrambled 32-bit words, no two alike, so that a misplaced one shows.

    The allocator gives it huge pages and the same alignment in every process.
    """
    array = allocator.empty(shape, dtype)
    # Most of the time goes to the system's clearing of fresh pages, which threads share too.
    _share(_filler().address, np.array([0, array.ctypes.data, array.nbytes // 4]), array.nbytes)
    return array


@contextlib.contextmanager
def releasing_memory() -> Iterator[None]:
    """Decorates a port whose buffers the pool should not keep while other cases run."""
    try:
        yield
    finally:
        allocator.cpu_allocator.trim()


@kernel
def fingerprint(words: NDArray[np.uint32]) -> int:
    """A sum that depends on every word and on its place, several times as fast as SHA-256."""
    total = np.uint64(0)
    for index in range(words.size):
        total += np.uint64(words[index]) * np.uint64(np.uint32(2 * index + 1))
    return int(np.int64(total))


@functools.cache
def _filler() -> Any:
    return worker(_fill_parts)


def _fill_parts(job: int, seat: int) -> None:
    words, count, last = at(load(job, _ADDRESS), np.uint32), load(job, _COUNT), 0
    while last < count:
        first = claim(job) * _PART_WORDS
        last = min(first + _PART_WORDS, count)
        for index in range(first, last):
            words[index] = np.uint32(index + 1) * np.uint32(0x9E37_79B1)  # odd, hence one to one


@kernel
def _share(worker_address: int, job: NDArray[np.int64], size_bytes: int) -> None:
    share(worker_address, address_of(job), size_bytes)
