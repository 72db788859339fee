import pytest

from kernelgate.cli.commands import baseline
from kernelgate.cli.main import main
from kernelgate.results.model import CaseResult, Run, SourceIdentity
from kernelgate.results.store import read_run, write_run


def run_of(names, suites=("benches",)):
    cases = {name: CaseResult(name, wall_seconds=1.0, tags=(name.lower(),)) for name in names}
    return Run(cases, source=SourceIdentity(suites=suites))


@pytest.fixture
def stored(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.kernelgate]\nsuites = ["benches"]\n')
    (tmp_path / "benches").mkdir()
    (tmp_path / "benches/bench_a.py").touch()
    monkeypatch.chdir(tmp_path)
    write_run(run_of("AB"), tmp_path / "baseline.pb")
    return tmp_path / "baseline.pb"


@pytest.mark.parametrize("selection", ["--benchmarks=A|C", "--tag=a", "--suite=benches/bench_a.py"])
def test_a_selection_that_would_drop_stored_cases_is_refused(
    stored, monkeypatch, capsys, selection
):
    monkeypatch.setattr(baseline, "record", lambda *_, **__: run_of("A", ("benches/bench_a.py",)))
    before = stored.read_bytes()

    assert main(["baseline", "-o", str(stored), selection]) == 2

    assert "would drop 1 case(s) from baseline.pb (B)" in capsys.readouterr().err
    assert stored.read_bytes() == before


def test_a_selection_that_covers_the_stored_cases_is_recorded(stored, monkeypatch):
    monkeypatch.setattr(baseline, "record", lambda *_, **__: run_of("ABC"))

    assert main(["baseline", "-o", str(stored), "--benchmarks=[ABC]"]) == 0

    assert list(read_run(stored).cases) == ["A", "B", "C"]
