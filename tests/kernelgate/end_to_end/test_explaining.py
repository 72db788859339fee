"""`profile --against` and `compare --explain`, with the real sampler.

The slower function is one that the old side never calls, so no verdict rests on a small margin.
"""

import itertools
import json
from xml.etree import ElementTree

import pytest

from kernelgate.cli.main import main
from kernelgate.cli.progress import ConsoleMonitor
from kernelgate.gate.comparing import explaining
from kernelgate.judge.model import FunctionChange
from kernelgate.judge.profiles import CaseProfile
from kernelgate.measure.profiling import spy

pytestmark = [pytest.mark.slow, pytest.mark.patient]

SUITE = """
    from kernelgate import benchmark
    from mylib import inner

    @benchmark(manual_time=True)
    def BM_Work(state):
        for count in state.batches():
            for _ in range(count):
                inner.work()
            state.set_iteration_time(count * inner.SECONDS)
"""
LIBRARY = """
    {imports}
    ANSWER, SECONDS = 1, {seconds}

    {decorator}
    def usual(total):
        for item in range({items}):
            total = (total * 31 + item) % 65521
        return total

    {decorator}
    def added(total):
        for item in range(9 * {items}):
            total = (total * 37 + item) % 65521
        return total

    def work():
        return {call}
"""
PLAIN = {"imports": "", "decorator": "", "items": 1000}
COMPILED = {"imports": "import numba", "decorator": "@numba.njit(cache=True)", "items": 20_000}


def slow_down(project, kind):
    project.write("benches/bench_it.py", SUITE)
    library = "src/mylib/inner.py"
    project.write(library, LIBRARY.format(seconds=1e-3, call="usual(1)", **kind))
    project.commit()
    project.write(library, LIBRARY.format(seconds=2e-3, call="added(usual(1))", **kind))


@pytest.fixture
def gate(project, monkeypatch, capsys):
    def run(*words, status):
        monkeypatch.chdir(project.root)
        actual, printed = main(words), " ".join("".join(capsys.readouterr()).split())
        if "does not let py-spy" in printed:
            pytest.skip("this system lets no process read another's memory")
        assert actual == status, printed
        return printed

    return run


def test_a_compiled_function_is_named_with_its_machine_code(project, gate):
    slow_down(project, COMPILED)

    words = ("--against=HEAD", "--asm", "--json=changes.json", "--duration=8")
    printed = gate("profile", "BM_Work", *words, status=0)

    first = json.loads((project.root / "changes.json").read_text())["changes"][0]
    assert (first["function"], first["file"]) == ("added", "src/mylib/inner.py")
    assert first["old_seconds"] == 0 < first["new_seconds"]
    assert "The machine code of added (src/mylib/inner.py:12) went from 0 to" in printed
    graph = ElementTree.parse(project.root / ".kernelgate/profile.svg")
    assert any(it.text.startswith("added ") for it in graph.findall(".//{*}title"))


def test_the_explanation_is_in_every_report(project, gate, monkeypatch):
    slow_down(project, PLAIN)
    monkeypatch.setattr(explaining, "TWO_SIDES_SECONDS", 4.0)

    reports = ("--markdown=report.md", "--html=report.html")
    printed = gate("compare", "--against=HEAD", "--explain", *reports, status=1)

    [case] = project.comparison()["cases"]
    assert case["changes"][0]["function"] == "added"
    line = "in added (src/mylib/inner.py:12, called by the edited work)"
    assert line in printed
    assert line in (project.root / "report.md").read_text().replace("\\", "")
    assert line in (project.root / "report.html").read_text()


def test_the_verdict_stands_where_profiling_is_refused(project, monkeypatch, capsys):
    slow_down(project, PLAIN)
    project.write("py-spy", "#!/bin/sh\necho 'Permission Denied: Try running again' >&2; exit 1")
    (project.root / "py-spy").chmod(0o755)
    monkeypatch.setattr(spy, "_program", lambda: str(project.root / "py-spy"))
    monkeypatch.chdir(project.root)

    assert main(["compare", "--against=HEAD", "--explain"]) == 1

    assert "does not let py-spy read" in " ".join(capsys.readouterr().out.split())
    [case] = project.comparison()["cases"]
    assert (case["verdict"], case["changes"]) == ("regressed", [])


@pytest.fixture
def two_regressions(project):
    project.simulated("""
        @case
        def BM_Worst(state): loop(state, mylib.SECONDS ** 2 * 1000)
        @case
        def BM_Other(state): loop(state, mylib.SECONDS)
    """)
    project.commit()
    project.library(seconds=2e-3)


def profiled(name):
    return CaseProfile(name, [], 0, (FunctionChange("culprit", "lib.py", 0, 1),))


@pytest.mark.usefixtures("two_regressions")
def test_the_worst_case_is_explained_however_long_that_takes(project, gate, monkeypatch):
    monkeypatch.setattr(explaining, "LIMIT_SECONDS", 0)

    def profile(profiler, listings, sampling):
        profiler._check_time()
        return profiled(listings[1].name)

    monkeypatch.setattr(explaining, "differential_profile", profile)

    printed = gate("compare", "--against=HEAD", "--explain", status=1)

    assert "for explanations ran out" in printed
    assert [len(case["changes"]) for case in project.comparison()["cases"]] == [1, 0]


@pytest.mark.usefixtures("two_regressions")
def test_the_verdict_is_written_before_profiling_and_outlives_ctrl_c(project, gate, monkeypatch):
    written = []

    def profile(profiler, listings, sampling):
        written.append((project.comparison()["outcome"], (project.root / "it.md").read_text()))
        if len(written) > 1:
            raise KeyboardInterrupt
        return profiled(listings[1].name)

    monkeypatch.setattr(explaining, "differential_profile", profile)

    printed = gate("compare", "--against=HEAD", "--explain", "--markdown=it.md", status=1)

    assert written[0][0] == "regression"
    assert "2 cases regressed" in written[0][1]
    assert "in culprit" in printed
    assert "REGRESSION: 2 cases regressed" in printed
    assert (project.root / ".kernelgate/results.pb").exists()


@pytest.mark.usefixtures("two_regressions")
def test_ctrl_c_while_measuring_reports_the_cases_that_had_a_look(project, gate, monkeypatch):
    steps = itertools.count(1)

    def step(monitor, name, seconds_left):
        if next(steps) == 7:  # One case has had its four pairs.
            raise KeyboardInterrupt

    monkeypatch.setattr(ConsoleMonitor, "step", step)

    printed = gate("compare", "--against=HEAD", "--jobs=1", status=2)

    assert "1 compared; 1 regressed" in printed
    assert "interrupted, with too few pairs to judge 1 case. 1 case regressed" in printed
    assert list(project.verdicts().values()) == ["regressed"]
    assert not (project.root / ".kernelgate/results.pb").exists()
