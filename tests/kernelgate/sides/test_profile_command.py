"""`kernelgate profile` shows the timed loop and nothing else."""

from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

SUITE = """
    import os
    from kernelgate import benchmark

    def set_up(): sum(range(5_000_000))
    def first_call(): sum(range(5_000_000))
    def hot_spot(): sum(range(10_000))
    def check_answer(): sum(range(5_000_000))

    @benchmark(name="a/<b> $(c)")
    def work(state):
        set_up()
        step = first_call
        for _ in state:
            step()
            step = hot_spot
        check_answer()

    @benchmark
    def raises(state):
        raise ValueError("no input")

    @benchmark
    def dies(state):
        os._exit(7)
"""


@pytest.fixture
def project(gated):
    gated.write({"benches/bench.py": SUITE})
    return gated


def test_only_the_timed_loop_is_in_the_flame_graph(project, kernelgate):
    status, printed = kernelgate(project, "profile", "a/<b> $(c)", "--duration=1", "-o", "a.svg")
    if "does not let py-spy" in printed:
        pytest.skip("this system lets no process read another's memory")

    assert status == 0, printed
    titles = ElementTree.parse(project.root / "a.svg").findall(".//{*}title")
    functions = {title.text.partition(" ")[0] for title in titles}
    assert {"work", "hot_spot"} <= functions
    assert not {"set_up", "first_call", "check_answer"} & functions


@pytest.mark.parametrize(
    ("case", "message"),
    [("raises", "ValueError: no input"), ("dies", "status 7"), ("raise", "near names: raises")],
)
def test_a_case_that_does_not_run_leaves_the_old_graph(project, kernelgate, case, message):
    project.write({"a.svg": "old"})

    status, printed = kernelgate(project, "profile", case, "-o", "a.svg")

    assert status == 2
    assert message in printed
    assert (project.root / "a.svg").read_text() == "old"
