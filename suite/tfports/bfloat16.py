"""Conversions of 2^25 elements between preallocated float32 and bfloat16 arrays."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from flowkernels import allocator, bfloat16_to_float32, round_to_bfloat16, truncate_to_bfloat16
from kernelgate import State, benchmark
from tfports._inputs import fingerprint, patterned, releasing_memory
from tfports._rounding import rounded_bits

ELEMENTS = 1 << 25
_CHECKED_AT_ONCE = 1 << 16
_SAMPLE = np.s_[::4099]


@benchmark(tags=["bfloat16"], threads="all")
def BM_FloatToBFloat16(state: State) -> None:
    _time(state, truncate_to_bfloat16, _top_halves)


@benchmark(tags=["bfloat16"], threads="all")
def BM_RoundFloatToBFloat16(state: State) -> None:
    _time(state, round_to_bfloat16, rounded_bits)


@benchmark(tags=["bfloat16"], threads="all")
def BM_BFloat16ToFloat(state: State) -> None:
    _time(state, bfloat16_to_float32, _shifted, widens=True)


@releasing_memory()
def _time(
    state: State,
    convert: Callable[[NDArray[Any], NDArray[Any]], object],
    expected_bits: Callable[[NDArray[Any]], NDArray[Any]],
    widens: bool = False,
) -> None:
    source = patterned((ELEMENTS,), ml_dtypes.bfloat16 if widens else np.float32)
    target = allocator.empty(ELEMENTS, np.float32 if widens else ml_dtypes.bfloat16)
    for _ in state:
        convert(source, target)
    # Every bit in parts that stay in the cache, or else one sample.
    starts = range(0, ELEMENTS, _CHECKED_AT_ONCE)
    for part in [np.s_[i : i + _CHECKED_AT_ONCE] for i in starts] if state.verifying else [_SAMPLE]:
        expected = expected_bits(source[part])
        state.check(np.array_equal(target[part].view(expected.dtype), expected), "wrong bits")
    if state.verifying:
        state.output(fingerprint(target.view(np.uint32)))
    state.set_items_processed(state.iterations * ELEMENTS)
    state.set_bytes_processed(state.iterations * (source.nbytes + target.nbytes))


def _top_halves(floats: NDArray[Any]) -> NDArray[Any]:
    return (floats.view(np.uint32) >> 16).astype(np.uint16)


def _shifted(halves: NDArray[Any]) -> NDArray[Any]:
    words: NDArray[Any] = np.left_shift(halves.view(np.uint16), 16, dtype=np.uint32)
    return words
