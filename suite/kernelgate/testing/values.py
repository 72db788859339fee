"""Gets the values out of any library's tensors."""

from collections.abc import Mapping
from typing import Any

from kernelgate.testing.devices import imported_tensorflow


def evaluate(tensors: Any) -> Any:
    """Replace whatever has a `numpy` method by its result, keeping lists, tuples and dicts."""
    if isinstance(tensors, Mapping):
        return {key: evaluate(value) for key, value in tensors.items()}
    if isinstance(tensors, list):
        return [evaluate(item) for item in tensors]
    if isinstance(tensors, tuple):
        return getattr(tensors, "_make", tuple)(evaluate(item) for item in tensors)
    if (tensorflow := imported_tensorflow()) is not None:
        session = tensorflow.compat.v1.get_default_session()
        if session is not None and getattr(tensors, "graph", None) is session.graph:
            return session.run(tensors)
    return tensors.numpy() if hasattr(tensors, "numpy") else tensors
