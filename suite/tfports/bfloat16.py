"""Conversions of 2^25 elements between preallocated float32 and bfloat16 arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import flowkernels
from flowkernels import allocator
from flowkernels._dtypes import bfloat16_dtype
from kernelgate import State, benchmark
from tfports._inputs import fingerprint, patterned, releasing_memory

ELEMENTS = 1 << 25
_CHECKED_AT_ONCE = 1 << 16
_SAMPLE = np.s_[::4099]


@benchmark(tags=["bfloat16"], threads="all")
def BM_FloatToBFloat16(state: State) -> None:
    _time(state, flowkernels.truncate_to_bfloat16, np.float32, bfloat16_dtype(), _top_halves)


@benchmark(tags=["bfloat16"], threads="all")
def BM_RoundFloatToBFloat16(state: State) -> None:
    _time(state, flowkernels.round_to_bfloat16, np.float32, bfloat16_dtype(), _rounded)


@benchmark(tags=["bfloat16"], threads="all")
def BM_BFloat16ToFloat(state: State) -> None:
    _time(state, flowkernels.bfloat16_to_float32, bfloat16_dtype(), np.float32, _shifted)


@releasing_memory()
def _time(
    state: State,
    convert: Callable[[NDArray[Any], NDArray[Any]], object],
    source_dtype: DTypeLike,
    target_dtype: DTypeLike,
    expected_bits: Callable[[NDArray[Any]], NDArray[Any]],
) -> None:
    source = patterned((ELEMENTS,), source_dtype)
    target = allocator.empty(ELEMENTS, target_dtype)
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


def _rounded(floats: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(invalid="ignore"):  # the pattern holds signalling NaNs
        return floats.astype(bfloat16_dtype()).view(np.uint16)


def _shifted(halves: NDArray[Any]) -> NDArray[Any]:
    return np.left_shift(halves.view(np.uint16), 16, dtype=np.uint32)
