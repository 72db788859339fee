import os
import random
import time

import pytest
from events import Counting, note, work
from pytest_benchmark.fixture import BenchmarkFixture, FixtureAlreadyUsed

pytestmark = pytest.mark.benchmark(group="calls")


def test_arguments(benchmark, own, table):
    note([name for name in table if name != "late"], os.environ["FROM_FIXTURE"])
    note(benchmark(work, 1, target=2))
    note(benchmark.name, benchmark.fullname, benchmark.param, benchmark.params, benchmark.group)


def test_result(benchmark):
    counting = Counting()
    assert benchmark(function_to_benchmark=counting) == counting.calls
    assert isinstance(benchmark, BenchmarkFixture)
    assert (benchmark.enabled, benchmark.disabled, benchmark.has_error) == (True, False, False)
    with pytest.raises(FixtureAlreadyUsed):
        benchmark(work)
    benchmark.has_error = False


class TestClass:
    def setup_method(self):
        note("setup_method")

    @pytest.mark.benchmark(disable_gc=True, timer=time.process_time)
    def test_decorator(self, benchmark):
        @benchmark
        def _():
            sum(range(100))


def test_asked_for_late(timed, request):
    assert "late" in request.getfixturevalue("late")
    timed(work)


def test_woven(benchmark):
    benchmark.weave(Counting.__call__, lazy=True)
    Counting()()


def test_drawn(benchmark):
    note(random.random())
    benchmark(work)


def test_only_marked(tmp_path):
    (tmp_path / "once").mkdir()


@pytest.mark.huge
def test_deselected(benchmark):
    benchmark(work)


def test_gpu(benchmark, device):
    benchmark(work)


def test_wrong(benchmark):
    assert benchmark(work, 1) == (2,)
