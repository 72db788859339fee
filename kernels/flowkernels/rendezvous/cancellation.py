"""A switch that withdraws the receives that were started with it."""

import ctypes
import threading
from collections.abc import Callable, Iterable

from flowkernels._compile import inlined_subroutine, kernel, subroutine
from flowkernels._native import bell
from flowkernels._native.memory import load, lock, store, unlock
from flowkernels.rendezvous.table import Key, withdraw

# The words that compiled receivers see, and those of one that waits: a bell, and then its place.
_LOCK, _CANCELLED, _FIRST, _WORDS = range(4)
_NEXT, _TABLE, _KEY_HIGH, _KEY_LOW, LISTENER_WORDS = range(bell.BELL_WORDS, bell.BELL_WORDS + 5)


class Cancellation:
    """Pass it to any number of receives, on any rendezvous; `cancel` fails those that wait."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finaliser may come back here on the same thread
        self._cancelled = False
        self._actions: dict[int, Callable[[], object]] = {}
        self._words: ctypes.Array[ctypes.c_int64] | None = None

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        """Fail the waiting receives, and later ones that would have to wait."""
        with self._lock:
            self._cancelled = True
            actions, self._actions = self._actions, {}
        if self._words is not None:
            _cancel_listeners(ctypes.addressof(self._words))
        call_all(actions.values())

    def _address(self) -> int:
        """Return what `compiled.recv` takes. It is valid while this object lives."""
        with self._lock:
            if self._words is None:
                self._words = (ctypes.c_int64 * _WORDS)()
                self._words[_CANCELLED] = self._cancelled
            return ctypes.addressof(self._words)

    def _register(self, ticket: int, action: Callable[[], object]) -> None:
        with self._lock:
            if not self._cancelled:
                self._actions[ticket] = action
                return
        action()

    def _forget(self, ticket: int) -> None:
        with self._lock:
            self._actions.pop(ticket, None)


@inlined_subroutine
def _interrupt(listener: int) -> None:
    key = load(listener, _KEY_HIGH), load(listener, _KEY_LOW)
    if withdraw(load(listener, _TABLE), key, listener):  # else a sender has it, and will ring
        bell.ring(listener)


@subroutine
def listen(cancellation: int, listener: int, table: int, key: Key) -> None:
    """Have a queued waiter withdrawn and its bell rung on cancellation, until `stop_listening`."""
    store(listener, _TABLE, table)
    store(listener, _KEY_HIGH, key[0])
    store(listener, _KEY_LOW, key[1])
    lock(cancellation, _LOCK)
    store(listener, _NEXT, load(cancellation, _FIRST))
    store(cancellation, _FIRST, listener)
    if load(cancellation, _CANCELLED):
        _interrupt(listener)
    unlock(cancellation, _LOCK)


@subroutine
def stop_listening(cancellation: int, listener: int) -> None:
    lock(cancellation, _LOCK)
    previous, link = cancellation, _FIRST
    while load(previous, link) != listener:
        previous, link = load(previous, link), _NEXT
    store(previous, link, load(listener, _NEXT))
    unlock(cancellation, _LOCK)


@kernel
def _cancel_listeners(cancellation: int) -> None:
    lock(cancellation, _LOCK)  # so no listener can leave, nor its table be destroyed
    store(cancellation, _CANCELLED, 1)
    listener = load(cancellation, _FIRST)
    while listener:
        _interrupt(listener)
        listener = load(listener, _NEXT)
    unlock(cancellation, _LOCK)


def call_all(actions: Iterable[Callable[[], object]]) -> None:
    """Run every action, so that one that raises strands no receiver, then raise the first error."""
    errors = []
    for action in actions:
        try:
            action()
        except BaseException as error:
            errors.append(error)
    if errors:
        raise errors[0]
