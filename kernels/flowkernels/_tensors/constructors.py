"""Compiled code that serves the usual calls of `Tensor()` and `Tensor.from_proto` from Python.

Each entry hands whatever is unusual or wrong to the method that `tensor` defines. Objects are
addresses here; `_native.cpython` has the rules.
"""

import ctypes

from flowkernels._compile import inlined_subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import (
    WORD_BYTES,
    export,
    exported_address,
    load,
    stack_buffer,
    store,
)
from flowkernels._native.pool import take
from flowkernels._native.records import member, serve_method, set_member
from flowkernels._tensors.codec import (
    DEFAULT_MAX_BYTES,
    LONG_MESSAGE_BYTES,
    NO_BUFFER,
    SERIALISERS,
    wire_of,
)
from flowkernels._tensors.dtypes import CODE_OF_SPELLING, ELEMENTS, SIZES_BYTES
from flowkernels._tensors.shape import (
    NO_ELEMENTS,
    NUM_ELEMENTS,
    fill_shape,
    init_plain_shape,
    multiply_checked,
    new_shape,
)
from flowkernels._tensors.wire import (
    CODE,
    COUNT,
    DIMS,
    LAYOUT_BYTES,
    RANK,
    SIZE_BYTES,
    decode_wire,
    parse_wire,
)
from flowkernels.allocator import Allocator, default_pool
from flowkernels.protos import DataType

MEMBERS = ("_buffer", "_element", "_shape")  # the slots of a Tensor
_BUFFER, _ELEMENT, _SHAPE = range(len(MEMBERS))
_FLOAT32_CODE = DataType.DT_FLOAT
# Below this, decoding is over in microseconds, and getting the GIL back could take far longer.
_WITHOUT_GIL_BYTES = 1 << 18

# A short message is quickest to serialise and decode, but a long one takes three times as long that
# way, and asking protobuf which it is costs more than a short one's decoding. So the question is
# dropped after this many short messages in a row, until a long one comes.
_SHORT_IN_A_ROW = 256
_short_messages = ctypes.c_int64(0)  # guarded by the GIL
py.keep_forever(_short_messages)
export("flowkernels_short_messages", ctypes.addressof(_short_messages))


def serve(tensor_class: type) -> None:
    """Put the entries in front of the class's methods. Each is loaded on its first use."""
    py.export_names("allocator", "dtype", "handle", "max_bytes", "proto", "shape")
    py.export_constant("Allocator", Allocator)
    py.export_constant("CODE_OF_SPELLING", CODE_OF_SPELLING)
    py.export_constant("DEFAULT_SHAPE", NO_ELEMENTS)
    py.export_constant("ELEMENTS", ELEMENTS)
    py.export_constant("NO_BUFFER", NO_BUFFER)
    py.export_constant("Exception", Exception)
    py.export_constant("SERIALISERS", SERIALISERS)
    py.export_constant("wire_of", wire_of)
    serve_method(tensor_class, "__init__", _init)
    serve_method(tensor_class, "from_proto", _from_proto)


@inlined_subroutine
def _fill_tensor(tensor: int, code: int, shape: int, block: int) -> bool:
    """Give a Tensor its parts, taking over the block, which is 0 if there are no elements."""
    buffer = py.new_buffer(block) if block else py.new_reference(py.constant("NO_BUFFER"))
    if not buffer:
        return False
    element = py.tuple_item(py.constant("ELEMENTS"), code)
    set_member(tensor, _ELEMENT, py.new_reference(element))
    set_member(tensor, _SHAPE, py.new_reference(shape))
    set_member(tensor, _BUFFER, buffer)
    return True


@inlined_subroutine
def _take_int(number: int) -> int:
    """Return the value of a new reference to an int, and drop it. No object gives -1."""
    value: int = py.int_value(number) if number else -1
    py.decref(number)
    return value


@inlined_subroutine
def _shape_and_count(sizes: int) -> tuple[int, int]:
    """Return a new reference to a TensorShape, or 0, and its count, or -1."""
    if not sizes:
        return py.new_reference(py.constant("DEFAULT_SHAPE")), 0
    if py.has_type(sizes, py.constant("TensorShape")):
        count = member(sizes, NUM_ELEMENTS)
        return py.new_reference(sizes), py.int_value(count) if count else -1
    shape = new_shape()
    return shape, init_plain_shape(shape, sizes) if shape else -1


@inlined_subroutine
def _init_plain(tensor: int, dtype: int, sizes: int, allocator: int) -> bool:
    code, pool = _FLOAT32_CODE, default_pool()
    if dtype:
        known = py.dict_item(py.constant("CODE_OF_SPELLING"), dtype)
        if not known:
            return False
        code = py.int_value(known)
    if allocator:
        if not py.has_type(allocator, py.constant("Allocator")):
            return False
        pool = _take_int(py.get_attribute(allocator, py.constant("'handle'")))
        if pool == -1:
            return False
    shape, count = _shape_and_count(sizes)
    size_bytes, overflows = multiply_checked(count, SIZES_BYTES[code])
    block = take(pool, size_bytes) if count > 0 and not overflows else 0
    is_done = (block != 0 or count == 0) and _fill_tensor(tensor, code, shape, block)
    py.decref(shape)
    return is_done


def _init(tensor: int, arguments: int, count: int, keywords: int) -> int:
    dtype = py.argument(arguments, count, keywords, 0, py.constant("'dtype'"))
    sizes = py.argument(arguments, count, keywords, 1, py.constant("'shape'"))
    allocator = py.argument(arguments, count, keywords, 2, py.constant("'allocator'"))
    found = (dtype != 0) + (sizes != 0) + (allocator != 0)
    if found == py.count_arguments(count, keywords) and _init_plain(
        tensor, dtype, sizes, allocator
    ):
        return py.new_reference(py.constant("None"))
    py.clear_error()
    return py.call_method(py.constant("Tensor.__init__"), tensor, arguments, count, keywords)


@inlined_subroutine
def _new_dims(layout: int) -> int:
    dims: int = py.new_tuple(load(layout, RANK))
    for axis in range(load(layout, RANK) if dims else 0):
        size = py.new_int(load(layout, DIMS + axis))
        if not size:
            py.decref(dims)
            return 0
        py.set_tuple_item(dims, axis, size)
    return dims


@inlined_subroutine
def _shape_of(layout: int) -> int:
    """Return a new reference to a TensorShape of the parsed sizes, or 0."""
    shape = new_shape()
    if shape and fill_shape(shape, _new_dims(layout), load(layout, COUNT)):
        return shape
    py.decref(shape)
    return 0


@inlined_subroutine
def _new_tensor(kind: int, wire: int, limit: int) -> int:
    """Return a tensor of this class from a `bytes` object, or 0 and no error if declined."""
    max_bytes = DEFAULT_MAX_BYTES
    if limit:
        max_bytes = py.int_value(limit) if py.has_type(limit, py.constant("int")) else -1
    layout, tensor = stack_buffer(LAYOUT_BYTES), 0
    if max_bytes >= 0 and parse_wire(
        py.bytes_address(wire), py.bytes_size(wire), max_bytes, layout
    ):
        shape = _shape_of(layout)
        if shape:
            is_plain = kind == py.constant("Tensor")
            tensor = (
                py.new_uncollected(kind, len(MEMBERS)) if is_plain else py.new_instance(kind, 0)
            )
        if tensor and not _decode_into(tensor, shape, layout):
            py.decref(tensor)
            tensor = 0
        py.decref(shape)
    if not tensor:
        py.clear_error()
    return tensor


@inlined_subroutine
def _decode_into(tensor: int, shape: int, layout: int) -> bool:
    size_bytes, block = load(layout, SIZE_BYTES), 0
    if size_bytes:
        thread = py.release_gil() if size_bytes >= _WITHOUT_GIL_BYTES else 0
        block = decode_wire(layout)
        if thread:
            py.acquire_gil(thread)
        if not block:
            return False
    return _fill_tensor(tensor, load(layout, CODE), shape, block)


@inlined_subroutine
def _wire_of(proto: int) -> int:
    """Return a new reference to a proto's `bytes`, or to None. 0 means an exception."""
    if py.has_type(proto, py.constant("bytes")):
        return py.new_reference(proto)
    shorts, arguments = exported_address("flowkernels_short_messages"), stack_buffer(WORD_BYTES)
    store(arguments, 0, proto)
    function = 0
    if load(shorts, 0) >= _SHORT_IN_A_ROW:
        function = py.dict_item(py.constant("SERIALISERS"), py.type_of(proto))
    wire: int = py.call_with_keywords(function or py.constant("wire_of"), arguments, 1, 0)
    is_short = wire and wire != py.constant("None") and py.bytes_size(wire) < LONG_MESSAGE_BYTES
    store(shorts, 0, load(shorts, 0) + 1 if is_short else 0)
    return wire


def _from_proto(kind: int, arguments: int, count: int, keywords: int) -> int:
    proto = py.argument(arguments, count, keywords, 0, py.constant("'proto'"))
    limit = py.argument(arguments, count, keywords, 1, py.constant("'max_bytes'"))
    if proto and count < 2 and py.count_arguments(count, keywords) == 1 + (limit != 0):
        wire = _wire_of(proto)
        if not wire and not py.error_matches(py.constant("Exception")):  # such as Ctrl-C
            return 0
        tensor = _new_tensor(kind, wire, limit) if wire and wire != py.constant("None") else 0
        py.decref(wire)
        if tensor:
            return tensor
        py.clear_error()
    return py.call_method(py.constant("Tensor.from_proto"), kind, arguments, count, keywords)
