"""Each side is a real checkout of its own, and what it does there reaches nobody else."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.measure.processes import environment_for
from kernelgate.measure.provenance import Provenance
from kernelgate.sides import compiled_code, unversioned
from kernelgate.worker.usage import Usage
from tests.checkouts import git
from tests.sides import against, both_sides, end_run, working_side

SLOWER = {"src/lib/core.py": "SPEED = 2\n"}


def texts(root):
    files = (it for it in root.rglob("*") if {".git", ".kernelgate"}.isdisjoint(it.parts))
    return {it.relative_to(root).as_posix(): it.read_text() for it in files if it.is_file()}


def test_both_sides_hold_the_whole_repository_and_todays_data(checkout):
    inner = checkout.at(checkout.root / "app")
    inner.commit({"benches/b.py": "", "src/lib/__init__.py": ""})
    checkout.write({**SLOWER, "src/lib/new.py": "", "notes.txt": "", "app/a.log": ""})
    checkout.write({"env/pyvenv.cfg": "", "env/a.py": "", "lib.egg-info/PKG-INFO": ""})

    old, new = both_sides(inner.project())

    expected = {p: t for p, t in texts(checkout.root).items() if not p.startswith(("env", "lib."))}
    assert texts(new.top) == expected
    del expected["src/lib/new.py"]
    assert texts(old.top) == expected | {"src/lib/core.py": "SPEED = 1\n"}
    assert (old.root.name, old.top.name) == ("app", checkout.root.name)
    assert not any(it.is_symlink() for side in (old, new) for it in side.top.rglob("*"))


def test_what_a_side_does_reaches_nobody_and_is_undone(checkout):
    checkout.write({**SLOWER, "out.csv": "work", "data.log": "data"})
    before = texts(checkout.root)
    old, new = both_sides(checkout.project())
    expected = texts(old.top)

    for name in ("out.csv", "data.log", "src/lib/core.py", "added.py"):
        (old.root / name).write_text("SPEED = 9\n")
    (old.root / "README.md").unlink()
    (old.root / "benches").chmod(0o500)
    git("tag", "theirs", folder=old.root)

    assert texts(checkout.root) == texts(new.top) == before
    assert checkout.git("tag") == ""
    end_run()
    assert texts(both_sides(checkout.project())[0].top) == expected


def test_only_what_differs_is_written_again(checkout):
    def times(side):
        return {name: (side.root / name).stat().st_ctime_ns for name in texts(side.root)}

    first = both_sides(checkout.project())[1]
    before, modified = times(first), (first.root / "src/lib/core.py").stat().st_mtime
    end_run()
    checkout.write(SLOWER)

    second = both_sides(checkout.project())[1]

    assert {name for name, _ in times(second).items() - before.items()} == {"src/lib/core.py"}
    assert (second.root / "src/lib/core.py").stat().st_mtime != modified  # Bytecode goes by this.


def test_a_committed_c_file_is_older_than_what_it_was_translated_from(checkout):
    checkout.commit({f"c/{n}.{kind}": f"{n}{kind}" for n in range(9) for kind in ("c", "pyx")})

    root = both_sides(checkout.project())[0].root

    times = {kind: [it.stat().st_mtime for it in root.glob(f"c/*.{kind}")] for kind in ("c", "pyx")}
    assert max(times["c"]) < min(times["pyx"])


def test_git_describes_each_side_as_its_own_version(checkout):
    checkout.git("tag", "--annotate", "v1", "--message", "One")
    checkout.commit({"more.txt": ""})
    checkout.write(SLOWER)

    old, new = both_sides(checkout.project(), "HEAD~1")

    assert git("describe", "--dirty", folder=old.root).strip() == "v1"
    assert git("describe", "--dirty", folder=new.root).strip() == checkout.git(
        "describe", "--dirty"
    )
    assert "more.txt" not in git("ls-files", folder=old.root)


def test_links_and_variables_into_the_repository_lead_to_the_sides_own_files(checkout, monkeypatch):
    (checkout.root / "alias").symlink_to(checkout.root / "src/lib/core.py")
    checkout.commit()
    checkout.write(SLOWER)
    monkeypatch.setenv("INPUTS", f"/elsewhere:{checkout.root}/src")

    old = both_sides(checkout.project())[0]

    assert (old.root / "alias").read_text() == "SPEED = 1\n"
    assert old.variables["INPUTS"] == f"/elsewhere:{old.root}/src"


@pytest.mark.parametrize(
    "statement",
    [
        "open('big.log', 'w')",
        "open('many.log/new', 'a')",
        "os.remove('many.log/1')",
        "shutil.rmtree('many.log/')",
        "os.replace('README.md', 'many.log/1')",
        "open(ORIGINAL + '/README.md', 'r+')",
    ],
)
def test_large_data_is_shared_and_cannot_be_written(checkout, monkeypatch, tmp_path, statement):
    monkeypatch.setattr(unversioned, "MAX_COPIED_BYTES", 50)
    monkeypatch.setattr(unversioned, "MAX_COPIED_FILES", 3)
    checkout.write(
        {"big.log": "x" * 99, "small.log": "x"} | {f"many.log/{n}": "" for n in range(5)}
    )
    before, side = texts(checkout.root), both_sides(checkout.project())[0]
    side.variables["TMPDIR"] = str(tmp_path)
    code = f"import os, shutil; ORIGINAL = {str(checkout.root)!r}; open('big.log').read()\n"

    done = subprocess.run(
        [sys.executable, "-c", code + statement], cwd=side.root, env=os.environ | side.variables
    )

    assert (done.returncode, texts(checkout.root)) == (1, before)
    assert [(side.root / it).is_symlink() for it in ("big.log", "small.log")] == [True, False]
    with pytest.raises(KernelgateError, match="tried to change your own"):
        Provenance(side).take_in(Usage())


@pytest.mark.parametrize(
    ("name", "text", "is_refused"),
    [
        ("_version.py", "from typing import Any\nversion: Any = (1, 2)\n", False),
        ("_version.py", "def work(): pass\n", True),
        ("_version.py", "from other import work\n", True),
        ("fast.so", "", True),
    ],
)
def test_ignored_code_that_nothing_makes_may_not_be_used(checkout, name, text, is_refused):
    checkout.write({f"src/lib/{name}": text})

    for side in both_sides(checkout.project()):
        assert side.is_foreign(f"src/lib/{name}") == is_refused
        assert (side.root / "src/lib" / name).read_text() == text


def test_prepare_makes_each_sides_own_code_and_finds_none_of_todays(checkout):
    script = "open('src/lib/_version.py', 'x').write('def f(): ' + open('src/lib/core.py').read())"
    checkout.commit({"make.py": script})
    checkout.write({**SLOWER, "src/lib/_version.py": "def stale(): pass"})

    sides = both_sides(checkout.project(prepare=("{python}", "make.py")))

    assert [(it.root / "src/lib/_version.py").read_text()[-2] for it in sides] == ["1", "2"]
    assert not any(side.foreign_files for side in sides)
    with pytest.raises(KernelgateError, match=r"(?s)cannot prepare the commit.*none\.py"):
        both_sides(checkout.project(prepare=("{python}", "none.py")))


@pytest.mark.parametrize("needs_data", [False, True])
def test_prepare_gets_ignored_data_only_if_it_fails_without(checkout, needs_data):
    command = "cat data.log src/lib/core.py" if needs_data else "cat src/lib/core.py"
    checkout.write({**SLOWER, "data.log": ""} | ({} if needs_data else {"made.log": "stale"}))
    script = f"test -e made.log || {command} > made.log"

    sides = both_sides(checkout.project(prepare=("sh", "-c", script)))

    assert [(it.root / "made.log").read_text() for it in sides] == ["SPEED = 1\n", "SPEED = 2\n"]
    assert all((it.root / "data.log").exists() for it in sides)


def test_a_variable_that_leads_into_the_checkout_through_a_link_leads_to_the_side(
    checkout, tmp_path, monkeypatch
):
    (tmp_path / "link").symlink_to(checkout.root)
    monkeypatch.setenv("OUT", str(tmp_path / "link/src"))

    for side in both_sides(checkout.project()):
        assert side.variables["OUT"] == str(side.top / "src")


def test_a_project_that_is_newer_than_the_old_side_has_a_folder_there(checkout):
    inner = checkout.at(checkout.root / "app")
    inner.write({"benches/b.py": "", "src/lib/__init__.py": ""})
    checkout.git("add", "app")

    assert both_sides(inner.project())[0].root.is_dir()


def test_a_removed_submodule_is_on_the_old_side_or_else_unmet(checkout, tmp_path):
    inner = checkout.at(tmp_path / "inner").init()
    inner.commit({"table": "old"})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", inner.root, "ext")
    checkout.commit()
    clone = checkout.clone(tmp_path / "clone")
    for repository in (checkout, clone):
        repository.git("rm", "--force", "ext")

    assert (both_sides(checkout.project())[0].root / "ext/table").read_text() == "old"
    assert [it.subjects for it in against(clone.project()).unmet] == [("ext",)]


def test_sqlite_never_writes_to_the_users_database(checkout, monkeypatch):
    monkeypatch.setattr(unversioned, "MAX_COPIED_BYTES", 0)
    with contextlib.closing(sqlite3.connect(users := checkout.root / "rows.log")) as database:
        database.executescript("create table t(x); insert into t values (1)")
    before, side = users.read_bytes(), both_sides(checkout.project())[0]
    assert (side.root / "rows.log").is_symlink()

    def succeeds(name, statement):
        code = f"import sqlite3; sqlite3.connect({name!r}, uri=True).executescript({statement!r})"
        environment = environment_for(side) | {"TMPDIR": str(side.root)}
        return not subprocess.call([sys.executable, "-c", code], cwd=side.root, env=environment)

    assert succeeds("rows.log", "delete from t")
    assert not succeeds(str(users), "delete from t")
    assert succeeds(f"{users.as_uri()}?mode=ro", "select * from t")
    assert users.read_bytes() == before


def test_prepare_runs_the_sides_python_on_the_sides_source(checkout, monkeypatch):
    # As when an environment inside the checkout is active.
    checkout.write({"bin/python": "#!/bin/false"})
    (checkout.root / "bin/python").chmod(0o755)
    monkeypatch.setenv("PATH", f"{checkout.root}/bin", prepend=os.pathsep)
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "/users")
    script = """
        import os
        from lib.core import SPEED
        open("made.log", "w").write(f"{SPEED} {os.getenv('UV_PROJECT_ENVIRONMENT')}")
        """
    checkout.commit({"make.py": script})
    checkout.write(SLOWER)

    sides = both_sides(checkout.project(prepare=("python", "make.py")))

    assert [(it.root / "made.log").read_text() for it in sides] == ["1 None", "2 None"]


def test_the_folder_that_holds_the_cache_keeps_its_own_files_and_mode(checkout, cache):
    (cache / "packages/mine").mkdir(parents=True)
    cache.chmod(0o755)

    both_sides(checkout.project())
    end_run()

    assert (cache / "packages/mine").is_dir()
    assert cache.stat().st_mode & 0o777 == 0o755


def test_a_read_only_checkout_keeps_its_state_in_the_cache(checkout, cache, monkeypatch):
    monkeypatch.setattr(
        os, "access", lambda path, mode: not str(path).startswith(str(checkout.root))
    )

    working_side(checkout.project(), snapshot=True)
    both_sides(checkout.project())

    assert not (checkout.root / ".kernelgate").exists()
    assert checkout.project().state_folder().is_relative_to(cache)


def compiled(side):
    return side.cache_folder / "numba" / compiled_code._numbas_name(side.root / "src/lib") / "f"


def compile_in(checkout):
    side = working_side(checkout.project())
    compiled(side).parent.mkdir(parents=True)
    compiled(side).write_text("code")
    return side


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("added module", [True, False]),
        ("added flag", [True, False]),
        ("package", [False, False]),
        ("STEPS", [False, False]),
        ("GITHUB_RUN_ID", [True, True]),
    ],
)
def test_compiled_code_goes_when_a_global_may_have_changed_unread(
    checkout, tmp_path, monkeypatch, change, kept
):
    monkeypatch.syspath_prepend(tmp_path / "site")
    compile_in(checkout)
    end_run()
    if change.startswith("added"):
        checkout.write({"tuning.py" if change == "added module" else "precise.flag": ""})
        checkout.git("add", ".")
    elif change == "package":
        (about := tmp_path / "site/helper-2.0.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Name: helper\nVersion: 2.0\n")
    else:
        monkeypatch.setenv(change, "2000")

    assert [compiled(side).exists() for side in both_sides(checkout.project())] == kept


@pytest.mark.parametrize(
    ("edited", "read", "is_kept"),
    [("README.md", "", True), ("size", "by Python", False), ("size", "natively", False)],
)
def test_compiled_code_serves_every_checkout_of_the_same_inputs(checkout, edited, read, is_kept):
    checkout.commit({"size": "1"})
    first = compile_in(checkout)
    if read == "natively":
        (checkout.root / "size").read_text()
    elif read:
        Provenance(first).check_files([str(checkout.root / "size")])
    end_run()
    checkout.write({edited: "2"})

    old, new = both_sides(checkout.project())

    assert [compiled(side).exists() for side in (old, new)] == [True, is_kept]
    assert compiled(working_side(checkout.project())).exists() == is_kept


@pytest.mark.parametrize("is_changed", [False, True])
@pytest.mark.parametrize("kind", ["file", "large file", "missing file", "module", "folder"])
def test_compiled_code_follows_what_was_read_outside_the_repository(
    checkout, tmp_path, monkeypatch, kind, is_changed
):
    (tmp_path / "elsewhere").mkdir()
    file = tmp_path / "elsewhere/tuning.py"
    if kind not in ("missing file", "folder"):
        file.write_text("STEPS = 1")
    if kind == "large file":
        monkeypatch.setattr(compiled_code, "_MAX_HASHED_BYTES", 1)
    usages = {
        "module": Usage(modules=[("tuning", str(file), False)]),
        "folder": Usage(folders=[str(file.parent)]),
    }
    Provenance(compile_in(checkout)).take_in(usages.get(kind, Usage(files=[str(file)])))
    end_run()
    if is_changed:
        file.write_text("STEPS = 10")

    assert [compiled(side).exists() for side in both_sides(checkout.project())] == [
        not is_changed
    ] * 2


@pytest.mark.parametrize(
    ("suites", "sources", "moved"),
    [
        (("benches",), ("src/lib",), {"benches/bench.py"}),
        (("src/lib/bench",), ("src/lib",), {"src/lib/bench/b.py"}),
        (("src/lib/bench",), (), set()),
        (("src/lib/parser",), ("src/lib",), set()),
        (("src",), ("src/lib",), set()),
        ((".",), ("src/lib",), set()),
    ],
)
def test_a_suite_is_laid_over_old_source_and_never_replaces_it(checkout, suites, sources, moved):
    paths = ["benches/bench.py", "src/lib/core.py", "src/lib/bench/b.py", "helper.py"]
    paths += ["src/lib/parser/lexer.py"]
    checkout.commit(dict.fromkeys([*paths, "src/lib/bench/__init__.py"], ""))
    checkout.write(dict.fromkeys(paths, "# new"))
    sides = against(checkout.project(suites=suites, sources=sources))

    assert sides.old.with_suite_of(sides.new).changed_files(sides.old) == moved
