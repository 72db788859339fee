"""Chooses the extras, dependency groups or requirements files that a project's benchmarks need."""

import configparser
import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from kernelgate.init.suites import Suite, imports_of
from kernelgate.init.survey import (
    has_extensions,
    is_installable,
    lookup,
    read_pyproject,
    read_text,
    workspace_members,
)

_FOR_BENCHMARKS = re.compile(r"bench|asv|codspeed|(?<![a-z])perf(?![a-z])", re.IGNORECASE)
_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")
_INCLUDE = re.compile(r"\s*(?:-r|--requirement)[\s=]*(\S+)")
_PLUGINS = {"pytest-benchmark", "pytest-codspeed"}
# These modules are known to come from the package of their own name. No other name is guessed.
_KNOWN = {"asv-runner", "pytest", *_PLUGINS}


@dataclass(frozen=True)
class InstallArguments:
    install: tuple[str, ...]  # arguments of `uv pip install`
    unmet: tuple[str, ...]  # imported modules for which no package of that name is installed


@dataclass(frozen=True)
class _List:
    """One list of requirements. An extra has no option."""

    option: str
    name: str
    packages: frozenset[str]


def find_needs(
    root: Path, files: Sequence[PurePosixPath], suites: Sequence[Suite]
) -> InstallArguments:
    document, setup = read_pyproject(root), _setup_cfg(root)
    own = {part.removesuffix(".py") for file in files for part in file.parts} | {"kernelgate"}
    imported = imports_of(root, files, suites) - own - sys.stdlib_module_names
    has_pytest = any(suite.framework == "pytest" for suite in suites)
    needed = _names([*imported, "pytest"] if has_pytest else imported)
    direct = list(dict.fromkeys(name for suite in suites for name in suite.packages))
    dependencies = lookup(document, "project", "dependencies", kind=list)
    dependencies += setup.get("options", "install_requires", fallback="").splitlines()
    met = _names([*dependencies, *direct])

    lists = list(_lists(root, files, document, setup))
    # Whichever list holds the plugin is the one that the project runs its benchmarks with.
    wanted = (needed | (_PLUGINS if has_pytest else set())) - met
    named = [candidate for candidate in lists if _FOR_BENCHMARKS.search(candidate.name)]
    chosen = [_best(named, wanted)] if named else []
    if not is_installable(root):
        chosen += [candidate for candidate in lists if candidate.name == "requirements.txt"]
    while True:
        met = met.union(*(candidate.packages for candidate in chosen))
        if met & _PLUGINS:
            met |= {"pytest"}
        if not (
            useful := [candidate for candidate in lists if candidate.packages & (needed - met)]
        ):
            break
        chosen.append(_best(useful, wanted - met))

    extras = ",".join(candidate.name for candidate in chosen if not candidate.option)
    # The editable install of a compiled project may rebuild on import, with tools that are gone.
    editable = [] if has_extensions(root) else ["-e"]
    words = [*editable, f".[{extras}]" if extras else "."] if is_installable(root) else []
    words += [word for member in workspace_members(root) for word in ("-e", f"./{member}")]
    words += [
        word
        for candidate in chosen
        if candidate.option
        for word in (candidate.option, candidate.name)
    ]
    words += [*direct, *sorted((needed - met) & _KNOWN)]
    unmet = (name for name in imported if canonicalize_name(name) not in met | _KNOWN)
    return InstallArguments(tuple(words), tuple(sorted(unmet)))


def _best(lists: Sequence[_List], wanted: frozenset[str]) -> _List:
    """Return the list with most of what is wanted, and least besides."""
    return max(
        lists, key=lambda own: (len(own.packages & wanted), -len(own.packages), "test" in own.name)
    )


def _lists(
    root: Path,
    files: Sequence[PurePosixPath],
    document: dict[str, Any],
    setup: configparser.ConfigParser,
) -> Iterator[_List]:
    groups = lookup(document, "dependency-groups")
    for name in groups:
        yield _List("--group", name, _names(_group(groups, name, set())))
    extras = lookup(document, "project", "optional-dependencies")
    for name in extras:
        yield _List("", name, _names(lookup(extras, name, kind=list)))
    if setup.has_section("options.extras_require"):
        for name, lines in setup.items("options.extras_require"):
            yield _List("", name, _names(lines.splitlines()))
    for file in files:
        if file.suffix == ".txt" and "requirements" in str(file).lower() and len(file.parts) <= 3:
            yield _List("-r", str(file), _names(_lines(root / file, set())))


def _group(groups: dict[str, Any], name: str, seen: set[str]) -> Iterator[object]:
    if name not in seen:
        seen.add(name)
        for item in lookup(groups, name, kind=list):
            included = lookup(item, "include-group", kind=str)
            yield from _group(groups, included, seen) if included else [item]


def _lines(path: Path, seen: set[Path]) -> Iterator[str]:
    if path.is_file() and path.resolve() not in seen:
        seen.add(path.resolve())
        for line in read_text(path).splitlines():
            included = _INCLUDE.match(line)
            yield from _lines(path.parent / included[1], seen) if included else [line]


def _names(requirements: Iterable[object]) -> frozenset[str]:
    matches = (
        _NAME.match(requirement) for requirement in requirements if isinstance(requirement, str)
    )
    return frozenset(canonicalize_name(match[1]) for match in matches if match)


def _setup_cfg(root: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):  # the build will say what is wrong with it
        parser.read_string(read_text(root / "setup.cfg"))
    return parser
