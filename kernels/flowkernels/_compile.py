"""How every kernel is compiled and cached. Compile through this module only."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

from flowkernels._sources import digest_of_reachable, files_named_in

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Reference counting, and a wrapper for C callers, would only add to the compile time.
_SUBROUTINE = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return _dispatcher(function, nogil=True)


def kernel_with_gil(function: _Function) -> _Function:
    """A kernel that starts with the GIL, because it touches Python objects."""
    return _dispatcher(function, nogil=False)


def inlined(function: _Function) -> _Function:
    """Merge into each compiled caller. Called from Python, it is the plain Python function."""
    return cast(_Function, register_jitable(forceinline=True, error_model="numpy")(function))


def subroutine(function: _Function) -> _Function:
    """A function of pointers and numbers, never of arrays, that compiled code calls."""
    return cast(_Function, register_jitable(**_SUBROUTINE)(function))


def inlined_subroutine(function: _Function) -> _Function:
    """A subroutine that is merged into each compiled caller."""
    return cast(_Function, register_jitable(forceinline=True, **_SUBROUTINE)(function))


def callback(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile at once to a C function, kept on disk; `.address` is its pointer."""

    def compile_now(function: Callable[..., Any]) -> Any:
        compiled = CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"})
        _keep_on_disk(compiled, function)
        compiled.compile()
        return compiled

    return compile_now


def _dispatcher(function: _Function, nogil: bool) -> _Function:
    dispatcher = numba.njit(nogil=nogil, error_model="numpy")(function)
    _keep_on_disk(dispatcher, function)
    return cast(_Function, dispatcher)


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
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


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
