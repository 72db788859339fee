"""The allocator's free lists, in raw memory so that any thread reaches them without the GIL.

A pool is an array of words. It keeps one last-in, first-out list of idle blocks for each size
class, behind one lock that is never held across a call to the system.

A block is a 64-byte header followed by the data. The header starts with numba's MemInfo, and the
pool starts with numba's ExternalAllocator. So a block is an ordinary reference-counted buffer,
and numba calls `_release` when the last array, view or tensor lets go of it.
"""

import ctypes
import mmap

from numba import types

from flowkernels._compile import callback, inlined
from flowkernels._native import layouts
from flowkernels._native.biased_lock import LOCK_WORDS, acquire
from flowkernels._native.memory import (
    WORD_BYTES,
    bit_length,
    c_function,
    load,
    store,
    unlock,
)

ALIGNMENT_BYTES = 64
HEADER_BYTES = 64
MAX_BLOCK_BYTES = 1 << 56

_OVERHEAD_BYTES = HEADER_BYTES + ALIGNMENT_BYTES
_HUGE_PAGE_BYTES = 2 << 20
# Large blocks all start on a page. If an output lies just ahead of an input within their pages, the
# processor makes each read wait for the last write, and a loop takes up to four times as long.
_PAGE_BYTES, _MIN_PAGED_BYTES = 4 << 10, 64 << 10
_SIZE_CLASSES = 200  # enough for MAX_BLOCK_BYTES

# The words of a block's header. The first six are the MemInfo. Numba ignores the third while the
# second is null, so an idle block keeps its successor there, and a live one its counted size.
_REFERENCES, _DESTRUCTOR, _POOL = layouts.REFERENCES, layouts.DESTRUCTOR, layouts.ALLOCATOR
DATA, SIZE = layouts.DATA, layouts.SIZE
_NEXT = _COUNTED = layouts.DESTRUCTOR_ARGUMENT
_ORIGIN, _CAPACITY = range(layouts.MEM_INFO_WORDS, HEADER_BYTES // WORD_BYTES)

# The words of a pool. The first four are the ExternalAllocator.
RETAINED, LIMIT, _CLOCK, COUNTING, NUM_ALLOCS, IN_USE, PEAK, LARGEST, LOCK = range(4, 13)
LISTS = (
    LOCK + LOCK_WORDS
)  # two words a size class: its first block, and the clock when it last got one
POOL_WORDS = LISTS + 2 * _SIZE_CLASSES

_int64 = types.int64
_malloc = c_function("flowkernels_malloc", ctypes.pythonapi.PyMem_RawMalloc, _int64(_int64))
_free = c_function("flowkernels_free", ctypes.pythonapi.PyMem_RawFree, types.void(_int64))

if hasattr(mmap, "MADV_HUGEPAGE"):
    _MADV_HUGEPAGE = mmap.MADV_HUGEPAGE
    _madvise = c_function(
        "flowkernels_madvise", ctypes.CDLL(None).madvise, types.int32(_int64, _int64, types.int32)
    )

    @inlined
    def _ask_for_huge_pages(address: int, size_bytes: int) -> None:
        _madvise(address, size_bytes, _MADV_HUGEPAGE)

else:

    @inlined
    def _ask_for_huge_pages(address: int, size_bytes: int) -> None:
        pass


@inlined
def _size_class(size_bytes: int) -> tuple[int, int]:
    """The pool word that heads this size's list, and the capacity of the blocks on it.

    Capacities go up in steps of 64 bytes to 512, then in four steps to each doubling.
    """
    last_byte = max(size_bytes, 1) - 1
    shift = bit_length(last_byte | 256) - 3
    step = last_byte >> shift
    return LISTS + 2 * (4 * (shift - 6) + step), (step + 1) << shift


@inlined
def lock_pool(pool: int) -> int:
    """Take the pool's lock, and return the word of the pool to `unlock`."""
    return LOCK + acquire(pool + LOCK * WORD_BYTES)


@inlined
def _pop(pool: int, head: int, block: int) -> None:
    store(pool, head, load(block, _NEXT))
    store(pool, RETAINED, load(pool, RETAINED) - load(block, _CAPACITY) - _OVERHEAD_BYTES)


@callback("void(int64, int64)")
def _shrink(pool: int, target_bytes: int) -> None:
    """Give idle blocks back to the system, stalest size class first, down to the target."""
    held = lock_pool(pool)
    while load(pool, RETAINED) > target_bytes:
        stalest = 0
        for head in range(LISTS, POOL_WORDS, 2):
            if load(pool, head) and (not stalest or load(pool, head + 1) < load(pool, stalest + 1)):
                stalest = head
        while load(pool, stalest) and load(pool, RETAINED) > target_bytes:
            block = load(pool, stalest)
            _pop(pool, stalest, block)
            unlock(pool, held)
            _free(load(block, _ORIGIN))
            held = lock_pool(pool)
    unlock(pool, held)


shrink = c_function("flowkernels_shrink", _shrink, types.void(_int64, _int64))
shrink_from_python = _shrink.ctypes


@callback("int64(int64, int64)")
def _new_block(pool: int, capacity: int) -> int:
    """A block from the system, or 0."""
    # Whatever this block will displace when it is released goes now, to lower the peak.
    room_bytes = load(pool, LIMIT) - capacity - _OVERHEAD_BYTES
    if room_bytes >= 0:
        shrink(pool, room_bytes)
    alignment = _PAGE_BYTES if capacity >= _MIN_PAGED_BYTES else ALIGNMENT_BYTES
    if capacity >= _HUGE_PAGE_BYTES:
        alignment = _HUGE_PAGE_BYTES
    origin = _malloc(HEADER_BYTES + alignment + capacity)
    if not origin:
        shrink(pool, 0)
        origin = _malloc(HEADER_BYTES + alignment + capacity)
        if not origin:
            return 0
    data = (origin + HEADER_BYTES + alignment - 1) & -alignment
    if alignment == _HUGE_PAGE_BYTES:
        _ask_for_huge_pages(data, capacity)
    block: int = data - HEADER_BYTES
    store(block, _DESTRUCTOR, 0)
    store(block, DATA, data)
    store(block, _POOL, pool)
    store(block, _ORIGIN, origin)
    store(block, _CAPACITY, capacity)
    return block


_grow = c_function("flowkernels_new_block", _new_block, _int64(_int64, _int64))


@inlined
def take(pool: int, size_bytes: int) -> int:
    """A block with one reference, or 0 if the size is absurd or the system has no memory."""
    if not 0 <= size_bytes <= MAX_BLOCK_BYTES:
        return 0
    head, capacity = _size_class(size_bytes)
    held = lock_pool(pool)
    block: int = load(pool, head)
    if block:
        _pop(pool, head, block)
    else:
        unlock(pool, held)
        block = _grow(pool, capacity)
        if not block:
            return 0
        held = lock_pool(pool)
    counted_bytes = 0
    if load(pool, COUNTING):
        counted_bytes = size_bytes
        in_use = load(pool, IN_USE) + size_bytes
        store(pool, IN_USE, in_use)
        store(pool, NUM_ALLOCS, load(pool, NUM_ALLOCS) + 1)
        store(pool, PEAK, max(load(pool, PEAK), in_use))
        store(pool, LARGEST, max(load(pool, LARGEST), size_bytes))
    unlock(pool, held)
    store(block, _COUNTED, counted_bytes)
    store(block, _REFERENCES, 1)
    store(block, SIZE, size_bytes)
    return block


@inlined
def give_back(pool: int, block: int) -> None:
    """Retain a block that nothing refers to any more, within the pool's limit."""
    head, capacity = _size_class(load(block, _CAPACITY))
    held = lock_pool(pool)
    store(pool, IN_USE, load(pool, IN_USE) - load(block, _COUNTED))
    limit_bytes = load(pool, LIMIT)
    if capacity + _OVERHEAD_BYTES > limit_bytes:
        unlock(pool, held)
        _free(load(block, _ORIGIN))
        return
    retained_bytes = load(pool, RETAINED) + capacity + _OVERHEAD_BYTES
    clock = load(pool, _CLOCK) + 1
    store(block, _NEXT, load(pool, head))
    store(pool, head, block)
    store(pool, head + 1, clock)
    store(pool, _CLOCK, clock)
    store(pool, RETAINED, retained_bytes)
    unlock(pool, held)
    if retained_bytes > limit_bytes:
        shrink(pool, limit_bytes)


@callback("void(int64, int64)")
def _release(block: int, pool: int) -> None:
    give_back(pool, block)


def new_pool() -> "ctypes.Array[ctypes.c_int64]":
    """The words of an empty pool. They are never freed, since a block may outlive any object."""
    calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    address = calloc(("PyMem_RawCalloc", ctypes.pythonapi))(POOL_WORDS, WORD_BYTES)
    if not address:
        raise MemoryError("no memory is left for an allocator")
    words = (ctypes.c_int64 * POOL_WORDS).from_address(address)
    words[layouts.FREE_FUNCTION] = _release.address
    words[layouts.FREE_CONTEXT] = address
    return words
