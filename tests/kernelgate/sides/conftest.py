"""A small project in a git repository, kept apart from the developer's own git settings."""

import json
import zipfile

import pytest

from kernelgate.cli.main import main
from kernelgate.settings.project import Project
from tests.checkouts import ISOLATION, Checkout
from tests.pythons import metadata_of
from tests.sides import identity_of, recorded_side, revision_side


class LibraryCheckout(Checkout):
    def project(self, **settings):
        return Project(self.root, **{"suites": ("benches",), "sources": ("src/lib",), **settings})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGATE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def empty_checkout(tmp_path, monkeypatch):
    for name, value in ISOLATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return LibraryCheckout(tmp_path / "my projéct").init()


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


@pytest.fixture(params=["recorded", "revision"])
def remember(request):
    """Notes the present commit, and returns a function that replays it later."""

    def note(checkout, **settings):
        identity = identity_of(checkout.project(**settings))
        if request.param == "recorded":
            return lambda: recorded_side(checkout.project(**settings), identity)
        return lambda: revision_side(checkout.project(**settings), identity.commit)

    return note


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
def index(tmp_path, monkeypatch):
    """A folder that stands for the package index, with one wheel and one source archive."""
    folder = tmp_path / "index"
    folder.mkdir()
    with zipfile.ZipFile(folder / "old_library-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("old_library.py", "RELEASE = 1\n")
        info = "old_library-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", metadata_of("old_library", "1.0"))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    with zipfile.ZipFile(folder / "unbuilt-1.0.zip", "w") as archive:
        archive.writestr("unbuilt-1.0/setup.py", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(folder))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return folder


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
