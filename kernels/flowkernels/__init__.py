"""Compiled tensor kernels and a dataflow runtime.

Public are the names in `__all__` here, and in `allocator`, `compiled`, `errors`, `graph`, `protos`,
`rendezvous` and `testing`. All else, the modules within those included, may change in any release.

Each name here is imported on first use, so that one part does not pay for loading the others.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowkernels._arrays.bfloat16 import (
        bfloat16_to_float32,
        round_to_bfloat16,
        truncate_to_bfloat16,
    )
    from flowkernels._arrays.splitting import split
    from flowkernels._tensors.compression import compress_proto
    from flowkernels._tensors.shape import TensorShape
    from flowkernels._tensors.tensor import Tensor
    from flowkernels.errors import InvalidArgumentError
    from flowkernels.graph import Graph, Session
    from flowkernels.protos import TensorProto

__all__ = [
    "Graph",
    "InvalidArgumentError",
    "Session",
    "Tensor",
    "TensorProto",
    "TensorShape",
    "bfloat16_to_float32",
    "compress_proto",
    "round_to_bfloat16",
    "split",
    "truncate_to_bfloat16",
]

_MODULE_OF = {
    "Graph": "graph",
    "InvalidArgumentError": "errors",
    "Session": "graph",
    "Tensor": "_tensors.tensor",
    "TensorProto": "protos",
    "TensorShape": "_tensors.shape",
    "bfloat16_to_float32": "_arrays.bfloat16",
    "compress_proto": "_tensors.compression",
    "round_to_bfloat16": "_arrays.bfloat16",
    "split": "_arrays.splitting",
    "truncate_to_bfloat16": "_arrays.bfloat16",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
