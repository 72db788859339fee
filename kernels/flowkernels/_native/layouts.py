"""Checks that this Python and this numba lay their structs out as the kernels assume.

numba keeps its `MemInfo` private, so any release may change it. The pool builds its own, and on
another layout would corrupt memory rather than fail.
"""

import ctypes
import sysconfig
from collections.abc import Mapping
from typing import Any

import numba
from numba.core.runtime import _nrt_python

# The words of a MemInfo.
REFERENCES, DESTRUCTOR, DESTRUCTOR_ARGUMENT, DATA, SIZE, ALLOCATOR, MEM_INFO_WORDS = range(7)
# The last two of an ExternalAllocator's four words. numba needs no others to release a buffer.
FREE_FUNCTION, FREE_CONTEXT, ALLOCATOR_WORDS = range(2, 5)

_word = ctypes.c_int64
_Function = ctypes.PYFUNCTYPE(None, _word, _word)
_PROBE_BYTES = 1234


def check() -> None:
    """Raise ImportError unless the layouts fit."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise ImportError(
            "flowkernels does not support free-threaded Python: its compiled code relies on the "
            "GIL, and on the usual layout of objects. Use a standard build of Python"
        )
    helpers = _nrt_python.c_helpers
    if not (
        {"MemInfo_alloc", "MemInfo_data", "MemInfo_release"} <= helpers.keys()
        and _mem_info_fits(helpers)
        and _allocator_fits(helpers)
    ):
        raise ImportError(
            f"flowkernels does not support numba {numba.__version__}, whose buffers have an "
            "unknown layout. Upgrade kernelgate, or install a numba from 0.61 to 0.68"
        )


def _call(helpers: Mapping[str, int], name: str, argument: int) -> int:
    return int(ctypes.PYFUNCTYPE(_word, _word)(helpers[name])(argument))


def _mem_info_fits(helpers: Mapping[str, int]) -> bool:
    """Have numba make one, and read it."""
    address = _call(helpers, "MemInfo_alloc", _PROBE_BYTES)
    data = _call(helpers, "MemInfo_data", address)
    found = list((_word * MEM_INFO_WORDS).from_address(address))
    _call(helpers, "MemInfo_release", address)
    expected = [0] * MEM_INFO_WORDS
    expected[REFERENCES], expected[DATA], expected[SIZE] = 1, data, _PROBE_BYTES
    # The data follows the struct, so a further field would move it.
    return found == expected and data - address == MEM_INFO_WORDS * ctypes.sizeof(_word)


def _allocator_fits(helpers: Mapping[str, int]) -> bool:
    """Make one, have numba release it, and see what numba calls."""
    calls: list[tuple[int, ...]] = []

    def recorder(slot: int) -> Any:
        return _Function(lambda *arguments: calls.append((slot, *arguments)))

    # Every word is a function, and there are spare ones, so that a wrong guess cannot crash.
    functions = [recorder(slot) for slot in range(4 * ALLOCATOR_WORDS)]
    allocator = (_word * len(functions))(*(_word.from_buffer(each) for each in functions))
    mem_info = (_word * MEM_INFO_WORDS)()
    mem_info[REFERENCES], mem_info[ALLOCATOR] = 1, ctypes.addressof(allocator)
    _call(helpers, "MemInfo_release", ctypes.addressof(mem_info))
    return calls == [(FREE_FUNCTION, ctypes.addressof(mem_info), allocator[FREE_CONTEXT])]
