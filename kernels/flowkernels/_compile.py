"""The one compilation policy of every kernel."""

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


def kernel(function: _Function, *, nogil: bool = True) -> _Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    dispatcher = numba.njit(nogil=nogil, error_model="numpy")(function)
    _keep_on_disk(dispatcher)
    return cast(_Function, dispatcher)


def inlined(function: _Function) -> _Function:
    """Merge into each compiled caller. Called from Python, it is the plain Python function."""
    return cast(_Function, register_jitable(forceinline=True, error_model="numpy")(function))


def callback(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile at once to a C function, kept on disk; `.address` is its pointer."""

    def compile_now(function: Callable[..., Any]) -> Any:
        compiled = CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"})
        _keep_on_disk(compiled)
        compiled.compile()
        return compiled

    return compile_now


def _keep_on_disk(compiled: Any) -> None:
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder is writable, or the function has no file: compile every time
        return
    # numba checks only the function's own file, and its cache outlives an upgrade. Code inlined
    # from a file that has changed since would then misread the pool's and the tables' memory.
    index = compiled._cache._cache_file
    index._source_stamp = (index._source_stamp, _package_digest())


@functools.cache
def _package_digest() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("[!.]*.py")):  # editors' lock files dangle
        digest.update(path.read_bytes())
    return digest.digest()
