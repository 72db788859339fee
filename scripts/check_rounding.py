"""Compare `round_to_bfloat16` with ml_dtypes on all 2^32 inputs, NaNs included, bit for bit.

Run it as `python scripts/check_rounding.py`. It exits 1 at the first difference.
"""

import sys

import ml_dtypes
import numpy as np

from flowkernels import round_to_bfloat16

# One size on either side of the kernel's thresholds for threads and streaming stores.
_BATCH, _SMALL_BATCH = 1 << 23, 1 << 18


def main() -> int:
    bits = np.arange(_BATCH, dtype=np.uint32)
    floats = bits.view(np.float32)
    expected, streamed, cached = np.empty((3, _BATCH), ml_dtypes.bfloat16)
    for _ in range((1 << 32) // _BATCH):
        with np.errstate(invalid="ignore"):
            np.copyto(expected, floats, casting="unsafe")
        round_to_bfloat16(floats, streamed)
        for first in range(0, _BATCH, _SMALL_BATCH):
            part = slice(first, first + _SMALL_BATCH)
            round_to_bfloat16(floats[part], cached[part])
        theirs = expected.view(np.uint16)
        for ours in (streamed.view(np.uint16), cached.view(np.uint16)):
            if not np.array_equal(ours, theirs):
                at = np.argmax(ours != theirs)
                print(f"{bits[at]:#010x} gives {ours[at]:#06x}, ml_dtypes {theirs[at]:#06x}")
                return 1
        bits += _BATCH
    print(f"All {1 << 32:,} inputs round as in ml_dtypes {ml_dtypes.__version__}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
