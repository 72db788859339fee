"""Keeps objects that hold raw addresses from being copied away from the memory that they own."""

from typing import Any, Self


class HoldsAddresses:
    """Like a function, it is its own copy, which suits an object that any thread may call."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        raise TypeError(
            f"{type(self).__name__} objects hold addresses in this process and cannot be pickled; "
            "pickle the GraphDef or NodeDef, and make the object again from that"
        )
