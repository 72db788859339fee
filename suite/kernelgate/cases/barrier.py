"""Stops the compiler from deleting or hoisting the work of a compiled benchmark loop."""

from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

_Value = TypeVar("_Value")


def do_not_optimize(value: _Value) -> _Value:
    """Return `value`. In numba code, the compiler must compute it and cannot know the result.

    Wrap a result to keep the work that made it, and an input to keep that work in the loop.
    """
    return value


@intrinsic
def _escape(typing_context: Any, value_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Taken before the assembly: afterwards numba would pair it off with the release, and
        # the reference counting under test would vanish.
        if context.enable_nrt:
            context.nrt.incref(builder, signature.args[0], arguments[0])
        slot = cgutils.alloca_once(builder, arguments[0].type)
        builder.store(arguments[0], slot)
        assembly_type = ir.FunctionType(ir.VoidType(), [slot.type])
        builder.asm(assembly_type, "", "r,~{memory}", [slot], side_effect=True)
        return builder.load(slot)

    return value_type(value_type), generate


@overload(do_not_optimize, jit_options={"forceinline": True})
def _compiled(value: Any) -> Any:
    def escape(value: Any) -> Any:
        return _escape(value)

    return escape
