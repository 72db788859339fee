"""Whatever goes wrong is an error that names its cause, and loses nothing."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelgate.measure.processes import ProcessTree
from kernelgate.results.model import Status
from kernelgate.results.store import read_run

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def test_cases_that_raise_or_die_are_recorded_and_the_rest_run(project):
    project.suite("""
        benchmark(name="Raises")(lambda state: 1 / 0)
        benchmark(name="Quits")(lambda state: sys.exit(0))
        benchmark(name="Vanishes")(lambda state: os._exit(0))
        benchmark(name="Killed")(lambda state: os.kill(os.getpid(), signal.SIGKILL))
        @benchmark(manual_time=True)
        def Chatters(state):
            print("{not json", sys.stdin.read(), os.write(1, b"\\xff\\n"))
            loop(state)
    """)

    project.gate("run", "-o", "run.pb", status=2)

    cases = read_run(project.root / "run.pb").cases
    assert cases["BM_Library"].status is cases["Chatters"].status is Status.TIMED
    assert "division by zero (benches/bench_it.py:" in cases["Raises"].message
    assert "SystemExit" in cases["Quits"].message
    assert "exited with status 0" in cases["Vanishes"].message
    assert "killed by SIGKILL" in cases["Killed"].message
    project.gate("compare", "run.pb", "run.pb", status=2)


HANG = """
    def hang():
        child = subprocess.Popen(["sleep", "600"])
        with open("pids.tmp", "w") as pids:
            print(os.getpid(), child.pid, file=pids)
        os.rename("pids.tmp", "pids")
        time.sleep(600)
"""


@linux_only
def test_a_hanging_case_is_ended_with_its_children(project):
    project.suite(HANG + "    benchmark(name='Hangs')(lambda state: hang())")

    assert "timed out after 3 s" in project.gate("run", "--timeout=3", status=2)

    assert read_run(project.root / ".kernelgate/results.pb").cases["BM_Library"].samples
    assert eventually(lambda: all(map(has_ended, (project.root / "pids").read_text().split())))


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_driver_leaves_finished_cases_the_old_file_and_no_worker(project, number):
    project.suite(
        HANG
        + """
    @benchmark(manual_time=True)
    def Later(state):
        if os.path.exists("ran"):
            hang()
        loop(state)
        open("ran", "w").close()
    """
    )
    project.write("out.pb", "the old file")

    with project.start("run", "-o", "out.pb") as driver:
        assert eventually((project.root / "pids").exists)
        os.kill(driver.pid, number)
        output = driver.communicate()[0]

    assert driver.returncode == (-number if number == signal.SIGKILL else 2)
    assert "Traceback" not in output
    assert (project.root / "out.pb").read_text() == "the old file"
    partial = read_run(project.root / "out.incomplete.pb")
    assert not partial.complete
    assert any(case.status is Status.TIMED for case in partial.cases.values())
    assert eventually(lambda: all(map(has_ended, (project.root / "pids").read_text().split())))
    assert "incomplete" in project.gate("compare", "out.incomplete.pb", status=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "-o", "pyproject.toml/out.pb"], "cannot write pyproject.toml/out.pb"),
        (["run", "-o", "benches"], "it is a folder"),
        (["baseline", "-o", "pyproject.toml"], "name a .pb"),
        (["run", "--benchmarks", "("], "not a regular expression"),
        (["run", "--benchmarks", "BM_Libary", "-o", "out.pb"], "near names: BM_Library"),
        (["run", "--timeout", "nan"], "not a number of seconds"),
        (["run", "--shard", "3/2"], "not I/N"),
        (["run", "--frobnicate"], "unrecognized arguments"),
        (["compare", ""], "file name is empty"),
        (["compare"], "no baseline at baseline.pb or baselines/baseline.pb"),
        (["compare", "empty.pb"], "empty.pb"),
        (["compare", "--last"], "needs an earlier"),
        (["compare", "empty.pb", "--against=HEAD"], "give one of them"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(project, words, cause):
    project.suite("benchmark(name='Trap')(lambda state: open('measured', 'w'))")
    project.write("empty.pb", "")
    before = project.git("status", "--porcelain")

    assert cause in project.gate(*words, status=2)
    assert project.git("status", "--porcelain") == before


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import nowhere", "No module named 'nowhere' (benches/bench_it.py:"),
        ("def (", "SyntaxError"),
        ("os._exit(7)", "exited with status 7"),
        ("benchmark(BM_Library)", "benches/bench_it.py:11 and benches/bench_it.py:15"),
    ],
)
def test_a_suite_that_fails_to_import_says_why(project, code, cause):
    project.suite(code)

    assert cause in project.gate("list", status=2)


def test_a_damaged_baseline_is_never_replaced_by_another(project):
    project.gate("baseline")
    project.gate("compare")
    good = (project.root / "baselines/baseline.pb").read_bytes()
    (project.root / "baseline.pb").write_bytes(good[:-20])

    assert "cannot read baseline.pb" in project.gate("compare", "baseline.pb", status=2)
    assert project.comparison()["outcome"] == "error"


def test_a_failed_run_does_not_become_the_baseline(project):
    project.write("baselines/baseline.pb", "the old file")
    project.suite("benchmark(name='Raises')(lambda state: 1 / 0)")

    assert "baseline was not written" in project.gate("baseline", status=2)
    assert (project.root / "baselines/baseline.pb").read_text() == "the old file"


def test_an_edit_during_a_run_is_noticed(project):
    project.suite("""
        @benchmark(manual_time=True)
        def Edits(state):
            os.utime(mylib.inner.__file__, (1, 1))
            loop(state)
    """)

    assert "inner.py changed while it was being measured" in project.gate("run", status=2)


def test_a_suite_file_that_a_sibling_imports_registers_once(project):
    project.write("benches/more.py", "import bench_it")

    assert project.gate("list") == "BM_Library\n"


def test_no_earlier_success_outlives_a_failure_and_no_report_replaces_a_result(project):
    project.gate("run", "-o", "baselines/baseline.pb")
    baseline = (project.root / "baselines/baseline.pb").read_bytes()

    for words in (["--json"], ["--last", "--json"], ["--against=HEAD", "-o"]):
        project.gate("compare", *words, "baselines/baseline.pb", status=2)
    assert (project.root / "baselines/baseline.pb").read_bytes() == baseline

    project.gate("compare", "--last")
    project.gate("compare", "--benchmarks=(", status=2)
    assert project.comparison()["outcome"] == "error"

    project.suite("import nowhere")
    project.gate("run", status=2)
    project.gate("compare", "--last", status=2)


@linux_only
def test_a_case_leaves_nothing_behind_and_its_children_share_its_core(project, tmp_path):
    project.suite(f"""
        import gc
        @benchmark(manual_time=True, args=[1, 2])
        def Untidy(state):
            state.check(os.path.exists("pyproject.toml") and gc.isenabled(), "left by another")
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open({str(tmp_path / "pids")!r}, "a") as pids:
                print(child.pid, file=pids)
            os.chdir("benches"), gc.disable()
            loop(state)
            state.check(os.sched_getaffinity(child.pid) == os.sched_getaffinity(0), "other core")
    """)
    project.commit()

    project.gate("compare", "--against=HEAD", "--benchmarks=Untidy")

    pids = (tmp_path / "pids").read_text().split()
    assert eventually(lambda: all(map(has_ended, pids)))


DAEMON = """
    def start_daemon(environment):
        script = "import os; os.fork() and os._exit(0); os.setsid(); pid = os.fork(); "
        script += "print(pid) if pid else (os.close(1), os.execv('/bin/sleep', ['sleep', '600']))"
        pid = subprocess.check_output([sys.executable, "-Sc", script], env=environment)
        with open(".kernelgate/daemon", "ab") as file:
            file.write(pid)
"""


@linux_only
@pytest.mark.parametrize("environment", [None, {}], ids=["inherited", "its own environment"])
def test_a_daemon_that_forks_twice_ends_with_its_worker(project, environment):
    project.simulated(
        DAEMON + f"    case(lambda s: (start_daemon({environment}), loop(s)), name='A')"
    )

    with project.rounds() as run:
        assert run()["A"].status is Status.TIMED

    assert eventually(lambda: has_ended(int((project.root / ".kernelgate/daemon").read_text())))


@linux_only
def test_a_daemon_with_its_own_environment_ends_when_the_driver_is_killed(project):
    project.suite(HANG + DAEMON + "    benchmark(name='A')(lambda s: (start_daemon({}), hang()))")

    with project.start("run", "--benchmarks=^A$") as driver:
        assert eventually((project.root / "pids").exists)
        daemon = int((project.root / ".kernelgate/daemon").read_text())
        assert not has_ended(daemon)
        driver.kill()

    assert eventually(lambda: has_ended(daemon))


@linux_only
def test_a_suspended_tree_is_stopped_whole_and_can_be_resumed_and_ended(tmp_path):
    def states():
        stats = (Path(f"/proc/{pid}/stat").read_text() for pid in pids)
        return {stat.rpartition(") ")[2][0] for stat in stats}

    script = "import subprocess as s; c = s.Popen(['sleep', '600'], start_new_session=True); "
    command = [sys.executable, "-Suc", script + "print(c.pid); c.wait()"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with ProcessTree(command, folder=tmp_path, environment=os.environ, **streams) as tree:
        with tree.process.stdout as output:
            pids = tree.process.pid, int(output.readline())
            tree.suspend()
            assert eventually(lambda: states() == {"T"})
            tree.resume()
            assert eventually(lambda: states() == {"S"})
        tree.suspend()

    assert eventually(lambda: all(map(has_ended, pids)))


TRACING_ITSELF = """
    import tracemalloc

    @case
    def BM_Throughout(state):
        tracemalloc.start(5)
        kept = bytes(1 << 20)
        loop(state)
        state.check(tracemalloc.get_object_traceback(kept) is not None)

    @case
    def BM_UntilAPause(state):
        for count in state.batches():
            tracemalloc.start()
            state.pause_timing()
            tracemalloc.take_snapshot()
            tracemalloc.stop()
            state.resume_timing()
            state.set_iteration_time(count / 1000)
"""
TRACING_FROM_IMPORT = """
    import tracemalloc
    tracemalloc.start()
    for name in "AB":
        case(lambda state: (loop(state), tracemalloc.take_snapshot()), name=name)
"""


@pytest.mark.parametrize("cases", [TRACING_ITSELF, TRACING_FROM_IMPORT], ids=["own", "import"])
def test_a_case_keeps_its_own_traces_of_memory(project, cases):
    project.simulated(cases)

    with project.rounds() as run:
        results = run(tracing=True)

    assert [(it.status, it.message) for it in results.values()] == [(Status.TIMED, "")] * 2
