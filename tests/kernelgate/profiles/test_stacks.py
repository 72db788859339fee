"""Which samples count, and how addresses divide those of compiled code."""

import os
import threading
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import kernelgate
from kernelgate.judge.profiles import Profile, own_seconds
from kernelgate.measure.profiling import addresses
from kernelgate.measure.profiling.sources import Sources
from kernelgate.measure.profiling.spy import Frame
from kernelgate.measure.profiling.stacks import StackReader
from kernelgate.worker.idle_threads import idle_lines
from kernelgate.worker.protocol import Symbol

HARNESS = Path(kernelgate.__file__).parent
WORKER = (
    Frame("serve", str(HARNESS / "worker/serving.py"), 1),
    Frame("run", str(HARNESS / "worker/running.py"), 1),
)
BENCH = """\
def case(state):
    state.pause_timing()
    prepare()
    state.resume_timing()
    timed()
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "bench.py").write_text(BENCH)
    return str(tmp_path / "bench.py")


@pytest.fixture
def reader(tmp_path, file):
    names = {0x100: "first", 0x200: "second", 0x300: ".const.text"}
    symbols = [Symbol(address, name, name, file) for address, name in names.items()]
    sources = Sources(SimpleNamespace(root=tmp_path, installed=None))
    return StackReader(sources, symbols, native=True, by_line=False)


def by_name(stacks):
    return {function.name: count for function, count in own_seconds(stacks).items()}


def test_a_pause_takes_its_share_of_the_time_and_is_never_blamed(reader, file):
    clock = Frame("resume_timing", str(HARNESS / "cases/state.py"), 1)
    thread = {
        (*WORKER, Frame("case", file, 3), Frame("prepare", file, 9)): 6,
        (*WORKER, Frame("case", file, 4), clock): 50,
        (*WORKER, Frame("case", file, 5), Frame("timed", file, 9)): 2,
    }

    samples = reader.read([Counter(thread)], in_slices=True)

    assert (samples.ticks, by_name(samples.stacks)) == (8, {"timed": 2})


def test_a_thread_is_not_blamed_for_a_line_at_which_it_waits_without_the_case(reader, file):
    main = Counter({(*WORKER, Frame("case", file, 5), Frame("timed", file, 9)): 10})
    sleeping = (Frame("heartbeat", file, 20), Frame("clock_nanosleep", "libc.so.6", 0))
    other = Counter({sleeping: 9, (Frame("heartbeat", file, 21),): 1})

    samples = reader.read([main, other], in_slices=True, idle={(file, 20)})

    assert by_name(samples.stacks) == {"timed": 10, "heartbeat": 1}


def test_a_waiting_thread_is_idle():
    lock, started = threading.Lock(), threading.Event()

    def wait():
        started.set(), lock.acquire()

    with lock:
        threading.Thread(target=wait).start()
        started.wait()
        assert (__file__, wait.__code__.co_firstlineno + 1) in idle_lines()


def test_addresses_give_compiled_functions_their_shares_and_less_noise(reader, file):
    case = (*WORKER, Frame("case", file, 5))
    thread = Counter({(*case, Frame("0x110", "?", 0)): 7, case: 3})
    samples = reader.read([thread], in_slices=True)

    stacks = reader.refined(samples, Counter({0x110: 500, 0x220: 400, 0x310: 40, 0x10: 60}))

    assert by_name(stacks) == pytest.approx({"first": 5, "second": 4, "case": 1})
    variances = Profile(1.0, samples.ticks, stacks, addresses=1000).variances
    assert {it.name: variance for it, variance in variances.items()} == pytest.approx(
        {"first": 0.05, "second": 0.04, "case": 1}
    )


def test_the_caller_gets_the_addresses_outside_compiled_code_though_it_was_never_seen(reader, file):
    thread = Counter({(*WORKER, Frame("case", file, 5), Frame("0x110", "?", 0)): 10})

    stacks = reader.refined(reader.read([thread], in_slices=True), Counter({0x110: 90, 0x10: 10}))

    assert by_name(stacks) == pytest.approx({"first": 9, "case": 1})


def test_sampled_addresses_lie_in_the_code_of_the_process():
    if not addresses.can_sample(os.getpid()):
        pytest.skip("needs permission for perf events")

    with addresses.sampling(os.getpid(), 1) as counts:
        sum(range(3_000_000))

    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    code = [range(*(int(end, 16) for end in it[0].split("-"))) for it in maps if "x" in it[1]]
    assert counts
    assert all(any(address in span for span in code) for address in counts)
