"""Divides a series into stretches of constant level."""

import numpy as np
from numpy.typing import NDArray


def partition(values: NDArray[np.float64], least_size: int) -> list[int]:
    """Return the edges, from 0 to the length, that minimise squared error plus a penalty for each.

    This is optimal partitioning with Schwarz's penalty, for values whose noise is 1.
    """
    count, penalty = len(values), 2 * np.log(len(values))
    sums = np.concatenate([[0.0], np.cumsum(values - values.mean())])
    inverse_sizes = 1 / np.arange(count, 0, -1)
    # Every division has the same sum of squares, so only the part that it explains is counted.
    gains = np.concatenate([[0.0], np.full(count, -np.inf)])
    starts = [0] * (count + 1)
    for end in range(least_size, count + 1):
        choices = end - least_size + 1
        options = sums[:choices] - sums[end]
        options *= options
        options *= inverse_sizes[count - end :][:choices]
        options += gains[:choices]
        starts[end] = int(options.argmax())
        gains[end] = options[starts[end]] - penalty
    edges = [count]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return edges[::-1]
