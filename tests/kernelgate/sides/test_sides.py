"""Old source comes back exactly, from wherever it still is, or the error says how to get it."""

import os
import shutil
from dataclasses import replace

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.results.model import SourceIdentity
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.today import Today
from tests.sides import identity_of, recorded_side, revision_side, working_side

SLOWER = {"src/lib/core.py": "SPEED = 2\n"}


def recorded(checkout, **settings):
    return identity_of(checkout.project(**settings))


def core_of(side):
    return (side.root / "src/lib/core.py").read_text()


def test_export_attributes_are_not_obeyed(checkout, remember):
    attributes = "core.py export-ignore\nstamp.py export-subst\n"
    checkout.commit({"src/lib/.gitattributes": attributes, "src/lib/stamp.py": "# $Format:%H$\n"})
    replay = remember(checkout)
    checkout.commit(SLOWER)

    assert core_of(replay()) == "SPEED = 1\n"
    assert (replay().root / "src/lib/stamp.py").read_text() == "# $Format:%H$\n"


def test_line_ends_are_converted_as_in_the_checkout(checkout, remember):
    checkout.git("config", "core.autocrlf", "true")
    replay = remember(checkout)
    checkout.commit(SLOWER)

    assert (replay().root / "src/lib/core.py").read_bytes() == b"SPEED = 1\r\n"


@pytest.mark.parametrize("place", ["worktree", "subfolder"])
def test_a_project_need_not_be_at_the_top_of_the_main_checkout(checkout, remember, place):
    if place == "worktree":
        checkout.git("worktree", "add", "--detach", "../other tree")
        checkout = checkout.at(checkout.root.parent / "other tree")
    else:
        checkout = checkout.at(checkout.root / "a b" / "c")
    checkout.commit({"benches/b.py": "", "src/lib/__init__.py": "", "src/lib/core.py": "OLD"})
    replay = remember(checkout)
    checkout.commit(SLOWER)

    assert core_of(replay()) == "OLD"


def test_a_lone_file_is_replayed(checkout, remember):
    replay = remember(checkout, suites=("benches/bench.py",))
    checkout.commit({"benches/bench.py": "# new\n"})

    assert (replay().root / "benches/bench.py").read_text() == "import lib\n"


@pytest.mark.parametrize(
    ("link", "target", "read"),
    [("src/lib/far.py", "../../far/a.py", "src/lib/far.py"), ("extra", "far", "extra/a.py")],
)
def test_what_a_link_leads_to_is_replayed_too(checkout, remember, link, target, read):
    (checkout.root / link).symlink_to(target)
    checkout.commit({"far/a.py": "OLD"})
    replay = remember(checkout, sources=("src/lib", "extra"))
    checkout.commit({"far/a.py": "NEW"})

    assert (replay().root / read).read_text() == "OLD"


def test_a_link_out_of_the_project_still_leads_there(checkout, remember):
    (checkout.root.parent / "data.txt").write_text("data")
    (checkout.root / "benches/data").symlink_to("../../data.txt")
    checkout.commit()
    replay = remember(checkout)
    checkout.commit(SLOWER)

    assert (replay().root / "benches/data").read_text() == "data"


@pytest.fixture
def submodule(checkout):
    origin = checkout.at(checkout.root.parent / "vendor")
    origin.git("init")
    origin.commit({"inner/a.py": "OLD"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", origin.root, "src/lib/v")
    checkout.commit()
    return checkout.at(checkout.root / "src/lib/v")


@pytest.mark.parametrize("source", ["src/lib", "src/lib/v/inner"])
@pytest.mark.parametrize("committed", [False, True])
def test_a_submodule_is_replayed(checkout, submodule, remember, source, committed):
    assert not recorded(checkout, sources=(source,)).dirty
    replay = remember(checkout, sources=(source,))
    submodule.write({"inner/a.py": "NEW"})
    if committed:
        submodule.commit()
        checkout.commit()

    assert (replay().root / "src/lib/v/inner/a.py").read_text() == "OLD"


def test_a_removed_submodule_is_explained(checkout, submodule, remember):
    replay = remember(checkout)
    checkout.git("rm", "src/lib/v")
    checkout.commit()
    shutil.rmtree(checkout.root / ".git/modules")  # as in a new clone

    with pytest.raises(SourceUnavailable, match="git submodule update"):
        replay()


def test_a_generated_module_is_lent_to_the_old_side(checkout, remember):
    replay = remember(checkout)
    checkout.write({**SLOWER, "src/lib/_version.py": "V = 1\n"})

    assert (replay().root / "src/lib/_version.py").read_text() == "V = 1\n"


def test_recorded_source_survives_a_squash_merge(checkout, tmp_path):
    checkout.git("switch", "--create", "feature")
    checkout.commit({"src/lib/core.py": "FEATURE"})
    identity = recorded(checkout)
    checkout.git("switch", "main")
    checkout.git("merge", "--squash", "feature")
    checkout.commit(message="Squashed")
    checkout.commit(SLOWER)

    clone = checkout.clone(tmp_path / "clone", "--single-branch")

    assert identity.commit not in clone.git("rev-list", "--all")
    assert core_of(recorded_side(clone.project(), identity)) == "FEATURE"


def test_a_shallow_clone_needs_history_only_for_what_changed(checkout, tmp_path):
    identity = recorded(checkout)
    checkout.commit({"README.md": "Changed.\n"})
    untouched = checkout.clone(tmp_path / "untouched", "--depth=1")
    checkout.commit(SLOWER)
    changed = checkout.clone(tmp_path / "changed", "--depth=1")

    assert core_of(recorded_side(untouched.project(), identity)) == "SPEED = 1\n"
    with pytest.raises(SourceUnavailable, match="git fetch --unshallow"):
        recorded_side(changed.project(), identity)
    with pytest.raises(SourceUnavailable, match="git fetch --unshallow"):
        revision_side(changed.project(), "HEAD~1")
    changed.git("fetch", "--unshallow")
    assert core_of(recorded_side(changed.project(), identity)) == "SPEED = 1\n"


def test_without_git_the_error_says_to_clone(checkout, remember):
    replay = remember(checkout)
    checkout.write(SLOWER)
    shutil.rmtree(checkout.root / ".git")

    with pytest.raises(SourceUnavailable, match="git clone"):
        replay()


def test_a_snapshot_replays_what_git_never_saw(checkout):
    shutil.rmtree(checkout.root / ".git")
    project = checkout.project(suites=("benches/bench.py",))
    side = working_side(project, snapshot=True)
    checkout.write({**SLOWER, "benches/bench.py": ""})

    old = recorded_side(project, side.identity)

    assert core_of(old) == "SPEED = 1\n"
    assert (old.root / "benches/bench.py").read_text() == "import lib\n"


def test_a_suite_that_did_not_exist_yet_is_left_out(checkout):
    checkout.commit({"more/bench.py": ""})

    old = revision_side(checkout.project(suites=("benches", "more")), "HEAD~1")

    assert (old.identity.suites, list(old.identity.trees)) == (("benches",), ["benches", "src/lib"])


def test_a_package_that_has_moved_is_found_by_the_revisions_own_settings(checkout):
    checkout.commit({"pyproject.toml": "[tool.kernelgate]\nsources = ['src/lib', '../x']\n"})
    checkout.git("mv", "src/lib", "lib")

    assert revision_side(checkout.project(sources=("lib",)), "HEAD").identity.sources == (
        "src/lib",
    )


@pytest.mark.parametrize("revision", ["", "nothing", "--all", "^HEAD", "HEAD:src", "HEAD..HEAD"])
def test_a_revision_must_name_one_commit(checkout, revision):
    with pytest.raises(KernelgateError, match="git knows no commit") as caught:
        revision_side(checkout.project(), revision)
    assert not isinstance(caught.value, SourceUnavailable)


@pytest.mark.parametrize("path", ["../x", "/x", "", ".", "a/../../x", ".git/hooks", "a\0"])
def test_a_baseline_cannot_name_a_path_outside_the_checkout(checkout, path):
    trees = {path: recorded(checkout).trees["src/lib"]}

    with pytest.raises(KernelgateError, match="damaged"):
        recorded_side(checkout.project(), SourceIdentity(trees))


@pytest.mark.parametrize("object_id", ["HEAD", "--output=x", "../" * 13 + "a", "a" * 40 + "\n"])
def test_a_baseline_can_name_only_object_ids(checkout, object_id):
    with pytest.raises(KernelgateError, match="damaged"):
        recorded_side(checkout.project(), SourceIdentity({"src/lib": object_id}))


def test_a_baseline_cannot_write_through_a_link(checkout, tmp_path):
    (tmp_path / "outside").mkdir()
    (checkout.root / "benches/out").symlink_to(tmp_path / "outside")
    trees = recorded(checkout).trees

    with pytest.raises(SourceUnavailable, match="no place"):
        recorded_side(
            checkout.project(), SourceIdentity({**trees, "benches/out/x": trees["src/lib"]})
        )
    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize("edits", [{}, SLOWER])
def test_a_baseline_cannot_choose_what_else_is_imported(checkout, tmp_path, edits):
    foreign = ("os", str(tmp_path), "..", "benches/../..", "benches/none", "README.md")
    identity = replace(
        recorded(checkout), suites=("benches", *foreign), sources=foreign, commit="$(x)"
    )
    checkout.write(edits)

    old = recorded_side(checkout.project(suites=("benches", "todays_suite")), identity)

    assert (old.identity.suites, old.identity.sources) == (("benches", "todays_suite"), ())
    assert old.label == "recorded source"


def test_a_baseline_cannot_have_the_whole_checkout_imported(checkout):
    identity = replace(recorded(checkout), suites=("benches", "."))

    assert recorded_side(checkout.project(), identity).identity.suites == ("benches",)


def test_a_baseline_that_names_no_source_is_not_replayed_as_todays(checkout):
    with pytest.raises(SourceUnavailable, match="no source"):
        recorded_side(checkout.project(), SourceIdentity(commit=recorded(checkout).commit))


def test_a_snapshot_of_the_first_release_still_replays(checkout):
    checkout.write(SLOWER)
    identity = recorded(checkout)
    snapshot = checkout.root / ".kernelgate/snapshots" / identity.trees["src/lib"]
    shutil.copytree(checkout.root / "src/lib", snapshot / "source")
    checkout.write({"src/lib/core.py": "SPEED = 3\n"})

    assert core_of(recorded_side(checkout.project(), identity)) == "SPEED = 2\n"


def test_a_snapshot_never_holds_a_later_edit(checkout):
    checkout.write(SLOWER)
    today = Today(checkout.project())
    checkout.write({"src/lib/core.py": "SPEED = 3\n"})
    today.keep_snapshot()

    with pytest.raises(SourceUnavailable, match=r"not committed.*kernelgate baseline"):
        recorded_side(checkout.project(), today.version.identity)
