"""A fused chain gives what its ops give one by one: the same bytes, errors and firings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.allocator import cpu_allocator
from flowkernels.graph import Executor, lower_while_loops
from flowkernels.rendezvous import Rendezvous, create_key, parse_key

EDGES = np.float32([-0.0, -0.0, 0.0, -1.5, 1 / 3, 7, 1e-20, -1e-20, 3e19, 1 + 2**-23])


def operand(rng, shape, dtype=np.float32):
    return np.asarray(
        rng.choice(EDGES if dtype != np.int32 else [-3, 0, 1, 2**30 + 1], shape), dtype
    )


def chain_lengths(executor):
    return sorted(map(len, executor._plan.top._chains.values()))


def as_bytes(array):
    """Which NaN an operation on NaNs gives is unspecified."""
    return array.shape, np.where(np.isnan(array), 99, array).tobytes()


@settings(max_examples=150)
@given(
    dims=st.lists(st.sampled_from([0, 1, 2, 3, 7, 37, 70]), max_size=3) | st.just([2, 40_003]),
    ops=st.lists(st.sampled_from(["AddV2", "Mul", "Relu"]), min_size=2, max_size=35),
    dtype=st.sampled_from([np.float32, np.int32]),
    seed=st.integers(0, 1 << 16),
)
def test_a_chain_has_the_bytes_of_its_ops_whatever_broadcasts(dims, ops, dtype, seed):
    rng, graph = np.random.default_rng(seed), Graph()

    def leaf():
        shape = [size if rng.random() < 0.7 else 1 for size in dims][rng.integers(2) :]
        return graph.constant(operand(rng, shape, dtype))

    value = leaf()
    for op in ops:
        value = graph.add(
            op, *([value] if op == "Relu" else [value, leaf()][:: rng.choice([1, -1])])
        )
    fused, apart = Executor(graph, value), Executor(graph, value, prune=False)

    assert chain_lengths(fused)
    assert not chain_lengths(apart)
    assert as_bytes(fused()[0]) == as_bytes(apart()[0])
    assert fused.repeat(2) == apart.repeat(2)


def test_a_chain_on_several_threads_rounds_each_step_and_needs_one_buffer(monkeypatch):
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    graph = Graph()
    feeds = [graph.placeholder(np.float32), graph.placeholder(np.float32)]
    call = Executor(graph, graph.add("Relu", feeds[0] * feeds[1] + feeds[1]) * 3, feeds)
    call(x[:1], y[:1])
    monkeypatch.setattr(cpu_allocator, "collects_statistics", True)
    cpu_allocator.clear_statistics()

    (result,) = call(x, y)

    assert cpu_allocator.statistics().num_allocs == 1
    assert np.array_equal(result, np.maximum(x * y + y, 0) * 3)


def test_a_result_that_is_fetched_read_twice_or_waited_for_ends_its_chain():
    graph = Graph()
    fetched = graph.constant([1.0, 2.0]) * 2 + 1
    shared = fetched * 2 + 1
    awaited = shared * shared + 1
    last = (awaited + graph.add("Identity", [1.0, 1.0], after=awaited)) * 2
    executor = Executor(graph, [fetched, last])

    assert chain_lengths(executor) == [2, 2, 2, 2]
    assert [each.tolist() for each in executor()] == [[3, 5], [102, 246]]
    order = executor.firing_order().tolist()
    for node in order:
        assert all(order.index(each) < order.index(node) for each, _ in graph.table.inputs(node))


def test_the_middle_of_a_chain_can_be_fed():
    graph = Graph()
    middle = graph.placeholder(np.float32) * 2 + 1

    assert Session(graph, fixed_order=True).run(middle * 3 + 4, {middle: [1]}).tolist() == [7]


@pytest.mark.parametrize("by_control", [False, True])
def test_a_dead_input_anywhere_kills_the_chain(by_control):
    graph = Graph()
    no, yes = graph.add("Switch", 5.0, graph.placeholder(bool, name="taken"))
    gate = {"after": graph.add("Identity", yes)} if by_control else {}
    inner = graph.add("Mul", graph.constant(1.0) + 1, 5.0 if by_control else yes, **gate)
    out = graph.add("Merge", no, inner + 1)

    assert [Session(graph).run(out, {"taken": taken}) for taken in (False, True)] == [5, 11]


def test_a_chain_runs_in_both_forms_of_loop():
    graph = Graph()
    graph.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, (x + i) * 2 + 1), [0, [1]], name="w")

    for form in (graph, lower_while_loops(graph)):
        assert Session(form).run("w:1").tolist() == [23]


@pytest.mark.parametrize("spoiled", range(12))
def test_an_error_names_the_op_that_fails_and_its_own_inputs(spoiled):
    graph = Graph()
    value = graph.constant(np.ones(3, np.float32))
    for step in range(12):
        other = graph.constant(np.ones(4 if step == spoiled else (2, 1), np.float32))
        value = other * graph.add("Relu", value) if step % 5 == 1 else value + other
    messages = []

    for prune in (True, False):
        with pytest.raises(InvalidArgumentError, match="do not broadcast") as raised:
            Executor(graph, value, prune=prune)()
        messages.append(str(raised.value))

    assert messages[0] == messages[1]


def test_an_op_that_fails_does_not_use_up_the_message_of_a_later_one():
    graph, rendezvous, device = Graph(), Rendezvous(), "/job:a/replica:0/task:0/device:CPU:0"
    key = parse_key(create_key(device, 1, device, "x"))
    route = {"send_device": device, "recv_device": device, "tensor_name": "x"}
    received = graph.add("Recv", tensor_type=np.float32, **route)
    result = (graph.constant([1.0, 2.0]) * [1.0, 2.0, 3.0] + received) * 2
    executor = Executor(graph, result, rendezvous=rendezvous)
    rendezvous.send(key, 5.0)

    with pytest.raises(InvalidArgumentError, match="Mul"):
        executor()

    assert chain_lengths(executor) == [2]
    assert rendezvous.recv(key, timeout=0).value == 5


def test_running_out_of_memory_names_the_op_whose_result_is_too_large():
    graph = Graph()
    value = graph.constant(np.ones(1 << 14, np.int32)) + 1
    for rank in range(1, 4):
        other = np.ones((1 << 14, *[1] * rank), np.int32)
        value = graph.add("Mul", value, other, name=f"times{rank}")

    with pytest.raises(MemoryError, match=r"'times\d' \(Mul\)"):
        Session(graph).run(value + 1)
