"""Messages through a `Rendezvous`: on one thread and between two, compiled and from Python."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from flowkernels._compile import callback, inlined, kernel
from flowkernels._native.memory import WORD_BYTES, address_of, load, stack_buffer, store
from flowkernels.errors import AbortedError
from flowkernels.rendezvous import (
    Cancellation,
    ParsedKey,
    Rendezvous,
    compiled,
    create_key,
    messages,
    parse_key,
)
from flowkernels.rendezvous.table import MATCHED, Key
from kernelgate import State, benchmark, do_not_optimize

DEVICE = "/job:mnist/replica:1/task:2/device:CPU:0"
_WORD = np.dtype("S8")  # the strings are short enough to compare as one word
_CALLS, _BLOCK = range(2)  # what the callback notes


def key_of(name: str) -> ParsedKey:
    return parse_key(create_key(DEVICE, 1, DEVICE, name))


def word_of(text: bytes) -> int:
    return int(np.array(text, _WORD).view(np.int64))


@inlined
def _string_scalar(dtype: int, word: int) -> int:
    text = stack_buffer(WORD_BYTES)
    store(text, 0, word)
    block = messages.new_tensor(dtype, 0, 0, 1, text, WORD_BYTES)
    if not block:
        raise MemoryError("no memory is left for a message")
    return block


@kernel
def send_then_receive(iterations: int, queues: int, key: Key, dtype: int, word: int) -> int:
    """Count the times that the very tensor arrived, and leave it in the queue."""
    block, arrived = _string_scalar(dtype, word), 0
    for _ in range(iterations):
        compiled.send(queues, do_not_optimize(key), messages.shared(block))
        outcome, message = compiled.recv(queues, do_not_optimize(key), do_not_optimize(0))
        arrived += outcome == MATCHED and message[0] == block and not message[2]
        messages.drop(message)
    compiled.send(queues, key, (block, 0, 0))
    return arrived


@benchmark(tags=["rendezvous"], version=2)
def BM_SendRecv(state: State) -> None:
    rendezvous, key, arrived = Rendezvous(), key_of("foo"), 0
    arguments = rendezvous._table, key.fingerprint, id(_WORD), word_of(b"val")
    for iterations in state.batches():
        arrived += send_then_receive(iterations, *arguments)
        received = rendezvous.recv(key, timeout=0).value
    state.check(arrived == state.iterations, "a message was lost or copied")
    state.check(received == b"val", "val did not arrive")
    state.output(np.frombuffer(received.item(), np.uint8))


def _note_arrival(notes: int, outcome: int, block: int, held: int, is_dead: int) -> None:
    store(notes, _CALLS, load(notes, _CALLS) + (outcome == MATCHED and not is_dead))
    store(notes, _BLOCK, block)
    messages.drop((block, held, is_dead))


@functools.cache
def arrival_callback() -> Any:
    """Compiled on first use, and kept, since its address is valid only while it lives."""
    return callback(compiled.CALLBACK)(_note_arrival)


@kernel
def receive_then_send(
    iterations: int, queues: int, key: Key, dtype: int, word: int, on_arrival: int
) -> int:
    """Count the times that the callback got the tensor during the send, and not before."""
    block, notes, on_time = _string_scalar(dtype, word), np.zeros(2, np.int64), 0
    for _ in range(iterations):
        notes[_CALLS] = 0
        compiled.recv_async(queues, do_not_optimize(key), (address_of(notes), 0, on_arrival))
        early = notes[_CALLS]
        compiled.send(queues, do_not_optimize(key), messages.shared(block))
        on_time += notes[_BLOCK] == block and early == 0 and notes[_CALLS] == 1
    messages.drop((block, 0, 0))
    return on_time


@benchmark(tags=["rendezvous"], version=2)
def BM_RecvSend(state: State) -> None:
    rendezvous, on_arrival, on_time = Rendezvous(), arrival_callback().address, 0
    arguments = rendezvous._table, key_of("foo").fingerprint, id(_WORD), word_of(b"val")
    for iterations in state.batches():
        on_time += receive_then_send(iterations, *arguments, on_arrival)
    state.check(on_time == state.iterations, "the callback did not run before send returned")


Side = tuple[Key, int]
"""The key under which one side sends, and what it sends."""


@kernel
def play(
    rounds: int, queues: int, cancellation: int, serves: bool, dtype: int, mine: Side, theirs: Side
) -> int:
    """Play one side of the game, and count the messages that read as they should."""
    block, right = _string_scalar(dtype, mine[1]), 0
    for _ in range(rounds):
        if serves:
            compiled.send(queues, mine[0], messages.shared(block))
        outcome, message = compiled.recv(queues, theirs[0], cancellation)
        right += outcome == MATCHED and load(load(message[0], messages.DATA), 0) == theirs[1]
        messages.drop(message)
        if not serves:
            compiled.send(queues, mine[0], messages.shared(block))
    messages.drop((block, 0, 0))
    return right


@benchmark(args=[100, 200, 300], tags=["rendezvous"], threads=2, version=2)
def BM_PingPong(state: State) -> None:
    rounds, dtype, cancellation = state.range(0), id(_WORD), Cancellation()
    foo, bar = ((key_of(name).fingerprint, word_of(name.encode())) for name in ("foo", "bar"))
    play(0, 0, 0, True, dtype, foo, bar)  # compiled now, so that neither thread waits for it
    foos = bars = 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Rendezvous).result()  # starts its thread, and loads the rendezvous's code
        for _ in state:
            rendezvous = Rendezvous()
            queues = rendezvous._table
            worker = pool.submit(play, rounds, queues, 0, False, dtype, bar, foo)
            try:  # as upstream, only the caller's receives can be cancelled
                bars += play(rounds, queues, cancellation._address(), True, dtype, foo, bar)
            except BaseException:
                rendezvous.abort(AbortedError("the caller left"))  # else the worker waits for ever
                raise
            finally:
                foos += worker.result()
    state.check(foos == state.iterations * rounds, "the worker did not get every foo")
    state.check(bars == state.iterations * rounds, "the caller did not get every bar")
    state.set_items_processed(state.iterations * rounds)


@benchmark(tags=["own", "rendezvous"])
def send_recv_from_python(state: State) -> None:
    """Ours, not upstream's: `BM_SendRecv` as a Python caller pays for it."""
    rendezvous, key = Rendezvous(), key_of("foo")
    for _ in state:
        rendezvous.send(key, b"val")
        message = rendezvous.recv(key)
    state.check(message == (b"val", False), f"{message} arrived")
    state.output(message.value)


@benchmark(tags=["own", "rendezvous"])
def recv_send_from_python(state: State) -> None:
    """Ours, not upstream's: `BM_RecvSend` as a Python caller pays for it."""
    rendezvous, key, calls = Rendezvous(), key_of("foo"), 0

    def count(error: BaseException | None, value: bytes, is_dead: bool) -> None:
        nonlocal calls
        calls += value == b"val"

    for _ in state:
        rendezvous.recv_async(key, count)
        rendezvous.send(key, b"val")
    state.check(calls == state.iterations, "the callback did not get every val")
