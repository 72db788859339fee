"""Where NumPy arrays become values, and values arrays.

A whole list crosses in one call, through CPython's buffer protocol. Passing arrays as arguments
would compile one function for every dtype, rank and count.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types

from flowkernels import allocator
from flowkernels._memory import c_function, copy_bytes
from flowkernels.graph.dtypes import Array, DType
from flowkernels.graph.limits import MAX_RANK
from flowkernels.graph.structs import INT32, INT64, address, at, pointer_to, scratch, struct
from flowkernels.graph.values import (
    CALL,
    VALUE,
    VALUES,
    allocate,
    clear,
    free_values,
    subroutine,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def with_gil(function: _Function) -> _Function:
    """A kernel that keeps the GIL, because it touches Python objects."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


# Py_buffer, which is part of the stable ABI.
_BUFFER = struct(
    "Buffer",
    data=INT64,
    owner=INT64,
    size_bytes=INT64,
    item_bytes=INT64,
    readonly=INT32,
    rank=INT32,
    format=INT64,
    dims=pointer_to(INT64),
)
_CONTIGUOUS_WITH_SHAPE = 0x8  # PyBUF_ND


def _python_function(name: str, signature: Any) -> Any:
    return c_function(f"flowkernels_{name}", getattr(ctypes.pythonapi, name), signature)


_list_item = _python_function("PyList_GetItem", INT64(INT64, INT64))
_get_buffer = _python_function("PyObject_GetBuffer", INT32(INT64, INT64, INT32))
_release_buffer = _python_function("PyBuffer_Release", types.void(INT64))
_clear_error = _python_function("PyErr_Clear", types.void())

_POOLED_MIN_BYTES = 1 << 18  # below it, NumPy's own allocation is quicker


@subroutine
def import_arrays(call: Any, values: Any, list_id: int, count: int, copy: bool) -> bool:
    """Fill `values` from a list of contiguous arrays, which must outlive them unless copied."""
    buffer = at(address(scratch(16)), _BUFFER)
    for index in range(count):
        if _get_buffer(_list_item(list_id, index), address(buffer), _CONTIGUOUS_WITH_SHAPE):
            _clear_error()
            return False
        size = buffer.size_bytes // buffer.item_bytes
        value = values[index] = allocate(call, buffer.rank, size, buffer.size_bytes * copy)
        if value:
            for axis in range(buffer.rank):
                value.dims[axis] = buffer.dims[axis]
            if copy:
                copy_bytes(value.data, buffer.data, buffer.size_bytes)
            else:
                value.data = buffer.data
        _release_buffer(address(buffer))
        if not value:
            return False
    return True


@with_gil
def export_arrays(call_address: int, values_address: int, list_id: int, count: int) -> bool:
    """Copy values into a list of arrays of the same sizes, and release them."""
    values = at(values_address, VALUES)
    buffer = at(address(scratch(16)), _BUFFER)
    for index in range(count):
        if _get_buffer(_list_item(list_id, index), address(buffer), _CONTIGUOUS_WITH_SHAPE):
            _clear_error()
            return False
        copy_bytes(buffer.data, values[index].data, buffer.size_bytes)
        _release_buffer(address(buffer))
    clear(at(call_address, CALL), values, count)
    return True


@subroutine
def note_shapes(values: Any, count: int, shapes: Any) -> bool:
    """Write each value's rank and dims in a row, and say whether other numbers were there."""
    changed = False
    position = 0
    for index in range(count):
        value = values[index]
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
    return np.ndarray(_shape(fields), dtype, data)


def address_of(array: Array) -> int:
    location: int = array.__array_interface__["data"][0]
    return location


class Workspace:
    """A `CALL`, the values made through it, and the way out for results of the given dtypes."""

    def __init__(self, max_outputs: int, result_dtypes: Sequence[DType]) -> None:
        self.call = np.zeros((), CALL.dtype)
        self.call_address = address_of(self.call)
        self.outputs = np.zeros(max(max_outputs, 2), np.int64)
        self.call["outputs"] = address_of(self.outputs)
        self.shapes = np.zeros(len(result_dtypes) * (MAX_RANK + 1), np.int64)
        self.borrowed: list[Array] | None = None  # inputs, which results may still point into
        self._dtypes = result_dtypes
        self.reread_shapes()
        _free(self.call)  # compiles now, rather than within the garbage collector
        self.close = weakref.finalize(self, _free, self.call)
        self.close.atexit = False

    def reread_shapes(self) -> None:
        """To be called whenever `note_shapes` reports a change."""
        self._layouts: list[tuple[Callable[..., Array], tuple[int, ...], DType]] = []
        numbers, position = memoryview(self.shapes), 0
        for dtype in self._dtypes:
            end = position + 1 + numbers[position]
            shape = tuple(numbers[position + 1 : end])
            size_bytes = dtype.itemsize
            for size in shape:
                size_bytes *= size
            empty = allocator.empty if size_bytes >= _POOLED_MIN_BYTES else np.empty
            self._layouts.append((empty, shape, dtype))
            position = end

    def take_results(self, values_address: int) -> list[Array]:
        arrays = [empty(shape, dtype) for empty, shape, dtype in self._layouts]
        if not export_arrays(self.call_address, values_address, id(arrays), len(arrays)):
            raise MemoryError("no memory is left for the results")
        self.borrowed = None
        return arrays


def _free(call: Array) -> None:
    free_values(address_of(call))
