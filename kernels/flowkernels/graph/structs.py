"""C structs and pointers for compiled code.

numba counts references to every array that it passes, which costs more than firing a node. So the
executor works on plain pointers, into memory that Python objects keep alive.
"""

import operator
import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.core.typing.templates import infer_global as infer_function
from numba.extending import intrinsic, models, register_model

_WORD = ir.IntType(64)
_LAYOUTS: dict[str, tuple[np.dtype[Any], dict[str, Any]]] = {}

INT32, INT64 = types.int32, types.int64
pointer_to = types.CPointer


class Struct(types.Type):  # type: ignore[misc]
    """A pointer to a struct: `p.field` reads or writes, `p[i]` moves on by i, and null is false."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The same layout for NumPy, with pointers as int64."""
        return _LAYOUTS[self.name][0]


def struct(name: str, /, **fields: Any) -> Struct:
    """Define a layout. `Struct(name)` refers to it, even from within its own fields."""
    members = [(field, "i4" if kind == INT32 else "i8") for field, kind in fields.items()]
    _LAYOUTS[name] = np.dtype(members, align=True), fields
    return Struct(name)


register_model(Struct)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Struct

    def generic_resolve(self, pointer: Struct, field: str) -> Any:
        kind = _LAYOUTS[pointer.name][1].get(field)
        return INT64 if kind == INT32 else kind  # so that each helper compiles for one width


def _field(context: Any, builder: Any, pointer: Struct, base: Any, field: str) -> tuple[Any, Any]:
    layout, fields = _LAYOUTS[pointer.name]
    address = builder.gep(base, [_WORD(layout.fields[field][1])])  # type: ignore[index]
    kind = fields[field]
    return builder.bitcast(address, context.get_value_type(kind).as_pointer()), kind


@lower_getattr_generic(Struct)
def _get(context: Any, builder: Any, pointer: Struct, base: Any, field: str) -> Any:
    address, kind = _field(context, builder, pointer, base, field)
    value = builder.load(address)
    return builder.sext(value, _WORD) if kind == INT32 else value


@lower_setattr_generic(Struct)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, field: str) -> None:
    address, kind = _field(context, builder, signature.args[0], arguments[0], field)
    builder.store(context.cast(builder, arguments[1], signature.args[1], kind), address)


@infer_function(operator.getitem)
class _Index(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return arguments[0](arguments[0], INT64) if isinstance(arguments[0], Struct) else None


@lower_builtin(operator.getitem, Struct, INT64)
def _index(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    offset = builder.mul(arguments[1], _WORD(signature.args[0].dtype.itemsize))
    return builder.gep(arguments[0], [offset])


@infer_function(bool)
@infer_function(operator.not_)
class _Truth(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.boolean(*arguments) if isinstance(arguments[0], Struct) else None


@lower_builtin(bool, Struct)
def _is_set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.is_not_null(builder, arguments[0])


@lower_builtin(operator.not_, Struct)
def _is_null(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.is_null(builder, arguments[0])


@intrinsic
def at(typing_context: Any, location: Any, kind: Any) -> Any:
    """An address as a struct, as a pointer type, or as a pointer to a NumPy scalar type."""
    target = kind.instance_type
    if not isinstance(target, Struct | types.CPointer):
        target = pointer_to(target)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(target))

    return target(INT64, kind), generate


@intrinsic
def address(typing_context: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], _WORD)

    return INT64(pointer), generate


@intrinsic
def offset(typing_context: Any, pointer: Any, count: Any) -> Any:
    """C's `pointer + count`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, INT64), generate


@intrinsic
def invoke(typing_context: Any, function: Any, argument: Any) -> Any:
    """Call the C function `int64 function(argument)` by its address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(_WORD, [arguments[1].type])
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), [arguments[1]])

    return INT64(INT64, argument), generate


@intrinsic
def swap_float_mode(typing_context: Any, keep: Any, add: Any) -> Any:
    """On x86, set MXCSR to `old & keep | add` and return the old value. Elsewhere, do nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return _WORD(0)
        cell = cgutils.alloca_once(builder, ir.IntType(32))
        pointer = builder.bitcast(cell, cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type])
        save, restore = (
            cgutils.get_or_insert_function(builder.module, prototype, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(save, [pointer])
        old = builder.zext(builder.load(cell), _WORD)
        new = builder.or_(builder.and_(old, arguments[0]), arguments[1])
        builder.store(builder.trunc(new, ir.IntType(32)), cell)
        builder.call(restore, [pointer])
        return old

    return INT64(INT64, INT64), generate
