"""Replay works in the checkouts that real projects and CI services make."""

import shutil

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.measure.provenance import Provenance
from tests.sides import identity_of, recorded_side, revision_side

SLOWER = {"src/lib/core.py": "SPEED = 2\n"}


def assert_ids_are_gits(checkout, **settings):
    identity = identity_of(checkout.project(**settings))
    checkout.commit()
    assert identity.trees == {
        path: checkout.git("rev-parse", f"HEAD:{path}") for path in identity.trees
    }
    return identity


@pytest.mark.parametrize("edits", [{}, {"src/lib/core.py": "A = 2\r\n", "src/lib/b.py": "B\r\n"}])
def test_crlf_that_the_index_already_has_keeps_gits_ids(checkout, edits):
    checkout.commit({"src/lib/core.py": "A = 1\r\n"})
    checkout.commit({".gitattributes": "* text=auto\n"})
    checkout.write(edits)

    assert assert_ids_are_gits(checkout).dirty == bool(edits)


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_has_gits_ids_and_both_sides_lack_the_same_files(
    checkout, remember, index
):
    checkout.commit({"benches/left/b.py": "", "benches/kept/b.py": "", "docs/a": ""})
    replay = remember(checkout)
    checkout.commit({"benches/left/b.py": "# new", **SLOWER})
    checkout.git("sparse-checkout", "set", "--cone", index, "src", "benches/kept")

    assert not assert_ids_are_gits(checkout).dirty
    old = replay()
    assert (old.root / "src/lib/core.py").read_text() == "SPEED = 1\n"
    assert (old.root / "benches/kept/b.py").exists()
    assert not (old.root / "benches/left/b.py").exists()


@pytest.mark.parametrize("by", ["recorded", "revision"])
def test_a_partial_clone_fetches_once(checkout, tmp_path, by):
    names = ["pyproject.toml", "README.md", "conf/a", *(f"src/lib/m{n}.py" for n in range(5))]
    checkout.commit({name: f"# old {name}" for name in names})
    identity = identity_of(checkout.project())
    checkout.commit({name: f"# new {name}" for name in names})
    checkout.git("config", "uploadpack.allowFilter", "true")
    clone = checkout.clone(tmp_path / "clone", "--filter=blob:none")
    log = tmp_path / "connections"
    clone.git("config", "remote.origin.uploadpack", f"echo >> '{log}'; git-upload-pack")

    project = clone.project()
    for _ in range(2):
        old = recorded_side(project, identity) if by == "recorded" else revision_side(project, "@~")

    assert [(old.root / name).read_text() for name in names] == [f"# old {it}" for it in names]
    assert log.read_text() == "\n"


@pytest.mark.parametrize("by", ["recorded", "revision"])
def test_a_submodule_that_is_not_checked_out_does_not_matter(checkout, tmp_path, by):
    origin = checkout.at(tmp_path / "vendor").init()
    origin.commit({"a.py": ""})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", origin.root, "src/lib/v")
    checkout.commit()
    identity = identity_of(checkout.project())
    checkout.commit(SLOWER)
    project = checkout.clone(tmp_path / "clone").project()

    old = recorded_side(project, identity) if by == "recorded" else revision_side(project, "@~")

    assert (old.root / "src/lib/core.py").read_text() == "SPEED = 1\n"
    assert not identity_of(project).dirty


@pytest.fixture
def lfs_clone(checkout, tmp_path):
    """Holds pointers, as `actions/checkout` leaves them. Its last commit changed one of two."""
    if not shutil.which("git-lfs"):
        pytest.skip("needs Git LFS")
    checkout.git("lfs", "install", "--local")
    checkout.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    checkout.commit({"src/lib/same.bin": "same", "src/lib/a.bin": "old", "src/lib/gone.bin": "x"})
    identity = identity_of(checkout.project())
    checkout.git("rm", "src/lib/gone.bin")
    checkout.commit({"src/lib/a.bin": "new", **SLOWER})
    clone = checkout.clone(tmp_path / "clone")
    clone.git("lfs", "install", "--local")
    return clone, identity


def lfs_files(side):
    return {file.stem: file.read_text()[:7] for file in (side.root / "src/lib").glob("*.bin")}


def test_both_sides_see_the_same_kind_of_lfs_file(lfs_clone):
    clone, identity = lfs_clone
    pointers = dict.fromkeys(["same", "a", "gone"], "version")
    assert lfs_files(recorded_side(clone.project(), identity)) == pointers
    assert lfs_files(revision_side(clone.project(), "HEAD~1")) == pointers

    clone.git("lfs", "pull")

    real = {"same": "same", "a": "old", "gone": "x"}
    assert lfs_files(recorded_side(clone.project(), identity)) == real
    assert not assert_ids_are_gits(clone).dirty


def test_an_lfs_file_that_cannot_be_downloaded_matters_only_if_it_is_read(lfs_clone, checkout):
    clone, identity = lfs_clone
    clone.git("lfs", "pull")
    shutil.rmtree(checkout.root / ".git/lfs")

    old = recorded_side(clone.project(), identity)

    provenance = Provenance(old)
    provenance.check_files([str(old.root / "src/lib/same.bin"), str(old.root / "src/lib/core.py")])
    with pytest.raises(KernelgateError, match=r"a\.bin.*Git LFS"):
        provenance.check_files([str(old.root / "src/lib/a.bin")])
