"""The element types that graphs carry, and how Python values become arrays of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels._arrays.arguments import plain_array
from flowkernels._dtypes import is_bfloat16, numpy_dtype
from flowkernels._tensors.dtypes import for_code, for_dtype
from flowkernels.errors import InvalidArgumentError
from flowkernels.protos import DataType

Array = NDArray[Any]
DType = np.dtype[Any]

FLOAT32, FLOAT64, INT32, INT64, BOOL = (
    np.dtype(scalar) for scalar in (np.float32, np.float64, np.int32, np.int64, np.bool_)
)
NUMBERS = (FLOAT32, FLOAT64, INT32, INT64)

# Graphs carry bfloat16 too, which is loaded only for a graph that names it.
_CODE_OF = {dtype: for_dtype(dtype).code for dtype in (*NUMBERS, BOOL)}
_DTYPE_OF = {code: dtype for dtype, code in _CODE_OF.items()}
_IDS = frozenset(map(id, _CODE_OF))
_BFLOAT16_CODE: int = DataType.DT_BFLOAT16
CODES = (*_CODE_OF.values(), _BFLOAT16_CODE)
_PLAIN: dict[type, tuple[DType, ...]] = {int: NUMBERS, float: (FLOAT32, FLOAT64)}
_SUPPORTED = f"graphs carry {', '.join(map(str, _CODE_OF))}, bfloat16"

# All of TensorFlow's dtypes, since a GraphDef may name any of them where nothing reads it.
_VALUE_CODES: dict[str, int] = {
    **dict(DataType.items()),
    "DT_RESOURCE": 20,
    "DT_VARIANT": 21,
    "DT_FLOAT8_E5M2": 24,
    "DT_FLOAT8_E4M3FN": 25,
    "DT_FLOAT8_E4M3FNUZ": 26,
    "DT_FLOAT8_E4M3B11FNUZ": 27,
    "DT_FLOAT8_E5M2FNUZ": 28,
    "DT_INT4": 29,
    "DT_UINT4": 30,
    "DT_INT2": 31,
    "DT_UINT2": 32,
    "DT_FLOAT4_E2M1FN": 33,
}
CODE_OF_NAME = _VALUE_CODES | {
    f"{name}_REF": code + 100 for name, code in _VALUE_CODES.items() if code
}


def from_code(code: int) -> DType:
    if code in _DTYPE_OF:
        return _DTYPE_OF[code]
    if code not in CODES:
        name = next((name for name, known in CODE_OF_NAME.items() if known == code), code)
        raise InvalidArgumentError(f"the dtype {name} is not supported; {_SUPPORTED}")
    return for_code(code).dtype


def code_of(dtype: DType) -> int:
    """Return the number in the DataType enum of a dtype that graphs carry."""
    return _CODE_OF.get(dtype) or (_BFLOAT16_CODE if is_bfloat16(dtype) else _CODE_OF[dtype])


def as_dtype(like: Any) -> DType:
    if id(like) in _IDS:
        known: DType = like
        return known
    try:
        return for_code(code_of(numpy_dtype(object if like is None else like))).dtype
    except (KeyError, TypeError):
        raise InvalidArgumentError(f"the dtype {like} is not supported; {_SUPPORTED}") from None


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """A contiguous array. Floats may round, but whole numbers and bools must keep their values.

    Without a dtype, Python numbers become float32 and int32, as in TensorFlow.
    """
    if type(value) is np.ndarray and value.flags.c_contiguous:
        own = value.dtype
        if own is dtype or (dtype is None and id(own) in _IDS):
            return value
    if dtype is not None and dtype in _PLAIN.get(type(value), ()) and abs(value) < 1 << 31:
        return np.array(value, dtype)  # cannot fail, and is ten times quicker than the checks
    given = np.asarray(value if type(value) is np.ndarray else plain_array(value), order="C")
    if dtype is None:
        dtype = given.dtype.newbyteorder("=") if given.dtype.kind in "fi" else given.dtype
        if not hasattr(value, "dtype") and dtype == FLOAT64:
            dtype = FLOAT32
        elif not hasattr(value, "dtype") and dtype == INT64:
            dtype = INT32 if np.array_equal(given, given.astype(INT32)) else INT64
        dtype = as_dtype(dtype)
    if given.dtype == dtype:
        return given
    if given.dtype.kind not in "biuf" and not is_bfloat16(given.dtype):
        raise InvalidArgumentError(f"a value of dtype {given.dtype} cannot become {dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = given.astype(dtype)
    if dtype.kind in "bi" and not np.array_equal(converted, given):
        raise InvalidArgumentError(f"the {given.dtype} value would change on becoming {dtype}")
    return converted
