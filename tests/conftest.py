"""Set-up shared by all tests: a fresh compilation cache, seeded properties, the shared data."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def _compilation_cache():
    # numba does not notice an edit to a callee in another file, so the folder names the sources.
    digest = hashlib.sha256()
    for folder in ("kernels", "suite/tfports"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    current = ROOT / ".pytest_cache" / "numba" / digest.hexdigest()[:16]
    for stale in current.parent.glob("*"):
        if stale != current:
            shutil.rmtree(stale, ignore_errors=True)
    return current


os.environ.setdefault("NUMBA_CACHE_DIR", str(_compilation_cache()))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The reference data beside the checkout; a test that asks for it skips without it."""
    if not (SHARED / "tensorflow").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED
