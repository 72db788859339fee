"""Where Python's objects become values, and values arrays.

A whole tuple crosses in one call of a builtin, and compiled code reads the arrays' C structs as an
extension module would. As numba's arguments, they would compile one function for every dtype, rank
and count, and cost several times the run of a small graph.
"""

import ctypes
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.cpython import VIEW_BYTES
from flowkernels._native.memory import copy_bytes, load, stack_buffer
from flowkernels._native.pool import HEADER_BYTES, SIZE
from flowkernels.graph.dtypes import Array, DType
from flowkernels.graph.structs import (
    INT32,
    INT64,
    Struct,
    address,
    at,
    pointer_to,
    struct,
    swap_float_mode,
)
from flowkernels.graph.values import CALL, VALUE, allocate, clear, free_values, take_buffer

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
# What a tensor must be. The first two are Python objects, and -1 is any rank or any size.
SPEC = struct(
    "Spec",
    dtype=INT64,
    scalar_type=INT64,
    kind=INT64,
    item_bytes=INT64,
    rank=INT64,
    dims=pointer_to(INT64),
)
_FLOAT, _INTEGER = b"fi"
_TYPE_OFFSET_BYTES = object.__basicsize__ - 8
_CONTIGUOUS_AND_ALIGNED = 0x101
_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO = 0x8000, 0x40
_POOLED_MIN_BYTES = 1 << 15  # a smaller result is quicker to copy than to keep in its block


@inlined_subroutine
def flush_denormals() -> int:
    """Treat denormals as zero, as TensorFlow's threads do, and return the mode before."""
    mode: int = swap_float_mode(-1, _FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO)
    return mode


@inlined_subroutine
def keep_denormals() -> int:
    """Undo `flush_denormals`, and return the mode before."""
    mode: int = swap_float_mode(~(_FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO), 0)
    return mode


@inlined_subroutine
def leave_python(keep_gil: bool) -> tuple[int, int]:
    return 0 if keep_gil else py.release_gil(), flush_denormals()


@inlined_subroutine
def return_to_python(saved: tuple[int, int]) -> None:
    thread, float_mode = saved
    swap_float_mode(0, float_mode)
    if thread:
        py.acquire_gil(thread)


def encode_specs(expected: Sequence[tuple[DType, Sequence[int | None] | None]]) -> Array:
    """Return a `SPEC` for each dtype and declared shape, and then the dims that they point to."""
    width = SPEC.dtype.itemsize // 8
    words: list[int] = []
    dims: list[int] = []
    for dtype, shape in expected:
        rank, start = -1 if shape is None else len(shape), 8 * (width * len(expected) + len(dims))
        words += [id(dtype), id(dtype.type), ord(dtype.kind), dtype.itemsize, rank, start]
        dims += [-1 if size is None else size for size in shape or ()]
    specs = np.array(words + dims, np.int64)
    specs[width - 1 : len(words) : width] += data_address(specs)
    return specs


@inlined_subroutine
def as_array(item: int) -> Any:
    """Return the fields of an object. Only `type` may be read unless that is an array's."""
    return at(item + _TYPE_OFFSET_BYTES, _ARRAY)


@subroutine
def _store_scalar(item: int, spec: Any, data: int) -> bool:
    """Write a Python number or a NumPy scalar at `data`, if that needs none of Python's checks."""
    kind, narrow = as_array(item).type, spec.item_bytes == 4
    if kind == py.constant("float") and spec.kind == _FLOAT:
        real = py.float_value(item)
    elif kind == py.constant("int") and spec.kind in (_FLOAT, _INTEGER):
        whole = py.int_value(item)
        if py.error_occurred() or not -(1 << 31) <= whole < 1 << 31:
            py.clear_error()
            return False
        if spec.kind == _INTEGER:
            if narrow:
                at(data, np.int32)[0] = whole
            else:
                at(data, np.int64)[0] = whole
            return True
        real = float(whole)
    else:
        view = stack_buffer(VIEW_BYTES)
        if kind != spec.scalar_type or not py.open_view(item, view):
            return False
        copy_bytes(data, load(view, py.VIEW_ADDRESS), spec.item_bytes)
        py.close_view(view)
        return True
    if narrow:
        at(data, np.float32)[0] = real
    else:
        at(data, np.float64)[0] = real
    return True


@subroutine
def import_object(call: Any, item: int, spec: Any, copied: bool) -> Any:
    """Return a value, or null if Python must convert the object first, or memory is out.

    Unless it is `copied`, an array must outlive the value.
    """
    array, null = as_array(item), at(0, VALUE)
    if array.type != py.constant("ndarray"):
        value = allocate(call, 0, 1, 8) if spec.rank <= 0 else null
        if value and not _store_scalar(item, spec, value.data):
            value.next_free, call.free = call.free, value
            return null
        return value
    if array.dtype != spec.dtype or ~array.flags & _CONTIGUOUS_AND_ALIGNED:
        return null
    if spec.rank >= 0 and array.rank != spec.rank:
        return null
    size = 1
    for axis in range(array.rank):
        if spec.rank >= 0 and spec.dims[axis] >= 0 and spec.dims[axis] != array.dims[axis]:
            return null
        size *= array.dims[axis]
    value = allocate(call, array.rank, size, size * spec.item_bytes if copied else 0)
    if value:
        for axis in range(array.rank):
            value.dims[axis] = array.dims[axis]
        if copied:
            copy_bytes(value.data, array.data, size * spec.item_bytes)
        else:
            value.data = array.data
    return value


@subroutine
def import_objects(call: Any, values: Any, items: int, count: int, specs: Any) -> bool:
    """Fill `values` from a tuple that outlives them, or leave them null and return False."""
    for index in range(count):
        values[index] = import_object(call, py.tuple_item(items, index), specs[index], False)
        if not values[index]:
            clear(call, values, index)
            return False
    return True


@subroutine
def _export_pooled(value: Any, dtype: int, size_bytes: int) -> int:
    """Return an array in a block from the pool: the value's own, if nothing else can see it."""
    buffer, data = value.buffer, value.data
    owned = buffer and buffer <= data < buffer + load(buffer - HEADER_BYTES, SIZE)
    if owned and value.references == 1:
        value.buffer = 0
    else:
        buffer = data = take_buffer(size_bytes)
        if not buffer:
            failure: int = py.no_memory()
            return failure
        copy_bytes(data, value.data, size_bytes)
    base = py.new_buffer(buffer - HEADER_BYTES)
    array = py.new_array(dtype, value.rank, address(value.dims), data, base, True) if base else 0
    py.decref(base)
    return array


@subroutine
def export_results(call: Any) -> int:
    """Return the results as a list of new arrays, and release them. 0 means an exception."""
    arrays: int = py.new_list(call.result_count)
    for index in range(call.result_count if arrays else 0):
        value, spec = call.results[index], at(call.result_specs, SPEC)[index]
        size_bytes = value.size * spec.item_bytes
        if size_bytes >= _POOLED_MIN_BYTES:
            array = _export_pooled(value, spec.dtype, size_bytes)
        else:
            array = py.new_empty_array(spec.dtype, value.rank, address(value.dims))
            if array:
                copy_bytes(as_array(array).data, value.data, size_bytes)
        if not array:
            py.decref(arrays)
            return 0
        py.set_list_item(arrays, index, array)
    clear(call, call.results, call.result_count)
    return arrays


def importable(array: Array, dtype: DType) -> Array:
    """Return a contiguous array of that dtype in the form that `import_object` accepts."""
    return array.view(dtype) if array.flags.aligned else array.astype(dtype).view(dtype)


def shape_at(value_address: int) -> tuple[int, ...]:
    """The shape of a live value."""
    names = VALUE.dtype.names or ()
    words = (ctypes.c_int64 * len(names)).from_address(value_address)
    fields = dict(zip(names, words, strict=True))
    return tuple((ctypes.c_int64 * fields["rank"]).from_address(fields["dims"]))


def data_address(array: Array) -> int:
    """For Python callers. This keeps nothing alive."""
    # `__array_interface__` runs Python code for a struct, and swallows Ctrl-C within that.
    return array.ctypes.data


class Workspace:
    """A `CALL`, the values made through it, and the way out for results of the given dtypes."""

    def __init__(self, max_outputs: int, result_dtypes: Sequence[DType]) -> None:
        self._pointees = {
            "outputs": np.zeros(max(max_outputs, 2), np.int64),
            "results": np.zeros(len(result_dtypes), np.int64),
            "result_specs": encode_specs([(dtype, None) for dtype in result_dtypes]),
        }
        self.call = filled(CALL, self._pointees)
        self.call["result_count"] = len(result_dtypes)
        self.call_address = data_address(self.call)
        _free(self.call)  # compiles now, rather than within the garbage collector
        self.close = weakref.finalize(self, _free, self.call)
        self.close.atexit = False


def filled(layout: Struct, pointees: Mapping[str, Array]) -> Array:
    """A struct whose fields point to these arrays, which the caller keeps alive."""
    record = np.zeros((), layout.dtype)
    for field, array in pointees.items():
        record[field] = data_address(array)
    return record


def _free(call: Array) -> None:
    free_values(data_address(call))
