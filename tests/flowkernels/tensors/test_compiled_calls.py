"""Compiled code serves the usual calls from Python, and behaves as the Python behind it does."""

import gc
import inspect
import pickle
import random
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError, Tensor, TensorProto, TensorShape
from flowkernels._tensors import codec
from flowkernels.allocator import Allocator, cpu_allocator
from scripts.fuzz_tensor_protos import check, generate
from tests.flowkernels.generated_tensors import ELEMENTS_BY_NAME, arrays, bits

WIRE = Tensor.from_numpy(np.float32([[1, 2]])).to_proto("field").SerializeToString()
SIZES = st.sampled_from([0, 1, 3, 1 << 31, 1 << 62, 1 << 63, 1 << 70, -1, True, 2.0, None])


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (InvalidArgumentError, MemoryError) as error:
        return type(error)


def test_odd_and_damaged_bytes_read_as_protobuf_reads_them():
    rng = random.Random(0)

    outcomes = {check(generate(rng)) for _ in range(3000)}

    assert outcomes == {"parsed by compiled code", "parsed by protobuf", "refused"}


@pytest.mark.parametrize("element", ELEMENTS_BY_NAME.values(), ids=ELEMENTS_BY_NAME)
@settings(max_examples=10)
@given(data=st.data(), encoding=st.sampled_from(["content", "field"]))
def test_whatever_we_write_is_decoded_without_protobuf(element, data, encoding):
    array = data.draw(arrays(element))
    message = Tensor.from_numpy(array).to_proto(encoding)
    wire = message.SerializeToString()
    Tensor.from_proto(wire)  # the first strings load their compiled reader

    with mock.patch("flowkernels._tensors.tensor.decode", side_effect=AssertionError):
        for proto in (wire, bytearray(wire), message):
            assert bits(Tensor.from_proto(proto)) == bits(array)


@pytest.mark.parametrize("encoding", ["content", "field"])
def test_of_long_messages_among_short_ones_only_the_first_is_serialised(encoding):
    array, short = np.arange(50_000, dtype=np.float32), TensorProto.FromString(WIRE)
    long = Tensor.from_numpy(array).to_proto(encoding)
    for _ in range(1000):
        Tensor.from_proto(short)

    with mock.patch("flowkernels._tensors.tensor.decode", wraps=codec.decode) as unserialised:
        tensors = [Tensor.from_proto(message) for message in [long, short] * 3]

    assert [call.args[0] for call in unserialised.call_args_list] == [long, long]
    assert [each.numpy().tolist() for each in tensors] == [array.tolist(), [[1, 2]]] * 3


def test_a_tensor_large_enough_to_decode_without_the_gil_is_whole():
    message = TensorProto(
        dtype="DT_INT16", tensor_shape={"dim": [{"size": 200_001}]}, int_val=[1, 7]
    )

    assert Tensor.from_proto(message.SerializeToString()).numpy().tolist() == [1] + [7] * 200_000


@given(st.lists(SIZES, max_size=4) | st.sampled_from([[1] * 254, [1] * 255]))
def test_a_list_or_tuple_makes_the_same_shape_or_error_as_any_other_iterable(dims):
    def described(sizes):
        shape = TensorShape(sizes)
        return shape.dims, list(map(type, shape.dims)), shape.num_elements

    expected = outcome(described, iter(dims))

    assert outcome(described, dims) == outcome(described, tuple(dims)) == expected


@given(st.lists(SIZES.filter(lambda size: size != 1 << 31), max_size=3))
def test_a_list_makes_the_same_tensor_or_error_as_any_other_iterable(dims):
    def described(sizes):
        tensor = Tensor(np.int16, sizes)
        return tensor.dtype, tensor.shape, tensor._bytes().size

    assert outcome(described, dims) == outcome(described, iter(dims))


def test_arguments_are_taken_by_name_in_any_order():
    pool = Allocator()
    pool.collects_statistics = True

    tensor = Tensor(allocator=pool, shape=TensorShape(dims=[3]), dtype="int16")

    assert (tensor.dtype, tensor.shape, pool.statistics().bytes_in_use) == (np.int16, (3,), 6)


@pytest.mark.parametrize(
    "call",
    [
        lambda: TensorShape([1], [2]),
        lambda: TensorShape([1], dims=[2]),
        lambda: TensorShape(sizes=[1]),
        lambda: Tensor(np.int8, dtype=np.int8),
        lambda: Tensor(np.int8, [1], cpu_allocator, 4),
        lambda: Tensor(dims=[1]),
        lambda: Tensor.from_proto(),
        lambda: Tensor.from_proto(WIRE, 100),
        lambda: Tensor.from_proto(WIRE, limit=100),
    ],
)
def test_a_wrong_argument_list_is_a_type_error(call):
    with pytest.raises(TypeError):
        call()


@pytest.mark.parametrize(
    ("limit", "cause"), [(7, "over the limit"), (-1, "must be"), ("8", "must be")]
)
def test_the_limit_holds_for_bytes(limit, cause):
    assert (
        Tensor.from_proto(WIRE, max_bytes=8).shape
        == Tensor.from_proto(WIRE, max_bytes=1 << 80).shape
    )
    with pytest.raises(InvalidArgumentError, match=cause):
        Tensor.from_proto(WIRE, max_bytes=limit)


def test_a_subclass_gets_instances_of_itself():
    class Named(Tensor):
        def __init__(self, name):
            super().__init__(np.int8, [2])
            self.name = name

    decoded = Named.from_proto(WIRE)
    decoded.name = "decoded"

    assert (type(decoded), decoded.numpy().tolist()) == (Named, [[1, 2]])
    assert list(inspect.signature(Named).parameters) == ["name"]
    assert (Named("made").name, Named("made").shape) == ("made", (2,))


def test_an_instance_of_a_subclass_is_collected_with_its_buffer(monkeypatch):
    class Linked(Tensor):
        pass

    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    gc.collect()
    in_use, references = cpu_allocator.statistics().bytes_in_use, sys.getrefcount(Linked)
    tensor = Linked(np.int8, [5])
    tensor.itself = tensor

    del tensor
    gc.collect()

    assert (cpu_allocator.statistics().bytes_in_use, sys.getrefcount(Linked)) == (
        in_use,
        references,
    )


def test_a_shape_that_the_first_release_pickled_still_loads():
    pickled = (
        b"\x80\x02cflowkernels._tensors.shape\nTensorShape\n"
        b"q\x00)\x81q\x01N}q\x02(X\x05\x00\x00\x00_dimsq\x03K\x02K\x03\x86q\x04X\r\x00\x00\x00_num_el"
        b"ementsq\x05K\x06u\x86q\x06b."
    )

    assert pickle.loads(pickled) == pickle.loads(pickle.dumps(TensorShape([2, 3]))) == (2, 3)


def test_help_still_names_the_arguments():
    def names(function):
        return list(inspect.signature(function).parameters)

    assert names(Tensor) == ["dtype", "shape", "allocator"]
    assert names(TensorShape) == ["dims"]
    assert names(Tensor.from_proto) == ["proto", "max_bytes"]
    assert Tensor.from_proto.__doc__.startswith("Decode our TensorProto")


@pytest.mark.parametrize(
    "call",
    [
        lambda: TensorShape([1000, 2000]),
        lambda: TensorShape([1000, -1]),
        lambda: Tensor(np.float32, [1000], cpu_allocator),
        lambda: Tensor(np.float32, TensorShape([1000])),
        lambda: Tensor(np.float32, [1 << 60]),
        lambda: Tensor(np.float32, [1000, None]),
        lambda: Tensor.from_proto(WIRE),
        lambda: Tensor.from_proto(bytearray(WIRE)),
        lambda: Tensor.from_proto(TensorProto.FromString(WIRE)),
        lambda: Tensor.from_proto(TensorProto()),
        lambda: Tensor.from_proto(None),
        lambda: Tensor.from_proto(b"\x08\x03\x3a\x01\x80"),  # fails after it has allocated
    ],
)
def test_no_call_leaks_an_object_or_a_buffer(call, monkeypatch):
    def held():
        gc.collect()
        return sys.getallocatedblocks(), cpu_allocator.statistics().bytes_in_use

    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    outcome(call)
    blocks, in_use = held()

    for _ in range(1000):
        outcome(call)

    assert held()[0] - blocks < 500
    assert held()[1] == in_use


def test_messages_in_a_row_each_keep_their_own_shape():
    shapes = [(2, 3), (2, 3), (3, 2), (2,), (2, 3), (2, 3, 1), (), (), (0,), (2, 3)]
    wires = [
        Tensor.from_numpy(np.ones(s, np.float32)).to_proto().SerializeToString() for s in shapes
    ]

    tensors = [Tensor.from_proto(wire) for wire in wires]

    assert [tensor.numpy().shape for tensor in tensors] == shapes
    assert [tensor.shape.num_elements for tensor in tensors] == [6, 6, 6, 2, 6, 6, 1, 1, 0, 6]
