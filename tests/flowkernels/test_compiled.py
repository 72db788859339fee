import numba
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError, Tensor, TensorShape
from flowkernels.allocator import Allocator
from flowkernels.compiled import from_proto, host_scalar, move

SIZES = st.integers(0, 3) | st.sampled_from([65535, 65536, 2**32 - 1, 2**32, 2**62, -1])


@numba.njit
def build_shape(dims):
    shape = TensorShape(dims)
    return shape, shape.rank, shape.num_elements, shape[-1] if shape.rank else 0


@numba.njit
def identity(value):
    return value


@pytest.fixture
def pool():
    allocator = Allocator()
    allocator.collects_statistics = True
    return allocator


@given(st.lists(SIZES, max_size=8))
@example([0, 65535, 65535, 65535, 65535, 65535])
@example([0, 2**32 - 1, 2**32 - 1])
@example([1] * 253 + [7])
@example([1] * 255)
@example([2**62, 2])
def test_compiled_shapes_agree_with_python_ones(dims):
    try:
        expected = TensorShape(dims)
    except InvalidArgumentError as error:
        with pytest.raises(InvalidArgumentError, match=str(error).split(": ")[-1]):
            build_shape(np.array(dims, np.int64))
    else:
        last = dims[-1] if dims else 0
        assert build_shape(np.array(dims, np.int64)) == (
            dims,
            len(dims),
            expected.num_elements,
            last,
        )


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float16).reshape(2, 3),
        np.array([b"a\0", b""], object),
        np.ones((1,) * 9),
        np.frombuffer(b"read only", np.uint8),
    ],
)
def test_a_tensor_crosses_both_ways_without_a_copy(array):
    tensor = Tensor.from_numpy(array)

    returned = identity(tensor)

    assert returned.shares_buffer_with(tensor)
    assert returned.numpy().flags.writeable == array.flags.writeable
    np.testing.assert_array_equal(returned.numpy(), array, strict=True)


def test_crossing_leaks_no_buffer(pool):
    returned = identity(Tensor(np.float32, [10, 20], pool))
    assert pool.statistics().bytes_in_use == 800

    del returned

    assert pool.statistics().bytes_in_use == 0


def test_copies_share_and_moves_empty_the_source(pool):
    @numba.njit
    def copy_and_move(handle):
        source = Tensor(np.int32, TensorShape((2, 3)), handle)
        copy = source
        copy.flat(np.int32)[:] = 7
        target, source = move(source)
        return target, source, copy.shares_buffer_with(target), copy.shares_buffer_with(source)

    target, source, *sharing = copy_and_move(pool.handle)

    assert sharing == [True, False]
    assert target.numpy().tolist() == [[7] * 3] * 2
    assert (source.numpy().dtype, source.numpy().shape) == (np.float32, (0,))
    assert pool.statistics()[:2] == (1, 24)


@pytest.mark.parametrize("value", [37.0, np.int8(-3), True])
def test_a_host_scalar_keeps_its_value_and_type(value):
    tensor = numba.njit(lambda value: host_scalar(value))(value)

    np.testing.assert_array_equal(tensor.numpy(), np.array(value), strict=True)


@numba.njit(nogil=True)
def decode(wire, max_bytes):
    return from_proto(wire, max_bytes=max_bytes)


@pytest.mark.parametrize("unknown_field", [b"", b"\xf8\x07\x01"], ids=["usual", "through protobuf"])
def test_compiled_code_decodes_and_refuses_what_python_does(unknown_field):
    wire = Tensor.from_numpy(np.int16([[1, -2]])).to_proto().SerializeToString() + unknown_field

    assert decode(wire, 4).numpy().tolist() == [[1, -2]]
    for limit, cause in [(3, "over the limit of 3"), (-1, "must be a number of bytes")]:
        with pytest.raises(InvalidArgumentError, match=cause):
            decode(wire, limit)
    with pytest.raises(InvalidArgumentError, match="cut short"):
        decode(wire[:-1], 4)


def test_strings_are_read_by_index_within_bounds():
    string_at = numba.njit(lambda tensor, index: tensor.string_at(index))
    tensor = Tensor.from_numpy([b"foo", b"", b"bar\0"])

    assert [bytes(string_at(tensor, index)) for index in range(3)] == [b"foo", b"", b"bar\0"]
    with pytest.raises(IndexError):
        string_at(tensor, 3)
    with pytest.raises(InvalidArgumentError, match="does not hold strings"):
        string_at(Tensor.scalar(1.0), 0)


def test_elements_are_not_read_as_another_dtype():
    with pytest.raises(InvalidArgumentError, match="another dtype"):
        numba.njit(lambda tensor: tensor.flat(np.int64)[0])(Tensor.scalar(1.0))


@pytest.mark.parametrize("sizes", [[2**64 - 1] * 2, [0, 2**63], [2**64 - 1]])
def test_unsigned_sizes_beyond_int64_are_refused(sizes):
    with pytest.raises(InvalidArgumentError, match="overflows"):
        build_shape(np.array(sizes, np.uint64))


def test_a_shape_made_from_a_list_leaves_the_list_alive():
    dims = numba.typed.List([2, 3])
    references = dims._opaque.refcount

    assert build_shape(dims) == ([2, 3], 2, 6, 3)
    assert dims._opaque.refcount == references
    assert numba.njit(lambda: TensorShape([10, 20]))() == [10, 20]


def test_compiled_code_cannot_make_strings_with_uninitialised_offsets():
    text = np.dtype("S8")

    with pytest.raises(numba.TypingError, match="No implementation"):
        numba.njit(lambda shape: Tensor(text, shape))(TensorShape([2]))
