"""How the paths in `suites` and `sources` map to importable names."""

from pathlib import Path


def top_level(root: Path, path: Path) -> Path:
    """The outermost package around `path` within `root`, or else `path` itself.

    That is what must be replayed, since Python imports a package from one place.
    """
    while path.parent != root and path.parent != path and is_package(path.parent):
        path = path.parent
    return path


def is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def import_folders(root: Path, path: Path) -> list[Path]:
    """What `sys.path` needs for `path`. A plain folder may also hold top-level modules."""
    top = top_level(root, path)
    return [top.parent, top] if top.is_dir() and not is_package(top) else [top.parent]
