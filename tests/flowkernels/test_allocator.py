import copy
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError
from flowkernels._native.biased_lock import INSIDE, SPIN
from flowkernels._native.pool import LOCK
from flowkernels.allocator import Allocator, allocate, allocate_in, cpu_allocator, empty

MIB = 1 << 20


@pytest.fixture
def pool():
    allocator = Allocator()
    allocator.collects_statistics = True
    return allocator


def address(array):
    return array.__array_interface__["data"][0]


@pytest.mark.parametrize("shape", [(), 0, 5, (3, 0), (10, 20), [np.int64(7)], (3 * MIB,)])
@pytest.mark.parametrize("dtype", [np.uint8, "f8", ml_dtypes.bfloat16, "S3", "i2,f4", "M8[s]"])
def test_arrays_are_aligned_writable_and_shaped_as_numpy_would(shape, dtype):
    array, reference = empty(shape, dtype), np.empty(shape, dtype)

    assert (array.shape, array.dtype) == (reference.shape, reference.dtype)
    assert array.flags.writeable
    assert array.flags.c_contiguous
    assert address(array) % 64 == 0


@pytest.mark.parametrize("size_bytes", [1, 800, 5 * MIB, 800 * MIB])
def test_a_released_buffer_is_reused(pool, size_bytes):
    first = address(pool.empty(size_bytes, np.uint8))
    assert pool.statistics().bytes_retained >= size_bytes

    second = pool.empty(size_bytes, np.uint8)

    assert address(second) == first
    assert pool.statistics().bytes_retained == 0


@pytest.mark.parametrize(
    "view", [lambda a: a[3:5], lambda a: a.view(np.uint8).reshape(4, -1).T, memoryview]
)
def test_a_buffer_returns_only_with_its_last_view(pool, view):
    kept = view(pool.empty(100, np.float32))
    assert pool.statistics().bytes_in_use == 400

    del kept

    assert pool.statistics().bytes_in_use == 0


@given(st.lists(st.tuples(st.integers(0, 5000), st.booleans()), max_size=60))
def test_live_arrays_never_share_memory_and_the_limit_holds(steps):
    pool = Allocator(retention_limit_bytes=6000)
    live = []
    for mark, (size, release) in enumerate(steps):
        live.append((mark, pool.empty(size, np.uint8)))
        live[-1][1].fill(mark)
        if release:
            del live[size % len(live)]
        assert pool.statistics().bytes_retained <= 6000

    assert all((array == mark).all() for mark, array in live)


def test_stale_sizes_make_room_for_the_sizes_in_use():
    pool = Allocator(retention_limit_bytes=MIB)
    stale = [pool.empty(1000, np.uint8) for _ in range(800)]
    del stale
    for size in (300_000, 400_000):
        pool.empty(size, np.uint8)
    before = pool.statistics().bytes_retained

    both = pool.empty(300_000, np.uint8), pool.empty(400_000, np.uint8)

    assert before - pool.statistics().bytes_retained >= sum(array.size for array in both)


def test_a_block_over_the_limit_is_freed_and_displaces_nothing():
    pool = Allocator(retention_limit_bytes=MIB)
    pool.empty(1000, np.uint8)
    before = pool.statistics().bytes_retained

    pool.empty(2 * MIB, np.uint8)

    assert pool.statistics().bytes_retained == before > 0


@pytest.mark.parametrize("free", [Allocator.trim, lambda p: setattr(p, "retention_limit_bytes", 0)])
def test_idle_memory_can_be_given_back(pool, free):
    pool.empty(1000, np.uint8)

    free(pool)

    assert pool.statistics().bytes_retained == 0


def test_statistics_count_requested_bytes_and_clear(pool):
    kept = pool.empty(100, np.uint8)
    pool.empty(1000, np.uint8)
    assert pool.statistics()[:4] == (2, kept.size, 1100, 1000)

    pool.clear_statistics()

    assert pool.statistics()[:4] == (0, 100, 100, 0)


def test_buffers_from_before_statistics_were_on_are_never_counted():
    pool = Allocator()
    early = pool.empty(100, np.uint8)
    pool.collects_statistics = True

    del early

    assert pool.statistics()[:4] == (0, 0, 0, 0)


def test_an_array_outlives_its_allocator():
    array = Allocator().empty(1000, np.uint8)
    gc.collect()

    array.fill(7)

    assert array.sum() == 7000


@numba.njit(nogil=True)
def count_foreign_writes(pool, mark, rounds):
    foreign = 0
    for index in range(rounds):
        first, second = allocate_in(pool, 1 + index % 700), allocate_in(pool, 64)
        first[0] = second[0] = mark
        third = allocate_in(pool, 64)
        third[0] = 0
        foreign += (first[0] != mark) + (second[0] != mark)
    return foreign


def test_threads_without_the_gil_never_get_the_same_buffer(pool):
    pool.retention_limit_bytes = 3000  # so that eviction races too
    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(count_foreign_writes, pool.handle, m, 200_000) for m in (1, 2, 3, 4)]

    assert [run.result() for run in runs] == [0] * 4
    assert pool.statistics()[:2] == (4 * 3 * 200_000, 0)


def test_compiled_code_shares_the_default_pool_with_python():
    from_compiled = numba.njit(lambda size: allocate(size).view(np.float32)[1:])
    cpu_allocator.trim()
    array = from_compiled(4096)
    start = address(array) - 4

    assert address(empty(4096, np.uint8)) != start
    del array
    assert address(empty(4096, np.uint8)) == start


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [
        ((-1, -1), np.uint8, "negative"),
        (2.5, np.uint8, "integer"),
        ((0, 2**70), np.uint8, "NumPy cannot hold"),
        ((1,) * 65, np.uint8, "NumPy cannot hold"),
        (3, object, "fixed-size"),
        (3, "S", "fixed-size"),
        (3, "no such", "not understood"),
    ],
)
def test_bad_requests_name_their_cause(shape, dtype, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        empty(shape, dtype)


@pytest.mark.parametrize("size_bytes", [1 << 55, 1 << 56, 1 << 63, 1 << 80])
def test_an_impossible_size_is_a_memory_error(pool, size_bytes):
    with pytest.raises(MemoryError, match=f"{size_bytes:,} bytes"):
        pool.empty(size_bytes, np.uint8)


@pytest.mark.parametrize("limit", [-1, 1.5, None])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(InvalidArgumentError, match="retention limit"):
        Allocator(limit)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("word", [LOCK + SPIN, LOCK + INSIDE])
def test_a_child_does_not_inherit_a_held_lock(pool, word):
    pool._words[word] = 1
    child = os.fork()
    if not child:
        os._exit(pool._words[word])
    pool._words[word] = 0

    assert os.waitpid(child, 0)[1] == 0


def test_a_second_process_compiles_nothing_and_exits_cleanly_with_live_buffers():
    empty(1, np.uint8)
    program = (
        "from flowkernels import allocator\n"
        "from flowkernels._native import pool\n"
        "kept = allocator.empty(5, 'f4')\n"
        "assert pool._release.cache_hits and not allocator._new_buffer.stats.cache_misses\n"
    )

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_an_allocator_cannot_be_copied(pool, clone):
    with pytest.raises(TypeError, match="cannot be copied"):
        clone(pool)
