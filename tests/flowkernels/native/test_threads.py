import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import split
from flowkernels._native import threads
from flowkernels._native.threads import share

CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs Linux and two cores")
TWO_THREADS_OF_WORK = 8 << 20


def affinities_of_two_threads():
    both_are_in = threading.Barrier(2)
    seen = []

    def worker(cursor):
        seen.append(os.sched_getaffinity(0))
        both_are_in.wait(60)

    share(worker, TWO_THREADS_OF_WORK)
    return seen


@needs_two_cores
def test_a_caller_pinned_to_one_core_works_alone():
    workers = set()
    os.sched_setaffinity(0, {min(CORES)})
    try:
        share(lambda cursor: workers.add(threading.current_thread()), 1 << 30)
    finally:
        os.sched_setaffinity(0, CORES)

    assert workers == {threading.current_thread()}


@needs_two_cores
def test_helpers_take_the_callers_affinity():
    affinities_of_two_threads()
    for thread in threading.enumerate():
        if thread.name.startswith("flowkernels"):
            os.sched_setaffinity(thread.native_id, {min(CORES)})

    assert affinities_of_two_threads() == [CORES, CORES]


def test_several_threads_may_call_at_once():
    def splits_right(seed):
        array = np.arange(seed, seed + (1 << 21), dtype=np.int32).reshape(512, -1)
        return np.array_equal(np.concatenate(split(array, 8, 1), axis=1), array)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(splits_right, range(16)))


@needs_two_cores
def test_a_forked_child_gets_its_own_helpers_and_an_exiting_process_does_without():
    program = f"""
import atexit, os, threading
from flowkernels._native.threads import share
def meet():
    barrier = threading.Barrier(2)
    share(lambda cursor: barrier.wait(60), {TWO_THREADS_OF_WORK})
meet()
if os.fork() == 0:
    meet()
    os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
atexit.register(share, lambda cursor: print("alone"), {TWO_THREADS_OF_WORK})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert result.stdout.split() == ["7", "alone"], result.stderr


@needs_two_cores
def test_a_task_left_queued_by_a_thread_that_cannot_start_holds_and_does_nothing(monkeypatch):
    queued, calls = [], []

    def queue_then_fail(*task):
        queued.append(task)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads._pool, "submit", queue_then_fail)
    array = np.zeros(1)
    alive = weakref.ref(array)

    share(lambda cursor, array: calls.append(array.size), TWO_THREADS_OF_WORK, array)
    del array
    ((late_helper, *arguments),) = queued
    late_helper(*arguments)

    assert (calls, alive()) == ([1], None)


@needs_two_cores
def test_a_helpers_error_reaches_the_caller():
    both_are_in = threading.Barrier(2)

    def worker(cursor):
        both_are_in.wait(60)
        if threading.current_thread().name.startswith("flowkernels"):
            raise MemoryError

    with pytest.raises(MemoryError):
        share(worker, TWO_THREADS_OF_WORK)
