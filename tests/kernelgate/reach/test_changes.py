"""Traces two suite files, `a` and `b`, in one process, and sees which of them an edit reaches."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from kernelgate.judge import why
from kernelgate.measure.runner import Listing
from kernelgate.reach.changes import Changes, Untraceable
from kernelgate.reach.traces import SuiteUse, Trace, load_traces, store_trace
from kernelgate.reach.tracing import Tracer, Workspace
from kernelgate.replay.sides import keep_snapshot, recorded_side, revision_side, working_side
from kernelgate.settings.project import Project
from kernelgate.worker.usage import Usage
from tests.checkouts import Checkout

pytestmark = pytest.mark.slow

WORKER = """
import importlib, json, sys
from kernelgate.worker.usage import UsageLog
log, modules = UsageLog(audit=True), []
for name in "ab":
    modules.append(importlib.import_module(f"benches.{name}"))
    print(json.dumps([name, None, vars(log.take())]))
for name, module in zip("ab", modules):
    getattr(module, "case", int)()
    print(json.dumps([name, name, vars(log.take())]))
"""
FILES = {
    "benches/a.py": "import lib.x",
    "benches/b.py": "from lib import y",
    "lib/__init__.py": "",
    "lib/x.py": "",
    "lib/y.py": "",
    "data/1.txt": "",
    "data/2.txt": "",
    "docs/guide.md": "",
    "README.md": "",
}
EDITED = "# edited"
READ = "open('da' + 'ta/%d.' % 1 + 'txt').read()"  # no string of it names the file or its folder
NATIVE_READ = "import ctypes\nctypes.CDLL(None).open(b'da' + b'ta/%d.' % 1 + b'txt', 0)"
CACHED_READ = f"import functools\n@functools.cache\ndef load(): {READ}"
PLUG_IN = """
import importlib.util as util
spec = util.spec_from_file_location("it", "too" + "ls/%s.py" % "P".lower())
spec.loader.exec_module(util.module_from_spec(spec))
"""
LOGGING = "import logging.config as c\nc.BaseConfigurator({}).resolve('li' + 'b.%s' % 'Z'.lower())"
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


class Traced(Checkout):
    @property
    def project(self):
        return Project(self.root, ("benches",), ("lib",))

    def workspace(self):
        return Workspace(self.project, working_side(self.project))

    def trace(self):
        tracer = Tracer(self.workspace())
        output = subprocess.check_output([sys.executable, "-B", "-c", WORKER], cwd=self.root)
        for name, case, usage in map(json.loads, output.splitlines()):
            tracer.add(f"benches/{name}.py", Usage(**usage), case)
        trace = tracer.trace()
        tracer.close()
        return trace

    def edit(self, files):
        self.write({name: text for name, text in files.items() if text is not None})
        for name in (name for name, text in files.items() if text is None):
            (self.root / name).unlink()

    def changes(self, old=None):
        return Changes(self.workspace(), old or revision_side(self.project, "HEAD"))

    def reached(self, trace, old=None):
        return "".join(sorted({"a", "b"} - self.changes(old).unaffected(trace)))


@pytest.fixture
def checkout(tmp_path):
    checkout = Traced(tmp_path.resolve() / "project").init()
    checkout.write(FILES)
    return checkout


def a(code):
    return {"benches/a.py": f"import lib.x\n{code}"}


def b(code):
    return {"benches/b.py": f"from lib import y\n{code}"}


EDITS = {
    "nothing": ({}, {}, ""),
    "docs": ({}, {"README.md": EDITED, "docs/guide.md": None, "docs/new.md": ""}, ""),
    "a docstring that names it": (b("'README.md'"), {"README.md": EDITED}, ""),
    "one module": ({}, {"lib/x.py": EDITED}, "a"),
    "the package": ({}, {"lib/__init__.py": EDITED}, "ab"),
    "a suite file": ({}, {"benches/b.py": EDITED}, "b"),
    "a new __init__": ({}, {"benches/__init__.py": ""}, "ab"),
    "a module that nobody imports": ({}, {"lib/z.py": ""}, ""),
    "what the other imported first": ({"lib/y.py": "from . import x"}, {"lib/x.py": EDITED}, "ab"),
    "a rare import": (
        {"lib/y.py": "def rare(): from .z import f", "lib/z.py": ""},
        {"lib/z.py": EDITED},
        "b",
    ),
    "a computed import": (
        b("import importlib\nimportlib.import_module('li' + 'b.x')"),
        {"lib/x.py": EDITED},
        "ab",
    ),
    "a module loaded by its path": (b(PLUG_IN) | {"tools/p.py": ""}, {"tools/p.py": EDITED}, "b"),
    "what the standard library imports": (
        a(LOGGING) | b(LOGGING) | {"lib/z.py": ""},
        {"lib/z.py": EDITED},
        "ab",
    ),
    "an import in timed text": (
        b("import timeit\ntimeit.timeit('from lib import x', number=1)"),
        {"lib/x.py": EDITED},
        "ab",
    ),
    "what the other imported, and a library asks for": (
        b("import unittest\nunittest.TestLoader().loadTestsFromName('LIB.X'.lower())"),
        {"lib/x.py": EDITED},
        "ab",
    ),
    "what the other imported, as an attribute": (
        b("import lib as it\nit.x.__name__"),
        {"lib/x.py": EDITED},
        "ab",
    ),
    "a Python file as a package's data": (
        b("import pkgutil\npkgutil.get_data('lib', 'Z.PY'.lower())") | {"lib/z.py": ""},
        {"lib/z.py": EDITED},
        "b",
    ),
    "a literal import": (b("__import__('lib.y')"), {"lib/x.py": EDITED}, "a"),
    "a module in a string": (b("TARGET = 'lib.x:f'"), {"lib/x.py": EDITED}, "ab"),
    "an optional import": (
        b("try: import lib.z\nexcept ImportError: pass"),
        {"lib/z.py": ""},
        "b",
    ),
    "a deleted optional import": (
        b("try: import lib.z\nexcept ImportError: pass") | {"lib/z.py": ""},
        {"lib/z.py": None},
        "b",
    ),
    "a shadowed library": (b("import colorsys"), {"colorsys.py": ""}, "b"),
    "a file read in a case": (b(f"def case(): {READ}"), {"data/1.txt": EDITED}, "b"),
    "its unread neighbour": (b(f"def case(): {READ}"), {"data/2.txt": EDITED}, ""),
    "a file read on a shared import": ({"lib/__init__.py": READ}, {"data/1.txt": EDITED}, "ab"),
    "a file that shared code keeps": (
        {"lib/__init__.py": CACHED_READ} | a("lib.load()") | b("import lib\ncase = lib.load"),
        {"data/1.txt": EDITED},
        "ab",
    ),
    "a rare read": (b("def rare(): open('data/2.txt')"), {"data/2.txt": EDITED}, "b"),
    "a rare computed read": (b("def rare(n): open(f'data/{n}')"), {"data/2.txt": EDITED}, "b"),
    "a native read": (b(NATIVE_READ), {"data/1.txt": EDITED}, "ab"),
    "a native read beside Python's": (a(READ) | b(NATIVE_READ), {"data/1.txt": EDITED}, "ab"),
    "docs beside a native read": (b(NATIVE_READ), {"docs/guide.md": EDITED}, ""),
    "a listed folder": (b("import os\nos.listdir('da' + 'ta')"), {"data/new/3": ""}, "b"),
    "a file that is only probed": (b("import os\nos.path.exists('flag')"), {"flag": ""}, "b"),
    "new data in a package": ({}, {"lib/table.bin": ""}, "ab"),
    "data in a package that nobody opened": ({"lib/table.bin": ""}, {"lib/table.bin": "1"}, "ab"),
    "docs in a package": ({"lib/notes.md": ""}, {"lib/notes.md": EDITED}, ""),
    "a child": (b("import os\nos.system('true')"), {"README.md": EDITED}, "b"),
    "a rare child": (
        b("import subprocess as s\ndef rare(): s.run([])"),
        {"lib/x.py": EDITED},
        "ab",
    ),
}


@LINUX
@pytest.mark.parametrize(("files", "edit", "expected"), EDITS.values(), ids=EDITS)
def test_an_edit_reaches_just_these_by_a_trace_from_before_or_after(
    checkout, files, edit, expected
):
    checkout.commit(files)
    before = checkout.trace()
    checkout.edit(edit)

    assert checkout.reached(before) == expected
    assert checkout.reached(checkout.trace()) == expected


@pytest.mark.parametrize("name", ["pyproject.toml", "requirements-dev.txt", "uv.lock", "link"])
def test_settings_requirements_and_links_reach_everything(checkout, name):
    checkout.commit()
    (checkout.root / name).symlink_to("data") if name == "link" else checkout.write({name: ""})

    with pytest.raises(Untraceable) as raised:
        checkout.changes()

    assert raised.value.reason == why.Edited(name)


def test_a_build_or_another_environment_reaches_everything(checkout):
    checkout.commit()
    old = revision_side(checkout.project, "HEAD")

    for other in (replace(old, installed=checkout.root), replace(old, python=checkout.root)):
        with pytest.raises(Untraceable):
            checkout.changes(other)


def test_a_trace_says_nothing_of_code_that_has_changed_since(checkout):
    checkout.commit()
    trace = checkout.trace()
    checkout.commit({"lib/y.py": READ})
    checkout.edit({"data/1.txt": EDITED})

    assert checkout.reached(trace) == "b"


def test_a_trace_expires_with_what_git_cannot_see(checkout, monkeypatch):
    checkout.commit(
        {".gitignore": "local", "local": "1"} | a("open('local')") | b("V = 'INPUT', '_'")
    )
    trace = checkout.trace()
    monkeypatch.setenv("OTHER", "1")
    monkeypatch.setenv("_", "another launcher")
    assert checkout.reached(trace) == ""
    assert checkout.reached(replace(trace, environment="other packages")) == "ab"

    monkeypatch.setenv("INPUT", "1")
    assert checkout.reached(trace) == "b"

    checkout.write({"local": "22"})
    assert checkout.reached(trace) == "ab"


def test_an_edit_that_git_is_told_to_overlook_counts(checkout):
    checkout.commit()
    checkout.git("update-index", "--assume-unchanged", "lib/x.py")
    checkout.edit({"lib/x.py": EDITED})

    assert checkout.reached(checkout.trace()) == "a"


def test_a_baseline_of_uncommitted_edits_is_the_old_side(checkout):
    checkout.commit()
    checkout.edit({"lib/x.py": EDITED, "lib/y.py": EDITED})
    keep_snapshot(checkout.project, recorded := working_side(checkout.project))
    checkout.edit({"lib/x.py": ""})

    old = recorded_side(checkout.project, recorded.identity)

    assert checkout.reached(checkout.trace(), old) == "a"


def test_a_baseline_stands_for_its_data_and_settings_without_its_commit(checkout):
    checkout.commit(b(READ))
    checkout.write({"pyproject.toml": "", "data/1.txt": EDITED})
    recorded = replace(working_side(checkout.project).identity, commit="0" * 40)
    checkout.commit()
    assert checkout.reached(checkout.trace(), recorded_side(checkout.project, recorded)) == ""

    checkout.edit({"data/1.txt": ""})

    assert checkout.reached(checkout.trace(), recorded_side(checkout.project, recorded)) == "b"


def test_a_project_in_a_subfolder_is_reached_from_above(tmp_path):
    top = Checkout(tmp_path.resolve()).init()
    checkout = Traced(top.root / "inner")
    checkout.write(FILES | b("open('../sha' + 'red')"))
    top.commit({"shared": ""})
    top.write({"shared": EDITED})

    assert checkout.reached(checkout.trace()) == "b"


def test_a_new_suite_file_may_declare_cases_that_no_trace_knows(checkout):
    checkout.commit()
    trace = replace(checkout.trace(), listings={"a": Listing("a")})
    assert checkout.changes().leave_all_cases_alone(trace)

    checkout.commit({"benches/c.py": ""})

    assert not checkout.changes().leave_all_cases_alone(trace)


@pytest.mark.parametrize(("importer", "expected"), [("", "ab"), ("from . import c", "a")])
def test_a_helper_that_nothing_imports_reaches_every_case(checkout, importer, expected):
    checkout.commit({"benches/c.py": ""} | a(importer))
    trace = replace(checkout.trace(), helpers={"benches/c.py"})
    trace.suites["benches/c.py"] = SuiteUse()
    checkout.edit({"benches/c.py": EDITED})

    assert checkout.reached(trace) == expected


def trace_of(*cases):
    return Trace("", {}, {}, {"a.py": SuiteUse(set(cases))})


def test_runs_of_one_case_do_not_push_out_the_whole(tmp_path):
    for cases in ["ab", "abcdefghij", *"abcdefghij"]:
        store_trace(tmp_path / "traces", trace_of(*cases))

    kept = ["".join(sorted(trace.cases())) for trace in load_traces(tmp_path / "traces")]

    assert kept == [*"jihgf", "abcdefghij"]


def test_an_edited_file_holds_no_trace(tmp_path):
    store_trace(path := tmp_path / "traces", trace_of("case"))
    path.write_bytes(path.read_bytes().replace(b'"case"', b'"other"'))

    assert load_traces(path) == []
