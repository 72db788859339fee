"""Package versions are recorded, and old ones come back from an index and from nowhere else."""

import platform
import subprocess
from dataclasses import replace
from importlib.metadata import version

import pytest

from kernelgate.judge.model import Difference
from kernelgate.results.model import Run
from kernelgate.sides import environments
from kernelgate.sides.errors import EnvironmentUnavailable
from kernelgate.sides.packages import changed_packages, package_versions
from kernelgate.worker.facts import this_interpreter
from tests.pythons import metadata_of
from tests.sides import (
    beside_today,
    end_run,
    working_side,
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def add(name, file, *requirements):
        folder = tmp_path / f"{name}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(metadata_of(name, "1.0", *requirements))
        (folder / "RECORD").write_text(f"{file},,\n")
        return folder

    return add


def replay(checkout, packages, python="", conda=()):
    def old(today):
        return replace(today.version, identity=replace(today.version.identity, conda=conda))

    run = Run({}, packages=packages, python=python or "")
    sides = beside_today(checkout.project(), old, recorded=run, replay_python=True)
    for unmet in sides.unmet:
        raise EnvironmentUnavailable(unmet.error)
    return sides.check_out(sides.old)


@pytest.mark.parametrize("file", ["alpha/x.py", "alpha.py", "alpha.cpython-311-x86_64-linux.so"])
def test_a_module_is_traced_to_its_distribution(install, file):
    install("Some_Name", file)
    install("unrelated", "alphabet.py")

    assert package_versions(this_interpreter(), ["alpha", "os"]) == {"some-name": "1.0"}


def test_requirements_are_followed_where_they_apply(install):
    install("a", "a.py", "b[fast]", "absent", "c; extra == 'docs'", "c; python_version < '3'")
    install("b", "b.py", "a", "d; extra == 'fast'")
    install("c", "c.py")
    install("d", "d.py")

    assert list(package_versions(this_interpreter(), ["a"])) == ["a", "b", "d"]


def test_what_no_index_supplies_is_left_out(install):
    origin = '{"url": "file:///mine", "dir_info": {}}'
    (install("mine", "mine.py") / "direct_url.json").write_text(origin)

    assert package_versions(this_interpreter(), ["mine", "kernelgate"]) == {}


def test_condas_packages_are_recorded_and_never_taken_from_an_index(install, checkout, index):
    folder = install("old_library", "old_library.py")
    (folder / "direct_url.json").write_text('{"dir_info": {}, "url": "file:///home/conda/work"}')
    (folder / "INSTALLER").write_text("conda\n")

    assert package_versions(this_interpreter(), ["old_library"]) == {"old-library": "1.0"}
    with pytest.raises(EnvironmentUnavailable, match="conda installed old-library"):
        replay(checkout, {"old-library": "0.9"})


def test_a_package_that_conda_had_installed_is_not_taken_from_an_index(checkout, index):
    with pytest.raises(EnvironmentUnavailable, match="conda installed old-library"):
        replay(checkout, {"old-library": "1.0"}, conda=("old-library",))


def test_changed_and_removed_packages_are_listed():
    recorded = {"numpy": "1.0", "gone": "2", "ml_dtypes": version("ml_dtypes"), "kernelgate": "0"}

    assert changed_packages(this_interpreter(), recorded) == [
        Difference("gone", "2", "not installed"),
        Difference("numpy", "1.0", version("numpy")),
    ]


def test_an_unchanged_environment_is_not_rebuilt(checkout):
    python = f"{platform.python_implementation()} {platform.python_version()}"

    side = replay(checkout, {"numpy": version("numpy")}, python)

    assert side.python == working_side(checkout.project()).python


def test_an_old_package_is_installed_once_beside_todays_others(checkout, index, monkeypatch):
    side = replay(checkout, {"old-library": "1.0"})
    end_run()
    monkeypatch.delattr(environments, "run_uv")

    code = "import old_library, packaging; print(old_library.RELEASE)"
    assert subprocess.check_output([side.python, "-c", code]).strip() == b"1"
    assert side.cache_folder != working_side(checkout.project()).cache_folder
    assert replay(checkout, {"old-library": "1.0"}) == side


@pytest.mark.parametrize("packages", [{"old-library": "0.9"}, {"unbuilt": "1.0"}])
def test_a_release_without_a_wheel_is_unavailable(checkout, index, packages):
    with pytest.raises(EnvironmentUnavailable, match=next(iter(packages))):
        replay(checkout, packages)


def test_a_missing_python_is_unavailable(checkout, index):
    with pytest.raises(EnvironmentUnavailable, match=r"3\.99\.0"):
        replay(checkout, {}, "CPython 3.99.0")


@pytest.mark.parametrize(
    ("packages", "python"),
    [
        ({"./local": "1"}, None),
        ({"--index-url=x": "1"}, None),
        ({"a @ file:///a": "1"}, None),
        ({"a": "1 --no-binary a"}, None),
        ({"a": "1; b"}, None),
        ({"a": "=./a.whl"}, None),
        ({}, "/bin/sh"),
        ({}, "CPython ./python"),
        ({}, "CPython 3.8.1"),
    ],
)
def test_only_names_and_versions_reach_uv(checkout, monkeypatch, packages, python):
    monkeypatch.delattr(environments, "run_uv")

    with pytest.raises(EnvironmentUnavailable):
        replay(checkout, packages, python)
