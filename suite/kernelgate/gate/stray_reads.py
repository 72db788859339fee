"""Finds whether a side read files that are not its own version, from native code or a child.

Python's own reads are checked as they happen, by `measure/provenance.py`.
"""

import contextlib
import glob
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from kernelgate.judge import why
from kernelgate.judge.why import Reason
from kernelgate.measure.provenance import USE_A_RELATIVE_PATH, Provenance
from kernelgate.measure.reads import DOCUMENT_SUFFIXES, Reads, WasRead
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project

_CHILD_ADVICE = (
    "That module differs between the sides, so a slowdown could pass. Start a child Python by "
    "`sys.executable`, and let it inherit PYTHONPATH"
)


class StrayReads:
    """Watches one side from now until it is closed."""

    def __init__(self, project: Project, side: Side, *, runs_here: bool) -> None:
        self._project, self._side = project, side
        self._users = _UsersFiles(side, side.changed_files)
        # A cluster reads copies, which no watch here sees, and sending them reads these.
        own = [*side.foreign_files, *side.unbuilt_files, *side.untracked_files]
        self._own = Reads(side.top, own if runs_here else ())

    def close(self) -> None:
        self._users.close()
        self._own.close()

    def notes(self) -> list[Reason]:
        read = sorted(
            path for path in self._side.untracked_files if self._own.of(path) is WasRead.YES
        )
        return [why.SameUntracked(tuple(read))] if read else []

    def check(self, provenance: Provenance, listings: Sequence[Listing]) -> list[Reason]:
        """Raise if the side read such a file, and return what could not be checked.

        `listings` are the cases that it ran.
        """
        side = self._side
        has_children = provenance.started_child or any(listing.program for listing in listings)

        def may_be_unseen(path: str) -> bool:
            return has_children if path.endswith(".py") else not path.endswith(DOCUMENT_SUFFIXES)

        for path, file in side.foreign_files.items():
            if self._own.of(path) is WasRead.YES and side.is_foreign(path):
                raise provenance.stray_read(path, file.advice)
        opened = [path for path in side.changed_files if self._users.of(path) is WasRead.YES]
        self._require_another_reader(
            provenance,
            [path for path in opened if has_children or not path.endswith(".py")],
            listings,
        )
        unknown = [path for path in side.changed_files if self._users.of(path) is WasRead.UNKNOWN]
        unknown += [path for path in side.foreign_files if self._own.of(path) is WasRead.UNKNOWN]
        unknown = [path for path in unknown if may_be_unseen(path)]
        # A source that a case reads is compiled as it runs, and so is measured.
        unbuilt = [path for path in side.unbuilt_files if self._own.of(path) is not WasRead.YES]
        reasons: list[Reason] = [why.ReadsUnknown(tuple(sorted(unknown)))] if unknown else []
        return [*reasons, why.NotBuilt(tuple(sorted(unbuilt)))] if unbuilt else reasons

    def _require_another_reader(
        self, provenance: Provenance, paths: Collection[str], listings: Sequence[Listing]
    ) -> None:
        """Linux does not say who opened a file. An editor may, but not in the same case twice."""
        if paths and listings and (first := self._read_alone(paths, listings)):
            readers = [listing for listing in listings if listing.name in first.values()]
            if again := self._read_alone(first, readers):
                path = min(again)
                advice = _CHILD_ADVICE if path.endswith(".py") else USE_A_RELATIVE_PATH
                raise provenance.stray_read(path, advice)

    def _read_alone(self, paths: Collection[str], listings: Sequence[Listing]) -> dict[str, str]:
        """Return the files that are opened while only this side runs, each with its case."""
        readers: dict[str, str] = {}
        with (
            contextlib.closing(_UsersFiles(self._side, paths)) as users,
            Rounds(self._project, [self._side]) as rounds,
        ):
            rounds.discover()
            for traced in rounds.trace(0, listings):
                opened = (path for path in paths if users.of(path) is WasRead.YES)
                readers = dict.fromkeys(opened, traced.listing.name) | readers
        return readers


class _UsersFiles:
    """Watches files of the user's repository. A module counts as read if its bytecode is."""

    def __init__(self, side: Side, paths: Iterable[str]) -> None:
        top = side.original or side.top
        # A link is left out, since what it leads to may be unchanged.
        files = (path for path in paths if (top / path).is_file() and not (top / path).is_symlink())
        self._copies = {path: [path, *_bytecode_of(top, path)] for path in files}
        self._reads = Reads(top, [copy for copies in self._copies.values() for copy in copies])

    def of(self, path: str) -> WasRead:
        answers = set(map(self._reads.of, self._copies.get(path, ())))
        return next(
            (answer for answer in (WasRead.YES, WasRead.UNKNOWN) if answer in answers), WasRead.NO
        )

    def close(self) -> None:
        self._reads.close()


def _bytecode_of(top: Path, path: str) -> list[str]:
    pattern = f"__pycache__/{glob.escape(Path(path).stem)}.*.pyc"
    found = (top / path).parent.glob(pattern) if path.endswith(".py") else ()
    return [file.relative_to(top).as_posix() for file in found]
