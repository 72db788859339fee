"""Both sides reach a store that shares no file with the project."""

import subprocess
from dataclasses import replace

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.judge.model import Difference
from kernelgate.settings.interpreter import python_in
from kernelgate.sides import shipping
from kernelgate.sides.today import Today
from tests.pythons import bare_environment, install
from tests.sides import both_sides


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    yield tmp_path / "home"
    shipping.release(tmp_path / "home")


def pack(project, needed=()):
    return shipping.pack(Today(project), both_sides(project), needed)


def send(shipment, home):
    for parcel in shipping.parcels(shipment, shipping.lacking(home, shipment)):
        shipping.receive(home, parcel)
    return shipping.unpack(home, shipment)


def test_edits_travel_once_and_ignored_files_stay(checkout, home):
    checkout.write({"src/lib/core.py": "SPEED = 2\n", "new.txt": "new", "secret.log": "secret"})
    shipment = pack(checkout.project())
    checkout.write({"src/lib/core.py": "SPEED = 3\n"})

    old, new = send(shipment, home).sides

    texts = [(side.root / "src/lib/core.py").read_text() for side in (old, new)]
    assert texts == ["SPEED = 1\n", "SPEED = 2\n"]
    assert all(path.resolve().is_relative_to(home) for path in old.root.rglob("*"))
    assert [(new.root / it).exists() for it in ("new.txt", "secret.log")] == [True, False]
    assert len(shipping.lacking(home, pack(checkout.project()))) == 1


def test_a_file_that_matches_an_ignore_rule_travels_if_it_is_tracked_or_needed(checkout, home):
    checkout.write({"src/lib/_version.py": "", "src/lib/table.log": "", "src/lib/run.log": ""})
    checkout.git("add", "--force", "src/lib/table.log")
    checkout.commit()
    checkout.write({"src/lib/core.py": "SPEED = 2\n"})

    sides = send(pack(checkout.project(), ["src/lib/_version.py"]), home).sides

    for side in sides:
        names = {path.name for path in side.root.rglob("*")}
        assert names & {"_version.py", "table.log", "run.log"} == {"_version.py", "table.log"}


def test_a_project_past_the_limit_is_refused_with_its_largest_file(checkout, monkeypatch):
    checkout.write({"large.bin": "x" * 2000})
    monkeypatch.setattr(shipping, "MAX_BYTES", 1000)

    with pytest.raises(KernelgateError, match=r"the largest is .*large\.bin"):
        pack(checkout.project())


def test_a_damaged_file_is_refused(checkout, home):
    entry = shipping.lacking(home, pack(checkout.project()))[0]

    with pytest.raises(KernelgateError, match="damaged on its way"):
        shipping.receive(home, {entry: b"other content"})


def with_own_environment(checkout, folder, release):
    install(bare_environment(folder), "old_library", release)
    return replace(checkout.project(), python=python_in(folder))


@pytest.mark.slow
def test_the_senders_packages_are_installed_there(checkout, home, index, tmp_path):
    arrival = send(pack(with_own_environment(checkout, tmp_path / "env", "1.0")), home)

    code = "import old_library; print(old_library.__file__)"
    for side in arrival.sides:
        assert subprocess.check_output([side.python, "-c", code], text=True).startswith(str(home))
    assert not arrival.differences


@pytest.mark.slow
def test_a_package_that_cannot_be_had_there_is_reported(checkout, home, index, tmp_path):
    arrival = send(pack(with_own_environment(checkout, tmp_path / "env", "2.0")), home)

    assert arrival.differences == [Difference("old-library", "2.0", "not installed")]
    assert "old-library" in arrival.obstacle
