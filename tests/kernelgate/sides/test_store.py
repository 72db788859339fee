"""The cache stays bounded and private, and runs that share it do not harm each other."""

import os
import stat

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.files import cache_home
from kernelgate.sides import store
from kernelgate.sides.store import Kind, Store


def filled(cache, owner, key, size_bytes=100):
    with Store(cache, owner) as run:
        return run.obtain(Kind.PACKAGES, key, lambda it: (it / "a").write_bytes(bytes(size_bytes)))


def keys(cache):
    return set(os.listdir(cache / Kind.PACKAGES))


def test_the_least_recently_used_entries_go_beyond_the_limit(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 250)
    for age, key in enumerate(["recent", "older"], start=1):
        entry = filled(cache, tmp_path, key).parent
        os.utime(entry, (entry.stat().st_mtime - age,) * 2)

    filled(cache, tmp_path, "new")

    assert keys(cache) == {"new", "recent"}


def test_the_entries_of_a_deleted_project_go(cache, tmp_path):
    (tmp_path / "gone").mkdir()
    filled(cache, tmp_path / "gone", "theirs")
    (tmp_path / "gone").rmdir()

    filled(cache, tmp_path, "ours")

    assert keys(cache) == {"ours"}


def test_an_entry_stays_while_another_run_uses_it(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 0)
    filled(cache, tmp_path, "theirs")
    with Store(cache, tmp_path) as other:
        other.obtain(Kind.PACKAGES, "theirs")
        filled(cache, tmp_path, "first")
        assert keys(cache) == {"theirs", "first"}

    filled(cache, tmp_path, "second")

    assert keys(cache) == {"second"}


def test_two_runs_never_get_one_checkout(cache, tmp_path):
    with Store(cache, tmp_path) as one, Store(cache, tmp_path) as other:
        taken = [run.claim(Kind.CHECKOUTS) for run in (one, other, one)]
    with Store(cache, tmp_path) as later:
        assert len(set(taken)) == 3
        assert later.claim(Kind.CHECKOUTS) == taken[0]


def test_an_interrupted_entry_is_made_again(cache, tmp_path):
    def fill(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Store(cache, tmp_path) as run:
        run.obtain(Kind.PACKAGES, "key", fill)

    assert os.listdir(filled(cache, tmp_path, "key")) == ["a"]


def test_an_entry_is_made_once_unless_it_was_changed(cache, tmp_path):
    folder = filled(cache, tmp_path, "key", 1)
    (folder / "added").touch()
    assert os.listdir(filled(cache, tmp_path, "key", 2)) == ["a"]
    assert (folder / "a").stat().st_size == 1

    (folder / "a").write_text("x")

    assert (filled(cache, tmp_path, "key", 3) / "a").stat().st_size == 3


def test_the_cache_is_private_and_never_inside_the_repository(tmp_path, monkeypatch):
    monkeypatch.delenv("KERNELGATE_CACHE_DIR")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "repository/.cache"))

    folder = cache_home(tmp_path / "repository")

    assert (folder.parent, stat.S_IMODE(folder.stat().st_mode)) == (tmp_path, 0o700)
    monkeypatch.setenv("KERNELGATE_CACHE_DIR", str(tmp_path / "repository/cache"))
    with pytest.raises(KernelgateError, match="outside"):
        cache_home(tmp_path / "repository")
