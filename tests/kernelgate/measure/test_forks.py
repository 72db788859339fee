"""What a case finds in its process, when it cannot have a fork, and when sides take turns."""

import contextlib
import itertools
import os
import socket
import sys
import textwrap
import time
from pathlib import Path

import pytest

from kernelgate.measure.rounds import Habits, Plan, Rounds
from kernelgate.measure.side import Side
from kernelgate.results import quantities
from kernelgate.results.model import PEAK_MEMORY, SourceIdentity, Status
from kernelgate.settings.pyproject import load_project

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks")]

MIB = 1 << 20
HEAD = """
import atexit, fcntl, gc, os, random, socket, subprocess, sys, threading, time
from kernelgate.cases.registry import REGISTRY, LoopCase, Report, SelfTimedCase

def loop(state, work=lambda: None):
    for count in state.batches():
        work()
        state.set_iteration_time(count * 1e-3)

def case(body, name="", **options):
    name = name or body.__name__
    REGISTRY.add(LoopCase(name=name, place="", body=body, manual_time=True, **options))

def labelled(name, tell, **options):
    case(lambda state: (loop(state), state.set_label(tell())), name, **options)
"""


@pytest.fixture
def measure(tmp_path):
    """Run one round of a suite, with one side for each version of `lib.py`."""

    def side(index, suite, library, files):
        root = tmp_path / str(index)
        (root / "benches").mkdir(parents=True)
        (root / "pyproject.toml").write_text(
            '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["lib.py"]\n'
        )
        for name, text in {"benches/b.py": suite, "lib.py": library, **files}.items():
            head = HEAD if name.startswith("benches/") else ""
            (root / name).write_text(head + textwrap.dedent(text))
        (cache := tmp_path / f"cache{index}").mkdir()
        identity = SourceIdentity(suites=("benches",), sources=("lib.py",))
        return Side(str(index), Path(sys.executable), root, identity, cache)

    def measure(suite, libraries=("",), files=None, only=(), **options):
        sides = [side(index, suite, text, files or {}) for index, text in enumerate(libraries)]
        with contextlib.chdir(sides[-1].root):
            project = load_project()
        with Rounds(project, sides) as rounds:
            listings = rounds.discover()
            if only:
                rounds.end_workers()
            names = only or listings[-1]
            plans = [Plan(name, tuple(it[name] for it in listings), **options) for name in names]
            return {it.plan.name: it for it in rounds.run(plans)}

    return measure


def results(measurement):
    return [seen.result for [seen] in measurement.sides]


def labels(measured):
    return {name: results(it)[-1].message or results(it)[-1].label for name, it in measured.items()}


def test_every_case_finds_the_process_as_the_import_left_it(measure):
    measured = measure("""
        random.seed(7)
        data, flags = open(__file__, "rb", 0), []

        def tell():
            flags.append(1)
            return len(flags), random.randrange(10**6), data.read(7), gc.get_freeze_count()

        labelled("A", tell), labelled("B", tell)
        labelled("Malloc", lambda: [it for it in os.environ if it.startswith("MALLOC_")])
    """)

    expected = str((1, 339563, b"\nimport", 0))
    malloc = str([name for name in os.environ if name.startswith("MALLOC_")])
    assert labels(measured) == {"A": expected, "B": expected, "Malloc": malloc}


@pytest.mark.parametrize(
    "holds",
    [
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "pair = socket.socketpair()",
        "child = subprocess.Popen(['sleep', '60'])",
    ],
)
def test_where_a_fork_is_unsafe_each_case_gets_a_fresh_process(measure, holds):
    measured = measure(f"""
        {holds}
        importer, flags = os.getpid(), []
        for name in "AB":
            labelled(name, lambda: (flags.append(1), len(flags), os.getpid() == importer))
    """)

    assert labels(measured) == dict.fromkeys("AB", "(None, 1, True)")


def test_shared_set_up_precedes_the_fork_and_what_it_returns_leaves_only_files(measure, tmp_path):
    measured = measure(f"""
        shared, file = [], {str(tmp_path / "made")!r}

        def make():
            shared.append("apart")
            open(file, "a").write("x")

        def prepare():
            shared.append("before")
            return None if os.path.exists(file) else make

        for name in "AB":
            labelled(name, lambda: (shared, open(file).read()), prepare=prepare)
        labelled("Broken", str, prepare=lambda: 1 / 0)
    """)

    found = labels(measured)
    assert (found["A"], found["B"]) == ("(['before'], 'x')", "(['before', 'before'], 'x')")
    assert found["Broken"].startswith("ZeroDivisionError")


def test_an_exit_handler_runs_once_in_the_process_that_registered_it(measure, tmp_path):
    log = tmp_path / "log"
    measure(f"""
        note = lambda word: print(word, file=open({str(log)!r}, "a"), flush=True)
        atexit.register(note, "suite")
        for name in "AB":
            labelled(name, lambda name=name: atexit.register(note, name) and "")
    """)

    assert log.read_text().split() == ["A", "B", "suite"]


def test_a_file_that_the_suite_leaves_open_is_flushed_as_its_worker_ends(measure, tmp_path):
    measure(f"""
        log = open({str(tmp_path / "log")!r}, "w")
        log.write("kept")
        labelled("A", lambda: "")
    """)

    assert (tmp_path / "log").read_text() == "kept"


def test_a_crash_costs_only_its_own_fork_and_a_fresh_case_gets_one_for_each_call(measure):
    measured = measure("""
        importer, calls = os.getpid(), []
        labelled("Before", lambda: importer)
        case(lambda state: (print("last words", flush=True), os._exit(0)), "Exits")
        labelled("After", lambda: importer)
        body = lambda: [Report("Fresh", 1.0 + len(calls), label=calls.append(1) or "")]
        REGISTRY.add(SelfTimedCase(name="Fresh", place="", body=body, fresh=True))
    """)

    found = labels(measured)
    assert found["Exits"] == "the worker exited with status 0, after printing: last words"
    assert found["Before"] == found["After"]
    [samples] = results(measured["Fresh"])[0].samples
    assert set(samples) == {1.0}


def test_a_case_that_needs_another_files_import_gets_it(measure):
    other = {"benches/a.py": "import lib\nlib.RULE = 'set'\ncase(loop)"}

    measured = measure("import lib\nlabelled('B', lambda: lib.RULE)", files=other, only=["B"])

    assert labels(measured) == {"B": "set"}


def test_a_message_and_printed_output_are_bounded(measure):
    measured = measure("""
        def prints():
            sys.stderr.write("x" * (8 << 20))
            return os.fstat(2).st_size

        labelled("Prints", prints)
        labelled("Label", lambda: "y" * 10**6)
        case(lambda state: state.check(False, "y" * 10**6), "Fails")
        case(lambda state: state.skip("y" * 10**6), "Skips")
    """)

    found = labels(measured)
    assert found.pop("Prints") == "0"
    assert [2000 < len(text) < 2200 for text in found.values()] == [True] * 3


def test_time_for_which_the_driver_was_stopped_is_no_part_of_a_timeout(measure, monkeypatch):
    hours = itertools.count(step=3600)
    monkeypatch.setattr(time, "monotonic", lambda: next(hours))

    measured = measure("labelled('A', lambda: time.sleep(0.6))")

    assert labels(measured) == {"A": "None"}


def test_a_case_without_declared_threads_gets_the_cores_if_either_side_uses_them(measure):
    suite = """
        import lib

        def in_thread(state):
            loop(state, lib.work)

        case(in_thread, threads="auto")
        case(loop, threads="auto")
    """
    threaded = """
        import threading
        def work():
            thread = threading.Thread(target=sum, args=[range(200_000)])
            thread.start(), thread.join()
    """

    measured = measure(suite, [threaded, "def work(): pass"])

    assert {name: it.habits.parallel for name, it in measured.items()} == {
        "in_thread": True,
        "loop": False,
    }
    assert [it.threads for it in results(measured["loop"])] == [1, 1]


def test_the_memory_of_children_counts_but_not_that_of_an_interpreter(measure):
    suite = """
        import lib, tracemalloc

        def code():
            is_watched = tracemalloc.is_tracing()
            return f"import time; b'x' * {lib.SIZE}; time.sleep(0.5)" if is_watched else ""

        def forked():
            if not (pid := os.fork()):
                exec(code()), os._exit(0)
            os.waitpid(pid, 0)

        def started():
            subprocess.run([sys.executable, "-S", "-c", code()])

        case(lambda state: loop(state, forked), "Forked")
        case(lambda state: loop(state, started), "Started")
    """

    measured = measure(suite, ["SIZE = 0", "SIZE = 64 << 20"], tracing=True)

    for measurement in measured.values():
        old, new = (it.metrics[PEAK_MEMORY].value for it in results(measurement))
        assert old < 3 * MIB
        assert 48 * MIB < new < 70 * MIB


def test_the_import_is_that_of_the_source_and_of_the_libraries_that_it_needs(measure, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/heavy.py").write_text("TABLE = b'x' * (32 << 20)")
    suite = f"sys.path.append({str(tmp_path / 'outside')!r})\nimport heavy, lib\ncase(loop)"

    measured = measure(suite, ["", "import heavy"])

    old, new = (it.costs[quantities.IMPORT_MEMORY].value for it in results(measured["loop"]))
    assert old < MIB
    assert 32 * MIB <= new < 34 * MIB


def test_work_at_the_top_of_a_suite_file_is_told_from_importing_the_source(measure):
    measured = measure(
        "import lib\nlib.build()\ncase(loop)", ["import time\nbuild = lambda: time.sleep(0.2)"]
    )

    costs = results(measured["loop"])[0].costs
    assert costs[quantities.SUITE_IMPORT].value > 0.1 > costs[quantities.IMPORT].value


def test_page_faults_are_counted_for_each_iteration(measure):
    measured = measure("""
        import mmap

        def touch(state):
            for _ in state:
                with mmap.mmap(-1, 50 * mmap.PAGESIZE) as block:
                    block[:: mmap.PAGESIZE] = bytes(50)

        REGISTRY.add(LoopCase(name="Touch", place="", body=touch))
    """)

    assert 50 <= results(measured["Touch"])[0].costs[quantities.PAGE_FAULTS].value < 60


def test_copying_inherited_pages_is_over_before_the_timing_begins(measure):
    measured = measure("""
        table = [str(number) for number in range(400_000)]

        def pick(state):
            for _ in state:
                random.choices(table, k=20)

        REGISTRY.add(LoopCase(name="Pick", place="", body=pick))
    """)

    assert results(measured["Pick"])[0].costs[quantities.PAGE_FAULTS].value < 0.2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


TAKINGS = {
    "port": "socket.create_server(('127.0.0.1', {port}))",
    "lock": "(file := open({path!r}, 'a'), fcntl.flock(file, fcntl.LOCK_EX))",
    "path": "open({path!r}, 'w').write(os.getcwd() + lib.NAME)",
    # Python tells nothing of this one.
    "native": "(subprocess.check_call(['mkdir', {path!r}]), atexit.register(os.rmdir, {path!r}))",
}


@pytest.mark.parametrize(
    ("thing", "when"),
    [*((thing, "case") for thing in TAKINGS), ("port", "prepare"), ("port", "import")],
)
def test_sides_that_need_one_thing_take_turns(measure, tmp_path, thing, when):
    path = str(tmp_path / "fixed")
    suite = f"""
        import lib
        held = []
        take = lambda: held.append({TAKINGS[thing].format(port=free_port(), path=path)})
        if {when == "import"}:
            take()

        def body(state):
            if {when == "case"}:
                take()
            loop(state)
            state.check({thing != "path"} or open({path!r}).read().endswith(lib.NAME))

        case(body, prepare=take if {when == "prepare"} else None)
    """

    [measurement] = measure(suite, ["NAME = 'old'", "NAME = 'new'"]).values()

    assert [it.status for it in results(measurement)] == [Status.TIMED] * 2
    assert measurement.habits.collision or measurement.plan.listings[0].collides


def test_bytecode_that_both_sides_write_is_no_collision(measure, tmp_path):
    suite = f"""
        labelled("A", lambda: os.makedirs({str(tmp_path / "library/__pycache__")!r}, exist_ok=True))
    """

    [measurement] = measure(suite, ["", ""]).values()

    assert not measurement.habits.collision


def test_a_side_that_fails_by_itself_is_not_thought_to_collide(measure, tmp_path):
    suite = f"""
        import lib
        labelled("A", lambda: (open({str(tmp_path / "log")!r}, "a").write("x"), 1 / lib.N))
    """

    [measurement] = measure(suite, ["N = 1", "N = 0"]).values()

    assert [it.status for it in results(measurement)] == [Status.TIMED, Status.ERROR]
    assert measurement.habits == Habits(parallel=False)


def test_only_compiling_counts_as_compiling_and_later_forks_find_cached_code_loaded(measure):
    library = """
        import numba
        cached = numba.njit(cache=True)(lambda: 1)
        uncached = numba.njit(lambda: 2)
    """
    suite = """
        import lib
        for name in "ABC":
            labelled(name, lambda: (len(lib.cached.signatures), lib.cached()))
        labelled("Uncached", lib.uncached)
    """

    measured = measure(suite, [library])

    compiled = {
        name: results(it)[0].costs[quantities.COMPILE].value for name, it in measured.items()
    }
    assert [name for name, seconds in compiled.items() if seconds] == ["A", "Uncached"]
    assert list(labels(measured).values()) == ["(0, 1)", "(0, 1)", "(1, 1)", "2"]
