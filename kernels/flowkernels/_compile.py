"""How every kernel is compiled and cached. Compile through this module only."""

import contextlib
import gc
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import compiler
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature
from numba.core.typed_passes import NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.untyped_passes import InlineClosureLikes

from flowkernels._disk_cache import keep_on_disk
from flowkernels._disk_cache import preload as preload

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return _dispatcher(function, nogil=True)


def kernel_with_gil(function: _Function) -> _Function:
    """A kernel that starts with the GIL, because it touches Python objects."""
    return _dispatcher(function, nogil=False)


def inlined(function: _Function) -> _Function:
    """Merge into each compiled caller. Called from Python, it is the plain Python function."""
    _make_callable(function, inline=True, counts_references=True)
    return function


def subroutine(function: _Function) -> _Function:
    """A function of pointers and numbers, never of arrays, that compiled code calls."""
    _make_callable(function, inline=False, counts_references=False)
    return function


def inlined_subroutine(function: _Function) -> _Function:
    """A subroutine that is merged into each compiled caller."""
    _make_callable(function, inline=True, counts_references=False)
    return function


def callback(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile at once to a C function, kept on disk; `.address` is its pointer."""

    def compile_now(function: Callable[..., Any]) -> Any:
        compiled = CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"})
        keep_on_disk(compiled, function)
        with _collector_paused():
            compiled.compile()
        return compiled

    return compile_now


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Its passes over numba's many objects would add an eighth to the time to compile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _dispatcher(function: _Function, nogil: bool) -> _Function:
    dispatcher = numba.njit(nogil=nogil, error_model="numpy")(function)
    keep_on_disk(dispatcher, function)
    return cast(_Function, dispatcher)


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """IR that is optimised, and becomes machine code, only within each kernel that calls it."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # the kernel links that itself
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ScalarCompiler(compiler.Compiler):  # type: ignore[misc]
    """Leaves out the passes for closures and array expressions, which cost a tenth of the time."""

    def define_pipelines(self) -> Any:
        (pipeline,), unneeded = super().define_pipelines(), (InlineClosureLikes, NopythonRewrites)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in unneeded]
        return [pipeline]


def _make_callable(function: Callable[..., Any], *, inline: bool, counts_references: bool) -> None:
    """Let compiled code call a plain function. It must not recurse, and has no defaults.

    It is compiled only to LLVM's IR, once for each signature. numba's `register_jitable` would also
    optimise it with all that it calls, make machine code that nothing runs, and start again for
    each caller's options, which together add half to the time to compile.
    """
    compiled: dict[tuple[Any, ...], Any] = {}

    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.nrt, flags.error_model = inline, counts_references, "numpy"
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__qualname__)
        pipeline = compiler.Compiler if counts_references else _ScalarCompiler
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, pipeline
        )

    class _Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, positional: Any, keywords: Any) -> Any:
            parameters = inspect.signature(function)
            try:
                arguments = parameters.bind(*positional, **keywords).args
            except TypeError:
                return None
            if arguments not in compiled:
                compiled[arguments] = compile_for(arguments)
            return compiled[arguments].signature.replace(pysig=parameters)

    infer_global(function, types.Function(_Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compiled[signature.args]
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)
