"""The copying Splits, against TensorFlow's op and against a plain copy."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from flowkernels import allocator, split
from scripts.versus import (
    Row,
    Timing,
    at_least,
    comparison,
    fastest,
    geometric_mean,
    import_tensorflow,
    race,
    repeat,
    require_same,
    within,
)
from tfports._inputs import patterned
from tfports.split import CASES, SplitCase

_LARGE_BYTES = 100 << 20
_CHECKED_PIECES = 20


@comparison(threads="all")
def against_tensorflow() -> Iterator[Row]:
    timings = []
    for case in CASES:
        if not case.aliases:
            timings.append(_race_tensorflow(case))
            yield Row(f"`{case.name}`", timings[-1], at_least(1))
    work = f"The {len(timings)} copying Splits, geometric mean"
    yield Row(work, geometric_mean(timings, "TensorFlow"), at_least(3))


@comparison(threads=1)
def against_a_copy() -> Iterator[Row]:
    for case in CASES:
        if not case.aliases and case.size_bytes > _LARGE_BYTES:
            source, target = patterned(case.shape, np.float32), allocator.empty(case.shape, "f4")
            timings = race(
                repeat(partial(split, source, case.count_of_pieces, case.axis)),
                {"memcpy": repeat(partial(np.copyto, target, source))},
            )
            yield Row(f"`{case.name}`, one thread", timings["memcpy"], within(1.5))
    allocator.cpu_allocator.trim()


def _race_tensorflow(case: SplitCase) -> Timing:
    """Its side is a session callable that takes the aligned input uncopied and fetches nothing."""
    tf = import_tensorflow().compat.v1
    count, axis = case.count_of_pieces, case.axis
    source = patterned(case.shape, np.float32)
    with tf.Graph().as_default() as graph:
        placeholder = tf.placeholder(tf.float32, name="source")
        tf.raw_ops.Split(axis=axis, value=placeholder, num_split=count, name="split")

    # The executor's own cost shows only beside a small copy.
    executors = ["DEFAULT", "SINGLE_THREADED_EXECUTOR"][: 2 if source.nbytes < 4 << 20 else 1]
    sessions = {name: tf.Session(graph=graph, config=_config(tf, name)) for name in executors}
    indices = range(count - 1, -1, -max(1, count // _CHECKED_PIECES))
    fetch = _callable(sessions["DEFAULT"], fetch=[f"split:{index}" for index in indices])
    ours = split(source, count, axis)
    for index, theirs in zip(indices, fetch(source), strict=True):
        require_same(f"{case.name}, piece {index}", ours[index], theirs)
    del ours

    peers = {
        name: repeat(partial(_callable(session, target=["split"]), source))
        for name, session in sessions.items()
    }
    best = fastest(race(repeat(partial(split, source, count, axis)), peers, seconds=0.3).values())
    return Timing("TensorFlow", best.our_seconds, best.peer_seconds)


def _config(tf: Any, executor: str) -> Any:
    config = tf.ConfigProto(inter_op_parallelism_threads=-1)  # the op runs on the caller's thread
    config.experimental.executor_type = executor
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def _callable(session: Any, **options: list[str]) -> Any:
    protos = importlib.import_module("tensorflow.core.protobuf.config_pb2")
    return session._make_callable_from_options(protos.CallableOptions(feed=["source:0"], **options))
