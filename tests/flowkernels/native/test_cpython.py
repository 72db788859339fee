import gc
import inspect
import sys
import weakref

import numpy as np
import pytest

from flowkernels._native import cpython as py
from flowkernels._native.cpython import VIEW_BYTES
from flowkernels._native.memory import load, stack_buffer
from flowkernels._native.pool import HEADER_BYTES, take
from flowkernels.allocator import Allocator


def first_in_python(items, default=None, *, kind=np.float32):
    """Return the first item."""
    return next(iter(items), default)


@py.c_entry
def _first(bound, arguments, count, keywords):
    if count != 1 or keywords or not py.has_type(load(arguments, 0), py.constant("tuple")):
        return py.call_with_keywords(bound, arguments, count, keywords)
    item = py.tuple_item(load(arguments, 0), 0)
    return py.new_reference(item) if item else 0


@py.c_entry
def _empty_like(bound, arguments, count, keywords):
    view = stack_buffer(VIEW_BYTES)
    if not py.open_view(load(arguments, 0), view):
        return py.new_reference(py.constant("None"))
    block = take(py.int_value(bound), load(view, py.VIEW_SIZE_BYTES))
    buffer, dims = py.new_buffer(block), load(view, py.VIEW_DIMS)
    array = py.new_array(
        load(arguments, 1), py.view_rank(view), dims, block + HEADER_BYTES, buffer, True
    )
    py.decref(buffer)
    py.close_view(view)
    return array


@py.c_entry
def _itself(bound, arguments, count, keywords):
    return py.new_reference(bound)


first = py.builtin(_first, like=first_in_python, bound=first_in_python)


def test_a_builtin_serves_its_case_and_hands_the_others_to_python():
    assert inspect.isbuiltin(first)
    assert [first((1, 2)), first([3]), first([], 4), first((), default=5)] == [1, 3, 4, 5]
    with pytest.raises(IndexError):
        first(())
    with pytest.raises(TypeError, match="missing 1 required"):
        first()


def test_a_builtin_has_the_name_and_help_of_its_python_twin():
    assert (first.__name__, first.__doc__) == ("first_in_python", "Return the first item.")
    assert str(inspect.signature(first)) == "(items, default=None, *, kind=Ellipsis)"


def test_calls_leave_reference_counts_as_they_were():
    item, dtype = object(), np.dtype([("field", np.int16)])
    source = np.zeros(3, dtype)
    allocator = Allocator()
    empty_like = py.builtin(_empty_like, like=first_in_python, bound=allocator.handle)
    watched = (item, dtype, source, type(empty_like(source, dtype).base))
    before = list(map(sys.getrefcount, watched))

    for _ in range(100):
        first((item,)), first([item]), empty_like(source, dtype)

    assert list(map(sys.getrefcount, watched)) == before


def test_an_array_keeps_its_block_until_its_last_view_is_gone():
    allocator = Allocator()
    allocator.collects_statistics = True
    empty_like = py.builtin(_empty_like, like=first_in_python, bound=allocator.handle)

    array = empty_like(np.zeros((2, 3), np.int32), np.dtype(np.int32))
    array[:] = [[1, 2, 3], [4, 5, 6]]
    assert np.frombuffer(array.base, np.int32).tolist() == [1, 2, 3, 4, 5, 6]
    row = array[1]
    del array
    assert allocator.statistics().bytes_in_use == 24
    del row
    assert allocator.statistics().bytes_in_use == 0


@pytest.mark.parametrize("value", [np.zeros(4)[::2], "text"])
def test_what_is_not_a_contiguous_buffer_opens_no_view_and_sets_no_error(value):
    assert py.builtin(_empty_like, like=first_in_python, bound=0)(value, None) is None


def test_a_builtin_owns_what_it_is_bound_to_and_a_method_gets_its_instance():
    class Thing:
        def itself(self):
            """Return this very thing."""

    thing = Thing()
    function = py.builtin(_itself, like=Thing.itself, bound=thing)
    Thing.itself = py.method(_itself, like=Thing.itself, of=Thing)
    assert function() is thing.itself() is thing

    alive, thing.cycle = weakref.ref(thing), function
    del thing, function
    gc.collect()
    assert alive() is None
