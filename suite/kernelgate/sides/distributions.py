"""Finds the repository's own packages, and decides which of them each side must build."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from kernelgate.sides import kinds, packages
from kernelgate.sides.contents import Contents
from kernelgate.sides.declarations import read_pyproject
from kernelgate.sides.dependencies import name_in
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.identity import is_baseline
from kernelgate.sides.store import key_of
from kernelgate.sides.today import Today
from kernelgate.sides.trees import is_within
from kernelgate.sides.version import Version
from kernelgate.worker.facts import Interpreter

_COMPILING_BACKENDS = re.compile(r"maturin|mesonpy|scikit_build|py_build_cmake|sipbuild")
_BACKEND_TOOLS = ("flit", "hatch", "pdm", "poetry", "setuptools", "setuptools_scm", "versioningit")
_ASKS_GIT = re.compile(rb"scm|vcs|versioneer|versioningit|git-version|dynamic-versioning|pbr")


@dataclass(frozen=True)
class Own:
    """A package whose source is a folder of the repository."""

    name: str
    folder: str  # from the top, which is ""
    is_editable: bool = False
    is_compiled: bool = False
    has_metadata: bool = True  # in the environment
    modules: frozenset[str] = frozenset()  # the top-level ones, unless it is editable


@dataclass(frozen=True)
class Build:
    own: Own
    key: str  # It changes with all that the build is taken to read.
    is_for_metadata: bool = False  # The measured code still comes from the checkout.
    editable: bool = False
    is_optional: bool = False  # It is for a version number alone, and may fail.
    only_if_compiled: bool = False  # It is dropped if it turns out to hold no extension.


def own_distributions(today: Today, interpreter: Interpreter) -> list[Own]:
    """List what the environment has installed from the repository."""
    root, found = today.project.root, []
    pyproject = root / "pyproject.toml"
    project_name = name_in(pyproject.read_bytes()) if pyproject.is_file() else ""
    for name, distribution in packages.distributions_in(interpreter.site_folders).items():
        origin, is_editable = packages.origin_of(distribution)
        if name == project_name and not is_editable:  # as from a wheel that was built from it
            origin = root.resolve()
        if origin and (folder := _folder_of(today, origin)) is not None:
            record = distribution.read_text("RECORD") or ""
            files = [line.partition(",")[0] for line in record.splitlines()]
            modules = frozenset(() if is_editable else packages.top_level_modules(distribution))
            found.append(
                Own(name, folder, is_editable, any(map(kinds.is_extension, files)), True, modules)
            )
    # `setup.py develop` leaves the metadata in the source folder.
    for link in (
        link for site in interpreter.site_folders for link in Path(site).glob("*.egg-link")
    ):
        if (
            folder := _folder_of(today, Path(*link.read_text().splitlines()).resolve())
        ) is not None:
            found.append(Own(canonicalize_name(link.stem), folder, True, has_metadata=False))
    return found


class Builds:
    """A package is built on every side or on none, so that the sides stay alike."""

    def __init__(self, today: Today, versions: Sequence[Version]) -> None:
        self._today, self._contents = today, Contents(today)
        self._versions = (today.version, *versions)
        self._changed = {
            path for version in versions for path in version.changed_files(today.version)
        }
        self._project_folder = today.prefix.removesuffix("/")

    def for_version(self, version: Version, installed: Sequence[Own]) -> Iterator[Build]:
        moved = (self._in_its_folder(version, distribution) for distribution in installed)
        own = {distribution.folder: distribution for distribution in moved}
        for folder in version.environment.siblings:
            name = name_in(self._read(version, folder, "pyproject.toml"))
            own[folder] = Own(name, folder, has_metadata=False)
        is_installed = self._project_folder in own
        own.setdefault(self._project_folder, Own("", self._project_folder))
        for package in own.values():
            is_project = package.folder == self._project_folder
            if is_project and self._today.project.build:
                yield Build(package, self._key(version, package, whole=True))
            elif not self.can_build(version, package.folder) or package.name == packages.HARNESS:
                continue
            elif package.is_compiled or self._has_compiling_backend(version, package):
                yield Build(package, self._key(version, package, whole=is_project))
            else:
                if self._can_compile(version, package) and self._may_be_compiled(package):
                    yield Build(
                        package,
                        self._key(version, package, whole=is_project),
                        only_if_compiled=True,
                    )
                if is_installed or not is_project:
                    yield from self._for_metadata(version, package)

    def can_build(self, version: Version, folder: str) -> bool:
        settings = read_pyproject(self._read(version, folder, "pyproject.toml"))
        has_setup = _within(folder, "setup.py") in version.files
        return has_setup or "build-system" in settings or "project" in settings

    def _in_its_folder(self, version: Version, own: Own) -> Own:
        """Find a package that has been moved since."""
        for path in () if self.can_build(version, own.folder) else sorted(self._changed):
            folder, _, name = path.rpartition("/")
            if name == "pyproject.toml" and name_in(self._read(version, folder, name)) == own.name:
                return replace(own, folder=folder)
        return own

    def _for_metadata(self, version: Version, own: Own) -> Iterator[Build]:
        """Build a pure package unless what is installed is right for every side."""
        declared = {self._declarations(version, own.folder) for version in self._versions}
        is_edited = any(is_within(path, [own.folder]) for path in self._changed)
        is_stale = len(declared) > 1 or not own.has_metadata or version.environment.is_bare
        from_checkout = own.is_editable or self._is_measured(own)
        if not from_checkout and (is_stale or is_edited):
            is_project = own.folder == self._project_folder
            yield Build(own, self._key(version, own), is_for_metadata=is_project)
        elif is_stale or (is_edited and self._has_dynamic_version(version, own)):
            editable = own.is_editable
            parts = [self._declarations(version, own.folder), self._version_key(version, own)]
            key = key_of(parts) if editable else self._key(version, own)
            yield Build(own, key, is_for_metadata=True, editable=editable, is_optional=not is_stale)

    def _is_measured(self, own: Own) -> bool:
        """Tell whether `sources` holds all its modules, which then come from the checkout."""
        root, names = self._today.project.root, set()
        for source in self._today.project.sources:
            names |= {Path(source).stem, *(path.stem for path in (root / source).glob("*"))}
        return own.folder == self._project_folder and own.modules <= names

    def _has_compiling_backend(self, version: Version, own: Own) -> bool:
        settings = read_pyproject(self._read(version, own.folder, "pyproject.toml"))
        return bool(_COMPILING_BACKENDS.search(str(settings.get("build-system"))))

    def _can_compile(self, version: Version, own: Own) -> bool:
        """An application that names no such back-end may not even build."""
        settings = read_pyproject(self._read(version, own.folder, "pyproject.toml"))
        backend = str(settings.get("build-system", ""))
        if "poetry" in backend:
            return "build" in settings.get("tool", {}).get("poetry", {})
        return bool(backend) or _within(own.folder, "setup.py") in version.files

    def _may_be_compiled(self, own: Own) -> bool:
        """It may have an extension that was built in place, or one that it can do without."""
        unversioned = self._today.unversioned
        in_place = (
            path
            for path in unversioned.code
            if kinds.is_extension(path) and not any(map(kinds.is_build_folder, path.split("/")))
        )
        edited = filter(kinds.affects_builds, self._changed)
        return any(is_within(path, [own.folder]) for path in (*in_place, *edited))

    def _has_dynamic_version(self, version: Version, own: Own) -> bool:
        project = read_pyproject(self._read(version, own.folder, "pyproject.toml")).get("project")
        return not isinstance(project, dict) or "version" not in project

    def _declarations(self, version: Version, folder: str) -> str:
        settings = read_pyproject(self._read(version, folder, "pyproject.toml"))
        tools = [settings.get("tool", {}).get(name) for name in _BACKEND_TOOLS]
        scripts = [self._read(version, folder, name) for name in ("setup.py", "setup.cfg")]
        # Back-ends find the modules in `src` by themselves, and an editable install says where.
        source = _within(folder, "src/")
        has_src = any(path.startswith(source) for path in version.files)
        return repr([*map(settings.get, ("project", "build-system")), tools, scripts, has_src])

    def _version_key(self, version: Version, own: Own) -> str:
        """Identify all that a dynamic version may be read from."""
        if not self._has_dynamic_version(version, own):
            return ""
        if described := self._described(version, own):
            return described
        files = (item for item in version.files.items() if is_within(item[0], [own.folder]))
        named = re.compile(r"version|about|__init__|meta", re.IGNORECASE)
        return repr(sorted((path, entry.object_id) for path, entry in files if named.search(path)))

    def _described(self, version: Version, own: Own) -> str:
        """Return what git says of the version, if the package's build asks it."""
        texts = (self._read(version, own.folder, name) for name in ("pyproject.toml", "setup.py"))
        commit, repository = version.identity.commit, self._today.repository
        if not (commit and repository and any(map(_ASKS_GIT.search, texts))):
            return ""
        with contextlib.suppress(SourceUnavailable):
            return (
                repository.run("describe", "--tags", "--long", "--always", commit) + version.label
            )
        return version.label

    def _key(self, version: Version, own: Own, *, whole: bool = False) -> str:
        files = sorted(
            f"{path} {entry.mode} {entry.object_id}"
            for path, entry in version.files.items()
            if (whole or is_within(path, [own.folder]) or kinds.affects_builds(path))
            and not is_baseline(path, version.prefix)
        )
        return key_of([own.folder, self._described(version, own), *files])

    def _read(self, version: Version, folder: str, name: str) -> bytes:
        return self._contents.read(version.files, _within(folder, name))


def _within(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _folder_of(today: Today, origin: Path) -> str | None:
    """Return the path of a package's source in the repository, if it is versioned there."""
    if not origin.is_relative_to(today.top):
        return None
    folder = "/".join(origin.relative_to(today.top).parts)
    files = (_within(folder, name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    return folder if any(file in today.files for file in files) else None
