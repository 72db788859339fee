"""Split of float32 vectors and matrices, from five elements to 800 MiB."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flowkernels
from flowkernels import allocator
from flowkernels._native.threads import worth_sharing
from kernelgate import State, benchmark
from tfports._inputs import fingerprint, patterned, releasing_memory


class SplitCase(NamedTuple):
    name: str
    label: str
    shape: tuple[int, ...]
    count_of_pieces: int
    axis: int

    @property
    def size_bytes(self) -> int:
        return 4 * math.prod(self.shape)

    @property
    def aliases(self) -> bool:
        row_bytes = self.size_bytes // self.shape[0]
        return self.count_of_pieces == 1 or (self.axis == 0 and row_bytes % 64 == 0)


def _vector(count: int, chunk: int) -> SplitCase:
    label = f"1-D {count} chunks of {chunk} each"
    return SplitCase(f"BM_Split_1d_{count}_{chunk}", label, (count * chunk,), count, 0)


def _matrix(axis: int, count: int, height: int, width: int) -> SplitCase:
    label = f"2-D {count} chunks in dim {axis} of ({height} * {width}) each"
    shape = (height * count, width) if axis == 0 else (height, width * count)
    return SplitCase(f"BM_Split_2d_{axis}_{count}_{height}_{width}", label, shape, count, axis)


_VECTORS = [
    (5, 1),
    (262144, 1),
    (1, 100000),
    (5, 100000),
    (10, 4194304),
    (2, 4194304),
    (100, 1024),
    (32768, 1024),
]
_MATRICES = [
    (1024, 1, 10),
    (1024, 10, 10),
    (512, 1024, 256),
    (20, 100000, 5),
    (2, 3, 524288),
    (100, 4096, 512),
]
CASES = [_vector(*sizes) for sizes in _VECTORS] + [
    _matrix(axis, *sizes) for axis in (0, 1) for sizes in _MATRICES
]


@releasing_memory()
def _time(case: SplitCase, state: State) -> None:
    split, count, axis = flowkernels.split, case.count_of_pieces, case.axis
    # Making views reads no element, so only the worker that checks them pays to fill the input.
    unread = case.aliases and not state.verifying
    source = (allocator.empty if unread else patterned)(case.shape, np.float32)
    pieces: Sequence[NDArray[Any]] = ()
    for _ in state:
        pieces = ()  # released first, as between two runs of a graph
        pieces = split(source, count, axis)
    state.check(len(pieces) == count, f"{len(pieces)} pieces")
    state.check(
        np.may_share_memory(pieces[0], source) == case.aliases, "views for copies, or the reverse"
    )
    if state.verifying:
        _check_pieces(state, case, source, pieces)
    state.set_label(case.label)
    state.set_items_processed(state.iterations * source.size)


def _check_pieces(
    state: State, case: SplitCase, source: NDArray[Any], pieces: Sequence[NDArray[Any]]
) -> None:
    shape = list(case.shape)
    shape[case.axis] //= case.count_of_pieces
    rows = math.prod(shape[: case.axis])
    expected = source.view(np.uint32).reshape(rows, case.count_of_pieces, -1)
    # In groups: one NumPy call a piece is slow for 262,144, and joining 800 MiB at once is too.
    group = max(1, (1 << 20) * case.count_of_pieces // case.size_bytes)
    fingerprints = []
    for first in range(0, len(pieces), group):
        some = list(pieces[first : first + group])
        state.check(
            all(piece.shape == tuple(shape) and piece.flags.c_contiguous for piece in some),
            f"a piece is not a contiguous {shape}",
        )
        joined = (np.concatenate(some, case.axis) if len(some) > 1 else some[0]).view(np.uint32)
        part = expected[:, first : first + group]
        state.check(
            np.array_equal(joined.reshape(part.shape), part), "pieces differ from the input"
        )
        fingerprints.append(fingerprint(joined.ravel()))
    state.output(fingerprints)


for _case in CASES:
    _threaded = not _case.aliases and worth_sharing(2 * _case.size_bytes)
    benchmark(name=_case.name, tags=["split"], threads="all" if _threaded else 1)(
        functools.partial(_time, _case)
    )
