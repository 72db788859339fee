"""The workloads on which the gate's error rates are measured: one of each kind that misleads.

Each function sets one up, and returns what is timed. The peer tools time the same callables.
"""

import hashlib
import itertools
import json
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

Work = Callable[[], object]
MIB = 1 << 20


def nanosecond_call() -> Work:
    return (12345).bit_length


def nanosecond_lookup() -> Work:
    table = {str(number): number for number in range(100)}
    return lambda: table["42"]


def interpreter_loop() -> Work:
    return lambda: sum(number * number for number in range(500))


def interpreter_objects() -> Work:
    rows = [{"id": number, "name": f"row {number}", "tags": ["a", "b"]} for number in range(50)]
    return lambda: json.loads(json.dumps(rows))


def interpreter_sort() -> Work:
    words = [str(number) for number in random.Random(1).sample(range(10**6), 1000)]
    return lambda: sorted(words)


def interpreter_regex() -> Work:
    text, pattern = "lorem ipsum 2026-12-25 dolor " * 100, re.compile(r"\d{4}-\d\d-\d\d")
    return lambda: pattern.findall(text)


def _copy(size_bytes: int) -> Work:
    source = np.ones(size_bytes, np.uint8)
    target = source.copy()
    return lambda: np.copyto(target, source)


def memory_copy_8mib() -> Work:
    return _copy(8 * MIB)


def memory_copy_32mib() -> Work:
    return _copy(32 * MIB)


def threaded_hash() -> Work:
    pool, blocks = ThreadPoolExecutor(2), [bytes([fill]) * (MIB // 2) for fill in (1, 2)]
    return lambda: list(pool.map(hashlib.sha256, blocks))


def threaded_sine() -> Work:
    pool, halves = ThreadPoolExecutor(2), np.linspace(0, 1, 100_000).reshape(2, -1)
    results = np.empty_like(halves)
    return lambda: list(pool.map(np.sin, halves, results))


def blas_product() -> Work:
    matrix = np.random.default_rng(0).random((200, 200))
    return lambda: matrix @ matrix


def background_thread() -> Work:
    """Interpreter work, beside a thread that wakes every few milliseconds to do some of its own."""

    def poll() -> None:
        while True:
            time.sleep(0.004)
            sum(range(20_000))

    threading.Thread(target=poll, daemon=True).start()
    return lambda: sum(range(1000))


def varying_memory() -> Work:
    """Buffers of 64 KiB to 4 MiB, in an order that no two processes share."""
    sizes = itertools.cycle([int(2 ** random.uniform(16, 22)) for _ in range(997)])
    return lambda: (np.empty(next(sizes), np.uint8), sum(range(500)))


WORKLOADS: dict[str, Callable[[], Work]] = {
    set_up.__name__: set_up
    for set_up in (
        nanosecond_call,
        nanosecond_lookup,
        interpreter_loop,
        interpreter_objects,
        interpreter_sort,
        interpreter_regex,
        memory_copy_8mib,
        memory_copy_32mib,
        threaded_hash,
        threaded_sine,
    )
}
# The peer tools do without these: in one process, a thread that lives on would slow later cases.
GATE_WORKLOADS = WORKLOADS | {
    set_up.__name__: set_up for set_up in (blas_product, background_thread, varying_memory)
}
