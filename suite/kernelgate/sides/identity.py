"""Decides which paths make up the measured source, and reads them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath

from kernelgate.settings.project import Project
from kernelgate.sides.committed_tree import CommittedTree
from kernelgate.sides.trees import LINK, SUBMODULE, Tree, is_plain_path, is_within
from kernelgate.sides.working_tree import WorkingTree
from kernelgate.worker.frameworks import PYTEST

Version = WorkingTree | CommittedTree

# A baseline is committed together with the source that it identifies, so it cannot be part of it.
BASELINES = re.compile(r"baselines|baseline\.(pb|binpb|pbtxt|txtpb|textproto|json)")


def is_baseline(path: str, prefix: str) -> bool:
    """`path` starts at the top of the repository, and `prefix` leads from there to the project."""
    if not path.startswith(f"{prefix}baseline"):
        return False
    return bool(BASELINES.fullmatch(path[len(prefix) :].partition("/")[0]))


def covers_whole_project(project: Project) -> bool:
    """Tell whether something is built, which may read any of the project's files."""
    return project.build or bool(project.logged)


def is_inside(project: Project, path: str) -> bool:
    """Tell whether a suite or source is one of the project's own files or folders."""
    return (path == "." or is_plain_path(path)) and os.path.exists(project.root / path)


def own_paths(project: Project) -> list[str]:
    conftests = conftests_above(project.frameworks, lambda path: is_inside(project, path))
    paths = (*project.suites, *project.sources, *conftests)
    return [path for path in paths if is_inside(project, path)]


def conftests_above(frameworks: Mapping[str, str], exists: Callable[[str], bool]) -> list[str]:
    """List the files outside a pytest suite that pytest runs as part of it."""
    suites = (
        path
        for path, framework in frameworks.items()
        if framework == PYTEST and is_plain_path(path)
    )
    files = (folder / "conftest.py" for path in suites for folder in PurePosixPath(path).parents)
    return list(filter(exists, map(str, files)))


def read_trees(project: Project, version: Version, paths: Iterable[str]) -> dict[str, Tree]:
    """Read what replaying `paths` needs: their packages, and all that these link to or embed."""
    wanted = {"." if path == "." else version.top_level(path) for path in paths}
    required = wanted - {"."}
    if "." in wanted or covers_whole_project(project):
        wanted |= {name for name in version.root_names() if not BASELINES.fullmatch(name)}
    trees: dict[str, Tree] = {}
    pending = sorted(wanted - {"."})  # A folder comes before what it holds.
    for path in pending:
        if is_plain_path(path) and not _overlaps(path, trees):
            tree = version.read(path, even_if_ignored=path in required)
            if tree is not None:
                trees[path] = tree
                pending += _reached_from(path, tree)
    return dict(sorted(trees.items()))


def ids_of(trees: Mapping[str, Tree]) -> dict[str, str]:
    return {path: tree.object_id for path, tree in trees.items()}


def _reached_from(path: str, tree: Tree) -> list[str]:
    reached = []
    for name, entry in tree.entries.items():
        if entry.mode == SUBMODULE:
            reached.append(f"{path}/{name}")
        elif entry.mode == LINK:
            reached.append(posixpath.normpath(PurePosixPath(path, name).parent / entry.link_target))
    return sorted(reached)


def _overlaps(path: str, trees: Mapping[str, Tree]) -> bool:
    """A submodule does not overlap the tree around it, which holds only its commit's id."""
    for other, tree in trees.items():
        if is_within(other, [path]):
            return True
        if is_within(path, [other]):
            inner = PurePosixPath(path).relative_to(other)
            steps = (tree.entries.get(str(step)) for step in [inner, *inner.parents])
            if not any(entry and entry.mode == SUBMODULE for entry in steps):
                return True
    return False
