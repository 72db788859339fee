"""Decoding TensorProtos from their bytes, and whole round trips.

TensorFlow's cases decode a message that is already parsed. Ours parse it as well.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowkernels import compress_proto
from flowkernels._compile import kernel, preload
from flowkernels.compiled import Tensor, from_proto
from flowkernels.protos import TensorProto
from kernelgate import Counter, State, arg_range, benchmark, do_not_optimize
from tfports._inputs import fingerprint
from tfports._rounding import rounded_bits

SIZES = arg_range(1, 1 << 20)
_LONGEST_KEPT_BYTES = 128
_DTYPES = {"float32": "DT_FLOAT", "bfloat16": "DT_BFLOAT16"}


def all_42(count: int) -> NDArray[np.float32]:
    return np.full(count, 42, np.float32)


def one_then_zeros(count: int) -> NDArray[np.float32]:
    values = np.zeros(count, np.float32)
    values[0] = 1
    return values


def field_proto(values: NDArray[np.float32], *, compressed: bool) -> Any:
    message = Tensor.from_numpy(values).to_proto("field")
    if compressed:
        compress_proto(message)
    return message


def _output(state: State, data: NDArray[np.uint8]) -> None:
    """The harness would take a quarter of a second to summarise each MiB."""
    if state.verifying:
        state.output(
            data if data.size <= _LONGEST_KEPT_BYTES else fingerprint(data.view(np.uint32))
        )


def _check_same(state: State, tensor: Tensor, values: NDArray[Any]) -> None:
    decoded = tensor.numpy()
    state.check((decoded.dtype, decoded.shape) == (values.dtype, values.shape), "wrong type")
    state.check(np.array_equal(decoded.view(np.uint8), values.view(np.uint8)), "wrong elements")
    _output(state, decoded.view(np.uint8))


@kernel
def decode_repeatedly(iterations: int, wire: bytes) -> None:
    """Each tensor is dropped at once, as in C++, so that one buffer is reused."""
    for _ in range(iterations):
        do_not_optimize(from_proto(wire))


@kernel
def decode_once(wire: bytes) -> Any:
    return from_proto(wire)


def _decode(state: State, values: NDArray[np.float32], kept: int | None = None) -> None:
    """`kept` is how many values compression must leave, or None not to compress."""
    message = field_proto(values, compressed=kept is not None)
    stored = values.size if kept is None or values.size < 64 else kept
    state.check(len(message.float_val) == stored, f"float_val does not hold {stored} values")
    wire = message.SerializeToString()
    for iterations in state.batches():
        decode_repeatedly(iterations, wire)
    _check_same(state, decode_once(wire), values)


@benchmark(args=SIZES, tags=["proto"], version=3)
def BM_FromProto(state: State) -> None:
    _decode(state, all_42(state.range(0)))


@benchmark(args=SIZES, tags=["proto"], version=3)
def BM_FromProtoCompressed(state: State) -> None:
    _decode(state, all_42(state.range(0)), kept=1)


@benchmark(args=SIZES, tags=["proto"], version=3)
def BM_FromProtoCompressedZero(state: State) -> None:
    _decode(state, one_then_zeros(state.range(0)), kept=2)


def _decode_from_python(state: State, form: Callable[[Any], Any]) -> None:
    """Call `Tensor.from_proto` on two shapes in turn. TensorFlow has no such benchmark."""
    values = all_42(state.range(0))
    first = proto = form(field_proto(values, compressed=False))
    other = form(field_proto(values[np.newaxis], compressed=False))
    for _ in state:
        Tensor.from_proto(proto)
        proto, other = other, proto
    _check_same(state, Tensor.from_proto(first), values)


@benchmark(args=[1, 4096, 1 << 20], tags=["proto", "python"], version=2)
def BM_PythonFromProto(state: State) -> None:
    _decode_from_python(state, TensorProto.SerializeToString)


@benchmark(args=[1, 1 << 20], tags=["proto", "python"])
def BM_PythonFromMessage(state: State) -> None:
    _decode_from_python(state, lambda message: message)


@benchmark(args=product(_DTYPES, ["constant", "random"], [256, 1 << 20]), tags=["proto"], version=3)
def BM_ProtoRoundTrip(state: State) -> None:
    """Encode, compress, serialise, parse and decode. TensorFlow has no such benchmark."""
    dtype, pattern, count = (state.range(index) for index in range(3))
    values = all_42(count) if pattern == "constant" else np.random.default_rng(0).random(count)
    values = values.astype(np.float32)
    if dtype == "bfloat16":  # as bits, since ml_dtypes takes a second to import
        values = rounded_bits(values)
    original = TensorProto(
        dtype=_DTYPES[dtype],
        tensor_shape={"dim": [{"size": count}]},
        tensor_content=values.tobytes(),
    )
    tensor = Tensor.from_proto(original)
    for _ in state:
        message = tensor.to_proto()
        compress_proto(message)
        wire = message.SerializeToString()
        decoded = Tensor.from_proto(TensorProto.FromString(wire))
    result = decoded.to_proto()
    state.check(result == original, "the tensor has changed")
    _output(state, np.frombuffer(result.tensor_content, np.uint8))
    state.counters["compressed_bytes"] = Counter(len(wire), better="lower")
    state.set_items_processed(state.iterations * count)
    state.set_bytes_processed(state.iterations * values.nbytes)


preload(lambda: Tensor.from_proto(field_proto(all_42(64), compressed=True)))
