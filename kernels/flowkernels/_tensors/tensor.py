"""Typed, shaped views of shared buffers. `flowkernels.compiled` brings them into numba code."""

from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from flowkernels._arrays.arguments import plain_array
from flowkernels._native.memory import export
from flowkernels._native.records import record
from flowkernels._tensors import constructors
from flowkernels._tensors.codec import (
    DEFAULT_MAX_BYTES,
    NO_BUFFER,
    Encoding,
    as_message,
    decode,
    encode,
)
from flowkernels._tensors.dtypes import STRING, ElementType, for_code, for_dtype
from flowkernels._tensors.shape import NO_ELEMENTS, TensorShape
from flowkernels._tensors.strings import (
    encode_string,
    pack_strings,
    unpack_strings,
)
from flowkernels.allocator import Allocator, cpu_allocator
from flowkernels.errors import InvalidArgumentError

# Host scalars and the sizes of long shapes stay out of the tensor allocator and its statistics.
_HOST_POOL = Allocator(retention_limit_bytes=1 << 20)
export("flowkernels_host_pool", _HOST_POOL.handle)

_FLOAT32 = for_dtype(np.float32)
_DLPACK_CPU = (1, 0)


@record
class Tensor:
    """An element type, a shape, and a reference to a buffer that other tensors may share.

    `Tensor(dtype, shape)` is uninitialised, except that strings are empty. `Tensor()` is float32
    of shape [0]. Copying, assigning and moving never copy elements.
    """

    __slots__ = constructors.MEMBERS
    _buffer: Any
    _element: ElementType
    _shape: TensorShape

    def __init__(
        self,
        dtype: DTypeLike = np.float32,
        shape: Iterable[SupportsIndex] = NO_ELEMENTS,
        allocator: Allocator = cpu_allocator,
    ) -> None:
        if not isinstance(allocator, Allocator):
            raise InvalidArgumentError(f"expected an Allocator, not {type(allocator).__name__}")
        self._element = for_dtype(dtype)
        self._shape = shape if isinstance(shape, TensorShape) else TensorShape(shape)
        count = self._shape.num_elements
        if not count:
            self._buffer = NO_BUFFER
        elif self._element is STRING:
            self._buffer = pack_strings([], count, allocator)
        else:
            self._buffer = allocator._buffer(count * self._element.size_bytes)

    @classmethod
    def _from_parts(cls, element: ElementType, shape: TensorShape, buffer: Any) -> Self:
        tensor = object.__new__(cls)
        tensor._element, tensor._shape, tensor._buffer = element, shape, buffer
        return tensor

    @classmethod
    def from_numpy(cls, array: ArrayLike) -> Self:
        """Share the array's memory. Strings, and strided or byte-swapped arrays, are copied."""
        array = _as_array(array)
        element, shape = for_dtype(array.dtype), TensorShape(array.shape)
        if not array.size:
            return cls._from_parts(element, shape, NO_BUFFER)
        if element is STRING:
            strings = [encode_string(item) for item in array.reshape(-1).tolist()]
            return cls._from_parts(element, shape, pack_strings(strings, array.size, cpu_allocator))
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            source, array = array, cpu_allocator.empty(array.shape, element.dtype)
            np.copyto(array, source)
        return cls._from_parts(element, shape, array.reshape(-1).view(np.uint8))

    @classmethod
    def from_dlpack(cls, source: Any) -> Self:
        """Share the memory of another library's CPU tensor."""
        if not hasattr(source, "__dlpack__"):
            raise InvalidArgumentError(f"{type(source).__name__} has no DLPack; use from_numpy")
        return cls.from_numpy(np.from_dlpack(source))

    @classmethod
    def from_proto(cls, proto: Any, *, max_bytes: int = DEFAULT_MAX_BYTES) -> Self:
        """Decode our TensorProto, TensorFlow's, or serialised bytes, into a new buffer.

        A few bytes can declare a huge tensor, so one over `max_bytes` is refused unallocated.
        """
        return cls._from_parts(*decode(as_message(proto), max_bytes))

    @classmethod
    def scalar(cls, value: Any) -> Self:
        """A tensor of rank 0 that holds `value` outside the allocator. A float gives float64."""
        array = _as_array(value)
        if array.ndim:
            raise InvalidArgumentError(f"expected one value, not the shape {list(array.shape)}")
        element = for_dtype(array.dtype)
        if element is STRING:
            buffer = pack_strings([encode_string(array.item())], 1, _HOST_POOL)
            return cls._from_parts(element, TensorShape(), buffer)
        tensor = cls(element.dtype, (), _HOST_POOL)
        tensor.numpy()[()] = array
        return tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `numpy()`: `object` for strings."""
        return self._element.dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def numpy(self) -> NDArray[Any]:
        """An array on the same memory. Strings come as a new array of `bytes` objects."""
        try:
            if self._element is STRING:
                strings = unpack_strings(self._buffer, self._shape.num_elements)
                return np.array(strings, object).reshape(self._shape.dims)
            return np.ndarray(self._shape._dims, self._element.dtype, self._buffer)
        except ValueError as error:
            raise InvalidArgumentError(
                f"NumPy cannot hold this shape of rank {self._shape.rank}: {error}"
            ) from None

    def to_proto(self, encoding: Encoding | None = None) -> Any:
        """A new TensorProto, with the elements in `tensor_content` or in their repeated field.

        By default numbers use "content" and strings "field", as `tf.make_tensor_proto` does.
        """
        return encode(self._element, self._shape, self._buffer, encoding)

    def copy(self) -> Self:
        """Another tensor on the same buffer; `copy.deepcopy` copies the elements."""
        return self._from_parts(self._element, self._shape, self._buffer)

    def assign(self, other: "Tensor") -> None:
        """Drop this tensor's buffer, and take the type, shape and buffer of the other."""
        _check_is_tensor(other)
        self._element, self._shape, self._buffer = other._element, other._shape, other._buffer

    def move(self) -> Self:
        """A tensor that takes over the buffer, leaving this one as `Tensor()`."""
        moved = self.copy()
        self._element, self._shape, self._buffer = _FLOAT32, NO_ELEMENTS, NO_BUFFER
        return moved

    def shares_buffer_with(self, other: "Tensor") -> bool:
        """Whether any of their memory is the same."""
        _check_is_tensor(other)
        return bool(np.may_share_memory(self._bytes(), other._bytes()))

    def _bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._buffer, np.uint8)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._element is STRING:
            raise InvalidArgumentError("strings cannot be given to NumPy without a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if self.dtype.kind not in "biufc":
            raise BufferError(f"NumPy's DLPack cannot carry {self._element.name}; use numpy()")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._element.code, self._shape, self._bytes().tobytes())

    def __repr__(self) -> str:
        return f"<Tensor {self._element.name} {list(self._shape)}>"


constructors.serve(Tensor)


def _as_array(value: Any) -> NDArray[Any]:
    array = plain_array(value)
    if array.dtype.kind in "SU" and not isinstance(value, np.ndarray):
        return np.array(value, object)  # fixed-width text would drop trailing zero bytes
    return array


def _check_is_tensor(value: object) -> None:
    if not isinstance(value, Tensor):
        raise InvalidArgumentError(
            f"expected a Tensor, not {type(value).__name__}; wrap arrays with Tensor.from_numpy"
        )


def _unpickle(code: int, shape: TensorShape, data: bytes) -> Tensor:
    buffer = cpu_allocator.empty(len(data), np.uint8)
    buffer[:] = np.frombuffer(data, np.uint8)
    return Tensor._from_parts(for_code(code), shape, buffer)
