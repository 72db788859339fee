"""The rule by which Split aliases its input, and the copy that it makes otherwise."""

import functools
from typing import Any

from flowkernels._compile import inlined_subroutine, kernel
from flowkernels._native.memory import (
    WORD_BYTES,
    copy_bytes,
    export,
    exported_address,
    load,
    stack_buffer,
    store,
)
from flowkernels._native.pool import ALIGNMENT_BYTES
from flowkernels._native.streaming import (
    LINE_BYTES,
    STREAMING_MIN_BYTES,
    copy_streaming,
    finish_streaming,
    prefetch,
)
from flowkernels._native.threads import claim, share, worker


@inlined_subroutine
def pieces_alias(count: int, axis: int, first_size: int, total_bytes: int) -> bool:
    """Whether the pieces are views: TensorFlow aliases only where each piece stays aligned."""
    return count == 1 or (
        axis == 0 and first_size > 0 and total_bytes // first_size % ALIGNMENT_BYTES == 0
    )


# The copy turns [rows, count, run] into [count, rows, run], a run being the contiguous bytes that
# one row gives one piece. Tiles of it keep both sides local, and are what threads share.

_TILE_BYTES = 256 << 10
_BAND_ROWS, _MIN_BANDED_ROW_BYTES = 4, 64 << 10
# Shorter runs are gathered in the cache, where they add up to whole lines.
_LONG_RUN_BYTES = 512
_GATHER_BYTES = 4 << 10
_BLOCK_BYTES = 16 << 10
_BLOCKS_PER_TILE = _TILE_BYTES // _BLOCK_BYTES

_SOURCE, _TARGET, _IS_TABLE, _ROWS, _COUNT, _RUN_BYTES, _JOB_WORDS = range(1, 8)
_JOB_BYTES = _JOB_WORDS * WORD_BYTES


@kernel
def copy_pieces(
    source_address: int, target_address: int, rows: int, count: int, run_bytes: int
) -> None:
    """Copy all pieces into one buffer, unchecked. This is for compiled callers."""
    size_bytes = rows * count * run_bytes
    if rows == 1:  # the pieces already lie end to end
        if size_bytes <= _TILE_BYTES:
            copy_bytes(target_address, source_address, size_bytes)
            return
        count, run_bytes = 1, size_bytes
    if size_bytes:
        _share_tiles(source_address, target_address, False, rows, count, run_bytes)


@inlined_subroutine
def copy_pieces_apart(source: int, table: int, rows: int, count: int, run_bytes: int) -> None:
    """Copy each piece, which is not empty, to its own address in a table of words."""
    _share_tiles(source, table, True, rows, count, run_bytes)


@inlined_subroutine
def _share_tiles(
    source: int, target: int, is_table: bool, rows: int, count: int, run_bytes: int
) -> None:
    job = stack_buffer(_JOB_BYTES)
    store(job, _SOURCE, source)
    store(job, _TARGET, target)
    store(job, _IS_TABLE, is_table)
    store(job, _ROWS, rows)
    store(job, _COUNT, count)
    store(job, _RUN_BYTES, run_bytes)
    share(exported_address("flowkernels_copy_tiles"), job, 2 * rows * count * run_bytes)


@inlined_subroutine
def _start_of(job: int, piece: int, piece_bytes: int) -> int:
    target = load(job, _TARGET)
    start: int = load(target, piece) if load(job, _IS_TABLE) else target + piece * piece_bytes
    return start


@inlined_subroutine
def _copy_long_runs(
    job: int, source: int, rows: int, count: int, run_bytes: int, streaming: bool
) -> None:
    """A tile is the same stretch of each row in a band of rows. Bands follow on one another."""
    # When streaming, several rows make for several streams of reads, and for longer writes.
    banded = streaming and rows >= _BAND_ROWS and count * run_bytes >= _MIN_BANDED_ROW_BYTES
    band_rows = _BAND_ROWS if banded and run_bytes < _MIN_BANDED_ROW_BYTES else 1
    tile_bytes, total_bytes = _TILE_BYTES // band_rows, -(-rows // band_rows) * count * run_bytes
    while True:
        position = claim(job) * tile_bytes
        if position >= total_bytes:
            return
        end = min(position + tile_bytes, total_bytes)
        run, skipped = divmod(position, run_bytes)
        band, piece = divmod(run, count)
        while position < end:
            size_bytes = min(run_bytes - skipped, end - position)
            start = _start_of(job, piece, rows * run_bytes)
            for row in range(band * band_rows, min((band + 1) * band_rows, rows)):
                origin = source + (row * count + piece) * run_bytes + skipped
                destination = start + row * run_bytes + skipped
                if streaming:
                    next_end = destination + size_bytes + run_bytes
                    if next_end % LINE_BYTES:  # the next row's ragged end needs its line read first
                        prefetch(next_end, 1)
                    copy_streaming(destination, origin, size_bytes)
                else:
                    copy_bytes(destination, origin, size_bytes)
            position += size_bytes
            skipped = 0
            piece += 1
            if piece == count:
                band, piece = band + 1, 0


@inlined_subroutine
def _copy_short_runs(
    job: int, source: int, rows: int, count: int, run_bytes: int, streaming: bool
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
        first_block = claim(job) * _BLOCKS_PER_TILE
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
                destination = _start_of(job, piece + index, rows * run_bytes) + row * run_bytes
                if streaming and blocks_across == 1:  # a share of the next block
                    prefetch(origin + (pieces + index) * column_bytes, column_bytes)
                joined = gathered if streaming else destination
                _gather(joined, origin + index * run_bytes, runs, run_bytes, stride_bytes)
                if streaming:
                    copy_streaming(destination, gathered, column_bytes)


@inlined_subroutine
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


@inlined_subroutine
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


def _copy_tiles(job: int, seat: int) -> None:
    source = load(job, _SOURCE)
    rows, count, run_bytes = load(job, _ROWS), load(job, _COUNT), load(job, _RUN_BYTES)
    streaming = 2 * rows * count * run_bytes >= STREAMING_MIN_BYTES
    if run_bytes >= _LONG_RUN_BYTES:
        _copy_long_runs(job, source, rows, count, run_bytes, streaming)
    else:
        _copy_short_runs(job, source, rows, count, run_bytes, streaming)
    if streaming:
        finish_streaming()


@functools.cache
def load_copier() -> Any:
    """Call this before any code that calls `copy_pieces` is compiled or loaded."""
    copier = worker(_copy_tiles)
    export("flowkernels_copy_tiles", copier.address)
    return copier
