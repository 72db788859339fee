import argparse

import pytest

from kernelgate.cli.logged_flags import add_logged_arguments, project_from_flags
from kernelgate.errors import KernelgateError


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/bench.py").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def project_of(*words):
    parser = argparse.ArgumentParser()
    add_logged_arguments(parser)
    return project_from_flags(parser.parse_args(words))


def test_without_the_flags_the_settings_decide():
    assert project_of() is None


def test_the_flags_need_no_settings():
    (benchmark,) = project_of(
        "--name=//ops:nightly",
        "--test_name=//ops:bench",
        "--test_args=--benchmarks=.. 'a b'",
        "--test_args=--c",
        "--benchmark_type=PYTHON_BENCHMARK",
    ).logged

    assert (benchmark.name, benchmark.target) == ("//ops:nightly", "ops/bench.py")
    assert (benchmark.type, benchmark.args) == (
        "python_benchmark",
        ("--benchmarks=..", "a b", "--c"),
    )
    assert "regression-test" in benchmark.tags


def test_a_path_starts_from_the_current_folder_and_replaces_the_suites(root, monkeypatch):
    (root / "pyproject.toml").write_text('[tool.kernelgate]\nsuites = ["ops"]')
    monkeypatch.chdir(root / "ops")

    project = project_of("--test_name=bench.py")

    assert (project.suites, project.logged[0].target) == ((), "ops/bench.py")


def test_a_declared_target_keeps_its_build_command(root):
    declaration = '[[tool.kernelgate.logged]]\nname = "a"\ntarget = "out/b"\nbuild = "make"'
    (root / "pyproject.toml").write_text(declaration)

    assert project_of("--test_name=//out:b").logged[0].build == ("make",)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--name=a"], "need --test_name"),
        (["--test_name=//ops"], "not a single target"),
        (["--test_name=//ops:all"], "not a single target"),
        (["--test_name=//ops:absent"], "there is no file"),
        (["--test_name="], "not a path"),
        (["--test_name=//ops:bench", "--name="], "--name: must be"),
        (["--test_name=//ops:bench", "--benchmark_type=android"], "--benchmark_type: expected"),
        (["--test_name=//ops:bench", "--test_args='"], "--test_args: cannot split"),
    ],
)
def test_bad_flags_are_refused_by_name(words, message):
    with pytest.raises(KernelgateError, match=message):
        project_of(*words)
