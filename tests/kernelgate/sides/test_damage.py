"""Whatever is edited or damaged in the cache or among the snapshots is made again."""

import os

import pytest

from kernelgate.sides import snapshots
from kernelgate.sides.errors import SourceUnavailable
from tests.sides import end_run, identity_of, recorded_side, working_side

SLOWER = {"src/lib/core.py": "SPEED = 2\n"}


def edit_and_put_back_the_time(file):
    status = file.stat()
    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_bytes(b"x" * (status.st_size or 1))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture(
    params=[lambda file: file.write_bytes(b""), os.unlink, edit_and_put_back_the_time],
    ids=["truncate", "delete", "edit"],
)
def damage(request):
    return request.param


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


@pytest.mark.parametrize("part", ["cache", "my projéct/.kernelgate", ""])
def test_the_old_source_is_right_whatever_was_damaged(checkout, remember, damage, part, tmp_path):
    project, replay = checkout.project(), remember(checkout)
    identity_of(project, snapshot=True)
    checkout.write(SLOWER)
    replay()
    end_run()
    for folder in [part] if part else ["cache", "my projéct/.kernelgate"]:
        for file in files_in(tmp_path / folder):
            damage(file)

    assert (replay().root / "src/lib/core.py").read_text() == "SPEED = 1\n"


def test_a_damaged_snapshot_that_git_lacks_is_not_replayed(checkout, damage):
    project = checkout.project()
    checkout.write(SLOWER)
    side = working_side(project, snapshot=True)
    checkout.write({"src/lib/core.py": "SPEED = 3\n"})
    for file in files_in(project.state_folder() / "blobs"):
        damage(file)

    with pytest.raises(SourceUnavailable, match="kernelgate baseline"):
        recorded_side(project, side.identity)


def test_compiled_code_is_kept_until_it_is_damaged(checkout, damage):
    project = checkout.project()
    compiled = working_side(project).cache_folder / "bytecode.pyc"
    compiled.write_text("code")
    end_run()
    assert os.listdir(working_side(project).cache_folder).count("bytecode.pyc") == 1
    (compiled.parent / "index.nbi").write_text("names the code")
    end_run()

    damage(compiled)

    assert not {"bytecode.pyc", "index.nbi"} & set(os.listdir(working_side(project).cache_folder))


def test_the_newest_snapshots_are_kept_within_their_limit(checkout, monkeypatch):
    project, identities = checkout.project(), []
    monkeypatch.setattr(snapshots, "MAX_BYTES", 250_000)
    for letter in "abcde":
        checkout.write({"src/lib/big.py": letter * 100_000})
        identities.append(identity_of(project, snapshot=True))

    assert sum(file.stat().st_size for file in files_in(project.state_folder())) < 250_000
    assert (recorded_side(project, identities[-2]).root / "src/lib/big.py").read_text()[0] == "d"
    with pytest.raises(SourceUnavailable):
        recorded_side(project, identities[0])
