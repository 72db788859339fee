"""Projects of the real build back-ends, which are fetched from the package index.

Each one's `lib.cost()` is the milliseconds that its case reports, so no verdict needs a clock.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest
import uv

from tests.checkouts import ISOLATION, Checkout

pytestmark = pytest.mark.skipif(
    "KERNELGATE_HAS_TOOLS" not in os.environ,
    reason="needs the package index; `nox -s frameworks` runs it",
)

COMMON = {
    ".gitignore": "*.so\n*.egg-info\n__pycache__\nbuild\ntarget\n.venv\n",
    "benches/bench.py": """
        import lib
        from kernelgate import benchmark

        @benchmark(manual_time=True)
        def BM_Work(state):
            for count in state.batches():
                state.set_iteration_time(count * lib.cost() / 1000)
                sum(range(count * 10_000))
        """,
}
EXTENSION = """
    #include <Python.h>
    static PyObject *cost(PyObject *self, PyObject *unused) { return PyLong_FromLong(COST); }
    static PyMethodDef methods[] = {{"cost", cost, METH_NOARGS, NULL}, {NULL}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
    """
RUST = """
    #[no_mangle]
    pub extern "C" fn cost() -> i32 { if cfg!(debug_assertions) { 3 * COST } else { COST } }
    """


def pyproject(requires, backend, more="", version='version = "1.0"'):
    return f"""
[build-system]
requires = {json.dumps(requires)}
build-backend = "{backend}"
[project]
name = "lib"
{version}
{more}
[tool.kernelgate]
suites = ["benches"]
sources = ["src/lib"]
"""


class Project(Checkout):
    def install(self, *words, environment=".venv"):
        """Installs into an environment in the project, as its developer would."""
        if not (self.root / environment).exists():
            self.uv("venv", f"--python={sys.executable}", environment)
        self.uv("pip", "install", f"--python={environment}", *words)

    def uv(self, *words):
        subprocess.run([uv.find_uv_bin(), *words], cwd=self.root, check=True)

    def ratio(self, *words):
        """Compares with the last commit, and checks that the exit status fits the ratio."""
        changes = self.git("status", "--porcelain")
        command = ["compare", "--against=HEAD", "--python=.venv/bin/python", *words]
        done = subprocess.run([sys.executable, "-m", "kernelgate", *command], cwd=self.root)
        assert done.returncode in (0, 1)
        [case] = json.loads((self.root / ".kernelgate/compare.json").read_text())["cases"]
        assert done.returncode == (case["ratio"] > 1.1)
        assert self.git("status", "--porcelain") == changes
        return round(case["ratio"], 2)


def require(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, value in {**ISOLATION, "KERNELGATE_CACHE_DIR": str(tmp_path / "cache")}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project = Project(tmp_path / "project").init()
    project.write(COMMON)
    return project


def test_maturin_builds_each_side_by_its_own_source_and_settings(project, monkeypatch, tmp_path):
    require("cargo")
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "one target"))
    settings = """dependencies = ["cffi"]
[tool.maturin]
bindings = "cffi"
python-source = "src"
module-name = "lib._core"
"""
    project.write(
        {
            ".gitignore": COMMON[".gitignore"] + "_core/\n",
            "pyproject.toml": pyproject(["maturin", "cffi"], "maturin", settings),
            "Cargo.toml": """
                package = { name = "fast", version = "1.0.0", edition = "2021" }
                lib = { path = "rust/lib.rs", crate-type = ["cdylib"] }
                """,
            "rust/lib.rs": RUST.replace("COST", "1"),
            "src/lib/__init__.py": "from lib._core import lib\ncost = lib.cost\n",
        }
    )
    project.install(".")
    project.commit()

    project.write({"rust/lib.rs": RUST.replace("COST", "2")})
    assert project.ratio() == 2
    project.git("checkout", ".")
    project.write({".cargo/config.toml": "profile.release.debug-assertions = true\n"})
    assert project.ratio() == 3


def test_cython_translates_an_edit_although_its_c_file_is_committed(project):
    require("cc")
    project.write(
        {
            "pyproject.toml": pyproject(["setuptools", "cython"], "setuptools.build_meta"),
            "setup.py": """
                from Cython.Build import cythonize
                from setuptools import setup
                setup(ext_modules=cythonize("src/lib/_core.pyx"))
                """,
            "src/lib/__init__.py": "from lib._core import cost\n",
            "src/lib/_core.pyx": "def cost(): return 1\n",
        }
    )
    project.install("--editable", ".")
    project.commit()
    assert "src/lib/_core.c" in project.git("ls-files").split()

    project.write({"src/lib/_core.pyx": "def cost(): return 3\n"})

    assert project.ratio() == 3


MESON = """
    project('lib', 'c')
    python = import('python').find_installation(pure: false)
    python.extension_module('_core', 'native/core.c', subdir: 'lib', install: true)
    python.install_sources('src/lib/__init__.py', subdir: 'lib')
    """
CMAKE = """
    cmake_minimum_required(VERSION 3.18)
    project(lib C)
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    python_add_library(_core MODULE WITH_SOABI native/core.c)
    install(TARGETS _core DESTINATION lib)
    """


@pytest.mark.parametrize(
    ("tools", "backend", "files"),
    [
        (["meson-python", "ninja"], "mesonpy", {"meson.build": MESON}),
        (["scikit-build-core", "cmake"], "scikit_build_core.build", {"CMakeLists.txt": CMAKE}),
    ],
    ids=["meson-python", "scikit-build-core"],
)
def test_an_editable_install_gives_way_to_each_sides_build(
    project, monkeypatch, tools, backend, files
):
    require("cc")
    project.commit(
        {
            **files,
            "pyproject.toml": pyproject(tools, backend),
            "native/core.c": EXTENSION.replace("COST", "1"),
            "src/lib/__init__.py": "from lib._core import cost\n",
        }
    )
    project.install(*tools)
    monkeypatch.setenv("PATH", str(project.root / ".venv/bin"), prepend=os.pathsep)
    project.install("--no-build-isolation", "--editable", ".")

    project.write({"native/core.c": EXTENSION.replace("COST", "3")})

    assert project.ratio() == 3


def test_a_member_of_a_workspace_is_built_with_its_sibling(project):
    workspace = """dependencies = ["core"]
[tool.uv]
workspace.members = ["core"]
sources.core.workspace = true
"""
    member = pyproject(["hatchling"], "hatchling.build", workspace) + "build = true\n"
    sibling = pyproject(["hatchling"], "hatchling.build").partition("[tool.")[0]
    project.write(
        {
            "pyproject.toml": member,
            "src/lib/__init__.py": "from core import cost\n",
            "core/pyproject.toml": sibling.replace('"lib"', '"core"'),
            "core/src/core/__init__.py": "def cost(): return 1\n",
        }
    )
    project.install("--editable", ".")
    project.commit()

    project.write({"core/src/core/__init__.py": "def cost(): return 3\n"})

    assert project.ratio() == 3


def test_versioningit_finds_each_sides_tag(project):
    requires, version = ["setuptools", "versioningit"], 'dynamic = ["version"]'
    text = pyproject(requires, "setuptools.build_meta", "[tool.versioningit]", version)
    project.commit(
        {
            "pyproject.toml": text + "build = true\n",
            "src/lib/__init__.py": """
                from importlib.metadata import version
                MAJOR = int(version("lib")[0])
                def cost(): return MAJOR
                """,
        }
    )
    project.git("tag", "v1.0")
    project.install("--editable", ".")
    project.commit({"README.md": "Read me.\n"})
    project.git("tag", "v3.0")

    assert project.ratio("--against=v1.0") == 3


def test_old_python_compares_two_environments_as_they_are(project):
    project.commit(
        {
            "pyproject.toml": '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["src/lib"]\n',
            "src/lib/__init__.py": "import idna\ndef cost(): return int(idna.__version__[0])\n",
            ".gitignore": ".venv\nother\n",
        }
    )
    project.install("idna==2.10", environment="other")
    project.install("idna==3.10")

    assert project.ratio("--old-python=other/bin/python") == 1.5
