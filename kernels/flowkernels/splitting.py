"""TensorFlow's Split: equal pieces along one axis, as views where it aliases and else as copies."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flowkernels import allocator
from flowkernels._compile import inlined, kernel
from flowkernels._memory import address_of, copy_bytes
from flowkernels._streaming import STREAMING_MIN_BYTES, copy_streaming, finish_streaming
from flowkernels._threads import claim, share, worth_sharing
from flowkernels.errors import InvalidArgumentError

__all__ = ["split"]

_ALIGNMENT_BYTES = 64
_MAX_COUNT = 2**31 - 1  # as in TensorFlow


def split(array: ArrayLike, count: int, axis: int = 0) -> Sequence[NDArray[Any]]:
    """Cut `array` into `count` equal pieces along `axis`.

    One piece is the input itself. Pieces along axis 0 are views of the input if one index of that
    axis holds a multiple of 64 bytes. All others are contiguous copies.
    """
    source = np.asarray(array)
    count, axis = _integer("count", count), _integer("axis", axis)
    shape = source.shape
    if source.dtype.hasobject:
        raise InvalidArgumentError(f"split needs a dtype of fixed size, not {source.dtype}")
    if not -len(shape) <= axis < len(shape):
        raise InvalidArgumentError(
            f"axis {axis} is outside [{-len(shape)}, {len(shape)}), the axes of shape {shape}"
        )
    if not 1 <= count <= _MAX_COUNT:
        raise InvalidArgumentError(
            f"count must be at least 1 and at most {_MAX_COUNT}, not {count}"
        )
    axis %= len(shape)
    if shape[axis] % count:
        raise InvalidArgumentError(
            f"count {count} does not divide {shape[axis]}, the size of axis {axis} of shape {shape}"
        )
    if count == 1:
        return (source,)

    before, after = shape[:axis], (shape[axis] // count, *shape[axis + 1 :])
    if pieces_alias(count, axis, shape[0], source.nbytes):
        return _Pieces(source.reshape(count, *after))
    target = allocator.empty((count, *before, *after), source.dtype)
    if not source.flags.c_contiguous:
        np.copyto(target, np.moveaxis(source.reshape(*before, count, *after), axis, 0))
    elif source.nbytes:
        rows = math.prod(before)
        buffers = source.ravel().view(np.uint8), target.ravel().view(np.uint8)
        if worth_sharing(2 * source.nbytes):
            share(_copy_parts, 2 * source.nbytes, *buffers, rows, count)
        else:
            _copy_whole(*buffers, rows, count)
    return _Pieces(target)


def _integer(name: str, value: SupportsIndex) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{name} must be one integer, not {value!r}") from None


class _Pieces(Sequence[NDArray[Any]]):
    """Pieces that lie in one buffer; each becomes a Python object only when it is asked for."""

    __slots__ = ("_stacked",)

    def __init__(self, stacked: NDArray[Any]) -> None:
        self._stacked = stacked

    def __len__(self) -> int:
        return len(self._stacked)

    @overload
    def __getitem__(self, index: int) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[NDArray[Any]]: ...
    def __getitem__(self, index: int | slice) -> NDArray[Any] | Sequence[NDArray[Any]]:
        if isinstance(index, slice):
            return _Pieces(self._stacked[index])
        piece: NDArray[Any] = self._stacked[operator.index(index)]
        return piece

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(self._stacked)

    def __repr__(self) -> str:
        return f"<{len(self)} pieces of {self._stacked.dtype}{list(self._stacked.shape[1:])}>"


@inlined
def pieces_alias(count: int, axis: int, dim0: int, total_bytes: int) -> bool:
    """Whether the pieces are views: TensorFlow aliases only where each piece stays aligned."""
    return count == 1 or (axis == 0 and dim0 > 0 and total_bytes // dim0 % _ALIGNMENT_BYTES == 0)


# The copy turns [rows, count, run] into [count, rows, run], a run being the contiguous bytes that
# one row gives one piece. Tiles of it keep both sides local, and are what threads share.

_TILE_BYTES = 256 << 10
# Shorter runs are gathered in the cache, where they add up to whole lines.
_LONG_RUN_BYTES = 512
_GATHER_BYTES = 4096


@kernel
def copy_pieces(
    source_address: int, target_address: int, rows: int, count: int, run_bytes: int
) -> None:
    """For compiled callers: copy all pieces into one buffer on this thread, unchecked."""
    if rows and run_bytes:
        cursor = np.zeros(1, np.int64)
        _copy_tiles(
            cursor, np.int64(source_address), np.int64(target_address), rows, count, run_bytes
        )


@kernel
def _copy_whole(source: NDArray[Any], target: NDArray[Any], rows: int, count: int) -> None:
    _copy_parts(np.zeros(1, np.int64), source, target, rows, count)


@kernel
def _copy_parts(
    cursor: NDArray[np.int64], source: NDArray[Any], target: NDArray[Any], rows: int, count: int
) -> None:
    run_bytes = source.size // (rows * count)
    _copy_tiles(cursor, address_of(source), address_of(target), rows, count, run_bytes)


@kernel
def _copy_tiles(
    cursor: NDArray[np.int64], source: int, target: int, rows: int, count: int, run_bytes: int
) -> None:
    streaming = 2 * rows * count * run_bytes >= STREAMING_MIN_BYTES
    if rows == 1:  # the pieces already lie end to end
        count, run_bytes = 1, count * run_bytes
    if run_bytes >= _LONG_RUN_BYTES:
        _copy_long_runs(cursor, source, target, rows, count, run_bytes, streaming)
    else:
        _copy_short_runs(cursor, source, target, rows, count, run_bytes, streaming)
    if streaming:
        finish_streaming()


@inlined
def _copy_long_runs(
    cursor: NDArray[np.int64],
    source: int,
    target: int,
    rows: int,
    count: int,
    run_bytes: int,
    streaming: bool,
) -> None:
    """A tile is a stretch of the source, which is read in order."""
    total_bytes = rows * count * run_bytes
    while True:
        position = claim(cursor) * _TILE_BYTES
        if position >= total_bytes:
            return
        end = min(position + _TILE_BYTES, total_bytes)
        run, skipped = divmod(position, run_bytes)
        row, piece = divmod(run, count)
        while position < end:
            size_bytes = min(run_bytes - skipped, end - position)
            destination = target + (piece * rows + row) * run_bytes + skipped
            if streaming:
                copy_streaming(destination, source + position, size_bytes)
            else:
                copy_bytes(destination, source + position, size_bytes)
            position += size_bytes
            skipped = 0
            piece += 1
            if piece == count:
                row, piece = row + 1, 0


@inlined
def _copy_short_runs(
    cursor: NDArray[np.int64],
    source: int,
    target: int,
    rows: int,
    count: int,
    run_bytes: int,
    streaming: bool,
) -> None:
    """A tile is a block of rows and pieces, small enough to stay cached while it is gathered."""
    row_bytes = count * run_bytes
    tile_rows = min(rows, _GATHER_BYTES // run_bytes, max(64, (32 << 10) // row_bytes))
    tile_pieces = _TILE_BYTES // (tile_rows * run_bytes)
    tiles_across = -(-count // tile_pieces)
    gathered = np.empty(_GATHER_BYTES if streaming else 0, np.uint8)
    while True:
        down, across = divmod(claim(cursor), tiles_across)
        row = down * tile_rows
        if row >= rows:
            return
        runs = min(tile_rows, rows - row)
        for piece in range(across * tile_pieces, min((across + 1) * tile_pieces, count)):
            origin = source + row * row_bytes + piece * run_bytes
            destination = target + (piece * rows + row) * run_bytes
            _gather(
                origin,
                address_of(gathered) if streaming else destination,
                runs,
                run_bytes,
                row_bytes,
            )
            if streaming:
                copy_streaming(destination, address_of(gathered), runs * run_bytes)


@inlined
def _gather(source: int, target: int, runs: int, run_bytes: int, stride_bytes: int) -> None:
    """Join strided runs. Two overlapping moves cover a short one, at a tenth of memcpy's cost."""
    for _ in range(runs):
        source_end, target_end = source + run_bytes, target + run_bytes
        if run_bytes >= 32:
            for offset in range(0, run_bytes - 32, 32):
                copy_bytes(target + offset, source + offset, 32)
            copy_bytes(target_end - 32, source_end - 32, 32)
        elif run_bytes >= 16:
            copy_bytes(target, source, 16)
            copy_bytes(target_end - 16, source_end - 16, 16)
        elif run_bytes >= 8:
            copy_bytes(target, source, 8)
            copy_bytes(target_end - 8, source_end - 8, 8)
        elif run_bytes >= 4:
            copy_bytes(target, source, 4)
            copy_bytes(target_end - 4, source_end - 4, 4)
        elif run_bytes >= 2:
            copy_bytes(target, source, 2)
            copy_bytes(target_end - 2, source_end - 2, 2)
        else:
            copy_bytes(target, source, 1)
        source += stride_bytes
        target = target_end
