"""Whatever stops a receiver, a message is delivered once or stays queued."""

import contextlib
import gc
import itertools
import os
import signal
import sys
import threading
import time
import warnings
from unittest import mock

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.errors import DeadlineExceededError
from flowkernels.graph import Executor, channels
from flowkernels.rendezvous import Cancellation, Rendezvous
from tests.flowkernels.graph.test_transfers import key, receive

A, B = key("a"), key("b")


@pytest.fixture
def rendezvous():
    return Rendezvous()


def queued(rendezvous, name):
    values = []
    with contextlib.suppress(DeadlineExceededError):
        while True:
            values.append(rendezvous.recv(key(name), timeout=0).value)
    return values


def time_out(graph, rendezvous, fetches, targets=(), at_the_last_moment=lambda: None):
    """Run until nothing is left but to wait, and have the time be up then."""

    def wait(*arguments):
        at_the_last_moment()
        raise DeadlineExceededError

    with mock.patch.object(channels.Transfers, "wait", wait), pytest.raises(DeadlineExceededError):
        Session(graph, rendezvous=rendezvous).run(fetches, targets=targets)


@contextlib.contextmanager
def handling(handler):
    """Handle the signal of the timer that counts this process's CPU time."""
    earlier = signal.signal(signal.SIGVTALRM, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def test_messages_that_arrive_as_a_run_times_out_return_in_order(rendezvous):
    def too_late():
        for value in range(4):
            rendezvous.send(A, value)

    graph = Graph()
    nodes = [graph.add("Recv", tensor_type=np.int32, tensor_name="a") for _ in range(3)]

    time_out(graph, rendezvous, nodes, at_the_last_moment=too_late)

    assert queued(rendezvous, "a") == [0, 1, 2, 3]


def test_a_run_that_times_out_on_one_recv_puts_back_what_the_others_took(rendezvous):
    graph = Graph()
    total = receive(graph, "a") + receive(graph, "b") + receive(graph, "tensor")
    unrelated = graph.add("Send", graph.constant(1) + 1, tensor_name="log")
    Executor(graph, targets=graph.add("Send", 7, tensor_name="tensor"), rendezvous=rendezvous)()
    rendezvous.send(A, 1), rendezvous.send(A, 2)

    time_out(graph, rendezvous, total, unrelated)

    assert [queued(rendezvous, name) for name in ("a", "tensor", "log")] == [[1, 2], [7], [2]]


def test_a_message_that_was_passed_on_is_not_put_back(rendezvous):
    graph = Graph()
    forward = graph.add("Send", receive(graph, "a") + 10, tensor_name="out")
    rendezvous.send(A, 1)

    time_out(graph, rendezvous, receive(graph, "b"), forward)

    assert (queued(rendezvous, "a"), queued(rendezvous, "out")) == ([], [11])


def test_a_loop_that_times_out_puts_back_only_what_it_has_not_answered(rendezvous):
    def body(i):
        i.graph.add("Send", receive(i.graph, "a") + receive(i.graph, "b"), tensor_name="out")
        return i + 1

    graph = Graph()
    loop = graph.while_loop(lambda i: i < 9, body, [0])
    for value in range(4):
        rendezvous.send(A, value)
    rendezvous.send(B, 10), rendezvous.send(B, 20)

    time_out(graph, rendezvous, loop)

    assert [queued(rendezvous, name) for name in ("out", "a", "b")] == [[10, 21], [2, 3], []]
    assert all(type(item) is int for item in rendezvous._held)


@pytest.mark.parametrize("bad", ["text", [1, 2, 3]])
def test_only_the_message_that_fails_a_run_is_consumed(rendezvous, bad):
    graph = Graph()
    fetches = [receive(graph, "a"), receive(graph, "b") + np.int32([1, 2])]
    rendezvous.send(A, 1), rendezvous.send(B, bad)

    with pytest.raises(InvalidArgumentError):
        Session(graph, rendezvous=rendezvous).run(fetches)

    assert (queued(rendezvous, "a"), queued(rendezvous, "b")) == ([1], [])


def test_a_message_that_is_put_back_goes_to_a_receiver_who_came_meanwhile(rendezvous):
    def come():
        rendezvous.recv_async(A, lambda error, value, is_dead: got.append(value))

    graph, got = Graph(), []
    rendezvous.send(A, 1)

    time_out(graph, rendezvous, receive(graph, "a") + receive(graph, "b"), (), come)

    assert got == [1]


@pytest.mark.parametrize("sent", [[], [1, 2]])
def test_an_interrupted_recv_leaves_the_queue_and_takes_nothing(rendezvous, sent):
    def send_and_raise(*arguments):
        for value in sent:
            rendezvous.send(A, value)
        raise KeyboardInterrupt

    def interrupt():
        while not cancellation._waiting:
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGVTALRM)

    cancellation, interrupter = Cancellation(), threading.Thread(target=interrupt)
    interrupter.start()
    with handling(send_and_raise), pytest.raises(KeyboardInterrupt):
        rendezvous.recv(A, cancellation=cancellation)
    interrupter.join()
    rendezvous.send(A, 3)

    assert queued(rendezvous, "a") == [*sent, 3]


@pytest.mark.parametrize("way", ["recv", "run", "run with a timeout"])
def test_ctrl_c_at_any_instant_loses_no_message(rendezvous, way):
    graph, got, numbers = Graph(), [], itertools.count()
    node, run = receive(graph, "a"), Session(graph, rendezvous=rendezvous).run
    take = {
        "recv": lambda: rendezvous.recv(A)[0],
        "run": lambda: run(node),
        "run with a timeout": lambda: run(node, timeout=600),
    }[way]
    for _ in range(4):  # compiles
        rendezvous.send(A, next(numbers))
        got.append(take())

    def take_until_interrupted():  # on Python 3.13, a signal at a loop's jump escapes its `with`
        signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4)
        while len(got) < sent:
            got.append(take())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    sent = len(got)
    with handling(signal.default_int_handler):
        for _ in range(15):
            for _ in range(len(got) + 100_000 - sent):
                rendezvous.send(A, next(numbers))
            sent = len(got) + 100_000
            with contextlib.suppress(KeyboardInterrupt):
                take_until_interrupted()
    got.append(rendezvous.recv(A, timeout=0).value)

    assert np.array_equal(got, np.arange(len(got)))


@pytest.mark.parametrize("has_run", [False, True])
def test_ctrl_c_is_not_swallowed_in_any_function_that_a_run_calls(has_run):
    graph = Graph()
    fetch, send = receive(graph, "a") + 1, graph.add("Send", 1, tensor_name="a")

    def interrupt(frame, event, argument):
        # Python itself raises a signal only where a function starts, not where a generator ends.
        if event == "call" and frame.f_lasti <= 8 and next(calls) == doomed:
            raise KeyboardInterrupt

    for doomed in itertools.count():
        call, calls = Executor(graph, [fetch], targets=[send]), itertools.count()
        if has_run or not doomed:
            call.repeat(1)
        try:
            gc.disable()  # it would run the finalisers of other tests' objects
            sys.setprofile(interrupt)
            call.repeat(1)
        except KeyboardInterrupt:
            continue
        finally:
            sys.setprofile(None)
            gc.enable()
        break

    assert next(calls) == doomed > 3


@pytest.mark.parametrize("in_a_loop", [True, False])
def test_time_in_callbacks_counts_towards_a_timeout(rendezvous, in_a_loop):
    def consume(error, value, is_dead):
        if error is None:
            got.append(value)
            time.sleep(0.011)
            rendezvous.recv_async(A, consume)

    def body(i):
        return i.graph.add("Identity", i + 1, after=i.graph.add("Send", i, tensor_name="a"))

    graph, got = Graph(), []
    if in_a_loop:
        graph.while_loop(lambda i: i < 50, body, [0])
    else:
        graph.add_many("Send", [graph.constant(1).index] * 50, tensor_name="a")
    rendezvous.recv_async(A, consume)

    with pytest.raises(DeadlineExceededError):
        Executor(graph, prune=False, rendezvous=rendezvous)(timeout=0.02)

    assert len(got) <= 3


def test_a_forked_child_can_use_a_rendezvous_that_other_threads_were_using(rendezvous):
    def body(i):
        send = i.graph.add("Send", i, tensor_name="b")
        return i.graph.add("Recv", tensor_type=np.int32, tensor_name="b", after=send)

    def until_aborted(call, *arguments):
        with contextlib.suppress(KeyError):
            call(*arguments)

    graph, cancellation = Graph(), Cancellation()
    busy = Executor(graph, [graph.while_loop(lambda i: i < 1, body, [0])], rendezvous=rendezvous)
    with pytest.raises(DeadlineExceededError):
        busy(timeout=0.001)  # compiles
    works = [(busy,), (rendezvous.recv, A, None, cancellation)]
    threads = [threading.Thread(target=until_aborted, args=work) for work in works]
    for thread in threads:
        thread.start()
    while not cancellation._waiting:
        time.sleep(0.001)

    statuses = []
    for _ in range(10):
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if not child:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                rendezvous.send(A, 7)  # the thread that waited for it is not here
                os._exit(rendezvous.recv(A, timeout=0).value)
            finally:
                os._exit(1)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    rendezvous.abort(KeyError())
    for thread in threads:
        thread.join()

    assert statuses == [7] * 10
