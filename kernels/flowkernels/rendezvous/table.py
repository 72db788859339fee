"""The queues of one rendezvous: a locked hash table in raw memory, named by its address.

A queue holds only messages or only waiters, since an arrival of the other kind leaves with its
head. The heads are chained in the buckets, so an empty queue takes no memory. An item's payload is
three words. The first tells it from all others, and the second is 0 in a waiter that only its
own thread can serve.
"""

import ctypes
import itertools
from typing import Any, TypeAlias

from numba import types
from numba.extending import intrinsic

from flowkernels._compile import callback, inlined_subroutine, kernel, subroutine
from flowkernels._native.cpython import keep_forever
from flowkernels._native.memory import (
    WORD_BYTES,
    c_function,
    export,
    exported_address,
    lock,
    unlock,
)

Key = tuple[int, int]
Payload = tuple[int, int, int]
Words: TypeAlias = "ctypes.Array[ctypes.c_int64]"

# Kinds of arrival. A RETURNED message goes to the front of its queue. A POLL takes a message as a
# WAITER does, but never joins the queue.
MESSAGE, RETURNED, WAITER, POLL = range(4)
# What became of an arrival. RAISED means that Python code left an exception set.
MATCHED, CALLED_BACK, QUEUED, EMPTY, ABORTED, OUT_OF_MEMORY, CANCELLED, RAISED = range(8)

# The words of a table, and of an item. _TAIL and _CHAIN count only in the head of a queue.
_LOCK, _BUCKETS, _MASK, _QUEUES, _SPARE, _CLOSED, _DRAINED, _FIRST_BUCKETS = range(8)
_FIRST_MASK = 15
TABLE_WORDS = _FIRST_BUCKETS + _FIRST_MASK + 1
_CHAIN, _KEY_HIGH, _KEY_LOW, _KIND, _NEXT, _TAIL, _THREAD, _PAYLOAD = range(8)
_ITEM_WORDS = _PAYLOAD + 3

# Tables share a few locks, each on a cache line of its own, so that a fork can take them all.
_LOCK_COUNT, _LOCK_SPACING = 16, 8
_LOCKS = (ctypes.c_int64 * (_LOCK_COUNT * _LOCK_SPACING))()
keep_forever(_LOCKS)
export("flowkernels_table_locks", ctypes.addressof(_LOCKS))
_guard_calls = itertools.count()
_next_lock = itertools.cycle(range(0, len(_LOCKS), _LOCK_SPACING)).__next__

# Under tracemalloc Python's own allocator takes the GIL, whose holder may be waiting for our lock.
_libc = ctypes.CDLL(None)
calloc = c_function("flowkernels_libc_calloc", _libc.calloc, types.int64(types.int64, types.int64))
free = c_function("flowkernels_libc_free", _libc.free, types.void(types.int64))
_this_thread = c_function("flowkernels_this_thread", _libc.pthread_self, types.int64())


@intrinsic
def words(typing_context: Any, address: Any) -> Any:
    """The memory at `address` as 64-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), generate


@inlined_subroutine
def _lock(table: int) -> Any:
    lock(exported_address("flowkernels_table_locks"), words(table)[_LOCK])
    return words(table)


@inlined_subroutine
def _unlock(header: Any) -> None:
    unlock(exported_address("flowkernels_table_locks"), header[_LOCK])


def create(extra_words: int = 0) -> tuple[Words, int]:
    """Return a new table's memory, and its address. `close_and_pop` frees all that it grows."""
    header = (ctypes.c_int64 * (TABLE_WORDS + extra_words))()
    table = ctypes.addressof(header)
    header[_LOCK], header[_MASK] = _next_lock(), _FIRST_MASK
    header[_BUCKETS] = table + WORD_BYTES * _FIRST_BUCKETS
    return header, table


def reopen(header: Words) -> None:
    """Let a table that `close_and_pop` has emptied take arrivals again."""
    header[_CLOSED] = 0


@subroutine
def exchange(table: int, key: Key, kind: int, payload: Payload) -> tuple[int, Payload]:
    """Leave with the payload of the oldest item of the other kind, or else join the queue."""
    header = _lock(table)
    link = _find(header, key)
    head = words(link)[0]
    if header[_CLOSED]:
        outcome = ABORTED
    elif head and (words(head)[_KIND] == MESSAGE) != (kind < WAITER):
        outcome, payload = MATCHED, _pop(header, link)
    elif kind == POLL:
        outcome = EMPTY
    else:
        outcome = _push(header, link, key, kind, payload)
    _unlock(header)
    return outcome, payload


@inlined_subroutine
def pop_waiter(table: int, key: Key, owner: int) -> int:
    """Remove the oldest waiter if its payload's second word is `owner`. Return the first, or 0."""
    header = _lock(table)
    link, ticket = _find(header, key), 0
    head = words(link)[0]
    if head and words(head)[_KIND] == WAITER and words(head)[_PAYLOAD + 1] == owner:
        ticket = 0 if header[_CLOSED] else _pop(header, link)[0]
    _unlock(header)
    return ticket


@subroutine
def withdraw(table: int, key: Key, ticket: int) -> bool:
    """Remove the item whose payload starts with `ticket`; false if it has already left."""
    header = _lock(table)
    link = _find(header, key)
    head = item = words(link)[0]
    previous = 0
    while item and words(item)[_PAYLOAD] != ticket:
        previous, item = item, words(item)[_NEXT]
    if item and previous:
        words(previous)[_NEXT] = words(item)[_NEXT]
        if words(head)[_TAIL] == item:
            words(head)[_TAIL] = previous
        free(item)
    elif item:
        _pop(header, link)
    _unlock(header)
    return bool(item)


@subroutine
def close_and_pop(table: int) -> tuple[int, Payload]:
    """Refuse all later arrivals, and remove one item: its kind, or POLL when none is left."""
    header = _lock(table)
    header[_CLOSED] = 1
    kind, payload = POLL, (0, 0, 0)
    if header[_QUEUES]:
        while not words(header[_BUCKETS])[header[_DRAINED]]:
            header[_DRAINED] += 1
        link = header[_BUCKETS] + header[_DRAINED] * WORD_BYTES
        kind = words(words(link)[0])[_KIND]
        payload = _pop(header, link)
    else:
        free(header[_SPARE])
        header[_SPARE] = header[_DRAINED] = 0
        _replace_buckets(header, table + WORD_BYTES * _FIRST_BUCKETS, int(_FIRST_MASK))
    _unlock(header)
    return kind, payload


@kernel
def forget_other_threads(table: int) -> None:
    """In a forked child, remove the waiters that stand for threads which it has not inherited."""
    header = words(table)
    for bucket in range(header[_MASK] + 1):
        head = item = words(header[_BUCKETS])[bucket]
        while head:
            fields = words(item)
            is_waiter = fields[_KIND] == WAITER
            if is_waiter and not fields[_PAYLOAD + 1] and fields[_THREAD] != _this_thread():
                withdraw(table, (fields[_KEY_HIGH], fields[_KEY_LOW]), fields[_PAYLOAD])
                head = item = words(header[_BUCKETS])[bucket]
            elif is_waiter and fields[_NEXT]:
                item = fields[_NEXT]
            else:
                head = item = words(head)[_CHAIN]


def _lock_all() -> None:
    for index in range(_LOCK_COUNT):
        lock(exported_address("flowkernels_table_locks"), _LOCK_SPACING * index)


def _unlock_all() -> None:
    for index in range(_LOCK_COUNT):
        unlock(exported_address("flowkernels_table_locks"), _LOCK_SPACING * index)


def guard_forks() -> None:
    """Have each fork wait until no table is half changed, and load what a child then needs.

    `os.register_at_fork` does not serve: other Python code runs between its hooks and the fork.
    """
    _header, table = create()
    forget_other_threads(table)
    before, after = callback("void()")(_lock_all), callback("void()")(_unlock_all)
    keep_forever((before, after))
    if next(_guard_calls) == 0:  # a second guard would wait for the first's locks
        # glibc links `pthread_atfork` statically, as a call of its own function.
        register = getattr(_libc, "__register_atfork", None) or _libc.pthread_atfork
        register(before.ctypes, after.ctypes, after.ctypes, None)


@inlined_subroutine
def _find(header: Any, key: Key) -> int:
    """The address of the word that points to the key's queue, or that would."""
    link: int = header[_BUCKETS] + (key[1] & header[_MASK]) * WORD_BYTES
    while words(link)[0]:
        head = words(link)[0]
        if words(head)[_KEY_HIGH] == key[0] and words(head)[_KEY_LOW] == key[1]:
            break
        link = head + _CHAIN * WORD_BYTES
    return link


@inlined_subroutine
def _push(header: Any, link: int, key: Key, kind: int, payload: Payload) -> int:
    address = header[_SPARE] if header[_SPARE] else calloc(_ITEM_WORDS, WORD_BYTES)
    if not address:
        return OUT_OF_MEMORY
    header[_SPARE] = 0
    item = words(address)
    item[_KEY_HIGH], item[_KEY_LOW] = key
    item[_KIND], item[_NEXT] = MESSAGE if kind == RETURNED else kind, 0
    item[_THREAD] = _this_thread() if kind == WAITER else 0
    item[_PAYLOAD], item[_PAYLOAD + 1], item[_PAYLOAD + 2] = payload
    head = words(link)[0]
    if head and kind == RETURNED:
        item[_NEXT], item[_TAIL], item[_CHAIN] = head, words(head)[_TAIL], words(head)[_CHAIN]
        words(link)[0] = address
    elif head:
        words(words(head)[_TAIL])[_NEXT] = address
        words(head)[_TAIL] = address
    else:
        item[_TAIL], item[_CHAIN] = address, 0
        words(link)[0] = address
        header[_QUEUES] += 1
        if header[_QUEUES] > header[_MASK]:
            _grow(header)
    return QUEUED


@inlined_subroutine
def _pop(header: Any, link: int) -> Payload:
    address = words(link)[0]
    head = words(address)
    payload = head[_PAYLOAD], head[_PAYLOAD + 1], head[_PAYLOAD + 2]
    successor = head[_NEXT]
    if successor:
        words(successor)[_TAIL], words(successor)[_CHAIN] = head[_TAIL], head[_CHAIN]
        words(link)[0] = successor
    else:
        words(link)[0] = head[_CHAIN]
        header[_QUEUES] -= 1
    if header[_SPARE]:
        free(address)
    else:
        header[_SPARE] = address  # a steady exchange never reaches malloc
    return payload


@subroutine
def _grow(header: Any) -> None:
    mask = 4 * header[_MASK] + 3
    buckets = calloc(mask + 1, WORD_BYTES)
    if not buckets:
        return  # longer chains still work
    for bucket in range(header[_MASK] + 1):
        address, words(header[_BUCKETS])[bucket] = words(header[_BUCKETS])[bucket], 0
        while address:
            head = words(address)
            following = head[_CHAIN]
            head[_CHAIN] = words(buckets)[head[_KEY_LOW] & mask]
            words(buckets)[head[_KEY_LOW] & mask] = address
            address = following
    _replace_buckets(header, buckets, mask)


@inlined_subroutine
def _replace_buckets(header: Any, buckets: int, mask: int) -> None:
    if header[_MASK] != _FIRST_MASK:
        free(header[_BUCKETS])
    header[_BUCKETS], header[_MASK] = buckets, mask
