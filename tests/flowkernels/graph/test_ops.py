"""Each op against NumPy, called as a kernel and within a graph."""

import math
import operator
import platform

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels._native import blas
from flowkernels.allocator import cpu_allocator
from flowkernels.graph import OpKernel

BFLOAT16 = ml_dtypes.bfloat16
shapes = hnp.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=5)


def numbers(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).integers(-9, 10, shape)).astype(dtype)


def described(arrays):
    return [(each.dtype, each.shape, each.tobytes()) for each in map(np.asarray, arrays)]


def kernel_of(op, *arrays, **attrs):
    graph = Graph()
    graph.add(op, *(graph.placeholder(array.dtype) for array in arrays), name="it", **attrs)
    return OpKernel(graph.to_graph_def().node[-1])


def assert_gives(expected, op, *arrays, **attrs):
    graph = Graph()
    node = graph.add(op, *arrays, **attrs)

    assert described(Session(graph).run(node.outputs)) == described(expected)
    assert described(kernel_of(op, *arrays, **attrs)(*arrays)) == described(expected)


@pytest.mark.parametrize(
    ("op", "reference", "dtype"),
    [
        ("Add", operator.add, np.float32),
        ("AddV2", operator.add, np.int32),
        ("Mul", operator.mul, np.float64),
        ("Less", operator.lt, np.int64),
        ("LessEqual", operator.le, np.int32),
    ],
)
@given(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=6, min_side=0, max_side=4))
def test_elementwise_ops_broadcast_like_numpy(op, reference, dtype, broadcastable):
    x, y = (numbers(shape, dtype, seed) for seed, shape in enumerate(broadcastable.input_shapes))

    assert_gives([reference(x, y)], op, x, y)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 4, 17, 127, 128, 513]), st.sampled_from("xyb")),
        min_size=1,
        max_size=5,
    ).filter(lambda axes: math.prod(size for size, _ in axes) < 300_000)
)
def test_broadcasts_are_right_across_stretches_and_in_place(axes):
    x_shape, y_shape = ([size if who in side else 1 for size, who in axes] for side in ("xb", "yb"))
    x = np.arange(math.prod(x_shape), dtype=np.int32).reshape(x_shape)
    y = np.arange(math.prod(y_shape), dtype=np.int32).reshape(y_shape) * 300_007
    graph = Graph()
    fresh, reused = graph.constant(x) + y, (graph.constant(x) + 1) + (graph.constant(y) + -1)

    assert described(Session(graph).run([fresh, reused])) == described([x + y] * 2)


@pytest.mark.parametrize(
    "shapes",
    [
        ((1_100_003,), ()),
        ((400_001, 3), (3,)),
        ((70_001, 17), (70_001, 1)),
        ((31, 1, 37), (1_001, 1)),
        ((23, 50_001), (23, 1)),
    ],
    ids=str,
)
def test_ops_that_threads_share_are_right_and_flush_denormals_on_every_thread(shapes):
    x, y = (numbers(shape, np.float64, seed) for seed, shape in enumerate(shapes))
    graph = Graph()
    total, tiny = graph.constant(x) + y, graph.constant(np.full_like(x, 1e-200)) * (y * 1e-120)

    positive, flushed = Session(graph).run([graph.add("Relu", total), tiny])

    assert np.array_equal(positive, np.maximum(x + y, 0))
    assert not flushed.any() or platform.machine() != "x86_64"


@pytest.mark.parametrize(
    ("rows", "widths"),
    [(1, [3_000_001, 0, 7, 500_000]), (3, [700_001, 1, 400_000]), (300_001, [5, 0, 1, 6])],
)
def test_a_large_concat_is_right_across_tiles(rows, widths):
    whole = np.arange(rows * sum(widths), dtype=np.int32).reshape(rows, -1)
    parts = np.split(whole, np.cumsum(widths[:-1]), axis=1)

    assert_gives([whole], "ConcatV2", *parts, np.int32(1))


def test_a_chain_of_elementwise_ops_reuses_one_buffer(monkeypatch):
    graph, x = Graph(), numbers(1 << 12)
    node = graph.constant(x) + 1
    for _ in range(4):
        node = graph.add("Relu", 2 * node + x)
    session = Session(graph)
    expected = x + 1
    for _ in range(4):
        expected = np.maximum(2 * expected + x, 0)
    assert np.array_equal(session.run(node), expected)

    session.run([], targets=node)
    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    cpu_allocator.clear_statistics()
    session.run([], targets=node)
    assert cpu_allocator.statistics().num_allocs == 1


@pytest.mark.parametrize("shape", [(64, 16), (64, *[1] * 20, 16)], ids=["matrix", "long-shape"])
def test_nothing_that_can_still_be_read_is_overwritten(shape):
    graph, x = Graph(), numbers(shape)
    original, fed, constant = x.copy(), graph.placeholder(x.dtype), graph.constant(x.copy())
    shared, cut = fed + 1, fed + 2
    top, bottom = graph.add("Split", 0, cut, num_split=2)
    fetches = [
        shared,
        shared + 1,
        graph.add("Relu", shared),
        constant + 1,
        top + 1,
        cut + 1,
        bottom,
    ]
    expected = [x + 1, x + 2, np.maximum(x + 1, 0), x + 1, x[:32] + 3, x + 3, x[32:] + 2]
    session = Session(graph)

    for _ in range(2):
        assert described(session.run(fetches, {fed: x})) == described(expected)
    kernel_of("Add", x, x)(x, np.float32(1))
    kernel_of("Relu", x)(x)
    assert np.array_equal(x, original)


def test_integers_wrap():
    assert_gives([np.int32(-(2**31))], "Add", np.int32(2**31 - 1), np.int32(1))


def test_relu_keeps_nan():
    features = np.array([-1, 0, 2, np.nan, -np.inf], np.float32)

    assert_gives([np.array([0, 0, 2, np.nan, 0], np.float32)], "Relu", features)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@given(st.tuples(*[st.sampled_from([0, 1, 1, 3, 130, 260])] * 3), st.booleans(), st.booleans())
def test_matmul_multiplies_across_blocks(dtype, sizes, transpose_a, transpose_b):
    a, b = numbers(sizes[:2], dtype), numbers(sizes[1:], dtype, seed=1)
    expected = (np.einsum("ik,kj", a.astype(float), b.astype(float)) + 0).astype(dtype)
    a, b = a.T if transpose_a else a, b.T if transpose_b else b

    assert_gives([expected], "MatMul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def test_matmul_works_without_blas(monkeypatch):
    monkeypatch.setattr(blas, "AVAILABLE", False)
    a, b = numbers((130, 260)), numbers((260, 3), seed=1)

    assert_gives([a @ b], "MatMul", a, b)


@given(shapes, st.integers(1, 4), st.sampled_from([np.bool_, BFLOAT16, np.int64]), st.data())
def test_split_and_concat_undo_each_other(shape, count, dtype, data):
    axis = np.int32(data.draw(st.integers(-len(shape), len(shape) - 1)))
    pieces = [numbers(shape, dtype, seed) for seed in range(count)]
    whole = np.concatenate(pieces, axis)

    assert_gives(pieces, "Split", axis, whole, num_split=count)
    assert_gives([np.concatenate([whole, *pieces], axis)], "ConcatV2", whole, *pieces, axis)


@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((90_003,), 0, 3), ((70, 3003), 1, 3), ((900, 303), 1, 101), ((2, 3 << 14), 1, 3)],
)
def test_split_fills_its_pieces_across_tiles(shape, axis, count):
    whole, graph = np.arange(np.prod(shape), dtype=np.int32).reshape(shape), Graph()

    pieces = Session(graph).run(graph.add("Split", axis, whole, num_split=count).outputs)

    assert np.array_equal(pieces, np.split(whole, count, axis))


def test_a_view_of_a_view_outlives_what_it_was_cut_from():
    graph, x = Graph(), numbers((8, 16))
    half = graph.add("Split", 0, graph.constant(x) + 1, num_split=2)[1]
    quarter = graph.add("Split", 0, half, num_split=2)[1]
    overwriter = graph.constant(x, after=[quarter]) + 100

    assert np.array_equal(Session(graph).run([quarter, overwriter])[0], x[6:] + 1)


@given(shapes, st.sampled_from([0, 1, None]))
def test_select_takes_a_scalar_a_row_flag_or_a_mask(shape, condition_rank):
    condition = np.asarray(numbers(shape[:condition_rank], seed=2) > 0)
    then, otherwise = numbers(shape), numbers(shape, seed=1)
    mask = condition.reshape(condition.shape + (1,) * (len(shape) - condition.ndim))

    assert_gives([np.where(mask, then, otherwise)], "Select", condition, then, otherwise)


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.float32, np.int32), (np.int32, np.bool_), (BFLOAT16, np.int32), (np.int32, np.int32)],
)
def test_cast_converts_like_numpy(source, target):
    x = (numbers(70) / 4).astype(source)

    assert_gives([x.astype(target)], "Cast", x, DstT=target)


def test_a_float_that_does_not_fit_becomes_the_least_integer():
    x = np.array([np.nan, 3e9, -3e9], np.float32)

    assert_gives([np.full(3, -(2**31), np.int32)], "Cast", x, DstT=np.int32)


@pytest.mark.parametrize(
    ("op", "arrays", "attrs", "message"),
    [
        ("Add", [numbers(2), numbers(3)], {}, r"do not broadcast.*\[2\], \[3\]"),
        ("MatMul", [numbers(2), numbers((2, 2))], {}, "must be matrices"),
        ("MatMul", [numbers((2, 3)), numbers((2, 2))], {}, "inner dimensions"),
        ("Split", [numbers(1, np.int32), numbers(4)], {"num_split": 2}, "must be a scalar"),
        ("Split", [np.int32(-2), numbers(4)], {"num_split": 2}, "outside"),
        ("Split", [np.int32(0), numbers(5)], {"num_split": 2}, "does not divide"),
        ("ConcatV2", [numbers((1, 2)), numbers((1, 3)), np.int32(0)], {}, "must agree"),
        ("ConcatV2", [numbers(()), numbers(()), np.int64(0)], {}, "outside"),
        ("Select", [numbers(2) > 0, numbers(2), numbers(3)], {}, "same shape"),
        ("Select", [numbers(3) > 0, numbers((2, 3)), numbers((2, 3))], {}, "the condition"),
    ],
)
def test_wrong_shapes_are_refused_by_name(op, arrays, attrs, message):
    graph = Graph()
    node = graph.add(op, *arrays, name="it", **attrs)

    with pytest.raises(InvalidArgumentError, match=f"node 'it'.*{message}"):
        Session(graph).run(node)
    with pytest.raises(InvalidArgumentError, match=f"node 'it'.*{message}"):
        kernel_of(op, *arrays, **attrs)(*arrays)


def test_an_output_too_large_for_memory_is_refused_by_name():
    tall = np.empty((1 << 40, 0), np.float32)

    with pytest.raises(MemoryError, match="node 'it'"):
        kernel_of("MatMul", tall, tall)(tall, tall.T)


def test_joining_empty_tensors_cannot_overflow_a_size():
    empty = np.empty((0, 1 << 62), bool)

    with pytest.raises(InvalidArgumentError, match=r"'it'.*does not fit in int64"):
        kernel_of("ConcatV2", empty, empty, np.int32(1))(empty, empty, 1)


@pytest.mark.parametrize("value", [[1.0], np.float16([1])])
def test_a_verbose_trace_refuses_what_is_not_a_graphs_array(value):
    with pytest.raises(InvalidArgumentError, match=r"'it'.*needs arrays"):
        kernel_of("Identity", np.float32(1)).trace_string([value], verbose=True)


def test_a_kernel_is_reusable_on_other_shapes():
    cast = kernel_of("Cast", numbers(1, BFLOAT16), DstT=np.int32)

    assert [cast(value)[0].tolist() for value in ([1, 2], 3, [[4]])] == [[1, 2], 3, [[4]]]


def test_input_ranges_follow_the_attributes():
    kernel = kernel_of("ConcatV2", *[numbers(1)] * 3, np.int32(0))

    assert (kernel.input_range("values"), kernel.input_range("axis")) == ((0, 3), (3, 4))
    with pytest.raises(InvalidArgumentError, match="no input 'value'; it has values, axis"):
        kernel.input_range("value")


def test_a_verbose_trace_lists_dtypes_and_shapes():
    inputs = [np.int32(0), numbers((2, 4), np.float64)]
    kernel = kernel_of("Split", *inputs, num_split=2)

    assert kernel.trace_string(inputs) == "it:Split"
    assert kernel.trace_string(inputs, verbose=True) == "it:Split#shape=(int32[];double[2,4])#"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('op: "Conv2D"', "unknown op"),
        ('op: "MatMul"', "'T' is missing"),
        ('op: "Relu" attr { key: "T" value { type: DT_BOOL } }', "must be one of"),
        ('op: "Switch" attr { key: "T" value { type: DT_BOOL } }', "only the executor"),
    ],
)
def test_a_bad_node_def_is_refused_by_name(text, message):
    with pytest.raises(InvalidArgumentError, match=f"node 'it'.*{message}"):
        OpKernel(f'name: "it" {text}')
