"""Raw memory for compiled code. Addresses are int64, and nothing here checks them."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowkernels._compile import inlined

WORD_BYTES = 8
OWNER = types.MemInfoPointer(types.voidptr)  # numba's reference-counted handle; may be null

_WORD = ir.IntType(64)


def export(symbol: str, address: int) -> None:
    """Name an address for compiled code. Unlike the address, the name can be cached on disk."""
    binding.add_symbol(symbol, address)


def c_function(symbol: str, function: Any, signature: Any) -> Any:
    """A ctypes function or a callback, in the form that cached compiled code can call."""
    pointer = getattr(function, "ctypes", function)
    export(symbol, ctypes.cast(pointer, ctypes.c_void_p).value or 0)
    return types.ExternalFunction(symbol, signature)


@intrinsic(prefer_literal=True)
def exported_address(typing_context: Any, symbol: Any) -> Any:
    """The address that `export` gave this name."""
    if not isinstance(symbol, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = symbol.literal_value
        variable = builder.module.globals.get(name)
        return builder.ptrtoint(variable or ir.GlobalVariable(builder.module, _WORD, name), _WORD)

    return types.int64(symbol), generate


@intrinsic(prefer_literal=True)
def stack_buffer(typing_context: Any, size_bytes: Any) -> Any:
    """The 64-byte aligned address of a constant number of bytes, until the function returns."""
    if not isinstance(size_bytes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            buffer = builder.alloca(ir.IntType(8), size_bytes.literal_value)
        buffer.align = 64
        return builder.ptrtoint(buffer, _WORD)

    return types.int64(size_bytes), generate


def _word_pointer(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [index])


@intrinsic
def load(typing_context: Any, address: Any, index: Any) -> Any:
    """Word `index` of the int64 array at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_pointer(builder, *arguments))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def observe(typing_context: Any, address: Any, index: Any) -> Any:
    """`load` of a word that another thread may write, which shows that thread's earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_word_pointer(builder, *arguments), "acquire", WORD_BYTES)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def load_byte(typing_context: Any, address: Any) -> Any:
    """The unsigned byte at `address`, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        return builder.zext(builder.load(pointer), _WORD)

    return types.int64(types.int64), generate


@intrinsic
def store(typing_context: Any, address: Any, index: Any, value: Any) -> Any:
    """Set word `index` of the int64 array at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_pointer(builder, *arguments[:2]))

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def store_low_bytes(typing_context: Any, address: Any, value: Any, size_bytes: Any) -> Any:
    """Store `value` as an integer of 1, 2, 4 or 8 bytes, wrapping it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        done = builder.append_basic_block()
        switch = builder.switch(arguments[2], done)
        for width in (1, 2, 4, 8):
            narrow = ir.IntType(8 * width)
            branch = builder.append_basic_block()
            switch.add_case(_WORD(width), branch)
            builder.position_at_end(branch)
            pointer = builder.inttoptr(arguments[0], narrow.as_pointer())
            builder.store(builder.trunc(arguments[1], narrow), pointer)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def stamp_lines(typing_context: Any, low: Any, high: Any, start: Any, end: Any) -> Any:
    """Repeat two words over each aligned 64-byte line that begins in [start, end)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = ir.Constant(ir.VectorType(_WORD, 8), None)
        for index in range(8):
            line = builder.insert_element(line, arguments[index % 2], _WORD(index))
        with cgutils.for_range_slice(builder, *arguments[2:], _WORD(64)) as (address, _):
            builder.store(line, builder.inttoptr(address, line.type.as_pointer()), align=64)

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _try_lock(typing_context: Any, address: Any, index: Any) -> Any:
    """Set a lock word, and say whether it was clear."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held = builder.atomic_rmw("xchg", _word_pointer(builder, *arguments), _WORD(1), "acquire")
        return builder.icmp_unsigned("==", held, _WORD(0))

    return types.boolean(types.int64, types.int64), generate


yield_core = c_function("flowkernels_yield", ctypes.CDLL(None).sched_yield, types.int32())


@inlined
def lock(address: int, index: int) -> None:
    """Take a spin lock, which must never be held while anybody waits."""
    # The holder is a few instructions from done unless it lost its core, so offer it ours.
    while not _try_lock(address, index):
        yield_core()


@intrinsic
def unlock(typing_context: Any, address: Any, index: Any) -> Any:
    """Clear a lock word, publishing every earlier write."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store_atomic(_WORD(0), _word_pointer(builder, *arguments), "release", WORD_BYTES)

    return types.void(types.int64, types.int64), generate


@intrinsic
def bit_length(typing_context: Any, value: Any) -> Any:
    """`int.bit_length` of the value read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def copy_bytes(typing_context: Any, target: Any, source: Any, size_bytes: Any) -> Any:
    """memcpy; a small constant size becomes plain loads and stores."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def address_of(typing_context: Any, source: Any) -> Any:
    """Where the data of an array, of bytes or of an owner starts. This keeps nothing alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if source == OWNER:
            return builder.ptrtoint(context.nrt.meminfo_data(builder, arguments[0]), _WORD)
        array = context.make_array(source)(context, builder, arguments[0])
        return builder.ptrtoint(array.data, _WORD)

    return types.int64(source), generate


@intrinsic
def count_references(typing_context: Any, source: Any) -> Any:
    """The reference count behind an array, or 0 if nothing owns its memory."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        owner = context.make_array(source)(context, builder, arguments[0]).meminfo
        count = cgutils.alloca_once_value(builder, _WORD(0))
        with builder.if_then(cgutils.is_not_null(builder, owner)):
            pointer = builder.bitcast(owner, _WORD.as_pointer())
            builder.store(builder.load_atomic(pointer, "monotonic", WORD_BYTES), count)
        return builder.load(count)

    return types.int64(source), generate


@intrinsic
def borrowed(typing_context: Any, source: Any) -> Any:
    """An array without its reference count, for use while the caller holds it; else the value.

    Numba cannot prune reference counting around code that may raise, and a raise would leak it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(source, types.Buffer):
            context.nrt.incref(builder, source, arguments[0])  # numba releases what we return
            return arguments[0]
        array = context.make_array(source)(context, builder, arguments[0])
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return source(source), generate


@intrinsic
def view_as(typing_context: Any, source: Any, dtype: Any) -> Any:
    """`source.view(dtype)` of a contiguous uint8 array, less the checks, which take 25 ns."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(source)(context, builder, arguments[0])
        array = context.make_array(array_type)(context, builder)
        element_bytes = _WORD(context.get_abi_sizeof(context.get_data_type(dtype.dtype)))
        context.populate_array(
            array,
            data=builder.bitcast(data.data, array.data.type),
            shape=[builder.udiv(data.nitems, element_bytes)],
            strides=[element_bytes],
            itemsize=element_bytes,
            meminfo=data.meminfo,
        )
        context.nrt.incref(builder, source, arguments[0])
        return array._getvalue()

    return array_type(source, dtype), generate


@intrinsic
def as_owner(typing_context: Any, block: Any) -> Any:
    """Hand one reference to the MemInfo at `block` over to numba; 0 gives the null owner."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(OWNER))

    return OWNER(types.int64), generate


@intrinsic
def as_bytes(typing_context: Any, block: Any, address: Any, size_bytes: Any) -> Any:
    """A uint8 array at `address` that takes over one reference to the MemInfo at `block`."""
    array_type = types.uint8[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        context.populate_array(
            array,
            data=builder.inttoptr(arguments[1], array.data.type),
            shape=[arguments[2]],
            strides=[_WORD(1)],
            itemsize=_WORD(1),
            meminfo=builder.inttoptr(arguments[0], array.meminfo.type),
        )
        return array._getvalue()

    return array_type(types.int64, types.int64, types.int64), generate
