"""Where NumPy arrays become values, and values arrays.

A whole tuple or list crosses in one call, by its `id`, and compiled code reads the arrays' C
structs as an extension module would. As arguments, they would compile one function for every
dtype, rank and count, and cost several times the run of a small graph.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from numba import types

from flowkernels import allocator
from flowkernels._compile import inlined_subroutine, kernel_with_gil, subroutine
from flowkernels._native.memory import c_function, copy_bytes
from flowkernels.graph.dtypes import Array, DType
from flowkernels.graph.limits import MAX_RANK
from flowkernels.graph.structs import (
    INT32,
    INT64,
    Struct,
    at,
    offset,
    pointer_to,
    struct,
    swap_float_mode,
)
from flowkernels.graph.values import CALL, VALUE, allocate, clear, free_values

# PyArrayObject from its type on. NumPy's macros compile to these offsets, so they never move.
_ARRAY = struct(
    "Array",
    type=INT64,
    data=INT64,
    rank=INT32,
    dims=pointer_to(INT64),
    strides=INT64,
    base=INT64,
    dtype=INT64,
    flags=INT32,
)
_TYPE_OFFSET_BYTES = object.__basicsize__ - 8
_CONTIGUOUS_AND_ALIGNED = 0x101
_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO = 0x8000, 0x40
_POOLED_MIN_BYTES = 1 << 18  # below it, NumPy's own allocation is quicker


def _python_function(name: str, signature: Any) -> Any:
    return c_function(f"flowkernels_{name}", getattr(ctypes.pythonapi, name), signature)


_tuple_item = _python_function("PyTuple_GetItem", INT64(INT64, INT64))
_list_item = _python_function("PyList_GetItem", INT64(INT64, INT64))
_release_gil = _python_function("PyEval_SaveThread", INT64())
_acquire_gil = _python_function("PyEval_RestoreThread", types.void(INT64))


@inlined_subroutine
def leave_python() -> tuple[int, int]:
    """Release the GIL, and treat denormals as zero, as TensorFlow's threads do."""
    return _release_gil(), swap_float_mode(-1, _FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO)


@inlined_subroutine
def return_to_python(saved: tuple[int, int]) -> None:
    thread, float_mode = saved
    swap_float_mode(0, float_mode)
    _acquire_gil(thread)


def encode_expectations(expected: Sequence[tuple[DType, Sequence[int | None] | None]]) -> Array:
    """Dtypes and declared shapes, in the form that `conform` reads."""
    words = [id(np.ndarray)]
    for dtype, shape in expected:
        words += [id(dtype), -1 if shape is None else len(shape)]
        words += [-1 if size is None else size for size in shape or ()]
    return np.array(words, np.int64)


@subroutine
def conform(tuple_id: int, count: int, expectations: Any) -> bool:
    """Whether the items are already plain, contiguous arrays of the expected dtypes and shapes."""
    expected = offset(expectations, 1)
    for index in range(count):
        array, rank = at(_tuple_item(tuple_id, index) + _TYPE_OFFSET_BYTES, _ARRAY), expected[1]
        if array.type != expectations[0] or array.dtype != expected[0]:
            return False
        if ~array.flags & _CONTIGUOUS_AND_ALIGNED or (rank >= 0 and array.rank != rank):
            return False
        for axis in range(rank):
            if expected[2 + axis] >= 0 and expected[2 + axis] != array.dims[axis]:
                return False
        expected = offset(expected, 2 + max(rank, 0))
    return True


@subroutine
def import_arrays(
    call: Any, values: Any, tuple_id: int, count: int, copied_item_bytes: int
) -> bool:
    """Fill `values` from contiguous arrays, which must outlive them if no bytes are copied."""
    for index in range(count):
        array, size = at(_tuple_item(tuple_id, index) + _TYPE_OFFSET_BYTES, _ARRAY), 1
        for axis in range(array.rank):
            size *= array.dims[axis]
        value = values[index] = allocate(call, array.rank, size, size * copied_item_bytes)
        if not value:
            return False
        for axis in range(array.rank):
            value.dims[axis] = array.dims[axis]
        if copied_item_bytes:
            copy_bytes(value.data, array.data, size * copied_item_bytes)
        else:
            value.data = array.data
    return True


@subroutine
def export_arrays(call: Any, list_id: int) -> None:
    """Copy the results into a list of new arrays of the same shapes, and release them."""
    for index in range(call.result_count):
        array, value = (
            at(_list_item(list_id, index) + _TYPE_OFFSET_BYTES, _ARRAY),
            call.results[index],
        )
        copy_bytes(array.data, value.data, value.size * call.result_item_bytes[index])
    clear(call, call.results, call.result_count)


@kernel_with_gil
def _export(call_address: int, list_id: int) -> None:
    export_arrays(at(call_address, CALL), list_id)


@subroutine
def note_shapes(call: Any) -> bool:
    """Write each result's rank and dims in a row, and say whether other numbers were there."""
    changed, position, shapes = False, 0, call.result_shapes
    for index in range(call.result_count):
        value = call.results[index]
        for axis in range(-1, value.rank):
            number = value.rank if axis < 0 else value.dims[axis]
            changed |= shapes[position] != number
            shapes[position] = number
            position += 1
    return changed


def _fields(value_address: int) -> dict[str, int]:
    names = VALUE.dtype.names or ()
    return dict(zip(names, (ctypes.c_int64 * len(names)).from_address(value_address), strict=True))


def _shape(fields: dict[str, int]) -> tuple[int, ...]:
    return tuple((ctypes.c_int64 * fields["rank"]).from_address(fields["dims"]))


def shape_at(value_address: int) -> tuple[int, ...]:
    """The shape of a live value."""
    return _shape(_fields(value_address))


def view_of(value_address: int, dtype: DType) -> Array:
    """A live value's elements, valid only until the machine goes on."""
    fields = _fields(value_address)
    data = (ctypes.c_char * (fields["size"] * dtype.itemsize)).from_address(fields["data"])
    return np.ndarray(_shape(fields), dtype, memoryview(data))


def data_address(array: Array) -> int:
    """For Python callers. This keeps nothing alive."""
    location: int = array.__array_interface__["data"][0]
    return location


class Workspace:
    """A `CALL`, the values made through it, and the way out for results of the given dtypes.

    Results usually keep their shapes from run to run. So callers pass `new_results()` in with the
    inputs, and need `take_reshaped_results` only if `note_shapes` reports a change.
    """

    def __init__(self, max_outputs: int, result_dtypes: Sequence[DType]) -> None:
        self._dtypes = result_dtypes
        self._shapes = np.zeros(len(result_dtypes) * (MAX_RANK + 1), np.int64)
        self._pointees = {
            "outputs": np.zeros(max(max_outputs, 2), np.int64),
            "results": np.zeros(len(result_dtypes), np.int64),
            "result_item_bytes": np.array([dtype.itemsize for dtype in result_dtypes], np.int64),
            "result_shapes": self._shapes,
        }
        self.call = filled(CALL, self._pointees)
        self.call["result_count"] = len(result_dtypes)
        self.call_address = data_address(self.call)
        self._read_shapes()
        _free(self.call)  # compiles now, rather than within the garbage collector
        self.close = weakref.finalize(self, _free, self.call)
        self.close.atexit = False

    def new_results(self) -> list[Array]:
        """Uninitialised arrays with the shapes of the last results."""
        return [*starmap(self._empty, self._layouts)]

    def take_reshaped_results(self) -> list[Array]:
        self._read_shapes()
        results = self.new_results()
        _export(self.call_address, id(results))
        return results

    def _read_shapes(self) -> None:
        self._layouts: list[tuple[tuple[int, ...], DType]] = []
        numbers, position = self._shapes.data, 0
        for dtype in self._dtypes:
            end = position + 1 + numbers[position]
            self._layouts.append((tuple(numbers[position + 1 : end]), dtype))
            position = end
        large = any(_is_large(*layout) for layout in self._layouts)
        self._empty: Callable[..., Array] = _pooled_if_large if large else np.empty


def _is_large(shape: tuple[int, ...], dtype: DType) -> bool:
    return math.prod(shape) * dtype.itemsize >= _POOLED_MIN_BYTES


def _pooled_if_large(shape: tuple[int, ...], dtype: DType) -> Array:
    return allocator.empty(shape, dtype) if _is_large(shape, dtype) else np.empty(shape, dtype)


def filled(layout: Struct, pointees: Mapping[str, Array]) -> Array:
    """A struct whose fields point to these arrays, which the caller keeps alive."""
    record = np.zeros((), layout.dtype)
    for field, array in pointees.items():
        record[field] = data_address(array)
    return record


def _free(call: Array) -> None:
    free_values(data_address(call))
