import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelgate.cli.main import main
from kernelgate.errors import KernelgateError
from kernelgate.history import branch
from kernelgate.history.branch import BRANCH, fetch_runs, push_runs
from tests.checkouts import git


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Makes a clone that has recorded one run, with no user name set, as on a fresh runner."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init", "--bare", "origin.git", folder=tmp_path)

    def make(number):
        git("clone", "origin.git", f"clone {number}", folder=tmp_path)
        history = tmp_path / f"clone {number}" / "history"
        history.mkdir()
        (history / name_of(number)).write_bytes(bytes([number, 13, 10, 0, 255]))
        return history

    return make


def push(history):
    return push_runs(history.parent, history)


def fetch(history):
    return fetch_runs(history.parent, history)


def name_of(number):
    return f"2030010{number}T000000Z-abc.pb"


def published(tmp_path):
    return git("ls-tree", "--name-only", BRANCH, folder=tmp_path / "origin.git").split()


def test_runs_come_back_exactly_and_the_clone_is_left_alone(writer):
    first, second = writer(1), writer(2)

    assert (fetch(first), push(first), push(first)) == (0, 1, 0)
    assert fetch(second) == 1
    assert (second / name_of(1)).read_bytes() == (first / name_of(1)).read_bytes()
    assert git("status", "--short", "--branch", folder=second).splitlines()[1:] == ["?? ./"]
    assert git("branch", "--all", folder=second) == ""


def test_only_recorded_runs_are_published_and_the_rest_is_named(
    writer, tmp_path, monkeypatch, capsys
):
    history = writer(1)
    (history / "2029").mkdir()
    for name in ("weights.pb", ".gitkeep", "20300131T020000Z-nightly.pb"):
        (history / name).touch()
    monkeypatch.chdir(history.parent)

    assert main(["sync", "history", "--push"]) == 0

    assert published(tmp_path) == [name_of(1), "20300131T020000Z-nightly.pb"]
    assert "Did not push 2029, weights.pb: only runs that `--record`" in capsys.readouterr().out


@pytest.mark.parametrize("folders", [(".", "a"), ("a/b", "."), ("a/é c", "a/b"), ("a/b", "a")])
def test_each_project_of_a_repository_keeps_its_own_history(writer, tmp_path, monkeypatch, folders):
    def sync(history, folder, *words):
        project = history.parent / folder
        (project / "benches").mkdir(parents=True, exist_ok=True)
        (project / "pyproject.toml").write_text("[tool.kernelgate]")
        monkeypatch.chdir(project / "benches")
        assert main(["sync", str(history), *words]) == 0
        return sorted(os.listdir(history))

    sync(writer(1), folders[0], "--push")

    assert sync(writer(2), folders[1], "--push") == [name_of(2)]
    assert sync(writer(3), folders[0], "--push") == [name_of(1), name_of(3)]
    assert sync(writer(4), folders[1]) == [name_of(2), name_of(4)]


def test_a_writer_that_loses_the_race_keeps_both_runs(writer, tmp_path, monkeypatch):
    loser, winner = writer(1), writer(2)
    commit = branch._commit

    def commit_after_the_winner(*arguments):
        monkeypatch.setattr(branch, "_commit", commit)
        push(winner)
        return commit(*arguments)

    monkeypatch.setattr(branch, "_commit", commit_after_the_winner)
    push(loser)

    assert published(tmp_path) == [name_of(1), name_of(2)]


def test_concurrent_writers_lose_nothing(writer, tmp_path):
    histories = [writer(number) for number in range(1, 6)]

    with ThreadPoolExecutor() as pool:
        list(pool.map(push, histories))

    assert published(tmp_path) == [name_of(number) for number in range(1, 6)]


def test_a_refused_push_gives_gits_reason(writer, tmp_path):
    history = writer(1)
    hook = tmp_path / "origin.git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho read-only token; exit 1")
    hook.chmod(0o755)

    with pytest.raises(KernelgateError, match="read-only token"):
        push(history)


def test_an_unreachable_origin_is_not_an_empty_history(writer, tmp_path):
    history = writer(1)
    (tmp_path / "origin.git").rename(tmp_path / "moved")

    with pytest.raises(KernelgateError, match="ls-remote"):
        fetch(history)


def test_git_ignores_a_history_in_the_state_folder(writer, monkeypatch):
    push(writer(1))
    monkeypatch.chdir(writer(2).parent)
    before = git("status", "--short")

    assert main(["sync", ".kernelgate/history"]) == 0
    assert os.listdir(".kernelgate/history") == [name_of(1)]
    assert git("status", "--short") == before


@pytest.mark.parametrize(
    ("folder", "complaint"),
    [("file", "file: it is a file; name a folder"), ("file/in", "file/in: Not a directory")],
)
def test_a_file_is_refused_as_the_folder(writer, monkeypatch, capsys, folder, complaint):
    clone = writer(1).parent
    (clone / "file").touch()
    monkeypatch.chdir(clone)

    assert main(["sync", folder]) == 2
    assert complaint in capsys.readouterr().err
