"""How every kernel is compiled and cached. Compile through this module only."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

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
        _keep_on_disk(compiled)
        compiled.compile()
        return compiled

    return compile_now


def _dispatcher(function: _Function, nogil: bool) -> _Function:
    dispatcher = numba.njit(nogil=nogil, error_model="numpy")(function)
    _keep_on_disk(dispatcher)
    return cast(_Function, dispatcher)


def _keep_on_disk(compiled: Any) -> None:
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder is writable, or the function has no file: compile every time
        return
    compiled._cache._cache_file = _StampedFiles(compiled._cache._cache_file)


class _StampedFiles:
    """One function's index and code files, valid only for this very source of the package.

    numba checks only the function's own file, and its cache outlives an upgrade. Code inlined from
    a file that has changed since would then misread the pool's and the tables' memory.

    The code carries the stamp too. numba writes the index first and reuses file names, so after
    Ctrl-C, or beside another process, a new index can point to old code or to another signature's.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self._stamp = files._source_stamp = (files._source_stamp, _package_digest())

    def save(self, key: Any, code: Any) -> None:
        self._files.save(key, ((self._stamp, key), code))

    def load(self, key: Any) -> Any:
        entry = self._files.load(key)
        return entry[1] if entry and entry[0] == (self._stamp, key) else None

    def flush(self) -> None:
        self._files.flush()


@functools.cache
def _package_digest() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("[!.]*.py")):  # editors' lock files dangle
        digest.update(path.read_bytes())
    return digest.digest()
