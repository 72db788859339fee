"""A version of the repository, with the environment that it runs in."""

import itertools
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Commands, LoggedBenchmark
from kernelgate.sides.trees import Listing, ancestors, folders_of, is_within
from kernelgate.worker.frameworks import PYTEST

PYTHON = "Python"  # It stands beside the names of packages.
NOT_INSTALLED = "not installed"
# These sit above a suite, and its tool reads them as part of it.
_PYTEST_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
# A package of such a name holds benchmarks and their helpers. Any other may be the code under test.
_SUITE_NAME = re.compile(r"(^|/)_?(tests?|perf|[^/]*bench[^/]*)$")


@dataclass(frozen=True)
class Environment:
    python: Path | None = None  # None stands for the one that runs kernelgate
    # How it differs from that Python's own packages: a version, a URL or NOT_INSTALLED, by name.
    pins: Mapping[str, str] = field(default_factory=dict)
    wheels_only: bool = False  # A result file named the pins, so no package's build may run.
    is_bare: bool = False  # It was made here, and lacks the repository's own packages.
    siblings: tuple[str, ...] = ()  # the folders of own packages that are needed and not installed


@dataclass(frozen=True)
class Version:
    """Paths start at the top of the repository, but those of `identity` at the project."""

    label: str  # for a reader: "working tree at 1a2b3c4", "commit 1a2b3c4"
    identity: SourceIdentity
    files: Listing
    prefix: str  # It leads from the top to the project, and is empty or ends in "/".
    environment: Environment
    unknown: frozenset[str] = frozenset()  # What these paths held cannot be found out.
    lost_submodules: frozenset[str] = frozenset()  # Neither today's checkout nor git has them.
    outer_suites: tuple[str, ...] = ()  # those in the repository but outside the project
    logged: tuple[LoggedBenchmark, ...] = ()
    commands: Commands = field(default_factory=dict)
    borrowed_commands: tuple[str, ...] = ()  # See `Side`.

    def __hash__(self) -> int:
        return hash(self.label)

    def from_top(self, path: str) -> str:
        """Turn a path within the project into one within the repository, whose top is ""."""
        joined = posixpath.normpath(self.prefix + path)
        return "" if joined == "." else joined

    def has(self, path: str) -> bool:
        """Tell whether it holds a file or folder of the project."""
        place = [self.from_top(path)]
        return any(is_within(file, place) for file in self.files)

    def changed_files(self, other: "Version") -> set[str]:
        if self.files is other.files:
            return set()
        return {
            path
            for path, _ in self.files.items() ^ other.files.items()
            if _id_in(self.files, path) != _id_in(other.files, path)
        }

    def suite_differs(self, other: "Version") -> bool:
        is_moved = self.identity.suites != other.identity.suites
        return is_moved or bool(self._changed_suite_files(other))

    def source_differs(self, other: "Version") -> bool:
        return bool(self.changed_files(other) - self._changed_suite_files(other))

    def with_suite_of(self, other: "Version") -> "Version":
        if not self.suite_differs(other):
            return self
        changed, theirs = self._changed_suite_files(other), other.identity
        added = {path: other.files[path] for path in changed & other.files.keys()}
        # A file may have become a folder.
        gone = changed.union(*map(ancestors, added))
        files = {path: entry for path, entry in self.files.items() if path not in gone} | added
        trees = {
            **self.identity.trees,
            **{tree: theirs.trees[tree] for tree in other._suite_trees()},
        }
        identity = replace(
            self.identity, trees=trees, suites=theirs.suites, frameworks=theirs.frameworks
        )
        return replace(self, identity=identity, files=files, outer_suites=other.outer_suites)

    def with_packages_of(self, other: "Version", names: Collection[str] | None = None) -> "Version":
        own, theirs = self.environment, other.environment
        if names is None or PYTHON in names or own.python != theirs.python:
            return replace(self, environment=theirs)
        pins = {name: pin for name, pin in own.pins.items() if name not in names}
        pins |= {name: pin for name, pin in theirs.pins.items() if name in names}
        return replace(self, environment=replace(own, pins=pins))

    def _suite_trees(self) -> list[str]:
        """List the recorded trees that hold a suite and no measured source."""
        suites, sources = self.identity.suites, self.identity.sources
        return [
            tree
            for tree in self.identity.trees
            if (tree in suites or (tree in folders_of(suites) and _SUITE_NAME.search(tree)))
            and not any(
                is_within(source, [tree]) or is_within(tree, [source]) for source in sources
            )
        ]

    def _changed_suite_files(self, other: "Version") -> set[str]:
        """Where suite and source cannot be told apart a file is source, which hides no slowdown."""
        both = (self, other)
        sources = {version.from_top(path) for version in both for path in version.identity.sources}
        suites = {path for version in both for path in version.outer_suites}
        if sources or "pyproject.toml" in other.identity.trees:  # which is so if it is built
            suites |= {
                version.from_top(path) for version in both for path in version.identity.suites
            }
            suites |= {
                version.from_top(path) for version in both for path in version._suite_trees()
            }
        suites -= {"", self.from_top("."), *sources, *folders_of(sources)}
        # Within the source, only its name tells a folder of benchmarks from one that has some.
        suites = {
            suite
            for suite in suites
            if not is_within(suite, sources) or _is_named_for_tests(suite, sources)
        }
        tests = {
            version.from_top(path)
            for version in both
            for path, framework in version.identity.frameworks.items()
            if framework == PYTEST
        }
        around = {"", *folders_of(tests)} if tests else set()
        above = {posixpath.join(folder, name) for folder in around for name in _PYTEST_FILES}
        return {
            path
            for path in self.changed_files(other)
            if is_within(path, suites)
            or path in above
            or (is_within(path, tests) and _is_test_file(path))
        }


def _is_named_for_tests(suite: str, sources: Collection[str]) -> bool:
    parts = itertools.takewhile(lambda path: path not in sources, (suite, *ancestors(suite)))
    return any(map(_SUITE_NAME.search, parts))


def _is_test_file(path: str) -> bool:
    file = PurePosixPath(path)
    return file.match("test_*.py") or file.match("*_test.py") or file.name == "conftest.py"


def _id_in(files: Listing, path: str) -> tuple[str, ...]:
    return files[path][:2] if path in files else ()
