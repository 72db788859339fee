"""Messages through the compiled rendezvous: on one thread, and between two."""

import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels._compile import callback, kernel
from flowkernels._native.memory import address_of, as_bytes, load, store
from flowkernels.rendezvous import compiled, create_key, parse_key, table
from flowkernels.rendezvous.table import MATCHED, Key
from kernelgate import State, benchmark, do_not_optimize

Text = NDArray[np.uint8]

DEVICE = "/job:mnist/replica:1/task:2/device:CPU:0"
_CALLS, _ADDRESS, _SIZE = range(3)  # what the callback notes


def key_of(name: str) -> Key:
    return parse_key(create_key(DEVICE, 1, DEVICE, name)).fingerprint


def string_scalar(text: bytes) -> Text:
    return np.frombuffer(bytearray(text), np.uint8)


@contextlib.contextmanager
def new_table() -> Iterator[int]:
    queues = table.create()
    try:
        yield queues
    finally:
        table.destroy(queues)


@kernel
def send_then_receive(iterations: int, queues: int, key: Key, value: Text) -> Text:
    """What arrived last, or nothing once a receive has gone wrong."""
    received = value[:0]
    for _ in range(iterations):
        compiled.send(queues, do_not_optimize(key), value, do_not_optimize(False))
        outcome, received, is_dead = compiled.recv(queues, do_not_optimize(key))
        if outcome != MATCHED or is_dead:
            return value[:0]
    return received


@benchmark(tags=["rendezvous"])
def BM_SendRecv(state: State) -> None:
    key, value = key_of("foo"), string_scalar(b"val")
    with new_table() as queues:
        for iterations in state.batches():
            received = send_then_receive(iterations, queues, key, value)
    state.check(received.tobytes() == b"val", "val did not arrive")
    state.check(np.shares_memory(received, value), "the buffer was copied")
    state.output(received)


def _note_arrival(notes: int, outcome: int, owner: int, address: int, size: int, dead: int) -> None:
    received = as_bytes(owner, address, size)
    store(notes, _CALLS, load(notes, _CALLS) + (outcome == MATCHED and not dead))
    store(notes, _ADDRESS, address_of(received))
    store(notes, _SIZE, received.size)


@functools.cache
def arrival_callback() -> Any:
    """Compiled on first use, and kept, since its address is valid only while it lives."""
    return callback(compiled.CALLBACK)(_note_arrival)


@kernel
def receive_then_send(iterations: int, queues: int, key: Key, value: Text, on_arrival: int) -> int:
    """How many times the callback got `value` during the send, and not before."""
    notes = np.zeros(3, np.int64)
    on_time = 0
    for _ in range(iterations):
        notes[_CALLS] = 0
        compiled.recv_async(queues, do_not_optimize(key), on_arrival, address_of(notes))
        early = notes[_CALLS]
        compiled.send(queues, do_not_optimize(key), value, do_not_optimize(False))
        intact = notes[_ADDRESS] == address_of(value) and notes[_SIZE] == value.size
        on_time += intact and early == 0 and notes[_CALLS] == 1
    return on_time


@benchmark(tags=["rendezvous"])
def BM_RecvSend(state: State) -> None:
    key, value, on_arrival = key_of("foo"), string_scalar(b"val"), arrival_callback().address
    on_time = 0
    with new_table() as queues:
        for iterations in state.batches():
            on_time += receive_then_send(iterations, queues, key, value, on_arrival)
    state.check(on_time == state.iterations, "the callback did not run before send returned")


@kernel
def play(
    rounds: int, queues: int, serves: bool, outbox: Key, mine: Text, inbox: Key, theirs: Text
) -> int:
    """One side of the game; counts the messages that read `theirs`."""
    right = 0
    for _ in range(rounds):
        if serves:
            compiled.send(queues, outbox, mine, do_not_optimize(False))
        _, received, is_dead = compiled.recv(queues, inbox)
        same = not is_dead and received.size == theirs.size
        for index in range(theirs.size):
            same = same and received[index] == theirs[index]
        right += same
        if not serves:
            compiled.send(queues, outbox, mine, do_not_optimize(False))
    return right


@benchmark(args=[100, 200, 300], tags=["rendezvous"], threads=2)
def BM_PingPong(state: State) -> None:
    rounds = state.range(0)
    foo, bar = (key_of("foo"), string_scalar(b"foo")), (key_of("bar"), string_scalar(b"bar"))
    play(0, 0, True, *foo, *bar)  # compiled now, so that neither thread waits for the other's
    foos = bars = 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # starts its thread
        for _ in state:
            with new_table() as queues:
                worker = pool.submit(play, rounds, queues, False, *bar, *foo)
                try:
                    bars += play(rounds, queues, True, *foo, *bar)
                except BaseException:
                    compiled.abort(queues)  # else the worker would wait for ever
                    raise
                finally:
                    foos += worker.result()
    state.check(foos == state.iterations * rounds, "the worker did not get every foo")
    state.check(bars == state.iterations * rounds, "the caller did not get every bar")
    state.set_items_processed(state.iterations * rounds)
