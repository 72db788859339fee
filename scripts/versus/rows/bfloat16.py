"""The conversions at the ports' size, against TensorFlow's C++, a plain copy and ml_dtypes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import flowkernels
from flowkernels.allocator import empty
from scripts.versus import Row, at_least, comparison, load_cpp, race, repeat, require_same, within
from tfports._inputs import patterned
from tfports.bfloat16 import ELEMENTS


@comparison(threads=1)
def one_thread() -> Iterator[Row]:
    library = load_cpp(Path(__file__).with_suffix(".cc"))
    # A conversion reads and writes 6 bytes an element, as does a copy of 3.
    original, duplicate = patterned((3 * ELEMENTS,), np.uint8), empty(3 * ELEMENTS, np.uint8)
    for name, source_dtype, target_dtype in [
        ("truncate_to_bfloat16", np.float32, ml_dtypes.bfloat16),
        ("round_to_bfloat16", np.float32, ml_dtypes.bfloat16),
        ("bfloat16_to_float32", ml_dtypes.bfloat16, np.float32),
    ]:
        source = patterned((ELEMENTS,), source_dtype)
        ours, theirs = empty(ELEMENTS, target_dtype), empty(ELEMENTS, target_dtype)
        timings = race(
            repeat(partial(getattr(flowkernels, name), source, ours)),
            {
                "TensorFlow C++": library.loop(name, source, theirs, ELEMENTS),
                "memcpy": repeat(partial(np.copyto, duplicate, original)),
            },
            seconds=1,
        )
        if name == "round_to_bfloat16":  # the sign of TensorFlow's NaNs depends on their position
            for side in (ours, theirs):
                side.view(np.uint16)[np.isnan(source)] &= 0x7FFF
        require_same(name, ours, theirs)
        work = f"`{name}`, 2^25 elements, one thread"
        yield Row(work, timings["TensorFlow C++"], at_least(1))
        yield Row(work, timings["memcpy"], within(1.1))


@comparison(threads="all")
def default_threads() -> Iterator[Row]:
    # Ordinary numbers, on which ml_dtypes' branch for NaN is always predicted.
    source = empty(ELEMENTS, np.float32)
    np.random.default_rng(0).random(out=source, dtype=np.float32)
    ours, theirs = empty(ELEMENTS, ml_dtypes.bfloat16), empty(ELEMENTS, ml_dtypes.bfloat16)
    timings = race(
        repeat(lambda: flowkernels.round_to_bfloat16(source, ours)),
        {"ml_dtypes": repeat(lambda: np.copyto(theirs, source, casting="unsafe"))},
        seconds=1,
    )
    require_same("round_to_bfloat16", ours, theirs)
    work = "`round_to_bfloat16`, 2^25 elements, default threads"
    yield Row(work, timings["ml_dtypes"], at_least(3))
