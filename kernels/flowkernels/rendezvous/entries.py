"""The compiled bodies of `Rendezvous`'s calls. All start with the GIL; see `_native.cpython`.

Each serves what is well formed, and leaves the wording of errors to `local`, through the functions
that it exports as constants.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import bell
from flowkernels._native import cpython as py
from flowkernels._native.memory import (
    WORD_BYTES,
    export,
    exported_address,
    load,
    stack_buffer,
    store,
)
from flowkernels._native.records import member
from flowkernels.rendezvous import compiled, messages
from flowkernels.rendezvous import table as queues
from flowkernels.rendezvous.compiled import LETTER, MAILBOX_WORDS, NOTHING, OUTCOME
from flowkernels.rendezvous.keys import ParsedKey
from flowkernels.rendezvous.table import (
    CANCELLED,
    EMPTY,
    MATCHED,
    MESSAGE,
    OUT_OF_MEMORY,
    POLL,
    QUEUED,
    RAISED,
    Key,
    Payload,
)

# The items of a request to `_receive`. The last keeps the first alive.
_TABLE, _KEY, _TIMEOUT, _CANCELLATION, _RENDEZVOUS = range(5)
_FINGERPRINT = ParsedKey._fields.index("fingerprint")
_FOUR_WORDS = 4 * WORD_BYTES
_NEVER_NS = 1 << 62
# A signal that comes just before a sleep, or to another thread, does not end it. So a waiter wakes
# to look for one, soon at first and then less often.
_FIRST_NAP_US, _LONGEST_NAP_US = 16_000, 1_000_000

# A thread that asks for a held GIL sleeps, and takes tens of microseconds to wake. A sender is
# usually about to wait in turn, so the receiver gives it this long to let go first.
_HANDOVER_NS = 5000
_sender_has_gil = ctypes.c_int64()
py.keep_forever(_sender_has_gil)
export("flowkernels_sender_has_gil", ctypes.addressof(_sender_has_gil))

py.export_names("_waiting")
_is_subclass = py.c_api("PyType_IsSubtype", types.int32, types.int64, types.int64)
_is_callable = py.c_api("PyCallable_Check", types.int32, types.int64)


@subroutine
def _call(function: int, first: int, second: int, third: int, fourth: int) -> int:
    arguments = stack_buffer(_FOUR_WORDS)
    store(arguments, 0, first)
    store(arguments, 1, second)
    store(arguments, 2, third)
    store(arguments, 3, fourth)
    result: int = py.call_with_keywords(function, arguments, 4, 0)
    return result


@subroutine
def _fail(function: int, rendezvous: int, outcome: int, key: int, detail: int) -> int:
    """Pass an outcome to a Python function, unless an exception is set already."""
    number = 0 if outcome == RAISED else py.new_int(outcome)
    result = _call(function, rendezvous, number, key, detail) if number else 0
    py.decref(number)
    return result


@subroutine
def _refuse(key: int, cancellation: int) -> int:
    py.clear_error()
    return _call(py.constant("refuse"), key, cancellation, key, key)


@inlined_subroutine
def _key_of(parsed: int) -> tuple[bool, Key]:
    """Return whether the object is a `ParsedKey`, and its fingerprint."""
    kind, expected = py.type_of(parsed), py.constant("ParsedKey")
    is_key = kind == expected or _is_subclass(kind, expected)
    words = py.tuple_item(parsed, _FINGERPRINT) if is_key else 0
    low = py.tuple_item(words, 1) if words else 0
    if not low:
        return False, (0, 0)
    key = py.int_value(py.tuple_item(words, 0)), py.int_value(low)
    return (key[0] != -1 and key[1] != -1) or not py.error_occurred(), key


@inlined_subroutine
def _table_of(rendezvous: int) -> int:
    table: int = py.int_value(member(rendezvous, 0))  # its one slot
    return table


def send(rendezvous: int, arguments: int, count: int, keywords: int) -> int:
    if keywords or not 2 <= count <= 3:
        return py.call_method(
            py.constant("Rendezvous.send"), rendezvous, arguments, count, keywords
        )
    none, parsed, value = py.constant("None"), load(arguments, 0), load(arguments, 1)
    is_dead = load(arguments, 2) if count == 3 else py.constant("False")
    valid, key = _key_of(parsed)
    if not valid:
        return _refuse(parsed, none)
    table = _table_of(rendezvous)
    if table < 0:
        return 0
    held = messages.held_by(table)
    waiter = queues.pop_waiter(table, key, held)
    if waiter:  # a Python callback, for which the message needs no ticket
        outcome = compiled.call_back(held, waiter, value, is_dead)
    else:
        pair = messages.new_pair(value, is_dead)
        ticket = messages.hold(held, pair) if pair else 0
        py.decref(pair)
        store(exported_address("flowkernels_sender_has_gil"), 0, 1)
        outcome = compiled.send(table, key, int(MESSAGE), (ticket, held, 0)) if ticket else RAISED
    if outcome <= QUEUED:
        return py.new_reference(none)
    return _fail(py.constant("raise_outcome"), rendezvous, outcome, parsed, none)


@subroutine
def _add_callback(rendezvous: int, parsed: int, callback: int) -> int:
    """Return the ticket under which it waits, 0 if it has run, or -1 with an exception."""
    valid, key = _key_of(parsed)
    if not valid:
        _refuse(parsed, py.constant("None"))
        return -1
    table = _table_of(rendezvous)
    held = messages.held_by(table)
    ticket = messages.hold(held, callback) if table > 0 else 0
    outcome = compiled.recv_async(table, key, (ticket, held, 0)) if ticket else RAISED
    if outcome <= QUEUED:
        return ticket if outcome == QUEUED else 0
    if outcome != RAISED:
        py.decref(messages.redeem(held, ticket))
    result = _fail(py.constant("fail_callback"), rendezvous, outcome, parsed, callback)
    py.decref(result)
    return 0 if result else -1


def recv_async(rendezvous: int, arguments: int, count: int, keywords: int) -> int:
    if keywords or count != 2 or not _is_callable(load(arguments, 1)):
        return py.call_method(
            py.constant("Rendezvous.recv_async"), rendezvous, arguments, count, keywords
        )
    failed = _add_callback(rendezvous, load(arguments, 0), load(arguments, 1)) < 0
    return 0 if failed else py.new_reference(py.constant("None"))


def _enqueue(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take `(rendezvous, key, callback)`. Return the callback's ticket, or 0 if it has run."""
    ticket = _add_callback(load(arguments, 0), load(arguments, 1), load(arguments, 2))
    result: int = 0 if ticket < 0 else py.new_int(ticket)
    return result


def _withdraw(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take `(rendezvous, key, callback, ticket)`. Return whether the callback was still waiting."""
    table, ticket = _table_of(load(arguments, 0)), py.int_value(load(arguments, 3))
    held, key = messages.held_by(table), _key_of(load(arguments, 1))[1]
    # Tickets are used again.
    if messages.borrow(held, ticket) != load(arguments, 2) or not queues.withdraw(
        table, key, ticket
    ):
        return py.new_reference(py.constant("False"))
    py.decref(messages.redeem(held, ticket))
    return py.new_reference(py.constant("True"))


@inlined_subroutine
def _sleep_until(mailbox: int, deadline_ns: int, thread: int) -> tuple[bool, bool]:
    """Wait without the GIL. Return whether the bell rang, and whether a signal's handler raised."""
    nap_us = _FIRST_NAP_US
    while True:
        left_ns = deadline_ns - bell.now_ns()
        if left_ns <= 0:
            return False, False
        if bell.sleep(mailbox, min(left_ns // 1000 + 1, nap_us)):
            return True, False
        py.acquire_gil(thread)
        raised = py.check_signals() != 0
        py.release_gil()
        if raised:
            return False, True
        nap_us = min(2 * nap_us, _LONGEST_NAP_US)


@inlined_subroutine
def _await_mail(table: int, key: Key, mailbox: int, timeout_ns: int) -> tuple[int, Payload]:
    deadline_ns = bell.now_ns() + timeout_ns
    store(mailbox, OUTCOME, EMPTY)
    raised = False
    if compiled.recv_async(table, key, (mailbox, 0, 0)) == QUEUED:
        sender_has_gil, thread = exported_address("flowkernels_sender_has_gil"), py.release_gil()
        store(sender_has_gil, 0, 0)
        rung = bell.spin(mailbox)
        if not rung:
            rung, raised = _sleep_until(mailbox, deadline_ns, thread)
        if not rung and not queues.withdraw(table, key, mailbox):
            bell.wait(mailbox)  # somebody has just taken it from the queue, and will ring
        bell.watch(sender_has_gil, 0, int(_HANDOVER_NS))
        py.acquire_gil(thread)
    outcome = load(mailbox, OUTCOME)
    message = load(mailbox, LETTER), load(mailbox, LETTER + 1), load(mailbox, LETTER + 2)
    if raised and outcome == MATCHED:
        compiled.put_back(table, key, message)
    return RAISED if raised else outcome, message


@subroutine
def _wait(table: int, key: Key, request: int, timeout_ns: int) -> tuple[int, Payload]:
    none = py.constant("None")
    cancellation, waiting = py.tuple_item(request, _CANCELLATION), 0
    if cancellation != none:
        waiting = py.get_attribute(cancellation, py.constant("'_waiting'"))
        if not waiting or waiting == none:
            py.decref(waiting)
            return CANCELLED if waiting else RAISED, NOTHING
    if not timeout_ns:
        py.decref(waiting)
        return EMPTY, NOTHING
    # It is not on the stack, which goes when a daemon thread is stopped at exit.
    mailbox = queues.calloc(MAILBOX_WORDS, WORD_BYTES)
    name = py.new_int(mailbox) if waiting else 0
    if not mailbox or (waiting and (not name or py.set_dict_item(waiting, name, request))):
        outcome, message = RAISED if mailbox else OUT_OF_MEMORY, NOTHING
    else:
        outcome, message = _await_mail(table, key, mailbox, timeout_ns)
        if waiting:
            py.delete_dict_item(waiting, name)
        bell.silence(mailbox)
    queues.free(mailbox)
    py.decref(name)
    py.decref(waiting)
    return outcome, message


@inlined_subroutine
def _nanoseconds(timeout: int) -> int:
    """Return -1 if it is not a timeout, with an exception."""
    if timeout == py.constant("None"):
        return _NEVER_NS
    is_plain = py.has_type(timeout, py.constant("float")) or py.has_type(
        timeout, py.constant("int")
    )
    seconds = py.float_value(timeout) if is_plain else -1.0
    if not seconds >= 0:
        py.clear_error()
        checked = _call(py.constant("seconds"), timeout, timeout, timeout, timeout)
        if not checked:
            return -1
        seconds = py.float_value(checked)
        py.decref(checked)
    return int(min(1e9 * seconds, _NEVER_NS))


def _receive(unused: int, request: int) -> int:
    """Return the `Message` for `(table, key, timeout, cancellation, rendezvous)`."""
    table, parsed = py.int_value(py.tuple_item(request, _TABLE)), py.tuple_item(request, _KEY)
    valid, key = _key_of(parsed)
    cancellation = py.tuple_item(request, _CANCELLATION)
    if cancellation != py.constant("None"):
        valid = valid and _is_subclass(py.type_of(cancellation), py.constant("Cancellation")) != 0
    if not valid:
        return _refuse(parsed, cancellation)
    timeout = py.tuple_item(request, _TIMEOUT)
    timeout_ns = _nanoseconds(timeout)
    if timeout_ns < 0:
        return 0
    outcome, message = compiled.poll(table, key)
    if outcome == EMPTY:
        outcome, message = _wait(table, key, request, timeout_ns)
    if outcome == MATCHED:
        return messages.unpack(message)
    rendezvous = py.tuple_item(request, _RENDEZVOUS)
    return _fail(py.constant("raise_outcome"), rendezvous, outcome, parsed, timeout)


def _interrupt(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take a dictionary from mailboxes to their requests, and cancel those that still wait."""
    waiting, cursor = load(arguments, 0), stack_buffer(_FOUR_WORDS)
    store(cursor, 0, 0)
    while py.next_dict_item(waiting, cursor, cursor + WORD_BYTES, cursor + 2 * WORD_BYTES):
        mailbox, request = py.int_value(load(cursor, 1)), load(cursor, 2)
        table, parsed = py.int_value(py.tuple_item(request, _TABLE)), py.tuple_item(request, _KEY)
        if queues.withdraw(table, _key_of(parsed)[1], mailbox):
            store(mailbox, OUTCOME, CANCELLED)
            bell.ring(mailbox)
    return py.new_reference(py.constant("None"))


def _drain(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Take `(table, callbacks)`. Close and empty the table; its Python callbacks join the list."""
    table = py.int_value(load(arguments, 0))
    kind, payload = queues.close_and_pop(table)
    while kind != POLL:
        if kind == MESSAGE:
            messages.drop(payload)
        elif payload[1]:
            callback = messages.redeem(payload[1], payload[0])
            failed = not callback or py.append_to_list(load(arguments, 1), callback)
            py.decref(callback)
            if failed:
                return 0
        else:
            compiled.abort_waiter(payload)
        kind, payload = queues.close_and_pop(table)
    return py.new_reference(py.constant("None"))


class Builtins(NamedTuple):
    receive: Any
    enqueue: Callable[..., int]
    withdraw: Callable[..., bool]
    interrupt: Callable[[dict[int, Any]], None]
    drain: Callable[[int, list[Any]], None]


@functools.cache
def load_builtins() -> Builtins:
    functions = _enqueue, _withdraw, _interrupt, _drain
    builtins = (py.builtin(py.c_entry(each), like=each, bound=None) for each in functions)
    return Builtins(py.subscripted(_receive), *builtins)
