"""The manual's walk-through works when its two files are saved as it says."""

import runpy

import numpy as np
import pytest

from flowkernels import Graph, InvalidArgumentError, Session
from flowkernels.graph import ops
from flowkernels.testing import compute_gradient_error
from kernelgate.cases.registry import REGISTRY
from tests.test_docs import ROOT, blocks
from tests.tfports.running import run


def test_the_op_is_found_by_itself_and_its_port_runs(tmp_path, monkeypatch):
    op, port = blocks(ROOT / "docs/porting.md", "python")
    (tmp_path / "gather.py").write_text(op)
    (tmp_path / "port.txt").write_text(port)
    monkeypatch.setattr(ops.definition, "_OPS", dict(ops.definition._OPS))
    monkeypatch.setattr(REGISTRY, "cases", {})
    monkeypatch.setattr(ops, "__path__", [*ops.__path__, str(tmp_path)])

    runpy.run_path(ops.__file__, {"__path__": ops.__path__}, ops.__name__)
    runpy.run_path(str(tmp_path / "port.txt"))

    run("BM_cpu_gather_int32/10")
    graph, params, indices = Graph(), np.arange(24).reshape(4, 3, 2), np.int32([[3, 0], [3, 1]])
    rows, beyond = (graph.add("Gather", params, each) for each in (indices, indices + 1))
    assert np.array_equal(Session(graph).run(rows), params[indices])
    with pytest.raises(InvalidArgumentError, match="an index is out of range"):
        Session(graph).run(beyond)
    assert (
        compute_gradient_error(lambda x: x.graph.add("Gather", x, indices), [params * 1.0]) < 1e-9
    )
