"""Catches an old side that reaches today's files from native code or a child process.

Linux tells that a file was opened, but not by whom. So if a changed file was opened during the
comparison, as the new side may rightly do, the old side runs once more by itself.
"""

import contextlib
import glob
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.judge import why
from kernelgate.judge.why import Reason
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.reach.opens import DOCUMENT_SUFFIXES, OpenWatch
from kernelgate.replay import data_files, store
from kernelgate.replay.trees import ancestors, is_within
from kernelgate.settings.project import Project

_MAX_FILES = 4096
_CHILD_ADVICE = (
    "A Python that is started with -I or -E, or without the PYTHONPATH of the case, finds the "
    "installed project; start it without those, or add PYTHONPATH's folders to its `sys.path`"
)


class StrayReads:
    """Watches today's version of each file that the old side has another version of."""

    def __init__(self, project: Project, old: Side) -> None:
        self._project, self._old = project, old
        self._opened: set[str] | None = None
        names = _files_under(project.root, old.changed_files)
        self._watch = _Watch(project.root, sorted(names, key=_priority)[:_MAX_FILES])

    def close(self) -> None:
        if self._opened is None:
            self._opened = self._watch.opened()
            self._watch.close()

    def changed_data(self, *, opened_only: bool) -> set[str]:
        """Return the changed files outside the old side's source."""
        names = (self._opened or ()) if opened_only else self._old.changed_files
        return {name for name in names if not is_within(name, self._old.identity.trees)}

    def require_none(self, listings: Sequence[Listing], *, started_child: bool) -> None:
        """Raise if the old side's cases read a watched file. Call this after `close`."""
        # A worker's own imports are checked as they happen.
        has_children = started_child or any(listing.program for listing in listings)
        suspects = {name for name in self._opened or () if has_children or not _is_code(name)}
        # An editor may open a file at any moment, but hardly in the same case twice.
        if suspects and listings and (first := self._read_alone(suspects, listings)):
            readers = [listing for listing in listings if listing.name in first.values()]
            if again := self._read_alone(first, readers):
                raise self._error(*min(again.items()))

    def _read_alone(self, names: Collection[str], listings: Sequence[Listing]) -> dict[str, str]:
        """Return the files that the old side opens, each with its case, or "" on import."""
        with (
            contextlib.closing(_Watch(self._project.root, names)) as todays,
            contextlib.closing(_Watch(self._old.root, names)) as copies,
            Rounds(self._project, [self._old]) as rounds,
        ):
            rounds.discover()
            readers = dict.fromkeys(todays.opened(), "")
            for measurement in rounds.run([Plan(it.name, (it,)) for it in listings]):
                readers = dict.fromkeys(todays.opened(), measurement.plan.name) | readers
            # Another run's new side opens today's files too, so the old side's own must decide.
            excused = copies.opened() if store.is_shared(self._project) else set()
        return {name: case for name, case in readers.items() if name not in excused}

    def _error(self, name: str, case: str) -> KernelgateError:
        places = (name, *ancestors(name))
        advice = next(filter(None, map(self._old.changed_files.get, places)))
        return KernelgateError(
            f"{case or 'a suite'} of the {self._old.label} reads today's {name} from native code "
            f"or a child process. That file has changed, so a slowdown could pass. "
            f"{_CHILD_ADVICE if _is_code(name) else advice}."
        )


class LentReads:
    """Watches the untracked files that the old side gets too, so that their cost cancels out."""

    def __init__(self, project: Project, old: Side, new: Side) -> None:
        self.notes: list[Reason] = []
        lent = data_files.lent(project, old.identity, new.identity)
        names = _files_under(project.root, set(lent) - old.changed_files.keys())
        self._watch: _Watch | None = _Watch(project.root, names)

    def close(self) -> None:
        if self._watch:
            if opened := sorted(self._watch.opened()):
                self.notes.append(why.SameUntracked(tuple(opened)))
            self._watch.close()
            self._watch = None


class _Watch(OpenWatch):
    """Watches files and their bytecode, and leaves out those that cannot be watched."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        super().__init__({name: [root / name, *_bytecode_of(root / name)] for name in names})
        self._unwatched = super().opened()

    def opened(self) -> set[str]:
        return super().opened() - self._unwatched


def _files_under(root: Path, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        # A link is left out, since what it leads to may be unchanged.
        if (root / path).is_file() and not (root / path).is_symlink():
            yield path
        for folder, _, names in () if (root / path).is_symlink() else os.walk(root / path):
            yield from (Path(folder, name).relative_to(root).as_posix() for name in names)


def _bytecode_of(file: Path) -> list[Path]:
    pattern = f"__pycache__/{glob.escape(file.stem)}.*.pyc"
    return list(file.parent.glob(pattern)) if _is_code(file.name) else []


def _is_code(name: str) -> bool:
    return name.endswith(".py")


def _priority(name: str) -> tuple[bool, str]:
    return name.endswith(DOCUMENT_SUFFIXES), name
