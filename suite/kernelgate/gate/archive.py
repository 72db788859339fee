"""Reads a history from result files and folders of them."""

import dataclasses
import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.judge.history import Entry, History, Point, assemble, points_of
from kernelgate.judge.policy import Policy
from kernelgate.results.model import Run
from kernelgate.results.store import read_run


def read_history(paths: Sequence[Path], policy: Policy) -> History:
    """A file that is named must be readable. In a folder, others are passed over with a note."""
    runs, notes = [], []
    real_paths: set[str] = set()
    originals: dict[Hashable, Path] = {}
    for named in paths:
        for path in _runs_in(named) if named.is_dir() else [named]:
            if (real := os.path.realpath(path)) in real_paths:
                continue
            real_paths.add(real)
            try:
                run = read_run(path)
            except KernelgateError as error:
                if path is named:
                    raise
                notes.append(f"Left out: {error}")
                continue
            points = points_of(run)
            if (original := originals.setdefault(_identity(run, points) or real, path)) is path:
                runs.append((Entry(str(path), run.start_time, run.source.commit), points))
            else:
                notes.append(f"Left out: {path} holds the same run as {original}.")
    history = assemble(runs, policy)
    return dataclasses.replace(history, notes=(*history.notes, *notes))


def _identity(run: Run, points: Mapping[str, Point]) -> Hashable | None:
    """None without a recorded time, as two runs may well have the same numbers."""
    if not run.start_time:
        return None
    packages = frozenset(run.packages.items())
    return run.start_time, run.source.commit, packages, frozenset(points.items())


def _runs_in(folder: Path) -> Iterator[Path]:
    """Hidden files are git's, or a writer's work in progress."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    if _is_one_run(paths):
        yield folder
        return
    for path in sorted(paths, key=_natural_order):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _runs_in(path)


def _is_one_run(paths: Sequence[Path]) -> bool:
    """TensorFlow's reporters write an undated file for each case, so no name comes twice."""
    names: set[str] = set()
    if any(path.is_dir() for path in paths):
        return False
    for path in filter(Path.is_file, paths):  # reading a pipe would wait for good
        try:
            run = read_run(path)
        except KernelgateError:
            continue
        is_report = run.format == "TensorFlow" and not run.start_time and len(run.cases) == 1
        if not is_report or not names.isdisjoint(run.cases):
            return False
        names.update(run.cases)
    return len(names) > 1


def _natural_order(path: Path) -> list[str]:
    """run9 before run10."""
    return [part.zfill(32) for part in re.split("([0-9]+)", path.name)]
