"""The one compilation policy of every kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """Merge into each compiled caller. Called from Python, it is the plain Python function."""
    return cast(_Function, register_jitable(forceinline=True, error_model="numpy")(function))


def callback(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile at once to a C function, kept on disk; `.address` is its pointer."""
    return cast(Callable[..., Any], numba.cfunc(signature, cache=True, error_model="numpy"))
