import json
import os
import platform
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from kernelgate.cli.commands import init
from kernelgate.cli.main import main
from kernelgate.init.origin import requirement_from
from kernelgate.settings.pyproject import load_project
from tests.checkouts import git

LOGGED = """
[[tool.kernelgate.logged]]
name = "ops/a+b"
target = "ops.py"
tags = ["mine"]

[[tool.kernelgate.logged]]
name = "gpu"
target = "ops.py"
requires_gpu = true
"""
PROGRAM = """
from kernelgate import TestReporter
with TestReporter("BM_Op") as reporter:
    reporter.benchmark(1, 1.0, 1.0)
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def nox(*words):
    return subprocess.run([sys.executable, "-m", "nox", *words], capture_output=True, text=True)


def test_an_empty_folder_gets_a_working_suite(root, capsys):
    (root / ".git").rmdir()
    assert main(["init"]) == 0
    capsys.readouterr()

    assert main(["list"]) == 0
    assert capsys.readouterr().out.split() == ["BM_Sort/64", "BM_Sort/4096"]


def test_a_second_init_changes_nothing(root):
    main(["init"])
    (root / "benches/bench_example.py").rename(root / "benches/mine.py")
    before = contents(root)

    assert main(["init"]) == 0
    assert contents(root) == before


def test_the_projects_own_files_are_kept_and_still_get_a_gate(root):
    nightly = ".github/workflows/kernelgate-nightly.yml"
    make(root, {"noxfile.py": "mine", "benches/other_tool.py": "mine", nightly: "mine"})
    before = contents(root)

    main(["init"])

    assert before.items() < contents(root).items()
    assert load_project().suites == ("benches/bench_example.py",)
    workflow = (root / ".github/workflows/kernelgate-pull-request.yml").read_text()
    assert "nox -f noxfile_kernelgate.py -s compare" in workflow
    assert "compare" in nox("-f", "noxfile_kernelgate.py", "--list").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_appended_as_the_file_is_written(root, encoding):
    original = "[tool.other]\r\nname = 'é'".encode(encoding)
    (root / "pyproject.toml").write_bytes(original)

    main(["init"])

    extended = (root / "pyproject.toml").read_bytes()
    assert extended.startswith(original)
    assert "\n" not in extended.decode(encoding).replace("\r\n", "")
    assert load_project().suites == ("benches",)


@pytest.mark.parametrize("files", [{"pyproject.toml": "tool = {}"}, {".github": "a file"}])
def test_a_refusal_writes_nothing(root, files):
    make(root, files)
    before = contents(root)

    assert main(["init"]) == 2
    assert contents(root) == before


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["src/lib/__init__.py", "other/__init__.py"], ("src/lib",)),
        (["lib/__init__.py", "tests/__init__.py", "setup.py"], ("lib",)),
        (["lib/__init__.py", "versioneer.py", "make_release.py"], ("lib",)),
        (["lib.py", "test_lib.py", "conftest.py"], ("lib.py",)),
        (["src/lib/__init__.py", "src/space/inner/__init__.py"], ("src",)),
        (["lib/__init__.py", "checks/__init__.py", "checks/test_lib.py"], ("lib",)),
    ],
)
def test_the_code_under_test_is_found(root, files, expected):
    make(root, dict.fromkeys(files, ""))

    main(["init"])

    assert load_project().sources == expected


def test_a_flat_setuptools_project_is_told_to_name_its_packages(root, capsys):
    make(root, {"pyproject.toml": '[project]\nname = "lib"', "lib/__init__.py": ""})

    main(["init"])

    advice = capsys.readouterr().out.partition("add: ")[2].splitlines()[0]
    assert tomllib.loads(advice) == {"packages": {"find": {"include": ["lib*"]}}}


@pytest.mark.parametrize(
    "folders",
    [(".", "lib"), ("lib", "."), ("a/b", "a-b"), ("a/b", "a.b"), ("lib", "Lib"), ("é: #", "ü: #")],
)
def test_each_project_of_a_repository_gets_workflows_of_its_own(root, monkeypatch, folders):
    for folder in folders * 2:  # the second round must add nothing
        (root / folder).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(root / folder)
        assert main(["init"]) == 0

    workflows = [yaml.safe_load(path.read_text()) for path in root.glob(".github/workflows/*")]
    steps = [step for w in workflows for job in w["jobs"].values() for step in job["steps"]]
    inputs = [step.get("with", {}) for step in steps]
    nights = [it.get("working-directory", ".") for it in inputs if it.get("mode") == "nightly"]
    gates = [w for w in workflows if "compare" in w["jobs"]]
    places = [w["defaults"]["run"]["working-directory"] if "defaults" in w else "." for w in gates]
    checks = [w["jobs"]["compare"] for w in gates]
    artifacts = {it["with"]["name"] for it in steps if "upload-artifact" in it.get("uses", "")}
    assert sorted(places) == sorted(nights) == sorted(folders)
    assert len({workflow["name"].lower() for workflow in workflows}) == 4
    assert len({check.get("name", "compare") for check in checks}) == 2
    assert len(artifacts) == 2


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".gitattributes": "* text=auto\n# *.bin filter=lfs", ".gitmodules": ""}, {}),
        ({"data/.gitattributes": "*.bin filter=lfs -text\r\n"}, {"lfs": True}),
        ({".gitmodules": '[submodule "a"]\npath = a'}, {"submodules": "recursive"}),
    ],
)
def test_jobs_that_measure_ask_for_lfs_and_submodules_where_they_are_used(root, files, expected):
    git("init", "--quiet")
    make(root, files)

    main(["init"])

    for name, job in [("nightly", "night"), ("pull-request", "compare")]:
        workflow = yaml.safe_load((root / f".github/workflows/kernelgate-{name}.yml").read_text())
        checkout = workflow["jobs"][job]["steps"][0]["with"]
        assert checkout == {"fetch-depth": 0, "persist-credentials": False, **expected}


def test_a_project_in_a_subfolder_caches_its_own_environment(root, monkeypatch):
    (root / "a b").mkdir()
    monkeypatch.chdir(root / "a b")

    main(["init"])

    (path,) = root.glob(".github/workflows/kernelgate-pull-request-*")
    steps = yaml.safe_load(path.read_text())["jobs"]["compare"]["steps"]
    assert "./a b/.nox" in [step.get("with", {}).get("path") for step in steps]


def test_the_workflows_use_the_python_that_ran_init(root, monkeypatch):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "12", "1"))

    main(["init"])

    text = "".join(path.read_text() for path in root.glob(".github/workflows/*"))
    assert set(re.findall("python-version: (.*)", text)) == {'"3.12"'}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "file:///a%20b/k.whl", "archive_info": {}}, "file:///a%20b/k.whl"),
        (
            {
                "url": "https://token@example.invalid/k",
                "vcs_info": {"vcs": "git", "commit_id": "c"},
            },
            "git+https://example.invalid/k@c",
        ),
        (
            {
                "url": "ssh://git@example.invalid/k",
                "vcs_info": {"vcs": "git", "commit_id": "c"},
                "subdirectory": "s",
            },
            "git+ssh://git@example.invalid/k@c#subdirectory=s",
        ),
    ],
)
def test_the_requirement_names_this_copys_origin_without_secrets(record, expected):
    assert requirement_from(json.dumps(record)) == f"kernelgate @ {expected}"


def test_an_unknown_origin_is_asked_for_and_never_installed_by_name(monkeypatch, capsys):
    monkeypatch.setattr(init, "own_requirement", lambda: "")

    main(["init"])
    done = nox("-s", "benchmarks")

    assert "KERNELGATE in noxfile.py is empty" in capsys.readouterr().out
    assert done.returncode == 1
    assert "set KERNELGATE in noxfile.py" in done.stderr


@pytest.mark.parametrize("noxfile", ["generated", "ours"])
@pytest.mark.parametrize(
    ("tag", "expected"),
    [("regression-test", ["logged(ops/a+b)", "logged(gpu)"]), ("mine", ["logged(ops/a+b)"])],
)
def test_a_tag_selects_the_sessions_of_logged_benchmarks(root, request, noxfile, tag, expected):
    make(root, {"pyproject.toml": LOGGED})
    main(["init"])
    if noxfile == "ours":
        make(root, {"noxfile.py": (request.config.rootpath / "noxfile.py").read_text()})

    sessions = json.loads(nox("--list", "--json", "-t", tag).stdout)

    assert [session["session"] for session in sessions] == expected


@pytest.mark.slow
def test_logged_sessions_run_or_visibly_skip(root, monkeypatch):
    (root / ".git").rmdir()
    make(root, {"pyproject.toml": LOGGED, "ops.py": PROGRAM})
    main(["init"])
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")

    done = nox("--no-venv", "-t", "regression-test")

    assert done.returncode == 0, done.stderr
    assert "BM_Op" in done.stdout
    assert "requires a GPU" in done.stdout
    assert sorted(os.listdir(root / ".kernelgate/logged")) == ["gpu.pb", "ops__a+b.pb"]


def test_what_nox_leaves_behind_is_not_committed(root, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init")
    main(["init"])
    nox("--list")

    assert (root / "__pycache__").is_dir()
    assert "__pycache__" not in git("status", "--short")


def test_a_repositorys_own_ignore_file_serves_its_subfolders(root, monkeypatch):
    make(root, {".gitignore": "mine", "lib/lib.py": ""})
    monkeypatch.chdir(root / "lib")

    main(["init"])

    assert not (root / "lib/.gitignore").exists()
