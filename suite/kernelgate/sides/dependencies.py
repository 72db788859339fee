"""Works out how each version's packages must differ from those that are installed."""

import ast
import contextlib
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernelgate.sides import packages
from kernelgate.sides.contents import Contents
from kernelgate.sides.declarations import (
    PROJECT_FILES,
    Section,
    is_projects_own,
    may_declare,
    read_pyproject,
    read_sections,
)
from kernelgate.sides.today import Today
from kernelgate.sides.trees import ancestors, is_within
from kernelgate.sides.uv import UvFailed, run_uv
from kernelgate.sides.version import NOT_INSTALLED, Version

_ARCHIVES = (".whl", ".tar.gz", ".zip")

_Wanted = dict[str, Requirement]


@dataclass
class Needs:
    """What one version declares and the environment lacks."""

    wanted: _Wanted = field(default_factory=dict)
    constraints: list[Requirement] = field(default_factory=list)
    locked: _Wanted = field(default_factory=dict)  # the choice for what is not installed
    undeclared: set[str] = field(default_factory=set)  # installed, but only the other declares it
    siblings: dict[str, str] = field(default_factory=dict)  # the folders of own packages, by name


class Dependencies:
    """Only what the two versions declare differently counts. The rest is as it is installed."""

    def __init__(self, today: Today, old: Version, new: Version, own: Mapping[str, str]) -> None:
        """`own` holds the folder of each package that is installed from the repository."""
        self._today, self._contents, self._own = today, Contents(today), own
        self._interpreter = today.project.interpreter
        self._versions = (old, new)
        self._homes = homes = {today.prefix.removesuffix("/"), *own.values()}
        homes |= {"", *(folder for home in homes for folder in ancestors(home))}
        paths = sorted(
            path
            for path in old.changed_files(new)
            for folder, _, name in [path.rpartition("/")]
            if may_declare(name) and (folder in homes or not is_projects_own(name))
        )
        self._sections = [dict(self._read(version, paths)) for version in self._versions]
        self._installed = packages.distributions_in(self._interpreter.path) if paths else {}

    def needs(self, side: int) -> Needs:
        """Find what the old version, which is side 0, or the new one needs."""
        needs, own, others = Needs(), self._sections[side], self._sections[1 - side]
        choices: dict[str, list[tuple[bool, Requirement]]] = {}
        for key, section in own.items():
            mine, theirs = _by_name(section), _by_name(others.get(key))
            is_used = section.is_lock or any(self._has(section, needs) for needs in (mine, theirs))
            needs.locked |= mine if section.is_lock else {}
            for name, requirement in mine.items():
                other = theirs.get(name)
                if name in self._own or name == packages.HARNESS:
                    continue
                if other == requirement:
                    if is_used and not section.is_lock and self._allows_today(requirement):
                        needs.constraints.append(requirement)
                elif name in self._installed:
                    # A file that the environment was installed from overrules one that it was not.
                    is_followed = any(map(self._allows_today, filter(None, (requirement, other))))
                    if is_followed or is_used:
                        choices.setdefault(name, []).append((is_followed, requirement))
                elif not other and self._lacks_only(section, theirs):
                    choices.setdefault(name, []).append((False, requirement))
        for name, found in choices.items():
            best = max(is_followed for is_followed, _ in found)
            unmet = [
                candidate
                for rank, candidate in found
                if rank == best and not self._is_met(candidate)
            ]
            if unmet:
                needs.wanted[name] = max(unmet, key=_is_exact)
        self._find_siblings(needs, self._versions[side])
        needs.undeclared = self._undeclared(side)
        return needs

    def vendored(self) -> Iterator[tuple[str, str]]:
        """Yield each package that is installed from an archive which differs, with its path."""
        old, new = self._versions
        archives = [path for path in old.changed_files(new) if path.endswith(_ARCHIVES)]
        installed = packages.distributions_in(self._interpreter.path) if archives else {}
        for name, found in installed.items():
            if (own := packages.archive_of(found)) and own.is_relative_to(self._today.top):
                names = {path: canonicalize_name(posixpath.basename(path)) for path in archives}
                if paths := [path for path in archives if names[path].startswith(f"{name}-")]:
                    yield name, min(paths)

    def met(self, version: Version, needs: Needs) -> Version:
        """Return `version` with pins that meet `needs`. Raises UvFailed if none can."""
        pins = self._resolve(needs.wanted.values(), needs) if needs.wanted else {}
        if broken := self._broken_by(pins):
            with contextlib.suppress(UvFailed):  # They may be of no use to the benchmarks.
                pins = self._resolve([*needs.wanted.values(), *map(Requirement, broken)], needs)
        pins |= dict.fromkeys(needs.undeclared - pins.keys(), NOT_INSTALLED)
        siblings = tuple(needs.siblings.values())
        return replace(
            version, environment=replace(version.environment, pins=pins, siblings=siblings)
        )

    def _read(self, version: Version, paths: Iterable[str]) -> Iterator[tuple[str, Section]]:
        for path in paths:
            # That of the documentation or of an example has the same name as the project's.
            folder = re.sub(r"(^|/)requirements$", "", path.rpartition("/")[0])
            for name, section in read_sections(
                path, self._contents.read(version.files, path)
            ).items():
                applying = [
                    r for r in section.requirements if packages.applies(r, self._interpreter)
                ]
                is_runtime = section.is_runtime and folder in self._homes
                yield (
                    f"{path} {name}",
                    section._replace(requirements=applying, is_runtime=is_runtime),
                )

    def _has(self, section: Section, lines: _Wanted) -> bool:
        """Tell whether the environment holds one version's `lines` of a section.

        Unless the project needs them, their versions must fit too, or they may be the oldest
        supported ones, which only some other job installs.
        """
        return bool(lines) and all(
            name in self._installed and (section.is_runtime or self._is_met(requirement))
            for name, requirement in lines.items()
        )

    def _lacks_only(self, section: Section, theirs: _Wanted) -> bool:
        """Tell whether the environment has a section as the other version declares it."""
        if section.is_lock or section.is_conda:
            return False
        return self._has(section, theirs) or (not theirs and section.is_runtime)

    def _allows_today(self, requirement: Requirement) -> bool:
        return canonicalize_name(requirement.name) not in self._installed or self._is_met(
            requirement
        )

    def _is_met(self, requirement: Requirement) -> bool:
        found = self._installed.get(canonicalize_name(requirement.name))
        if found is None or not self._extras_of(requirement) <= self._installed.keys():
            return False
        if requirement.url:
            return packages.is_installed_from(found, requirement.url)
        return requirement.specifier.contains(found.version, prereleases=True)

    def _extras_of(self, requirement: Requirement) -> set[str]:
        """Name the packages that its extras ask for, in the version that is installed."""
        found = self._installed.get(canonicalize_name(requirement.name))
        return {
            canonicalize_name(required.name)
            for extra in requirement.extras
            for required in (
                packages.requirements_of(found, self._interpreter, extra) if found else ()
            )
        }

    def _names_in(self, section: Section) -> set[str]:
        return set(_by_name(section)).union(*map(self._extras_of, section.requirements))

    def _find_siblings(self, needs: Needs, version: Version) -> None:
        """A package of the repository is never taken from an index, where its name is anyone's."""
        if lacking := needs.wanted.keys() - self._installed.keys():
            for path in version.files:
                folder, _, name = path.rpartition("/")
                text = self._contents.read(version.files, path) if name == "pyproject.toml" else b""
                if text and (own := name_in(text)) in lacking:
                    needs.siblings[own] = folder
                    needs.wanted.pop(own, None)

    def _undeclared(self, side: int) -> set[str]:
        """Find the packages that this version would use only if it found them."""
        own, others = self._sections[side].values(), self._sections[1 - side].values()
        declared = {name for section in own for name in self._names_in(section)}
        names = set[str]().union(*(self._names_in(each) for each in others if each.is_runtime))
        # A file that did not change may declare them too.
        files = (posixpath.join(home, name) for home in self._homes for name in PROJECT_FILES)
        for _, section in self._read(self._versions[side], files if names - declared else ()):
            declared.update(self._names_in(section) if section.is_runtime else ())
        names = {
            name
            for name in (names & self._installed.keys()) - declared - self._own.keys()
            if not name.startswith(("pytest", "asv", packages.HARNESS))  # These run the suite.
        }
        for name, found in self._installed.items() if names else ():
            if name not in names and name not in self._own:
                required = packages.requirements_of(found, self._interpreter)
                names -= {canonicalize_name(requirement.name) for requirement in required}
        # Without a package that it imports outright, a side would only fail.
        version = self._versions[side].with_suite_of(self._versions[1 - side])
        modules = {name: packages.top_level_modules(self._installed[name]) for name in names}
        for path in version.files if names else ():
            if path.endswith(".py") and is_within(
                path, {*self._today.measured, *self._own.values()}
            ):
                text = self._contents.read(version.files, path)
                if any(module.encode() in text for name in names for module in modules[name]):
                    imported = _imported_outright(text)
                    names = {name for name in names if imported.isdisjoint(modules[name])}
        return names

    def _resolve(self, wanted: Iterable[Requirement], needs: Needs) -> dict[str, str]:
        """Keep today's version of every package wherever it will do."""
        todays = {name: found.version for name, found in self._installed.items()}
        locked = (
            str(locked).partition(";")[0]
            for name, locked in needs.locked.items()
            if name not in todays
        )
        with tempfile.TemporaryDirectory(prefix="kernelgate-") as name:
            inputs, limits, output = (Path(name, f"{kind}.txt") for kind in ("in", "limits", "out"))
            inputs.write_text("".join(f"{requirement}\n" for requirement in wanted))
            limits.write_text(
                "".join(
                    f"{constraint.name}{constraint.specifier}\n"
                    for constraint in needs.constraints
                    if canonicalize_name(constraint.name) not in needs.wanted
                )
            )
            # uv prefers the versions that its output file already holds.
            output.write_text(
                "\n".join([*(f"{n}=={version}" for n, version in todays.items()), *locked])
            )
            run_uv(
                *("pip", "compile", inputs, f"--constraints={limits}", f"--output-file={output}"),
                *(f"--python={self._interpreter.executable}", "--no-header", "--no-annotate"),
                settings_from=self._today.project.root,
            )
            resolved = read_sections("requirements.txt", output.read_bytes())[""]
        return {
            name: requirement.url or next(iter(requirement.specifier)).version
            for name, requirement in _by_name(resolved).items()
            if name not in self._own and not self._is_met(requirement)
        }

    def _broken_by(self, pins: Mapping[str, str]) -> list[str]:
        """List the installed packages that do not accept the pinned versions."""
        return [
            name
            for name, found in (self._installed.items() if pins else ())
            if name not in pins and name not in self._own and name != packages.HARNESS
            for requirement in packages.requirements_of(found, self._interpreter)
            if (pin := pins.get(canonicalize_name(requirement.name), ":")) and ":" not in pin
            if not requirement.specifier.contains(pin, prereleases=True)
        ]


def name_in(pyproject: bytes) -> str:
    settings = read_pyproject(pyproject)
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        return canonicalize_name((settings.get("project") or settings["tool"]["poetry"])["name"])
    return ""


def _by_name(section: Section | None) -> _Wanted:
    return {
        canonicalize_name(requirement.name): requirement
        for requirement in (section.requirements if section else ())
    }


def _is_exact(requirement: Requirement) -> bool:
    return bool(requirement.url) or any(
        specifier.operator == "==" for specifier in requirement.specifier
    )


def _imported_outright(source: bytes) -> set[str]:
    """Return the top-level modules that are imported outside any `try`."""
    found = set()
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        nodes: list[ast.AST] = [ast.parse(source)]
        for node in nodes:
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                found.add(node.module.partition(".")[0])
            elif isinstance(node, ast.Try) and node.handlers:
                nodes += [*node.handlers, *node.finalbody]
            else:
                nodes += ast.iter_child_nodes(node)
    return found
