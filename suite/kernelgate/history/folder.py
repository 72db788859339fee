"""A history folder: adds a run to one, and reads result files and folders as a history."""

import dataclasses
import datetime
import hashlib
import math
import os
import re
import secrets
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.history.assembly import Columns, after_their_nights, in_order
from kernelgate.history.chains import pairing_of
from kernelgate.history.series import (
    History,
    Point,
    RunInfo,
    points_by_quantity,
    points_of,
    quantities_of,
)
from kernelgate.judge.policy import Policy
from kernelgate.results import go_names
from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, Run
from kernelgate.results.quantities import COSTS, TIME, quantity_of
from kernelgate.results.store import read_run, write_run

RECORDED_NAME = re.compile(r"\d{8}T\d{6}Z[\w-]*\.pb", re.ASCII)

_ASV_DESCRIPTIONS = ("machine.json", "benchmarks.json")  # They lie among its results.
_THIS_RUN = "this run"  # stands for the file of a judged run that the history lacks


def record_run(run: Run, folder: Path) -> Path:
    """Add `run` to a history folder, under a name that only the same run can get again."""
    started = datetime.datetime.fromtimestamp(run.start_time or time.time(), datetime.UTC)
    commit = re.sub("[^0-9a-f]", "", run.source.commit)[:12]
    # Without a time, equal numbers do not prove that it is the same run.
    identity = repr(run).encode() if run.start_time else secrets.token_bytes()
    parts = (f"{started:%Y%m%dT%H%M%SZ}", commit, hashlib.sha256(identity).hexdigest()[:12])
    path = folder / f"{'-'.join(part for part in parts if part)}.pb"
    write_run(run, path)
    return path


def recorded_runs(folder: Path) -> Iterator[tuple[Path, Run]]:
    """Yield the runs that `record_run` added, the latest first, without their samples."""
    for path in sorted(folder.iterdir() if folder.is_dir() else (), reverse=True):
        if RECORDED_NAME.fullmatch(path.name):
            try:
                yield path, read_run(path, brief=True)
            except KernelgateError as error:  # A night may have to be compared with it.
                raise KernelgateError(f"{error}. Restore that file, or delete it") from error


def read_history(
    paths: Sequence[Path], policy: Policy, quantity: str = TIME, judged: Run | None = None
) -> History:
    """Read one quantity of every case. The `judged` run is added, unless the files hold it."""
    reader = _Reader(policy, lambda run: [quantity], brief=quantity not in COSTS)
    history = reader.read(paths, judged).get(quantity) or History((), {}, reader.notes)
    if history.entries and not history.series:
        runs = (read_run(Path(entry.file)) for entry in history.entries if entry.file != _THIS_RUN)
        if known := ", ".join(sorted({name for run in runs for name in quantities_of(run)})):
            raise KernelgateError(f"no case has the quantity {quantity!r}; the runs hold {known}")
    return history


def read_histories(paths: Sequence[Path], policy: Policy) -> dict[str, History]:
    """Read the time, the memory and every counter, by quantity."""

    def shown(run: Run) -> list[str]:
        timed = (case.metrics for case in run.cases.values() if case.wall_seconds)
        # An untimed case's first metric stands in for its time, and these two rates repeat it.
        others = (list(case.metrics)[1:] for case in run.cases.values() if not case.wall_seconds)
        names = set[str]().union(*timed, *others) - {BYTES_PER_SECOND, ITEMS_PER_SECOND}
        return [TIME, *sorted(map(quantity_of, names))]

    return _Reader(policy, shown, brief=True).read(paths, None)


class _Reader:
    """Keeps only the points of each run, so that years of runs stay small."""

    def __init__(
        self, policy: Policy, wanted: Callable[[Run], Iterable[str]], *, brief: bool
    ) -> None:
        self._policy, self._wanted, self._brief = policy, wanted, brief
        self._entries: list[RunInfo] = []
        self._columns: dict[str, Columns] = {}
        self._of_go: list[tuple[int, str, str, dict[str, Point]]] = []
        self._originals: dict[Hashable, str] = {}
        self._copies: list[str] = []
        self._unreadable: list[str] = []

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._copies, *self._unreadable)

    def read(self, paths: Sequence[Path], judged: Run | None) -> dict[str, History]:
        own = None
        for path, run in self._runs(paths):
            if self._add(str(path), run) and judged and _is_copy(run, judged):
                own = len(self._entries) - 1
        self._entries = after_their_nights(self._entries)
        given = list(range(len(self._entries)))
        if judged and own is None:
            own, time = len(given), judged.start_time or math.inf
            # Were it sorted into place later, it would push the undated runs out of theirs.
            later = (index for index in given if (self._entries[index].start_time or 0) > time)
            given.insert(next(later, own), own)
            self._add(_THIS_RUN, judged)
        names = {name for *_, points in self._of_go for name in points}
        for number, package, quantity, points in self._of_go:
            aliases = go_names.with_packages(points, package, names)
            renamed = {aliases.get(name, name): point for name, point in points.items()}
            self._columns[quantity].add(number, "", renamed)
        order = in_order(self._entries, given)
        histories = {
            name: columns.history(self._entries, order) for name, columns in self._columns.items()
        }
        absolute = (path for path in paths if path.is_absolute())
        folders = tuple({str(path if path.is_dir() else path.parent) for path in absolute})
        return {
            quantity: dataclasses.replace(
                history,
                notes=(*history.notes, *self.notes),
                judged=None if own is None else order.index(own),
                unreadable=tuple(self._unreadable),
                folders=folders,
            )
            for quantity, history in histories.items()
        }

    def _add(self, file: str, run: Run) -> bool:
        """Return False for a copy of an earlier run. Undated runs may well have equal numbers."""
        by_quantity = points_by_quantity(run, self._wanted(run))
        values = (point.value for points in by_quantity.values() for point in points.values())
        times = hash((frozenset(run.cases), frozenset(values)))
        setting = repr(run.machine), run.environment, frozenset(run.packages.items())
        identity = run.start_time, run.source.commit, setting, times
        original = self._originals.setdefault(identity, file)
        if run.start_time and file not in (original, _THIS_RUN):
            self._copies.append(f"Left out: {file} holds the same run as {original}.")
            return False
        number, time = len(self._entries), run.commit_time or run.start_time
        kind = bool(run.commit_time), bool(run.night)
        self._entries.append(
            RunInfo(file, time, run.source.commit, pairing_of(run), run.environment, *kind)
        )
        for quantity, points in by_quantity.items():
            columns = self._columns.setdefault(quantity, Columns(self._policy, quantity))
            if run.format == go_names.GO_FORMAT:  # Its names depend on the other runs'.
                self._of_go.append((number, run.target, quantity, points))
            else:
                columns.add(number, run.environment, points)
        return True

    def _runs(self, paths: Sequence[Path]) -> Iterator[tuple[Path, Run]]:
        """A file that is named must be readable. In a folder, others are left out with a note."""
        real_paths: set[str] = set()
        for named in paths:
            for path in _runs_in(named) if named.is_dir() else [named]:
                if (real := os.path.realpath(path)) in real_paths:
                    continue
                real_paths.add(real)
                try:
                    yield path, read_run(path, brief=self._brief)
                except KernelgateError as error:
                    if path is named:
                        raise
                    if not _describes_asv_results(path):
                        self._unreadable.append(f"Left out: {error}")


def _describes_asv_results(path: Path) -> bool:
    descriptions = [*path.parent.glob("machine.json"), *path.parent.glob("*/machine.json")]
    return path.name in _ASV_DESCRIPTIONS and bool(descriptions)


def _is_copy(stored: Run, run: Run) -> bool:
    """Storing a run may have rounded its time and its values."""
    if run.start_time and abs(run.start_time - (stored.start_time or 0)) >= 1:
        return False
    own, points = points_of(run), points_of(stored)
    return bool(run.start_time or own) and all(
        name in points and math.isclose(point.value, points[name].value)
        for name, point in own.items()
    )


def _runs_in(folder: Path) -> Iterator[Path]:
    """Yield each run's path. Hidden files are git's, or a writer's work in progress."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    if (folder / "index.html").exists() and (folder / "kernelgate" / "runs.js").exists():
        paths = [path for path in paths if path.name not in ("index.html", "kernelgate")]  # a site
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
            run = read_run(path, brief=True)
        except KernelgateError:
            continue
        is_report = run.format == "TensorFlow" and not run.start_time and len(run.cases) == 1
        if not is_report or not names.isdisjoint(run.cases):
            return False
        names.update(run.cases)
    return len(names) > 1


def _natural_order(path: Path) -> list[str]:
    """Sort run9 before run10."""
    return [part.zfill(32) for part in re.split("([0-9]+)", path.name)]
