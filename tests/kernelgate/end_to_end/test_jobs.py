"""`--jobs`, through the real command."""

import pytest

from kernelgate.measure.cores import physical_cores
from kernelgate.results.store import read_run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(len(physical_cores()) < 2, reason="needs two physical cores"),
]

SOME_SLOWER = """
@case(args=range(6))
def BM_Step(state):
    loop(state, mylib.SECONDS if state.range(0) % 3 == 0 else 1e-3)
"""


def test_jobs_give_the_verdicts_of_one_process(project):
    project.simulated(SOME_SLOWER)
    project.commit()
    project.library(seconds=2e-3)

    project.gate("compare", "--against", "HEAD", "--jobs", "2", status=1)

    expected = {f"BM_Step/{n}": "unchanged" if n % 3 else "regressed" for n in range(6)}
    assert project.verdicts() == expected


def test_a_case_that_kills_its_job_fails_alone_and_a_threaded_one_gets_its_cores(project):
    project.simulated(
        SOME_SLOWER
        + """
@case(threads=2)
def BM_Threaded(state):
    state.set_label(str(len(os.sched_getaffinity(0))))
    loop(state)

@case
def BM_Fatal(state):
    os.kill(int(open(f"/proc/{os.getppid()}/stat").read().rpartition(") ")[2].split()[1]), 9)
    loop(state)
"""
    )

    output = project.gate("run", "--jobs", "2", "--output", "run.json", status=2)

    assert "1 case(s) failed" in output
    cases = dict(read_run(project.root / "run.json").cases)
    assert "was killed by SIGKILL, twice" in cases.pop("BM_Fatal").message
    assert [len(case.samples) for case in cases.values()] == [6] * 7
    assert (cases["BM_Threaded"].threads, cases["BM_Threaded"].label) == (2, "2")


MANY = """
@case(args=range(24))
def BM_Many(state):
    {effect}
    state.set_label(open(f"/proc/{{os.getppid()}}/stat").read().rpartition(") ")[2].split()[1])
    loop(state)
"""


@pytest.mark.parametrize(
    ("effect", "in_jobs"), [("pass", True), ("open('shared.txt', 'w').close()", False)]
)
def test_a_large_suite_gets_jobs_unless_its_cases_could_collide(project, effect, in_jobs):
    """Each case's label is the process that started its worker."""
    project.simulated(MANY.format(effect=effect))
    project.write(".gitignore", "shared.txt")
    project.commit()

    with project.start("compare", "--against=HEAD", "--output=run.pb") as driver:
        output = driver.communicate()[0]

    assert driver.returncode == 0, output
    starters = {case.label for case in read_run(project.root / "run.pb").cases.values()}
    assert (starters != {str(driver.pid)}) is in_jobs
