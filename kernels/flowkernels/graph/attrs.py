"""Attributes to and from their messages, and NodeDefs to operations."""

from collections.abc import Callable
from typing import Any

from flowkernels._tensors.tensor import Tensor
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import dtypes, limits
from flowkernels.graph.ops import Op, Operation
from flowkernels.graph.ops.definition import AttrKind
from flowkernels.graph.table import Function

_FIELD_OF = {
    "type": "type",
    "types": "list",
    "int": "i",
    "bool": "b",
    "string": "s",
    "shape": "shape",
    "shapes": "list",
    "tensor": "tensor",
    "func": "func",
}


def read_attrs(op: Op, node_def: Any, function: Callable[[str], Function]) -> dict[str, Any]:
    """The attributes that the op defines. Like TensorFlow, this ignores any others."""
    attrs, messages = {}, node_def.attr
    for name, attr in op.attrs.items():
        if name not in messages:
            continue
        message, kind = messages[name], attr.kind
        try:
            # Most attributes are of the first two kinds, which `_read` takes twice as long over.
            if kind == "type" and (code := message.type):
                attrs[name] = dtypes.from_code(code)
            elif kind == "bool" and message.WhichOneof("value") == "b":
                attrs[name] = message.b
            else:
                attrs[name] = _read(kind, message, function)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"attribute {name!r}: {error}") from None
    return attrs


def _read(kind: AttrKind, message: Any, function: Callable[[str], Function]) -> Any:
    field = _FIELD_OF[kind]
    found = message.WhichOneof("value")
    if found != field and (found, field) != (None, "list"):
        raise InvalidArgumentError(f"it must set the field {field!r}, not {found!r}")
    value = getattr(message, field)
    match kind:
        case "type":
            return dtypes.from_code(value)
        case "types":
            return tuple(map(dtypes.from_code, value.type))
        case "string":
            return value.decode(errors="surrogateescape")
        case "shape":
            return _read_shape(value)
        case "shapes":
            return tuple(map(_read_shape, value.shape))
        case "tensor":
            dtypes.from_code(value.dtype)
            if len(value.tensor_shape.dim) > limits.MAX_RANK:
                raise InvalidArgumentError(f"its rank is past the limit of {limits.MAX_RANK}")
            return Tensor.from_proto(value, max_bytes=limits.MAX_CONSTANT_BYTES).numpy()
        case "func":
            return function(value.name)
    return value


def _read_shape(message: Any) -> tuple[int, ...] | None:
    dims = message.dim[: limits.MAX_RANK + 1]  # enough to be refused
    return None if message.unknown_rank else tuple(dim.size for dim in dims)


def write_attrs(operation: Operation, node_def: Any, name_of: Callable[[Function], str]) -> None:
    for name, value in operation.attrs.items():
        message = node_def.attr[name]
        match kind := operation.op.attrs[name].kind:
            case "type":
                message.type = dtypes.code_of(value)
            case "types":
                message.list.type.extend(dtypes.code_of(dtype) for dtype in value)
            case "string":
                message.s = value.encode(errors="surrogateescape")
            case "shape":
                _write_shape(value, message.shape)
            case "shapes":
                message.list.SetInParent()
                for shape in value:
                    _write_shape(shape, message.list.shape.add())
            case "tensor":
                message.tensor.CopyFrom(Tensor.from_numpy(value).to_proto())
            case "func":
                message.func.name = name_of(value)
            case _:
                setattr(message, _FIELD_OF[kind], value)


def _write_shape(shape: tuple[int | None, ...] | None, message: Any) -> None:
    message.unknown_rank = shape is None
    for size in shape or ():
        message.dim.add(size=-1 if size is None else size)
