"""What a worker measures beside the loop's time, and the work that runs between its slices."""

import asyncio
import ctypes
import gc
import itertools
import mmap
import sys
import threading
import warnings

import pytest

from kernelgate.results.model import PEAK_MEMORY, Status
from kernelgate.results.quantities import FIRST_CALL, LEAK, SETUP, TRACED_MEMORY
from kernelgate.worker import memory
from kernelgate.worker.frameworks.adapting import collector

MILLISECOND = 1_000_000
MIB = 1 << 20

needs_high_water_mark = pytest.mark.skipif(
    not memory.reset_high_water_mark(), reason="needs Linux's /proc/self/clear_refs"
)


def looping(machine, step=lambda: None, ns=100_000):
    def body(state):
        for _ in state:
            step()
            machine.work(ns)

    return body


def test_set_up_and_the_first_call_are_timed_without_the_wait_for_a_core(measure, machine):
    def body(state):
        machine.work(70 * MILLISECOND)
        machine.preempt(500 * MILLISECOND)
        for index, _ in enumerate(state):
            machine.work(100_000 if index else 30 * MILLISECOND)
            machine.preempt(0 if index else 500 * MILLISECOND)

    costs = measure(body).costs

    assert (costs[SETUP].value, costs[FIRST_CALL].value) == pytest.approx((0.07, 0.03))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_side_with_a_busy_thread_is_stopped_while_the_other_is_timed(observe, machine, threads):
    def side(is_busy):
        def body(state):
            own = threading.current_thread()
            own.has_busy_thread = is_busy
            for count in state.batches():
                rivals = [it for it in machine.workers if it.has_busy_thread and not it.suspended]
                machine.work(count * 10_000 * (1 + len(rivals)))

        return body

    old, new = observe(side(False), side(True), threads=threads)

    assert (old.result.wall_seconds, new.result.wall_seconds) == pytest.approx((1e-5, 2e-5))
    assert new.background
    assert old.watched_seconds / len(old.result.samples[0]) > 2 * sys.getswitchinterval()


def test_sides_without_background_work_are_never_stopped(observe, machine):
    stopped = []

    def look():
        stopped.extend(it for it in machine.workers if it.suspended)

    old, new = observe(looping(machine, look), looping(machine, look))

    assert (stopped, old.background, new.background) == ([], False, False)


@pytest.mark.parametrize("ns", [1000, 7 * MILLISECOND, 900 * MILLISECOND])
@pytest.mark.parametrize("seconds", [0.3, 20])
def test_each_side_is_watched_for_the_minimum_time(observe, machine, ns, seconds):
    def body(state):
        for count in state.batches():
            machine.work(count * ns)

    for seen in observe(body, body, seconds=seconds):
        assert seconds <= seen.watched_seconds <= 1.5 * seconds + 2 * ns / 1e9


def test_a_long_watch_meets_a_cost_that_a_short_one_misses(observe, machine):
    def mean_seconds(**conditions):
        calls = itertools.count(1)

        def rebuild():
            machine.work(90 * MILLISECOND * (next(calls) % 900 == 0))

        [samples] = observe(looping(machine, rebuild), **conditions)[0].result.samples
        return sum(samples) / len(samples)

    assert mean_seconds() == pytest.approx(1e-4)
    assert mean_seconds(seconds=0.3) == pytest.approx(2e-4, rel=0.15)


@pytest.mark.skipif(not hasattr(memory._LIBC, "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.parametrize(("most_kept", "leak_bytes"), [(10**9, 10_000), (500, 0), (0, 0)])
def test_only_memory_that_goes_on_growing_is_a_leak(measure, machine, most_kept, leak_bytes):
    kept = []

    def handle():
        if len(kept) < most_kept:
            kept.append(bytes(10_000))

    result = measure(looping(machine, handle), seconds=0.2, tracing=True)

    assert result.costs[LEAK].value == pytest.approx(leak_bytes, rel=0.05, abs=8)


@pytest.mark.skipif(not hasattr(memory._LIBC, "mallinfo2"), reason="needs glibc 2.33")
def test_cycles_that_only_a_full_collection_frees_are_no_leak(measure, machine):
    def handle():
        cycle = [bytes(10_000)]
        cycle.append(cycle)
        gc.collect(1)  # which moves it among the old objects

    with collector(enabled=False):
        result = measure(looping(machine, handle), tracing=True)

    assert result.costs[LEAK].value == 0


def mapped(size):
    with mmap.mmap(-1, size) as block:
        block[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def from_malloc(size):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.malloc(size))
    ctypes.memset(block, 1, size)
    libc.free(block)


def from_a_pool(size, pool):
    if not pool:
        pool.append(mmap.mmap(-1, size))
    pool[0][:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


@needs_high_water_mark
@pytest.mark.parametrize("kind", ["mmap", "malloc", "pool"])
def test_memory_that_python_cannot_trace_counts(measure, machine, kind):
    pool = []
    allocate = {"mmap": mapped, "malloc": from_malloc, "pool": lambda n: from_a_pool(n, pool)}[kind]

    # malloc maps a block of this size afresh, whatever earlier tests left in this thread's arena.
    # It also dwarfs the few MiB by which the rest of pytest's process moves meanwhile.
    body = looping(machine, lambda: allocate(160 * MIB), ns=60 * MILLISECOND)
    result = measure(body, tracing=True)

    assert result.metrics[PEAK_MEMORY].value == pytest.approx(160 * MIB, rel=0.1)
    assert result.costs[TRACED_MEMORY].value < MIB


def test_both_sides_trace_the_same_iterations_of_unequal_size(measure, machine):
    def side(ns):
        sizes = itertools.count(1)
        return looping(machine, lambda: bytes(next(sizes) % 37 * 100_000), ns)

    old, new = measure(side(100_000), side(400_000), tracing=True)

    assert old.costs[TRACED_MEMORY].value == pytest.approx(new.costs[TRACED_MEMORY].value, abs=9000)


def test_an_async_case_runs_on_one_event_loop(measure, machine):
    loops = set()

    async def fetch():
        await asyncio.sleep(0)
        loops.add(asyncio.get_running_loop())
        machine.work(100_000)

    async def body(state):
        await fetch()
        for _ in state:
            await fetch()

    assert measure(body).wall_seconds == pytest.approx(1e-4)
    assert len(loops) == 1


def test_an_async_case_can_fail_and_be_skipped(measure):
    async def skips(state):
        state.skip("no server")

    async def fails(state):
        state.check(False, "no reply")

    skipped, failed = measure(skips, fails)

    assert (skipped.status, skipped.message) == (Status.SKIPPED, "no server")
    assert failed.status is Status.ERROR
    assert "no reply" in failed.message


@pytest.mark.parametrize("keeps_them", [False, True])
def test_a_coroutine_that_is_never_awaited_is_an_error(measure, machine, keeps_them):
    async def fetch():
        pass

    def body(state):
        kept = []
        looping(machine, (lambda: kept.append(fetch())) if keeps_them else fetch)(state)

    with warnings.catch_warnings(action="ignore"):
        result = measure(body)

    assert result.status is Status.ERROR
    assert "fetch was never awaited" in result.message
