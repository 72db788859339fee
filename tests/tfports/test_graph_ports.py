"""The session, op kernel, executor and loop ports pass their checks, and fail them on a fault."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from flowkernels.errors import DeadlineExceededError
from flowkernels.graph import Executor, OpKernel, Session
from kernelgate.cases.registry import REGISTRY
from kernelgate.cases.state import CheckFailed
from tests.tfports.running import run
from tfports import executor, op_kernels, sessions, while_loops

FAMILIES = {
    name
    for module in (executor, op_kernels, sessions, while_loops)
    for name in vars(module)
    if name.startswith("BM_")
} | {"run_by_nodes_from_python", "independent_matmuls"}
CASES = [name for name in REGISTRY.cases if name.split("/")[0] in FAMILIES]


@pytest.mark.parametrize("name", CASES)
def test_the_answer_does_not_depend_on_the_iteration_count(name):
    assert run(name, 1).output_digest == run(name, 3).output_digest != ""


def test_the_generator_and_its_graphs_are_upstreams(shared):
    manifest = json.loads((shared / "tensorflow" / "vectors" / "manifest.json").read_text())
    expected = manifest["executor_graphs"]

    built = [executor.random_control_edges(g["width"], g["depth"]) for g in expected["graphs"]]

    assert list(executor.philox(12)) == expected["philox_first_uint32"]
    assert [(count, len(sources)) for count, sources, _ in built] == [
        (graph["nodes"], graph["control_edges"]) for graph in expected["graphs"]
    ]


@pytest.mark.parametrize(
    ("name", "label", "items"),
    [
        ("BM_executor/1024/16", "Nodes = 6781", 2 * 6781),
        ("BM_const_identity/100/1", "Nodes = 200", 400),
        ("BM_FeedInputFetchOutput", "", 2),
        ("BM_LoweredWhileLoop/1/1", "", None),
    ],
)
def test_labels_and_counts_are_upstreams(name, label, items):
    summary = run(name)

    assert (summary.label, summary.items) == (label, items)


@pytest.mark.parametrize(
    ("name", "owner", "method", "spoil"),
    [
        ("BM_executor/1024/16", Executor, "repeat", lambda fired: fired - 1),
        ("BM_executor/1024/16", Executor, "firing_order", np.flip),
        ("BM_const_identity/100/1", Executor, "__call__", lambda values: values[::-1]),
        ("BM_LoweredWhileLoop/10/100", Executor, "repeat", lambda fired: fired - 1),
        ("BM_FunctionalWhileLoop/10/100", Executor, "__call__", lambda values: values[::-1]),
        ("BM_FeedFetchCallable/2", Executor, "__call__", lambda values: values[1:]),
        ("BM_RunGraph", Session, "run", np.transpose),
        ("BM_KernelAndDeviceRun", OpKernel, "__call__", lambda outputs: [outputs[0].T]),
        ("BM_ConcatInputRange", OpKernel, "input_range", lambda found: found[::-1]),
        ("BM_TraceString/1", OpKernel, "trace_string", lambda trace: trace[:-1]),
    ],
)
def test_a_wrong_result_fails_the_case(monkeypatch, name, owner, method, spoil):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: spoil(right(*arguments)))

    with pytest.raises(CheckFailed):
        run(name)


@pytest.mark.parametrize(
    ("suffix", "threads", "fixed_order"),
    [("", None, False), ("SingleThread", 1, False), ("SingleThreadExecutor", 1, True)],
)
def test_the_callable_ports_differ_by_upstreams_settings(monkeypatch, suffix, threads, fixed_order):
    settings, initialise = [], Executor.__init__

    def record(*arguments, **options):
        settings.append((options["inter_op_threads"], options["fixed_order"]))
        initialise(*arguments, **options)

    monkeypatch.setattr(Executor, "__init__", record)

    run(f"BM_FeedFetchCallable{suffix}/2")

    assert settings == [(threads, fixed_order)]


def test_a_run_that_sends_no_sum_fails(monkeypatch):
    monkeypatch.setattr(Executor, "__call__", lambda executor: [])

    with pytest.raises(DeadlineExceededError):
        run("BM_FeedInputFetchOutput")


def test_a_session_that_outlives_its_references_fails(monkeypatch):
    leaked = []
    monkeypatch.setattr(Session, "__del__", lambda session: leaked.append(session), raising=False)

    with pytest.raises(CheckFailed, match="still alive"):
        run("BM_CreateAndDestroySession")


@pytest.mark.slow
def test_the_session_leak_check_holds_when_it_is_the_first_to_compile(tmp_path, pytestconfig):
    script = (
        "import tfports.sessions\n"
        "from tests.tfports.running import run\n"
        "run('BM_CreateAndDestroySession')"
    )
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}

    result = subprocess.run([sys.executable, "-c", script], env=cold, cwd=pytestconfig.rootpath)

    assert result.returncode == 0
