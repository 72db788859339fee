"""What the queues carry: Python objects, and tensors that compiled code made.

    an object     (ticket, held, 0)
    a tensor      (block, 0, is_dead)

A Python object stays in a list of its rendezvous, where the garbage collector can see it, and its
ticket is its place there. A tensor is a reference-counted block from the pool, or 0 if it is dead.
Whoever takes a message from a queue must `unpack` it, `drop` it or put it back, once.
"""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import WORD_BYTES, copy_bytes, load, store
from flowkernels._native.pool import HEADER_BYTES, give_back, take
from flowkernels.allocator import default_pool
from flowkernels.rendezvous.table import TABLE_WORDS, Payload, Words

# A tensor's words, from the start of its block. Its dims follow them, and then its elements.
DTYPE, RANK, SIZE, DATA, _DIMS = range(HEADER_BYTES // WORD_BYTES, HEADER_BYTES // WORD_BYTES + 5)

# `held` is the address of these words, which follow a table's. A free place in the list holds the
# ticket of the next free one.
_LIST, _FIRST_FREE, _COUNT, HELD_WORDS = range(4)
_MAX_FREE_PLACES = 1024


class Message(NamedTuple):
    value: Any
    is_dead: bool

    def __hash__(self) -> int:
        # From Python 3.14 a tuple stores its hash, in a field that `new_pair` leaves zero.
        return hash((self.value, self.is_dead))


py.export_constant("Message", Message)


@inlined_subroutine
def dims_of(block: int) -> int:
    return block + WORD_BYTES * _DIMS


@subroutine
def new_tensor(dtype: int, rank: int, dims: int, size: int, data: int, size_bytes: int) -> int:
    """Copy a tensor into a block with one reference, or return 0. `dtype` must outlive it."""
    start = (WORD_BYTES * (_DIMS + rank) + 63) & -64
    block = take(default_pool(), start - HEADER_BYTES + size_bytes)
    if block:
        store(block, DTYPE, dtype)
        store(block, RANK, rank)
        store(block, SIZE, size)
        store(block, DATA, block + start)
        copy_bytes(dims_of(block), dims, WORD_BYTES * rank)
        copy_bytes(block + start, data, size_bytes)
    return block


@intrinsic
def _add_references(typing_context: Any, block: Any, change: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = builder.inttoptr(arguments[0], arguments[0].type.as_pointer())
        return builder.atomic_rmw("add", count, arguments[1], "acq_rel")

    return types.int64(types.int64, types.int64), generate


def start_holding(words: Words, objects: list[Any]) -> None:
    """Keep a new table's objects in this list, which must live as long as the table."""
    words[TABLE_WORDS + _LIST] = id(objects)


@inlined_subroutine
def held_by(table: int) -> int:
    return table + WORD_BYTES * TABLE_WORDS


# Those from here to `redeem` need the GIL. A result of 0 means that an exception is set.


@inlined_subroutine
def new_pair(value: int, is_dead: int) -> int:
    """Return a `Message` of two borrowed objects."""
    pair: int = py.new_instance(py.constant("Message"), 2)
    if pair:
        py.set_tuple_item(pair, 0, py.new_reference(value))
        py.set_tuple_item(pair, 1, py.new_reference(is_dead))
    return pair


@inlined_subroutine
def hold(held: int, item: int) -> int:
    """Keep a borrowed object, and return its ticket."""
    objects = load(held, _LIST)
    ticket: int = load(held, _FIRST_FREE)
    if ticket:
        store(held, _FIRST_FREE, py.int_value(py.list_item(objects, ticket - 1)))
        py.set_list_item(objects, ticket - 1, py.new_reference(item))
    elif py.append_to_list(objects, item):
        return 0
    else:
        ticket = py.list_size(objects)
    store(held, _COUNT, load(held, _COUNT) + 1)
    return ticket


@inlined_subroutine
def borrow(held: int, ticket: int) -> int:
    """Return what the ticket stands for now. An old one may give anything, or 0 and no error."""
    objects = load(held, _LIST)
    item: int = py.list_item(objects, ticket - 1) if ticket <= py.list_size(objects) else 0
    return item


@subroutine
def redeem(held: int, ticket: int) -> int:
    """Take an object out of the list."""
    objects, link = load(held, _LIST), py.new_int(load(held, _FIRST_FREE))
    if not link:
        return 0
    item = py.new_reference(py.list_item(objects, ticket - 1))
    py.set_list_item(objects, ticket - 1, link)
    store(held, _FIRST_FREE, ticket)
    store(held, _COUNT, load(held, _COUNT) - 1)
    if not load(held, _COUNT) and py.list_size(objects) > _MAX_FREE_PLACES:
        py.delete_list_items(objects, 0, py.list_size(objects), 0)
        store(held, _FIRST_FREE, 0)
    return item


@subroutine
def _drop_object(held: int, ticket: int) -> None:
    gil = py.ensure_gil()
    py.decref(redeem(held, ticket))
    py.restore_gil(gil)


@subroutine
def _free_tensor(block: int) -> None:
    give_back(default_pool(), block)


@inlined_subroutine
def drop(message: Payload) -> None:
    identity, held, _ = message
    if held:
        _drop_object(held, identity)
    elif identity and _add_references(identity, -1) == 1:
        _free_tensor(identity)


@inlined_subroutine
def unpack(message: Payload) -> int:
    """Return the `Message`, with the GIL. A tensor becomes an array on its block."""
    return redeem(message[1], message[0]) if message[1] else _unpack_tensor(message[0], message[2])


@inlined_subroutine
def peek(message: Payload) -> int:
    """Do as `unpack`, but leave the message to be dropped or put back."""
    identity, held, is_dead = message
    if held:
        return py.new_reference(borrow(held, identity))
    if identity:
        _add_references(identity, 1)
    return _unpack_tensor(identity, is_dead)


@subroutine
def _unpack_tensor(block: int, is_dead: int) -> int:
    if block:
        buffer, value = py.new_buffer(block), 0
        if buffer:
            dtype, rank = load(block, DTYPE), load(block, RANK)
            value = py.new_array(dtype, rank, dims_of(block), load(block, DATA), buffer, True)
            py.decref(buffer)
    else:
        value = py.new_reference(py.constant("None"))
    flag = py.constant("True") if is_dead else py.constant("False")
    pair = new_pair(value, flag) if value else 0
    py.decref(value)
    return pair
