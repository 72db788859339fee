"""Makes a working folder in which relative paths lead to a side's own files."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelgate.measure.side import Side


@contextlib.contextmanager
def working_folder(side: Side, project_root: Path) -> Iterator[Path]:
    """Lend the project's folder or, for an export, a folder of links to the export's files.

    The links add what exports lack, such as `.git`, and keep new files out of the export.
    """
    if side.root == project_root or os.name == "nt":  # Windows may forbid links.
        yield project_root
        return
    with tempfile.TemporaryDirectory(dir=side.cache_folder, ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, project_root.name or "project")
        folder.mkdir()
        changed = {path.partition("/")[0] for path in side.changed_files}
        targets = {it.name: it for it in project_root.iterdir() if it.name not in changed}
        for name, target in (targets | {it.name: it for it in side.root.iterdir()}).items():
            (folder / name).symlink_to(target)
        yield folder
