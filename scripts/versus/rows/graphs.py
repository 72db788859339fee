"""The dataflow runtime beside TensorFlow's sessions, both called from Python on the same GraphDef.

TensorFlow gets every core, no graph optimisation, and the fastest of its executor settings.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from flowkernels.graph import Executor, Graph, Session, lower_while_loops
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
    require,
    require_same,
    within,
)
from tfports.executor import const_identity_graph, no_op_graph, random_control_edges
from tfports.sessions import FEED_COUNTS, identity_pairs
from tfports.while_loops import LIMITS_AND_WIDTHS, counting_loop

_SINGLE_THREADED = "single-threaded executor"


def _sessions(graph: Graph, with_switches: bool = False) -> dict[str, Any]:
    """A TensorFlow session for each executor setting that can run the graph."""
    v1 = import_tensorflow().compat.v1
    with v1.Graph().as_default() as imported:
        graph_def = v1.GraphDef.FromString(graph.to_graph_def().SerializeToString())
        v1.import_graph_def(graph_def, name="")
    sessions = {}
    for setting in ("default pool", "no inter-op pool", _SINGLE_THREADED)[: 3 - with_switches]:
        config = v1.ConfigProto(inter_op_parallelism_threads=0 if "default" in setting else -1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        if setting == _SINGLE_THREADED:
            config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
        sessions[setting] = v1.Session(graph=imported, config=config)
    return sessions


def _race_callables(
    graph: Graph,
    sessions: dict[str, Any],
    fetches: Sequence[str] = (),
    feeds: Sequence[str] = (),
    targets: Sequence[str] = (),
) -> Timing:
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    values = [np.array(37, np.float32)] * len(feeds)
    ours = functools.partial(Session(graph).make_callable(fetches, feeds, targets), *values)
    options = CallableOptions(feed=feeds, fetch=fetches, target=targets)
    return _race(
        ours,
        {
            f"TensorFlow callable, {setting}": functools.partial(
                session._make_callable_from_options(options), *values
            )
            for setting, session in sessions.items()
        },
    )


def _race(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]]) -> Timing:
    for name, peer in peers.items():
        require_same(name, ours(), peer())
    loops = {name: repeat(peer) for name, peer in peers.items()}
    return fastest(race(repeat(ours), loops, seconds=0.3).values())


def _per_node(work: str, graph: Graph, sinks: Any) -> Row:
    """A last node joins the sinks, so that neither session prunes anything."""
    graph.add_control_edges(sinks, graph.add("NoOp", name="join").index)
    v1, sessions = import_tensorflow().compat.v1, _sessions(graph)
    metadata = v1.RunMetadata()
    sessions["default pool"].run(
        "join", options=v1.RunOptions(output_partition_graphs=True), run_metadata=metadata
    )
    require(len(metadata.partition_graphs[0].node) == len(graph), "TensorFlow dropped nodes")
    require(Executor(graph, targets=["join"]).repeat(1) == len(graph), "we dropped nodes")
    timing = _race_callables(graph, sessions, targets=["join"])
    return Row(f"{work}, per node of {len(graph):,}", timing.per(len(graph)), at_least(3))


def _no_ops(width: int, depth: int) -> Row:
    count, sources, targets = random_control_edges(width, depth)
    sinks = np.setdiff1d(np.arange(count), sources)
    return _per_node(f"No-op graph {width}/{depth}", no_op_graph(count, sources, targets), sinks)


@comparison(threads="all")
def small_graphs() -> Iterator[Row]:
    for width, depth in ((16, 110), (16, 1024), (1024, 16)):
        yield _no_ops(width, depth)
    for width, fan_out in ((500, 1), (10, 100), (100, 100)):
        yield _per_node(f"Const/identity {width}/{fan_out}", *const_identity_graph(width, fan_out))


@comparison(threads="all")
def large_graph() -> Iterator[Row]:
    yield _no_ops(32, 8192)


@comparison(threads=1)
def scaling() -> Iterator[Row]:
    """Ten times the largest port, beside that port."""
    large, small = (random_control_edges(1024, depth) for depth in (10_400, 1024))

    def prepare(recipe: Any) -> Executor:
        return Executor(no_op_graph(*recipe), prune=False)

    peer = f"ours on {small[0]:,} nodes"
    for work, ours, theirs, rounds in (
        ("Run", prepare(large).repeat, prepare(small).repeat, 7),
        ("Build and plan", repeat(lambda: prepare(large)), repeat(lambda: prepare(small)), 3),
    ):
        timing = race(ours, {peer: theirs}, min_rounds=rounds)[peer]
        per_node = Timing(peer, timing.our_seconds / large[0], timing.peer_seconds / small[0])
        yield Row(f"{work} {large[0]:,} no-ops, per node", per_node, within(1.5))


def _loops(family: str, lowered: bool) -> Iterator[Row]:
    timings = []
    for limit, width in LIMITS_AND_WIDTHS:
        graph = counting_loop(limit, width)
        graph = lower_while_loops(graph) if lowered else graph
        timings.append(_race_callables(graph, _sessions(graph, lowered), ["out:0"]))
        yield Row(f"{family} loop {limit}/{width}", timings[-1], at_least(1))
    mean = geometric_mean(timings, "TensorFlow callable, fastest setting")
    yield Row(f"{family} loops, geometric mean", mean, at_least(5))


@comparison(threads="all")
def lowered_loops() -> Iterator[Row]:
    yield from _loops("Lowered", lowered=True)


@comparison(threads="all")
def functional_loops() -> Iterator[Row]:
    yield from _loops("Functional", lowered=False)


@comparison(threads="all")
def feed_and_fetch() -> Iterator[Row]:
    for count in FEED_COUNTS:
        graph, feeds, fetches = identity_pairs(count)
        sessions, feed_dict = _sessions(graph), dict.fromkeys(feeds, np.array(37, np.float32))
        peers: dict[str, Callable[[], Any]] = {
            f"TensorFlow Session.run, {setting}": functools.partial(session.run, fetches, feed_dict)
            for setting, session in sessions.items()
        }
        by_name = _race(functools.partial(Session(graph).run, fetches, feed_dict), peers)
        yield Row(f"Feed and fetch {count}, by name", by_name, at_least(10))
        bound = _race_callables(graph, sessions, fetches, feeds)
        yield Row(f"Feed and fetch {count}, callable", bound, at_least(2))
