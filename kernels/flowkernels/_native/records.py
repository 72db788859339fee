"""Classes whose instances compiled code makes and fills, and whose methods it serves.

Python has the cycle collector track every instance of a class statement, which doubles the cost of
making and dropping a small one. A record has the same members without that, at known places.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types

from flowkernels._compile import callback, inlined
from flowkernels._native import cpython as py
from flowkernels._native.cpython import FIRST_FIELD
from flowkernels._native.memory import WORD_BYTES, load, store

_Class = TypeVar("_Class", bound=type)

_MEMBERS_SLOT, _HOLDS_OBJECT, _ALLOWS_SUBCLASSES = 72, 16, 1 << 10
_is_collected = py.c_api("PyObject_IS_GC", types.int32, types.int64)
_free_collected = py.c_api("PyObject_GC_Del", types.void, types.int64)


class _MemberDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _destructor(member_count: int) -> Any:
    def destroy(instance: int) -> None:
        for index in range(member_count):
            py.decref(member(instance, index))
        kind = py.type_of(instance)
        if _is_collected(instance):  # it belongs to a subclass that Python made
            _free_collected(instance)
        else:
            py.free_object(instance)
        py.decref(kind)

    destroy.__qualname__ = f"destroy_record_of_{member_count}"  # numba names symbols after it
    return callback("void(int64)")(destroy)


def record(source: _Class) -> _Class:
    """Remake a class with `__slots__` as a record, and export it as a constant of its name.

    No member may lead back to its instance, and no method may use a bare `super()`.
    """
    names = vars(source)["__slots__"]
    members = (_MemberDef * (len(names) + 1))()
    for index, name in enumerate(names):
        members[index] = _MemberDef(
            name.encode(), _HOLDS_OBJECT, (FIRST_FIELD + index) * WORD_BYTES
        )
    destroy = _destructor(len(names))
    py.keep_forever((members, destroy))
    slots = {_MEMBERS_SLOT: ctypes.addressof(members), py.DEALLOCATE_SLOT: destroy.address}
    kind = py.new_class(
        f"{source.__module__}.{source.__name__}", len(names), _ALLOWS_SUBCLASSES, slots
    )
    kind.__name__ = source.__name__  # or Python's own messages would spell out the module
    for name, value in vars(source).items():
        if name not in names:
            setattr(kind, name, value)
    py.export_constant(source.__name__, kind)
    return cast(_Class, kind)


@inlined
def member(instance: int, index: int) -> int:
    """Borrow the member at this place in `__slots__`, or return 0 if it is not set."""
    value: int = load(instance, FIRST_FIELD + index)
    return value


@inlined
def set_member(instance: int, index: int, value: int) -> None:
    """Set the member at this place in `__slots__`, taking over the value's reference."""
    old = member(instance, index)
    store(instance, FIRST_FIELD + index, value)
    if old:
        py.decref(old)


def serve_method(owner: type, name: str, function: Callable[[int, int, int, int], int]) -> None:
    """Put a `c_entry` of `function` in front of a method or class method, on its first use.

    The entry can hand a call on with `py.call_method(py.constant("Class.name"), bound, ...)`.
    """
    original = vars(owner)[name]
    in_python = getattr(original, "__func__", original)
    py.export_constant(f"{owner.__name__}.{name}", in_python)
    is_class_method = isinstance(original, classmethod)
    new = py.class_method if is_class_method else py.method

    class OnFirstUse:
        def __get__(self, instance: object, kind: type) -> Any:
            served = new(py.c_entry(function), like=in_python, of=owner)
            setattr(owner, name, served)
            if is_class_method and not owner.__subclasses__():
                _bind_until_subclassed(owner, name, served)
            return served.__get__(instance, kind)

    setattr(owner, name, OnFirstUse())
    if name == "__init__":
        _keep_signature(owner, in_python)


def _keep_signature(owner: Any, initialiser: Any) -> None:
    """Answer `inspect.signature(owner)`, which on Python 3.13 fails on a builtin `__init__`."""
    signature = inspect.signature(functools.partial(initialiser, None))

    class WhereInherited:
        def __get__(self, instance: object, kind: type) -> inspect.Signature | None:
            inherits = inspect.getattr_static(kind, "__init__") is vars(owner)["__init__"]
            return signature if inherits and instance is None else None

    owner.__signature__ = WhereInherited()


def _bind_until_subclassed(owner: Any, name: str, class_method: Any) -> None:
    """Bind a class method once. Doing so at each call takes a quarter of a small call's time."""
    earlier = vars(owner).get("__init_subclass__")

    def unbind(subclass: type, /, **options: Any) -> None:
        setattr(owner, name, class_method)
        inherited: Any = super(owner, subclass)
        (earlier.__get__(None, subclass) if earlier else inherited.__init_subclass__)(**options)

    owner.__init_subclass__ = classmethod(unbind)
    setattr(owner, name, class_method.__get__(None, owner))
