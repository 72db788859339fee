"""Sending and receiving in compiled code, on the table of a `Rendezvous`.

No call here needs the GIL, but each takes it to deal with a Python object or callback. A waiter is

    a Python callback     (ticket, held, 0)
    a compiled one        (context, 0, address of a `CALLBACK`)
    a thread in `recv`    (mailbox, 0, 0)
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import bell
from flowkernels._native import cpython as py
from flowkernels._native.memory import WORD_BYTES, load, stack_buffer, store
from flowkernels.rendezvous.messages import drop, redeem, unpack
from flowkernels.rendezvous.table import (
    ABORTED,
    CALLED_BACK,
    MATCHED,
    POLL,
    QUEUED,
    RAISED,
    RETURNED,
    WAITER,
    Key,
    Payload,
    exchange,
)

CALLBACK = "void(int64, int64, int64, int64, int64)"
"""The signature of `f(context, outcome, *message)`. It owns the message, and must not block."""

NOTHING = (0, 0, 0)
# A mailbox is a bell, and then these words.
OUTCOME, LETTER = range(bell.BELL_WORDS, bell.BELL_WORDS + 2)
MAILBOX_WORDS = LETTER + len(NOTHING)
_ARGUMENTS_BYTES = 3 * WORD_BYTES


@intrinsic
def _call(typing_context: Any, callback: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.intp_t] * 5)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        builder.call(function, cgutils.unpack_tuple(builder, arguments[1]))

    return types.void(types.int64, types.UniTuple(types.int64, 5)), generate


@subroutine
def call_back(held: int, ticket: int, value: int, is_dead: int) -> int:
    """Redeem a Python callback and give it a message, with the GIL. Both objects are borrowed."""
    callback, arguments = redeem(held, ticket), stack_buffer(_ARGUMENTS_BYTES)
    store(arguments, 0, py.constant("None"))
    store(arguments, 1, value)
    store(arguments, 2, is_dead)
    result = py.call_with_keywords(callback, arguments, 3, 0) if callback else 0
    py.decref(result)
    py.decref(callback)
    return CALLED_BACK if result else RAISED


@subroutine
def _call_python(waiter: Payload, message: Payload) -> int:
    gil = py.ensure_gil()
    pair, outcome = unpack(message), RAISED
    if pair:
        outcome = call_back(waiter[1], waiter[0], py.tuple_item(pair, 0), py.tuple_item(pair, 1))
    else:
        py.decref(redeem(waiter[1], waiter[0]))
    py.decref(pair)
    py.restore_gil(gil)
    return outcome


@subroutine
def _deliver(waiter: Payload, outcome: int, message: Payload) -> int:
    """Only a message is delivered to a Python callback from here; `Rendezvous` does the errors."""
    context, held, callback = waiter
    if held:
        return _call_python(waiter, message)
    if callback:
        _call(callback, (context, outcome, message[0], message[1], message[2]))
    else:
        store(context, OUTCOME, outcome)
        for index in range(len(NOTHING)):
            store(context, LETTER + index, message[index])
        bell.ring(context)
    return outcome


# Constants are passed through `int`, or numba would compile the callee again for each value.


@subroutine
def send(table: int, key: Key, kind: int, message: Payload) -> int:
    """Give the message to the oldest waiter, whose callback runs now, or to a later receiver."""
    outcome, waiter = exchange(table, key, kind, message)
    if outcome == MATCHED:
        return _deliver(waiter, outcome, message)
    if outcome != QUEUED:
        drop(message)
    return outcome


@subroutine
def put_back(table: int, key: Key, message: Payload) -> None:
    """Return a message whose receiver gave up, with the GIL. That one's exception stays set."""
    error = stack_buffer(_ARGUMENTS_BYTES)
    py.fetch_error(error, error + WORD_BYTES, error + 2 * WORD_BYTES)
    if send(table, key, int(RETURNED), message) == RAISED:
        py.report_error(0)  # a callback's, which has no sender to go to
    py.restore_error(load(error, 0), load(error, 1), load(error, 2))


@inlined_subroutine
def poll(table: int, key: Key) -> tuple[int, Payload]:
    """Return MATCHED and the oldest message, or else EMPTY or ABORTED."""
    return exchange(table, key, int(POLL), NOTHING)


@subroutine
def recv_async(table: int, key: Key, waiter: Payload) -> int:
    """Have the waiter served once, now or on the thread that sends or aborts."""
    outcome, message = exchange(table, key, int(WAITER), waiter)
    if outcome == MATCHED:
        return _deliver(waiter, outcome, message)
    if outcome != QUEUED and not waiter[1]:
        _deliver(waiter, outcome, NOTHING)
    return outcome


@inlined_subroutine
def abort_waiter(waiter: Payload) -> None:
    """Tell a thread or a compiled callback that its table has closed."""
    _deliver(waiter, int(ABORTED), NOTHING)
