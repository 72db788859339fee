"""`init` in a project that has benchmarks already."""

import shlex
import tomllib
from pathlib import Path

import pytest
import yaml

from kernelgate.cli.commands import init
from kernelgate.cli.main import main
from kernelgate.settings.pyproject import load_project
from tests.checkouts import Checkout

WORKFLOW = Path(".github/workflows/kernelgate-pull-request.yml")
WORKFLOWS = [
    WORKFLOW.with_stem(f"kernelgate-{it}") for it in ("pull-request", "comment", "nightly")
]
EXTENSION = "setup(ext_modules=[Extension('lib.c', ['c.c'])])"
PROJECT = '[project]\nname = "lib"\n'
ASV = {"asv.conf.json": "{}", "benchmarks/parse.py": "def time_parse(): pass"}
FIXTURE = "def test_it(benchmark): pass"
PLAIN = "def test_it(): assert 'benchmark'"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Checkout(tmp_path).init().write({"pyproject.toml": PROJECT, "src/lib/__init__.py": ""})
    return tmp_path


def initialise(files):
    Checkout(".").write(files)
    assert main(["init"]) == 0
    return tomllib.loads(Path("pyproject.toml").read_text())["tool"]["kernelgate"]


def action_step(workflow=WORKFLOW):
    return yaml.safe_load(workflow.read_text())["jobs"]["compare"]["steps"][-1]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_an_existing_suite_gets_two_settings_and_short_workflows():
    Checkout(".").write(ASV)
    before = contents()

    assert initialise({}) == {"suites": ["asv:benchmarks"], "sources": ["src/lib"]}
    assert contents().keys() - before.keys() == set(WORKFLOWS)
    assert len(WORKFLOW.read_text().splitlines()) == 17
    assert load_project().frameworks == {"benchmarks": "asv"}


@pytest.mark.parametrize(
    ("files", "suites"),
    [
        (
            {"perf/asv.conf.json": '\ufeff{// ours\r\n"benchmark_dir": "b",}', "perf/b/x.py": ""},
            ["asv:perf/b"],
        ),
        ({"bench/test_a.py": FIXTURE, "tests/test_b.py": PLAIN}, ["pytest:bench"]),
        ({"tests/test_a.py": FIXTURE, "tests/test_b.py": PLAIN}, ["pytest:tests/test_a.py"]),
        ({"bench/test_a.py": FIXTURE, "bench/test_b.py": PLAIN}, ["pytest:bench"]),
        ({"bench/speed.py": FIXTURE}, ["pytest:bench/speed.py"]),
        ({"b/test_a.py": "@pytest.mark.benchmark()\nasync def test_it(): pass"}, ["pytest:b"]),
        ({"b/test_a.py": "class TestA:\n def test_it(_, codspeed_benchmark): 0"}, ["pytest:b"]),
        ({**ASV, "test_a.py": FIXTURE}, ["asv:benchmarks", "pytest:test_a.py"]),
        (
            {f"{'b' * 60}{n}/test_a.py": FIXTURE for n in "12"},
            [f"pytest:{'b' * 60}{n}" for n in "12"],
        ),
        ({"asv.conf.json": '{"benchmark_dir": "../elsewhere"}'}, ["benches"]),
        ({"b/test_a.py": FIXTURE + " (", "c/test_a.py": FIXTURE + "\0"}, ["benches"]),
        ({"ignored/test_a.py": FIXTURE, ".gitignore": "ignored"}, ["benches"]),
        ({"env/test_a.py": FIXTURE, "env/pyvenv.cfg": ""}, ["benches"]),
        ({"other/test_a.py": FIXTURE, "other/pyproject.toml": ""}, ["benches"]),
    ],
)
def test_suites_are_found_by_reading(files, suites):
    assert initialise(files)["suites"] == suites
    assert len(load_project().suites) == len(suites)


@pytest.mark.parametrize(
    ("files", "builds"),
    [
        ({"setup.py": EXTENSION}, True),
        ({"setup.py": "setup(ext_modules=[])"}, False),
        ({"pyproject.toml": '[build-system]\nbackend-path = ["b"]', "src/lib/c.pyx": ""}, True),
        ({"pyproject.toml": '[build-system]\nbackend-path = ["b"]'}, False),
        ({"setup.py": "setup()  # no ext_modules"}, False),
        ({"pyproject.toml": '[build-system]\nrequires = ["scikit_build_core>=1"]'}, True),
        ({"pyproject.toml": '[build-system]\nrequires = ["maturin"]'}, True),
        ({"pyproject.toml": '[[tool.setuptools.ext-modules]]\nname = "lib.c"'}, True),
    ],
)
def test_a_project_with_extensions_is_built(files, builds):
    assert initialise(files).get("build", False) is builds


GROUPS = """
[dependency-groups]
dev = ["ruff", { include-group = "speed" }]
tests = ["pytest>8"]
speed = [{ include-group = "tests" }, { include-group = "speed" }, "Pytest_CodSpeed"]
"""
EXTRAS = '[project.optional-dependencies]\nbench = ["asv"]\nfast = ["numpy"]\ndocs = ["furo"]'
PYTEST = {"bench/test_a.py": FIXTURE}
NUMPY = {**ASV, "benchmarks/parse.py": "import json, lib, numpy"}


@pytest.mark.parametrize(
    ("files", "install"),
    [
        (ASV, "-e ."),
        ({**ASV, "setup.py": EXTENSION}, "."),
        (PYTEST, "-e . pytest"),
        ({**PYTEST, "pyproject.toml": PROJECT + GROUPS}, "-e . --group speed"),
        ({**NUMPY, "pyproject.toml": PROJECT + EXTRAS}, "-e .[bench,fast]"),
        ({**NUMPY, "setup.cfg": "[options.extras_require]\nall =\n  numpy>1"}, "-e .[all]"),
        ({**NUMPY, "pyproject.toml": "", "requirements.txt": "numpy"}, "-r requirements.txt"),
        (
            {**PYTEST, "requirements/ci.txt": "-r test.txt", "requirements/test.txt": "pytest==8"},
            "-e . -r requirements/test.txt",
        ),
        ({**NUMPY, "asv.conf.json": "{matrix: {req: {numpy: [], six: null}}}"}, "-e . numpy"),
        (
            {**ASV, "asv.conf.json": "{matrix: {mkl: [], 'pip+a': []}, conda_channels: ['c']}"},
            "-e . a",
        ),
    ],
)
def test_the_workflow_installs_what_the_benchmarks_need(files, install, capsys):
    initialise(files)

    assert shlex.split(action_step()["with"]["install"]) == install.split()
    assert "names no package" not in capsys.readouterr().out


def test_no_package_is_guessed_from_an_import(capsys):
    initialise(NUMPY)

    assert action_step()["with"]["install"] == "-e ."
    assert "no package for these imports: numpy." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.14"'}, "3.14"),
        ({".python-version": "3.10.4\n"}, "3.10"),
    ],
)
def test_the_workflow_uses_a_python_that_the_project_supports(files, version):
    initialise(ASV | files)

    assert action_step()["with"]["python-version"] == version


@pytest.mark.parametrize(
    ("origin", "uses"),
    [
        ("git+https://github.com/some/copy.git@abc", "some/copy@abc"),
        ("git+https://example.invalid/some/copy@abc", "./path/to/kernelgate"),
    ],
)
def test_the_action_comes_from_where_kernelgate_did(monkeypatch, capsys, origin, uses):
    monkeypatch.setattr(init, "own_requirement", lambda: f"kernelgate @ {origin}")

    initialise(ASV)

    assert action_step()["uses"] == uses
    assert ("say where kernelgate is" in capsys.readouterr().out) is uses.startswith(".")


def test_a_folders_name_stays_text_in_the_workflow(root, monkeypatch):
    (folder := root / "a: ${{ b }}").mkdir()
    monkeypatch.chdir(folder)

    initialise(ASV)

    [workflow] = root.glob(".github/workflows/*pull-request*")
    assert action_step(workflow)["with"]["working-directory"] == "a: ${{ '${{' }} b }}"


def test_a_second_init_keeps_what_was_edited(capsys):
    initialise(ASV)
    WORKFLOW.write_text("mine")
    before = contents()
    capsys.readouterr()

    initialise({})

    assert contents() == before
    said = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert said == [["kept", str(path)] for path in ("pyproject.toml", *WORKFLOWS)]


def test_a_project_with_nox_sessions_keeps_them_and_is_told_what_they_leave_out(capsys):
    initialise({"pyproject.toml": PROJECT + GROUPS})
    Checkout(".").write({**PYTEST, "setup.py": EXTENSION})
    before = contents()

    initialise({})

    assert contents() == before
    said = capsys.readouterr().out
    assert '"pytest:bench"' in said
    assert "`uv pip install . --group speed`" in said
    assert "add `build = true`" in said


def test_unreadable_asv_settings_are_named_and_nothing_is_written(capsys):
    Checkout(".").write({**ASV, "asv.conf.json": "{"})
    before = contents()

    assert main(["init"]) == 2
    assert "asv.conf.json is not valid JSON" in capsys.readouterr().err
    assert contents() == before


def test_a_workspace_gets_the_suites_and_sources_of_its_members():
    files = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["packages/*"]'}
    for name in ("api", "sdk"):
        files[f"packages/{name}/pyproject.toml"] = f'[project]\nname = "{name}"'
        files[f"packages/{name}/src/{name}/__init__.py"] = ""
    files["packages/sdk/benchmarks/test_it.py"] = FIXTURE

    assert initialise(files) == {
        "suites": ["pytest:packages/sdk/benchmarks"],
        "sources": ["src/lib", "packages/api/src/api", "packages/sdk/src/sdk"],
    }


def test_a_suite_for_another_repository_says_what_to_write_there(root, capsys):
    Path("src/lib/__init__.py").unlink()
    Checkout(".").write({**ASV, "asv.conf.json": '{"repo": "https://example.invalid/lib.git"}'})
    before = contents()

    assert main(["init"]) == 2
    assert f'suites = ["asv:../{root.name}/benchmarks"]' in capsys.readouterr().err
    assert contents() == before
