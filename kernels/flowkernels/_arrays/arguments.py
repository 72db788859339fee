"""Takes a caller's value as a plain NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels.errors import InvalidArgumentError


def plain_array(value: Any) -> NDArray[Any]:
    """`numpy.asarray`, except that it does not silently drop a mask."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise InvalidArgumentError("a mask would be lost; choose the values with array.filled()")
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"cannot make an array of this value: {error}") from None
