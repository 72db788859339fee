"""Large inputs for the ports that memory bandwidth limits."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowkernels import allocator
from flowkernels._compile import kernel


def patterned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of scrambled 32-bit words, no two alike, so that a misplaced one shows.

    The allocator gives it huge pages and the same alignment in every process.
    """
    array = allocator.empty(shape, dtype)
    _fill(array.ravel().view(np.uint32))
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


@kernel
def _fill(words: NDArray[np.uint32]) -> None:
    for index in range(words.size):
        words[index] = np.uint32(index + 1) * np.uint32(0x9E37_79B1)  # odd, hence one to one
