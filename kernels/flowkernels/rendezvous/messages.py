"""What the queues carry: Python objects, and tensors that compiled code made.

    an object     (ticket, held, 0)
    a tensor      (block, 0, is_dead)

A Python object stays in its rendezvous's dictionary `held`, under a ticket, where the garbage
collector can see it. A tensor is a reference-counted block from the pool, or 0 if it is dead.
Whoever takes a message from a queue must `unpack` or `drop` it, once.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import WORD_BYTES, copy_bytes, load, store
from flowkernels._native.pool import HEADER_BYTES, give_back, take
from flowkernels.allocator import default_pool
from flowkernels.rendezvous.table import Payload

# A tensor's words, from the start of its block. Its dims follow them, and then its elements.
DTYPE, RANK, SIZE, DATA, _DIMS = range(HEADER_BYTES // WORD_BYTES, HEADER_BYTES // WORD_BYTES + 5)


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


@inlined_subroutine
def shared(block: int) -> Payload:
    """Return a live message that holds a reference of its own to the tensor."""
    _add_references(block, 1)
    return block, 0, 0


@subroutine
def redeem(held: int, ticket: int) -> int:
    """Take an object out of the dictionary, with the GIL. 0 means that an exception is set."""
    key = py.new_int(ticket)
    item: int = py.dict_item(held, key) if key else 0
    if item:
        py.incref(item)
        py.delete_dict_item(held, key)
    py.decref(key)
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


@subroutine
def unpack(message: Payload) -> int:
    """Return the tuple `(value, is_dead)`, with the GIL. A tensor becomes an array on its block."""
    block, held, is_dead = message
    if held:
        return redeem(held, message[0])
    if block:
        buffer, value = py.new_buffer(block), 0
        if buffer:
            dtype, rank = load(block, DTYPE), load(block, RANK)
            value = py.new_array(dtype, rank, dims_of(block), load(block, DATA), buffer, True)
            py.decref(buffer)
    else:
        value = py.new_reference(py.constant("None"))
    pair: int = py.new_tuple(2) if value else 0
    if not pair:
        py.decref(value)
        return 0
    py.set_tuple_item(pair, 0, value)
    flag = py.constant("True") if is_dead else py.constant("False")
    py.set_tuple_item(pair, 1, py.new_reference(flag))
    return pair
