"""Each side runs on the packages that it declares, and on its own version of the repository's."""

import json
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from kernelgate.judge.model import Difference
from kernelgate.results.model import Run
from kernelgate.settings.interpreter import python_in
from kernelgate.sides.declarations import read_sections
from tests.pythons import bare_environment, install, metadata_of
from tests.sides import against

# A build back-end that needs no index. Its wheel holds `*.py`, and an "extension" for each `*.c`.
BACKEND = """
import glob, os, tomllib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    stem = f"{project['name']}-{project['version']}"
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        if editable:
            wheel.writestr("own.pth", os.getcwd())
        for name in [] if editable else glob.glob("*.py") + glob.glob("*.c"):
            wheel.write(name, name.replace(".c", ".so"))
        metadata = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}".format(**project)
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-py3-none-any.whl"

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build_wheel(folder, editable=True)
"""
BUILT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "core"
version = "{}"
"""


@pytest.fixture
def site(tmp_path, index):
    with zipfile.ZipFile(index / "old_library-2.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("old_library.py", "RELEASE = 2\n")
        wheel.writestr("old_library-2.0.dist-info/METADATA", metadata_of("old_library", "2.0"))
        wheel.writestr("old_library-2.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr("old_library-2.0.dist-info/RECORD", "")
    return bare_environment(tmp_path / "env")


def sides_of(checkout, site, **options):
    return against(checkout.project(python=python_in(site.parents[2])), **options)


def seen_by_both(sides, code):
    """An isolated Python sees only what the side's environment itself holds."""
    pythons = (sides.check_out(version).python for version in (sides.old, sides.new))
    done = (
        subprocess.run([it, "-I", "-c", code], capture_output=True, text=True) for it in pythons
    )
    return [it.stdout.strip() for it in done]


RELEASE = "import old_library; print(old_library.RELEASE)"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "old-library=={} \\\n  --hash=sha256:0  # why\n"),
        ("ci/anything.txt", "\ufeffOld_Library=={}\r\n"),
        ("pyproject.toml", "[project]\ndependencies = ['old-library~={}']"),
        ("pyproject.toml", "[dependency-groups]\nbench = ['old-library=={}', {{a = 'b'}}]"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nold-library = '^{}'"),
        ("setup.cfg", "[options]\ninstall_requires =\n  old-library=={}"),
        ("setup.py", "setup(name='a', install_requires=['old-library=={}'])"),
        ("uv.lock", "[[package]]\nname = 'old-library'\nversion = '{}'"),
        ("Pipfile.lock", '{{"default": {{"old-library": {{"version": "=={}"}}}}}}'),
    ],
)
def test_a_bumped_dependency_is_the_old_one_on_the_old_side(checkout, site, path, text):
    install(site, "old_library", "2.0", "RELEASE = 2")
    checkout.commit({path: text.format("1.0")})
    checkout.write({path: text.format("2.0")})

    assert sides_of(checkout, site).differences == [Difference("old-library", "1.0", "2.0")]


@pytest.mark.parametrize(
    ("old", "new", "installed", "code", "seen"),
    [
        ("old-library==1.0", "old-library==2.0", "1", "", ["1", "2"]),
        ("old-library==1.0", "", "", "", ["1", ""]),
        ("old-library>=1", "old-library>=2", "2", "", ["2", "2"]),
        ("", "old-library", "2", "try: import old_library\nexcept ImportError: pass", ["", "2"]),
        ("", "old-library", "2", "def f():\n    import old_library", ["2", "2"]),
    ],
)
def test_each_side_has_what_it_declares(checkout, site, old, new, installed, code, seen):
    if installed:
        install(site, "old_library", f"{installed}.0", f"RELEASE = {installed}")
    checkout.commit({"requirements.txt": old, "src/lib/core.py": code})
    checkout.write({"requirements.txt": new})

    assert seen_by_both(sides_of(checkout, site), RELEASE) == seen


@pytest.mark.parametrize(("installed", "extras"), [(False, ("[fast]", "")), (True, ("", "[fast]"))])
def test_an_extra_counts_for_the_side_that_asks_for_it(checkout, site, index, installed, extras):
    metadata = metadata_of("flexible", "1.0", 'old-library==1.0; extra == "fast"')
    with zipfile.ZipFile(index / "flexible-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("flexible-1.0.dist-info/METADATA", metadata + "Provides-Extra: fast\n")
        wheel.writestr("flexible-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr("flexible-1.0.dist-info/RECORD", "")
        wheel.extractall(site)
    if installed:
        install(site, "old_library", "1.0", "RELEASE = 1")
    checkout.commit({"requirements.txt": f"flexible{extras[0]}"})
    checkout.write({"requirements.txt": f"flexible{extras[1]}"})

    assert seen_by_both(sides_of(checkout, site), RELEASE) == ["1" * bool(it) for it in extras]


@pytest.fixture
def from_git(checkout, site, tmp_path):
    """`core` is installed at its tag v1.1. Returns its address, and the commit of its tag v1."""
    library = checkout.at(tmp_path / "core").init()
    files = {"pyproject.toml": BUILT.format("1.0"), "backend.py": BACKEND}
    commits = []
    for tag in ("v1", "v1.1"):
        commits.append(library.commit({**files, "core.py": f"TAG = {tag!r}"}))
        library.git("tag", tag)
    install(site, "core", "1.0", "TAG = 'v1.1'")
    vcs = {"vcs": "git", "commit_id": commits[1], "requested_revision": "v1.1"}
    origin = {"url": library.root.as_uri(), "vcs_info": vcs}
    (site / "core-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    return library.root.as_uri(), commits[0]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "[project]\ndependencies = ['core @ git+{}@{}']",
        "[project]\ndependencies = ['core']\n[tool.uv.sources]\ncore = {{git = '{}', tag = '{}'}}",
        "[tool.poetry.dependencies]\ncore = {{git = '{}', tag = '{}'}}",
    ],
)
def test_a_bumped_git_dependency_is_the_old_one_on_the_old_side(
    checkout, site, from_git, text, is_recorded
):
    url, commit = from_git
    checkout.commit({"pyproject.toml": text.format(url, "v1")})
    checkout.write({"pyproject.toml": text.format(url, "v1.1")})
    recorded = Run({}, packages={"core": f"1.0+g{commit[:12]}"}) if is_recorded else None

    sides = sides_of(checkout, site, recorded=recorded)

    assert seen_by_both(sides, "import core; print(core.TAG)") == ["v1", "v1.1"]


def test_a_branch_that_has_moved_since_the_baseline_is_unmet(checkout, site, from_git):
    recorded = Run({}, packages={"core": f"1.0+g{from_git[1][:12]}"})

    assert [it.subjects for it in sides_of(checkout, site, recorded=recorded).unmet] == [("core",)]


def test_a_changed_vendored_wheel_is_unmet(checkout, site):
    old, new = (f"vendor/old_library-{it}-py3-none-any.whl" for it in ("1.0", "2.0"))
    install(site, "old_library", "2.0")
    origin = {"url": (checkout.root / new).as_uri(), "archive_info": {}}
    (site / "old_library-2.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    checkout.commit({old: "1"})
    checkout.git("mv", old, new)

    assert [it.subjects for it in sides_of(checkout, site).unmet] == [("old-library",)]


def test_a_package_that_was_moved_comes_from_its_old_folder(checkout, site):
    files = {"pyproject.toml": BUILT.format("1.0"), "backend.py": BACKEND, "core.py": "AT = 1"}
    checkout.commit({f"libs/core/{name}": text for name, text in files.items()})
    checkout.git("mv", "libs", "moved")
    checkout.write({"moved/core/core.py": "AT = 2"})
    install(site, "core", "1.0")
    origin = {"url": (checkout.root / "moved/core").as_uri(), "dir_info": {"editable": True}}
    (site / "core-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))

    assert seen_by_both(sides_of(checkout, site), "import core; print(core.AT)") == ["1", "2"]


def test_a_file_that_the_environment_was_not_made_from_changes_nothing(checkout, site):
    install(site, "old_library", "3.0")
    checkout.commit(
        {"docs/requirements.txt": "old-library==1.0\nsphinx==1\ngone", "words.txt": "a"}
    )
    checkout.write({"docs/requirements.txt": "old-library==2.0\nsphinx==2", "words.txt": "b"})

    sides = sides_of(checkout, site)

    assert (sides.differences, sides.unmet) == ([], [])


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("requirements-min.txt", "", "old-library==1.0"),
        ("requirements-min.txt", "old-library==0.1", "old-library==1.0"),
        ("ci/environment-min.yml", "- old-library=1.0", "- old-library=2.0"),
        ("docs/requirements.txt", "", "old-library\nsphinx"),
    ],
)
def test_another_jobs_requirements_change_nothing(checkout, site, path, old, new):
    install(site, "old_library", "3.0")
    checkout.commit({path: old})
    checkout.write({path: new})

    sides = sides_of(checkout, site)

    assert (sides.differences, sides.unmet) == ([], [])


def test_a_package_that_an_unchanged_file_declares_is_not_hidden(checkout, site):
    install(site, "old_library", "2.0")
    checkout.commit({"pyproject.toml": "[project]\ndependencies = ['old-library']"})
    checkout.write({"requirements.txt": "old-library==2.0"})

    assert sides_of(checkout, site).differences == []


def test_a_dependency_that_setup_py_dropped_is_installed_for_the_old_side(checkout, site):
    script = "NEEDS = [{}]\nsetup(install_requires=NEEDS + read('a.txt'), extras_require=['b>1'])"
    checkout.commit({"setup.py": script.format("'old-library'")})
    checkout.write({"setup.py": script.format("")})

    assert sides_of(checkout, site).differences == [
        Difference("old-library", "2.0", "not installed")
    ]


POETRY = "[[package]]\nname = 'a'\nversion = '1'\n"


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("requirements.txt", "-e git+https://host/a@12#egg=a", "a @ git+https://host/a@12"),
        (
            "poetry.lock",
            POETRY + "source = {type = 'git', url = 'https://host/a', resolved_reference = '12'}",
            "a @ git+https://host/a@12",
        ),
        ("poetry.lock", POETRY + "markers = 'os_name == \"nt\"'", "a==1; os_name == 'nt'"),
        ("poetry.lock", POETRY + "markers.main = 'os_name == \"nt\"'", "a==1; os_name == 'nt'"),
    ],
)
def test_a_revision_or_a_marker_is_part_of_a_declaration(name, text, read):
    assert read_sections(name, text.encode())[""].requirements == [Requirement(read)]


def test_a_comment_in_a_legacy_code_page_hides_no_pin():
    sections = read_sections("requirements.txt", "# José\nidna==3.10\n".encode("cp1252"))

    assert sections[""].requirements == [Requirement("idna==3.10")]


def test_a_version_that_cannot_be_had_is_unmet(checkout, site):
    install(site, "old_library", "2.0")
    checkout.commit({"requirements.txt": "old-library==0.1"})
    checkout.write({"requirements.txt": "old-library==2.0"})

    assert [unmet.subjects for unmet in sides_of(checkout, site).unmet] == [("old-library",)]


def test_two_environments_are_compared_as_they_are(checkout, site, tmp_path):
    install(site, "old_library", "2.0", "RELEASE = 2")
    install(bare_environment(tmp_path / "other"), "old_library", "0.5", "RELEASE = 0.5")

    sides = sides_of(checkout, site, old_python=python_in(tmp_path / "other"))

    assert seen_by_both(sides, RELEASE) == ["0.5", "2"]
    assert sides.differences == [Difference("old-library", "0.5", "2.0")]


@pytest.fixture(params=["editable", "copied"])
def sibling(request, checkout, site):
    files = {"backend.py": BACKEND, "pyproject.toml": BUILT.format(1), "core.py": "SPEED = 1"}
    checkout.commit({f"libs/core/{name}": text for name, text in files.items()})
    install(site, "core", "1", "SPEED = 1")
    is_editable, folder = request.param == "editable", checkout.root / "libs/core"
    origin = {"url": folder.as_uri(), "dir_info": {"editable": is_editable}}
    (site / "core-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    (site / "core-1.dist-info/RECORD").write_text("core.py,,\ncore-1.dist-info/METADATA,,\n")
    if is_editable:
        (site / "core.py").unlink()
        (site / "own.pth").write_text(str(folder))
    return checkout.at(folder)


@pytest.mark.slow
@pytest.mark.parametrize("release", [1, 2])
def test_a_sibling_and_its_metadata_are_each_sides_own(checkout, site, sibling, release):
    sibling.write({"core.py": "SPEED = 2", "pyproject.toml": BUILT.format(release)})
    code = "import core, importlib.metadata as m; print(core.SPEED, m.version('core'))"

    assert seen_by_both(sides_of(checkout, site), code) == ["1 1", f"2 {release}"]
    assert checkout.git("status", "--porcelain", "--ignored", "libs").count("\n") == release - 1


@pytest.mark.slow
def test_an_edit_to_compiled_code_is_built_without_the_setting(checkout, site):
    checkout.commit({"backend.py": BACKEND, "pyproject.toml": BUILT.format(1), "fast.c": "old"})
    checkout.write({"fast.c": "new"})
    sides = sides_of(checkout, site)

    both = [sides.check_out(version) for version in (sides.old, sides.new)]

    assert [(side.installed / "fast.so").read_text() for side in both] == ["old", "new"]
    assert not any(side.unbuilt_files for side in both)


@pytest.mark.parametrize(
    "settings", ["", "[project]\nname = 'app'", "[build-system]\nrequires = ['poetry-core']"]
)
def test_an_edit_to_compiled_code_that_nothing_builds_is_marked(checkout, site, settings):
    checkout.write({"pyproject.toml": settings})
    checkout.commit({"src/lib/fast.pyx": "old", "docs/example.c": "old"})
    checkout.write({"src/lib/fast.pyx": "new", "docs/example.c": "new"})
    sides = sides_of(checkout, site)

    assert sides.check_out(sides.new).unbuilt_files == {"src/lib/fast.pyx"}


NAMES = ["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "Pipfile.lock", "environment.yml"]
PIECES = [
    "[project]\n",
    "dependencies",
    "[[package]]\n",
    " = ",
    "1",
    "'a==1'",
    "[",
    "]",
    "\n",
    "- a=",
]


@given(st.sampled_from([*NAMES, "a.txt"]), st.lists(st.sampled_from(PIECES)), st.binary(max_size=3))
def test_no_file_stops_the_reading_of_declarations(name, pieces, rest):
    sections = read_sections(name, "".join(pieces).encode() + rest)

    assert all(it.name for section in sections.values() for it in section.requirements)
