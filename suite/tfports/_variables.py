"""Shapes and tensors held in memory, as C++ holds them, for the ports that time a bare copy.

numba keeps a value in registers and drops the counting of a copy that it can see through. Behind
`do_not_optimize` it does the opposite, and calls its runtime twice even for an owner that is null.
Neither is the work of a C++ copy, which moves the words and counts only the references that exist.

A variable is an address on the caller's stack. `like` is any value of the variable's type.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowkernels._native.memory import OWNER


def _pointer(context: Any, builder: Any, address: Any, value_type: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(value_type).as_pointer())


def _owners(context: Any, builder: Any, value_type: Any, value: Any) -> list[Any]:
    return [owner for _, owner in context.nrt.get_meminfos(builder, value_type, value)]


def _count(count_reference: Any, builder: Any, owners: list[Any]) -> None:
    for owner in owners:
        with builder.if_then(cgutils.is_not_null(builder, owner), likely=False):
            count_reference(builder, OWNER, owner)


def _make_room(context: Any, builder: Any, value_type: Any) -> Any:
    with builder.goto_entry_block():
        room = builder.alloca(context.get_value_type(value_type))
    room.align = 32  # so that no wide load or store straddles two cache lines
    return room


@intrinsic
def variable(typing_context: Any, value: Any) -> Any:
    """Return a variable that holds the value until `take` or `destroy`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = _make_room(context, builder, value)
        builder.store(arguments[0], room)
        context.nrt.incref(builder, value, arguments[0])
        return builder.ptrtoint(room, cgutils.intp_t)

    return types.int64(value), generate


@intrinsic
def copy_of(typing_context: Any, source: Any, like: Any) -> Any:
    """Return a new variable with the same value, as a copy constructor does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = _make_room(context, builder, like)
        original = _pointer(context, builder, arguments[0], like)
        size_bytes = context.get_abi_sizeof(context.get_value_type(like))
        _count(context.nrt.incref, builder, _owners(context, builder, like, builder.load(original)))
        cgutils.raw_memcpy(builder, room, original, cgutils.intp_t(1), size_bytes)
        return builder.ptrtoint(room, cgutils.intp_t)

    return types.int64(types.int64, like), generate


@intrinsic
def assign(typing_context: Any, target: Any, source: Any, like: Any) -> Any:
    """Copy one variable over another. Like TensorFlow's, it counts only owners that differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [_pointer(context, builder, address, like) for address in arguments[:2]]
        values = [builder.load(pointer) for pointer in pointers]
        builder.store(values[1], pointers[0])
        for old, new in zip(*(_owners(context, builder, like, v) for v in values), strict=True):
            with builder.if_then(builder.icmp_unsigned("!=", old, new), likely=False):
                context.nrt.incref(builder, OWNER, new)
                context.nrt.decref(builder, OWNER, old)

    return types.void(types.int64, types.int64, like), generate


@intrinsic
def destroy(typing_context: Any, address: Any, like: Any) -> Any:
    """Release what a variable holds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = builder.load(_pointer(context, builder, arguments[0], like))
        _count(context.nrt.decref, builder, _owners(context, builder, like, value))

    return types.void(types.int64, like), generate


@intrinsic
def take(typing_context: Any, address: Any, like: Any) -> Any:
    """End a variable, and return its value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, arguments[0], like))

    return like(types.int64, like), generate
