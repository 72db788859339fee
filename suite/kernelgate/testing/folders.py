"""Where a test may write, and where its data lies. Bazel's variables are honoured."""

import atexit
import functools
import os
import shutil
import tempfile


@functools.cache
def get_temp_dir() -> str:
    """Return a folder for the whole process, which is removed when it exits."""
    parent = os.environ.get("TEST_TMPDIR") or None
    if parent:
        os.makedirs(parent, exist_ok=True)
    folder = os.path.abspath(tempfile.mkdtemp(prefix="kernelgate-test-", dir=parent))
    atexit.register(_remove, folder, os.getpid())
    return folder


def test_src_dir_path(relative_path: str) -> str:
    """Return the absolute path of test data, in Bazel's runfiles or else the current folder."""
    runfiles = os.environ.get("TEST_SRCDIR")
    if not runfiles:
        return os.path.abspath(relative_path)
    return os.path.join(runfiles, os.environ.get("TEST_WORKSPACE", ""), "tensorflow", relative_path)


test_src_dir_path.__test__ = False  # type: ignore[attr-defined]  # pytest collects by name


def _remove(folder: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child inherits the handler
        shutil.rmtree(folder, ignore_errors=True)
