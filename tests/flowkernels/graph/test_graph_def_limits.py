"""A GraphDef is read however it was saved, and refused before it takes much time or memory."""

import tracemalloc

import pytest
from google.protobuf import text_format

from flowkernels import Graph, InvalidArgumentError
from flowkernels.graph import limits
from flowkernels.protos import GraphDef

TEXT = '# ሒ is U+1212\nnode { name: "a" op: "NoOp" device: "é{" }\n'


def splits(counts):
    graph = Graph()
    graph.add("Split", 0, [1.0], num_split=1)
    message = graph.to_graph_def()
    for index, count in enumerate(counts):
        message.node.append(message.node[2])
        message.node[-1].name, message.node[-1].attr["num_split"].i = f"s{index}", count
    return message


def nested(depth, brackets="{}"):
    return TEXT + f"unknown {brackets[0]} " * depth + brackets[1] * depth


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_text_reads_alike_in_every_unicode_encoding(encoding, mark):
    (node,) = Graph.from_graph_def((mark + TEXT).encode(encoding)).to_graph_def().node

    assert (node.name, node.device) == ("a", "é{")


def test_a_carriage_return_ends_a_comment():
    assert len(Graph.from_graph_def(TEXT.replace("\n", "\r"))) == 1


def test_text_in_another_encoding_is_refused_with_the_ones_to_use():
    with pytest.raises(InvalidArgumentError, match="UTF-8"):
        Graph.from_graph_def(TEXT.encode("cp1252", "replace"))


def test_a_binary_graph_that_is_also_valid_utf8_is_not_taken_for_text():
    message = GraphDef()
    message.node.add(name="a", op="NoOp", device="/cpu:0")

    assert len(Graph.from_graph_def(message.SerializeToString())) == 1


@pytest.mark.parametrize("in_function", [False, True])
def test_splits_with_too_many_outputs_in_all_are_refused_before_any_is_made(in_function):
    message = splits([-(2**62), *range(limits.MAX_PORTS - 120, limits.MAX_PORTS)])
    if in_function:
        message.library.function.add().node_def.extend(message.node)
        del message.node[:]

    tracemalloc.start()
    try:
        with pytest.raises(InvalidArgumentError, match=r"'s9'.*at most 8,388,608 outputs in all"):
            Graph.from_graph_def(message.SerializeToString())
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_splits_may_reach_their_limit():
    graph = Graph.from_graph_def(splits([limits.MAX_PORTS] * 7 + [limits.MAX_PORTS - 1]))

    assert graph[f"s0:{limits.MAX_PORTS - 1}"].dtype == "float32"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: TEXT + "\n" * 2_000_000, "at most 2,000,000 lines"),
        (lambda: TEXT.encode("ascii", "replace").decode().ljust((256 << 20) + 1), "characters"),
        (lambda: nested(101), "more than 100 deep"),
        (lambda: nested(101, "<>"), "more than 100 deep"),
    ],
    ids=["lines", "size", "braces", "angles"],
)
def test_text_past_a_limit_never_reaches_the_parser(monkeypatch, text, message):
    monkeypatch.delattr(text_format, "Parse")

    with pytest.raises(InvalidArgumentError, match=message):
        Graph.from_graph_def(text())


def test_text_may_nest_to_the_limit_and_hold_any_brackets_in_strings_and_comments():
    brackets = "{" * 200

    assert len(Graph.from_graph_def(f"{nested(100)} unknown: '{brackets}' # {brackets}")) == 1


def test_every_missing_op_is_named_at_once_but_not_those_of_uncalled_functions():
    text = """
        node { name: "a" op: "Tanh" }
        node { name: "b" op: "GatherV2" }
        node { name: "c" op: "Tanh" }
        node { name: "d" op: "If" attr { key: "then_branch" value { func { name: "f" } } } }
        library {
          function { signature { name: "f" } node_def { name: "e" op: "Exp" } }
          function { signature { name: "unused" } node_def { name: "g" op: "Log" } }
        }
    """

    with pytest.raises(InvalidArgumentError) as caught:
        Graph.from_graph_def(text)

    assert str(caught.value).partition(";")[0] == (
        "unknown ops 'Exp' (node 'e' in the function 'f'), 'GatherV2' (node 'b'), "
        "'If' (node 'd'), 'Tanh' (node 'a')"
    )
