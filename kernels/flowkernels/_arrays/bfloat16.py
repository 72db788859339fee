"""Conversions between float32 and bfloat16, which is the top half of a float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from flowkernels import allocator
from flowkernels._arrays.arguments import plain_array
from flowkernels._compile import inlined, kernel
from flowkernels._dtypes import bfloat16_dtype
from flowkernels._native.memory import (
    WORD_BYTES,
    address_of,
    export,
    exported_address,
    load,
    stack_buffer,
    store,
)
from flowkernels._native.streaming import (
    LINE_BYTES,
    STREAMING_MIN_BYTES,
    bytes_of,
    emit_load,
    emit_store,
    emit_streaming_store,
    finish_streaming,
    prefetch,
)
from flowkernels._native.threads import claim, share, worker
from flowkernels.errors import InvalidArgumentError

# The modes of `convert`. The Cast op's Truncate attribute means TRUNCATE_KEEPING_NAN.
ROUND, TRUNCATE, TRUNCATE_KEEPING_NAN, WIDEN = range(4)

_FLOAT32 = np.dtype(np.float32)
_MOVED_BYTES_PER_ELEMENT = 6
_PART_ELEMENTS = 1 << 17
_AHEAD_BYTES = 2048


def round_to_bfloat16(array: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Round float32 to the nearest bfloat16, ties to even. A NaN becomes a quiet NaN."""
    return _convert_array(ROUND, array, out)


def truncate_to_bfloat16(array: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Keep the top 16 bits of each float32. A NaN with no payload there becomes an infinity."""
    return _convert_array(TRUNCATE, array, out)


def bfloat16_to_float32(array: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Widen bfloat16 to float32 exactly, NaN payloads included."""
    return _convert_array(WIDEN, array, out)


def _convert_array(mode: int, array: ArrayLike, out: NDArray[Any] | None) -> NDArray[Any]:
    narrow = bfloat16_dtype()
    source_dtype, target_dtype = (narrow, _FLOAT32) if mode == WIDEN else (_FLOAT32, narrow)
    source = plain_array(array)
    if source.dtype != source_dtype:
        raise InvalidArgumentError(
            f"the input must be {source_dtype}, not {source.dtype}: convert it with astype"
        )
    if out is not None:
        _check_out(out, source.shape, target_dtype)
    if source.flags.fnc and (out is None or out.flags.f_contiguous):  # column-major: no copy
        transposed = None if out is None else out.T
        result = _convert_array(mode, source.T, transposed)
        return result.T if out is None else out

    direct = out is not None and out.flags.c_contiguous and not np.may_share_memory(source, out)
    target = out if out is not None and direct else allocator.empty(source.shape, target_dtype)
    load_converter()
    _convert_bytes(mode, bytes_of(source.ravel()), bytes_of(target), source.size)
    if out is None or direct:
        return target
    np.copyto(out, target)
    return out


def _check_out(out: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise InvalidArgumentError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise InvalidArgumentError(f"out must be {dtype}, not {out.dtype}")
    if out.shape != shape:
        raise InvalidArgumentError(f"out must have the input's shape {shape}, not {out.shape}")
    if not out.flags.writeable:
        raise InvalidArgumentError("out is read-only: pass a writable array")


# Each conversion is written once, on LLVM vectors of any length: loops that LLVM vectorises itself
# cannot use streaming stores.


def _splat(like: Any, value: int) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def _top_half(builder: Any, bits: Any) -> Any:
    halves = ir.VectorType(ir.IntType(16), bits.type.count)
    return builder.trunc(builder.lshr(bits, _splat(bits, 16)), halves)


def _quiet_where_nan(builder: Any, bits: Any, otherwise: Any) -> Any:
    floats = builder.bitcast(bits, ir.VectorType(ir.FloatType(), bits.type.count))
    quiet_nan = builder.or_(
        builder.and_(bits, _splat(bits, 0x8000_0000)), _splat(bits, 0x7FC0_0000)
    )
    return builder.select(builder.fcmp_unordered("uno", floats, floats), quiet_nan, otherwise)


def _round(builder: Any, bits: Any) -> Any:
    # Adding just under half a unit, plus the last kept bit, carries exactly when rounding goes up.
    odd = builder.and_(builder.lshr(bits, _splat(bits, 16)), _splat(bits, 1))
    rounded = builder.add(builder.add(bits, _splat(bits, 0x7FFF)), odd)
    return _top_half(builder, _quiet_where_nan(builder, bits, rounded))


def _truncate_keeping_nan(builder: Any, bits: Any) -> Any:
    return _top_half(builder, _quiet_where_nan(builder, bits, bits))


def _widen(builder: Any, halves: Any) -> Any:
    bits = builder.zext(halves, ir.VectorType(ir.IntType(32), halves.type.count))
    return builder.shl(bits, _splat(bits, 16))


def _loop(conversion: Callable[[Any, Any], Any], source_size: int, target_size: int) -> Any:
    """Compiled `f(source, target, first, last, streaming)` over those elements of two buffers."""
    line_elements = LINE_BYTES // target_size

    def step(lanes: int, emit: Callable[[Any, Any, Any], None]) -> Any:
        def define(typing_context: Any, source: Any, target: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
                vector = ir.VectorType(ir.IntType(8 * source_size), lanes)
                values = emit_load(builder, arguments[0], vector)
                emit(builder, arguments[1], conversion(builder, values))

            return types.void(types.int64, types.int64), generate

        return intrinsic(define)

    convert_one = step(1, emit_store)
    convert_line = step(line_elements, emit_store)
    stream_line = step(line_elements, emit_streaming_store)

    def loop(source: int, target: int, first: int, last: int, streaming: bool) -> None:
        streaming = streaming and target % target_size == 0  # else no element starts a line
        index = first
        while index < last:
            offset = index * target_size
            if last - index < line_elements or (streaming and (target + offset) % LINE_BYTES):
                convert_one(source + index * source_size, target + offset)
                index += 1
            elif streaming:
                # Reading from several places in turn, as copies do, is a fifth slower on Zen 4.
                while last - index >= line_elements:
                    origin = source + index * source_size
                    prefetch(origin + _AHEAD_BYTES, line_elements * source_size)
                    stream_line(origin, target + index * target_size)
                    index += line_elements
            else:
                while last - index >= line_elements:
                    convert_line(source + index * source_size, target + index * target_size)
                    index += line_elements

    return inlined(loop)


_round_range = _loop(_round, 4, 2)
_truncate_range = _loop(_top_half, 4, 2)
_truncate_keeping_nan_range = _loop(_truncate_keeping_nan, 4, 2)
_widen_range = _loop(_widen, 2, 4)


_MODE, _SOURCE, _TARGET, _COUNT, _JOB_WORDS = range(1, 6)
_JOB_BYTES = _JOB_WORDS * WORD_BYTES


def _convert_parts(job: int, seat: int) -> None:
    mode, count = load(job, _MODE), load(job, _COUNT)
    source, target = load(job, _SOURCE), load(job, _TARGET)
    streaming = count * _MOVED_BYTES_PER_ELEMENT >= STREAMING_MIN_BYTES
    last = 0
    while last < count:
        first = claim(job) * _PART_ELEMENTS
        last = min(first + _PART_ELEMENTS, count)
        if mode == ROUND:
            _round_range(source, target, first, last, streaming)
        elif mode == TRUNCATE:
            _truncate_range(source, target, first, last, streaming)
        elif mode == TRUNCATE_KEEPING_NAN:
            _truncate_keeping_nan_range(source, target, first, last, streaming)
        else:
            _widen_range(source, target, first, last, streaming)
    if streaming:
        finish_streaming()


@functools.cache
def load_converter() -> Any:
    """Call this before any code that calls `convert` is compiled or loaded."""
    converter = worker(_convert_parts)
    export("flowkernels_bfloat16", converter.address)
    return converter


@kernel
def convert(mode: int, source_address: int, target_address: int, count: int) -> None:
    """Convert `count` contiguous elements, unchecked. This is for compiled callers."""
    job = stack_buffer(_JOB_BYTES)
    store(job, _MODE, mode)
    store(job, _SOURCE, source_address)
    store(job, _TARGET, target_address)
    store(job, _COUNT, count)
    share(exported_address("flowkernels_bfloat16"), job, count * _MOVED_BYTES_PER_ELEMENT)


@kernel
def _convert_bytes(mode: int, source: NDArray[Any], target: NDArray[Any], count: int) -> None:
    convert(mode, address_of(source), address_of(target), count)
