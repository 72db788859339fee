"""The one compilation policy of every kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
