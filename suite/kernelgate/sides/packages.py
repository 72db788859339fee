"""Tells which packages an environment has, and which of them a run used."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kernelgate.judge.model import Difference
from kernelgate.sides.version import NOT_INSTALLED
from kernelgate.worker.facts import Interpreter

HARNESS = "kernelgate"
_LEAST_COMMIT_DIGITS = 7


def package_versions(interpreter: Interpreter, modules: Collection[str]) -> dict[str, str]:
    """Return the versions of the distributions that provide `modules` and all that they require."""
    installed = _versioned(interpreter)
    tops = {module.partition(".")[0] for module in modules}
    pending = [(name, "") for name, found in installed.items() if tops & top_level_modules(found)]
    seen = set(pending)
    for name, extra in pending:
        for requirement in requirements_of(installed[name], interpreter, extra):
            required = canonicalize_name(requirement.name)
            wanted = {(required, its_extra) for its_extra in ("", *requirement.extras)} - seen
            if required in installed:
                seen |= wanted
                pending += wanted
    return {name: version_of(installed[name]) for name in sorted({name for name, _ in seen})}


def all_package_versions(interpreter: Interpreter) -> dict[str, str]:
    return {name: version_of(found) for name, found in sorted(_versioned(interpreter).items())}


def conda_packages(interpreter: Interpreter) -> tuple[str, ...]:
    """Return the names of the distributions that conda installed in the environment."""
    is_condas = Path(interpreter.base_prefix, "conda-meta").is_dir()
    installed = distributions_in(interpreter.path) if is_condas else {}
    return tuple(sorted(name for name, found in installed.items() if is_from_conda(found)))


def changed_packages(interpreter: Interpreter, recorded: Mapping[str, str]) -> list[Difference]:
    """List the recorded packages that have another version today, or are gone."""
    installed = distributions_in(interpreter.path)
    differences = []
    for name, version in sorted(recorded.items()):
        found = installed.get(canonicalize_name(name))
        today = version_of(found) if found else NOT_INSTALLED
        if today != version and canonicalize_name(name) != HARNESS:
            differences.append(Difference(name, version, today))
    return differences


def version_of(distribution: metadata.Distribution) -> str:
    """One from a repository gets its commit as a local version, which no public index can hold."""
    commit = _origin(distribution).get("vcs_info", {}).get("commit_id", "")
    separator = "." if "+" in distribution.version else "+"
    return f"{distribution.version}{separator}g{commit[:12]}" if commit else distribution.version


def is_installed_from(distribution: metadata.Distribution, url: str) -> bool:
    """The host is left aside, since a mirror or a login changes it."""
    origin, path = _origin(distribution), unquote(urlparse(url).path)
    own_path = unquote(urlparse(origin.get("url", "")).path)
    if not (vcs := origin.get("vcs_info")):
        return path == own_path
    place, _, revision = path.partition("@")
    is_same_place = place.removesuffix(".git") == own_path.removesuffix(".git")
    is_commit = len(revision) >= _LEAST_COMMIT_DIGITS and vcs["commit_id"].startswith(revision)
    return is_commit or (is_same_place and revision == vcs.get("requested_revision", ""))


def archive_of(distribution: metadata.Distribution) -> Path | None:
    """Return the local wheel or source archive that it was installed from, if any."""
    origin = _origin(distribution)
    url = urlparse(origin.get("url", ""))
    is_local = "archive_info" in origin and url.scheme == "file"
    return Path(unquote(url.path)).resolve() if is_local else None


def _origin(distribution: metadata.Distribution) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))
    return {}


def _versioned(interpreter: Interpreter) -> dict[str, metadata.Distribution]:
    """Leave out what was installed from a path or an archive, as a project under test is.

    Its version does not identify it. conda's packages name the path that they were built from, and
    are kept all the same.
    """
    return {
        name: distribution
        for name, distribution in distributions_in(interpreter.path).items()
        for origin in [_origin(distribution)]
        if name != HARNESS and (not origin or "vcs_info" in origin or is_from_conda(distribution))
    }


def distributions_in(folders: Iterable[str]) -> dict[str, metadata.Distribution]:
    """Find distributions by normalised name. The first on the path wins, as it does on import."""
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(folders)):
        # Parsing all of the metadata, long descriptions included, is slow.
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        if name := re.search(r"^Name: *(\S+)", text, re.MULTILINE):
            found.setdefault(canonicalize_name(name[1]), distribution)
    return found


def is_from_conda(distribution: metadata.Distribution) -> bool:
    return (distribution.read_text("INSTALLER") or "").strip() == "conda"


def top_level_modules(distribution: metadata.Distribution) -> set[str]:
    # Without a RECORD it is a system's package, or what a build left in a source folder.
    listing = distribution.read_text("RECORD") or ""
    return set(re.findall(r"^(\w+)(?:/|\.(?:[\w-]+\.)?(?:py|so|pyd),)", listing, re.MULTILINE))


def origin_of(distribution: metadata.Distribution) -> tuple[Path | None, bool]:
    """Return the folder that it was installed from, if any, and whether it is editable."""
    origin = _origin(distribution)
    if "dir_info" not in origin:
        return None, False
    folder = Path(unquote(urlparse(origin["url"]).path)).resolve()
    return folder, bool(origin["dir_info"].get("editable"))


def requirements_of(
    distribution: metadata.Distribution, interpreter: Interpreter, extra: str = ""
) -> Iterable[Requirement]:
    for line in distribution.requires or ():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if applies(requirement, interpreter, extra):
            yield requirement


def applies(requirement: Requirement, interpreter: Interpreter, extra: str = "") -> bool:
    markers = {
        "extra": extra,
        "implementation_name": interpreter.implementation.lower(),
        "platform_machine": interpreter.architecture,
        "platform_python_implementation": interpreter.implementation,
        "python_full_version": interpreter.version,
        "python_version": ".".join(interpreter.version.split(".")[:2]),
    }
    try:
        return requirement.marker is None or requirement.marker.evaluate(markers)
    except (ValueError, KeyError):  # A lock file may use names that only its own tool knows.
        return True
