"""How every kernel is compiled and cached. Compile through this module only."""

import contextlib
import contextvars
import gc
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import compiler
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.core.typed_passes import NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.untyped_passes import InlineClosureLikes

from flowkernels._sources import digest_of_reachable, files_named_in

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MAY_COMPILE = contextvars.ContextVar("may_compile", default=True)


class _NotCachedError(Exception):
    pass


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
        _keep_on_disk(compiled, function)
        with _collector_paused():
            compiled.compile()
        return compiled

    return compile_now


def preload(action: Callable[[], object]) -> None:
    """Call `action` to load the cached code that it uses. Stop where it would have to compile."""
    context = contextvars.copy_context()
    context.run(_MAY_COMPILE.set, False)
    with contextlib.suppress(_NotCachedError):
        context.run(action)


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
    _keep_on_disk(dispatcher, function)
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


def _keep_on_disk(compiled: Any, function: Any) -> None:
    # If no folder is writable, or the function has no file, it compiles every time.
    with contextlib.suppress(RuntimeError, OSError):
        compiled._cache = _Cache(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's disk cache, with a stricter stamp and a quicker start."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _StampedFiles(self._cache_file, function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load all that it can compile, and scipy.linalg with it, for half a
        # second. Finished code needs only the runtime, and imports the modules that it came from.
        rtsys.initialize(context)
        code = None
        with self._guard_against_spurious_io_errors():
            code = self._load_overload(signature, context)
        if code is None and not _MAY_COMPILE.get():
            raise _NotCachedError
        return code


class _StampedFiles:
    """One function's index and code files, valid only for the sources that it can reach.

    numba checks only the function's own file, and its cache outlives an upgrade. Code inlined from
    a file that has changed since would then misread the pool's and the tables' memory.

    Code also arrives without an import, through a closure or with the type of an argument, so the
    modules that those name count as well.

    The code carries the stamp too. numba writes the index first and reuses file names, so after
    Ctrl-C, or beside another process, a new index can point to old code or to another signature's.
    """

    def __init__(self, files: Any, function: Any) -> None:
        self._files, self._function = files, function
        reachable = digest_of_reachable([Path(function.__code__.co_filename)])
        files._source_stamp = (files._source_stamp, reachable)

    def _stamp(self, key: Any) -> Any:
        captured = [cell.cell_contents for cell in self._function.__closure__ or ()]
        named = files_named_in(dumps((key, captured)), self._function.__module__.partition(".")[0])
        return self._files._source_stamp, digest_of_reachable(named), key

    def save(self, key: Any, code: Any) -> None:
        self._files.save(key, (self._stamp(key), code))

    def load(self, key: Any) -> Any:
        entry = self._files.load(key)
        return entry[1] if entry and entry[0] == self._stamp(key) else None

    def flush(self) -> None:
        self._files.flush()
