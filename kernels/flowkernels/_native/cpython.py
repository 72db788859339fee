"""Makes real Python builtins of compiled functions, and lets those handle Python objects.

numba's dispatcher takes 170 ns before it unboxes an argument. A C callback that is wrapped by
`PyCFunction_NewEx` is called as `len` is, in about 20 ns, and needs no C compiler:

    @c_entry
    def _first(bound, arguments, count, keywords):
        if count != 1 or keywords or not has_type(load(arguments, 0), constant("tuple")):
            return call_with_keywords(bound, arguments, count, keywords)
        return new_reference(tuple_item(load(arguments, 0), 0))

    first = builtin(_first, like=first_in_python, bound=first_in_python)

Such a function should serve the common case only and, as here, hand every other to Python code,
which owns the conversions and the error messages. Its rules are those of C:

- An object is its address, an int64. 0 means that an exception is set. Arguments are borrowed,
  and the result is a new reference. The comments below say who owns what.
- It holds the GIL. Between `release_gil` and `acquire_gil` it must call nothing else from here.
- It must not `raise`, nor call what may: numba would only print the exception.

Only exported functions of Python's and NumPy's C APIs are called, by name, so the code can be
cached. Of their objects only the class is read. That, and the structs filled in here, belong to the
stable ABI.
"""

import ctypes
import inspect
import sys
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.runtime import _nrt_python
from numba.extending import intrinsic
from numpy import ndarray
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from flowkernels._compile import callback, inlined
from flowkernels._native.layouts import REFERENCES
from flowkernels._native.memory import (
    WORD_BYTES,
    as_owner,
    c_function,
    export,
    exported_address,
    load,
    observe,
    store,
)
from flowkernels._native.pool import DATA, SIZE

FIRST_FIELD = object.__basicsize__ // WORD_BYTES  # the word after an object's header
_PREFIX = "flowkernels_object_"
_word, _int, _void = types.int64, types.int32, types.void
_pointer, _object = ctypes.c_void_p, ctypes.py_object


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    """Return a function of Python's C API for Python code to call, given its ctypes types."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def c_api(name: str, result: Any, *arguments: Any) -> Any:
    """Return a function of Python's C API for compiled code to call, given its numba types."""
    return c_function(f"flowkernels_{name}", ctypes.pythonapi[name], result(*arguments))


def numpy_api(slot: int) -> int:
    """Return the address in one slot of NumPy's C API table. NumPy never renumbers them."""
    open_capsule = python_api("PyCapsule_GetPointer", ctypes.POINTER(_pointer), _object, _pointer)
    return int(open_capsule(_multiarray_umath._ARRAY_API, None)[slot])


# Objects may call into our code and tables while the interpreter exits, so those are never freed.
keep_forever = python_api("Py_IncRef", None, _object)


def export_constant(name: str, value: object) -> None:
    """Keep an object for good, and let compiled code borrow it as `constant(name)`.

    Call this before such code is compiled or loaded: LLVM aborts on a name that it cannot find.
    """
    keep_forever(value)
    export(_PREFIX + name, id(value))


@intrinsic(prefer_literal=True)
def constant(typing_context: Any, name: Any) -> Any:
    """Borrow the object that `export_constant` gave this name."""
    if not isinstance(name, types.StringLiteral):
        return None
    symbol = types.literal(_PREFIX + name.literal_value)
    return _word(name), exported_address.__wrapped__(typing_context, symbol)[1]


for _value in (None, True, False):
    export_constant(str(_value), _value)
for _type in (int, float, bytes, str, tuple, list, dict, ndarray):
    export_constant(_type.__name__, _type)

incref = c_api("Py_IncRef", _void, _word)
decref = c_api("Py_DecRef", _void, _word)  # takes 0 too
error_occurred = c_api("PyErr_Occurred", _word)
clear_error = c_api("PyErr_Clear", _void)
error_matches = c_api("PyErr_ExceptionMatches", _int, _word)
fetch_error = c_api("PyErr_Fetch", _void, _word, _word, _word)  # into three words, clearing it
restore_error = c_api("PyErr_Restore", _void, _word, _word, _word)  # takes over what those hold
report_error = c_api("PyErr_WriteUnraisable", _void, _word)  # prints and clears it; takes 0
check_signals = c_api("PyErr_CheckSignals", _int)  # runs their handlers; -1 if one raised
no_memory = c_api("PyErr_NoMemory", _word)  # sets MemoryError and returns 0
release_gil = c_api("PyEval_SaveThread", _word)
acquire_gil = c_api("PyEval_RestoreThread", _void, _word)  # takes what `release_gil` returned
ensure_gil = c_api("PyGILState_Ensure", _int)  # for code that may or may not hold it
restore_gil = c_api("PyGILState_Release", _void, _int)  # takes what `ensure_gil` returned

# These return new references.
call_with_keywords = c_api("PyObject_Vectorcall", _word, _word, _word, _word, _word)
get_attribute = c_api("PyObject_GetAttr", _word, _word, _word)  # the name is an interned str
new_instance = c_api("PyType_GenericAlloc", _word, _word, _word)  # (class, 0), with slots unset
new_int = c_api("PyLong_FromLongLong", _word, _word)
new_str = c_api("PyUnicode_FromStringAndSize", _word, _word, _word)  # from UTF-8
new_tuple = c_api("PyTuple_New", _word, _word)
new_list = c_api("PyList_New", _word, _word)
as_tuple = c_api("PySequence_Tuple", _word, _word)

# These return borrowed references. A missing key gives 0 with no exception.
tuple_item = c_api("PyTuple_GetItem", _word, _word, _word)
list_item = c_api("PyList_GetItem", _word, _word, _word)
dict_item = c_api("PyDict_GetItemWithError", _word, _word, _word)

# The first two take over the item's reference. All return 0, or -1 with an exception.
set_tuple_item = c_api("PyTuple_SetItem", _int, _word, _word, _word)
set_list_item = c_api("PyList_SetItem", _int, _word, _word, _word)
set_attribute = c_api("PyObject_SetAttr", _int, _word, _word, _word)
append_to_list = c_api("PyList_Append", _int, _word, _word)
delete_list_items = c_api("PyList_SetSlice", _int, _word, _word, _word, _word)  # (list, i, j, 0)
set_dict_item = c_api("PyDict_SetItem", _int, _word, _word, _word)
delete_dict_item = c_api("PyDict_DelItem", _int, _word, _word)

is_true = c_api("PyObject_IsTrue", _int, _word)  # 1, 0, or -1 with an exception
compare_strs = c_api("PyUnicode_Compare", _int, _word, _word)  # 0 if they are equal
hash_of = c_api("PyObject_Hash", _word, _word)
float_value = c_api("PyFloat_AsDouble", types.float64, _word)
utf8_address = c_api("PyUnicode_AsUTF8AndSize", _word, _word, _word)  # (str, where its size goes)
# -1 with an exception if it is too large. PyLong_AsLongLong takes longer over an address.
int_value = c_api("PyLong_AsLong", _word, _word)
tuple_size = c_api("PyTuple_Size", _word, _word)
dict_size = c_api("PyDict_Size", _word, _word)
next_dict_item = c_api("PyDict_Next", _int, _word, _word, _word, _word)  # (dict, &i, &key, &value)
list_size = c_api("PyList_Size", _word, _word)
bytes_size = c_api("PyBytes_Size", _word, _word)
bytes_address = c_api("PyBytes_AsString", _word, _word)


@inlined
def new_reference(value: int) -> int:
    """Return a borrowed object as an owned one."""
    incref(value)
    return value


@inlined
def type_of(value: int) -> int:
    """Return the object's class, borrowed."""
    kind: int = load(value, FIRST_FIELD - 1)
    return kind


@inlined
def has_type(value: int, kind: int) -> bool:
    """Return whether the object is of exactly this class."""
    return type_of(value) == kind


# The words of a Py_buffer. `stack_buffer(VIEW_BYTES)` makes room for one; import that name itself,
# since numba does not take a module's attribute for a constant.
VIEW_BYTES, VIEW_ADDRESS, VIEW_SIZE_BYTES, VIEW_ITEM_BYTES, VIEW_DIMS = 80, 0, 2, 3, 6
_VIEW_READ_ONLY_AND_RANK, _C_CONTIGUOUS = 4, 0x38
_get_buffer = c_api("PyObject_GetBuffer", _int, _word, _word, _int)
close_view = c_api("PyBuffer_Release", _void, _word)


@inlined
def open_view(value: int, view: int) -> bool:
    """Describe a C-contiguous buffer until `close_view`, or return False with no exception."""
    if _get_buffer(value, view, _C_CONTIGUOUS):
        clear_error()
        return False
    return True


@inlined
def view_rank(view: int) -> int:
    """Return how many sizes lie at the address in the view's word VIEW_DIMS."""
    rank: int = load(view, _VIEW_READ_ONLY_AND_RANK) >> 32
    return rank


@inlined
def view_is_writeable(view: int) -> bool:
    """Return whether the viewed memory may be written."""
    return not load(view, _VIEW_READ_ONLY_AND_RANK) & 0xFFFF_FFFF


def c_entry(function: Callable[[int, int, int, int], int]) -> Any:
    """Compile `function(bound, arguments, count, keywords)` at once, for `builtin`.

    `load(arguments, i)` is an argument. The `count` positional ones are followed by one for each
    name in the tuple `keywords`, which is 0 if there are none.
    """
    return callback("int64(int64, int64, int64, int64)")(function)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", _pointer),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_FASTCALL_WITH_KEYWORDS = 0x82
_DEFINITIONS: dict[tuple[Any, Any], _MethodDef] = {}
keep_forever(_DEFINITIONS)
_new_function = python_api("PyCFunction_NewEx", _object, _pointer, _object, _object)
_new_method = python_api("PyDescr_NewMethod", _object, _object, _pointer)
_new_class_method = python_api("PyDescr_NewClassMethod", _object, _object, _pointer)


def _definition(entry: Any, like: Any) -> int:
    if (entry, like) not in _DEFINITIONS:
        help_text = inspect.cleandoc(like.__doc__ or "")
        doc = f"{like.__name__}{_text_signature(like)}\n--\n\n{help_text}"
        _DEFINITIONS[entry, like] = _MethodDef(
            like.__name__.encode(), entry.address, _FASTCALL_WITH_KEYWORDS, doc.encode()
        )
    return ctypes.addressof(_DEFINITIONS[entry, like])


def _text_signature(function: Any) -> str:
    """Spell a signature as `inspect` reads a builtin's: no annotations, and literal defaults."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, int | str | tuple | None):
            default = _Unspelled()
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters)).replace("(self", "($self").replace("(cls", "($cls")


class _Unspelled:
    def __repr__(self) -> str:
        return "..."


def builtin(entry: Any, *, like: Any, bound: object) -> Any:
    """Return a builtin that owns `bound`, with the name and help of the plain function `like`.

    Making another for the same entry and `like` is cheap, and leaves nothing behind.
    """
    return _new_function(_definition(entry, like), bound, like.__module__)


def method(entry: Any, *, like: Any, of: type) -> Any:
    """Return a method to set on the class `of`. The entry gets the instance as `bound`."""
    return _new_method(of, _definition(entry, like))


def class_method(entry: Any, *, like: Any, of: type) -> Any:
    """Return a class method to set on the class `of`. The entry gets the class as `bound`."""
    return _new_class_method(of, _definition(entry, like))


_bind = c_api("PyMethod_New", _word, _word, _word)


@inlined
def call_method(function: int, bound: int, arguments: int, count: int, keywords: int) -> int:
    """Call a Python function with `bound` in front of an entry's arguments."""
    bound_method = _bind(function, bound)
    result = call_with_keywords(bound_method, arguments, count, keywords) if bound_method else 0
    decref(bound_method)
    return result


@inlined
def argument(arguments: int, count: int, keywords: int, position: int, name: int) -> int:
    """Borrow the argument at a position or with an interned name, or return 0 if there is none."""
    found: int = load(arguments, position) if position < count else 0
    for index in range(tuple_size(keywords) if keywords and not found else 0):
        if tuple_item(keywords, index) == name:
            found = load(arguments, count + index)
    return found


@inlined
def count_arguments(count: int, keywords: int) -> int:
    """Return how many were given. If `argument` found fewer, the call is for Python to judge."""
    total: int = count + tuple_size(keywords) if keywords else count
    return total


def export_names(*names: str) -> None:
    """Export each name of an argument or attribute, interned, as the constant `'name'`."""
    for name in names:
        export_constant(repr(name), sys.intern(name))


# A `Buffer` is an object of our own, whose one field is a reference to a MemInfo. numba's own
# wrapper takes six times as long to make.
_fill_view = c_api("PyBuffer_FillInfo", _int, _word, _word, _word, _word, _int, _int)
_allocate_object = c_api("PyObject_Malloc", _word, _word)
_init_object = c_api("PyObject_Init", _word, _word, _word)
free_object = c_api("PyObject_Free", _void, _word)
_destroy_block = c_function(
    "flowkernels_destroy_block", _pointer(_nrt_python.c_helpers["MemInfo_call_dtor"]), _void(_word)
)


@callback("int32(int64, int64, int32)")
def _export_buffer(buffer: int, view: int, flags: int) -> Any:
    block = load(buffer, FIRST_FIELD)
    return _fill_view(view, buffer, load(block, DATA), load(block, SIZE), 0, flags)


@callback("void(int64)")
def _destroy_buffer(buffer: int) -> None:
    block = load(buffer, FIRST_FIELD)
    if observe(block, REFERENCES) == 1:  # the last reference needs no atomic instruction
        _destroy_block(block)
    else:
        as_owner(block)  # numba releases it
    kind = type_of(buffer)
    free_object(buffer)
    decref(kind)  # each instance holds its class


class _Slot(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("function", _pointer))


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_int) for name in ("size_bytes", "item_bytes", "flags")),
        ("slots", ctypes.POINTER(_Slot)),
    )


def new_class(name: str, words: int, flags: int, slots: dict[int, int]) -> Any:
    """Return a class whose instances have words of our own, from FIRST_FIELD on.

    `slots` has an address for each number in Python's typeslots.h that the class defines.
    """
    array = (_Slot * (len(slots) + 1))(*(_Slot(*slot) for slot in slots.items()))
    spec = _TypeSpec(name.encode(), (FIRST_FIELD + words) * WORD_BYTES, 0, flags, array)
    keep_forever(spec)
    return python_api("PyType_FromSpec", _object, _pointer)(ctypes.addressof(spec))


_GET_BUFFER_SLOT, _SUBSCRIPT_SLOT, DEALLOCATE_SLOT = 1, 5, 52
_NO_INSTANCES_FROM_PYTHON, _IMMUTABLE = 1 << 7, 1 << 8
_BUFFER_SLOTS = {_GET_BUFFER_SLOT: _export_buffer.address, DEALLOCATE_SLOT: _destroy_buffer.address}
keep_forever((_export_buffer, _destroy_buffer))
export_constant(
    "Buffer",
    new_class("flowkernels.Buffer", 1, _NO_INSTANCES_FROM_PYTHON | _IMMUTABLE, _BUFFER_SLOTS),
)


def subscripted(function: Callable[[int, int], int]) -> Any:
    """Compile `function(unused, index)` at once, and return an object whose `[index]` calls it.

    This is for a result that must not be lost. Python looks for signals after each call of a
    builtin, and drops the result if a handler raises. It does not look after a subscript, nor when
    one Python function returns to another.
    """
    entry = callback("int64(int64, int64)")(function)
    keep_forever(entry)
    return new_class("flowkernels.Subscripted", 0, _IMMUTABLE, {_SUBSCRIPT_SLOT: entry.address})()


@inlined
def new_uncollected(kind: int, words: int) -> int:
    """Return an instance of a `new_class` itself, not of a subclass, with its words zeroed."""
    address = _allocate_object((FIRST_FIELD + words) * WORD_BYTES)
    for index in range(words if address else 0):
        store(address, FIRST_FIELD + index, 0)
    instance: int = _init_object(address, kind)  # given 0, it sets MemoryError
    return instance


@inlined
def new_buffer(block: int) -> int:
    """Wrap a MemInfo, such as a pool's block, in the buffer protocol, taking over one reference."""
    buffer: int = new_uncollected(constant("Buffer"), 1)
    if buffer:
        store(buffer, FIRST_FIELD, block)
    else:
        as_owner(block)
    return buffer


def _numpy_function(name: str, slot: int, signature: Any) -> Any:
    return c_function(f"flowkernels_{name}", _pointer(numpy_api(slot)), signature)


_new_from_dtype = _numpy_function(
    "PyArray_NewFromDescr", 94, _word(_word, _word, _int, _word, _word, _word, _int, _word)
)
_set_base = _numpy_function("PyArray_SetBaseObject", 282, _int(_word, _word))
_WRITEABLE = 0x400


@inlined
def new_empty_array(dtype: int, rank: int, dims: int) -> int:
    """Return an uninitialised C-contiguous array that owns its memory. `dtype` is borrowed."""
    array: int = _new_from_dtype(constant("ndarray"), new_reference(dtype), rank, dims, 0, 0, 0, 0)
    return array


@inlined
def new_array(dtype: int, rank: int, dims: int, address: int, base: int, writeable: bool) -> int:
    """Return a C-contiguous array at `address`, which is not 0, that keeps `base` alive.

    `dims` is the address of the sizes. `dtype` and `base` are borrowed.
    """
    flags = _WRITEABLE if writeable else 0
    array: int = _new_from_dtype(
        constant("ndarray"), new_reference(dtype), rank, dims, 0, address, flags, 0
    )
    if array and _set_base(array, new_reference(base)):
        decref(array)
        return 0
    return array
