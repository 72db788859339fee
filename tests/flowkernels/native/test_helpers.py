import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels._compile import callback, kernel
from flowkernels._native import bell, helpers
from flowkernels._native.memory import load, store
from flowkernels._native.threads import claim

PARTS = 5000
Worker = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)

needs_two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="it needs two cores, and Linux's affinity",
)


@kernel
def together(function, context, threads):
    helpers.run_together(function, context, threads)


@kernel
def ring_and_sleep(address, ring, microseconds):
    if ring:
        bell.ring(address)
    return bell.sleep(address, microseconds)


def count_parts(words, seat):
    part = claim(words)
    while part < PARTS:
        store(words, 1 + part, load(words, 1 + part) + 1)
        part = claim(words)


def run(function, threads):
    helpers.enable()
    worker = Worker(lambda _, seat: function(seat))
    together(ctypes.cast(worker, ctypes.c_void_p).value, 0, threads)


def test_a_bell_remembers_one_ring():
    words = np.zeros(bell.BELL_WORDS, np.int64)

    assert ring_and_sleep(words.ctypes.data, True, bell.FOREVER)
    assert not ring_and_sleep(words.ctypes.data, False, 0)


def test_racing_callers_each_get_every_part_done_once():
    helpers.enable()
    worker = callback("void(int64, int64)")(count_parts)

    def count(_):
        words = np.zeros(1 + PARTS, np.int64)
        together(worker.address, words.ctypes.data, 8)
        return (words[1:] == 1).all()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(count, range(600)))


@needs_two_cores
def test_a_helper_runs_beside_the_caller_on_its_cores():
    meeting, cores = threading.Barrier(2), {}

    def meet(seat):
        meeting.wait(60)
        cores[seat] = os.sched_getaffinity(0)

    run(meet, 2)

    assert cores == dict.fromkeys((0, 1), os.sched_getaffinity(0))


@needs_two_cores
def test_a_caller_with_one_core_gets_no_helper():
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        offered = []
        run(lambda seat: offered.append((seat, helpers._WORDS[helpers._SEATS])), 8)
        return offered

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(pinned).result() == [(0, 0)]
