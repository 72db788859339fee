"""Reads the dependencies that a file declares: in pyproject.toml, a lock or a requirements file."""

import ast
import configparser
import contextlib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlparse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from kernelgate.errors import KernelgateError
from kernelgate.results.text import decode_text

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LOCK_FILE = re.compile(r"(uv|poetry|pdm|Pipfile)\.lock|pylock(\..+)?\.toml")
_LIST_FILE = re.compile(r".*\.(txt|in|pip|lock)|.*(environment|conda).*\.ya?ml")
_LIST_NAME = re.compile(r"requirements|constraints|(^|[-_./])(reqs?|deps)([-_./]|$)", re.IGNORECASE)
_LOCAL_SOURCES = {"editable", "virtual", "directory", "path"}
_EGG_LINE = re.compile(r"^(?:-e\s*)?([\w+]+://\S+)#egg=([\w.-]+)$")
_CONDA_LINE = re.compile(r"^\s*-\s*(?:[\w-]+::)?([\w.-]+)\s*(?:(==|[<>]=?|=)\s*([\w.*]+))?", re.M)


class Section(NamedTuple):
    """Requirements that are installed together, such as one extra."""

    requirements: list[Requirement]
    is_lock: bool = False  # It pins the packages of every section, wanted or not.
    is_runtime: bool = False  # The project's own code needs them.
    is_conda: bool = False  # Its names are not those of a package index.


def is_projects_own(name: str) -> bool:
    """Tell whether a file of this name declares only for the project in its folder."""
    return name in PROJECT_FILES or bool(_LOCK_FILE.fullmatch(name))


def may_declare(name: str) -> bool:
    return is_projects_own(name) or bool(_LIST_FILE.fullmatch(name))


def read_sections(path: str, content: bytes) -> dict[str, Section]:
    """Return a file's sections by name. One that is not what its name suggests has none."""
    name = path.rpartition("/")[2]
    # A tool that installs from a malformed file refuses it, so nothing was installed from it.
    malformed = (ValueError, SyntaxError, TypeError, AttributeError, LookupError, RecursionError)
    with contextlib.suppress(*malformed, configparser.Error):
        text = decode_text(content, "replace")  # pip reads a comment in a legacy code page
        if name == "pyproject.toml":
            return dict(_pyproject(tomllib.loads(text)))
        if name == "setup.cfg":
            return _setup_cfg(text)
        if name == "setup.py":
            return _setup_py(text)
        if name == "Pipfile.lock":
            return {"": Section(_parsed(_pipfile_lock(json.loads(text))), is_lock=True)}
        if _LOCK_FILE.fullmatch(name):
            return {"": Section(_parsed(_toml_lock(tomllib.loads(text))), is_lock=True)}
        if name.endswith((".yml", ".yaml")):
            return {"": Section(_parsed(_conda_environment(text)), is_conda=True)}
        return _requirements_file(path, text)
    return {}


def read_pyproject(content: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError, KernelgateError):
        return tomllib.loads(decode_text(content))
    return {}


def _pyproject(settings: dict[str, Any]) -> Iterator[tuple[str, Section]]:
    """uv takes a package from its entry in `sources`, in whichever section it is required."""
    sources = settings.get("tool", {}).get("uv", {}).get("sources", {})
    urls = {canonicalize_name(name): _url_in(source) for name, source in sources.items()}
    for title, section in _pyproject_sections(settings):
        for requirement in section.requirements:
            if url := urls.get(canonicalize_name(requirement.name)):
                requirement.url, requirement.specifier = url, SpecifierSet()
        yield title, section


def _url_in(source: Any) -> str:
    """Read a source as uv and Poetry write it. Of several, for other platforms, take the first."""
    source = source[0] if isinstance(source, list) else source
    if "git" not in source:
        return str(source.get("url", ""))
    revision = source.get("rev") or source.get("tag") or source.get("branch")
    url = f"git+{source['git']}" + (f"@{revision}" if revision else "")
    return f"{url}#subdirectory={folder}" if (folder := source.get("subdirectory")) else url


def _pyproject_sections(settings: dict[str, Any]) -> Iterator[tuple[str, Section]]:
    project, tools = settings.get("project", {}), settings.get("tool", {})
    yield "dependencies", Section(_parsed(project.get("dependencies", ())), is_runtime=True)
    for extra, lines in project.get("optional-dependencies", {}).items():
        yield f"extra {extra}", Section(_parsed(lines))
    for group, lines in settings.get("dependency-groups", {}).items():
        yield f"group {group}", Section(_parsed(lines))
    for key in ("dev-dependencies", "constraint-dependencies", "override-dependencies"):
        yield key, Section(_parsed(tools.get("uv", {}).get(key, ())), is_lock=key[0] != "d")
    poetry = tools.get("poetry", {})
    for group, table in {"": poetry, **poetry.get("group", {})}.items():
        lines = (_from_poetry(*item) for item in table.get("dependencies", {}).items())
        yield f"poetry {group}", Section(_parsed(lines), is_runtime=not group)


def _from_poetry(name: str, constraint: Any) -> str:
    if isinstance(constraint, dict) and (url := _url_in(constraint)):
        return f"{name} @ {url}"
    text = constraint.get("version", "*") if isinstance(constraint, dict) else constraint
    if name == "python" or not isinstance(text, str):
        return ""
    if bounded := re.fullmatch(r"([~^])([0-9]+(?:\.[0-9]+)*)", text):
        parts = bounded[2].split(".")
        leading = next((i for i, part in enumerate(parts) if int(part)), len(parts) - 1)
        fixed = parts[: leading + 1 if bounded[1] == "^" else 2]
        return f"{name}>={bounded[2]},=={'.'.join(fixed)}.*"
    return name if text == "*" else f"{name}=={text}" if text[0].isdigit() else name + text


def _setup_cfg(text: str) -> dict[str, Section]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    lines = parser.get("options", "install_requires", fallback="").splitlines()
    sections = {"": Section(_parsed(lines), is_runtime=True)}
    if parser.has_section("options.extras_require"):
        extras = parser["options.extras_require"].items()
        sections |= {extra: Section(_parsed(lines.splitlines())) for extra, lines in extras}
    return sections


def _setup_py(text: str) -> dict[str, Section]:
    """It cannot be run, so beside `install_requires`, every string that bounds a version counts."""
    nodes = list(ast.walk(ast.parse(text)))
    values = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    parts = [
        node.value
        for node in nodes
        if isinstance(node, ast.keyword) and node.arg == "install_requires"
    ]
    for part in parts:
        if isinstance(part, ast.List | ast.Tuple):
            parts += part.elts
        elif isinstance(part, ast.BinOp):
            parts += [part.left, part.right]
        elif isinstance(part, ast.Name) and part.id in values:
            parts.append(values.pop(part.id))
    needed = _parsed(part.value for part in parts if isinstance(part, ast.Constant))
    others = _parsed(
        node.value for node in nodes if isinstance(node, ast.Constant) and node not in parts
    )
    return {
        "install_requires": Section(needed, is_runtime=True),
        "": Section([requirement for requirement in others if requirement.specifier]),
    }


def _toml_lock(lock: dict[str, Any]) -> Iterator[str]:
    for package in lock.get("package", lock.get("packages", ())):
        source = package.get("source", {})
        markers = " or ".join(f"({marker})" for marker in package.get("resolution-markers", ()))
        condition = markers or package.get("marker") or package.get("markers")
        if isinstance(condition, dict):  # Poetry may give one for each group.
            condition = " or ".join(f"({value})" for value in condition.values())
        suffix = f" ; {condition}" if condition else ""
        if url := _locked_url(package):
            yield f"{package['name']} @ {url}{suffix}"
        elif "version" in package and not source.keys() & _LOCAL_SOURCES:
            yield f"{package['name']}=={package['version']}{suffix}"


def _locked_url(package: dict[str, Any]) -> str:
    source = package.get("source", {})
    if "git" in source:  # uv's
        url = urlparse(source["git"])
        address = url._replace(query="", fragment="").geturl()
        return _url_in({**dict(parse_qsl(url.query)), "git": address, "rev": url.fragment})
    if source.get("type") == "git":  # Poetry's
        return _url_in({**source, "git": source["url"], "rev": source["resolved_reference"]})
    if "git" in package:  # PDM's
        return _url_in({**package, "rev": package["revision"]})
    if vcs := package.get("vcs"):  # pylock.toml's
        return _url_in({**vcs, "git": vcs.get("url", ""), "rev": vcs["commit-id"]})
    return _url_in(source) if source.get("type", "url") == "url" else ""


def _pipfile_lock(lock: dict[str, Any]) -> Iterator[str]:
    for group in ("default", "develop"):
        for name, package in lock.get(group, {}).items():
            url = _url_in({**package, "rev": package.get("ref")})
            yield f"{name} @ {url}" if url else name + package.get("version", "")


def _conda_environment(text: str) -> Iterator[str]:
    for name, operator, version in _CONDA_LINE.findall(text):
        is_prefix = operator == "="  # conda's `=1.2` means `1.2.*`
        yield f"{name}=={version.rstrip('.*')}.*" if is_prefix else name + operator + version


def _requirements_file(path: str, text: str) -> dict[str, Section]:
    lines = (
        re.split(r"(?:^|\s)#|\s--", line)[0].strip()
        for line in re.sub(r"\\\r?\n", " ", text).splitlines()
    )
    named = (_EGG_LINE.sub(r"\2 @ \1", line) for line in lines)
    wanted = [line for line in named if line and not line.startswith("-")]
    found = _parsed(wanted)
    # Any list of words would parse, so a file of another name must bound a version.
    is_one = _LIST_NAME.search(path) or (
        len(found) == len(wanted) and any(match.specifier for match in found)
    )
    is_runtime = path.rpartition("/")[2] in ("requirements.txt", "base.txt")
    return {"": Section(found, is_runtime=is_runtime)} if is_one else {}


def _parsed(lines: Iterable[object]) -> list[Requirement]:
    """Leave out what is no requirement: a path, an option, or a group that is included."""
    found = []
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            found += [Requirement(line.strip())] if isinstance(line, str) else []
    return found
