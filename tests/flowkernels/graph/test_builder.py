"""Building graphs, one node at a time and in bulk, and reading and writing GraphDefs."""

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.graph import Executor, graph_def, limits, lower_while_loops
from flowkernels.protos import GraphDef

INT = 'attr { key: "T" value { type: DT_INT32 } }'


def loop_graph():
    graph = Graph()
    graph.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, 2 * x), [0, [1.0, 2.0]], name="loop")
    return graph


def test_plain_values_take_the_dtype_of_the_node_beside_them():
    graph = Graph()
    x = graph.placeholder(np.float64)

    assert [node.dtype for node in (1 + x, np.ones(2, np.int32) * x, x > 1)] == ["f8", "f8", "?"]
    assert [graph.constant(value).dtype for value in (1, 1.0, 2**40)] == ["i4", "f4", "i8"]


def test_nodes_added_in_bulk_have_names_and_inputs():
    graph = Graph()
    constants = [graph.constant(value).index for value in (1, 2, 3)]
    sums = graph.add_many("AddV2", constants, constants[2], name="sum")
    imported = Graph.from_graph_def(graph.to_graph_def())

    assert [graph[index].name for index in sums] == ["sum/0", "sum/1", "sum/2"]
    assert Session(graph).run(["sum/0", "sum/2:0"]) == [4, 6]
    assert Session(imported).run("sum/1") == 5


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19))), st.permutations(range(20)))
def test_every_node_fires_once_after_its_predecessors(pairs, labels):
    edges = [(labels[min(pair)], labels[max(pair)]) for pair in pairs if pair[0] != pair[1]]
    graph = Graph()
    graph.add_many("NoOp", count=20)
    graph.add_control_edges([source for source, _ in edges], [target for _, target in edges])

    order = Executor(graph, prune=False).firing_order().tolist()

    assert sorted(order) == list(range(20))
    assert all(order.index(source) < order.index(target) for source, target in edges)


def test_a_long_chain_needs_no_recursion():
    graph = Graph()
    chain = graph.add_many("NoOp", count=200_000)
    graph.add_control_edges(chain[1:], chain[:-1])

    assert Executor(graph, targets=[graph[0]]).repeat(2) == 400_000


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.add("Tanh", g["x"], name="it"), "'it'.*unknown op 'Tanh'"),
        (lambda g: g.add("Relu", name="it"), "'it'.*takes 1 inputs, not 0"),
        (lambda g: g.add("Relu", g["x"], alpha=1), "no attribute 'alpha'"),
        (lambda g: g.add("Add", g["x"], g["flag"], name="it"), "'it'.*'flag:0' is bool"),
        (lambda g: g.add("Relu", g["flag"]), "must be one of float32"),
        (lambda g: g.add("Split", 0, g["x"], num_split=0), "at least 1"),
        (lambda g: g.add("Split", 0, g["x"], num_split=1 << 40), "past the limit"),
        (lambda g: g.add("Enter", g["x"], frame_name="f", parallel_iterations=1 << 63), "int64"),
        (lambda g: g.placeholder(np.int32, [1 << 63]), "too large"),
        (lambda g: g.constant(np.ma.array([1], mask=True)), "mask would be lost"),
        (lambda g: g.add("NoOp", name="x"), "already taken"),
        (lambda g: g.add("NoOp", name="many/1"), "already taken"),
        (lambda g: g.add("NoOp", name="a b"), "only letters"),
        (lambda g: g.placeholder(np.complex64, name="it"), "'it'.*not supported"),
        (lambda g: g.placeholder(None, name="it"), "'it'.*not supported"),
        (lambda g: g.constant("text", name="it"), "'it'.*not supported"),
        (lambda g: g.add_many("Identity", [0, 1]), "'flag:0' is bool"),
        (lambda g: g.add_many("Identity", [0, 99]), "from 0 to 3"),
        (lambda g: g.add_many("Add", [0, 0], [0, 0, 0]), "do not broadcast"),
        (lambda g: g.add_many("NoOp", count=limits.MAX_NODES), "at most 50,000,000 nodes"),
        (lambda g: g.add_control_edges([g["x"]], [1]), "node indices"),
        (lambda g: g.while_loop(lambda x: x < g["x"], abs, [g["x"]]), "another graph"),
        (lambda g: g.while_loop(lambda x: x < 1, lambda x: x < 1, [g["x"]]), r"returns \(bool\)"),
    ],
)
def test_a_mistake_is_refused_and_adds_no_node_of_its_own(mistake, message):
    graph = Graph()
    graph.placeholder(np.int32, name="x")
    graph.placeholder(bool, name="flag")
    graph.add_many("NoOp", count=2, name="many")

    with pytest.raises(InvalidArgumentError, match=message):
        mistake(graph)
    assert {graph[index].op for index in range(4, len(graph))} <= {"Const"}


def test_a_cycle_made_in_bulk_is_refused_when_planned():
    graph = Graph()
    graph.add_many("NoOp", count=3, name="n")
    graph.add_control_edges([1, 2, 2], [2, 1, 0])

    with pytest.raises(InvalidArgumentError, match=r"'n/[12]'.*cycle"):
        Session(graph).run("n/0")


@pytest.mark.parametrize(
    "saved",
    [
        lambda message: message,
        lambda message: message.SerializeToString(),
        str,
        lambda message: str(message).encode(),
        lambda message: str(message).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda message: str(message).encode("utf-16"),
        lambda message: f"# exported\ndebug_info {{ files: 'a.py' }}\n{message}",
    ],
)
def test_a_graph_survives_every_form_of_graph_def(saved):
    message = loop_graph().to_graph_def()

    graph = Graph.from_graph_def(saved(message))

    assert graph.to_graph_def() == message
    assert Session(graph).run("loop:1").tolist() == [8, 16]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('node { name: "a" op: "Tanh" }', r"unknown op 'Tanh' \(node 'a'\)"),
        ('node { name: "a" op: "Relu" attr { key: "T" value { type: DT_HALF } } }', "'a'.*DT_HALF"),
        ('node { name: "a" op: "Relu" attr { key: "T" value { i: 3 } } }', "'a'.*field 'type'"),
        (f'node {{ name: "a" op: "Relu" input: "b" {INT} }}', "'a'.*no node called 'b'"),
        (f'node {{ name: "a" op: "Relu" input: "a:1" {INT} }}', "'a'.*has 1 outputs"),
        (f'node {{ name: "a" op: "Relu" {INT} }}', "'a'.*takes 1 inputs, not 0"),
        (f'node {{ name: "a" op: "Relu" input: "a" {INT} }}', "'a'.*cycle"),
        ('node { name: "a" op: "NoOp" input: "^b" }', "'a'.*no node called 'b'"),
        ('node { name: "a" op: "NoOp" } ' * 2, "'a'.*already taken"),
        (
            'node { name: "a" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32 '
            "tensor_shape { dim { size: 2000000000 } } int_val: 1 } } } }",
            "'a'.*at most 4 GiB",
        ),
        *(
            (f'node {{ name: "a" op: "Relu" {INT.replace("DT_INT32", name)} }}', f"'a'.*{name}")
            for name in ("DT_RESOURCE", "DT_FLOAT_REF", "DT_NONSENSE")
        ),
        (b"\x08\x01\x12\x00", "SavedModel"),
        ("node {", "not a GraphDef"),
        ("model.pb", "not a GraphDef"),
        ("x { " * 100_000, "not a GraphDef"),
        (b"\x0a\x7f\x12", "not a whole GraphDef"),
        (None, "not NoneType"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_graph_def_is_refused(source, message):
    with pytest.raises(InvalidArgumentError, match=message):
        Graph.from_graph_def(source)


def calling_itself(message):
    body = message.library.function[1]
    body.node_def.append(message.node[-1])
    body.node_def[-1].input[:] = ["arg0", "arg1"]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda message: message.ClearField("library"), "no function 'loop_cond'"),
        (lambda message: message.library.function[0].ret.clear(), "nothing is returned"),
        (lambda message: message.library.function[0].ret.update(result0="Less:y:0"), "no output"),
        (calling_itself, "'loop_body' calls itself"),
    ],
)
def test_a_bad_function_is_refused(damage, problem):
    message = loop_graph().to_graph_def()
    damage(message)

    with pytest.raises(InvalidArgumentError, match=f"node 'loop'.*{problem}"):
        Graph.from_graph_def(message)


def test_an_unused_function_may_hold_any_op():
    message = loop_graph().to_graph_def()
    message.library.function.add().node_def.add(name="a", op="Tanh")

    assert Session(Graph.from_graph_def(message)).run("loop") == 3


def test_text_may_name_any_dtype_where_nothing_reads_it():
    text = """# it's DT_VARIANT
        node { name: "DT_VARIANT" op: "NoOp" device: 'a\\' DT_VARIANT'
               attr { key: "_handle_dtypes" value { list { type: [DT_RESOURCE, DT_INT4] } } } }
        library { function { signature { input_arg { name: "v" type: DT_RESOURCE } } } }"""

    (node,) = Graph.from_graph_def(text).to_graph_def().node

    assert (node.name, node.device) == ("DT_VARIANT", "a' DT_VARIANT")


@given(st.lists(st.sampled_from([r"\\", r"\"", r"\x5.", r"\1.", "x5", "7", "u0041", "€"])))
def test_escapes_in_text_mean_what_they_do_to_protobuf(pieces):
    text = 'node { attr { key: "k" value { s: "' + "".join(pieces) + '" } } }'

    assert graph_def.parse(text) == text_format.Parse(text, GraphDef())


def test_a_constant_of_backslashes_reaches_the_text_parser_as_no_run_that_stalls_it(monkeypatch):
    graph, backslashes, parse = Graph(), np.full(1000, 0x5C5C5C5C, np.int32), text_format.Parse
    graph.constant(backslashes, name="c")

    def checked_parse(text, *arguments, **options):
        assert "\\" * 2 not in text
        return parse(text, *arguments, **options)

    monkeypatch.setattr(text_format, "Parse", checked_parse)
    imported = Graph.from_graph_def(text_format.MessageToString(graph.to_graph_def()))

    assert np.array_equal(Session(imported).run("c"), backslashes)


def test_a_function_may_name_a_single_output_without_its_index():
    message = loop_graph().to_graph_def()
    message.library.function[0].ret.update(result0="Less:z")

    assert Session(Graph.from_graph_def(message)).run("loop") == 3


def test_a_scalar_placeholder_takes_any_shape_before_version_22():
    graph = Graph()
    graph.placeholder(np.int32, (), name="x")
    message = graph.to_graph_def()

    with pytest.raises(InvalidArgumentError, match="its shape must be"):
        Session(Graph.from_graph_def(message)).run("x", {"x": [1, 2]})
    message.versions.producer = 21
    assert Session(Graph.from_graph_def(message)).run("x", {"x": [1, 2]}).tolist() == [1, 2]


@pytest.mark.parametrize("spell", [lambda node: node, lambda node: node.name, lambda node: [node]])
def test_one_control_input_needs_no_list(spell):
    graph = Graph()
    graph.constant(1, after=spell(graph.add("NoOp", name="gate")))

    assert graph.to_graph_def().node[1].input == ["^gate"]


def test_lowering_refuses_functions_that_multiply_past_the_limit():
    message = loop_graph().to_graph_def()
    template = GraphDef.FromString(message.SerializeToString())
    callee = "loop_body"
    for level in range(40):
        function = message.library.function.add()
        function.CopyFrom(template.library.function[1])
        for name in "ab":
            function.node_def.append(template.node[-1])
            call = function.node_def[-1]
            call.name, call.input[:], call.attr["body"].func.name = name, ["arg0", "arg1"], callee
        callee = function.signature.name = f"level{level}"
    message.node[-1].attr["body"].func.name = callee

    with pytest.raises(InvalidArgumentError, match="would pass 50,000,000 nodes"):
        lower_while_loops(Graph.from_graph_def(message))


@given(st.data())
def test_damaged_bytes_are_read_or_refused_but_never_crash(data):
    saved = bytearray(loop_graph().to_graph_def().SerializeToString(deterministic=True))
    saved[data.draw(st.integers(0, len(saved) - 1))] = data.draw(st.integers(0, 255))

    try:
        graph = Graph.from_graph_def(saved)
    except InvalidArgumentError:
        return
    assert len(Graph.from_graph_def(graph.to_graph_def())) == len(graph)
