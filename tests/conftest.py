"""Set-up shared by all tests: seeded properties, and the shared data."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import impatient

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files of slow tests go first, so that the quick ones keep every core busy to the end."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session")
def shared():
    """The reference data beside the checkout; a test that asks for it skips without it."""
    if not (SHARED / "tensorflow").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps the tests' checkouts out of the developer's cache."""
    os.environ["KERNELGATE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_side_outlives_its_test():
    yield
    if sides := sys.modules.get("tests.sides"):
        sides.end_run()


@pytest.fixture(autouse=True)
def _impatience(request, monkeypatch):
    if request.node.get_closest_marker("slow") and not request.node.get_closest_marker("patient"):
        impatient.shorten(monkeypatch.setattr)
        monkeypatch.setenv(impatient.VARIABLE, "1")
