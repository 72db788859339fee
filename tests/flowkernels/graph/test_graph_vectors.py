"""Graphs that TensorFlow exported give TensorFlow's bytes, or its error."""

import json

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.graph import dtypes, lower_while_loops
from flowkernels.protos import DataType
from tests.conftest import SHARED

VECTORS = SHARED / "tensorflow" / "vectors"
MANIFEST = VECTORS / "manifest.json"
GRAPHS = json.loads(MANIFEST.read_text())["graphs"] if MANIFEST.exists() else []
RUNS = [
    pytest.param(graph, run, id=f"{graph['name']}-{number}")
    for graph in GRAPHS
    for number, run in enumerate(graph["runs"])
]


def load(path):
    return Graph.from_graph_def((VECTORS / path).read_bytes())


ROUTES = {
    "binary": lambda entry: load(entry["file"]),
    "text": lambda entry: load(entry["text_file"]),
    "exported": lambda entry: Graph.from_graph_def(str(load(entry["file"]).to_graph_def())),
    "lowered": lambda entry: lower_while_loops(load(entry["file"])),
}


def array(value):
    dtype = dtypes.from_code(DataType.Value(value["dtype"]))
    return np.frombuffer(bytes.fromhex(value["hex"]), dtype).reshape(value["shape"])


def described(arrays):
    return [(each.dtype, each.shape, each.tobytes()) for each in arrays]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("entry", "run"), RUNS)
def test_a_run_gives_tensorflows_bytes_or_its_error(shared, entry, run, route):
    session = Session(ROUTES[route](entry))
    feeds = {name: array(value) for name, value in run["feeds"].items()}

    if "error" in run:
        with pytest.raises(InvalidArgumentError):
            session.run(run["fetches"], feeds, run["targets"])
    else:
        results = session.run(run["fetches"], feeds, run["targets"])
        assert described(results) == described(map(array, run["outputs"]))
