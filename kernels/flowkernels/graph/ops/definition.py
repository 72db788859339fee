"""What defines an op, and the `Operation` that an op becomes once its attributes are known."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from flowkernels._compile import callback
from flowkernels._dtypes import is_bfloat16
from flowkernels._native.threads import worker
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import dtypes
from flowkernels.graph.dtypes import Array, DType
from flowkernels.graph.layout import Kind
from flowkernels.graph.limits import MAX_PORTS, MAX_RANK
from flowkernels.graph.structs import INT64
from flowkernels.graph.values import CALL, NO_MEMORY

Attrs = Mapping[str, Any]
AttrKind = Literal["type", "types", "int", "bool", "string", "shape", "shapes", "tensor", "func"]
Gradient = Callable[[Attrs, Sequence[Array], Sequence[Array]], Sequence[Array | None]]
"""From the attributes, the inputs and the outputs' gradients, the inputs' gradients."""

_REQUIRED: Any = object()
_INT64_RANGE = range(-1 << 63, 1 << 63)  # all that a GraphDef can store


@dataclass(frozen=True, slots=True)
class Attr:
    kind: AttrKind
    default: Any = _REQUIRED
    allowed: tuple[DType, ...] = ()  # none means any
    minimum: int | None = None


@dataclass(frozen=True, slots=True)
class Arg:
    """An input or output. `dtype` may name an attribute, and `repeats` one that counts it."""

    name: str
    dtype: str | DType = "T"
    repeats: str | None = None


class Kernel(NamedTuple):
    """The address of a compiled `compute(call)`, and the integers it finds in `call.parameters`."""

    address: int
    parameters: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Op:
    """Its `kind` tells the executor how to fire it; a KERNEL or a CONSTANT has a `kernel`."""

    name: str
    inputs: tuple[Arg, ...] = ()
    outputs: tuple[Arg, ...] = ()
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    kind: Kind = Kind.KERNEL
    kernel: Callable[[Attrs], Kernel] | None = None
    failures: tuple[str, ...] = ()  # what the kernel means by returning 1, 2, ...
    check: Callable[[Attrs], None] | None = None  # of attributes that must agree
    gradient: Gradient | None = None

    def has_many_dtypes(self, arg: Arg) -> bool:
        return isinstance(arg.dtype, str) and self.attrs[arg.dtype].kind == "types"

    @functools.cached_property
    def takes_lists(self) -> bool:
        """Whether one of its inputs stands for any number of tensors."""
        return any(arg.repeats or self.has_many_dtypes(arg) for arg in self.inputs)


_OPS: dict[str, Op] = {}


def define(op: Op) -> None:
    _OPS[op.name] = op


def find_op(name: str) -> Op:
    try:
        return _OPS[name]
    except KeyError:
        raise unknown_ops_error([repr(name)]) from None


def is_defined(name: str) -> bool:
    return name in _OPS


def unknown_ops_error(descriptions: Sequence[str]) -> InvalidArgumentError:
    noun = "op" if len(descriptions) == 1 else "ops"
    return InvalidArgumentError(
        f"unknown {noun} {', '.join(descriptions)}; the ops are {', '.join(sorted(_OPS))}"
    )


@functools.cache
def compiled(make: Callable[..., Callable[[Any], int]], *variant: Any) -> int:
    """The address of the kernel `make(*variant)`. Only kernels that a graph uses are compiled."""
    return _address(callback(INT64(CALL)), make, variant)


@functools.cache
def compiled_worker(make: Callable[..., Callable[[int, int], None]], *variant: Any) -> int:
    """Return the address of `make(*variant)`, which a kernel may `threads.share`."""
    return _address(worker, make, variant)


def _address(compiler: Callable[[Any], Any], make: Any, variant: tuple[Any, ...]) -> int:
    function = make(*variant)
    # numba names cache files and symbols after the function, so each variant needs its own name.
    words = [getattr(part, "__name__", str(part)) for part in (make, *variant)]
    function.__name__ = function.__qualname__ = "_".join(words)
    code = compiler(function)
    _LOADED.append(code)
    return int(code.address)


_LOADED: list[Any] = []  # their code lives as long as they do


def element(dtype: DType) -> type:
    """The NumPy scalar type through which compiled code reads this dtype."""
    return bits(dtype) if dtype == dtypes.BOOL or is_bfloat16(dtype) else dtype.type


def bits(dtype: DType) -> type:
    """The unsigned type of the same width, for moving data and for arithmetic that wraps."""
    return np.dtype(f"u{dtype.itemsize}").type


class Operation:
    """An op with checked attributes. Nodes that differ only in name and inputs share one."""

    __slots__ = ("attrs", "device", "input_dtypes", "op", "output_dtypes")

    def __init__(self, op: Op, given: Attrs, device: str = "") -> None:
        self.op, self.device = op, device
        attrs: dict[str, Any] = {}
        self.attrs = attrs
        for name, attr in op.attrs.items():
            value = given.get(name, attr.default)
            if value is not attr.default:
                try:
                    value = _checked(attr, value)
                except (InvalidArgumentError, TypeError) as error:
                    raise InvalidArgumentError(f"attribute {name!r}: {error}") from None
            elif value is _REQUIRED:
                raise InvalidArgumentError(f"the attribute {name!r} is missing")
            attrs[name] = value
        if op.check:
            op.check(attrs)
        self.input_dtypes = self._expand(op.inputs) if op.inputs else ()
        self.output_dtypes = self._expand(op.outputs)

    def _expand(self, args: tuple[Arg, ...]) -> tuple[DType, ...]:
        expanded: tuple[DType, ...] = ()
        for arg in args:
            dtype: Any = self.attrs[arg.dtype] if type(arg.dtype) is str else arg.dtype
            if arg.repeats is None and type(dtype) is not tuple:
                expanded += (dtype,)
            elif (count := self._count(arg)) > MAX_PORTS:
                raise InvalidArgumentError(
                    f"{arg.name!r} is past the limit of {MAX_PORTS:,} tensors"
                )
            else:
                expanded += dtype if type(dtype) is tuple else (dtype,) * count
        return expanded

    def _count(self, arg: Arg) -> int:
        dtype = self.attrs[arg.dtype] if isinstance(arg.dtype, str) else arg.dtype
        if isinstance(dtype, tuple):
            return len(dtype)
        return self.attrs[arg.repeats] if arg.repeats else 1

    def ranges(self, args: tuple[Arg, ...]) -> dict[str, tuple[int, int]]:
        """Where each named input, or output, starts and stops among the node's."""
        ranges, stop = {}, 0
        for arg in args:
            start, stop = stop, stop + self._count(arg)
            ranges[arg.name] = start, stop
        return ranges

    def error(self, node_name: str, failure: int, shapes: Sequence[Sequence[int]]) -> Exception:
        """The exception for a kernel's return value, given the shapes of its inputs."""
        listed = ", ".join(str(list(shape)) for shape in shapes[:8]) + (
            ", ..." if shapes[8:] else ""
        )
        suffix = f"; its inputs have the shapes {listed}" if shapes else ""
        prefix = f"node {node_name!r} ({self.op.name})"
        if failure == NO_MEMORY:
            return MemoryError(f"{prefix}: its output does not fit in memory{suffix}")
        return InvalidArgumentError(f"{prefix}: {self.op.failures[failure - 1]}{suffix}")


def _checked(attr: Attr, value: Any) -> Any:
    match attr.kind:
        case "type":
            dtype = dtypes.as_dtype(value)
            if attr.allowed and dtype not in attr.allowed:
                allowed = ", ".join(map(str, attr.allowed))
                raise InvalidArgumentError(f"it must be one of {allowed}, not {dtype}")
            return dtype
        case "tensor":
            return dtypes.as_array(value)
        case "types":
            if not len(value):
                raise InvalidArgumentError("it needs at least one dtype")
            return tuple(map(dtypes.as_dtype, value))
        case "int":
            number = operator.index(value)
            if attr.minimum is not None and number < attr.minimum:
                raise InvalidArgumentError(f"it must be at least {attr.minimum}, not {number}")
            if number not in _INT64_RANGE:
                raise InvalidArgumentError(f"it must fit in int64, which {number} does not")
            return number
        case "bool":
            if not isinstance(value, bool | np.bool_):
                raise InvalidArgumentError(f"it must be True or False, not {value!r}")
            return bool(value)
        case "string":
            if not isinstance(value, str):
                raise InvalidArgumentError(f"it must be a string, not {value!r}")
        case "shape":
            return _shape(value)
        case "shapes":
            return tuple(map(_shape, value))
        case "func":
            if not hasattr(value, "result_dtypes"):
                raise InvalidArgumentError("it must be a function; use Graph.while_loop")
    return value


def _shape(dims: Any) -> tuple[int | None, ...] | None:
    """None stands for an unknown rank or size."""
    if dims is None:
        return None
    sizes = itertools.islice(dims, MAX_RANK + 1)
    shape = tuple(None if size is None or size == -1 else operator.index(size) for size in sizes)
    if len(shape) > MAX_RANK:
        raise InvalidArgumentError(f"its rank is past the limit of {MAX_RANK}")
    if any(size is not None and not 0 <= size < _INT64_RANGE.stop for size in shape):
        raise InvalidArgumentError(f"the shape {list(shape)} has a negative size, or one too large")
    return shape
