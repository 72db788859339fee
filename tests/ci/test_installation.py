"""The package as users get it: from a wheel or a git URL, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checkouts import Checkout
from tests.ci.claimed import CLAIMED_PYTHONS
from tests.ci.sample_project import SUITE

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent.parent
UV = [sys.executable, "-m", "uv"]


def run(*command, cwd=None, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    """Both hold the working tree, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("suite", "kernels"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    Checkout(copy).init().commit()
    run(*UV, "build", "--wheel", cwd=copy)
    (wheel,) = (copy / "dist").glob("*.whl")
    return {"wheel": wheel.as_uri(), "git": f"git+{copy.as_uri()}"}


def make_venv(version, folder):
    find = [*UV, "python", "find", "--no-python-downloads", "--no-project", version]
    environment = {**os.environ, "PYENV_VERSION": version}  # or pyenv's shims hide it
    python = subprocess.run(find, env=environment, capture_output=True, text=True).stdout.strip()
    if not python:
        pytest.skip(f"uv finds no Python {version}")
    run(*UV, "venv", "--python", python, folder)
    return folder


@pytest.mark.parametrize(
    ("origin", "version"), [("git", CLAIMED_PYTHONS[0]), ("wheel", CLAIMED_PYTHONS[-1])]
)
def test_an_installed_copy_runs_the_ports_and_a_users_gate(origins, origin, version, tmp_path):
    venv = make_venv(version, tmp_path / "venv")
    requirement = f"kernelgate @ {origins[origin]}"
    run(*UV, "pip", "install", "--python", venv, requirement)
    kernelgate = venv / "bin/kernelgate"
    project = tmp_path / "project"
    project.mkdir()

    ports = ["--suite=tfports", "--benchmarks=^BM_Allocation/1$"]
    assert "BM_Allocation/1" in run(kernelgate, "run", *ports, cwd=project)

    Checkout(project).write({"library.py": "SECONDS = [1] * 4", "factors.py": "FACTORS = [1] * 4"})
    run(kernelgate, "init", cwd=project)
    assert f'"{requirement}' in (project / "noxfile.py").read_text()
    (project / "benches/bench_example.py").write_text(SUITE)
    Checkout(project).init().commit()
    run(kernelgate, "baseline", cwd=project)
    (project / "library.py").write_text("SECONDS = [1, 2, 1, 1]")
    run(kernelgate, "compare", "--json=out.json", "--html=out.html", cwd=project, status=1)
    cases = json.loads((project / "out.json").read_text())["cases"]
    assert [case["name"] for case in cases if case["verdict"] != "unchanged"] == ["work_1"]


def test_the_generated_noxfile_installs_kernelgate_and_runs_the_example(tmp_path):
    run(sys.executable, "-m", "kernelgate", "init", cwd=tmp_path)

    assert "BM_Sort/4096" in run(sys.executable, "-m", "nox", cwd=tmp_path)


def test_a_session_that_may_push_installs_nothing_of_the_projects(tmp_path):
    run(sys.executable, "-m", "kernelgate", "init", cwd=tmp_path)
    (tmp_path / "requirements.txt").write_text("./absent")

    run(sys.executable, "-m", "nox", "-s", "sync", "--install-only", cwd=tmp_path)
    run(sys.executable, "-m", "nox", "-s", "compare", "--install-only", cwd=tmp_path, status=1)
