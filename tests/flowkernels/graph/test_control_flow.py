"""Dead tensors, frames, functional loops and their lowering."""

import operator
import random
import signal
import threading

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.allocator import cpu_allocator
from flowkernels.errors import DeadlineExceededError
from flowkernels.graph import Executor, limits, lower_while_loops

both_forms = pytest.mark.parametrize(
    "form", [lambda graph: graph, lower_while_loops], ids=["functional", "lowered"]
)


def program(seed, depth, values, loop, branch):
    """The same random computation on plain numbers or on nodes. `values[0]` is a small count."""
    choose, values = random.Random(seed), list(values)
    for _ in range(choose.randint(1, 3)):
        x, y, inner = choose.choice(values), choose.choice(values), choose.random()
        kind = choose.choice(["add", "mul", "branch", "loop"][: 4 if depth else 3])
        if kind == "loop":

            def body(i, limit, a, b, inner=inner):
                return i + 1, limit, program(inner, depth - 1, [i, a, b], loop, branch), a

            values.append(loop(lambda i, limit, a, b: i < limit, body, [0, values[0], x, y])[2])
        elif kind == "branch":
            values.append(branch(x < y, x, lambda v: v + 3, lambda v: v * 2))
        else:
            values.append(getattr(operator, kind)(x, y))
    return values[-1] + values[-2]


def plain_loop(cond, body, variables):
    variables = [np.int32(value) for value in variables]
    while cond(*variables):
        variables = body(*variables)
    return variables


def node_loop(cond, body, variables):
    return variables[1].graph.while_loop(cond, body, variables)


def node_branch(predicate, value, then, otherwise):
    if_false, if_true = value.graph.add("Switch", value, predicate)
    return value.graph.add("Merge", then(if_true), otherwise(if_false))


@both_forms
@pytest.mark.parametrize("seed", range(30))
def test_nested_loops_and_branches_compute_what_python_does(form, seed):
    graph = Graph()
    inputs = [graph.placeholder(np.int32, name=name) for name in "nx"]
    out = program(seed, 3, inputs, node_loop, node_branch).name
    session = Session(Graph.from_graph_def(form(graph).to_graph_def()))

    with np.errstate(over="ignore"):
        expected = [
            program(seed, 3, [n, np.int32(-2)], plain_loop, lambda p, v, f, g: (f if p else g)(v))
            for n in np.int32([4, 0, 5])
        ]
    assert [session.run(out, {"n": n, "x": -2}) for n in (4, 0, 5)] == expected


def test_lowering_leaves_no_while_and_does_not_touch_the_original():
    graph = Graph()
    graph.while_loop(
        lambda n: n < 9, lambda n: node_loop(operator.lt, lambda a, b: (b, b), [n, n + 2]), [0]
    )

    lowered = lower_while_loops(graph).to_graph_def()

    assert "While" not in {node.op for node in lowered.node}
    assert not lowered.library.function
    assert graph["while"].op == "While"


@both_forms
def test_a_loop_on_a_branch_not_taken_is_dead(form):
    graph = Graph()
    _, start = graph.add("Switch", 0, graph.placeholder(bool, name="go"))
    graph.while_loop(lambda i: i < 3, lambda i: i + 1, [start], name="loop")
    session = Session(form(graph))

    with pytest.raises(InvalidArgumentError, match=r"'loop:0'.*dead"):
        session.run("loop", {"go": False})
    assert session.run("loop", {"go": True}) == 3


@both_forms
def test_a_number_serves_as_a_condition(form):
    graph = Graph()
    graph.while_loop(lambda i, n: i, lambda i, n: (i + -1, n + 2), [4, 0], name="loop")

    assert Session(form(graph)).run("loop:1") == 8


def test_a_merge_waits_for_control_edges_but_ignores_their_deadness():
    graph = Graph()
    dead, live = graph.add("Switch", 7, True)
    gate = graph.add("Identity", graph.add("Identity", dead))
    merge = graph.add("Merge", dead, live, after=[gate])

    order = Executor(graph, prune=False).firing_order().tolist()

    assert order.index(gate.index) < order.index(merge.index)
    assert Session(graph).run(merge.outputs) == [7, 1]


def switch_merge_loop(graph, limit):
    """Counts to `limit` by hand; gives the Enter, the Merge and the Exit."""
    enter = graph.add("Enter", 0, frame_name="f")
    one, bound = (graph.add("Enter", n, frame_name="f", is_constant=True) for n in (1, limit))
    merge = graph.add("Merge", enter, enter, name="merge")
    done, going = graph.add("Switch", merge, graph.add("LoopCond", merge < bound))
    graph.set_input(merge, 1, graph.add("NextIteration", going + one))
    return enter, merge, graph.add("Exit", done)


def test_a_node_that_gets_only_some_inputs_does_not_disturb_later_iterations():
    graph = Graph()
    enter, merge, result = switch_merge_loop(graph, 5)
    first_only = graph.add("Exit", enter + merge + merge)  # `enter` reaches only iteration 0
    session = Session(graph)

    assert [session.run([result, first_only]) for _ in range(2)] == [[5, 0]] * 2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda graph, merge, result: merge, r"fetch of 'merge:0' is in the top level.*loop 'f'"),
        (lambda graph, merge, result: graph.add("Exit", merge + 1), "only through Enter and Exit"),
        (lambda graph, merge, result: graph.add("Exit", result, name="e"), "'e'.*outside any loop"),
        (lambda graph, merge, result: graph.add("Exit", merge, name="e"), "'e'.*more than one"),
        (
            lambda graph, merge, result: graph.add(
                "Exit", graph.add("Enter", result, frame_name="f"), name="e"
            ),
            "can never run",
        ),
    ],
)
def test_a_malformed_loop_is_refused(misuse, message):
    graph = Graph()
    _, merge, result = switch_merge_loop(graph, 3)
    session = Session(graph)

    with pytest.raises(InvalidArgumentError, match=message):
        session.run(misuse(graph, merge, result))
    assert session.run(result) == 3


@pytest.fixture
def statistics():
    cpu_allocator.collects_statistics = True
    cpu_allocator.clear_statistics()
    yield cpu_allocator.statistics
    cpu_allocator.collects_statistics = False


@both_forms
def test_a_million_iterations_take_no_more_memory_than_ten(form, statistics):
    graph = Graph()
    start = [0, graph.placeholder(np.int32, name="n"), np.zeros(64, np.float32)]
    graph.while_loop(lambda i, n, x: i < n, lambda i, n, x: (i + 1, n, x + 1), start, name="loop")
    session = Session(form(graph))
    session.run("loop:2", {"n": 10})
    peak_bytes = statistics().peak_bytes_in_use

    assert session.run("loop:2", {"n": 1_000_000}).tolist() == [1e6] * 64
    assert statistics().peak_bytes_in_use == peak_bytes


@both_forms
def test_a_failure_inside_a_loop_names_its_node_and_leaks_nothing(form, statistics):
    def body(x, y):
        return x.graph.add("ConcatV2", x.graph.add("Add", x, y, name="sum"), x, 0), y

    graph = Graph()
    graph.while_loop(lambda x, y: True, body, [np.ones(99, np.float32)] * 2, name="loop")
    session = Session(form(graph))
    in_use = statistics().bytes_in_use

    with pytest.raises(InvalidArgumentError, match=r"sum' \(Add\).*\[198\], \[99\]"):
        session.run("loop")
    assert statistics().bytes_in_use <= in_use < statistics().peak_bytes_in_use


def endless(form):
    graph = Graph()
    graph.while_loop(lambda go: go, lambda go: go, [graph.placeholder(bool, name="go")], name="w")
    session = Session(form(graph))
    assert not session.run("w", {"go": False})
    return session


@both_forms
def test_a_timeout_stops_an_endless_loop(form):
    session = endless(form)

    with pytest.raises(DeadlineExceededError):
        session.run("w", {"go": True}, timeout=0.01)
    assert not session.run("w", {"go": False})


@both_forms
def test_another_thread_can_interrupt_an_endless_loop(form, monkeypatch):
    session, running = endless(form), threading.Event()
    finish = Executor._finish  # which the first pause reaches
    monkeypatch.setattr(Executor, "_finish", lambda *given: running.set() or finish(*given))
    presser = threading.Thread(target=lambda: running.wait() and signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser.start()

    with pytest.raises(KeyboardInterrupt):
        session.run("w", {"go": True})
    presser.join()
    signal.signal(signal.SIGINT, previous)
    assert not session.run("w", {"go": False})


def nested(value, depth):
    if not depth:
        return value + 1
    return value.graph.while_loop(
        lambda i: i < 1, lambda i: nested(i, depth - 1), [value], name="w"
    )


@both_forms
def test_loops_nest_up_to_the_limit(form):
    graph = Graph()
    nested(graph.constant(0), limits.MAX_NESTING)

    assert Session(Graph.from_graph_def(form(graph).to_graph_def())).run("w") == 1


def test_deeper_functions_are_refused():
    with pytest.raises(InvalidArgumentError, match="at most 100 deep"):
        nested(Graph().constant(0), 10_000)


def test_deeper_frames_are_refused():
    graph = Graph()
    value = graph.constant(0)
    for _ in range(limits.MAX_NESTING + 1):
        value = graph.add("Enter", value, frame_name="f")

    with pytest.raises(InvalidArgumentError, match="at most 100 deep"):
        Executor(graph, prune=False)
