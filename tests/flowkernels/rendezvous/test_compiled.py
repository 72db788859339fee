import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels.rendezvous import compiled, table

KEY = (1, 2)


@pytest.fixture
def queues():
    address = table.create()
    yield address
    table.destroy(address)


def send_and_watch(queues, is_dead=False):
    buffer = np.uint8([7, 8, 9])
    return compiled.send(queues, KEY, buffer, is_dead), weakref.ref(buffer)


@pytest.mark.parametrize("is_dead", [False, True])
def test_a_message_shares_its_buffer_and_keeps_it_until_the_receiver_lets_go(queues, is_dead):
    _, sent = send_and_watch(queues, is_dead)

    outcome, received, dead = compiled.recv(queues, KEY)

    assert (outcome, received.tolist(), dead) == (table.MATCHED, [7, 8, 9], is_dead)
    assert np.shares_memory(received, sent())
    del received
    assert sent() is None


def test_aborting_releases_queued_and_later_messages(queues):
    _, queued = send_and_watch(queues)

    compiled.abort(queues)
    outcome, refused = send_and_watch(queues)

    assert (outcome, queued(), refused()) == (table.ABORTED, None, None)


def test_aborting_fails_a_receiver_on_another_thread(queues):
    with ThreadPoolExecutor(1) as pool:
        receiver = pool.submit(compiled.recv, queues, KEY)
        compiled.abort(queues)

        assert receiver.result()[0] == table.ABORTED
