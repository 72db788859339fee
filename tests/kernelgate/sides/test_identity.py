"""The working tree's identity is the one that git gives it, and costs the checkout nothing."""

import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kernelgate.settings.project import LoggedBenchmark
from kernelgate.sides import compiled_code
from tests.sides import identity_of, recorded_side, revision_side, working_side


def committed_ids(checkout, paths):
    checkout.commit()
    return {path: checkout.git("rev-parse", f"HEAD:./{path}") for path in paths}


def edit(root):
    (root / "src/lib/core.py").write_text("SPEED = 2\n")


def replace_file_by_folder(root):
    (root / "src/lib/core.py").unlink()
    (root / "src/lib/core.py").mkdir()
    (root / "src/lib/core.py/inner.py").touch()


@pytest.mark.parametrize(
    "change",
    [
        edit,
        replace_file_by_folder,
        pytest.param(lambda root: (root / 'src/lib/né "w"\n.py').touch(), id="add"),
        pytest.param(lambda root: (root / "src/lib/core.py").unlink(), id="delete"),
        pytest.param(lambda root: (root / "src/lib/core.py").chmod(0o755), id="chmod"),
        pytest.param(lambda root: (root / "src/lib/alias.py").symlink_to("core.py"), id="link"),
    ],
)
def test_an_uncommitted_change_has_the_id_that_committing_gives_it(checkout, change):
    before = identity_of(checkout.project())
    change(checkout.root)

    dirty = identity_of(checkout.project())

    assert (before.dirty, dirty.dirty) == (False, True)
    assert dirty.commit == before.commit == checkout.git("rev-parse", "HEAD")
    assert dirty.trees == committed_ids(checkout, ["benches", "src/lib"]) != before.trees


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.sampled_from(["a/x", "a.b", "a-b/x", "a0", "A", "é", "a/x.y/z", "a b"])))
def test_names_are_ordered_as_git_orders_them(checkout, names):
    shutil.rmtree(checkout.root / "benches")
    checkout.write({f"benches/{name}": name for name in {"bench.py", *names}})
    checkout.git("add", "benches")

    trees = identity_of(checkout.project()).trees

    assert trees == committed_ids(checkout, trees)


@pytest.mark.parametrize("setting", [("core.autocrlf", "true"), ("core.fileMode", "false")])
def test_gits_own_conversions_apply(checkout, setting):
    checkout.git("config", *setting)
    checkout.write({"src/lib/core.py": "SPEED = 2\r\n", "src/lib/new.py": "A = 1\r\n"})
    (checkout.root / "src/lib/core.py").chmod(0o755)

    trees = identity_of(checkout.project()).trees

    assert trees == committed_ids(checkout, trees)


def test_a_repository_with_sha256_ids_works(empty_checkout, tmp_path):
    checkout = empty_checkout.at(tmp_path / "sha256")
    checkout.git("init", "--object-format=sha256")
    checkout.write({"benches/bench.py": "", "src/lib/__init__.py": ""})

    identity = identity_of(checkout.project())

    assert identity.commit == ""
    assert identity.trees == committed_ids(checkout, ["benches", "src/lib"])


def test_an_edit_that_git_was_told_to_overlook_still_counts(checkout):
    checkout.git("update-index", "--assume-unchanged", "src/lib/core.py")
    edit(checkout.root)

    assert identity_of(checkout.project()).dirty


@pytest.mark.parametrize("name", ["README.md", "src/lib/a.log", "src/lib/__pycache__/core.pyc"])
def test_other_files_change_neither_the_sources_ids_nor_the_cache(checkout, name):
    before = working_side(checkout.project())
    checkout.write({name: "new"})

    after = working_side(checkout.project())

    assert (after.identity.trees, after.identity.dirty) == (before.identity.trees, False)
    assert after.cache_folder == before.cache_folder


@pytest.mark.parametrize("missing", ["repository", "program"])
def test_a_download_without_git_has_the_same_ids(checkout, monkeypatch, missing):
    checkout.commit({"src/lib/.gitignore": "!kept.log\nout/\n", "src/lib/kept.log": ""})
    checkout.write({"src/lib/a.log": "", "src/lib/out/x": "", "src/lib/__pycache__/a.pyc": ""})
    expected = identity_of(checkout.project()).trees
    if missing == "repository":
        shutil.rmtree(checkout.root / ".git")
    else:
        monkeypatch.setenv("PATH", "")

    identity = identity_of(checkout.project())

    assert (identity.trees, identity.commit) == (expected, "")


def test_a_project_that_an_outer_repository_ignores_still_has_ids(checkout):
    inner = checkout.at(checkout.root / "download.log")
    inner.write({"benches/bench.py": "import lib\n"})

    trees = identity_of(inner.project(sources=())).trees

    assert trees == {"benches": checkout.git("rev-parse", "HEAD:benches")}


def test_a_module_stands_for_its_whole_package_and_a_lone_file_for_itself(checkout):
    project = checkout.project(suites=("benches/bench.py",), sources=("src/lib/core.py",))

    trees = identity_of(project).trees

    assert trees == committed_ids(checkout, ["benches/bench.py", "src/lib"])


def test_a_hooks_variables_do_not_redirect_git(checkout, monkeypatch):
    expected = identity_of(checkout.project())
    monkeypatch.setenv("GIT_DIR", ".git")
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")

    assert identity_of(checkout.project()) == expected


def test_nothing_is_written_to_the_checkout_or_its_repository(checkout):
    checkout.git("config", "core.splitIndex", "true")
    checkout.commit({"src/lib/core.py": "SPEED = 3\n"})
    checkout.write({"src/lib/new.py": ""})
    edit(checkout.root)

    def files():
        paths = (path for path in checkout.root.rglob("*") if ".kernelgate" not in path.parts)
        # Git renews the time of a shared index whenever it reads one.
        return {
            path: (path.read_bytes(), "sharedindex" in path.name or path.stat().st_mtime_ns)
            for path in paths
            if path.is_file()
        }

    before = files()
    identity_of(checkout.project(), snapshot=True)
    revision_side(checkout.project(), "HEAD~1")

    assert files() == before
    assert ".kernelgate" not in checkout.git("status", "--porcelain")


@pytest.mark.parametrize("code", ["ignored", "outside file", "outside module", "barrier"])
def test_code_that_is_not_replayed_still_names_the_cache(checkout, tmp_path, monkeypatch, code):
    files = {
        "ignored": checkout.root / "src/lib/_version.py",
        "outside file": tmp_path / "bench.py",
        "outside module": tmp_path / "site/other_suite/inner.py",
        "barrier": tmp_path / "site/barrier.py",
    }
    for file in [*files.values(), tmp_path / "site/other_suite/__init__.py"]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("A = 1\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(compiled_code, "_BARRIER", files["barrier"])
    project = checkout.project(suites=("benches", str(files["outside file"]), "other_suite"))
    before = working_side(project)

    files[code].write_text("A = 2\n")
    after = working_side(project)

    assert after.identity == before.identity
    assert (list(after.identity.trees), after.identity.suites) == (
        ["benches", "src/lib"],
        project.suites,
    )
    assert after.cache_folder != before.cache_folder
    assert (after.shared_folder != before.shared_folder) is (code == "barrier")
    assert "other_suite" not in sys.modules


def test_a_project_that_builds_is_identified_whole_but_for_its_baseline(checkout):
    project = checkout.project(logged=(LoggedBenchmark("a", "a", "cpp_microbenchmark"),))
    checkout.write({"Makefile": "all:\n", "baselines/baseline.pb": "old", "baseline.pb": "old"})
    checkout.git("add", "Makefile")
    checkout.write({"env/pyvenv.cfg": ""})
    recorded = working_side(project)
    checkout.commit({"baselines/baseline.pb": "new", "baseline.pb": "new"})

    assert list(recorded.identity.trees) == [
        ".gitignore",
        "Makefile",
        "README.md",
        "benches",
        "src",
    ]
    assert identity_of(project).trees == recorded.identity.trees
    assert not recorded.root.is_relative_to(checkout.root)
    assert (recorded.root / "Makefile").read_text() == "all:\n"


def test_a_build_script_stays_executable(checkout):
    project = checkout.project(logged=(LoggedBenchmark("a", "a", "cpp_microbenchmark"),))
    checkout.write({"build.sh": "#!/bin/sh\necho old\n"})
    (checkout.root / "build.sh").chmod(0o755)
    checkout.commit()
    identity = identity_of(project)
    checkout.commit({"build.sh": "#!/bin/sh\necho new\n"})

    old = recorded_side(project, identity)

    assert subprocess.check_output([old.root / "build.sh"]) == b"old\n"
