"""Versions that differ in their source, suite or packages, each checked out when it is run."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from kernelgate.judge.model import Difference
from kernelgate.measure.side import Side
from kernelgate.replay import environments
from kernelgate.replay.identity import conftests_above
from kernelgate.replay.sides import recorded_side
from kernelgate.replay.trees import is_within
from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Project


@dataclass(frozen=True, eq=False)
class Version:
    side: Side  # in today's environment
    suite: Side | None = None  # whose suites replace its own
    packages: Mapping[str, str] = dataclasses.field(default_factory=dict)  # that are not today's

    def _key(self) -> object:
        return id(self.side), id(self.suite), tuple(self.packages.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @property
    def label(self) -> str:
        return self.side.label

    @property
    def identity(self) -> SourceIdentity:
        return self.side.identity

    def suite_differs(self, other: "Version") -> bool:
        return _suite_of(self.suite or self.side) != _suite_of(other.suite or other.side)

    def source_differs(self, other: "Version") -> bool:
        return _source_trees(self.side) != _source_trees(other.side)

    def with_suite_of(self, other: "Version") -> "Version":
        if not self.suite_differs(other):
            return self
        return dataclasses.replace(self, suite=other.suite or other.side)

    def with_packages_of(self, other: "Version", names: Collection[str] | None = None) -> "Version":
        kept = {n: it for n, it in self.packages.items() if names is not None and n not in names}
        return dataclasses.replace(self, packages=kept)


class Sides:
    def __init__(
        self, project: Project, old: Version, new: Version, differences: Sequence[Difference] = ()
    ) -> None:
        self.old, self.new, self.differences = old, new, differences
        self._project = project
        self._ready: dict[Version, Side] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._ready.clear()

    def check_out(self, version: Version) -> Side:
        if version not in self._ready:
            side = version.side
            if version.suite:
                trees, suites, frameworks = _suite_of(version.suite)
                trees = _source_trees(side) | trees
                identity = dataclasses.replace(
                    side.identity, trees=trees, suites=suites, frameworks=frameworks
                )
                side = dataclasses.replace(
                    recorded_side(self._project, identity) if trees else side,
                    label=side.label,
                    logged=side.logged,
                    commands=side.commands,
                    borrowed_commands=side.borrowed_commands,
                )
            if packages := dict(version.packages):
                python = packages.pop("Python", None)
                side = environments.with_environment(self._project, side, packages, python)
            self._ready[version] = side
        return self._ready[version]


def _suite_of(side: Side) -> tuple[dict[str, str], tuple[str, ...], dict[str, str]]:
    identity = side.identity
    conftests = conftests_above(identity.frameworks, lambda path: path in identity.trees)
    own = _trees_of([*identity.suites, *conftests], side) - _trees_of(identity.sources, side)
    return {path: identity.trees[path] for path in own}, identity.suites, dict(identity.frameworks)


def _source_trees(side: Side) -> dict[str, str]:
    return {path: it for path, it in side.identity.trees.items() if path not in _suite_of(side)[0]}


def _trees_of(paths: Sequence[str], side: Side) -> set[str]:
    return {tree for tree in side.identity.trees if any(is_within(path, [tree]) for path in paths)}
