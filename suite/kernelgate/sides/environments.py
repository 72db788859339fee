"""Makes a side's environment: the user's packages, with its own in place of those that differ.

It is a virtual environment of links, so it costs little, and any Python that a case starts from it
finds the same packages.
"""

import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version as Release

from kernelgate.files import remove
from kernelgate.settings.interpreter import OLDEST_PYTHON, dotted, python_in
from kernelgate.settings.project import Project
from kernelgate.sides import packages
from kernelgate.sides.errors import EnvironmentUnavailable
from kernelgate.sides.store import Kind, Store, key_of
from kernelgate.sides.trees import folders_of
from kernelgate.sides.uv import UvFailed, run_uv
from kernelgate.sides.version import NOT_INSTALLED, Environment
from kernelgate.worker.facts import Interpreter

_PYTHON = re.compile(r"(CPython|PyPy) (3\.[0-9]+\.[0-9]+(?:(?:a|b|rc)[0-9]+)?)")
# Editable installs say in these where their code is.
_PATH_FILE = re.compile(r".*\.(pth|egg-link)|_.*(editable|finder).*\.py")
_MAX_SCRIPT_BYTES = 1 << 16


def recorded_environment(
    store: Store, project: Project, python: str, versions: Mapping[str, str]
) -> Environment:
    """Return an environment with these package `versions`, on another `python` if one is named.

    Neither is trusted: only names and versions reach uv, and nothing is built.
    """
    today = project.interpreter
    if python in ("", today.name):
        changed = packages.changed_packages(today, versions)
        pins = dict(_pin(change.subject, change.old) for change in changed)
        return Environment(project.python, pins, wheels_only=True)
    pins = dict(_pin(name, version) for name, version in versions.items())
    pins.pop(packages.HARNESS, None)
    request = _python_request(python)

    def create(folder: Path) -> None:
        run_uv("venv", "--no-project", f"--python={request}", folder, settings_from=project.root)
        _install(project, Environment(pins=pins, wheels_only=True), f"--python={python_in(folder)}")

    try:
        folder = store.obtain(
            Kind.ENVIRONMENTS, key_of([request, repr(sorted(pins.items()))]), create
        )
    except UvFailed as error:
        raise EnvironmentUnavailable(str(error)) from error
    return Environment(python_in(folder), is_bare=True)


def pinned_packages(
    store: Store, project: Project, interpreter: Interpreter, environment: Environment
) -> list[Path]:
    """Return the folder that holds the pinned packages, if there are any."""
    pins = sorted((name, pin) for name, pin in environment.pins.items() if pin != NOT_INSTALLED)
    if not pins:
        return []
    installed = packages.distributions_in(interpreter.path).items()
    require_not_from_conda(
        dict(pins), [name for name, package in installed if packages.is_from_conda(package)]
    )
    python = f"--python={interpreter.executable}"
    key = key_of([interpreter.executable, interpreter.build, repr(pins)])
    try:
        fill = lambda folder: _install(project, environment, python, f"--target={folder}")  # noqa: E731
        return [store.obtain(Kind.PACKAGES, key, fill)]
    except UvFailed as error:
        raise EnvironmentUnavailable(str(error)) from error


def require_not_from_conda(names: Collection[str], from_conda: Collection[str]) -> None:
    if found := sorted(set(names).intersection(from_conda)):
        raise EnvironmentUnavailable(
            f"conda installed {', '.join(found)}, and a package index has other builds"
        )


@dataclass(frozen=True)
class Assembly:
    base: Interpreter
    original: Path  # the top of the user's repository
    top: Path  # that of the side's checkout
    overlays: Sequence[Path] = ()  # folders of installed packages, which come before the base's
    hidden: Collection[str] = ()  # the base's distributions that this side lacks or has its own of

    def python(self, store: Store, project: Project) -> Path:
        """Return the side's Python, which is the base's own if nothing need differ."""
        sites = [Path(folder) for folder in self.base.site_folders if os.path.isdir(folder)]
        path_files = [
            child for site in sites for child in site.iterdir() if _PATH_FILE.fullmatch(child.name)
        ]
        texts = [file.read_bytes() for file in sorted(path_files) if file.is_file()]
        if not (
            self.overlays or self.hidden or any(self._moved(text, Path()) != text for text in texts)
        ):
            return Path(self.base.executable)
        folders = (*sites, Path(self.base.scripts_folder), *self.overlays)
        stamps = [f"{folder} {folder.stat().st_mtime_ns}" for folder in folders if folder.is_dir()]
        key = key_of(
            [self.base.executable, str(self.top), *stamps, *sorted(self.hidden), repr(texts)]
        )
        return python_in(
            store.obtain(Kind.ENVIRONMENTS, key, partial(self._create, project, sites))
        )

    def _create(self, project: Project, sites: Sequence[Path], folder: Path) -> None:
        python = f"--python={self.base.executable}"
        run_uv("venv", "--no-project", python, folder, settings_from=project.root)
        site, scripts = next(folder.glob("lib/*/site-packages")), python_in(folder).parent
        replaced = packages.distributions_in(map(str, self.overlays)).keys() | set(self.hidden)
        hidden = {
            file
            for name, found in packages.distributions_in(map(str, sites)).items()
            if name in replaced
            for file in _files_of(found)
        }
        hidden |= {str(overlay / name) for overlay in self.overlays for name in ("bin", ".lock")}
        merge = partial(self._merge, folder, hidden, folders_of(hidden))
        for overlay in self.overlays:
            merge(overlay, site)
            merge(overlay / "bin", scripts)
        for source in sites:
            merge(source, site)
        merge(Path(self.base.scripts_folder), scripts)
        # Packages look for their data and native libraries below `sys.prefix`.
        prefix = Path(self.base.scripts_folder).parent
        for part in (*prefix.glob("*"), *prefix.glob("lib/lib*")):
            is_data = part.name in ("etc", "include", "share") or part.parent != prefix
            if is_data and not os.path.lexists(link := folder / part.relative_to(prefix)):
                link.symlink_to(part)

    def _merge(
        self, home: Path, hidden: set[str], holders: set[str], source: Path, target: Path
    ) -> None:
        """Link what `source` holds into `target`, where what is already there wins."""
        for item in sorted(source.glob("*")):
            place = target / item.name
            if str(item) in hidden or item.name == "__pycache__":
                continue
            is_taken = os.path.lexists(place)
            if item.is_dir() and (is_taken or str(item) in holders):
                # Several distributions can share a folder, as in a namespace package.
                if place.is_symlink() and place.is_dir():
                    earlier = Path(os.readlink(place))
                    place.unlink()
                    place.mkdir()
                    self._merge(home, hidden, holders, earlier, place)
                place.mkdir(exist_ok=True)
                self._merge(home, hidden, holders, item, place)
                if not any(place.iterdir()):
                    remove(place)
            elif not is_taken:
                self._place(home, item, place)

    def _place(self, home: Path, item: Path, place: Path) -> None:
        is_script = place.parent == python_in(home).parent
        with contextlib.suppress(OSError):
            is_small = item.stat().st_size < _MAX_SCRIPT_BYTES
            if _PATH_FILE.fullmatch(item.name) or (is_script and is_small):
                text = item.read_bytes()
                if b"\0" not in text and (moved := self._moved(text, home)) != text:
                    place.write_bytes(moved)
                    place.chmod(0o700)
                    return
        place.symlink_to(item)

    def _moved(self, text: bytes, home: Path) -> bytes:
        """Make paths into the repository lead to the checkout, and scripts start this Python."""
        moves = {str(self.original): str(self.top)}
        # The environment may lie within the repository, and the repository is in none of them.
        moves |= {
            prefix: prefix for prefix in self.base.prefixes if self.original in Path(prefix).parents
        }
        if home.parts:
            scripts = Path(self.base.executable).parent
            moves |= {
                str(program): str(python_in(home))
                for program in scripts.glob("python*")
                if "-" not in program.name
            }
        encoded = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
        pattern = b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True)))
        return re.sub(
            rb"(?<![\w.-])(%b)(?![\w.-])" % pattern, lambda match: encoded[match[1]], text
        )


def _files_of(distribution: metadata.Distribution) -> list[str]:
    files = [os.path.normpath(str(file.locate())) for file in distribution.files or ()]
    return [
        *files,
        *(os.path.dirname(file) for file in files if file.endswith(".dist-info/METADATA")),
    ]


def _install(project: Project, environment: Environment, *places: str) -> None:
    requirements = [
        f"{name} @ {pin}" if ":" in pin else f"{name}=={pin}"
        for name, pin in environment.pins.items()
        if pin != NOT_INSTALLED
    ]
    options = ["--no-deps", "--no-sources", "--compile-bytecode"]
    if environment.wheels_only:  # A URL is the repository's own word, and never a result file's.
        options += [f"--only-binary={n}" for n, pin in environment.pins.items() if ":" not in pin]
    if requirements:
        run_uv("pip", "install", *places, *options, "--", *requirements, settings_from=project.root)


def _pin(name: str, version: str) -> tuple[str, str]:
    try:
        return canonicalize_name(name.strip(), validate=True), str(Release(version))
    except ValueError as error:
        raise EnvironmentUnavailable(
            f"the baseline lists {name!r} at {version!r}, which is not a package and its version"
        ) from error


def _python_request(python: str) -> str:
    match = _PYTHON.fullmatch(python)
    if not match or Release(match[2]).release < OLDEST_PYTHON:
        raise EnvironmentUnavailable(
            f"cannot replay on {python!r}: "
            f"CPython or PyPy {dotted(OLDEST_PYTHON)} or later is needed"
        )
    return f"{match[1].lower()}@{match[2]}"
