"""The ops. Each is one `define(Op(...))`, beside its kernel and its gradient.

Every module in this folder is imported, so a new one needs no other edit.
"""

import importlib
import pkgutil

from flowkernels.graph.ops.definition import Op, Operation, find_op

__all__ = ["Op", "Operation", "find_op"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
