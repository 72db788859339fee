import asyncio
import random

import pytest
import pytest_asyncio
from events import Counting, note, work
from pytest_codspeed import BenchmarkFixture


@pytest.fixture
def own():
    note("setup")
    yield
    note("teardown")


@pytest.mark.benchmark
def test_only_marked(own):
    work()


@pytest.mark.codspeed_benchmark(group="loops")
async def test_async():
    await asyncio.sleep(0)
    work()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def loop():
    return asyncio.get_running_loop()


@pytest.mark.parametrize("size", [1, 2])
def test_shared_loop(benchmark, loop, size):
    benchmark(lambda: work(loop.run_until_complete(asyncio.sleep(0, size))))


def test_result(benchmark: BenchmarkFixture):
    assert benchmark(target=Counting()) == 1


def test_seeded(codspeed_benchmark):
    note(codspeed_benchmark(random.random))


def test_ordinary():
    note("ran")


@pytest.mark.benchmark
def test_wrong():
    assert work(1) == (2,)


@pytest.mark.skip
def test_skipped(benchmark):
    benchmark(work)
