"""`Rendezvous`: the queues as Python sees them, between threads of one process."""

import functools
import math
import numbers
import os
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn, Self

from flowkernels._native import cpython as py
from flowkernels._native.records import serve_method
from flowkernels.errors import CancelledError, DeadlineExceededError, InvalidArgumentError
from flowkernels.rendezvous import entries, messages, table
from flowkernels.rendezvous.cancellation import Cancellation, call_all
from flowkernels.rendezvous.keys import ParsedKey
from flowkernels.rendezvous.messages import Message
from flowkernels.rendezvous.table import ABORTED, CANCELLED, EMPTY

Callback = Callable[[BaseException | None, Any, bool], object]

# The memory of each rendezvous that has not been deleted, by its address.
_OPEN_TABLES: dict[int, table.Words] = {}


class Rendezvous:
    """One first-in, first-out queue per key. Any thread may call any method."""

    __slots__ = ("__dict__", "__weakref__", "_table")  # `entries` reads the last in place
    _table: int
    _words: table.Words
    _held: list[Any]
    _aborts: list[tuple[BaseException, TracebackType | None]]
    _builtins: entries.Builtins
    _receive: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # Not in `__init__`, which a subclass may skip or repeat.
        self = super().__new__(cls)
        self._builtins = _load()
        self._receive = self._builtins.receive
        self._aborts = []  # of racing ones, the first counts
        self._held = []
        # `__del__` only closes the table. Other finalisers may still use it, so its memory stays.
        self._words, self._table = table.create(messages.HELD_WORDS)
        messages.start_holding(self._words, self._held)
        _OPEN_TABLES[self._table] = self._words
        return self

    def __init__(self) -> None:
        """Start with no queues."""

    def send(self, key: ParsedKey, value: Any, is_dead: bool = False) -> None:
        """Pass `value` itself, never a copy. Never blocks; a waiting callback runs in this call."""
        Rendezvous.send(self, key, value, is_dead)  # the compiled method, which takes no keywords

    def recv_async(
        self, key: ParsedKey, callback: Callback, cancellation: Cancellation | None = None
    ) -> None:
        """Call `callback(error, value, is_dead)` exactly once; `error` is None on success.

        It runs now if a message is there, and else on the thread that sends, cancels or aborts.
        """
        if not callable(callback):
            raise InvalidArgumentError(f"callback must be callable, not {callback!r}")
        if cancellation is None:
            self._builtins.enqueue(self, key, callback)
        elif isinstance(cancellation, Cancellation):
            self._enqueue_cancellable(key, callback, cancellation)
        else:
            _refuse(key, cancellation)

    def recv(
        self, key: ParsedKey, timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> Message:
        """Wait for the key's oldest message, for at most `timeout` seconds.

        A receive that times out, is cancelled or is interrupted takes no message.
        """
        # No call may follow, or Ctrl-C could strike while this holds the message.
        return self._receive[self._table, key, timeout, cancellation, self]  # type: ignore[no-any-return]

    def abort(self, error: BaseException) -> None:
        """Drop the messages, and fail the waiting receivers and all later calls with `error`."""
        if not isinstance(error, BaseException):
            raise InvalidArgumentError(f"abort needs an exception, not {error!r}")
        self._aborts.append((error, error.__traceback__))
        self._close()

    def __del__(self, open_tables: dict[int, table.Words] = _OPEN_TABLES) -> None:
        # The module's globals may be gone at exit.
        if open_tables.pop(getattr(self, "_table", 0), None) is not None:
            self._close()

    def __reduce__(self) -> Any:
        raise TypeError("a Rendezvous cannot be copied or pickled: share the one object")

    def _close(self) -> None:
        callbacks: list[Callback] = []
        self._builtins.drain(self._table, callbacks)
        if callbacks:
            call_all(
                functools.partial(_fail_callback, self, ABORTED, None, each) for each in callbacks
            )

    def _clear(self) -> None:
        """Drop the messages, while nobody else uses this rendezvous."""
        self._close()
        table.reopen(self._words)

    def _enqueue_cancellable(
        self, key: ParsedKey, callback: Callback, cancellation: Cancellation
    ) -> None:
        token, finished = object(), False

        def finish(*outcome: Any) -> None:
            nonlocal finished
            finished = True
            cancellation._forget(token)
            callback(*outcome)

        def withdraw() -> None:
            rendezvous = owner()
            if rendezvous is not None and builtins.withdraw(rendezvous, key, finish, ticket):
                _fail_callback(rendezvous, CANCELLED, key, finish)

        # A cancellation must not keep the rendezvous alive.
        owner, builtins = weakref.ref(self), self._builtins
        if ticket := builtins.enqueue(self, key, finish):
            cancellation._register(token, withdraw)
            if finished:  # a sender came before the registration
                cancellation._forget(token)

    def _error_of(self, outcome: int, key: Any = None, timeout: Any = None) -> BaseException:
        if outcome == ABORTED and self._aborts:
            # Each raise adds its frames to the traceback, and with them the refused values.
            error, traceback = self._aborts[0]
            return error.with_traceback(traceback)
        if outcome == ABORTED:
            return CancelledError("the rendezvous was deleted")
        if outcome == CANCELLED:
            return CancelledError(f"the receive of {key.name!r} was cancelled")
        if outcome == EMPTY:
            return DeadlineExceededError(f"nothing was sent as {key.name!r} in {timeout} s")
        return MemoryError("no memory to queue one more item")


def _refuse(key: object, cancellation: object, *unused: object) -> NoReturn:
    if not isinstance(cancellation, Cancellation | None):
        raise InvalidArgumentError(f"cancellation must be a Cancellation, not {cancellation!r}")
    raise InvalidArgumentError(f"the key must come from parse_key, not be {key!r}")


def _seconds(timeout: Any, *unused: object) -> float:
    is_number = isinstance(timeout, numbers.Real)
    if not (is_number and timeout >= 0):
        raise InvalidArgumentError(f"timeout must be None or at least 0, not {timeout!r}")
    return float(timeout if timeout < 1 << 40 else math.inf)


def _raise_outcome(rendezvous: Rendezvous, outcome: int, key: Any, timeout: Any) -> NoReturn:
    raise rendezvous._error_of(outcome, key, timeout)


def _fail_callback(rendezvous: Rendezvous, outcome: int, key: Any, callback: Callback) -> None:
    callback(rendezvous._error_of(outcome, key), None, False)


for _function in (_refuse, _seconds, _raise_outcome, _fail_callback):
    py.export_constant(_function.__name__.removeprefix("_"), _function)
py.export_constant("Cancellation", Cancellation)
serve_method(Rendezvous, "send", entries.send)
serve_method(Rendezvous, "recv_async", entries.recv_async)


def _forget_other_threads() -> None:
    for address in list(_OPEN_TABLES):
        table.forget_other_threads(address)


@functools.cache
def _load() -> entries.Builtins:
    """Compile all now. A finaliser may use a rendezvous, and may come in mid-compilation."""
    _ = Rendezvous.send, Rendezvous.recv_async
    table.guard_forks()
    os.register_at_fork(after_in_child=_forget_other_threads)
    return entries.load_builtins()
