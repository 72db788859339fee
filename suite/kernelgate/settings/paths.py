"""Turns the paths and module names that users give into paths within the project."""

import os
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.settings.interpreter import module_places


def project_path(root: Path, text: str, place: str) -> str:
    """`text`, which need not exist, as a POSIX path relative to `root`."""
    if not text.strip() or "\0" in text:
        raise KernelgateError(f"{place}: {text!r} is not a path")
    path = _real(root / text.replace("\\", "/"))
    if not path.is_relative_to(root):
        raise KernelgateError(
            f"{place}: {text!r} lies outside the project, so it cannot be replayed; "
            f"give a path within {root}"
        )
    return path.relative_to(root).as_posix()


def configured_path(
    root: Path, text: str, place: str, *, python: Path | None, allow_installed: bool
) -> str:
    """An entry of `suites` or `sources`: a path that exists, or the name of a module."""
    if allow_installed and (outside := outside_path(root, text)):
        if not os.path.exists(outside):
            raise KernelgateError(f"{place}: there is no file or folder {text!r} in {root}")
        return outside
    relative = project_path(root, text, place)
    if os.path.exists(root / relative):
        return relative
    if module := _find_module(text, root, python):
        if own := _own_path(root, module):
            return own
        if allow_installed:
            return text
    raise KernelgateError(f"{place}: there is no file or folder {text!r} in {root}")


def outside_path(root: Path, text: str) -> str:
    """Return the absolute path of a suite that lies outside the project, or else ""."""
    path = root if "\0" in text else _real(root / text.replace("\\", "/"))
    return "" if path.is_relative_to(root) else str(path)


def chosen_suite(root: Path, text: str, *, python: Path | None) -> str:
    """A `--suite` value: a path from the current folder, or the name of a module."""
    if text and os.path.exists(text):
        path = _real(Path(text))
        return _own_path(root, path) or str(path)
    if module := _find_module(text, Path.cwd(), python):
        return _own_path(root, module) or text
    raise KernelgateError(f"--suite: {text!r} is neither a path nor an installed module")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _own_path(root: Path, path: Path) -> str | None:
    """The relative path of the project's own code; what is installed there is not its own."""
    if not path.is_relative_to(root):
        return None
    relative = path.relative_to(root)
    if {"site-packages", "dist-packages"} & set(relative.parts):
        return None
    return relative.as_posix()


def _find_module(name: str, folder: Path, python: Path | None) -> Path | None:
    """Find a module in `folder` or installed for `python`, without running any of it."""
    top, *rest = parts = name.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    stems = [folder.joinpath(*parts)]
    for place in module_places(python, top):
        if place.is_dir():
            stems.append(place.joinpath(*rest))
        elif not rest:
            stems.append(place.with_suffix(""))
    for stem in stems:
        for path in (stem, stem.with_name(f"{stem.name}.py")):
            if os.path.isdir(path) or (path.suffix == ".py" and os.path.isfile(path)):
                return _real(path)
    return None
