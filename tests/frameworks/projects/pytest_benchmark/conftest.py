import os

import pytest
from events import log, note

ALIVE = []


def pytest_addoption(parser):
    parser.addoption("--engine", default="plain")
    parser.addoption("--size", default="1")


def pytest_ignore_collect(collection_path, config):
    return None if config.getoption("--benchmark-enable") else True


def pytest_runtest_setup(item):
    if "gpu" in item.name:
        pytest.skip("no GPU")


def pytest_benchmark_update_json(config, benchmarks, output_json): ...


def _wider(name):
    log("wider", "setup", name)
    ALIVE.append(name)
    yield ALIVE
    ALIVE.remove(name)
    log("wider", "teardown", name)


@pytest.fixture(scope="session")
def once():
    os.environ["FROM_FIXTURE"] = "1"
    yield from _wider("session")


@pytest.fixture(scope="module", params=["small", "large"])
def table(request, once):
    yield from _wider(request.param)


@pytest.fixture(scope="module")
def late():
    yield from _wider("late")


@pytest.fixture(scope="module")
def device():
    yield from _wider("device")


@pytest.fixture
def own(request):
    note("setup", request.config.getoption("--engine"), request.config.getoption("--size"))
    yield
    note("teardown")


@pytest.fixture
def timed(request):
    return request.getfixturevalue("benchmark")
