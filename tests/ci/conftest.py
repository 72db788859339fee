import pytest

from tests.checkouts import git
from tests.ci.sample_project import set_up_gate


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository as `init` leaves it."""
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    git("init", "--initial-branch=main")
    set_up_gate()
    return folder
