"""When an asv benchmark is set up, and what its time holds. All clocks are simulated."""

import itertools
import random
import sys
import textwrap

import numpy as np
import pytest

from kernelgate.cases.meters import Stopwatch
from kernelgate.worker import protocol
from kernelgate.worker.frameworks import asv_benchmark, asv_suite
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

    def run(slices, ticks=1, more="", runner=None):
        name = next(NAMES)
        (tmp_path / f"{name}.py").write_text(SUITE.format(ticks=ticks) + textwrap.dedent(more))
        if runner:
            (tmp_path / "asv_runner.py").touch()
            (tmp_path / "asv_runner-0.dist-info").mkdir()
            metadata = f"Name: asv_runner\nVersion: {runner}\n"
            (tmp_path / "asv_runner-0.dist-info/METADATA").write_text(metadata)
        monkeypatch.syspath_prepend(tmp_path)  # which also makes Python look at the folder anew
        asv_benchmark._runner_sets_up_every_call.cache_clear()
        load = protocol.Load(str(tmp_path), [], [], str(tmp_path / "cache/bytecode"), [], False)
        [file] = asv_suite.files(load, f"{name}.py")
        [case] = file.collect()
        driver, ticking = Driver(slices), itertools.count().__next__
        start = protocol.Start()
        CaseRunner(start, driver, LoadingCosts(), lambda: Stopwatch(ticking, ticking)).run(case)
        return __import__(name), [reply.wall_ns / 1e9 * 1024 for reply in driver.replies[1:]]

    yield run
    asv_benchmark._runner_sets_up_every_call.cache_clear()


@pytest.mark.parametrize(
    ("ticks", "more", "runner", "samples"),
    [
        (1, "", "0.2.5", [11, 11, 3]),
        (6, "", "0.2.5", [2] * 12 + [1]),
        (20, "", "0.2.5", [1] * 25),
        (1, "sample_time = 0.02", "0.2.5", [21, 4]),
        (1, "number = 1", "0.2.5", [1] * 25),
        (20, "number = 7", "0.2.5", [7, 7, 7, 4]),
        (1, "", "0.3.0", [1] * 25),
        (1, "number = 7", "1.0rc1", [1] * 25),
    ],
)
def test_set_up_comes_before_each_of_asvs_samples(run, ticks, more, runner, samples):
    module, _ = run([4, 20], ticks, more, runner)

    assert module.samples == samples


def test_without_asv_short_calls_share_a_set_up(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "asv_runner", None)

    module, _ = run([4, 20])

    assert module.samples == [11, 11, 3]


def test_a_slice_holds_the_calls_and_nothing_around_them(run):
    _, ticks = run([4, 20], ticks=3, more="number = 1")

    assert ticks == pytest.approx([12, 60])


def test_inputs_drawn_without_a_seed_are_the_same_on_both_sides(run):
    first, _ = run([1])
    random.seed()
    np.random.seed()
    second, _ = run([1])

    assert first.drawn == second.drawn
