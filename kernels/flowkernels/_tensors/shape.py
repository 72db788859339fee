"""The sizes of a tensor's dimensions. `flowkernels.compiled` brings them into numba code."""

import itertools
import operator
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, overload

import numba.extending
from numba import types

from flowkernels._compile import inlined
from flowkernels._native import cpython as py
from flowkernels._native.records import record, serve_method, set_member
from flowkernels.errors import InvalidArgumentError

MAX_RANK = 254
_INT64_MAX = (1 << 63) - 1
_RANK_TOO_HIGH, _NEGATIVE_SIZE, _OVERFLOW = -1, -2, -3


def multiply_checked(left: int, right: int) -> tuple[int, bool]:
    """The product of two sizes, and whether int64 is too small for it or for `right`."""
    product = left * right
    return product, product > _INT64_MAX or right > _INT64_MAX


@numba.extending.intrinsic
def _multiply_with_overflow(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.smul_with_overflow(*arguments)

    return types.Tuple((types.int64, types.boolean))(types.int64, types.int64), generate


@numba.extending.overload(multiply_checked, jit_options={"forceinline": True}, strict=False)
def _compiled_multiply_checked(left: Any, right: Any) -> Any:
    if right != types.uint64:
        return lambda left, right: _multiply_with_overflow(left, right)

    def multiply_unsigned(left: Any, right: Any) -> Any:
        product, overflows = _multiply_with_overflow(left, right)
        return product, overflows or right >> 63 != 0

    return multiply_unsigned


@inlined
def count_or_fault(dims: Any) -> int:
    """The product of the sizes, or a negative code. It runs both compiled and not."""
    if len(dims) > MAX_RANK:
        return _RANK_TOO_HIGH
    count = 1
    for size in dims:
        if size < 0:
            return _NEGATIVE_SIZE
        count, overflows = multiply_checked(count, size)
        if overflows:
            return _OVERFLOW
    return count


@inlined
def count_elements(dims: Any) -> int:
    """The product of the sizes of a valid shape."""
    count = count_or_fault(dims)
    if count >= 0:
        return count
    if count == _RANK_TOO_HIGH:
        raise InvalidArgumentError("the rank is above 254")
    if count == _NEGATIVE_SIZE:
        raise InvalidArgumentError("a size is negative")
    raise InvalidArgumentError("the number of elements overflows int64")


@record
class TensorShape:
    """An immutable, fully known shape. It reads as a tuple of sizes, and equals that tuple."""

    __slots__ = ("_dims", "_num_elements")

    def __init__(self, dims: Iterable[SupportsIndex] = ()) -> None:
        try:
            self._dims = tuple(map(operator.index, itertools.islice(dims, MAX_RANK + 1)))
        except TypeError:
            raise InvalidArgumentError(
                f"a shape is a sequence of whole numbers, not {reprlib.repr(dims)}"
            ) from None
        try:
            self._num_elements = count_elements(self._dims)
        except InvalidArgumentError as error:
            shown = reprlib.repr(list(self._dims))
            raise InvalidArgumentError(f"invalid shape {shown}: {error}") from None

    @property
    def dims(self) -> tuple[int, ...]:
        return self._dims

    @property
    def rank(self) -> int:
        return len(self._dims)

    @property
    def num_elements(self) -> int:
        return self._num_elements

    def __len__(self) -> int:
        return len(self._dims)

    def __iter__(self) -> Iterator[int]:
        return iter(self._dims)

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[int, ...]: ...
    def __getitem__(self, index: int | slice) -> int | tuple[int, ...]:
        return self._dims[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorShape | tuple | list):
            return self._dims == tuple(other)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({list(self._dims)})"


NO_ELEMENTS = TensorShape([0])  # made before the entry below is in place, so as not to compile it

# The usual calls are served by compiled code; see `_native.cpython`.

_DIMS, NUM_ELEMENTS = map(TensorShape.__slots__.index, ["_dims", "_num_elements"])
_MEMBER_COUNT = len(TensorShape.__slots__)
py.export_names("dims")
py.export_constant("()", ())


@inlined
def new_shape() -> int:
    """Return a TensorShape that is yet to be filled."""
    return py.new_uncollected(py.constant("TensorShape"), _MEMBER_COUNT)


@inlined
def fill_shape(shape: int, dims: int, count: int) -> bool:
    """Give a TensorShape its tuple of checked sizes, taking over that reference, which may be 0."""
    number = py.new_int(count) if dims else 0
    if not number:
        py.decref(dims)
        return False
    set_member(shape, _DIMS, dims)
    set_member(shape, NUM_ELEMENTS, number)
    return True


@inlined
def count_plain_sizes(dims: int) -> int:
    """Return the product of a tuple of plain ints that is a valid shape, else -1 and no error."""
    rank, count = py.tuple_size(dims), 1
    for axis in range(rank):
        item = py.tuple_item(dims, axis)
        size = py.int_value(item) if py.has_type(item, py.constant("int")) else -1
        count, overflows = multiply_checked(count, size)
        if size < 0 or overflows:
            py.clear_error()
            return -1
    return count if rank <= MAX_RANK else -1


@inlined
def init_plain_shape(shape: int, sizes: int) -> int:
    """Fill a TensorShape from a plain list or tuple. Return its count, or -1 and no error."""
    kind = py.type_of(sizes)
    if kind != py.constant("list") and kind != py.constant("tuple"):
        return -1
    if (py.list_size(sizes) if kind == py.constant("list") else py.tuple_size(sizes)) > MAX_RANK:
        return -1
    dims = py.as_tuple(sizes)
    count = count_plain_sizes(dims) if dims else -1
    if count < 0:
        py.decref(dims)
    elif fill_shape(shape, dims, count):
        return count
    py.clear_error()
    return -1


def _init(shape: int, arguments: int, count: int, keywords: int) -> int:
    sizes = py.argument(arguments, count, keywords, 0, py.constant("'dims'"))
    if py.count_arguments(count, keywords) == (sizes != 0) and (
        init_plain_shape(shape, sizes if sizes else py.constant("()")) >= 0
    ):
        return py.new_reference(py.constant("None"))
    return py.call_method(py.constant("TensorShape.__init__"), shape, arguments, count, keywords)


serve_method(TensorShape, "__init__", _init)
