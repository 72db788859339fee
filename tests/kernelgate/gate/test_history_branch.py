import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.gate import history_branch
from kernelgate.gate.history_branch import BRANCH, fetch_runs, push_runs


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True)


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Makes a clone that has recorded one run, with no user name set, as on a fresh runner."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git(tmp_path, "init", "--bare", "origin.git")

    def make(number):
        git(tmp_path, "clone", "origin.git", f"clone {number}")
        history = tmp_path / f"clone {number}" / "history"
        history.mkdir()
        (history / name_of(number)).write_bytes(bytes([number, 13, 10, 0, 255]))
        return history

    return make


def name_of(number):
    return f"2030010{number}T000000Z-abc.pb"


def published(tmp_path):
    return git(tmp_path / "origin.git", "ls-tree", "--name-only", BRANCH).split()


def test_runs_come_back_exactly_and_the_clone_is_left_alone(writer):
    first, second = writer(1), writer(2)

    assert (fetch_runs(first, first), push_runs(first, first), push_runs(first, first)) == (0, 1, 0)
    assert fetch_runs(second, second) == 1
    assert (second / name_of(1)).read_bytes() == (first / name_of(1)).read_bytes()
    assert git(second, "status", "--short", "--branch").splitlines()[1:] == ["?? ./"]
    assert git(second, "branch", "--all") == ""


def test_only_recorded_runs_are_published(writer, tmp_path):
    history = writer(1)
    (history / "weights.pb").touch()

    push_runs(history, history)

    assert published(tmp_path) == [name_of(1)]


def test_a_writer_that_loses_the_race_keeps_both_runs(writer, tmp_path, monkeypatch):
    loser, winner = writer(1), writer(2)
    commit = history_branch._commit

    def commit_after_the_winner(*arguments):
        monkeypatch.setattr(history_branch, "_commit", commit)
        push_runs(winner, winner)
        return commit(*arguments)

    monkeypatch.setattr(history_branch, "_commit", commit_after_the_winner)
    push_runs(loser, loser)

    assert published(tmp_path) == [name_of(1), name_of(2)]


def test_concurrent_writers_lose_nothing(writer, tmp_path):
    histories = [writer(number) for number in range(1, 6)]

    with ThreadPoolExecutor() as pool:
        list(pool.map(push_runs, histories, histories))

    assert published(tmp_path) == [name_of(number) for number in range(1, 6)]


def test_a_refused_push_gives_gits_reason(writer, tmp_path):
    history = writer(1)
    hook = tmp_path / "origin.git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho read-only token; exit 1")
    hook.chmod(0o755)

    with pytest.raises(KernelgateError, match="read-only token"):
        push_runs(history, history)


def test_an_unreachable_origin_is_not_an_empty_history(writer, tmp_path):
    history = writer(1)
    (tmp_path / "origin.git").rename(tmp_path / "moved")

    with pytest.raises(KernelgateError, match="ls-remote"):
        fetch_runs(history, history)
