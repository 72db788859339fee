"""NumPy dtypes, with bfloat16 loaded only when it is used: ml_dtypes takes a second to import."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@functools.cache
def bfloat16_dtype() -> np.dtype[Any]:
    """Return the dtype, importing ml_dtypes if need be."""
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Return whether this is bfloat16, with no import for any other dtype."""
    return dtype.type.__name__ == "bfloat16" and dtype == bfloat16_dtype()


def numpy_dtype(like: DTypeLike) -> np.dtype[Any]:
    """Return `numpy.dtype(like)`, which by itself knows the name "bfloat16" only once loaded."""
    return bfloat16_dtype() if isinstance(like, str) and like == "bfloat16" else np.dtype(like)
