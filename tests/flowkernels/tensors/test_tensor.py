import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from flowkernels import InvalidArgumentError, Tensor
from flowkernels.allocator import Allocator, cpu_allocator


@pytest.fixture
def pool():
    allocator = Allocator()
    allocator.collects_statistics = True
    return allocator


def test_the_default_tensor_is_empty_float32():
    assert_array_equal(Tensor().numpy(), np.empty(0, np.float32), strict=True)


def test_new_strings_are_empty():
    assert Tensor(bytes, [1, 2]).numpy().tolist() == [[b"", b""]]


def test_the_buffer_lives_until_its_last_tensor_or_array_is_gone(pool):
    tensor = Tensor(np.float32, [10, 20], pool)
    holders = [tensor.copy(), copy.copy(tensor), tensor.numpy()[3], np.from_dlpack(tensor)]
    del tensor
    in_use = []
    while holders:
        holders.pop(0)
        in_use.append(pool.statistics().bytes_in_use)

    assert in_use == [800, 800, 800, 0]
    assert pool.statistics().num_allocs == 1


def test_assigning_shares_the_new_buffer_and_releases_the_old(pool):
    target, source = Tensor(np.float32, [100], pool), Tensor(np.int8, [2, 3], pool)

    target.assign(source)

    assert target.shares_buffer_with(source)
    assert (target.dtype, target.shape, pool.statistics().bytes_in_use) == (np.int8, (2, 3), 6)


def test_moving_leaves_the_source_empty():
    array = np.arange(3)
    source = Tensor.from_numpy(array)

    target = source.move()

    assert np.shares_memory(target.numpy(), array)
    assert (source.dtype, source.shape) == (np.float32, (0,))
    assert not source.shares_buffer_with(target)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (37.0, np.array(37.0)),
        (np.int8(-1), np.array(-1, np.int8)),
        (ml_dtypes.bfloat16(2), np.array(2, ml_dtypes.bfloat16)),
        (b"a\0", np.array(b"a\0", object)),
        ("é", np.array(b"\xc3\xa9", object)),
    ],
)
def test_a_host_scalar_bypasses_the_allocator(value, expected, monkeypatch):
    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    before = cpu_allocator.statistics().num_allocs

    assert_array_equal(Tensor.scalar(value).numpy(), expected, strict=True)
    assert cpu_allocator.statistics().num_allocs == before


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.bool_, np.complex64])
@pytest.mark.parametrize("shape", [(), (2, 3)])
@pytest.mark.parametrize("export", [Tensor.numpy, np.asarray, lambda t: np.asarray(t, copy=False)])
def test_arrays_pass_both_ways_without_a_copy(dtype, shape, export):
    array = np.ones(shape, dtype)

    exported = export(Tensor.from_numpy(array))

    assert np.shares_memory(exported, array)
    assert_array_equal(exported, array, strict=True)


def test_numpy_gets_a_copy_when_it_asks_for_one():
    tensor = Tensor.from_numpy(np.arange(3))

    assert not np.shares_memory(np.array(tensor), tensor.numpy())
    assert np.asarray(tensor, np.float32).dtype == np.float32


def test_a_read_only_array_stays_read_only():
    assert not Tensor.from_numpy(np.frombuffer(b"ab", np.uint8)).numpy().flags.writeable


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6).reshape(2, 3).T,
        np.arange(6)[::-2],
        np.arange(3, dtype=">i8"),
        np.broadcast_to(np.int64(7), (2, 2)),
        np.frombuffer(b"\0" + np.arange(3).tobytes(), np.int64, offset=1),
    ],
)
def test_awkward_layouts_are_copied_into_plain_ones(array):
    result = Tensor.from_numpy(array).numpy()

    assert_array_equal(result, array.astype(np.int64), strict=True)
    assert result.flags.c_contiguous
    assert result.flags.aligned


@pytest.mark.parametrize("dtype", [object, "U", "T"])
def test_text_of_any_dtype_becomes_utf8(dtype):
    tensor = Tensor.from_numpy(np.array([["é", ""], ["a", "bc"]], dtype).T)

    assert tensor.numpy().tolist() == [[b"\xc3\xa9", b"a"], [b"", b"bc"]]


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.bool_, np.complex128])
@pytest.mark.parametrize(
    "carry",
    [lambda a: np.from_dlpack(Tensor.from_numpy(a)), lambda a: Tensor.from_dlpack(a).numpy()],
    ids=["out", "in"],
)
def test_dlpack_shares_memory(dtype, carry):
    array = np.ones((2, 3), dtype)

    result = carry(array)

    assert np.shares_memory(result, array)
    assert_array_equal(result, array, strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, object, [("qint8", "i1")]])
def test_dlpack_refuses_what_it_cannot_carry(dtype):
    with pytest.raises(BufferError, match="DT_"):
        np.from_dlpack(Tensor(dtype, [2]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
@pytest.mark.parametrize("value", [[[1.5, 2.5]], [b"a", b"bc"]])
def test_a_deep_copy_has_its_own_elements(clone, value):
    tensor = Tensor.from_numpy(value)

    cloned = clone(tensor)

    assert cloned.numpy().tolist() == value
    assert not cloned.shares_buffer_with(tensor)


def test_a_rank_beyond_numpys_still_round_trips():
    tensor = Tensor.from_proto(Tensor(np.int8, [1] * 254).to_proto())

    assert tensor.shape.rank == 254
    with pytest.raises(InvalidArgumentError, match="NumPy cannot hold"):
        tensor.numpy()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Tensor("M8[s]", [1]), "cannot hold the dtype"),
        (lambda: Tensor("no such", [1]), "not a NumPy dtype"),
        (lambda: Tensor(np.float32, [1], "cpu"), "expected an Allocator"),
        (lambda: Tensor.from_numpy([[1], [2, 3]]), "cannot make an array"),
        (lambda: Tensor.from_numpy([b"a", 1]), "holds bytes or str, not int"),
        (lambda: Tensor.from_numpy(["\ud800"]), "not valid Unicode"),
        (lambda: Tensor.from_numpy(np.ma.masked_equal([1, 2], 1)), "mask"),
        (lambda: Tensor.from_dlpack([1]), "list has no DLPack"),
        (lambda: Tensor.scalar([1, 2]), "one value"),
        (lambda: Tensor().assign(np.ones(2)), "expected a Tensor"),
        (lambda: Tensor().to_proto("json"), "'content' or 'field'"),
        (lambda: np.asarray(Tensor.scalar("a"), copy=False), "without a copy"),
    ],
)
def test_misuse_names_its_cause(call, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        call()
