import runpy

import numba
import pytest

from flowkernels import _compile

PROGRAM = """
from flowkernels._compile import callback, kernel

@kernel
def doubled(value):
    return 2 * value

@callback("int64(int64)")
def tripled(value):
    return 3 * value
"""


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Load a module of kernels afresh, run them, and say which came from the disk."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "module.py").write_text(PROGRAM)

    def load_and_run():
        module = runpy.run_path(str(tmp_path / "module.py"), run_name=__name__)
        assert (module["doubled"](5), module["tripled"].ctypes(5)) == (10, 15)
        return bool(module["doubled"].stats.cache_hits), bool(module["tripled"].cache_hits)

    return load_and_run


def test_cached_code_is_reused_until_any_file_of_the_package_changes(cache_hits, monkeypatch):
    assert [cache_hits(), cache_hits()] == [(False, False), (True, True)]

    monkeypatch.setattr(_compile, "_package_digest", lambda: b"the next release")

    assert [cache_hits(), cache_hits()] == [(False, False), (True, True)]


def test_old_code_behind_a_new_index_never_runs(cache_hits, tmp_path, monkeypatch):
    cache_hits()
    old_code = {path: path.read_bytes() for path in tmp_path.rglob("*.nbc")}
    monkeypatch.setattr(_compile, "_package_digest", lambda: b"the next release")
    cache_hits()
    for path, code in old_code.items():  # as if it had been interrupted after writing the index
        path.write_bytes(code)

    assert [cache_hits(), cache_hits()] == [(False, False), (True, True)]


def test_kernels_run_where_no_cache_folder_can_be_written(cache_hits, tmp_path, monkeypatch):
    # A file in each folder's place stops even root.
    (tmp_path / "__pycache__").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "__pycache__"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))

    assert [cache_hits(), cache_hits()] == [(False, False)] * 2
