"""A small project in a git repository, kept apart from the developer's own git settings."""

import json
import os
import subprocess
import textwrap

import pytest

from kernelgate.cli.main import main
from kernelgate.project import Project


class Checkout:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def git(self, *words):
        done = subprocess.run(
            ["git", "-C", self.root, *words], check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(textwrap.dedent(text).encode())

    def commit(self, files=None, message="Change"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def at(self, root):
        return Checkout(root)

    def clone(self, root, *options):
        self.git("clone", "--quiet", *options, self.root.as_uri(), root)
        return Checkout(root)

    def project(self, **settings):
        return Project(self.root, **{"suites": ("benches",), "sources": ("src/lib",), **settings})


@pytest.fixture
def empty_checkout(tmp_path, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    checkout = Checkout(tmp_path / "my projéct")
    checkout.git("init", "--quiet", "--initial-branch=main")
    return checkout


@pytest.fixture
def checkout(empty_checkout):
    empty_checkout.commit(
        {
            ".gitignore": "*.log\n*.so\n_version.py\n",
            "README.md": "Read me.\n",
            "benches/bench.py": "import lib\n",
            "src/lib/__init__.py": "",
            "src/lib/core.py": "SPEED = 1\n",
        }
    )
    return empty_checkout


@pytest.fixture
def gated(checkout):
    """Its one case reports `lib.core.SPEED` milliseconds, so no verdict depends on a clock."""
    checkout.commit(
        {
            "pyproject.toml": '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["src/lib"]\n',
            "benches/bench.py": """
                from kernelgate import benchmark
                from lib import core

                @benchmark(manual_time=True)
                def BM_Work(state):
                    for count in state.batches():
                        state.set_iteration_time(count * core.SPEED / 1000)
                        sum(range(count * 10_000))
                """,
        }
    )
    return checkout


@pytest.fixture
def kernelgate(monkeypatch, capsys):
    """Runs a command in a checkout; gives its status, and all that it printed."""

    def run(checkout, *words):
        monkeypatch.chdir(checkout.root)
        status = main(words)
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def compare(kernelgate):
    """Runs `compare` in a checkout; gives its status, and the JSON report."""

    def run(checkout, *words):
        status, printed = kernelgate(checkout, "compare", *words)
        report = checkout.root / ".kernelgate/compare.json"
        assert report.exists(), printed
        print(printed)
        return status, json.loads(report.read_text())

    return run
