"""Our codec against TensorFlow's, in one process. Its C++ is reached through two ops."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError, Tensor, compress_proto, protos
from tests.flowkernels import generated_tensors as generated
from tests.flowkernels.generated_tensors import ELEMENTS_BY_NAME, bits

tf = pytest.importorskip("tensorflow", reason="needs TensorFlow: run `nox -s oracle`")
TheirProto = type(tf.make_tensor_proto(0))

each_type = pytest.mark.parametrize("element", ELEMENTS_BY_NAME.values(), ids=ELEMENTS_BY_NAME)


def parse_in_cpp(wire, element):
    """`Tensor::FromProto`."""
    parsed = tf.io.parse_tensor(wire, tf.as_dtype(element.code))
    if element.dtype == object:
        return np.array(parsed.numpy(), object)
    return np.asarray(parsed.numpy()).view(element.dtype)


def serialize_in_cpp(array, element):
    """`Tensor::AsProtoField` for strings, and `AsProtoTensorContent` for the rest."""
    if element.dtype.names:  # the op has no kernel for some of these; they differ only in dtype
        array = array.view(element.value_dtype)
    message = TheirProto.FromString(tf.io.serialize_tensor(tf.convert_to_tensor(array)).numpy())
    message.dtype = element.code
    return message.SerializeToString()


@each_type
@given(data=st.data(), encoding=st.sampled_from(["content", "field"]), compress=st.booleans())
def test_tensorflow_reads_what_we_write(element, data, encoding, compress):
    array = data.draw(generated.arrays(element))
    message = Tensor.from_numpy(array).to_proto(encoding)
    if compress:
        compress_proto(message)

    assert bits(parse_in_cpp(message.SerializeToString(), element)) == bits(array)


@each_type
@given(data=st.data())
def test_we_read_and_write_the_bytes_that_tensorflow_writes(element, data):
    array = data.draw(generated.arrays(element))

    wire = serialize_in_cpp(array, element)

    assert bits(Tensor.from_proto(wire)) == bits(array)
    assert Tensor.from_numpy(array).to_proto().SerializeToString() == wire


@each_type
@given(data=st.data())
def test_its_message_class_decodes_and_compresses_as_ours_does(element, data):
    ours = data.draw(generated.protos(element))
    wire = ours.SerializeToString()
    theirs = TheirProto.FromString(wire)

    assert bits(Tensor.from_proto(theirs)) == bits(parse_in_cpp(wire, element))
    assert compress_proto(theirs) == compress_proto(ours)
    assert theirs.SerializeToString() == ours.SerializeToString()


@each_type
def test_its_python_functions_agree_on_the_numpy_dtype(element):
    array = np.array([b"a", b""], object) if element.dtype == object else np.ones(2, element.dtype)

    message = tf.make_tensor_proto(array, tf.as_dtype(element.code))

    assert bits(Tensor.from_proto(message)) == bits(tf.make_ndarray(message)) == bits(array)


@settings(max_examples=500)
@given(
    element=st.sampled_from(list(ELEMENTS_BY_NAME.values())),
    dims=st.lists(st.integers(-1, 3), max_size=3),
    unknown_rank=st.booleans(),
    content=st.lists(st.sampled_from([0, 1, 2, 0x80]), max_size=8).map(bytes),
    integers=st.lists(st.integers(-(2**31), 2**31 - 1), max_size=3),
)
def test_both_accept_and_refuse_the_same_protos(element, dims, unknown_rank, content, integers):
    wire = TheirProto(
        dtype=element.code,
        tensor_shape={"dim": [{"size": size} for size in dims], "unknown_rank": unknown_rank},
        tensor_content=content,
        int_val=integers,
        half_val=integers,
        scomplex_val=integers,
    ).SerializeToString()

    try:
        expected = parse_in_cpp(wire, element)
    except tf.errors.InvalidArgumentError:
        with pytest.raises(InvalidArgumentError):
            Tensor.from_proto(wire)
    else:
        assert bits(Tensor.from_proto(wire)) == bits(expected)


def test_dlpack_carries_tensors_both_ways():
    ours = Tensor(np.float32, [2, 3])
    ours.numpy()[:] = 7

    theirs = tf.experimental.dlpack.from_dlpack(ours.__dlpack__())

    assert theirs.numpy().tolist() == [[7] * 3] * 2
    assert Tensor.from_dlpack(theirs).shares_buffer_with(ours)


def fields_of(message_type):
    yield from message_type.fields
    for nested in message_type.nested_types:
        yield from fields_of(nested)


@pytest.mark.parametrize("name", [name for name in protos.__all__ if name != "DataType"])
def test_every_field_of_ours_is_a_field_of_tensorflows(name):
    def describe(message_type):
        return {
            (field.full_name.partition(".")[2], field.number, field.type, field.is_packed)
            for field in fields_of(message_type)
        }

    theirs = TheirProto.DESCRIPTOR.file.pool.FindMessageTypeByName(f"tensorflow.{name}")

    assert describe(getattr(protos, name).DESCRIPTOR) <= describe(theirs)
