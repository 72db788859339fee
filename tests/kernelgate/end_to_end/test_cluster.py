"""`--cluster`, through the real command, on a real scheduler and real workers."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import kernelgate
from kernelgate.results.store import read_run
from tests.clusters import LoopbackCluster, wait_until

distributed = pytest.importorskip("distributed", reason="needs kernelgate[cluster]")
pytestmark = pytest.mark.slow

SOME_SLOWER = """
@case(args=range(6))
def BM_Step(state):
    loop(state, mylib.SECONDS if state.range(0) % 3 == 0 else 1e-3)
"""
VERDICTS = {f"BM_Step/{n}": "unchanged" if n % 3 else "regressed" for n in range(6)}
DASK_WORKER = """
def parent_of(pid):
    return int(open(f"/proc/{pid}/stat").read().rpartition(") ")[2].split()[1])

def dask_worker():
    job = parent_of(os.getppid())
    return parent_of(job)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(LoopbackCluster(tmp_path_factory.mktemp("cluster"))) as started:
        started.add_workers(2)
        yield started


@pytest.fixture
def own_cluster(tmp_path):
    with contextlib.closing(LoopbackCluster(tmp_path / "cluster")) as started:
        yield started


def stored_files(cluster):
    blobs = cluster.folder.glob("worker */*/kernelgate-*/blobs/*")
    return {path: path.stat().st_ino for path in blobs}


def test_each_side_runs_from_the_workers_own_copy_with_its_own_data(project, cluster, tmp_path):
    notes = tmp_path / "notes"
    project.simulated(
        SOME_SLOWER
        + f"""
@case
def BM_Data(state):
    with open({str(notes)!r}, "a") as file:
        print(os.environ["PYTHONHASHSEED"], os.path.realpath(mylib.__file__), file=file)
    loop(state, float(open("data/seconds.txt").read()) * float(open("data/factor.txt").read()))
"""
    )
    project.write("data/seconds.txt", "1e-3")
    project.write("data/factor.txt", "1")
    project.commit()
    project.library(seconds=2e-3)
    project.write("data/seconds.txt", "3e-3")

    compare = ("compare", "--against", "HEAD", "--cluster", cluster.address)
    project.gate(*compare, "--output", "run.json", status=1)

    assert project.verdicts() == VERDICTS | {"BM_Data": "regressed"}
    seeds, places = zip(*(it.split(" ", 1) for it in notes.read_text().splitlines()), strict=True)
    assert all(Path(place).is_relative_to(cluster.folder) for place in places)
    assert len(set(seeds)) > 2  # and not the one that Dask's nanny sets
    run = read_run(project.root / "run.json")
    assert {case.processor for case in run.cases.values()} == {run.machine.cpu}

    (project.root / "run.json").unlink()
    before = stored_files(cluster)
    project.gate("run", "--cluster", cluster.address, "--benchmarks", "Step")
    assert stored_files(cluster)
    assert stored_files(cluster).items() <= before.items()  # None was sent again.


def test_an_old_side_that_reads_the_drivers_folder_is_refused(project, cluster):
    file = project.root / "seconds.txt"
    project.simulated(f"@case\ndef BM_Data(state): loop(state, float(open({str(file)!r}).read()))")
    project.write("seconds.txt", "1e-3")
    project.commit()
    project.write("seconds.txt", "2e-3")

    output = project.gate("compare", "--against", "HEAD", "--cluster", cluster.address, status=2)

    assert "today's seconds.txt" in output


def test_a_case_that_kills_its_dask_worker_fails_alone(project, cluster):
    project.simulated(
        SOME_SLOWER
        + DASK_WORKER
        + """
@case
def BM_Fatal(state):
    os.kill(dask_worker(), 9)
    threading.Event().wait(60)
"""
    )

    project.gate("run", "--cluster", cluster.address, "--output", "run.json", status=2)

    cases = dict(read_run(project.root / "run.json").cases)
    assert "took its Dask worker down, twice" in cases.pop("BM_Fatal").message
    assert [len(case.samples) for case in cases.values()] == [6] * 6


def test_an_interruption_stops_the_workers_and_keeps_what_was_finished(project, cluster, tmp_path):
    count, stuck = tmp_path / "count", tmp_path / "stuck"
    project.simulated(
        f"""
@case
def BM_Stuck(state):
    with open({str(count)!r}, "a") as file:
        if file.tell():
            open({str(stuck)!r}, "w").write(str(os.getpid()))
            threading.Event().wait(600)
    loop(state)
    open({str(count)!r}, "a").write("x")
"""
    )

    with project.start("run", "--cluster", cluster.address, "--output", "run.json") as driver:
        pid = int(wait_until(lambda: stuck.exists() and stuck.read_text()))
        driver.send_signal(signal.SIGINT)
        output = driver.communicate()[0]

    assert (driver.returncode, "Traceback" in output) == (2, False)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
    run = read_run(project.root / "run.incomplete.json")
    assert (run.complete, len(run.cases["BM_Stuck"].samples)) == (False, 1)


def test_the_batch_of_a_lost_worker_runs_elsewhere_and_counts_once(project, own_cluster, tmp_path):
    own_cluster.add_workers(2, "--no-nanny")
    project.simulated(
        SOME_SLOWER
        + DASK_WORKER
        + f"""
@case
def BM_Unlucky(state):
    with open({str(tmp_path / "calls")!r}, "a") as file:
        file.write("x")
        is_time = file.tell() == 4
    if is_time:
        os.kill(dask_worker(), 9)
    loop(state)
"""
    )
    project.commit()
    project.library(seconds=2e-3)

    project.gate("compare", "--against", "HEAD", "--cluster", own_cluster.address, status=1)

    assert [worker.poll() for worker in own_cluster.workers].count(-9) == 1
    assert project.verdicts() == VERDICTS | {"BM_Unlucky": "unchanged"}


def test_an_empty_cluster_and_another_version_are_errors(project, own_cluster, tmp_path):
    project.environment["KERNELGATE_CLUSTER_WAIT"] = "0.5"
    assert "has no workers" in project.gate("run", "--cluster", own_cluster.address, status=2)

    other = shutil.copytree(Path(kernelgate.__file__).parent, tmp_path / "other" / "kernelgate")
    with (other / "errors.py").open("a") as file:
        file.write("# Another version.\n")
    own_cluster.add_workers(1, "--no-nanny", environment={"PYTHONPATH": str(other.parent)})

    output = project.gate("run", "--cluster", own_cluster.address, status=2)
    assert "need the driver's versions" in output


def test_paused_workers_are_an_error(project, own_cluster):
    project.environment["KERNELGATE_CLUSTER_WAIT"] = "0.5"
    own_cluster.add_workers(1, "--no-nanny", "--memory-limit=10MB")

    assert "paused" in project.gate("run", "--cluster", own_cluster.address, status=2)


def test_sending_an_edited_c_file_does_not_count_as_measuring_it(project, cluster):
    project.write("src/mylib/fast.c", "int rounds = 1;")
    project.commit()
    project.write("src/mylib/fast.c", "int rounds = 9;")

    output = project.gate("compare", "--against=HEAD", "--cluster", cluster.address, status=3)

    assert "fast.c" in output


def test_an_adaptive_cluster_is_asked_for_a_worker_and_backfills(project, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # Dask's nanny sets a hash seed in it.
    project.library(seconds=2e-3)
    project.commit()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}

    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        place = ("--cluster", cluster.scheduler_address, "--record", tmp_path / "runs")
        assert "1 regressed" in project.gate("backfill", "HEAD~1..HEAD", *place)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_dasks_own_tls_settings_are_honoured(project, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__KEY": key, f"TLS__{role}__CERT": certificate}
    secure = {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}
    project.simulated("case(loop, name='BM_Secure')")

    with contextlib.closing(LoopbackCluster(tmp_path / "cluster", secure, "tls")) as cluster:
        cluster.add_workers(1, "--no-nanny")
        assert "cannot reach" in project.gate("run", "--cluster", cluster.address, status=2)
        project.environment |= secure
        assert "BM_Secure" in project.gate("run", "--cluster", cluster.address)


def test_an_unreachable_scheduler_and_a_missing_extra_are_errors(project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in project.gate(
            "run", "--cluster", address, status=2
        )

        project.write("without/distributed.py", "raise ImportError('no such module')")
        project.environment["PYTHONPATH"] = str(project.root / "without")
        assert "install kernelgate[cluster]" in project.gate("run", "--cluster", address, status=2)
