"""Compiled code and Python meet in the same queues."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels._compile import kernel
from flowkernels._native.memory import address_of
from flowkernels.allocator import cpu_allocator
from flowkernels.errors import AbortedError
from flowkernels.rendezvous import Cancellation, Rendezvous, compiled, messages, table
from tests.flowkernels.rendezvous.test_local import FOO, Calls

DTYPE = np.dtype(np.int64)


@kernel
def _send(queues, key, dtype, dims, array):
    block = messages.new_tensor(
        dtype, dims.size, address_of(dims), array.size, address_of(array), array.nbytes
    )
    return compiled.send(queues, key, (block, 0, 0))


@kernel
def _receive_and_drop(queues, key, cancellation):
    outcome, message = compiled.recv(queues, key, cancellation)
    messages.drop(message)
    return outcome


def send(rendezvous):
    return _send(rendezvous._table, FOO.fingerprint, id(DTYPE), np.array([2, 3]), np.arange(6))


def receive(rendezvous, cancellation=None):
    address = cancellation._address() if cancellation else 0
    return _receive_and_drop(rendezvous._table, FOO.fingerprint, address)


@pytest.fixture
def bytes_in_use():
    cpu_allocator.collects_statistics = True
    before = cpu_allocator.statistics().bytes_in_use
    yield lambda: cpu_allocator.statistics().bytes_in_use - before
    cpu_allocator.collects_statistics = False


def test_a_tensor_reaches_python_as_an_array_that_keeps_its_block(bytes_in_use):
    rendezvous, calls = Rendezvous(), Calls()
    rendezvous.recv_async(FOO, calls)

    assert [send(rendezvous), send(rendezvous)] == [table.MATCHED, table.QUEUED]

    arrays = [calls.pop()[1], rendezvous.recv(FOO).value]
    assert [array.tolist() for array in arrays] == [[[0, 1, 2], [3, 4, 5]]] * 2
    assert bytes_in_use() > 0
    del arrays
    assert bytes_in_use() == 0


def test_an_object_that_compiled_code_drops_is_released():
    rendezvous, value = Rendezvous(), np.zeros(1)
    watch = weakref.ref(value)
    rendezvous.send(FOO, value)
    del value

    assert (receive(rendezvous), watch()) == (table.MATCHED, None)


def test_aborting_and_deleting_release_queued_and_later_tensors(bytes_in_use):
    rendezvous = Rendezvous()
    send(rendezvous), send(Rendezvous())

    rendezvous.abort(AbortedError())

    assert (send(rendezvous), bytes_in_use()) == (table.ABORTED, 0)


@pytest.mark.parametrize(
    ("release", "outcome"),
    [
        (lambda rendezvous, cancellation: rendezvous.send(FOO, 1), table.MATCHED),
        (lambda rendezvous, cancellation: rendezvous.abort(AbortedError()), table.ABORTED),
        (lambda rendezvous, cancellation: cancellation.cancel(), table.CANCELLED),
    ],
)
def test_a_receiver_on_another_thread_is_released_whichever_comes_first(release, outcome):
    with ThreadPoolExecutor(1) as pool:
        for attempt in range(200):
            rendezvous, cancellation = Rendezvous(), Cancellation()
            receiver = pool.submit(receive, rendezvous, cancellation)
            while attempt % 10 == 9 and not (cancellation._words and any(cancellation._words)):
                pass  # until it waits
            release(rendezvous, cancellation)

            assert receiver.result() == outcome


def test_a_cancelled_receive_takes_a_message_that_is_there_but_no_later_one():
    rendezvous, cancellation = Rendezvous(), Cancellation()
    cancellation.cancel()
    send(rendezvous)

    outcomes = [receive(rendezvous, cancellation) for _ in range(2)]

    assert (*outcomes, send(rendezvous)) == (table.MATCHED, table.CANCELLED, table.QUEUED)
