"""The element types of tensors, and how a TensorProto stores each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowkernels._dtypes import is_bfloat16, numpy_dtype
from flowkernels.errors import InvalidArgumentError
from flowkernels.protos import DataType, TensorProto


@dataclass(frozen=True)
class ElementType:
    """One of TensorFlow's `DataType`s."""

    name: str  # "DT_FLOAT"
    code: int  # its number in the DataType enum
    dtype_like: DTypeLike
    size_bytes: int
    field: str  # the repeated field of TensorProto that holds its values
    field_number: int
    value_dtype: np.dtype[Any]  # one value of that field, as it lies in a tensor
    values_per_element: int  # two for complex numbers
    is_varint: bool

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. Asking for that of bfloat16 loads it."""
        return numpy_dtype(self.dtype_like)


def _element_type(name: str, dtype: DTypeLike, field: str, value: Any = None) -> ElementType:
    value_dtype = np.dtype(dtype if value is None else value)
    values_per_element = 2 if "complex" in field else 1
    return ElementType(
        name=name,
        code=DataType.Value(name),
        dtype_like=dtype,
        size_bytes=values_per_element * value_dtype.itemsize,
        field=field,
        field_number=TensorProto.DESCRIPTOR.fields_by_name[field].number,
        value_dtype=value_dtype,
        values_per_element=values_per_element,
        is_varint=value_dtype.kind in "biu",
    )


STRING = _element_type("DT_STRING", object, "string_val")
_BFLOAT16 = _element_type("DT_BFLOAT16", "bfloat16", "half_val", np.uint16)

ELEMENT_TYPES = (
    _element_type("DT_FLOAT", np.float32, "float_val"),
    _element_type("DT_DOUBLE", np.float64, "double_val"),
    _element_type("DT_HALF", np.float16, "half_val", np.uint16),
    _BFLOAT16,
    _element_type("DT_COMPLEX64", np.complex64, "scomplex_val", np.float32),
    _element_type("DT_COMPLEX128", np.complex128, "dcomplex_val", np.float64),
    _element_type("DT_BOOL", np.bool_, "bool_val"),
    _element_type("DT_INT8", np.int8, "int_val"),
    _element_type("DT_INT16", np.int16, "int_val"),
    _element_type("DT_INT32", np.int32, "int_val"),
    _element_type("DT_INT64", np.int64, "int64_val"),
    _element_type("DT_UINT8", np.uint8, "int_val"),
    _element_type("DT_UINT16", np.uint16, "int_val"),
    _element_type("DT_UINT32", np.uint32, "uint32_val"),
    _element_type("DT_UINT64", np.uint64, "uint64_val"),
    # One-field records, as TensorFlow gives them to NumPy.
    _element_type("DT_QINT8", [("qint8", np.int8)], "int_val", np.int8),
    _element_type("DT_QINT16", [("qint16", np.int16)], "int_val", np.int16),
    _element_type("DT_QINT32", [("qint32", np.int32)], "int_val", np.int32),
    _element_type("DT_QUINT8", [("quint8", np.uint8)], "int_val", np.uint8),
    _element_type("DT_QUINT16", [("quint16", np.uint16)], "int_val", np.uint16),
    STRING,
)

_BY_CODE = {element.code: element for element in ELEMENT_TYPES}
_BY_DTYPE = {element.dtype: element for element in ELEMENT_TYPES if element is not _BFLOAT16}

BOOL_CODE, STRING_CODE = DataType.DT_BOOL, STRING.code


def _column(read: Callable[[ElementType], int]) -> NDArray[np.int64]:
    column = np.zeros(max(_BY_CODE) + 1, np.int64)
    column[list(_BY_CODE)] = list(map(read, _BY_CODE.values()))
    return column


# The same table for compiled code, by code. A code with no type has zeros.
FIELDS = _column(lambda element: element.field_number)
IS_VARINT = _column(lambda element: element.is_varint)
SIZES_BYTES = _column(lambda element: element.size_bytes)
VALUE_BYTES = _column(lambda element: element.value_dtype.itemsize)
ELEMENTS = tuple(map(_BY_CODE.get, range(len(FIELDS))))

# The code for each usual way to name a dtype of numbers.
CODE_OF_SPELLING: dict[object, int] = {}


def _learn_spellings(element: ElementType) -> None:
    dtype = element.dtype
    spellings = (dtype,) if dtype.names else (dtype, dtype.type, dtype.name)
    CODE_OF_SPELLING.update(dict.fromkeys(spellings, element.code))


for _element in _BY_DTYPE.values():
    if _element is not STRING:
        _learn_spellings(_element)


def for_code(code: int) -> ElementType:
    """The type with this number in the DataType enum."""
    try:
        return _BY_CODE[code]
    except KeyError:
        if code == DataType.DT_INVALID:
            raise InvalidArgumentError("the dtype is not set (DT_INVALID)") from None
        names = ", ".join(element.name for element in ELEMENT_TYPES)
        raise InvalidArgumentError(
            f"DataType number {code} is not a supported dtype; those are {names}"
        ) from None


def for_dtype(dtype: DTypeLike) -> ElementType:
    """The type that holds this NumPy dtype, in either byte order. All kinds of text are STRING."""
    try:
        dtype = numpy_dtype(dtype)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{dtype!r} is not a NumPy dtype") from None
    if dtype.kind in "SUT":
        return STRING
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    element = _BY_DTYPE.get(native)
    if element is None and is_bfloat16(native):
        element = _BY_DTYPE[native] = _BFLOAT16
        _learn_spellings(element)
    if element is None:
        raise InvalidArgumentError(
            f"a tensor cannot hold the dtype {dtype}; convert it to numbers, bools or strings"
        )
    return element
