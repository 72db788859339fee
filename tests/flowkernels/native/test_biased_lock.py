from concurrent.futures import ThreadPoolExecutor, wait

import numba
import numpy as np
import pytest

from flowkernels._native import biased_lock
from flowkernels._native.biased_lock import (
    FAVOURED,
    INSIDE,
    LOCK_WORDS,
    SPIN,
    STREAK_TO_FAVOUR,
    acquire,
)
from flowkernels._native.memory import load, store, unlock

needs_membarrier = pytest.mark.skipif(
    not biased_lock.membarrier_number.value, reason="without membarrier no thread is favoured"
)


@numba.njit(nogil=True)
def count(address, times):
    """Add to the word behind the lock, and give how the lock was last held."""
    held = -1
    for _ in range(times):
        held = acquire(address)
        store(address, LOCK_WORDS, load(address, LOCK_WORDS) + 1)
        unlock(address, held)
    return held


@pytest.fixture
def words():
    return np.zeros(LOCK_WORDS + 1, np.int64)


@needs_membarrier
def test_one_thread_earns_the_favour_loses_it_to_any_other_and_earns_it_again(words):
    address = words.ctypes.data

    with ThreadPoolExecutor(1) as other:
        assert [count(address, STREAK_TO_FAVOUR), count(address, 1)] == [SPIN, INSIDE]
        assert other.submit(count, address, 2 * STREAK_TO_FAVOUR).result() == SPIN
        assert [count(address, STREAK_TO_FAVOUR), count(address, 1)] == [SPIN, INSIDE]


@needs_membarrier
def test_another_thread_waits_until_the_favoured_one_has_left(words):
    count(words.ctypes.data, STREAK_TO_FAVOUR)
    words[INSIDE] = 1

    with ThreadPoolExecutor(1) as other:
        counted = other.submit(count, words.ctypes.data, 1)
        got_in = bool(wait([counted], timeout=0.05).done)
        words[INSIDE] = 0

    assert (got_in, words[FAVOURED], words[-1]) == (False, 0, STREAK_TO_FAVOUR + 1)


def test_without_membarrier_no_thread_is_favoured(words, monkeypatch):
    monkeypatch.setattr(biased_lock.membarrier_number, "value", 0)

    assert count(words.ctypes.data, 2 * STREAK_TO_FAVOUR) == SPIN


def test_no_update_is_lost_while_the_favour_comes_and_goes(words):
    address, own = words.ctypes.data, 2 * STREAK_TO_FAVOUR
    count(address, own)

    with ThreadPoolExecutor(2) as others:
        visits = [others.submit(count, address, 100) for _ in range(3000)]
        while not visits[-1].done():
            count(address, 20_000)
            own += 20_000

    assert words[-1] == own + 100 * len(visits)
