"""TensorFlow's Split: equal pieces along one axis, as views where it aliases and else as copies."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from flowkernels import allocator
from flowkernels._arrays.arguments import plain_array
from flowkernels._compile import callback, inlined, kernel
from flowkernels._native.memory import (
    WORD_BYTES,
    address_of,
    as_owner,
    c_function,
    copy_bytes,
    stack_buffer,
    store,
)
from flowkernels._native.pool import ALIGNMENT_BYTES, HEADER_BYTES
from flowkernels._native.streaming import (
    LINE_BYTES,
    STREAMING_MIN_BYTES,
    bytes_of,
    copy_streaming,
    finish_streaming,
    prefetch,
)
from flowkernels._native.threads import claim, share, worth_sharing
from flowkernels.errors import InvalidArgumentError

_MAX_COUNT = 2**31 - 1  # as in TensorFlow
_MAX_RANK = 63  # NumPy's limit, less the axis along which the pieces are stacked


def split(array: ArrayLike, count: int, axis: int = 0) -> Sequence[NDArray[Any]]:
    """Cut `array` into `count` equal pieces along `axis`.

    One piece is the input itself. Pieces along axis 0 are views of the input if one index of that
    axis holds a multiple of 64 bytes. All others are contiguous copies.
    """
    source = plain_array(array)
    count, axis = _integer("count", count), _integer("axis", axis)
    shape, size_bytes = source.shape, source.nbytes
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
    if len(shape) > _MAX_RANK:
        raise InvalidArgumentError(f"split takes ranks up to {_MAX_RANK}, not {len(shape)}")

    before, after = shape[:axis], (shape[axis] // count, *shape[axis + 1 :])
    if pieces_alias(count, axis, shape[0], size_bytes):
        return _Pieces(source.reshape(count, *after))
    stacked_shape, rows = (count, *before, *after), math.prod(before)
    if not (size_bytes and source.flags.c_contiguous):
        target = allocator.empty(stacked_shape, source.dtype)
        np.copyto(target, np.moveaxis(source.reshape(*before, count, *after), axis, 0))
    elif worth_sharing(2 * size_bytes):
        target = allocator.empty(stacked_shape, source.dtype)
        share(_copy_parts, 2 * size_bytes, bytes_of(source), bytes_of(target), rows, count)
    else:
        buffer = _copy_to_new_buffer(bytes_of(source), rows, count)
        target = np.ndarray(stacked_shape, source.dtype, buffer)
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
def pieces_alias(count: int, axis: int, first_size: int, total_bytes: int) -> bool:
    """Whether the pieces are views: TensorFlow aliases only where each piece stays aligned."""
    return count == 1 or (
        axis == 0 and first_size > 0 and total_bytes // first_size % ALIGNMENT_BYTES == 0
    )


# The copy turns [rows, count, run] into [count, rows, run], a run being the contiguous bytes that
# one row gives one piece. Tiles of it keep both sides local, and are what threads share.

_TILE_BYTES = 256 << 10
# Shorter runs are gathered in the cache, where they add up to whole lines.
_LONG_RUN_BYTES = 512
_GATHER_BYTES = 4 << 10
_BLOCK_BYTES = 16 << 10
_BLOCKS_PER_TILE = _TILE_BYTES // _BLOCK_BYTES


@kernel
def copy_pieces(
    source_address: int, target_address: int, rows: int, count: int, run_bytes: int
) -> None:
    """For compiled callers: copy all pieces into one buffer on this thread, unchecked."""
    if rows and run_bytes:
        cursor = stack_buffer(WORD_BYTES)
        store(cursor, 0, 0)
        _copy_tiles(cursor, source_address, target_address, rows, count, run_bytes)


@kernel
def _copy_to_new_buffer(source: NDArray[Any], rows: int, count: int) -> Any:
    """Allocates too, in the same call: that halves the time of a small split."""
    target = allocator.allocate_raw(allocator.default_pool(), source.size)
    buffer = as_owner(target - HEADER_BYTES)
    copy_pieces(address_of(source), target, rows, count, source.size // (rows * count))
    return buffer


@kernel
def _copy_parts(
    cursor: NDArray[np.int64], source: NDArray[Any], target: NDArray[Any], rows: int, count: int
) -> None:
    run_bytes = source.size // (rows * count)
    _copy_tiles(address_of(cursor), address_of(source), address_of(target), rows, count, run_bytes)


@inlined
def _copy_long_runs(
    cursor: int, source: int, target: int, rows: int, count: int, run_bytes: int, streaming: bool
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
    cursor: int, source: int, target: int, rows: int, count: int, run_bytes: int, streaming: bool
) -> None:
    """A tile is several blocks of rows and pieces, each gathered within the first-level cache."""
    row_bytes = count * run_bytes
    # Small blocks let reading, gathering and writing overlap: with rows of 400 bytes, 16 rows take
    # little over half the time of 160. Wide rows need more, to write several lines at once.
    if 16 * row_bytes <= _BLOCK_BYTES:
        block_rows = max(16, 64 // run_bytes, _GATHER_BYTES // row_bytes)
    else:
        block_rows = min(64, _GATHER_BYTES // 2 // run_bytes)
    block_rows = min(block_rows, _GATHER_BYTES // run_bytes)
    if block_rows > 16:
        block_rows -= block_rows % 16  # runs of whole words then fill whole lines
    block_rows = min(block_rows, rows)
    block_pieces = min(count, _BLOCK_BYTES // (block_rows * run_bytes))
    blocks_across = -(-count // block_pieces)
    blocks = blocks_across * -(-rows // block_rows)
    # Far-apart rows compete for the same cache sets, so a line that serves several runs is moved
    # next to its neighbours first.
    staging = blocks_across > 1 and run_bytes < LINE_BYTES // 2
    staged, gathered = stack_buffer(_BLOCK_BYTES), stack_buffer(_GATHER_BYTES)
    while True:
        first_block = claim(cursor) * _BLOCKS_PER_TILE
        if first_block >= blocks:
            return
        for block in range(first_block, min(first_block + _BLOCKS_PER_TILE, blocks)):
            row, piece = block // blocks_across * block_rows, block % blocks_across * block_pieces
            runs, pieces = min(block_rows, rows - row), min(block_pieces, count - piece)
            origin, stride_bytes = source + row * row_bytes + piece * run_bytes, row_bytes
            width_bytes, column_bytes = pieces * run_bytes, runs * run_bytes
            if blocks_across > 1:
                for index in range(runs):
                    start = origin + index * row_bytes
                    if streaming:
                        prefetch(start + width_bytes, width_bytes)
                    if staging:
                        copy_bytes(staged + index * width_bytes, start, width_bytes)
            if staging:
                origin, stride_bytes = staged, width_bytes
            for index in range(pieces):
                destination = target + ((piece + index) * rows + row) * run_bytes
                if streaming and blocks_across == 1:  # a share of the next block
                    prefetch(origin + (pieces + index) * column_bytes, column_bytes)
                joined = gathered if streaming else destination
                _gather(joined, origin + index * run_bytes, runs, run_bytes, stride_bytes)
                if streaming:
                    copy_streaming(destination, gathered, column_bytes)


@inlined
def _gather(target: int, source: int, runs: int, run_bytes: int, stride_bytes: int) -> None:
    """Join strided runs with moves of constant size, which cost a fraction of a call to memcpy."""
    if run_bytes > 64:
        for run in range(runs):
            copy_bytes(target + run * run_bytes, source + run * stride_bytes, run_bytes)
    elif run_bytes > 32:
        _gather_with(32, target, source, runs, run_bytes, stride_bytes)
    elif run_bytes >= 16:
        _gather_with(16, target, source, runs, run_bytes, stride_bytes)
    elif run_bytes >= 8:
        _gather_with(8, target, source, runs, run_bytes, stride_bytes)
    elif run_bytes >= 4:
        _gather_with(4, target, source, runs, run_bytes, stride_bytes)
    elif run_bytes >= 2:
        _gather_with(2, target, source, runs, run_bytes, stride_bytes)
    else:
        _gather_with(1, target, source, runs, run_bytes, stride_bytes)


@inlined
def _gather_with(
    move_bytes: int, target: int, source: int, runs: int, run_bytes: int, stride_bytes: int
) -> None:
    """One move covers a run of its size, and two that overlap cover one of up to twice that."""
    rest = run_bytes - move_bytes
    if rest:
        for run in range(runs):
            start, destination = source + run * stride_bytes, target + run * run_bytes
            copy_bytes(destination, start, move_bytes)
            copy_bytes(destination + rest, start + rest, move_bytes)
    else:
        for run in range(runs):
            copy_bytes(target + run * move_bytes, source + run * stride_bytes, move_bytes)


@callback("void(int64, int64, int64, int64, int64, int64)")
def _tile_loop(
    cursor: int, source: int, target: int, rows: int, count: int, run_bytes: int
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


# Called by name, so that it is compiled once and not again inside every caller.
_copy_tiles = c_function("flowkernels_copy_tiles", _tile_loop, types.void(*[types.int64] * 6))
