"""The store stays bounded, and runs that share it do not harm each other."""

import os
import subprocess
import sys

import pytest

from kernelgate.replay import store
from kernelgate.settings.project import Project

KIND = store.CacheKind.ENVIRONMENTS

OTHER_RUN = """
import sys
from pathlib import Path
from kernelgate.settings.project import Project
from kernelgate.replay import store
store.obtain(Project(Path(sys.argv[1])), store.CacheKind.ENVIRONMENTS, "theirs")
print("using", flush=True)
input()
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def leave_entries(project, seconds):
    for second in seconds:
        entry = project.state_folder() / KIND.folder_name / f"left-{second}"
        entry.mkdir(parents=True)
        os.utime(entry, (second, second))


def names(project):
    return set(os.listdir(project.state_folder() / KIND.folder_name))


def test_the_least_recently_used_entries_go(project):
    store.obtain(project, KIND, "used")
    store.release(project)
    os.utime(project.state_folder() / KIND.folder_name / "used", (0, 0))
    leave_entries(project, range(1, 10))

    store.find(project, KIND, "used")
    store.release(project)
    store.obtain(project, KIND, "new")
    store.release(project)

    assert names(project) == {"new", "used", "left-9"}


def test_another_runs_entry_stays_until_that_run_is_dead(project):
    command = [sys.executable, "-c", OTHER_RUN, project.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline().strip() == b"using"
        os.utime(project.state_folder() / KIND.folder_name / "theirs", (0, 0))
        leave_entries(project, range(1, 10))
        store.obtain(project, KIND, "first")
        store.release(project)
        assert "theirs" in names(project)
        other.kill()

    store.obtain(project, KIND, "second")
    store.release(project)

    assert "theirs" not in names(project)
    assert len(os.listdir(project.state_folder() / "runs")) == 0


def test_an_interrupted_entry_is_never_found(project):
    def fill(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.obtain(project, KIND, "key", fill)

    assert store.find(project, KIND, "key") is None


def test_the_first_of_two_runs_to_finish_an_entry_keeps_it(project):
    def overtaken(folder):
        (folder / "slow").touch()
        store.obtain(project, KIND, "key", lambda other: (other / "quick").touch())

    assert os.listdir(store.obtain(project, KIND, "key", overtaken)) == ["quick"]
