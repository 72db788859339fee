"""Shapes and tensors inside numba code.

Once this module is imported, `TensorShape` and `Tensor` objects pass into and out of compiled
functions, sharing their buffers. There they are immutable values of the numba types `SHAPE` and
`TENSOR`, fit for tuples, typed lists and structref fields. Such code can be cached on disk and
can run without the GIL.

    TensorShape(dims)                 from an array, tuple or list of integers
    shape.rank, shape.num_elements, shape[axis]
    Tensor()                          float32 of shape [0], with no buffer
    Tensor(np.float32, shape)         uninitialised; a third argument is an `Allocator.handle`
    host_scalar(37.0)                 rank 0, outside the allocator
    from_proto(wire, max_bytes)       `Tensor.from_proto` of `bytes`; the limit is optional
    copy = tensor                     shares the buffer; the last reference releases it
    target, source = move(source)     leaves `Tensor()` behind
    tensor.shape, tensor.code         the code is the number in the DataType enum
    tensor.data                       the buffer, as a uint8 array
    tensor.flat(np.float32)           the elements, as a 1-D array; the dtype must be right
    tensor.string_at(index)           one string of a string tensor, as a uint8 array
    tensor.shares_buffer_with(other)
    tensor.references                 how many values in compiled code hold the buffer now

Make tensors of strings, and of dtypes that numba lacks, in Python and pass them in. Compiled code
must not write to a tensor that was made from a read-only array. `from_proto` takes the GIL only for
bytes that are invalid or in a form that serialisers seldom write, and for the first strings.
"""

import operator
from typing import Any

import numpy as np
from numba import objmode, types
from numba.extending import overload, overload_attribute, overload_method, register_jitable
from numba.np.numpy_support import as_dtype

from flowkernels._compile import inlined
from flowkernels._native.memory import (
    OWNER,
    WORD_BYTES,
    address_of,
    as_bytes,
    as_owner,
    borrowed,
    count_references,
    exported_address,
    load,
    stack_buffer,
    store,
    view_as,
)
from flowkernels._native.pool import HEADER_BYTES
from flowkernels._native.value_classes import define_crossing, define_struct
from flowkernels._tensors.codec import DEFAULT_MAX_BYTES
from flowkernels._tensors.dtypes import STRING, ElementType, for_code, for_dtype
from flowkernels._tensors.shape import TensorShape, count_elements, multiply_checked
from flowkernels._tensors.tensor import Tensor
from flowkernels._tensors.wire import (
    CODE,
    DIMS,
    LAYOUT_BYTES,
    RANK,
    SIZE_BYTES,
    decode_wire,
    parse_wire,
)
from flowkernels.allocator import allocate_in, allocate_raw, default_pool
from flowkernels.errors import InvalidArgumentError

__all__ = ["SHAPE", "TENSOR", "Tensor", "TensorShape", "from_proto", "host_scalar", "move"]


class _ShapeType(types.Type):  # type: ignore[misc]
    pass


class _TensorType(types.Type):  # type: ignore[misc]
    pass


SHAPE = _ShapeType("flowkernels.TensorShape")
TENSOR = _TensorType("flowkernels.Tensor")

# Like TensorFlow's, a shape keeps up to six 16-bit or three 32-bit sizes inline: in `low` and the
# low half of `high`. Above them come the rank and the bits of a size, 0 meaning on the heap.
# Heap sizes never change, so copies share them.
_new_shape = define_struct(
    TensorShape,
    SHAPE,
    {"num_elements": types.int64, "low": types.int64, "high": types.int64, "heap": OWNER},
)
_INLINE_BITS, _RANK_SHIFT, _BITS_SHIFT = 96, 32, 40
_SIXTEEN_BITS = 16 << _BITS_SHIFT

_new_tensor = define_struct(
    Tensor, TENSOR, {"code": types.int64, "shape": SHAPE, "data": types.uint8[::1]}
)
_FLOAT32_CODE, _STRING_CODE = for_dtype(np.float32).code, STRING.code

# Not strict: numba would want the annotations repeated on every lambda.
_INLINED = {"jit_options": {"forceinline": True}, "strict": False}


@inlined
def _host_pool() -> Any:
    return exported_address("flowkernels_host_pool")


@inlined
def _pack_inline(dims: Any, bits: int) -> tuple[int, int, int]:
    """The count and the two words, or a negative count unless the shape is valid and fits."""
    rank = len(dims)
    count, low, high = 1, 0, rank << _RANK_SHIFT | bits << _BITS_SHIFT
    if rank > _INLINE_BITS // bits:
        return -1, 0, 0
    for axis in range(_INLINE_BITS // bits):  # a constant bound, so that it unrolls
        if axis == rank:
            break
        size: Any = np.int64(dims[axis])
        count, overflows = multiply_checked(count, size)
        if size >> bits or overflows:
            return -1, 0, 0
        if axis * bits < 64:
            low |= size << axis * bits
        else:
            high |= size << axis * bits - 64
    return count, low, high


@inlined
def _pack_shape(dims: Any) -> Any:
    count, low, high = _pack_inline(dims, 16)
    if count < 0:
        count, low, high = _pack_inline(dims, 32)
    if count >= 0:
        return _new_shape((count, low, high, as_owner(0)))
    count, rank = count_elements(dims), len(dims)
    heap = allocate_raw(_host_pool(), rank * WORD_BYTES)
    for axis in range(rank):
        store(heap, axis, dims[axis])
    return _new_shape((count, 0, rank << _RANK_SHIFT, as_owner(heap - HEADER_BYTES)))


@overload(TensorShape, **_INLINED)
def _construct_shape(dims: Any = ()) -> Any:
    if isinstance(dims, types.Omitted) or dims in ((), types.Tuple(())):
        return lambda dims=(): _new_shape((1, 0, _SIXTEEN_BITS, as_owner(0)))
    if isinstance(getattr(dims, "dtype", None), types.Integer):
        return lambda dims=(): _pack_shape(borrowed(dims))
    return None


@overload_attribute(_ShapeType, "rank", **_INLINED)
def _rank(shape: Any) -> Any:
    return lambda shape: shape.high >> _RANK_SHIFT & 0xFF


@inlined
def _size_of_axis(shape: Any, axis: int) -> Any:
    if axis < 0:
        axis += shape.rank
    if not 0 <= axis < shape.rank:
        raise IndexError("the shape has no such axis")
    bits = shape.high >> _BITS_SHIFT
    if not bits:
        return load(address_of(shape.heap), axis)
    shift = axis * bits
    return (shape.low if shift < 64 else shape.high) >> (shift & 63) & (1 << bits) - 1


@overload(operator.getitem, **_INLINED)
def _index_shape(shape: Any, axis: Any) -> Any:
    if shape == SHAPE and isinstance(axis, types.Integer):
        return lambda shape, axis: _size_of_axis(shape, np.intp(axis))  # type: ignore[arg-type]
    return None


@inlined
def _default_tensor() -> Any:
    no_elements = _new_shape((0, 0, _SIXTEEN_BITS | 1 << _RANK_SHIFT, as_owner(0)))
    return _new_tensor((_FLOAT32_CODE, no_elements, as_bytes(0, 0, 0)))


@inlined
def _allocate_elements(count: int, element_bytes: int, pool: int) -> Any:
    size_bytes, overflows = multiply_checked(count, element_bytes)
    if overflows:
        raise MemoryError("cannot allocate: the tensor's bytes overflow int64")
    return allocate_in(pool, size_bytes) if size_bytes else as_bytes(0, 0, 0)


def _element_of(dtype: Any) -> ElementType:
    return for_dtype(as_dtype(dtype.dtype))


@overload(Tensor, **_INLINED)
def _construct_tensor(dtype: Any = None, shape: Any = None, allocator: Any = None) -> Any:
    if dtype is None:
        return lambda dtype=None, shape=None, allocator=None: _default_tensor()
    if not isinstance(dtype, types.DTypeSpec) or shape != SHAPE or _element_of(dtype) is STRING:
        return None
    code, element_bytes = _element_of(dtype).code, _element_of(dtype).size_bytes

    def construct(dtype: Any = None, shape: Any = None, allocator: Any = None) -> Any:
        pool = default_pool() if allocator is None else allocator
        data = _allocate_elements(shape.num_elements, element_bytes, pool)
        return _new_tensor((code, shape, data))

    return construct


def host_scalar(value: Any) -> Tensor:
    """`Tensor.scalar`, under a name that compiled code can call."""
    return Tensor.scalar(value)


@overload(host_scalar, **_INLINED)
def _compiled_host_scalar(value: Any) -> Any:
    scalar_type = as_dtype(value).type

    def construct(value: Any) -> Any:
        tensor: Any = Tensor(scalar_type, TensorShape(), _host_pool())
        view_as(tensor.data, scalar_type)[0] = value
        return tensor

    return construct


def from_proto(wire: bytes, max_bytes: int = DEFAULT_MAX_BYTES) -> Tensor:
    """`Tensor.from_proto` of serialised bytes, under a name that compiled code can call."""
    return Tensor.from_proto(wire, max_bytes=max_bytes)


@overload(from_proto, **_INLINED)
def _compiled_from_proto(wire: Any, max_bytes: Any = DEFAULT_MAX_BYTES) -> Any:
    if not isinstance(wire, types.Bytes):
        return None

    def decode(wire: Any, max_bytes: Any = DEFAULT_MAX_BYTES) -> Any:
        layout = stack_buffer(LAYOUT_BYTES)
        is_parsed = max_bytes >= 0 and parse_wire(address_of(wire), len(wire), max_bytes, layout)
        size_bytes = load(layout, SIZE_BYTES) if is_parsed else 0
        block = decode_wire(layout) if size_bytes else 0
        if not is_parsed or (size_bytes and not block):
            return _decode_in_python(wire, max_bytes)
        data = as_bytes(block, block + HEADER_BYTES, size_bytes)
        sizes = as_bytes(0, layout + DIMS * WORD_BYTES, load(layout, RANK) * WORD_BYTES)
        return _new_tensor((load(layout, CODE), _pack_shape(view_as(sizes, np.int64)), data))

    return decode


@register_jitable(forceinline=False)
def _decode_in_python(wire: bytes, max_bytes: int) -> Any:
    with objmode(tensor=TENSOR):
        tensor = from_proto(wire, max_bytes)
    return tensor  # noqa: RET504 (numba cannot return from within the block)


@inlined
def move(source: Tensor) -> tuple[Tensor, Tensor]:
    """The tensor, and the empty one to leave in its place: `target, source = move(source)`."""
    return source, Tensor()


@overload_method(_TensorType, "flat", **_INLINED)
def _flat(tensor: Any, dtype: Any) -> Any:
    code = _element_of(dtype).code

    def flat(tensor: Any, dtype: Any) -> Any:
        if tensor.code != code:
            raise InvalidArgumentError("the tensor has another dtype")
        return view_as(tensor.data, dtype)

    return flat


@overload_attribute(_TensorType, "references", **_INLINED)
def _references(tensor: Any) -> Any:
    return lambda tensor: count_references(tensor.data)


@overload_method(_TensorType, "string_at")
def _string_at(tensor: Any, index: Any) -> Any:
    def string_at(tensor: Any, index: Any) -> Any:
        if tensor.code != _STRING_CODE:
            raise InvalidArgumentError("the tensor does not hold strings")
        if not 0 <= index < tensor.shape.num_elements:
            raise IndexError("the tensor has no such element")
        offsets = address_of(tensor.data)
        return tensor.data[load(offsets, index) : load(offsets, index + 1)]

    return string_at


@overload_method(_TensorType, "shares_buffer_with", **_INLINED)
def _shares_buffer_with(tensor: Any, other: Any) -> Any:
    def shares_buffer_with(tensor: Any, other: Any) -> Any:
        start, other_start = address_of(tensor.data), address_of(other.data)
        return max(start, other_start) < min(
            start + tensor.data.size, other_start + other.data.size
        )

    return shares_buffer_with


def _dims_array(shape: TensorShape) -> Any:
    return np.array(shape.dims, np.int64)


def _unpack_shape(shape: Any) -> Any:
    dims = np.empty(shape.rank, np.int64)
    for axis in range(shape.rank):
        dims[axis] = shape[axis]
    return dims


def _tensor_parts(tensor: Tensor) -> Any:
    return tensor._element.code, tensor.shape, tensor._bytes()


def _tensor_of_parts(parts: Any) -> Tensor:
    code, shape, data = parts
    return Tensor._from_parts(for_code(code), shape, data)


define_crossing(
    SHAPE,
    types.int64[::1],
    object_to_plain=_dims_array,
    plain_to_struct=lambda dims: _pack_shape(dims),
    struct_to_plain=_unpack_shape,
    plain_to_object=TensorShape,
)
define_crossing(
    TENSOR,
    types.Tuple((types.int64, SHAPE, types.uint8[::1])),
    object_to_plain=_tensor_parts,
    plain_to_struct=lambda parts: _new_tensor(parts),
    struct_to_plain=lambda tensor: (tensor.code, tensor.shape, tensor.data),
    plain_to_object=_tensor_of_parts,
)
