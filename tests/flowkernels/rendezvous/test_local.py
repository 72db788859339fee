import copy
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

from flowkernels.errors import (
    AbortedError,
    CancelledError,
    DeadlineExceededError,
    InvalidArgumentError,
)
from flowkernels.rendezvous import Cancellation, Rendezvous, create_key, parse_key


def key(name, iteration=0):
    return parse_key(create_key("/cpu:0", 1, "/cpu:0", name, 0, iteration))


FOO, BAR = key("foo"), key("bar")


class Calls(list):
    def __call__(self, *arguments):
        self.append(arguments)


@pytest.fixture
def rendezvous():
    return Rendezvous()


def test_each_key_is_its_own_first_in_first_out_queue(rendezvous):
    rendezvous.send(FOO, 1)
    rendezvous.send(key("foo", iteration=1), 2)
    rendezvous.send(key("foo"), 3, is_dead=True)

    assert rendezvous.recv(key("foo", iteration=1)) == (2, False)
    assert [rendezvous.recv(FOO), rendezvous.recv(FOO)] == [(1, False), (3, True)]


def test_a_value_is_shared_and_then_forgotten(rendezvous):
    value = np.zeros(3)
    watch = weakref.ref(value)
    rendezvous.send(FOO, value)

    assert rendezvous.recv(FOO).value is value
    del value
    assert watch() is None


def test_callbacks_run_in_order_before_send_returns(rendezvous):
    first, second = Calls(), Calls()
    rendezvous.recv_async(FOO, first)
    rendezvous.recv_async(FOO, second)

    rendezvous.send(FOO, "val", is_dead=True)

    assert (first, second) == ([(None, "val", True)], [])


def test_a_callback_may_use_the_rendezvous(rendezvous):
    rendezvous.recv_async(FOO, lambda error, value, is_dead: rendezvous.send(BAR, value + 1))

    rendezvous.send(FOO, 1)

    assert rendezvous.recv(BAR, timeout=0).value == 2


def test_racing_threads_get_every_message_once(rendezvous):
    def produce(first):
        for value in range(first, first + 500):
            rendezvous.send(FOO, value)

    def consume(timeout):
        values = []
        while len(values) < 500:
            try:
                values.append(rendezvous.recv(FOO, timeout).value)
            except DeadlineExceededError:
                continue
        return values

    with ThreadPoolExecutor(6) as pool:
        consumers = pool.map(consume, [None, 0, 1e-5])
        list(pool.map(produce, [0, 500, 1000]))

        assert sorted(value for values in consumers for value in values) == list(range(1500))


def test_a_receive_that_timed_out_takes_no_later_message(rendezvous):
    with pytest.raises(DeadlineExceededError, match="'foo'"):
        rendezvous.recv(FOO, timeout=0)
    rendezvous.send(FOO, 1)

    assert rendezvous.recv(FOO, timeout=0).value == 1


@pytest.mark.parametrize("timeout", [np.float32(0.001), Fraction(1, 1000), False, 1e-300])
def test_any_real_number_is_a_timeout(rendezvous, timeout):
    rendezvous.send(FOO, 1)

    assert rendezvous.recv(FOO, 10**400).value == 1
    with pytest.raises(DeadlineExceededError):
        rendezvous.recv(FOO, timeout)


def test_cancelling_fails_only_its_own_receivers(rendezvous):
    cancellation, before, cancelled, after = Cancellation(), Calls(), Calls(), Calls()
    rendezvous.recv_async(FOO, before)
    rendezvous.recv_async(FOO, cancelled, cancellation)
    rendezvous.recv_async(FOO, after)

    cancellation.cancel()
    rendezvous.send(FOO, 1)
    rendezvous.send(FOO, 2)

    assert [type(error) for error, _, _ in cancelled] == [CancelledError]
    assert (before, after) == ([(None, 1, False)], [(None, 2, False)])


def test_after_cancelling_a_receive_still_takes_a_message_but_never_waits(rendezvous):
    cancellation = Cancellation()
    cancellation.cancel()
    rendezvous.send(FOO, 1)

    assert rendezvous.recv(FOO, cancellation=cancellation).value == 1
    with pytest.raises(CancelledError, match="'foo'"):
        rendezvous.recv(FOO, cancellation=cancellation)


def test_a_cancellation_forgets_a_finished_receive():
    rendezvous, cancellation, calls = Rendezvous(), Cancellation(), Calls()
    watch = weakref.ref(rendezvous)
    rendezvous.recv_async(FOO, calls, cancellation)
    rendezvous.send(FOO, 1)

    del rendezvous
    assert watch() is None
    cancellation.cancel()
    assert calls == [(None, 1, False)]


def test_aborting_fails_waiters_and_later_calls_with_the_first_error(rendezvous):
    error, calls = AbortedError("first"), Calls()
    rendezvous.send(BAR, 1)
    rendezvous.recv_async(FOO, calls)

    rendezvous.abort(error)
    rendezvous.abort(AbortedError("second"))
    rendezvous.recv_async(BAR, calls)

    assert calls == [(error, None, False)] * 2
    with pytest.raises(AbortedError, match="first"):
        rendezvous.send(FOO, 1)
    with pytest.raises(AbortedError, match="first"):
        rendezvous.recv(BAR)


def test_aborting_wakes_a_blocked_thread(rendezvous):
    aborter = threading.Thread(target=rendezvous.abort, args=[AbortedError("stop")])
    aborter.start()

    with pytest.raises(AbortedError, match="stop"):
        rendezvous.recv(FOO, timeout=float("inf"))
    aborter.join()


def test_an_aborted_rendezvous_keeps_no_refused_value_but_the_last(rendezvous):
    rendezvous.abort(AbortedError())
    watched = []

    def offer(value):
        watched.append(weakref.ref(value))
        with pytest.raises(AbortedError):
            rendezvous.send(FOO, value)

    for _ in range(5):
        offer(np.zeros(1))
    gc.collect()

    assert [watch() for watch in watched[:-1]] == [None] * 4


@pytest.mark.parametrize(
    ("release", "outcome"),
    [
        (lambda rendezvous, cancellation: rendezvous.send(FOO, 1), type(None)),
        (lambda rendezvous, cancellation: rendezvous.abort(AbortedError()), AbortedError),
        (lambda rendezvous, cancellation: cancellation.cancel(), CancelledError),
    ],
)
def test_a_receiver_on_another_thread_is_released_whichever_comes_first(release, outcome):
    with ThreadPoolExecutor(1) as pool:
        for attempt in range(100):
            rendezvous, cancellation = Rendezvous(), Cancellation()
            receiver = pool.submit(rendezvous.recv, FOO, None, cancellation)
            while attempt % 10 == 9 and not cancellation._waiting:
                time.sleep(0)
            release(rendezvous, cancellation)

            assert type(receiver.exception()) is outcome
            assert not cancellation._waiting


def test_a_late_cancel_leaves_the_callback_that_got_the_same_ticket(rendezvous):
    cancellation, calls = Cancellation(), Calls()
    rendezvous.recv_async(FOO, calls, cancellation)
    (withdraw,) = cancellation._actions.values()  # as `cancel` does on another thread
    rendezvous.send(FOO, 1)
    rendezvous.recv_async(FOO, calls)

    withdraw()
    rendezvous.send(FOO, 2)

    assert calls == [(None, 1, False), (None, 2, False)]


def test_a_long_queue_keeps_its_order_and_gives_its_memory_back(rendezvous):
    for value in range(3000):
        rendezvous.send(key=FOO, value=value, is_dead=value == 7)

    messages = [rendezvous.recv(FOO) for _ in range(3000)]

    assert messages == [(value, value == 7) for value in range(3000)]
    assert hash(messages[7]) == hash((7, True))
    assert rendezvous._held == []


def test_a_finaliser_that_uses_a_deleted_rendezvous_is_refused():
    errors = []

    def serve():
        rendezvous = Rendezvous()
        for iteration in range(100):  # the table grows
            rendezvous.send(key("bar", iteration), 1)

        def reply(*outcome):
            for call in (lambda: rendezvous.send(FOO, 1), lambda: rendezvous.recv(BAR)):
                with pytest.raises(CancelledError) as caught:
                    call()
                errors.append(str(caught.value))

        rendezvous.recv_async(FOO, reply)

    serve()
    gc.collect()

    assert errors == ["the rendezvous was deleted"] * 2


def test_a_callback_that_raises_strands_no_other_waiter(rendezvous):
    calls = Calls()
    rendezvous.recv_async(FOO, lambda *outcome: 1 / 0)
    rendezvous.recv_async(FOO, calls)

    with pytest.raises(ZeroDivisionError):
        rendezvous.abort(AbortedError())

    assert len(calls) == 1


@pytest.mark.parametrize("cancellation", [None, Cancellation()])
def test_deleting_a_rendezvous_cancels_its_waiters(cancellation):
    calls = Calls()

    Rendezvous().recv_async(FOO, calls, cancellation)

    assert [type(error) for error, _, _ in calls] == [CancelledError]


def test_a_rendezvous_that_holds_itself_is_collected():
    rendezvous, calls = Rendezvous(), Calls()
    rendezvous.send(BAR, rendezvous)
    rendezvous.recv_async(FOO, lambda error, *_, owner=rendezvous: calls(type(error)))

    del rendezvous
    gc.collect()

    assert calls == [(CancelledError,)]


def test_a_callbacks_exception_reaches_the_call_that_ran_it(rendezvous):
    rendezvous.recv_async(FOO, lambda *outcome: 1 / 0)
    rendezvous.send(BAR, 1)

    with pytest.raises(ZeroDivisionError):
        rendezvous.send(FOO, 1)
    with pytest.raises(ZeroDivisionError):
        rendezvous.recv_async(BAR, lambda *outcome: 1 / 0)
    assert all(type(item) is int for item in rendezvous._held)


def test_a_rendezvous_cannot_be_copied(rendezvous):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(rendezvous)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("send", (FOO.text, 1), "parse_key"),
        ("recv", (FOO.text,), "parse_key"),
        ("recv", (FOO._replace(fingerprint=("a", 1)),), "parse_key"),
        ("send", (FOO._replace(fingerprint=None), 1), "parse_key"),
        ("recv_async", (tuple(FOO), print), "parse_key"),
        ("recv_async", (FOO, print, True), "Cancellation"),
        ("recv", (FOO, -1), "timeout"),
        ("recv", (FOO, "1"), "timeout"),
        ("recv", (FOO, float("nan")), "timeout"),
        ("recv", (FOO, 1, threading.Event()), "Cancellation"),
        ("recv_async", (FOO, None), "callable"),
        ("abort", ("stop",), "exception"),
    ],
)
def test_a_bad_argument_is_refused_and_changes_nothing(rendezvous, method, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        getattr(rendezvous, method)(*arguments)
    rendezvous.send(FOO, 2)

    assert rendezvous.recv(FOO, timeout=0).value == 2
