"""The rendezvous for Python objects, between threads of one process."""

import functools
import itertools
import numbers
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from flowkernels.errors import CancelledError, DeadlineExceededError, InvalidArgumentError
from flowkernels.rendezvous import table
from flowkernels.rendezvous.cancellation import Cancellation, call_all
from flowkernels.rendezvous.keys import ParsedKey

Callback = Callable[[BaseException | None, Any, bool], object]

# The table holds tickets, and each rendezvous keeps the objects that they stand for.
_tickets = itertools.count(1)
_FOREVER = threading.TIMEOUT_MAX


class Message(NamedTuple):
    value: Any
    is_dead: bool


class _Waiter(NamedTuple):
    ticket: int
    callback: Callback
    cancellation: Cancellation | None

    def finish(self, error: BaseException | None, value: Any = None, is_dead: bool = False) -> None:
        if self.cancellation is not None:
            self.cancellation._forget(self.ticket)
        self.callback(error, value, is_dead)


class Rendezvous:
    """One first-in, first-out queue per key. Any thread may call any method."""

    _table = 0

    def __init__(self) -> None:
        self._messages: dict[int, tuple[Any, bool]] = {}
        self._waiters: dict[int, _Waiter] = {}
        self._errors: list[BaseException] = []  # of racing aborts, the first counts
        self._destroy = _loaded_destroy()
        self._table = table.create()

    def send(self, key: ParsedKey, value: Any, is_dead: bool = False) -> None:
        """Pass `value` itself, never a copy. Never blocks; a waiting callback runs in this call."""
        fingerprint, ticket = _fingerprint(key), next(_tickets)
        self._messages[ticket] = value, is_dead
        outcome, payload = table.exchange(
            self._table, fingerprint, table.MESSAGE, (ticket, 0, 0, 0)
        )
        if outcome == table.QUEUED:
            return
        del self._messages[ticket]
        if outcome != table.MATCHED:
            raise self._error_of(outcome)
        self._waiters.pop(payload[0]).finish(None, value, is_dead)

    def recv_async(
        self, key: ParsedKey, callback: Callback, cancellation: Cancellation | None = None
    ) -> None:
        """Call `callback(error, value, is_dead)` exactly once; `error` is None on success.

        It runs now if a message is there, and else on the thread that sends, cancels or aborts.
        """
        if not callable(callback):
            raise InvalidArgumentError(f"callback must be callable, not {callback!r}")
        self._await(key, _Waiter(next(_tickets), callback, cancellation))

    def recv(
        self, key: ParsedKey, timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> Message:
        """Wait for the key's oldest message, for at most `timeout` seconds.

        A receive that times out, is cancelled or is interrupted leaves the queue.
        """
        if timeout is not None and (not isinstance(timeout, numbers.Real) or not timeout >= 0):
            raise InvalidArgumentError(f"timeout must be None or at least 0, not {timeout!r}")
        bell = threading.Lock()
        bell.acquire()
        letter: list[Any] = []

        def ring(*outcome: Any) -> None:
            letter.extend(outcome)
            bell.release()

        waiter = _Waiter(next(_tickets), ring, cancellation)
        self._await(key, waiter)
        if not letter:
            try:
                in_time = bell.acquire(
                    timeout=-1 if timeout is None else float(min(timeout, _FOREVER))
                )
            except BaseException as interruption:
                self._withdraw(key, waiter.ticket, interruption)
                raise
            if not in_time:
                late = DeadlineExceededError(f"nothing was sent as {key.name!r} in {timeout} s")
                self._withdraw(key, waiter.ticket, late)
                bell.acquire()  # rung by the withdrawal, or by a sender that just beat it
        error, value, is_dead = letter
        if error is not None:
            raise error
        return Message(value, is_dead)

    def abort(self, error: BaseException) -> None:
        """Drop the messages, and fail the waiting receivers and all later calls with `error`."""
        if not isinstance(error, BaseException):
            raise InvalidArgumentError(f"abort needs an exception, not {error!r}")
        self._errors.append(error)
        waiters = []
        while (item := table.close_and_pop(self._table))[0] != table.POLL:
            kind, (ticket, *_) = item
            if kind == table.MESSAGE:
                del self._messages[ticket]
            else:
                waiters.append(self._waiters.pop(ticket))
        call_all(functools.partial(waiter.finish, self._errors[0]) for waiter in waiters)

    def __del__(self) -> None:
        if self._table:
            self._destroy(self._table)
            if self._waiters:
                error = CancelledError("the rendezvous was deleted")
                call_all([functools.partial(each.finish, error) for each in self._waiters.values()])

    def __reduce__(self) -> Any:
        raise TypeError("a Rendezvous cannot be copied or pickled: share the one object")

    def _await(self, key: ParsedKey, waiter: _Waiter) -> None:
        fingerprint, ticket, cancellation = _fingerprint(key), waiter.ticket, waiter.cancellation
        if cancellation is not None and not isinstance(cancellation, Cancellation):
            raise InvalidArgumentError(f"cancellation must be a Cancellation, not {cancellation!r}")
        self._waiters[ticket] = waiter
        outcome, payload = table.exchange(self._table, fingerprint, table.WAITER, (ticket, 0, 0, 0))
        if outcome != table.QUEUED:
            del self._waiters[ticket]
            if outcome == table.MATCHED:
                waiter.finish(None, *self._messages.pop(payload[0]))
            else:
                waiter.finish(self._error_of(outcome))
        elif cancellation is not None:
            error = CancelledError(f"the receive of {key.name!r} was cancelled")
            owner = weakref.ref(self)  # a cancellation must not keep the rendezvous alive

            def withdraw() -> None:
                if (rendezvous := owner()) is not None:
                    rendezvous._withdraw(key, ticket, error)

            cancellation._register(ticket, withdraw)
            if ticket not in self._waiters:  # a sender came before the registration
                cancellation._forget(ticket)

    def _withdraw(self, key: ParsedKey, ticket: int, error: BaseException) -> None:
        if table.withdraw(self._table, key.fingerprint, ticket):
            self._waiters.pop(ticket).finish(error)

    def _error_of(self, outcome: int) -> BaseException:
        if outcome == table.ABORTED:
            return self._errors[0]
        return MemoryError("no memory to queue one more item")


def _fingerprint(key: ParsedKey) -> tuple[int, int]:
    if not isinstance(key, ParsedKey):
        raise InvalidArgumentError(f"the key must come from parse_key, not be {key!r}")
    return key.fingerprint


@functools.cache
def _loaded_destroy() -> Callable[[int], None]:
    """`table.destroy`, compiled now: the garbage collector may call it in mid-compilation."""
    table.destroy(table.create())
    return table.destroy
