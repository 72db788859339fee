"""The allocator, shapes, tensors and FromProto, running the very loops of the ports."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowkernels import Tensor, TensorShape
from flowkernels.allocator import Allocator, empty
from scripts.versus import (
    CppLibrary,
    Loop,
    Row,
    Timing,
    at_least,
    comparison,
    geometric_mean,
    import_tensorflow,
    load_cpp,
    race,
    repeat,
    require,
    require_same,
    within,
)
from tfports import allocation, shapes, tensor_protos, tensors

CPP = "TensorFlow C++"
MAKE_NDARRAY = "tf.make_ndarray"

PROTO_FORMS: dict[str, Callable[[int], Any]] = {
    "plain": lambda n: tensor_protos.field_proto(tensor_protos.all_42(n), compressed=False),
    "compressed": lambda n: tensor_protos.field_proto(tensor_protos.all_42(n), compressed=True),
    "compressed zero": lambda n: tensor_protos.field_proto(
        tensor_protos.one_then_zeros(n), compressed=True
    ),
}


def _library() -> CppLibrary:
    return load_cpp(Path(__file__).with_suffix(".cc"))


def _race_cpp(work: str, ours: Loop, name: str, *arguments: Any) -> Timing:
    """Race a compiled loop, once its time is seen to grow with its iteration count."""
    short, long = (min(timeit.repeat(partial(ours, n), number=1)) for n in (50_000, 500_000))
    require(long > 4 * short, f"{work}: ten times the iterations took {long / short:.1f}× the time")
    return race(ours, {CPP: _library().loop(name, *arguments)}, seconds=0.3)[CPP]


@comparison()
def allocator() -> Iterator[Row]:
    sizes = np.array(allocation.SIZES_BYTES, np.int64)
    for counting in (False, True):
        work = f"Allocate and free, statistics {'on' if counting else 'off'}"
        pool = Allocator()
        pool.collects_statistics = counting
        ours = partial(allocation.allocate_and_free, pool=pool.handle)
        arguments = ("allocate_and_free", sizes, sizes.size, int(counting))
        ours(60)
        counted = _library().call(arguments[0], 60, *arguments[1:])
        require_same(work, pool.statistics().num_allocs, counted)
        yield Row(work, _race_cpp(work, ours, *arguments), at_least(1.5))


@comparison()
def creation() -> Iterator[Row]:
    pool = Allocator()
    matrix = {"shape": tensors.SHAPE, "pool": pool.handle}
    scalar = {"shape": TensorShape(), "pool": pool.handle}
    for work, loop, arguments in (
        ("Tensor create", tensors.create, {"shape": tensors.SHAPE}),
        ("Tensor create, allocator passed in", tensors.create_in, matrix),
        ("Tensor create and copy", tensors.create_and_copy, matrix),
        ("Tensor create and move", tensors.create_and_move, matrix),
        ("Host scalar, through the allocator", tensors.create_scalar_in, scalar),
        ("Host scalar, direct", tensors.create_host_scalar, {}),
    ):
        ours = partial(loop, **arguments)
        require_same(work, int(np.ravel(ours(3))[0]), _library().call(loop.__name__, 3))
        yield Row(work, _race_cpp(work, ours, loop.__name__), at_least(2))


@comparison()
def init_and_assign() -> Iterator[Row]:
    rows = []
    for sizes in shapes.DIMS:
        dims = np.array(sizes, np.int64)
        init = partial(shapes.init_shapes, dims=dims)
        copy = partial(shapes.assign_shapes, shape=TensorShape(sizes))
        for work, ours, count, name in (
            (f"Shape init {list(sizes)}", init, init(3), "init_shapes"),
            (f"Shape assign {list(sizes)}", copy, copy(3).num_elements, "assign_shapes"),
        ):
            require_same(work, count, _library().call(name, 3, dims, dims.size))
            rows.append(Row(work, _race_cpp(work, ours, name, dims, dims.size)))
    first, second = (Tensor(np.float32, tensors.SHAPE) for _ in range(2))
    assign = partial(tensors.assign, first=first, second=second)
    require_same(
        "assign", Tensor.shares_buffer_with(*assign(3)), bool(_library().call("assign", 3))
    )
    rows.append(Row("Tensor assign", _race_cpp("Tensor assign", assign, "assign")))
    yield from sorted(rows, key=lambda row: "assign" in row.work)
    mean = geometric_mean((row.timing for row in rows), CPP)
    yield Row("Shape init and assign, tensor assign: geometric mean", mean, at_least(1))


def _to_numpy(message: Any) -> Any:
    return Tensor.from_proto(message).numpy()


@comparison()
def small_protos() -> Iterator[Row]:
    """Both sides get TensorFlow's own message, and give an array. The worst size is shown."""
    tensorflow = import_tensorflow()
    their_class = type(tensorflow.make_tensor_proto(0))
    for form, make_proto in PROTO_FORMS.items():
        timings = {}
        for count in (size for size in tensor_protos.SIZES if size <= 4096):
            message = their_class.FromString(make_proto(count).SerializeToString())
            ours, theirs = partial(_to_numpy, message), partial(tensorflow.make_ndarray, message)
            require_same(f"FromProto {form}/{count}", ours(), theirs())
            peers = {MAKE_NDARRAY: repeat(theirs)}
            timings[count] = race(repeat(ours), peers, seconds=0.2)[MAKE_NDARRAY]
        count, timing = min(timings.items(), key=lambda item: item[1].speedup)
        yield Row(f"FromProto {form}, worst of 1 to 4,096 (at {count:,})", timing, at_least(5))


@comparison()
def large_protos() -> Iterator[Row]:
    count = 1 << 20
    for form, make_proto in PROTO_FORMS.items():
        work = f"FromProto {form}, 2^20 elements"
        message, theirs = make_proto(count), empty(count, np.float32)
        wire = message.SerializeToString()
        decoded = _library().call("set_proto", wire, len(wire), theirs, theirs.nbytes)
        require(decoded, f"{work}: TensorFlow refuses our message")
        require_same(work, _to_numpy(message), theirs)
        ours = repeat(partial(Tensor.from_proto, message))
        peers = {
            CPP: _library().loop("from_proto"),
            f"{CPP}, reused buffer": _library().loop("from_proto_into", theirs),
        }
        # One at a time: the peers read the same message, and would keep it cached for each other.
        timings = [race(ours, {peer: loop}, seconds=0.7)[peer] for peer, loop in peers.items()]
        yield Row(work, min(timings, key=lambda timing: timing.speedup), within(1.2))
