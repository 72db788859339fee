"""The old side reads its own version of a tracked file, or is stopped."""

import os
import shutil
from dataclasses import replace

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.measure.provenance import Provenance
from kernelgate.sides.descriptions import UNTRACKED
from tests.sides import identity_of, recorded_side, working_side

OLD, NEW = {"conf/size.txt": "1"}, {"conf/size.txt": "2"}


def seen_by(side):
    return {file.name: file.read_text() for file in (side.root / "conf").glob("*")}


def read_by(side, path):
    Provenance(side).check_files([str(path)])


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("source", [{}, {"src/lib/core.py": "SPEED = 2\n"}])
def test_edits_additions_and_removals_are_all_undone(checkout, remember, committed, source):
    checkout.commit({**OLD, "conf/same": "same", "conf/gone": "gone"})
    replay = remember(checkout)
    checkout.git("rm", "conf/gone")
    checkout.write({**NEW, **source, "conf/added": ""})
    checkout.git("add", "conf/added")
    if committed:
        checkout.commit()
    checkout.write({"conf/ignored.log": "log"})

    expected = {"size.txt": "1", "same": "same", "gone": "gone", "ignored.log": "log"}
    assert seen_by(replay()) == expected


def walked(root):
    return {it.relative_to(root).as_posix() for it in root.rglob("*.dat")}


def test_a_walk_finds_the_same_files_on_the_old_side(checkout, remember):
    checkout.commit({"data/a/b/tracked.dat": "", "data/README.md": "", "other/c/d.dat": ""})
    replay = remember(checkout)
    checkout.write({"data/README.md": "Edited.", "loose/e/untracked.dat": ""})
    checkout.write({"src/lib/core.py": "SPEED = 2\n"})
    expected = walked(checkout.root)

    old = replay()

    assert walked(old.root) == expected
    shutil.rmtree(checkout.root / "loose")
    assert not (replay().root / "loose").exists()


def test_an_unchanged_link_leads_to_the_old_file(checkout, remember):
    (checkout.root / "alias").symlink_to("conf/size.txt")
    checkout.commit(OLD)
    replay = remember(checkout)
    checkout.commit(NEW)

    assert (replay().root / "alias").read_text() == "1"


def test_data_in_a_submodule_is_the_old_one(checkout, remember):
    origin = checkout.at(checkout.root.parent / "origin").init()
    origin.commit({"size.txt": "1"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", origin.root, "conf")
    checkout.commit()
    replay = remember(checkout)
    checkout.at(checkout.root / "conf").commit({"size.txt": "2"})

    assert seen_by(replay()) == {"size.txt": "1"}


def test_data_that_was_never_committed_replays_only_from_its_snapshot(checkout):
    project = checkout.project()
    checkout.commit({"conf/size.txt": "0"})
    checkout.write(OLD)
    side = working_side(project, snapshot=True)
    checkout.write(NEW)
    assert seen_by(recorded_side(project, side.identity)) == {"size.txt": "1"}

    shutil.rmtree(checkout.root / ".kernelgate/blobs")
    old = recorded_side(project, side.identity)

    with pytest.raises(KernelgateError, match=r"conf/size\.txt.*kernelgate baseline"):
        read_by(old, old.root / "conf/size.txt")


def test_only_a_changed_file_may_not_be_read_by_its_absolute_path(checkout, remember):
    checkout.commit(OLD)
    replay = remember(checkout)
    checkout.write(NEW)
    old = replay()

    read_by(old, checkout.root / "README.md")
    read_by(old, old.root / "conf/size.txt")
    read_by(working_side(checkout.project()), checkout.root / "conf/size.txt")
    with pytest.raises(KernelgateError, match=r"today's conf/size\.txt.*absolute path"):
        read_by(old, checkout.root / "conf/size.txt")


@pytest.mark.parametrize("cause", ["shallow clone", "first release"])
def test_a_file_whose_old_version_is_unknown_may_not_be_read(checkout, tmp_path, cause):
    checkout.commit(OLD)
    identity = identity_of(checkout.project())
    checkout.commit(NEW)
    if cause == "shallow clone":
        checkout = checkout.clone(tmp_path / "clone", "--depth=1")
    else:
        identity = replace(identity, data={})

    old = recorded_side(checkout.project(), identity)

    read_by(old, old.root / "README.md")
    with pytest.raises(KernelgateError, match=r"conf/size\.txt.*lacks the old version"):
        read_by(old, old.root / "conf/size.txt")


@pytest.mark.parametrize("path", ["../x", "/x", ".git/x", "out/x"])
def test_a_baseline_cannot_place_data_outside_the_checkout(checkout, tmp_path, path):
    (tmp_path / "outside").mkdir()
    checkout.write({".gitignore": "out\n"})
    (checkout.root / "out").symlink_to(tmp_path / "outside")
    identity = identity_of(checkout.project())
    data = {**identity.data, path: identity.data["README.md"]}

    old = recorded_side(checkout.project(), replace(identity, data=data))

    assert os.listdir(tmp_path / "outside") == []
    assert {it.relative_to(tmp_path) for it in tmp_path.rglob("x")} <= {
        (old.root / "out/x").relative_to(tmp_path)
    }


@pytest.mark.parametrize("path", ["conf/size.txt", "src/lib/size.txt"])
@pytest.mark.parametrize("was_tracked", [False, True])
@pytest.mark.parametrize("in_a_clone", [False, True])
def test_data_that_was_committed_with_the_baseline_is_replayed(
    checkout, tmp_path, path, was_tracked, in_a_clone
):
    if was_tracked:
        checkout.commit({path: "0"})
    checkout.write({path: "1", "src/lib/new.py": "NEW"})
    identity = identity_of(checkout.project(), snapshot=True)
    checkout.commit({"README.md": "Edited after recording.", "baselines/baseline.pb": ""})
    checkout.commit({path: "2", "src/lib/new.py": ""})
    if in_a_clone:
        checkout = checkout.clone(tmp_path / "clone")

    old = recorded_side(checkout.project(), identity, checkout.root / "baselines/baseline.pb")

    assert [(old.root / it).read_text() for it in (path, "src/lib/new.py")] == ["1", "NEW"]


@pytest.mark.parametrize("path", [".env", "src/lib/.env", "benches/token.txt"])
@pytest.mark.parametrize("build", [False, True])
def test_no_recorded_id_depends_on_an_untracked_files_name_or_content(checkout, path, build):
    before = identity_of(checkout.project(build=build))
    checkout.write({path: "PASSWORD=1"})

    first = identity_of(checkout.project(build=build))
    shutil.rmtree(checkout.root / ".kernelgate")
    second = identity_of(checkout.project(build=build))

    assert first.data[UNTRACKED] != second.data[UNTRACKED]
    assert first == replace(before, data={**before.data, UNTRACKED: first.data[UNTRACKED]})
