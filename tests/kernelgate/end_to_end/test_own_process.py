"""Each case has a process of its own, in which Python runs as it would for the user."""

import sys

import pytest

from kernelgate.measure import rounds
from kernelgate.measure.cores import usable_cores
from kernelgate.results.model import Status
from kernelgate.worker import scheduling

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_order")]


def test_what_a_case_does_to_its_process_does_not_reach_the_next(project):
    project.simulated("""
        @case
        def Untidy(state):
            os.environ["SHOP_MODE"] = "test"
            del os.environ["PYTHONHASHSEED"]
            sys.stdout.close(), sys.stderr.detach(), os.close(0)
            sys.setrecursionlimit(99)
            state.set_label(os.getpid())
            loop(state)

        @case
        def Innocent(state):
            print(sys.stdin.read()), print(file=sys.stderr)
            state.check("SHOP_MODE" not in os.environ and "PYTHONHASHSEED" in os.environ)
            state.check(sys.getrecursionlimit() > 99)
            state.set_label(os.getpid())
            loop(state)
    """)

    with project.rounds() as run:
        untidy, innocent = run().values()

    assert innocent.status is Status.TIMED
    assert innocent.label != untidy.label


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_working_thread_that_a_case_leaves_ends_before_the_next_case(project):
    project.simulated("""
        @case(args=[1, 2])
        def Leaves(state):
            state.set_label(threading.active_count())
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            loop(state)
    """)

    with project.rounds() as run:
        results = run(habits=rounds.Habits(background=True))

    assert [result.label for result in results.values()] == ["1", "1"]


def test_each_case_meets_pools_of_its_own_size(project, monkeypatch):
    monkeypatch.setattr(rounds, "usable_cores", lambda: scheduling.allowed_cores()[:1] * 3)
    monkeypatch.setattr(scheduling, "are_crowded", lambda cores: False)
    for name in [name for name in project.environment if name.endswith("_THREADS")]:
        monkeypatch.delenv(name)
    project.simulated("""
        at_import = os.environ["OPENBLAS_NUM_THREADS"]
        for threads in 2, 1, "all":
            case(lambda state: (loop(state), state.set_label(at_import)), name=str(threads),
                 threads=threads)
    """)

    with project.rounds() as run:
        sizes = {name: result.label for name, result in run().items()}

    assert sizes == {"1": "1", "2": "2", "all": "3"}


@pytest.mark.parametrize(
    ("cores", "crowded", "unchecked"), [(1, False, 1), (2, True, 1), (2, False, 0)]
)
def test_a_pass_says_whose_parallelism_it_could_not_check(
    project, monkeypatch, cores, crowded, unchecked
):
    monkeypatch.setattr(rounds, "usable_cores", lambda: scheduling.allowed_cores()[:1] * cores)
    monkeypatch.setattr(scheduling, "are_crowded", lambda cores: crowded)
    project.simulated("case(loop, name='Parallel', threads='all')")
    project.commit()

    report = project.compare_here()

    notes = [note for note in report.get("notes", []) if "parallelism went unchecked" in note]
    assert report["outcome"] == "pass"
    assert [note.endswith(": Parallel.") for note in notes] == [True] * unchecked


def test_a_failure_that_comes_at_random_is_not_excused_by_a_second_try(project, tmp_path):
    project.simulated(f"""
        case(loop, name="Steady")

        @case
        def Flaky(state):
            with open({str(tmp_path / "calls")!r}, "a") as calls:
                calls.write("x")
                state.check(calls.tell() != 2, "unlucky")
            loop(state)
    """)

    with project.rounds() as run:
        statuses = [run()["Flaky"].status for _ in range(2)]

    assert statuses == [Status.TIMED, Status.ERROR]


def test_workers_that_were_started_ahead_in_vain_run_their_exit_handlers(
    project, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr("kernelgate.measure.client._EXIT_GRACE_SECONDS", 120)
    folder = tmp_path_factory.mktemp("scratch")
    project.simulated(f"""
        import atexit, tempfile
        atexit.register(os.rmdir, tempfile.mkdtemp(dir={str(folder)!r}))

        @case
        def BM_Only(state):
            state.skip("so that no second round follows")
    """)
    project.commit()
    assert project.compare_here()["cases"]["BM_Only"]["verdict"] == "skipped"
    assert list(folder.iterdir()) == []


def test_a_file_that_the_suite_leaves_open_is_flushed_when_its_worker_ends(
    project, tmp_path, monkeypatch
):
    monkeypatch.setattr("kernelgate.measure.client._EXIT_GRACE_SECONDS", 120)
    project.simulated(f"""
        log = open({str(tmp_path / "log")!r}, "w")
        log.write("imported")

        @case
        def BM_Only(state):
            loop(state)
    """)

    with project.rounds() as run:
        run()

    assert (tmp_path / "log").read_text() == "imported"


def test_a_decided_comparison_has_imported_the_suite_once_a_side_for_each_pair(project, tmp_path):
    project.simulated(f"""
        open({str(tmp_path)!r} + f"/import {{os.getpid()}}", "w").close()

        @case
        def BM_Only(state):
            loop(state)
    """)
    project.commit()

    pairs = project.compare_here()["cases"]["BM_Only"]["pairs"]

    assert len(list(tmp_path.glob("import *"))) == 2 * pairs


@pytest.mark.skipif(len(usable_cores()) < 2, reason="needs two cores")
def test_a_core_that_hands_out_slow_memory_is_neither_sides_alone(project):
    project.simulated(f"""
        @case
        def Placed(state):
            slow = os.sched_getaffinity(0) == {{{usable_cores()[1]}}}
            loop(state, 1.1e-3 if slow else 1e-3)
    """)
    project.commit()

    case = project.compare_here()["cases"]["Placed"]

    assert case["verdict"] in ("unchanged", "inconclusive")
    assert case["ratio"] == pytest.approx(1, abs=0.03)
