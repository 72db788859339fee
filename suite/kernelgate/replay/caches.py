"""Gives each version of the code its own cache, as numba overlooks edits to a callee's file."""

import hashlib
import importlib.util
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelgate.replay import store
from kernelgate.replay.identity import is_inside
from kernelgate.replay.working_tree import code_files
from kernelgate.settings.project import Project
from kernelgate.worker.layout import top_level

_BARRIER = Path(__file__).parent.parent / "cases" / "barrier.py"  # compiled into users' loops


def cache_folder(project: Project, root: Path, tree_ids: Mapping[str, str]) -> Path:
    """Named by all that can end up in compiled code, whether or not it is replayed."""
    places = [*(root / path for path in sorted(tree_ids)), *_outside_places(project), _BARRIER]
    contents = [
        hashlib.sha256(file.read_bytes()).hexdigest()
        for place in places
        for file in code_files(place)
    ]
    # An export has its own name; in place, numba keeps each location's code apart by itself.
    export_name = "" if root == project.root else root.name
    key = store.key_of([export_name, *sorted(tree_ids.values()), *contents])
    return store.obtain(project, store.Shelf.CACHES, key)


def _outside_places(project: Project) -> Iterator[Path]:
    for name in (*project.suites, *project.sources):
        if os.path.isabs(name):
            path = top_level(Path(Path(name).anchor), Path(name))
            yield path
            if path.is_file():  # it may import the modules beside it
                yield from sorted(path.parent.glob("*.py"))
        elif not is_inside(project, name) and (top := name.partition(".")[0]).isidentifier():
            spec = importlib.util.find_spec(top)
            if spec and spec.submodule_search_locations:
                yield from map(Path, spec.submodule_search_locations)
            elif spec and spec.origin:
                yield Path(spec.origin)
