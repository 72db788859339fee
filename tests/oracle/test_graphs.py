"""TensorFlow and the runtime run the same graphs, and must give the same bytes or both refuse."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.graph import lower_while_loops

tf = pytest.importorskip("tensorflow", reason="needs TensorFlow: run `nox -s oracle`")
v1, raw = tf.compat.v1, tf.raw_ops

NUMBERS = [np.float32, np.float64, np.int32, np.int64]
ALL = [*NUMBERS, np.bool_, ml_dtypes.bfloat16]
REFUSED = "refused"


def described(arrays):
    return [(each.dtype, each.shape, each.tobytes()) for each in map(np.asarray, arrays)]


def theirs(graph_def, fetches, feeds):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default():
        tf.import_graph_def(v1.GraphDef.FromString(graph_def.SerializeToString()), name="")
        with v1.Session(config=config) as session:
            try:
                return described(session.run(fetches, feeds))
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
                return REFUSED


def ours(graph, fetches, feeds):
    try:
        return described(Session(graph).run(fetches, feeds))
    except InvalidArgumentError:
        return REFUSED


class RandomProgram:
    """Builds, with TensorFlow's own front end, [2, 2] tensors out of nested loops and branches."""

    def __init__(self, seed, functional):
        self.random, self.functional = np.random.default_rng(seed), functional
        self.dtype = NUMBERS[seed % 4]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def numbers(self, shape):
        return self.random.integers(-3, 4, shape).astype(self.dtype)

    def block(self, values, counters, depth):
        values = list(values)
        for _ in range(self.random.integers(1, 5)):
            kinds = [self.simple] * 2 + ([self.branch, self.loop] if depth else [])
            values += self.pick(kinds)(values, counters, depth - 1)
        return values

    def simple(self, values, counters, depth):
        x, y = self.pick(values), self.pick(values)
        small = self.numbers(self.pick([(), (2,), (2, 1), (2, 2)]))
        axis = self.pick([0, 1, -1])
        # Products with a permutation are exact, whatever the order of summation.
        swap = np.array([[0, 1], [1, 0]], self.dtype)
        return [
            self.pick(
                [
                    lambda: raw.Add(x=x, y=y),
                    lambda: raw.AddV2(x=small, y=x),
                    lambda: raw.Mul(x=x, y=small),
                    lambda: raw.Relu(features=x),
                    lambda: raw.MatMul(a=x, b=swap, transpose_a=bool(axis)) + 1,
                    lambda: raw.Select(condition=x <= small, x=x, y=y),
                    lambda: tf.cast(x < y, self.dtype),
                    lambda: x + tf.cast(self.pick(counters), self.dtype),
                    lambda: tf.concat(tf.split(x, 2, axis)[::-1], axis),
                    lambda: tf.identity(y),
                ]
            )()
        ]

    def branch(self, values, counters, depth):
        predicate = self.pick(counters) < int(self.random.integers(4))
        if self.functional:  # tf.cond would emit If
            sides = [self.block(values, counters, depth)[-1] for _ in range(2)]
            return [raw.Select(condition=predicate, x=sides[0], y=sides[1])]
        return [tf.cond(predicate, *[lambda: self.block(values, counters, depth)[-1]] * 2)]

    def loop(self, values, counters, depth):
        limit, width = self.pick(counters), int(self.random.integers(1, 4))

        def body(i, *carried):
            inner = self.block([*values, *carried], [*counters, i], depth)
            return i + 1, inner[-1], *(self.pick(inner) for _ in carried[1:])

        start = [0, *(self.pick(values) for _ in range(width))]
        return list(tf.while_loop(lambda i, *_: i < limit, body, start)[1:])


@pytest.fixture
def _restore_control_flow():
    yield
    v1.enable_control_flow_v2()
    v1.experimental.output_all_intermediates(None)


@pytest.mark.usefixtures("_restore_control_flow")
@pytest.mark.parametrize("functional", [False, True], ids=["switch-merge", "functional"])
@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_gives_tensorflows_bytes(seed, functional):
    (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
    v1.experimental.output_all_intermediates(False)
    program = RandomProgram(seed, functional)
    with tf.Graph().as_default() as built:
        x = v1.placeholder(program.dtype, (2, 2), "x")
        counters = [v1.placeholder(np.int32, (), name) for name in "mn"]
        values = [x, *program.loop([x], counters, 2)]
        fetches = [value.name for value in program.block(values, counters, 3)]
    graph_def = built.as_graph_def()
    graph = Graph.from_graph_def(graph_def)
    lowered = lower_while_loops(graph)

    for m, n in [(0, 2), (3, 1), (2, 3)]:
        feeds = {"x:0": program.numbers((2, 2)), "m:0": m, "n:0": n}
        expected = theirs(graph_def, fetches, feeds)
        assert expected != REFUSED
        assert ours(graph, fetches, feeds) == expected
        assert ours(lowered, fetches, feeds) == expected
    assert theirs(graph.to_graph_def(), fetches, feeds) == expected
    assert theirs(lowered.to_graph_def(), fetches, feeds) == expected


def awkward(dtype):
    """Values at the edges of every dtype, and enough others to reach vectorised code."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind in "ib":
        edges = [0, 1, -1, 2**31 - 1, -(2**31), 2**24 + 1, 2**63 - 1, -(2**63), 2**32]
        return np.concatenate([edges, random.integers(-(2**40), 2**40, 55)]).astype(dtype)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-40, 1e-310, 2.0**31, -(2.0**31), 3e38]
    edges += [2.0**63, 1e300, 0.5, -0.999, 1e-20, 1.00390625, 1.01171875, 1 + 2.0**-8 + 2.0**-30]
    with np.errstate(over="ignore"):
        return np.concatenate([edges, random.normal(0, 1e3, 45)]).astype(dtype)


def assert_same(op, arrays, any_nan=False, **attrs):
    graph = Graph()
    inputs = [graph.placeholder(array.dtype, name=f"in{i}") for i, array in enumerate(arrays)]
    node = graph.add(op, *inputs, name="out", **attrs)
    fetches = [f"out:{port}" for port in range(len(node.outputs))]
    feeds = {f"in{i}:0": array for i, array in enumerate(arrays)}
    sides = [ours(graph, fetches, feeds), theirs(graph.to_graph_def(), fetches, feeds)]
    if any_nan:  # which operand's NaN survives is up to the compiler
        for side in sides:
            array = np.frombuffer(side[0][2], side[0][0]).reshape(side[0][1])
            side[:] = described([np.where(array != array, np.asarray(np.nan, array.dtype), array)])

    assert sides[0] == sides[1]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("op", ["Add", "AddV2", "Mul", "Less", "LessEqual"])
def test_arithmetic_agrees_on_overflow_and_denormals(op, dtype):
    values = awkward(dtype)

    assert_same(op, [values[:, None], values], op == "Mul" and values.dtype.kind == "f")


@pytest.mark.parametrize("dtype", NUMBERS)
def test_relu_agrees_on_zeros_and_nans(dtype):
    assert_same("Relu", [awkward(dtype)])
    assert_same("Relu", [np.full(13, -0.0).astype(dtype)])  # a vector and a scalar tail


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(ALL, 2)))
def test_cast_agrees_between_all_dtypes(source, target, truncate):
    assert_same("Cast", [awkward(source)], DstT=target, Truncate=truncate)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("transpose_a", "transpose_b"), [(False, False), (True, True)])
def test_matmul_agrees_where_sums_are_exact(dtype, transpose_a, transpose_b):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 300, 300)).astype(dtype)

    assert_same("MatMul", [a, b], transpose_a=transpose_a, transpose_b=transpose_b)


SHAPES = [(), (0,), (1,), (2,), (2, 0), (2, 1), (1, 3), (2, 3), (4, 2, 3)]


@pytest.mark.parametrize("second", SHAPES, ids=str)
@pytest.mark.parametrize("first", SHAPES, ids=str)
@pytest.mark.parametrize("op", ["AddV2", "MatMul", "Select", "ConcatV2"])
def test_the_same_shapes_are_accepted(op, first, second):
    x, y = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in (first, second))
    inputs = {"Select": [np.asarray(x % 2 == 0), y, y + 1], "ConcatV2": [x, y, np.int32(-1)]}

    assert_same(op, inputs.get(op, [x, y]))


@pytest.mark.parametrize("shape", [*SHAPES, (4, 16)], ids=str)
@pytest.mark.parametrize(("count", "axis"), [(1, 0), (2, 0), (3, -1), (2, 2)])
def test_split_accepts_the_same_shapes(shape, count, axis):
    whole = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)

    assert_same("Split", [np.int32(axis), whole], num_split=count)


@pytest.mark.parametrize("shape", [(3,), (1 << 16,), (1031, 5), (1_000_003,)])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_a_fused_chain_rounds_and_flushes_as_tensorflows_ops_do(dtype, shape):
    rng, graph = np.random.default_rng(0), Graph()
    scales = [-0.0, 1, 1e-20, 1e-160] if np.dtype(dtype).kind == "f" else [1, 1e8]
    feeds = {
        f"{name}:0": (rng.standard_normal(dims) * rng.choice(scales, dims)).astype(dtype)
        for name, dims in (("x", shape), ("y", shape), ("row", shape[-1:]))
    }
    value, other, row = (graph.placeholder(dtype, name=name[:-2]) for name in feeds)
    for _ in range(3):
        value = graph.add("Relu", value * other + other) * row
    graph.add("Relu", value, name="out")

    assert ours(graph, ["out:0"], feeds) == theirs(graph.to_graph_def(), ["out:0"], feeds)


def test_tensorflow_runs_a_loop_from_the_builder():
    graph = Graph()
    graph.while_loop(lambda i, x: i < 5, lambda i, x: (i + 1, x * 2.0), [0, 1.0], name="loop")

    assert theirs(graph.to_graph_def(), ["loop:1"], {}) == described([np.float32(32)])
