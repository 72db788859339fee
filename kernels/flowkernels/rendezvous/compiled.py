"""A rendezvous of byte buffers for compiled code: no call here needs the GIL.

Its table comes from `table.create`, and is for these functions alone. Each returns an outcome from
`table`. A message's payload is (owner, address, size, is_dead) and holds one reference to its
buffer; a waiter's is (callback, context, 0, 0).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from flowkernels._compile import inlined, kernel
from flowkernels._native.memory import address_of, as_bytes
from flowkernels.rendezvous.table import (
    ABORTED,
    EMPTY,
    MATCHED,
    MESSAGE,
    OUT_OF_MEMORY,
    POLL,
    QUEUED,
    WAITER,
    Key,
    Payload,
    close_and_pop,
    exchange,
    words,
)

CALLBACK = "void(int64, int64, int64, int64, int64, int64)"
"""The signature of a `numba.cfunc` `f(context, outcome, owner, address, size, is_dead)`.

It must take over the reference with `as_bytes(owner, address, size)`, exactly once.
"""

_CALLBACK_ARGUMENTS = 6
_NOTHING = (0, 0, 0, 0)
# Stands for the callback of a thread that sleeps in `recv`. Its context is a mailbox.
_SLEEPER = 0
_BELL, _OUTCOME, _LETTER = range(3)

# Python's own locks sleep properly on every system, and work without the GIL.
_new_lock = types.ExternalFunction("PyThread_allocate_lock", types.int64())
_acquire = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.int64, types.int32))
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))
_free_lock = types.ExternalFunction("PyThread_free_lock", types.void(types.int64))


@intrinsic
def _take_reference(typing_context: Any, buffer: Any) -> Any:
    if buffer != types.uint8[::1]:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Not numba's incref, which it would cancel against a later release by the sender.
        owner = context.make_array(buffer)(context, builder, arguments[0]).meminfo
        with builder.if_then(cgutils.is_not_null(builder, owner), likely=True):
            references = builder.bitcast(owner, cgutils.intp_t.as_pointer())
            builder.atomic_rmw("add", references, cgutils.intp_t(1), "monotonic")
        return builder.ptrtoint(owner, cgutils.intp_t)

    return types.int64(buffer), generate


@intrinsic
def _call(typing_context: Any, callback: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.intp_t] * _CALLBACK_ARGUMENTS)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        builder.call(function, cgutils.unpack_tuple(builder, arguments[1]))

    return types.void(types.int64, types.UniTuple(types.int64, _CALLBACK_ARGUMENTS)), generate


# Constants are passed through `int`, or numba would compile the callee again for each value.


@kernel
def send(table: int, key: Key, buffer: NDArray[np.uint8], is_dead: bool) -> int:
    """Share `buffer` with the oldest waiter, whose callback runs now, or with a later receiver."""
    message = (_take_reference(buffer), address_of(buffer), buffer.size, int(is_dead))
    outcome, waiter = exchange(table, key, int(MESSAGE), message)
    if outcome == MATCHED:
        _deliver(waiter, outcome, message)
    elif outcome != QUEUED:
        as_bytes(message[0], message[1], message[2])
    return outcome


@kernel
def recv_async(table: int, key: Key, callback: int, context: int) -> None:
    """Call the `CALLBACK` at that address once, now or on the thread that sends or aborts."""
    waiter = (callback, context, 0, 0)
    outcome, message = exchange(table, key, int(WAITER), waiter)
    if outcome != QUEUED:
        _deliver(waiter, outcome, message if outcome == MATCHED else _NOTHING)


@kernel
def recv(table: int, key: Key) -> tuple[int, NDArray[np.uint8], bool]:
    """Sleep until a message is there: the outcome, its buffer and whether it is dead."""
    outcome, message = exchange(table, key, int(POLL), _NOTHING)
    if outcome == EMPTY:
        outcome, message = _sleep(table, key)
    return outcome, as_bytes(message[0], message[1], message[2]), message[3] != 0


@kernel
def abort(table: int) -> None:
    """Drop the messages, and fail the waiters and all later calls with ABORTED."""
    while True:
        kind, payload = close_and_pop(table)
        if kind == MESSAGE:
            as_bytes(payload[0], payload[1], payload[2])
        elif kind == WAITER:
            _deliver(payload, int(ABORTED), _NOTHING)
        else:
            return


@inlined
def _deliver(waiter: Payload, outcome: int, message: Payload) -> None:
    if waiter[0] == _SLEEPER:
        mailbox = words(waiter[1])
        mailbox[_OUTCOME] = outcome
        for index in range(4):
            mailbox[_LETTER + index] = message[index]
        _release(mailbox[_BELL])
    else:
        _call(waiter[0], (waiter[1], outcome, message[0], message[1], message[2], message[3]))


@kernel
def _sleep(table: int, key: Key) -> tuple[int, Payload]:
    mailbox = np.zeros(_LETTER + 4, np.int64)
    bell = mailbox[_BELL] = _new_lock()
    if not bell:
        return OUT_OF_MEMORY, _NOTHING
    _acquire(bell, 1)
    recv_async(table, key, int(_SLEEPER), address_of(mailbox))
    _acquire(bell, 1)  # until `_deliver` releases it
    _release(bell)
    _free_lock(bell)
    letter = mailbox[_LETTER:]
    return mailbox[_OUTCOME], (letter[0], letter[1], letter[2], letter[3])
