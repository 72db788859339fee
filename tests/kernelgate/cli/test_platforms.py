import pytest

from kernelgate.cli import platforms
from kernelgate.cli.main import main
from kernelgate.results.model import CaseResult, Run
from kernelgate.results.store import write_run


@pytest.fixture(autouse=True)
def _on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platforms, "CAN_MEASURE", False)
    write_run(Run({"a": CaseResult("a", wall_seconds=1)}), tmp_path / "a.pb")


@pytest.mark.parametrize("words", ["run", "list", "compare a.pb", "compare --against HEAD"])
def test_windows_refuses_to_measure(words, capsys):
    assert main(words.split()) == 2
    assert "use WSL" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["show a.pb", "convert a.pb -o b.json", "history a.pb"])
def test_windows_reads_files(words):
    assert main(words.split()) == 0
