import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy._core.multiarray import get_handler_name

from flowkernels import InvalidArgumentError, Tensor, TensorProto, compress_proto
from flowkernels._tensors.fields import LONG_FIELD_VALUES
from flowkernels._tensors.numpy_pool import run_pooled
from flowkernels.allocator import cpu_allocator
from flowkernels.protos import TensorShapeProto
from tests.flowkernels.generated_tensors import ELEMENTS_BY_NAME, arrays, bits, protos

each_type = pytest.mark.parametrize("element", ELEMENTS_BY_NAME.values(), ids=ELEMENTS_BY_NAME)
a_few = settings(max_examples=20)


def proto(dtype, dims, **fields):
    return TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": n} for n in dims]}, **fields)


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    cpu_allocator.clear_statistics()
    return cpu_allocator


@each_type
@a_few
@given(data=st.data(), encoding=st.sampled_from([None, "content", "field"]))
def test_a_round_trip_keeps_every_bit(element, data, encoding):
    array = data.draw(arrays(element))

    wire = Tensor.from_numpy(array).to_proto(encoding).SerializeToString()

    assert bits(Tensor.from_proto(wire)) == bits(array)


@each_type
@a_few
@given(data=st.data())
def test_the_last_value_of_a_short_field_fills_the_rest(element, data):
    stored = data.draw(arrays(element, st.tuples(st.integers(1, 70))))
    count = data.draw(st.integers(1, 300))
    message = Tensor.from_numpy(stored).to_proto("field")
    message.tensor_shape.dim[0].size = count

    assert bits(Tensor.from_proto(message)) == bits(stored.take(range(count), mode="clip"))


@each_type
@pytest.mark.parametrize("surplus", [-1, 0, 1])
def test_long_fields_decode_into_aligned_pooled_memory(element, surplus, counted):
    stored = np.resize(Tensor.from_proto(proto(element.code, [1])).numpy(), LONG_FIELD_VALUES + 1)
    if element.dtype.kind not in "bO":
        stored.view(np.uint8)[:] = np.arange(stored.nbytes) % 251
    count = stored.size - surplus
    message = Tensor.from_numpy(stored).to_proto("field")
    message.tensor_shape.dim[0].size = count
    before = counted.statistics().bytes_in_use

    tensor = Tensor.from_proto(message)

    assert bits(tensor) == bits(stored.take(range(count), mode="clip"))
    assert tensor._bytes().ctypes.data % 64 == 0
    assert counted.statistics().bytes_in_use - before == tensor._bytes().size
    del tensor
    assert counted.statistics().bytes_in_use == before


@each_type
@a_few
@given(data=st.data())
def test_compression_never_changes_a_value(element, data):
    message = data.draw(protos(element))
    before, wire = bits(Tensor.from_proto(message)), message.SerializeToString()

    changed = compress_proto(message)

    assert bits(Tensor.from_proto(message)) == before
    assert changed == (message.SerializeToString() != wire)


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        (proto("DT_FLOAT", [64], tensor_content=b"\0\0\0\x80" * 64), 1),
        (proto("DT_HALF", [64], half_val=[1, 0x8000] + [0] * 62), 3),
        (proto("DT_FLOAT", [64], tensor_content=bytes(256), float_val=[9]), 0),
        (proto("DT_INT8", [64], int_val=range(1, 41)), 0),
    ],
    ids=["negative zeros", "mixed half zeros", "hidden values", "short field to content"],
)
def test_what_tensorflow_would_corrupt_is_compressed_exactly(message, stored):
    before = bits(Tensor.from_proto(message))

    assert compress_proto(message)
    assert bits(Tensor.from_proto(message)) == before
    assert len(message.float_val) + len(message.half_val) + len(message.int_val) == stored


def test_the_thresholds_of_compression_can_be_changed():
    message = proto("DT_FLOAT", [4], float_val=[1, 2, 3, 3])

    assert not compress_proto(message, min_compression_ratio=1)
    assert not compress_proto(message, min_num_elements=4)
    assert compress_proto(message, min_num_elements=4, min_compression_ratio=1.25)
    assert message.float_val == [1, 2, 3]


@pytest.mark.parametrize(
    ("argument", "options", "cause"),
    [
        (b"\x08\x01", {}, "FromString"),
        (proto("DT_FLOAT", [64], tensor_content=b"abcd"), {}, "has 4 bytes"),
        (proto("DT_FLOAT", [-64]), {}, "negative"),
        (proto("DT_FLOAT", [64]), {"min_compression_ratio": 0}, "at least 1"),
        (proto("DT_FLOAT", [64]), {"min_compression_ratio": "2"}, "at least 1"),
        (proto("DT_FLOAT", [64]), {"min_num_elements": None}, "must be a number"),
    ],
)
def test_compression_refuses_bad_input(argument, options, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        compress_proto(argument, **options)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "dtype is not set"),
        (b"\x08\x01\x2a\x7f", "not a serialised TensorProto"),
        (proto(20, []), "number 20 is not a supported dtype"),
        (proto("DT_FLOAT", [2, -1]), r"\[2, -1\]: a size is negative"),
        (proto("DT_FLOAT", [2**62, 2]), "overflows"),
        (proto("DT_FLOAT", [1] * 255), "rank"),
        (proto("DT_FLOAT", [2], tensor_content=b"abcd"), "has 4 bytes.* needs 8"),
        (proto("DT_BOOL", [2], tensor_content=b"\1\2"), "neither 0 nor 1"),
        (proto("DT_STRING", [1], tensor_content=b"\2a"), "lengths"),
        (proto("DT_STRING", [2], tensor_content=b"\0\x80"), "lengths"),
        (proto("DT_STRING", [2], tensor_content=b"\xff" * 9 + b"\1\1"), "lengths"),
        (proto("DT_STRING", [2**40], tensor_content=b"\0"), "lengths"),
        ("dtype: DT_FLOAT", "not str"),
        (TensorShapeProto(), "not TensorShapeProto"),
        (np.ones(3), "not ndarray"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_proto_is_refused_with_its_cause(source, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        Tensor.from_proto(source)


@pytest.mark.parametrize(
    "message",
    [
        proto("DT_FLOAT", [2**38], float_val=[1]),
        proto("DT_COMPLEX128", [2**62]),
        proto("DT_STRING", [2**40]),
        proto("DT_STRING", [2**20], string_val=[b"x" * 2**20]),
    ],
    ids=range(4),
)
def test_a_few_bytes_cannot_claim_a_terabyte(message, counted):
    with pytest.raises(InvalidArgumentError, match="raise max_bytes"):
        Tensor.from_proto(message)

    assert counted.statistics().num_allocs == 0


@pytest.mark.parametrize("fields", [{}, {"tensor_content": bytes(400)}])
def test_the_size_limit_is_exact_and_adjustable(fields):
    message = proto("DT_FLOAT", [100], **fields)

    assert Tensor.from_proto(message, max_bytes=400).shape == (100,)
    assert Tensor.from_proto(message, max_bytes=float("inf")).shape == (100,)
    with pytest.raises(InvalidArgumentError, match="400 bytes, over the limit of 399"):
        Tensor.from_proto(message, max_bytes=399)
    with pytest.raises(InvalidArgumentError, match="max_bytes must be"):
        Tensor.from_proto(message, max_bytes=None)


@pytest.mark.parametrize(
    ("dims", "max_bytes", "cause"),
    [
        ([-1, -LONG_FIELD_VALUES], 1 << 20, "negative"),
        ([1] * 254 + [LONG_FIELD_VALUES], 1 << 20, "rank"),
        ([LONG_FIELD_VALUES], 4 * LONG_FIELD_VALUES - 1, "over the limit"),
    ],
)
def test_a_long_field_that_fills_its_shape_is_still_checked(dims, max_bytes, cause):
    message = proto("DT_FLOAT", dims, float_val=[1] * LONG_FIELD_VALUES)

    with pytest.raises(InvalidArgumentError, match=cause):
        Tensor.from_proto(message, max_bytes=max_bytes)


@pytest.mark.parametrize("dims", [[], [0], [2, LONG_FIELD_VALUES // 2]])
def test_a_long_field_takes_the_declared_shape(dims):
    tensor = Tensor.from_proto(proto("DT_INT32", dims, int_val=range(LONG_FIELD_VALUES)))

    assert tensor.shape == dims
    assert tensor.numpy().ravel().tolist() == list(range(tensor.shape.num_elements))


@settings(max_examples=300)
@given(st.sampled_from(list(ELEMENTS_BY_NAME.values())).flatmap(protos), st.data())
def test_damaged_bytes_give_a_tensor_of_the_declared_shape_or_a_refusal(message, data):
    wire = bytearray(message.SerializeToString())
    start = data.draw(st.integers(0, min(len(wire), 40)))
    wire[start : start + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=4))

    try:
        tensor = Tensor.from_proto(wire, max_bytes=1 << 16)
    except InvalidArgumentError:
        return
    parsed = TensorProto.FromString(bytes(wire))
    parsed.DiscardUnknownFields()
    assert list(tensor.shape) == [dim.size for dim in parsed.tensor_shape.dim]
    assert tensor.to_proto() == Tensor.from_proto(parsed).to_proto()


@pytest.mark.parametrize(
    "unknown",
    [
        b"\x29" + bytes(8),
        b"\xa1\x06\x00\x2a\x04abcd\x00",  # eight bytes that hold what looks like float_val
        b"\xa3\x06\x2a\x04abcd\xa4\x06",
        b"\xa5\x06\x2a\x04\x12\x02",
    ],
)
def test_unknown_fields_are_never_read_as_values(unknown):
    wire = proto("DT_FLOAT", [2]).SerializeToString() + unknown

    assert Tensor.from_proto(wire).numpy().tolist() == [0, 0]


def test_a_tensor_does_not_alias_its_proto():
    message = proto("DT_UINT8", [2], tensor_content=b"ab")

    Tensor.from_proto(message).numpy()[:] = 0

    assert message.tensor_content == b"ab"


def test_any_true_byte_is_written_as_one():
    array = np.array([0, 2], np.uint8).view(np.bool_)

    assert Tensor.from_numpy(array).to_proto().tensor_content == b"\0\1"


def test_numpy_allocates_from_the_pool_only_within_the_call():
    together = threading.Barrier(2, timeout=60)

    def zeros_then_resize():
        together.wait()
        np.full(100, 7)  # leaves a dirty block for the zeros
        array = np.zeros(100, np.int64)
        array[0] = 5
        array.resize(1000, refcheck=False)
        return get_handler_name(array), array.sum()

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run_pooled, [zeros_then_resize] * 2)) == [("flowkernels", 5)] * 2
    assert get_handler_name() == "default_allocator"


def test_wide_integers_in_a_long_field_wrap_with_pure_python_protobuf_too():
    program = (
        "import sys; from flowkernels import Tensor\n"
        "print(set(Tensor.from_proto(sys.stdin.buffer.read()).numpy().tolist()))"
    )
    message = proto("DT_INT8", [LONG_FIELD_VALUES], int_val=[300] * LONG_FIELD_VALUES)

    result = subprocess.run(
        [sys.executable, "-c", program],
        input=message.SerializeToString(),
        env={**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
        capture_output=True,
    )

    assert result.stdout.strip() == b"{44}", result.stderr
