import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from flowkernels import _sources
from flowkernels._compile import preload

FILES = {
    "__init__": "",
    "factor": "FACTOR = 2",
    "middle": "from sample.factor import FACTOR",
    "unrelated": "",
    "factory": """
from flowkernels._compile import kernel

def compile_with(function):
    return kernel(lambda value: function(value))
""",
    "offset": """
from flowkernels._compile import inlined
from sample.factory import compile_with

@inlined
def shifted(value):
    return value + 1

compiled = compile_with(shifted)
""",
    "kernels": """
from flowkernels._compile import callback, kernel
from sample import middle

@kernel
def scaled(value):
    return middle.FACTOR * value

@callback("int64(int64)")
def scaled_callback(value):
    return middle.FACTOR * value
""",
}


def forget_sample():
    for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
        del sys.modules[name]
    _sources._scan.cache_clear()
    _sources._IMPORTED_AT = time.time()


def load(name):
    forget_sample()
    return importlib.import_module(f"sample.{name}")


def run_kernels():
    """Load the kernels afresh, and give their answer and whether they came from the disk."""
    module = load("kernels")
    answer = module.scaled(5)
    assert module.scaled_callback.ctypes(5) == answer
    assert bool(module.scaled.stats.cache_hits) == bool(module.scaled_callback.cache_hits)
    return answer, bool(module.scaled_callback.cache_hits)


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("FLOWKERNELS_CACHE_DIR", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "sample").mkdir()
    for name, source in FILES.items():
        (tmp_path / "sample" / f"{name}.py").write_text(source)
    yield tmp_path / "sample"
    forget_sample()


def test_cached_code_is_reused_until_a_file_that_it_can_reach_changes(package):
    assert [run_kernels(), run_kernels()] == [(10, False), (10, True)]

    (package / "unrelated.py").write_text("EDITED = True")
    assert run_kernels() == (10, True)

    (package / "factor.py").write_text("FACTOR = 3")
    assert [run_kernels(), run_kernels()] == [(15, False), (15, True)]


def test_preloading_loads_what_is_cached_and_compiles_nothing(package):
    answers = []

    for _ in range(2):
        compiled = load("offset").compiled
        preload(lambda compiled=compiled: answers.append(compiled(5)))
        answers.append(len(compiled.signatures))
        assert compiled(7) == 8

    assert answers == [0, 6, 1]


def test_an_edit_to_code_that_arrives_through_a_closure_is_seen(package):
    assert load("offset").compiled(5) == 6

    (package / "offset.py").write_text(FILES["offset"].replace("+ 1", "+ 2"))

    assert load("offset").compiled(5) == 7


@pytest.mark.parametrize(
    "statement",
    [
        "import sample.factor",
        "import os, sample.factor as other",
        "from sample import unrelated, factor",
        "from sample import (  # (two)\n    unrelated,\n    factor,\n)",
        "from sample import unrelated, \\\n    factor",
        "from sample.factor import *",
        "from . import factor",
        "from .middle import FACTOR",
        "from ..sample.factor import FACTOR",
        "def later():\n    from sample.factor import FACTOR",
        "if True: import os; import sample.factor",
    ],
)
def test_every_form_of_import_is_followed(package, statement):
    (package / "importer.py").write_text(statement)
    before = _sources.digest_of_reachable([package / "importer.py"])
    (package / "factor.py").write_text("FACTOR = 3")
    forget_sample()

    assert _sources.digest_of_reachable([package / "importer.py"]) != before


def test_a_module_outside_the_package_reaches_the_kernels_that_it_imports(package):
    imported = _sources._scan(package / "factory.py")[1]

    assert imported == {Path(_sources.__file__).with_name("_compile.py")}


def test_copies_and_versions_share_a_folder(package, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLOWKERNELS_CACHE_DIR", str(tmp_path_factory.mktemp("shared")))
    assert run_kernels() == (10, False)
    copy = shutil.copytree(package, tmp_path_factory.mktemp("copy") / "sample")
    monkeypatch.syspath_prepend(copy.parent)
    assert run_kernels() == (10, True)

    (copy / "factor.py").write_text("FACTOR = 3")
    assert run_kernels() == (15, False)
    (copy / "factor.py").write_text(FILES["factor"])
    assert run_kernels() == (10, True)


def test_a_constant_that_comes_from_data_is_never_stale(package, monkeypatch):
    (package / "factor.py").write_text("import os\nFACTOR = int(os.environ['FACTOR'])")
    answers = []

    for factor in "2", "3", "3":
        monkeypatch.setenv("FACTOR", factor)
        answers.append(run_kernels())

    assert answers == [(10, False), (15, False), (15, True)]


def test_code_from_before_an_edit_is_not_kept_for_the_edited_file(package):
    load("offset")
    _sources._scan.cache_clear()
    _sources._IMPORTED_AT = time.time() - 1  # The clock of files is coarse.
    (package / "offset.py").write_text(FILES["offset"].replace("+ 1", "+ 2"))
    assert sys.modules["sample.offset"].compiled(5) == 6

    assert load("offset").compiled(5) == 7


def test_a_file_that_was_cut_short_is_compiled_again(package):
    run_kernels()
    for path in package.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:200])

    assert [run_kernels(), run_kernels()] == [(10, False), (10, True)]


def test_only_one_of_several_processes_compiles(package):
    program = "from sample.offset import compiled as c; c(5); print(len(c.stats.cache_misses))"
    variables = {**os.environ, "FLOWKERNELS_CACHE_DIR": str(package / "shared")}
    options = {"cwd": package.parent, "env": variables, "stdout": subprocess.PIPE}

    processes = [subprocess.Popen([sys.executable, "-c", program], **options) for _ in range(3)]

    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 0, 1]


def test_kernels_run_where_no_cache_folder_can_be_written(package, monkeypatch):
    # A file in each folder's place stops even root.
    (package / "__pycache__").touch()
    monkeypatch.setenv("HOME", str(package / "__pycache__"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(package / "__pycache__"))

    assert [run_kernels(), run_kernels()] == [(10, False)] * 2
