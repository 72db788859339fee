"""Lets a Python class cross into numba code as a plain struct, passed by value.

A jitclass would cost a heap allocation for each value, and would miss numba's disk cache.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    make_attribute_wrapper,
    models,
    register_model,
    typeof_impl,
    unbox,
)


def define_struct(python_class: type, struct_type: Any, fields: dict[str, Any]) -> Any:
    """Give the class this numba type, and return an intrinsic that builds one from a tuple."""
    members = list(fields.items())

    @register_model(type(struct_type))
    class _Model(models.StructModel):  # type: ignore[misc]
        def __init__(self, manager: Any, numba_type: Any) -> None:
            super().__init__(manager, numba_type, members)

    for name in fields:
        make_attribute_wrapper(type(struct_type), name, name)
    typeof_impl.register(python_class)(lambda value, context: struct_type)

    @intrinsic
    def build(typing_context: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            struct = cgutils.create_struct_proxy(struct_type)(context, builder)
            for name, value in zip(
                fields, cgutils.unpack_tuple(builder, arguments[0]), strict=True
            ):
                setattr(struct, name, value)
            context.nrt.incref(builder, struct_type, struct._getvalue())
            return struct._getvalue()

        return struct_type(types.Tuple(tuple(fields.values()))), generate

    return build


def define_crossing(
    struct_type: Any,
    plain_type: Any,
    *,
    object_to_plain: Callable[..., Any],
    plain_to_struct: Callable[..., Any],
    struct_to_plain: Callable[..., Any],
    plain_to_object: Callable[..., Any],
) -> None:
    """Convert in both directions through `plain_type`, which numba already knows how to pass.

    The two functions that see the struct are compiled. The other two must be picklable.
    """

    def call_python(c: Any, function: Any, argument: Any) -> Any:
        callee = c.pyapi.unserialize(c.pyapi.serialize_object(function))
        result = c.pyapi.call_function_objargs(callee, [argument])
        c.pyapi.decref(callee)
        return result

    @unbox(type(struct_type))
    def _unbox(numba_type: Any, value: Any, c: Any) -> Any:
        struct = cgutils.alloca_once(c.builder, c.context.get_value_type(struct_type), zfill=True)
        plain_object = call_python(c, object_to_plain, value)
        with c.builder.if_then(cgutils.is_not_null(c.builder, plain_object), likely=True):
            plain = c.unbox(plain_type, plain_object)
            with c.builder.if_then(c.builder.not_(plain.is_error), likely=True):
                signature = struct_type(plain_type)
                _, result = c.pyapi.call_jit_code(plain_to_struct, signature, [plain.value])
                c.builder.store(result, struct)
                c.context.nrt.decref(c.builder, plain_type, plain.value)
            c.pyapi.decref(plain_object)
        return NativeValue(c.builder.load(struct), is_error=c.pyapi.c_api_error())

    @box(type(struct_type))
    def _box(numba_type: Any, value: Any, c: Any) -> Any:
        result = cgutils.alloca_once_value(c.builder, c.pyapi.get_null_object())
        failed, plain = c.pyapi.call_jit_code(struct_to_plain, plain_type(struct_type), [value])
        with c.builder.if_then(c.builder.not_(failed), likely=True):
            plain_object = c.box(plain_type, plain)
            with c.builder.if_then(cgutils.is_not_null(c.builder, plain_object), likely=True):
                c.builder.store(call_python(c, plain_to_object, plain_object), result)
                c.pyapi.decref(plain_object)
        c.context.nrt.decref(c.builder, struct_type, value)
        return c.builder.load(result)
