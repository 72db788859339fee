"""When an asv benchmark is set up, and what its time holds. All clocks are simulated."""

import importlib
import itertools
import random
import textwrap

import numpy as np
import pytest

from kernelgate.cases.meters import Stopwatch
from kernelgate.worker import protocol
from kernelgate.worker.frameworks import asv_suite
from kernelgate.worker.loading_costs import LoadingCosts
from kernelgate.worker.running import CaseRunner

SUITE = """
import random, numpy.random
now, samples, drawn = 0, [], [random.random()]

class Suite:
    def setup(self):
        global now
        now += 1000
        samples.append(0)
        drawn.append((random.random(), numpy.random.rand()))
        self.timer = lambda: now / 1024

    def time_it(self):
        global now
        now += {ticks}
        samples[-1] += 1
"""
NAMES = (f"samples_{number}" for number in itertools.count())


class Driver:
    def __init__(self, slices):
        self.requests = iter([*map(protocol.Time, slices), protocol.Finish()])
        self.replies = []

    def send(self, reply):
        self.replies.append(reply)

    def receive(self):
        return next(self.requests)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Return a function that runs the suite in slices, and gives its module and their times."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(slices, ticks=1, more=""):
        name = next(NAMES)
        (tmp_path / f"{name}.py").write_text(SUITE.format(ticks=ticks) + textwrap.dedent(more))
        importlib.invalidate_caches()
        load = protocol.Load(str(tmp_path), [], [], str(tmp_path / "cache/bytecode"), [], False)
        [file] = asv_suite.files(load, f"{name}.py")
        [case] = file.collect()
        driver, ticking = Driver(slices), itertools.count().__next__
        start = protocol.Start()
        CaseRunner(start, driver, LoadingCosts(), lambda: Stopwatch(ticking, ticking)).run(case)
        return __import__(name), [reply.wall_ns / 1e9 * 1024 for reply in driver.replies[1:]]

    return run


ONLY_TEARDOWN = """
Suite.teardown, Suite.timer = Suite.setup, staticmethod(lambda: now / 1024)
del Suite.setup
samples.append(0)
"""


@pytest.mark.parametrize(
    ("ticks", "more", "samples"),
    [
        (1, "", [1] * 25),
        (1, "number = 7", [1] * 25),
        (1, ONLY_TEARDOWN, [11, 11, 3, 0]),
        (6, ONLY_TEARDOWN, [2] * 12 + [1, 0]),
        (1, ONLY_TEARDOWN + "sample_time = 0.02", [21, 4, 0]),
        (20, ONLY_TEARDOWN + "number = 7", [7, 7, 7, 4, 0]),
    ],
)
def test_set_up_comes_before_every_call_and_teardown_after_every_sample(run, ticks, more, samples):
    module, _ = run([4, 20], ticks, more)

    assert module.samples == samples


def test_a_slice_holds_the_calls_and_nothing_around_them(run):
    _, ticks = run([4, 20], ticks=3, more="number = 1")

    assert ticks == pytest.approx([12, 60])


def test_inputs_drawn_without_a_seed_are_the_same_on_both_sides(run):
    first, _ = run([1])
    random.seed()
    np.random.seed()
    second, _ = run([1])

    assert first.drawn == second.drawn


@pytest.fixture
def case_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def case_of(text):
        name = next(NAMES)
        (tmp_path / f"{name}.py").write_text(text, encoding="utf-8")
        importlib.invalidate_caches()
        load = protocol.Load(str(tmp_path), [], [], str(tmp_path / "cache/bytecode"))
        [file] = asv_suite.files(load, f"{name}.py")
        [case] = file.collect()
        return case

    return case_of


RATES = "requests/s,MB/sec,rows per second,items_per_second,opsPerSec,ops/µs,1/min,kHz,GFLOPS,Mbps"
AMOUNTS = "seconds,s/op,bytes/sample,ms per step,ops,steps,bytes per hash,papers,unit,"


@pytest.mark.parametrize("unit", [*RATES.split(","), *AMOUNTS.split(",")])
def test_only_a_rate_is_better_when_higher(case_of, unit):
    [report] = case_of(f"def track_it(): return 2\nunit = {unit!r}").body()

    assert report.counters["value"].better == ("higher" if unit in RATES.split(",") else "lower")


@pytest.mark.parametrize(
    ("line", "version", "timeout"),
    [
        ("from importlib.metadata import version", "", None),
        ("from packaging import version", "", None),
        ("from asyncio import timeout", "", None),
        ("version, timeout = 2, 5", "2", 5),
    ],
)
def test_an_imported_name_is_no_setting(case_of, line, version, timeout):
    case = case_of(f"{line}\ndef time_it(): pass")

    assert (case.version, case.timeout_seconds) == (version, timeout)
