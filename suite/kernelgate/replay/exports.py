"""Writes a version of the source to a folder of its own, laid out as the project is."""

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from kernelgate.replay import store
from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.trees import Tree, object_id
from kernelgate.settings.project import Project

# numba and Python trust a cache only while its source keeps its time. This is 1 January 2000:
# wheels cannot hold a time before 1980.
_MODIFIED_SECONDS = 946_684_800


def export(project: Project, trees: Mapping[str, Tree], generated: Sequence[str]) -> Path:
    """A folder that holds `trees`, and today's copies of the `generated` modules."""
    parts = [f"{path} {tree.object_id}" for path, tree in sorted(trees.items())]
    parts += [
        f"{path} {object_id('blob', (project.root / path).read_bytes(), 'sha256')}"
        for path in generated
    ]
    # Links that leave the export name the project's folder, which may since have moved.
    key = store.key_of([str(project.root), *parts])
    return store.obtain(
        project, store.Shelf.EXPORTS, key, partial(_fill, project, trees, generated)
    )


def _fill(
    project: Project, trees: Mapping[str, Tree], generated: Sequence[str], folder: Path
) -> None:
    folder = folder.resolve()
    for path, tree in sorted(trees.items()):
        _write_tree(tree, folder, path)
    for path in generated:
        target = folder / path
        if target.parent.is_dir() and target.resolve() == target and not target.exists():
            shutil.copyfile(project.root / path, target)
    for parent, folders, files in os.walk(folder):
        for place in (Path(parent, name) for name in folders + files):
            if place.is_symlink():
                _mend_link(place, folder, project.root)
            else:
                os.utime(place, (_MODIFIED_SECONDS, _MODIFIED_SECONDS))


def _write_tree(tree: Tree, folder: Path, path: str) -> None:
    target = folder / path
    try:
        if target.resolve() != target:
            raise FileExistsError
        if target.exists():
            target.rmdir()  # only the empty place of a submodule may be filled
        target.parent.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise SourceUnavailable(
            f"the recorded source has no place for {path!r}; run `kernelgate baseline` again"
        ) from error
    tree.write(target)
    if target.is_file():
        # A lone file's id does not say whether it may be run, as a build script must be.
        with target.open("rb") as file:
            if file.read(2) == b"#!":
                target.chmod(target.stat().st_mode | 0o100)


def _mend_link(link: Path, folder: Path, root: Path) -> None:
    """Point a link to something that is not replayed at today's, which both sides then share."""
    target = os.readlink(link)
    if not (link.exists() and Path(os.path.normpath(link.parent / target)).is_relative_to(folder)):
        link.unlink()
        link.symlink_to(os.path.normpath(root / link.parent.relative_to(folder) / target))
